"""The versions that this Python has installed, read without importing any of them."""

from __future__ import annotations

import sys
from typing import Iterator, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from .clashes import CLASHES

if sys.version_info >= (3, 8):
    from importlib import metadata
else:
    import importlib_metadata as metadata

# On some platforms `tensorflow` only requires one of the builds before it, which has the code.
_BUILDS = (
    "tensorflow-intel tensorflow-macos tensorflow-cpu-aws tensorflow tensorflow-cpu tensorflow-gpu "
    "tensorflow-aarch64 tensorflow-rocm intel-tensorflow nvidia-tensorflow tf-nightly"
).split()


class Unmet(NamedTuple):
    package: str
    needed: str
    version: str | None  # None if it is not installed.


class TensorFlow(NamedTuple):
    build: str  # The name that pip knows it by.
    version: str

    @property
    def pin(self) -> str:
        return f"{self.build}=={self.version}"

    def known_limits(self) -> dict[str, str]:
        """Returns the versions that it works with, by package. It may declare wider ones."""
        limits: dict[str, str] = {}
        for clash in CLASHES:
            if allows(clash.tensorflows, self.version):
                limits.setdefault(clash.package, clash.needed)
        return limits

    def unmet(self) -> list[Unmet]:
        """Returns each package that is missing, or outside a known or a declared limit."""
        unmet: dict[str, Unmet] = {}
        for package, needed in (*self.known_limits().items(), *self._declared()):
            version = version_of(package)
            if version is None or not allows(needed, version):
                unmet.setdefault(package, Unmet(package, needed, version))
        return list(unmet.values())

    def _declared(self) -> Iterator[tuple[str, str]]:
        for line in metadata.requires(self.build) or ():
            try:
                requirement = Requirement(line)
            except InvalidRequirement:
                continue
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                yield requirement.name.lower(), str(requirement.specifier)


def installed_tensorflow() -> TensorFlow | None:
    """Returns the TensorFlow that pip knows of, if any."""
    for build in _BUILDS:
        version = version_of(build)
        if version:
            return TensorFlow(build, version)
    return None


def version_of(package: str) -> str | None:
    """Returns the installed version, or None without the package."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def allows(needed: str, version: str) -> bool:
    """Returns whether a specifier such as `>=1.23,<2` takes this version."""
    return SpecifierSet(needed).contains(version, prereleases=True)
