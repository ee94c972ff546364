"""tf.train.Checkpoint. A file is checked before it is restored, and the outcome at the first step,
since TensorFlow defers whatever is not built yet."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any, Collection, Iterator

from ...checkpoints.format.checkpoint import Checkpoint
from ...checkpoints.format.object_graph import SavedObjects, read_objects
from ...checkpoints.load_report import BY_OBJECT, LoadOptions, LoadReport
from ...checkpoints.locate import open_checkpoint
from ...checkpoints.object_roots import matching_root
from ...checkpoints.shape_mismatch import check_shapes_match
from ...findings import Finding, Flags, Policy
from ...jobs.object_restore import check_reading, check_tensors, open_prefix, paired_variables
from ...runtime.checkpoint_folders import resume_mismatch
from ...runtime.weight_origins import Load, LoadState
from ...storage import files
from ..compat import objects, tf
from ..guard import Guard, turn_on
from ..patching import Call
from .states import Eager, LoadRequest
from .trees import LiveTree
from .variables import describe, weights_by_key


def restore(
    checkpoint: Any,
    path: Any,
    *,
    allow_missing: Collection[str] = (),
    policy: Policy | None = None,
) -> Any:
    """`checkpoint.restore(path)`, guarded. Returns its status.

    What is not built yet is judged at the first step. `allow_missing` holds attribute paths, such
    as `model/head`, or wildcard patterns, of what should be newly initialised.
    """
    if not hasattr(checkpoint, "restore") or not hasattr(checkpoint, "read"):
        raise TypeError(f"restore takes a tf.train.Checkpoint, not {type(checkpoint).__name__}")
    guard = turn_on()
    allowed = [allow_missing] if isinstance(allow_missing, str) else list(allow_missing)
    with requesting(guard, LoadRequest(policy or guard.policy, allowed, at_once=True)):
        return checkpoint.restore(path)


@contextlib.contextmanager
def requesting(guard: Guard, request: LoadRequest) -> Iterator[None]:
    thread = guard.state(Eager).thread
    outer, thread.request = thread.request, request
    try:
        yield
    finally:
        thread.request = outer


@contextlib.contextmanager
def loading(guard: Guard) -> Iterator[set[str]]:
    """Gives the keys of the variables that are assigned inside. An inner load is part of this."""
    thread = guard.state(Eager).thread
    thread.assigned = set()
    try:
        yield thread.assigned
    finally:
        thread.assigned = None


def request_for(guard: Guard, path: Any, target: object = None) -> LoadRequest | None:
    """None for a load that the guard has no business with."""
    thread = guard.state(Eager).thread
    if thread.assigned is not None or not isinstance(path, (str, os.PathLike)):
        return None
    if not tf.executing_eagerly():
        return None
    if thread.request is None and target is not None and target in guard.covered:
        return LoadRequest(guard.covered[target] or guard.policy, at_once=True)
    return thread.request or (LoadRequest(guard.policy) if guard.covers_all else None)


def prefix_in(path: str) -> str:
    """A SavedModel's folder stands for the checkpoint inside it."""
    inner = os.path.join(path, "variables", "variables")
    return inner if path and files.exists(inner + ".index") else path


def on_restore(
    guard: Guard, call: Call, checkpoint: Any, save_path: Any, *_: Any, **__: Any
) -> Any:
    request = request_for(guard, save_path)
    if request is None:
        return call()
    monitor, state, path = guard.monitor, guard.state(Eager), os.fspath(save_path)
    monitor.before_load(path)
    objects.wait_for_saves(checkpoint)  # It may be saving that very file in the background.
    file, findings = open_prefix(prefix_in(path), monitor.script.flags())
    monitor.reporter.judge(findings, request.policy)
    if file is None:
        return call()
    is_managed = state.managed.get(checkpoint) == files.absolute(os.path.dirname(path) or ".")
    restored = _Restore(objects.hold(checkpoint), file, read_objects(file), request)
    monitor.reporter.judge(restored.before(monitor.script.flags(), is_managed), request.policy)
    with loading(guard):
        status = call()
    restored.id = objects.restore_id(status)
    load = state.statuses[status] = Load(
        restored.state(LiveTree(restored.root)),
        request.policy,
        request.allow_missing,
        restored.refresh,
        lambda: restored.root.is_alive,
        objects.silencer(status),
    )
    resumes = state.thread.is_resuming if is_managed else None
    monitor.on_load(load, resumes=resumes, at_once=request.at_once)
    return status


def on_assertion(guard: Guard, call: Call, status: Any) -> Any:
    try:
        return call()
    except AssertionError as error:
        load = guard.state(Eager).statuses.get(status)
        if load:
            guard.monitor.on_failed_assertion(load, error)
        raise


def on_manager(guard: Guard, call: Call, manager: Any, *_: Any, **__: Any) -> None:
    call()
    if guard.covers_all:
        folder = os.fsdecode(manager.directory)
        guard.state(Eager).managed[manager.checkpoint] = files.absolute(folder).rstrip("/")
        guard.monitor.folders.on_output(folder)
        if manager.latest_checkpoint is None:
            guard.monitor.folders.on_nothing_found(folder)


def on_resume(guard: Guard, call: Call, _: Any) -> Any:
    thread = guard.state(Eager).thread
    thread.is_resuming = True
    try:
        return call()
    finally:
        thread.is_resuming = False


def on_write(guard: Guard, call: Call, checkpoint: Any, *_: Any, **__: Any) -> Any:
    prefix, calls = call(), guard.state(Eager).thread.calls
    is_written = isinstance(prefix, (str, os.PathLike)) and tf.executing_eagerly()
    if is_written and (calls or guard.covers_all):
        policy = calls[0].loop.policy if calls else guard.policy
        guard.monitor.on_save(os.fspath(prefix), _trained(checkpoint, os.fspath(prefix)), policy)
    return prefix


def _trained(checkpoint: Any, prefix: str) -> set[str]:
    """The tensors that must be finite. Others, such as a mask, may be infinite by design."""
    file = open_checkpoint(prefix)[0]
    saved = file and read_objects(file)
    if not saved:
        return set()
    model = LiveTree(objects.hold(checkpoint)).tree
    trained = {node for node, weight in model.weights.items() if weight.trainable}
    paired = model.pairs(saved.tree)
    return {tensor.name for node, tensor in saved.tensors.items() if paired.get(node) in trained}


class _Restore:
    def __init__(
        self, root: objects.Held, file: Checkpoint, saved: SavedObjects | None, request: LoadRequest
    ) -> None:
        self.root, self._file, self._saved, self.id = root, file, saved, -1
        self._options = LoadOptions("allow_missing" if request.at_once else "")
        self._loaded: set[str] = set()  # A later restore marks them as its own.
        self._checked: set[str] = set()

    def before(self, flags: Flags, is_managed: bool) -> list[Finding]:
        """What TensorFlow would fail on, or load though it is damaged."""
        live = LiveTree(self.root)
        report = self._report(live, {})
        findings, self._checked = self._damage(live), set(map(objects.key_of, live.weights))
        if report.mismatched and is_managed:
            return [*findings, *filter(None, [resume_mismatch(report, (), flags)])]
        return findings + check_shapes_match(report, (), flags)

    def refresh(self) -> LoadState | None:
        live = LiveTree(self.root)
        return self.state(live) if live.weights else None

    def state(self, live: LiveTree) -> LoadState:
        tree, loaded, weights = live.tree, {}, {}
        theirs = (
            {ours: n for n, ours in tree.pairs(self._saved.tree).items()} if self._saved else {}
        )
        for node, weight in tree.weights.items():
            variable = live.objects[node]
            key = objects.key_of(variable)
            weights[key] = weight._replace(trainable=True)
            if key in self._loaded or objects.was_restored_by(self.id, variable):
                self._loaded.add(key)
                is_paired = self._saved and node in theirs
                name = self._saved.tree.name(theirs[node]) if self._saved and is_paired else None
                loaded[weight.name] = name or describe(variable).name
        findings = [] if weights.keys() <= self._checked else self._damage(live)
        return LoadState(
            weights, self._report(live, loaded), findings, weights_by_key(live.untracked)
        )

    def _report(self, live: LiveTree, loaded: dict[str, str]) -> LoadReport:
        file, saved = self._file, self._saved
        report = LoadReport(file.prefix, file, loaded, style=BY_OBJECT, options=self._options)
        if saved is None:
            return report
        return report._replace(
            pairs=paired_variables(saved, live.tree),
            saved={weight.name: weight for weight in saved.tree.weights.values()},
            find_match=functools.partial(matching_root, live.tree, saved.tree),
        )

    def _damage(self, live: LiveTree) -> list[Finding]:
        if self._saved:
            return check_tensors(self._file, self._saved, live.tree)
        weights = list(map(describe, live.weights))
        trained = {weight.name for weight in weights if weight.trainable}
        return check_reading(self._file, {weight.name for weight in weights}, trained)
