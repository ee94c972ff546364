"""Usage: guarded-bert repair --input_file=PATTERN --output_dir=FOLDER [FLAGS]

Writes copies under the same names with every intact record, and says what was lost. Given a
length, it also re-pads the records; it shortens them only where padding alone is cut. It never
touches its input or overwrites a file.
"""

from __future__ import annotations

from typing import Iterator, Sequence

from ..families.layouts import CANDIDATES, DEFAULT_SIZES, LENGTH, PREDICTIONS
from ..findings.text import plural, printable
from ..records.repair.copies import Repair, Repaired
from ..records.rules.input_paths import as_patterns
from ..storage import files
from .arguments import Arguments
from .terminal import ERRORS_FOUND, OK, UsageError, emit, show


def main(words: Sequence[str]) -> int:
    args = Arguments(__doc__)
    args.text("input_file", "Record files: globs, separated by commas.")
    args.text("output_dir", "Where the copies go.")
    args.count(LENGTH, None, "Re-pad the tokens to this length.")
    args.count(PREDICTIONS, None, "Re-pad the predictions to this number.")
    args.count(CANDIDATES, None, "Candidates in a zeshel record, if the data does not show it.")
    args.parse_strictly(words)
    args.require("input_file", "output_dir")
    sizes = {name: getattr(args, name) for name in DEFAULT_SIZES if args.was_given(name)}
    kept = 0
    try:
        repair = Repair(as_patterns(args.input_file), args.output_dir, sizes)
        refusals = repair.refusals()
        if refusals.findings:
            show(refusals, "text", "nothing was written")
            return ERRORS_FOUND
        for account in repair.run():
            kept += account.kept
            emit("\n".join(map(printable, _lines(account))))
    except OSError as error:
        raise UsageError(f"{error.filename or args.output_dir}: {files.reason(error)}") from error
    emit(printable(f"wrote {plural(kept, 'record')} to {args.output_dir}"))
    return OK


def _lines(account: Repaired) -> Iterator[str]:
    lost = f"lost {plural(account.lost_bytes, 'byte')} in {plural(account.gap_count, 'place')}"
    whole = not (account.gap_count or account.strays)
    outcome = ", lost nothing" if whole else f", {lost}" if account.gap_count else ""
    yield f"{account.source}: kept {plural(account.kept, 'record')}{outcome}"
    for gap in account.gaps:
        what = "1 record" if gap.records else "1 record or more"
        if gap.to_the_end:
            what = "the end of the file"
            what += ", with 1 record or more" if gap.end > gap.start else ""
        yield f"  offset {gap.start} to {gap.end}: {what}"
    if account.gap_count > len(account.gaps):
        yield f"  and {plural(account.gap_count - len(account.gaps), 'more place')}"
    if account.strays:
        yield f"  dropped {plural(account.strays, 'intact record')} that held no Example"
