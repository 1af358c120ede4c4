"""Timing, and results as Markdown tables."""

from __future__ import annotations

import math
import multiprocessing
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from . import results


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
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(_with_peak, job, *arguments).result()


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def markdown(self) -> str:
        rule = f"|{'---|' * len(self.header)}"
        return "\n".join([_line(self.header), rule, *map(_line, self.rows)])

    def show(self) -> None:
        print(f"\n### {self.title}\n\n{self.markdown()}", flush=True)


def _line(cells: Sequence[Any]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print each row as it comes, and record the finished table under its title."""
    Table(title, header, []).show()
    finished = []
    for row in rows:
        print(_line(row), flush=True)
        finished.append([str(cell) for cell in row])
    results.record(title, finished, header=list(header))


def skip(what: str, reason: object) -> None:
    print(f"Skipped {what}: {reason}", flush=True)


def percent(share: float) -> str:
    return f"{100 * share:.2f}"


def figures(number: float, count: int = 3) -> str:
    """So many significant figures, with no exponent."""
    places = count - 1 - math.floor(math.log10(abs(number))) if number else 0
    return f"{number:,.{max(places, 0)}f}"


def spread(times: Sequence[float]) -> str:
    """The median and the range."""
    if len(times) == 1:
        return f"{figures(times[0])} (one run)"
    return f"{figures(statistics.median(times))} ({figures(min(times))} to {figures(max(times))})"


def ratio(times: Sequence[float], ours: Sequence[float]) -> str:
    """How many times longer they took. It is bold where they were the faster."""
    value = statistics.median(times) / statistics.median(ours)
    return f"**{value:.2f}**" if value < 0.995 else figures(value)
