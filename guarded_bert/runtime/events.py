"""What an integration tells the monitor: inputs, the ops that index with them, and loops."""

from __future__ import annotations

import abc
import dataclasses
from typing import Any, Callable, Collection, Iterable, Mapping, NamedTuple, Sequence, Tuple

from ..checkpoints.load_report import LoadReport
from ..families.config import BertConfig
from ..findings import Finding, Policy, Report
from ..records.expectation import Gap, Parsed
from ..records.input_check import InputCheck
from .nan_loss import LossHistory

Array = Any  # NumPy's.
Element = Sequence[Array]  # A batch, by component. None stands for one that is not known.
Source = Tuple[str, int]  # Where a batch enters a step: a placeholder's or an iterator's output.

GATHER, ONE_HOT, CROSS_ENTROPY, SLICE = "gather", "one-hot", "cross-entropy", "slice"


class Column(NamedTuple):
    """A feature of some files' records or, without one, the records themselves."""

    files: tuple[str, ...] | None
    feature: str | None = None
    is_part: bool = False  # A slice, which may leave out the feature's extremes.


@dataclasses.dataclass(frozen=True)
class Stream:
    """One TFRecord reader, and what is done with its records. None stands for unknown."""

    files: tuple[str, ...] | None
    compression: str | None
    component: int | None = 0  # Where the elements hold its raw records, while they do.
    spec: tuple[Parsed, ...] | None = None
    casts_to_int32: bool = False
    gap: Gap | None = None
    least_records: int = 1
    shuffle_buffer: int | None = 1  # How many records are mixed.
    counted: bool = True  # Whether an element is still one record, seen once.
    one_pass: bool = True  # Whether all its batches together hold each record once at most.
    repeats: bool = False  # Without end.
    blended: bool = False  # Whether other sources add to its elements.
    batch_size: int | None = 1  # The most records that go into one element.
    read_ahead: int = 0  # The records that shuffle buffers read before they are asked for.
    in_order: bool = True  # Whether the files are read one after the other, as listed.


@dataclasses.dataclass(eq=False)
class Input:
    """What feeds a step. With neither streams nor arrays, only its batches can be checked."""

    policy: Policy
    mode: str | None = None
    streams: Sequence[Stream] = ()
    columns: Sequence[Collection[Column]] = ()  # The features that each component holds unchanged.
    has_other_sources: bool = False  # Beside its streams.
    arrays: Element = ()  # If it is all in memory.
    first_row: int = 0  # Of the script's own arrays, where these are a part of them.
    names: Sequence[str] = ()  # Of the components.
    # Puts raw records through the stream's own pipeline. Raises PipelineFailed.
    replay: Callable[[Stream, Sequence[bytes]], Iterable[Element] | None] = lambda *_: None
    steps: int | None = None  # How many batches the job takes at most.
    global_batch: int = 0  # A TPU takes a batch for each of its cores.
    is_validation: bool = False
    in_own_loop: bool = False  # The script decides what to do at its end.
    via_python: bool = False  # The script's own code may change or skip a batch.
    is_observed: bool = False  # Whether its batches are shown to the monitor.

    # The monitor's own notes.
    checks: dict[Stream, InputCheck] = dataclasses.field(default_factory=dict)
    feeds: dict[IndexOps, Feed] = dataclasses.field(default_factory=dict)  # Checked ahead.
    batches: int = 0
    on_failure: Report | None = None  # On a batch that may make the pipeline or the step fail.
    is_suspect: bool = False  # Whether a warning has said that a bad batch may come.
    in_range: bool = False  # Whether every id and label so far is known to be.

    def name_of(self, component: int) -> str:
        features = {c.feature for each in self.columns[component : component + 1] for c in each}
        if len(features) == 1 and None not in features:
            return str(features.pop())
        return "".join(self.names[component : component + 1]) or f"input {component}"

    def noted(self, finding: Finding) -> Finding:
        return finding.noting("this is the validation input" * self.is_validation)


class PipelineFailed(Exception):
    def __init__(self, message: str, features: Sequence[str]) -> None:
        super().__init__(message)
        self.features = features  # Those that the failing op reads.


class IndexOp(NamedTuple):
    kind: str
    table: str  # The variable that has the size, which is what a user would change.
    size: int | None  # None if it depends on the batch's shape.
    sources: tuple[Source, ...]  # Whose values the index is made of. None for a position.
    needs: frozenset[Source]  # With those whose shapes it takes.
    is_direct: bool = False  # Whether the index is the one source, unchanged.
    allows_negative: bool = False  # A one-hot gives zeros for it.
    may_be_masked: Callable[[], bool] = bool  # For a one-hot.


class IndexRange(NamedTuple):
    op: IndexOp
    low: int
    high: int
    size: int


class IndexOps(abc.ABC):
    """The ops of one step that take an index from the batch."""

    ops: Sequence[IndexOp] = ()
    not_evaluated: Sequence[str] = ()  # Tables whose index cannot be computed on the host.

    @abc.abstractmethod
    def evaluate(self, batch: Mapping[Source, Array]) -> Iterable[IndexRange]:
        """For each op that needs no other source."""


@dataclasses.dataclass(eq=False)
class Feed:
    """One input of one step."""

    input: Input
    indices: IndexOps
    components: Mapping[Source, int]
    is_settled: bool = False  # Whether every batch is known to be in range.

    @property
    def ops(self) -> list[IndexOp]:
        return [op for op in self.indices.ops if op.needs <= self.components.keys()]

    def batch(self, element: Element) -> dict[Source, Array]:
        held = ((s, element[c]) for s, c in self.components.items() if c < len(element))
        return {source: array for source, array in held if array is not None}


@dataclasses.dataclass(eq=False)
class Loop:
    """One call of fit, train, evaluate or predict, one session, or the script's own steps."""

    policy: Policy
    mode: str | None = None
    is_own: bool = False
    inputs: list[Input] = dataclasses.field(default_factory=list)
    started_from: Sequence[str] = ()  # The checkpoints that its weights came from.
    nan_handler: str | None = None  # What the script has set up to deal with a NaN loss.
    weights_are_finite: Callable[[], bool | None] = lambda: True
    steps: int = 0
    losses: LossHistory = dataclasses.field(default_factory=LossHistory)
    # Marked with a new object for each step, which is cheaper than reading a clock.
    running: object | None = None

    @property
    def checks(self) -> list[InputCheck]:
        return list({id(c): c for each in self.inputs for c in each.checks.values()}.values())


@dataclasses.dataclass(eq=False)
class GraphState:
    """What the guarded calls have set up in one graph, before it has a session."""

    policy: Policy | None = None  # The first that a guarded call was given.
    weights_policy: Policy | None = None
    inputs: list[Input] = dataclasses.field(default_factory=list)
    built: dict[object, InputCheck] = dataclasses.field(default_factory=dict)  # By our builders.
    config: BertConfig | None = None
    loads: Sequence[LoadReport] = ()  # Those that the initializers make.
    allow_missing: list[str] = dataclasses.field(default_factory=list)
    postponed: Report = dataclasses.field(default_factory=Report)  # Until there is a session.
