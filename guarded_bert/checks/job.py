"""Every rule that needs no running job, across all that a training command names."""

from __future__ import annotations

import dataclasses
import functools
import operator
from typing import Any, Callable, Iterator, Mapping, Sequence

from ..findings import ERROR, WARNING, Coverage, Finding, Policy, Report, attempt, unchecked
from ..formats import files
from ..formats.checkpoint import Checkpoint
from ..formats.checkpoint_folder import current_prefix, step_in_name
from . import output_dir, tpu
from .bert_variables import SLOT_SUFFIXES, Variable, implied_sizes, is_slot, model_variables
from .checkpoint_path import open_checkpoint
from .config import ACTIVATIONS, check_length, invalid_config, load_config, load_vocabulary
from .layouts import LAYOUTS, LENGTH, Layout
from .reader import Reader
from .records import InputCheck
from .start import EVALUATE, TRAIN, Start
from .values import Bound
from .variable_fit import Pair, check_fit
from .weights import Assignment, Source


@dataclasses.dataclass(frozen=True)
class Job:
    """A training command. Whatever it leaves out is not checked."""

    patterns: Sequence[str] | None = None
    layout: Layout | None = None
    sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)
    compression: str | None = None
    manifest: str | None = None
    bert_config: object = None
    vocab_file: str | None = None
    init_checkpoint: str | None = None
    output_dir: str | None = None
    do_train: bool = False
    do_eval: bool = False
    train_batch_size: int = 32
    eval_batch_size: int = 8
    num_train_steps: int = 100_000
    use_tpu: bool = False
    tpu_address: str | None = None
    num_tpu_cores: int = 8
    fresh_head: bool = False
    grow_vocab: bool = False
    resume_from_intact: bool = False
    flags: Mapping[str, Any] | None = None  # For help in the spelling of the user's own command.

    @property
    def mode(self) -> str | None:
        return TRAIN if self.do_train else EVALUATE if self.do_eval else None


class JobCheck:
    """With `read`, which gathers the records' facts, all is read afresh and to the last byte.

    Without it, this is a job's own start: within the scan budget, and no file twice.
    """

    def __init__(
        self, job: Job, policy: Policy, read: Callable[[InputCheck], None] | None = None
    ) -> None:
        self.job, self.policy, self._read = job, policy, read
        self.input: InputCheck | None = None
        self.config, self._findings = (
            (None, []) if job.bert_config is None else load_config(job.bert_config)
        )
        self._coverage = Coverage()
        self._tokens: list[str] = []
        if job.vocab_file:
            self._tokens, problems = load_vocabulary(job.vocab_file, self.config)
            self._findings += problems
        self._init, self._init_problems = (
            open_checkpoint(job.init_checkpoint) if job.init_checkpoint else (None, [])
        )

    def report(self) -> Report:
        records = self._records()
        findings = [
            *self._findings,
            *attempt("the config", self._model_rules),
            *attempt("the checkpoints", self._weights),
            *attempt("output_dir", self._output_rules),
            *self._tpu_rules(),
        ]
        return records + Report.of(findings, self.policy, self._coverage)

    @property
    def _layout(self) -> Layout | None:
        return self.job.layout or (self.input.settled.layout if self.input else None)

    def _records(self) -> Report:
        job = self.job
        if job.patterns is None and not job.manifest:
            return Report()
        drops = job.use_tpu and job.do_eval and job.layout and job.layout.one_pass_evaluation
        reader = Reader(
            job.layout,
            job.sizes,
            training=job.do_train,
            compression=job.compression,
            least_records=job.eval_batch_size if drops and not job.do_train else 1,
            flags=job.flags,
        )
        unknown = [index for index, token in enumerate(self._tokens) if token == "[UNK]"]
        self.input = InputCheck(
            job.patterns or (),
            reader,
            self.policy,
            bounds=self._bounds(),
            unknown_id=unknown[0] if unknown else None,
            manifest=job.manifest,
            reuse=self._read is None,
            can_skip_damage=True,
        )
        faults = attempt(
            "the records", lambda: (self._read or InputCheck.read_in_time)(self.input) or ()
        )
        return self.input.report(reading_on=self._read is None) + Report.of(faults, self.policy)

    def _bounds(self) -> dict[str, Bound]:
        """The most generous that anything given allows, as a wrong config has its own finding."""
        candidates = []
        if self.config:
            given = self.job.bert_config
            candidates.append(self.config.bounds(given if isinstance(given, str) else "the config"))
        if self._init and (self.config or self.job.bert_config is None):
            sizes = implied_sizes((t.name, t.shape) for t in self._init.tensors.values())
            keys = ["type_vocab_size", "max_position_embeddings"]
            keys += [] if self.job.grow_vocab else ["vocab_size"]
            candidates.append({k: Bound(sizes[k], self._init.prefix) for k in keys if k in sizes})
        if self._tokens and (self.config or not self._findings):
            candidates.append({"vocab_size": Bound(len(self._tokens), self.job.vocab_file or "")})
        bounds: dict[str, Bound] = {}
        for key, bound in (item for candidate in candidates for item in candidate.items()):
            bounds[key] = max(bounds.get(key, bound), bound, key=operator.attrgetter("value"))
        return bounds

    def _model_rules(self) -> Iterator[Finding]:
        reader = self.input.settled if self.input else Reader(self._layout, self.job.sizes)
        yield from check_length(reader.sizes.get(LENGTH), self._bounds())
        activation = str(self.config.hidden_act) if self.config else ACTIVATIONS[0]
        if (
            self.job.mode
            and self._layout is LAYOUTS["bert"]
            and activation.lower() not in ACTIVATIONS
        ):
            help = f"set hidden_act to one of {', '.join(ACTIVATIONS)}"
            problem = f"hidden_act is {activation[:40]!r}"
            yield invalid_config(str(self.job.bert_config), problem, help, "hidden_act")

    def _variables(self) -> list[Variable]:
        """The model's weights; none where the config alone does not tell them."""
        config, layout = self.config, self._layout
        if config is None or config.num_hidden_groups:
            return []
        # ELECTRA's features are also the start of many another layout, so only a flag counts.
        variables = model_variables(
            config, layout if self.job.layout or (layout and layout.heads) else None
        )
        if (
            layout and self.job.layout and layout.json_flag
        ):  # Its embedding width is not in the config.
            return [v._replace(shape=None) if "/embeddings/" in v.name else v for v in variables]
        return variables

    def _saved(self, variables: Sequence[Variable]) -> list[Variable]:
        saved = list(variables)
        if variables and self.job.mode:
            saved.append(Variable("global_step", (), "int64", trainable=False))
        if self.job.do_train:
            saved += [
                variable._replace(name=variable.name + suffix, trainable=False)
                for variable in variables
                for suffix in SLOT_SUFFIXES
                if "/pooler/" not in variable.name  # A task that never pools has no slots for it.
            ]
        return saved

    def _weights(self) -> Iterator[Finding]:
        job, variables = self.job, self._variables()
        try:
            current = current_prefix(job.output_dir) if job.output_dir else None
        except files.NeedsTensorFlow as error:
            yield unchecked("output_dir", files.reason(error), job.output_dir)
            current, job = None, dataclasses.replace(job, output_dir=None)
        if self.config and not variables and (self._init or current):
            yield unchecked("the fit of the checkpoints", "ALBERT's variables are not BERT's")
        sources, problems = self._sources(variables)
        if current and step_in_name(current) != 0:
            problems = [
                problem.softened("this run resumes, and does not read it") for problem in problems
            ]
        if current is None or not self._init:
            yield from problems
        start = Start(
            variables,
            sources,
            # Without a usable init_checkpoint, untrained weights would only be a consequence.
            mode=None if self._init_problems and not current else job.mode,
            output_dir=job.output_dir,
            saved=self._saved(variables) if variables or job.mode else None,
            thorough=self._read is not None,
        )
        if job.output_dir and job.resume_from_intact:
            start.restore = output_dir.intact_fallback(job.output_dir)
        if start.restore:
            message = f"the newest checkpoint is damaged, so the job goes back to {start.restore}"
            yield Finding("checkpoint-corrupt", message, severity=WARNING, path=current)
        found = start.findings()
        self._coverage = start.coverage
        if current and self._init and all(finding.severity != ERROR for finding in found):
            yield from problems
        # Another model's checkpoint also has other layers; that is no second cause.
        misfit = current is None and any(
            problem.rule == "variable-mismatch" for problem in problems
        )
        yield from (
            f for f in found if not (misfit and f.rule.startswith(("weights-", "untrained")))
        )

    def _sources(self, variables: Sequence[Variable]) -> tuple[list[Source], list[Finding]]:
        init: Checkpoint | None = self._init
        if init is None:
            return [], self._init_problems
        if not variables:
            names = [name for name in init.tensors if not is_slot(name) and name != "global_step"]
            return [Source(init.prefix, init, {name: name for name in names})], []
        pairs = [Pair(v, init.tensors[v.name]) for v in variables if v.name in init.tensors]
        plan = Assignment.of(pairs, fresh_head=self.job.fresh_head, grow_vocab=self.job.grow_vocab)
        return [Source(init.prefix, init, plan.loads)], check_fit(init.prefix, plan.whole)

    def _output_rules(self) -> Iterator[Finding]:
        job = self.job
        if not job.output_dir:
            return
        shapes = [v.shape or () for v in self._saved(self._variables())] if job.do_train else []
        values = sum(functools.reduce(operator.mul, (n or 1 for n in shape), 1) for shape in shapes)
        yield from output_dir.check_writable(job.output_dir, 4 * values)
        if job.do_train and not job.resume_from_intact:
            try:
                yield from output_dir.check_steps_left(job.output_dir, job.num_train_steps)
            except files.NeedsTensorFlow:
                return  # Said with the checkpoints.

    def _tpu_rules(self) -> Iterator[Finding]:
        job = self.job
        if not job.use_tpu:
            return
        batches = {"train_batch_size": job.train_batch_size} if job.mode != EVALUATE else {}
        batches.update({"eval_batch_size": job.eval_batch_size} if job.do_eval else {})
        yield from tpu.check_batches(batches, job.num_tpu_cores)
        if tpu.is_remote(job.tpu_address):
            yield from tpu.check_paths(
                {
                    "input_file": job.patterns or (),
                    "init_checkpoint": [job.init_checkpoint or ""],
                    "output_dir": [job.output_dir or ""],
                }
            )
