"""Builds the compiled core. Everything else is declared in pyproject.toml."""

import multiprocessing
import os
import shutil
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

CHECKED = os.environ.get("DJCORE_BOUNDS_CHECKS") == "1"
# A checked build is for the sanitizers, which make optimised code very slow to compile.
CHECKED_FLAGS = ["-O1", "-DDJ_CHECKED"]
# Free-threaded Python has no limited API before 3.15, so each release of it gets its own wheel.
ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")
C_SOURCES = sorted(path.as_posix() for path in Path("src_c").rglob("*.c"))
C_HEADERS = sorted(path.as_posix() for path in Path("src_c").rglob("*.h"))
# Cython's code for memoryviews, which would otherwise be most of every module.
SHARED = Path("djcore/_kernels/_cyutility.c")
# These have loops that -O2 does not unroll or vectorise.
UNROLLED = ("csr_structure", "csr_math", "marginals", "sparse_weights")


def module_name(path: Path) -> str:
    return ".".join(path.with_suffix("").parts)


def extension(path: Path) -> Extension:
    # One module links the primitives; the others reach them through its table.
    links = path.stem == "dispatch"
    level = "-O3" if links or path.stem in UNROLLED else "-O2"
    return Extension(
        module_name(path),
        [path.as_posix(), *(C_SOURCES if links else [])],
        depends=C_HEADERS if links else ["src_c/primitives.h"],
        include_dirs=["src_c"],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
        extra_compile_args=["-ffp-contract=fast", *(CHECKED_FLAGS if CHECKED else [level])],
        py_limited_api=ABI3,
    )


def find_clang_cl(cl: str) -> str:
    """On the PATH, in the Visual Studio that has `cl`, or where LLVM's installer puts it."""
    folders = [folder / "Llvm/x64/bin" for folder in Path(cl).parents if folder.name == "Tools"]
    folders.append(Path(os.environ.get("PROGRAMFILES", "C:/Program Files"), "LLVM/bin"))
    for folder in (None, *folders):
        if found := shutil.which("clang-cl", path=folder):
            return found
    raise PlatformError(
        "djcore needs clang-cl on Windows, since its C uses vector extensions. Add 'C++ Clang "
        "Compiler for Windows' in the Visual Studio Installer, or put LLVM's bin on the PATH."
    )


class Build(build_ext):
    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            self.use_clang_cl()
        elif not CHECKED and not self.debug:
            for module in self.extensions:
                module.extra_compile_args = [*module.extra_compile_args, "-g0"]
        # The longest job starts first, so that no core is left to finish it alone.
        self.extensions.sort(key=lambda module: -len(module.sources))
        super().build_extensions()

    def use_clang_cl(self) -> None:
        """Visual Studio still gives the headers, the libraries and the linker."""
        compiler = self.compiler
        if not compiler.initialized:
            compiler.initialize(self.plat_name)
        compiler.cc = find_clang_cl(compiler.cc)
        compiler.compile_options = [flag for flag in compiler.compile_options if flag != "/GL"]
        machine = {"win32": "i686", "win-amd64": "x86_64", "win-arm64": "aarch64"}[self.plat_name]
        for module in self.extensions:
            flags = [f"/clang:{flag}" for flag in (*module.extra_compile_args, "-fwrapv")]
            module.extra_compile_args = [f"--target={machine}-pc-windows-msvc", *flags]


# A worker that is not forked would run this file again.
forks = sys.platform == "linux" and multiprocessing.get_start_method() == "fork"
setup(
    ext_modules=cythonize(
        [extension(path) for path in [SHARED, *sorted(SHARED.parent.glob("*.pyx"))]],
        build_dir="build/checked" if CHECKED else "build/cython",
        shared_utility_qualified_name=module_name(SHARED),
        nthreads=min(os.cpu_count() or 1, 8) if forks else 0,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            # Kernels run without the GIL anyway, so none may rely on it to guard shared state.
            "freethreading_compatible": True,
        },
    ),
    cmdclass={"build_ext": Build},
    options={
        "build_ext": {"parallel": os.cpu_count()},
        "bdist_wheel": {"py_limited_api": "cp311"} if ABI3 else {},
    },
)
