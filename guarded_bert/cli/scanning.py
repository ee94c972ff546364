"""Reading every record for `check` and `manifest`: on this machine, or on Apache Beam."""

from __future__ import annotations

from typing import Callable, Sequence

from ..records.input_check import InputCheck
from .arguments import Arguments
from .terminal import UsageError, progress_bar


def define(args: Arguments) -> None:
    args.text(
        "runner",
        "Read the records with this Apache Beam runner. Flags that this command does not know are "
        "then passed to Beam.",
    )


def reading(args: Arguments, pipeline_args: Sequence[str]) -> Callable[[InputCheck], None]:
    def here(check: InputCheck) -> None:
        with progress_bar() as progress:
            check.read_all(progress)

    def on_beam(check: InputCheck) -> None:
        from ..records.beam_scan import scan_on_beam

        try:
            scan_on_beam(check, [f"--runner={args.runner}", *pipeline_args])
        except ImportError as error:
            raise UsageError(f"--runner needs guarded_bert's [beam] extra: {error}") from error
        except Exception as error:
            raise UsageError(f"the Beam pipeline failed: {error}") from error

    return on_beam if args.runner else here
