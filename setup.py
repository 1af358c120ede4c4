"""Builds the compiled core. Everything else is declared in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

CHECKED = os.environ.get("DJCORE_BOUNDS_CHECKS") == "1"
C_SOURCES = sorted(path.as_posix() for path in Path("src_c").rglob("*.c"))
C_HEADERS = sorted(path.as_posix() for path in Path("src_c").rglob("*.h"))


def extension(path: Path) -> Extension:
    # One module links the primitives; the others reach them through its table.
    links = path.stem == "dispatch"
    return Extension(
        ".".join(path.with_suffix("").parts),
        [path.as_posix(), *(C_SOURCES if links else [])],
        depends=C_HEADERS if links else ["src_c/primitives.h"],
        include_dirs=["src_c"],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        extra_compile_args=["-O3" if links else "-O2", "-g0", "-ffp-contract=fast"],
        py_limited_api=True,
    )


setup(
    ext_modules=cythonize(
        [extension(path) for path in sorted(Path("djcore/_kernels").glob("*.pyx"))],
        build_dir="build/checked" if CHECKED else "build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
        },
    ),
    options={
        "build_ext": {"parallel": os.cpu_count()},
        "bdist_wheel": {"py_limited_api": "cp311"},
    },
)
