"""What a result was measured on. Nothing here identifies the host or its user."""

from __future__ import annotations

import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import djcore
from djcore._kernels import dispatch
from djcore._kernels.threads import thread_count

THREADS = thread_count(-1)
_PACKAGES: tuple[str, ...] = (
    "numpy",
    "scipy",
    "scikit-learn",
    "pandas",
    "liblinear-multicore",
    "snapml",
)
_PACKAGES += ("fasttext-numpy2", "hmmlearn", "scikit-image", "pyhmmer")


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _gibibytes() -> int | None:
    if not hasattr(os, "sysconf"):
        return None
    return round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30)


def caches() -> dict[str, int]:
    """The bytes of each level of data cache, nearest first. Only Linux tells."""
    found = {}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        kind, level, size = ((folder / n).read_text().strip() for n in ("type", "level", "size"))
        if kind != "Instruction":
            found[f"L{level}"] = int(size[:-1]) << {"K": 10, "M": 20}[size[-1]]
    return dict(sorted(found.items()))


def describe() -> dict[str, Any]:
    versions = {"Python": platform.python_version(), "djcore": djcore.__version__}
    for name in _PACKAGES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return {
        "processor": _processor(),
        "system": platform.system(),
        "threads": THREADS,
        "isa": dispatch.current(),
        "memory_gib": _gibibytes(),
        "versions": versions,
    }


def in_words(machine: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return f"{machine['processor']}, {machine['threads']} threads, {machine['isa']}; {versions}"
