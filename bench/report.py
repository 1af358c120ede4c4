"""Timing, and results as Markdown tables."""

from __future__ import annotations

import math
import multiprocessing
import platform
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

from djcore._kernels import dispatch
from djcore._kernels.threads import thread_count


def seconds(job: Callable[[], Any], repeats: int = 1) -> float:
    """The median time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def fit_seconds(model: Any, X: Any, y: Any, repeats: int = 1) -> float:
    return seconds(lambda: model.fit(X, y), repeats)


def mebibytes(field: str) -> float:
    """This process's "VmRSS" or its peak, "VmHWM". getrusage would give the parent's peak."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(field)), math.nan)


def _with_peak(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    warnings.simplefilter("ignore")
    return job(*arguments), mebibytes("VmHWM")


def in_fresh_process(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The job's result, and the peak MiB of the whole process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, job, *arguments).result()


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def percent(share: float) -> str:
    return f"{100 * share:.2f}"


def machine() -> str:
    cpu, info = platform.processor(), Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else ():
        if line.startswith("model name"):
            cpu = line.partition(":")[2].strip()
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn"))
    return (
        f"{cpu}, {thread_count(-1)} threads, {dispatch.current()}; "
        f"Python {platform.python_version()}, {libraries}"
    )
