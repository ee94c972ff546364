"""Why `import tensorflow` failed, from a job's log."""

from __future__ import annotations

import re
import sys

from ...findings import Finding
from ...findings.text import clip
from ..context import LogContext
from ..phrases import phrase
from .clashes import CLASHES, ERROR_LINE, NEWEST_TENSORFLOW, RULE, Clash, clash_finding, pip_install
from .from_error import installed_clash
from .installed import allows

_VERSION = r"\d{1,3}\.\d{1,3}\.\d{1,3}"
# As Python, IPython and pytest print the frame.
_IMPORT_FRAME = r"tensorflow[/\\]__init__\.py((\W{1,3} line \d+,|:\d+:)? in <module>|:\d+\s)"
_GENERATED_BY = re.compile(rf"gencode\s*(?P<needed>{_VERSION})\s*runtime\s*(?P<found>{_VERSION})")
# NumPy prints this, with a stack, for an optional module too. The import then goes on.
_NOT_RAISED = "_ARRAY_API"

IMPORT_PHRASES = {
    "failed-import": phrase(
        r"tensorflow/__init__|tensorflow\__init__",
        rf"{_IMPORT_FRAME}(Error:\sTraceback|(?!Traceback|{_IMPORT_FRAME})[\s\S]){{0,16000}}?"
        + ERROR_LINE,
    ),
    "no-tensorflow": phrase(
        "ModuleNotFoundError|ImportError",
        r"(ModuleNotFound|Import)Error: No module named \W?tensorflow(?![\w.])",
    ),
    "site-packages": phrase(
        "tensorflow/__init__", r"\"(?P<path>/[^\"\n]{1,400})/tensorflow/__init__\.py\""
    ),
    # From pip's output, or from NumPy's own warning.
    "package-version": phrase(
        "tensorflow-|tensorflow=|numpy-|numpy==|numpy |protobuf|NumPy",
        r"((?<![\w-])(?P<package>tensorflow|numpy|protobuf)(==|-|\x20{1,80})|be run in NumPy )"
        rf"(?P<version>{_VERSION})",
    ),
    "old-numpy": phrase("against", r"compiled against (NumPy C-)?API version"),
    "traceback": phrase("Traceback", r"Traceback \(most recent call last\)"),
    "frame": phrase(
        "<module>", r"(?P<ours>tensorflow(_core)?[/\\]\S{1,200} line \d+, )?in <module>"
    ),
    **{clash.requirement: clash.error for clash in CLASHES},
}


def failed_import(log: LogContext) -> Finding | None:
    """Returns the finding if the log shows that TensorFlow could not be imported, and else None."""
    errors = [" ".join(variant["error"].split()) for variant in log.variants("failed-import")]
    errors = [error for error in errors if _NOT_RAISED not in error]
    if errors:
        finding = _from_this_environment(errors[-1], log) or _from_text(errors[-1], log)
        return finding.noting(f"the import failed with {clip(errors[-1], 200)}")
    if log.variants("no-tensorflow"):
        command = pip_install("python", *NEWEST_TENSORFLOW)
        help = f"run {command}, or activate the environment that has it"
        return Finding(RULE, "TensorFlow is not installed for the job's Python", help=help)
    if _may_end_an_import(log):
        return _first_known([c for c in CLASHES if log.variants(c.requirement)], log)
    return None


def _may_end_an_import(log: LogContext) -> bool:
    """Returns whether the log has only the end of a traceback, which may be TensorFlow's."""
    frames = log.variants("frame")
    return not log.variants("traceback") and (not frames or any("ours" in f for f in frames))


def _from_this_environment(error: str, log: LogContext) -> Finding | None:
    """Returns the finding with exact versions, if the job ran here and the clash is still there."""
    if not any(variant["path"] in sys.path for variant in log.variants("site-packages")):
        return None
    finding = installed_clash(error)
    return finding and finding.noting("the job ran in this environment, which has these versions")


def _from_text(error: str, log: LogContext) -> Finding:
    known = _first_known([clash for clash in CLASHES if clash.error.pattern.search(error)], log)
    if known:
        return known
    tensorflow = _logged_version("tensorflow", log)
    generated = _GENERATED_BY.search(error)
    if generated:
        needed = f"=={generated['needed']}"
        help = f"run {pip_install('python', f'protobuf{needed}')}"
        built = tensorflow or f"(built for protobuf {generated['needed']})"
        return clash_finding(built, "protobuf", generated["found"], needed, help)
    fix = "install the same version of TensorFlow again with pip"
    if tensorflow:
        fix = f"run {pip_install('python', f'tensorflow=={tensorflow}')}"
    subject = f"TensorFlow {tensorflow}" if tensorflow else "TensorFlow"
    return Finding(
        RULE,
        f"{subject} cannot be imported",
        found=tensorflow,
        help=f"probably {fix}, which installs the versions that it requires; "
        "`guarded-bert demo` in the job's environment looks at what is installed there",
    )


def _first_known(clashes: list[Clash], log: LogContext) -> Finding | None:
    for clash in clashes:
        if clash.package == "numpy" and log.variants("old-numpy"):
            continue  # A NumPy that is too old ends in the same errors as one that is too new.
        version = _logged_version(clash.package, log)
        if version is None or allows(clash.needed, version):
            version = clash.failing
        tensorflow = _logged_version("tensorflow", log)
        return clash_finding(
            tensorflow or f"(probably {clash.tensorflows_in_words})",
            clash.package,
            version,
            clash.needed,
            f"run {pip_install('python', clash.requirement)}",
        )
    return None


def _logged_version(package: str, log: LogContext) -> str | None:
    """Returns the package's version, if the log gives exactly one."""
    logged = log.variants("package-version")
    versions = {each["version"] for each in logged if each.get("package", "numpy") == package}
    return versions.pop() if len(versions) == 1 else None
