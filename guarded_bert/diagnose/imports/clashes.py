"""The versions of NumPy and protobuf that TensorFlow is known to fail on, and how it fails."""

from __future__ import annotations

from typing import NamedTuple

from ...findings import Finding
from ...findings.text import quote
from ..phrases import Phrase, phrase

RULE = "tensorflow-version"
NEWEST_TENSORFLOW = ("tensorflow", "numpy<2.6")  # What to ask pip for, to get one that imports.
# The line that ends a traceback. One ImportError of TensorFlow's holds a whole other traceback.
ERROR_LINE = (
    r"(?P<error>([A-Z][A-Za-z]{0,40}Error|Exception):\x20\s{0,9}(?!Traceback)[^\s#][^\r\n]{0,300})"
)


class Clash(NamedTuple):
    package: str
    needed: str  # The versions of the package that work, as pip takes them.
    failing: str  # Those that fail, in words.
    tensorflows: str  # The versions of TensorFlow that fail with them, as pip takes them.
    tensorflows_in_words: str
    error: Phrase

    @property
    def requirement(self) -> str:
        return self.package + self.needed


# For each package, the strictest upper limit comes first.
CLASHES = (
    Clash(
        "numpy",
        "<1.24",
        "1.24 or later",
        "<2.7",
        "2.6 or older",
        phrase("attribute", r"module \Wnumpy\W has no attribute \W(object|bool|typeDict)\b"),
    ),
    Clash(
        "numpy",
        "<2",
        "2.0 or later",
        "<2.18",
        "2.17 or older",
        phrase(
            "numpy.core|NumPy|numpy.dtype|Unable",
            r"numpy\.core\.\w{1,20} failed to import|was removed in the NumPy 2\.0|"
            r"numpy\.dtype size changed.{0,80}Expected 96 from C header, got 88|"
            r"Unable to convert function return value to a Python type",
        ),
    ),
    Clash(
        "numpy",
        "<2.6",
        "2.6 or later",
        "<2.23",
        "2.22 or older",
        phrase("_tf_api_names", r"object has no attribute \W_tf_api_names"),
    ),
    Clash(
        "protobuf",
        "<3.21",
        "4.21 or later",
        "<2.12",
        "2.11 or older",
        phrase("Descriptors", r"Descriptors cannot (not )?be created directly"),
    ),
    Clash(
        "protobuf",
        ">=3.20.3,<5",
        "3.19 or older",
        ">=2.12,<2.18",
        "2.12 to 2.17",
        phrase("builder", r"cannot import name \Wbuilder\W from \Wgoogle\.protobuf"),
    ),
    Clash(
        "protobuf",
        ">=5.28",
        "5.26 or older",
        ">=2.20",
        "2.20 or later",
        phrase("runtime_version", r"cannot import name \Wruntime_version\W from \Wgoogle\.proto"),
    ),
)


def title(package: str) -> str:
    """Returns a package's name as its makers write it."""
    return "NumPy" if package == "numpy" else package


def pip_install(python: str, *arguments: str) -> str:
    """Returns the command, quoted for a shell and in backticks."""
    return f"`{' '.join(map(quote, [python, '-m', 'pip', 'install', *arguments]))}`"


def clash_finding(tensorflow: str, package: str, version: str, needed: str, help: str) -> Finding:
    """Returns the finding for a TensorFlow that fails beside this `version` of `package`."""
    return Finding(
        RULE,
        f"TensorFlow {tensorflow} cannot be imported beside {title(package)} {version}",
        name=package,
        expected=needed,
        found=version,
        help=help,
    )
