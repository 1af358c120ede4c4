"""Ten times the rows, twice. The largest corpus is mapped from disk, under a cap on memory."""

from __future__ import annotations

import mmap
import os
import resource
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from djcore import JointDensityClassifier

from ..options import options
from ..report import figures, in_fresh_process, mebibytes, percent, spread, table
from . import synthetic

_SIZES = 80_000, 800_000, 8_000_000
_FILES = "values", "indices"


def _evict(folder: Path, arrays: list[Any]) -> None:
    for array in arrays:
        while not isinstance(array, mmap.mmap):
            array = array.base
        array.madvise(mmap.MADV_DONTNEED)
    for name in _FILES:
        with open(folder / name, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def _capped(folder: Path, X: Any, cap: float) -> Iterator[None]:
    """Do a control group's job without its privileges.

    The heap has a hard limit. When it and the mapped pages near the cap, those pages are dropped,
    from the system's cache too, and so must be read again.
    """
    resource.setrlimit(resource.RLIMIT_DATA, (int(cap * 2**20),) * 2)
    _evict(folder, [X.data, X.indices])
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            if mebibytes("VmRSS") > 0.85 * cap:
                _evict(folder, [X.data, X.indices])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _fit_from_disk(folder: Path, cap: float) -> tuple[float, Any, float]:
    X, y = synthetic.mapped(folder)
    with _capped(folder, X, cap):
        start = time.perf_counter()
        model = JointDensityClassifier(loss="log").fit(X, y)
        seconds = time.perf_counter() - start
    return seconds, model, resource.getrusage(resource.RUSAGE_SELF).ru_inblock / 2048


def _read_seconds(folder: Path) -> float:
    _evict(folder, [])
    start, buffer = time.perf_counter(), bytearray(1 << 22)
    for name in _FILES:
        with open(folder / name, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return time.perf_counter() - start


def _timed(X: Any, y: Any) -> tuple[list[float], Any]:
    model, times = JointDensityClassifier(loss="log"), []
    for _ in range(options.repeats):
        start = time.perf_counter()
        model.fit(X, y)
        times.append(time.perf_counter() - start)
    return times, model


def _rows(folder: Path) -> Iterator[list[Any]]:
    test, before = synthetic.corpus(100_000, seed=2), []
    synthetic.write(folder, _SIZES[-1])
    os.sync()
    X, y = synthetic.mapped(folder)

    def row(n: int, place: str, times: list[float], model: Any) -> list[Any]:
        before.append(statistics.median(times))
        growth = figures(before[-1] / before[-2]) if len(before) > 1 else ""
        return [f"{n:,}", place, percent(model.score(*test)), model.n_iter_, spread(times), growth]

    for n in _SIZES[:-1]:
        yield row(n, "In memory", *_timed(X[:n], y[:n]))
    size = (X.data.nbytes + X.indices.nbytes) / 2**20
    np.add.reduce(X.data), np.add.reduce(X.indices)
    yield row(len(y), "Mapped, and all in the system's cache", *_timed(X, y))
    del X, before[-1]
    (seconds, model, read), peak = in_fresh_process(_fit_from_disk, folder, size / 2)
    place = (
        f"From disk, {size:,.0f} MiB under a cap of {size / 2:,.0f}: peak {peak:,.0f}, "
        f"read {read / size:.1f} times; one plain read takes {_read_seconds(folder):.1f} s"
    )
    yield row(len(y), place, [seconds], model)


def run() -> None:
    header = ["Rows", "Where", "Accuracy (%)", "Iterations", "Seconds", "Times a tenth of the rows"]
    with tempfile.TemporaryDirectory() as folder:
        table("Synthetic corpus: growth", header, _rows(Path(folder)))
