"""Measures what one core can do at most, with limits.c compiled for an instruction set."""

from __future__ import annotations

import ctypes
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

MEMORY, FLOPS = "memory", "flops"
_FLAGS = {
    "baseline": ["-DBYTES=16"],
    "avx2": ["-DBYTES=32", "-mavx2", "-mfma"],
    "avx512": ["-DBYTES=64", "-mavx512f", "-mfma"],
}


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or "cc")


def best_seconds(job: Callable[[], Any], duration: float) -> float:
    """The least CPU time of at least three runs. Noise only ever slows a kernel."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < duration:
        start = time.thread_time()
        job()
        times.append(time.thread_time() - start)
    return min(times)


class Probe:
    def __init__(self, isa: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            library, source = Path(folder, "limits.so"), Path(__file__).with_name("limits.c")
            flags = ["-O2", "-ffp-contract=fast", "-shared", "-fPIC", *_FLAGS[isa]]
            subprocess.run([*compiler(), *flags, str(source), "-o", str(library)], check=True)
            self._c = ctypes.CDLL(str(library))
        self._c.multiply_add.restype = ctypes.c_double

    def _bandwidth(self, size: int, duration: float) -> float:
        size, passes = size // 512 * 512, max((64 << 20) // size, 1)
        # Ones, since untouched pages would all be the same page of zeros.
        buffer = np.ones(size + 64, np.uint8)
        start = ctypes.c_void_p(buffer.ctypes.data + -buffer.ctypes.data % 64)
        arguments = start, ctypes.c_size_t(size), ctypes.c_long(passes)
        readers = self._c.read_one_stream, self._c.read_four_streams
        return size * passes / min(best_seconds(partial(r, *arguments), duration) for r in readers)

    def rates(self, caches: dict[str, int], duration: float) -> dict[str, float]:
        """Bytes a second from each cache and from memory, and float32 operations a second."""
        sizes = {level: size // 2 for level, size in caches.items()}
        sizes[MEMORY] = min(16 * max(caches.values()), 2 << 30)
        rates = {level: self._bandwidth(size, duration) for level, size in sizes.items()}
        numbers = ctypes.c_float(0.5), ctypes.c_float(1), ctypes.byref(ctypes.c_float())
        job = partial(self._c.multiply_add, ctypes.c_long(500_000), *numbers)
        return rates | {FLOPS: job() / best_seconds(job, duration)}
