"""Builds the optional C scanner. The rest of the packaging is in pyproject.toml."""

import sys
from glob import glob

from setuptools import Extension, setup

NATIVE = "guarded_bert/storage/native"

setup(
    license="Apache-2.0",
    ext_modules=[
        Extension(
            "guarded_bert.storage._native",
            sources=sorted(glob(f"{NATIVE}/*.c")),
            depends=sorted(glob(f"{NATIVE}/*.h")),
            define_macros=[("Py_LIMITED_API", "0x03070000")],
            extra_compile_args=[] if sys.platform == "win32" else ["-O3"],
            py_limited_api=True,
            optional=True,  # Without a compiler, the Python scanner does the work.
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp37"}},
)
