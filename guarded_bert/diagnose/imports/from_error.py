"""Why `import tensorflow` failed in this process, from its exception and what is installed."""

from __future__ import annotations

import re
import sys
import traceback

from ...findings import Finding
from ...findings.text import clip, listing
from .clashes import CLASHES, ERROR_LINE, NEWEST_TENSORFLOW, RULE, clash_finding, pip_install, title
from .installed import TensorFlow, Unmet, allows, installed_tensorflow, version_of

_SYSTEM_LIBRARY = re.compile(r"(?<!\S)(?!libtensorflow)(lib\S+): cannot open shared object file")


def check_import_error(error: BaseException) -> Finding | None:
    """Returns the finding if importing TensorFlow raised `error` or its cause, and else None."""
    if isinstance(error, ModuleNotFoundError) and error.name == "tensorflow":
        return _not_installed()
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    importing = [f.f_globals.get("__name__") for f in frames if f.f_code.co_name == "<module>"]
    if "tensorflow" not in importing:
        return check_import_error(error.__cause__) if error.__cause__ else None
    text = f"{type(error).__name__}: {error}"
    line = re.search(ERROR_LINE, text)
    summary = " ".join((line.group("error") if line else text).split())
    module, path = str(frames[-1].f_globals.get("__name__")), frames[-1].f_code.co_filename
    finding = installed_clash(text, module) or _unexplained(summary, path)
    return finding.noting(f"the import failed with {clip(summary, 200)}")


def installed_clash(error: str, raised_in: str = "") -> Finding | None:
    """Returns the finding for the installed package that explains an import error, if one does.

    TensorFlow imports beside many versions that it does not declare. So a package is blamed only
    if the text of the `error`, or the module that it was `raised_in`, points to it.
    """
    tensorflow = installed_tensorflow()
    if tensorflow is None:
        return None
    unmet = tensorflow.unmet()
    words = set(re.findall(r"[a-z0-9]+", f"{error} {raised_in}".lower()))
    named = [each for each in unmet if _words_of(each.package) <= words]
    culprit = next(iter(_known_culprits(error) + named), None)
    if culprit is None:
        return None
    help = f"run {_repair_command(tensorflow, [*unmet, culprit])}"
    if culprit.version is None:
        message = f"TensorFlow {tensorflow.version} cannot be imported without {culprit.package}"
        return Finding(RULE, message, name=culprit.package, expected=culprit.needed, help=help)
    return clash_finding(tensorflow.version, culprit.package, culprit.version, culprit.needed, help)


def _words_of(package: str) -> set[str]:
    return set(re.split(r"[-_.]", package)) - {"py"}  # absl-py is imported as absl.


def _known_culprits(error: str) -> list[Unmet]:
    culprits = []
    for clash in CLASHES:
        version = version_of(clash.package)
        if clash.error.pattern.search(error) and version and not allows(clash.needed, version):
            culprits.append(Unmet(clash.package, clash.needed, version))
    return culprits


def _repair_command(tensorflow: TensorFlow, unmet: list[Unmet]) -> str:
    """Returns a command that keeps this TensorFlow, and has pip fit its requirements to it."""
    needed: dict[str, str] = {}
    for each in unmet:
        needed.setdefault(each.package, each.package + each.needed)
    return pip_install(sys.executable, tensorflow.pin, *needed.values())


def _unexplained(error: str, raised_in: str) -> Finding:
    tensorflow = installed_tensorflow()
    if tensorflow is None:
        help = f"probably run {pip_install(sys.executable, *_tested_tensorflow())}"
        return Finding(RULE, "TensorFlow cannot be imported", path=raised_in, help=help)
    unmet, library = tensorflow.unmet(), _SYSTEM_LIBRARY.search(error)
    if library:
        help = f"install {library.group(1)}, or add its folder to LD_LIBRARY_PATH"
    elif unmet:
        help = f"probably run {_repair_command(tensorflow, unmet)}"
    else:
        limits = [package + needed for package, needed in tensorflow.known_limits().items()]
        command = pip_install(sys.executable, "--force-reinstall", tensorflow.pin, *limits)
        help = f"probably run {command}"
    packages = dict.fromkeys(["numpy", "protobuf", *(each.package for each in unmet)])
    beside = listing(f"{title(name)} {version_of(name) or '(missing)'}" for name in packages)
    return Finding(
        RULE,
        f"TensorFlow {tensorflow.version} cannot be imported",
        path=raised_in,
        found=tensorflow.version,
        notes=(f"beside it are {beside}",),
        help=help,
    )


def _not_installed() -> Finding:
    command = pip_install(sys.executable, *_tested_tensorflow())
    return Finding(
        RULE,
        f"TensorFlow is not installed for Python {sys.version.split()[0]}",
        help=f"run {command}, or activate the environment that has it",
    )


def _tested_tensorflow() -> tuple[str, ...]:
    """Returns what the package's `tf` extra installs on this Python."""
    if sys.version_info < (3, 8):
        return "tensorflow>=1.15,<2", "protobuf<3.21"
    if sys.version_info < (3, 12):
        return ("tensorflow<2.16",)
    return NEWEST_TENSORFLOW
