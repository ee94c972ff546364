"""Where the job runs: TensorFlow's version, the TPU, memory, the disk and the scheduler."""

from __future__ import annotations

from ..phrases import phrase
from .symptom import NUMBER, OUTPUT, SHAPE, Symptom

_NO_NAME = "the script needs tf.{name}, which this TensorFlow does not have"
_HOST_MEMORY = "this is the machine's memory, not the GPU's"
_LESS_MEMORY = "or hold less: a smaller shuffle buffer, and no cache() of the whole data set"
_RESUME = "or submit it again: it resumes if it has saved a checkpoint and restores it"

_DEVICE_FULL = Symptom(
    "out-of-memory",
    phrase("OOM", rf"OOM when allocating tensor( with shape\[(?P<found>{SHAPE})\])?"),
    "the device ran out of memory",
    help="lower the batch size; a shorter length needs data written at that length",
)

SYMPTOMS = {
    "missing-name": Symptom(
        "tensorflow-version",
        phrase(
            "attribute",
            r"module \W{1,2}tensorflow[\w.]{0,40}\W{1,2} has no attribute \W{1,2}(?P<name>contrib|"
            r"estimator|flags|app|logging|gfile|python_io|Session|placeholder|get_variable|layers|"
            r"variable_scope|Optimizer|FixedLenFeature|ConfigProto|set_random_seed)\b",
        ),
        _NO_NAME,
    ),
    "missing-module": Symptom(
        "tensorflow-version",
        phrase(
            "ModuleNotFound|ImportError|named",
            r"(No module named \W{0,2}tensorflow(\.python|\.compat\.v1)?[._]|cannot import name "
            r"\W{0,2}(?=\w+\W{0,2} from \W{0,2}tensorflow))(?P<name>contrib|estimator)\b",
        ),
        _NO_NAME,
    ),
    "local-path": Symptom(
        "tpu-local-path",
        phrase(
            "[local]",
            r"File system scheme \W{1,2}\[local\]\W{1,2} not implemented( \(file: "
            r"\W{1,2}(?P<path>[^'\\]{1,400}))?",
        ),
        "a remote TPU was given a path on this machine",
        help="put the records, {init} and {output} in a bucket",
    ),
    "tpu-batch": Symptom(
        "tpu-batch-size",
        phrase(
            "divisible",
            rf"batch size (?P<found>{NUMBER}) must be divisible by number of "
            rf"(replicas|shards) (?P<cores>{NUMBER})",
        ),
        "a batch of {found} cannot be divided among {cores} TPU cores",
    ),
    "disk-full": Symptom(
        "output-not-writable",
        phrase("space", r"No space left on device"),
        "a disk is full, probably that of {output}",
        settled_by=OUTPUT,
    ),
    "denied": Symptom(
        "output-not-writable",
        phrase(
            "DeniedError|PreconditionError",
            r"(PermissionDenied|FailedPrecondition)Error: (?P<path>\S{1,400}?); (Permission "
            r"denied|Read-only file system|Not a directory)",
        ),
        "a path cannot be opened, probably in {output}",
        "the log does not say whether it was being read or written",
        OUTPUT,
    ),
    "oom": _DEVICE_FULL,
    "tpu-oom": _DEVICE_FULL._replace(
        phrase=phrase(
            "space|allocate",
            r"Ran out of memory in memory space|Out of memory while trying to allocate",
        )
    ),
    "slurm-oom": Symptom(
        "out-of-memory",
        phrase(
            "oom-kill|oom_kill|xceeded|srun:",
            r"Detected \d{1,9} oom[-_]kill event|Exceeded (job|step) memory limit|"
            r"(Job|Step) [\w.]{1,30} exceeded (virtual )?memory limit|"
            r"srun: error: \S{1,200} tasks? [\d,-]{1,200}: Out Of Memory",
        ),
        "Slurm killed the job for using more memory than it had asked for",
        _HOST_MEMORY,
        help=f"raise sbatch's --mem, {_LESS_MEMORY}",
    ),
    "kubernetes-oom": Symptom(
        "out-of-memory",
        phrase("OOMKilled|resource:", r"OOMKilled(?!\W{1,4}false)|low on resource: memory"),
        "the container was killed for using too much memory",
        _HOST_MEMORY,
        help=f"raise the container's memory request and limit, {_LESS_MEMORY}",
    ),
    "kernel-oom": Symptom(
        "out-of-memory",
        phrase("Kill", r"ut of memory: Kill(ed)? process"),
        "the kernel killed a process for lack of memory",
        _HOST_MEMORY,
        help=f"give the job more memory, {_LESS_MEMORY}",
    ),
    "slurm-time": Symptom(
        "time-limit",
        phrase("LIMIT", r"DUE TO TIME LIMIT"),
        "Slurm cancelled the job at its time limit",
        help=f"raise sbatch's --time, {_RESUME}",
    ),
    "kubernetes-time": Symptom(
        "time-limit",
        phrase(
            "deadline|DeadlineExceeded",
            r"was active (on the node )?longer than (the )?specified deadline|"
            r"[Rr]eason\W{1,20}DeadlineExceeded\b",
        ),
        "Kubernetes ended the job at its deadline",
        help=f"raise activeDeadlineSeconds, {_RESUME}",
    ),
}
