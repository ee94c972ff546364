"""Rules on a job as a whole."""

from .rule import Rule

RULES = (
    Rule(
        "init-checkpoint-ignored",
        "error",
        "A leftover checkpoint in output_dir overrides init_checkpoint",
        meaning="Estimator restores from output_dir whenever a checkpoint is there, although "
        "the log says *INIT_FROM_CKPT*. A run that crashes leaves one at step 0. It is "
        "an error when those weights differ from init_checkpoint's; at a later step it "
        "is a normal resume, and a note.",
        fix="Use a new output_dir, or move the leftover away.",
        switch_off="When the step-0 weights are the ones you want.",
        symptoms=("Restoring parameters from output/model.ckpt-0",),
    ),
    Rule(
        "resume-mismatch",
        "error",
        "output_dir holds a checkpoint that this model cannot resume",
        meaning="It comes from another model or task, or it is a pretrained model without "
        "optimizer slots. The error is often blamed on init_checkpoint, which is not "
        "even read. An object-based restore from the folder that the job saves to does not fail: "
        "it leaves the other weights random.",
        fix="Use a new output_dir, and pass pretrained weights as init_checkpoint.",
        switch_off="When an object-based job changes its model within one folder on purpose.",
        symptoms=(
            "Assign requires shapes of both tensors to match",
            "Key bert/embeddings/LayerNorm/beta/adam_m not found in checkpoint",
        ),
        stands_for=("InvalidArgumentError", "NotFoundError"),
    ),
    Rule(
        "nothing-to-train",
        "warning",
        "The job has no step to take",
        meaning="output_dir has already reached the last step: num_train_steps is the step to "
        "stop at, not a number of further steps. It is an error when the count itself is 0, as "
        "with fewer examples than one batch, since Estimator refuses that.",
        fix="Ask for more steps, or use a new output_dir.",
        switch_off="When finished jobs are restarted as a matter of course.",
        symptoms=(
            "Skipping training since max_steps has already saved.",
            "Must specify max_steps > 0",
        ),
    ),
    Rule(
        "untrained-model",
        "error",
        "Evaluation or prediction would use random weights",
        meaning="output_dir has no trained checkpoint, and init_checkpoint does not supply "
        "every variable. The job would exit 0 with global_step 0 and a loss near "
        "ln(classes).",
        fix="Point output_dir or init_checkpoint at the trained model.",
        switch_off="When measuring a random baseline, or when the outputs do not use the new "
        "variables.",
        symptoms=("Could not find trained model in model_dir",),
    ),
    Rule(
        "invalid-config",
        "error",
        "The model config cannot be used",
        meaning="It is not a JSON object, a key is missing, misspelt or of the wrong type, or "
        "the heads do not divide the width. Extra keys are fine, unless they show "
        "another model than BERT, as model_type can: `pretrain` and `convert` refuse that, and "
        "`check` warns.",
        fix="Correct the key or the line that the finding names.",
        switch_off="When the model is not BERT and reads the keys differently.",
        symptoms=("is not a multiple of the number of attention heads", "JSONDecodeError"),
        stands_for=("ValueError",),
    ),
    Rule(
        "sequence-too-long",
        "error",
        "The sequences are longer than the position table",
        meaning="The model has no embedding for the later positions.",
        fix="Use shorter records. A model trained from scratch can have more positions instead.",
        switch_off="When the model does not use absolute position embeddings.",
        symptoms=("Paddings must be non-negative", "Cannot use sequence length"),
        stands_for=("InvalidArgumentError", "ValueError"),
    ),
    Rule(
        "vocab-mismatch",
        "error",
        "The vocabulary does not fit the config",
        meaning="It has more tokens than vocab_size, or lacks [UNK], [CLS], [SEP] or [MASK]. It "
        "is a warning when the records have [CLS] or [MASK] at other ids than the vocabulary, or "
        "when `convert` finds a tokenizer that vocab.txt cannot express. A "
        "vocab_size above the number of tokens is fine.",
        fix="Use the vocabulary and the config of one and the same model.",
        switch_off="When the tokenizer has other special tokens.",
        symptoms=("KeyError: '[CLS]'",),
    ),
    Rule(
        "unknown-label",
        "error",
        "A row's label is not one that the script knows",
        meaning="The script turns labels into numbers with a fixed table, and ends in a bare "
        "KeyError. The usual causes are a header row, labels counted from 1, and a wrong column.",
        fix="Give the file the script's labels, or the script the file's.",
        switch_off="Switching it off only restores Python's own message.",
        symptoms=("label_map[example.label] KeyError: 'label'",),
        stands_for=("KeyError",),
    ),
    Rule(
        "unknown-flag",
        "warning",
        "A flag is not one that the program knows",
        meaning="The original scripts ignore unknown flags, so a mistyped --init_checkpoint "
        "trains from random weights.",
        fix="Correct the spelling, or drop the flag.",
        switch_off="When a launcher passes flags meant for something else.",
    ),
    Rule(
        "output-not-writable",
        "error",
        "output_dir cannot take a checkpoint",
        meaning="The folder cannot be written, or its disk has no room for one checkpoint. "
        "Folders on remote file systems are not probed.",
        fix="Choose another output_dir, or free some space.",
        switch_off="When the file system misreports its free space.",
        symptoms=("No space left on device",),
    ),
    Rule(
        "tpu-local-path",
        "error",
        "A remote TPU is given local paths",
        meaning="A TPU node reads records and checkpoints itself and cannot see the client's "
        "disk. A TPU VM, named `local`, can.",
        fix="Put the records, init_checkpoint and output_dir in a bucket.",
        switch_off="When the TPU hosts mount the same paths.",
        symptoms=("File system scheme '[local]' not implemented",),
    ),
    Rule(
        "tpu-batch-size",
        "error",
        "The batch does not divide among the TPU cores",
        meaning="Each core gets an equal part of the batch. TensorFlow checks this only after "
        "connecting.",
        fix="Use a multiple of the number of cores.",
        switch_off="Never: TensorFlow fails on the same input.",
        symptoms=("must be divisible by number of replicas",),
        stands_for=("ValueError",),
    ),
    Rule(
        "batch-not-divisible",
        "error",
        "The batch does not divide among the devices and accumulation steps",
        meaning="train_batch_size is the number of records in one update. The trainer gives each "
        "GPU of each worker an equal share, and splits that into gradient_accumulation_steps "
        "equal parts.",
        fix="Use a multiple of the number of devices times the number of accumulation steps.",
        switch_off="Never: the trainer cannot split such a batch.",
        symptoms=("cannot be split into 4 equal parts",),
    ),
    Rule(
        "device-setup",
        "error",
        "The trainer cannot use the devices or workers that it was given",
        meaning="TensorFlow sees fewer GPUs than num_gpus, or no TPU; TF_CONFIG is malformed, or "
        "has other roles than chief and worker; a worker would get no record; or the workers see "
        "different checkpoints in output_dir.",
        fix="Ask for the devices that are there. Give all workers the same cluster in TF_CONFIG, "
        "and one output_dir that they share.",
        switch_off="When `check` runs beside a TF_CONFIG that is meant for another program.",
        symptoms=("TF_CONFIG cannot be used",),
    ),
    Rule(
        "input-ended-early",
        "error",
        "The input ended before the job did",
        meaning="TensorFlow takes any OutOfRangeError for the end of the data, stops, and exits "
        "0. A one-pass evaluation or prediction that reaches its end is fine. It is a warning "
        "where the number of steps may be an upper limit, as Estimator's, unless damage ended the "
        "input or it gave no batch.",
        fix="Repeat the training input, or ask for fewer steps.",
        switch_off="When steps_per_epoch is only an upper limit.",
        symptoms=(
            "End of sequence",
            "Training with estimator made no steps",
            "Your input ran out of data; interrupting training.",
        ),
    ),
    Rule(
        "input-stalled",
        "warning",
        "No step has ended for a long time",
        meaning="An input that repeats over nothing, or a file system that hangs, looks like a "
        "slow run.",
        fix="Check the input files and their storage.",
        switch_off="When steps really are that slow. Prefer raising Policy.stall_seconds.",
    ),
    Rule(
        "nan-loss",
        "error",
        "The loss became NaN",
        meaning="The finding gives the step, and the cause that the evidence shows: weights that "
        "were NaN already, a NaN in the input, one bad batch after a steady loss, or a loss that "
        "grew first. Otherwise it lists the suspects, and what the checks rule out.",
        fix="Follow the finding, and resume from a checkpoint before the NaN. A lower learning "
        "rate or a longer warm-up helps only if training diverged.",
        switch_off="Switching it off only restores TensorFlow's own message.",
        symptoms=("NaN loss during training.", "Invalid loss, terminating training"),
    ),
    Rule(
        "out-of-memory",
        "error",
        "The device or the machine ran out of memory",
        meaning="On a GPU or TPU, the batch and the model do not fit. When Slurm, Kubernetes or "
        "the kernel kills the job, it is the machine's memory, and only `diagnose` can say so.",
        fix="For the device, lower the batch size; lowering max_seq_length needs data of that "
        "length. For the machine, ask for more memory or use a smaller shuffle buffer.",
        switch_off="Switching it off only restores TensorFlow's own message.",
        symptoms=(
            "OOM when allocating tensor with shape",
            "Detected 1 oom-kill event",
            "OOMKilled",
        ),
        stands_for=("ResourceExhaustedError",),
    ),
    Rule(
        "time-limit",
        "error",
        "The scheduler ended the job at its time limit",
        meaning="Slurm or Kubernetes stopped the job from outside, so only `diagnose` reports it.",
        fix="Ask for more time, or submit the job again so that it resumes.",
        switch_off="Never: it does not stop a job.",
        symptoms=("DUE TO TIME LIMIT", "Job was active longer than specified deadline"),
    ),
    Rule(
        "tensorflow-version",
        "error",
        "TensorFlow cannot be imported, or the script needs another version",
        meaning="TensorFlow is missing, or fails beside another package, most often NumPy or "
        "protobuf. pip does not prevent that: 2.22 allows NumPy 2.6 and 1.15 allows protobuf 4, "
        "and neither pair imports. Where a log lacks the versions, `diagnose` gives the ranges "
        "that fail in that way. Or the script uses a name that is gone: tf.contrib and the "
        "top-level 1.x names went with TensorFlow 2.0, and Estimator with 2.16.",
        fix="For a failed import, run the `pip` command in the finding. For a missing name, try "
        "`guarded-bert run --tf1 SCRIPT`. Otherwise use TensorFlow 1.15 on Python 3.7 for "
        "tf.contrib, or 2.15 on Python 3.9 to 3.11 for Estimator.",
        switch_off="Switching it off only restores Python's own message.",
        symptoms=(
            "module 'tensorflow' has no attribute 'contrib'",
            "module 'tensorflow' has no attribute 'estimator'",
            "ModuleNotFoundError: No module named 'tensorflow'",
            "'builtin_function_or_method' object has no attribute '_tf_api_names'",
            "numpy.core.umath failed to import",
            "Descriptors cannot be created directly",
        ),
    ),
    Rule(
        "unchecked",
        "warning",
        "Something went unchecked",
        meaning="The guard could not see into it, it is beyond a stated limit, the scan budget "
        "ran out, or the guard itself failed. The job goes on, and the coverage is "
        "marked incomplete.",
        fix="The finding says how to get it checked, where there is a way.",
        switch_off="When you know what it is and have checked it otherwise.",
    ),
)
