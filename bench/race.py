"""Times solvers against each other, on a machine whose speed drifts."""

from __future__ import annotations

import contextlib
import ctypes
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from .datasets import Split
from .objectives import accuracy
from .options import options
from .report import Table, in_fresh_process, mebibytes, percent, ratio, skip, spread
from .results import Row
from .solvers import Solver, installed

T = TypeVar("T")

# A rival is not run again once it has had this many seconds for each repeat asked for.
_PATIENCE = 1.5


class Laps(NamedTuple):
    seconds: list[float]
    #: What the last run returned.
    result: Any


def lap(name: str, job: Callable[[], T]) -> tuple[float, T]:
    if not options.quick:
        # The last job's OpenMP or BLAS threads spin for a while before they sleep.
        time.sleep(0.1)
    start = time.perf_counter()
    result = job()
    seconds = time.perf_counter() - start
    if not options.quick:
        print(f"{seconds:9.3f} s  {name}", file=sys.stderr, flush=True)
    return seconds, result


def interleave(jobs: Mapping[str, Callable[[], Any]]) -> dict[str, Laps]:
    """Run the jobs in turn, round after round. The first, which is ours, is in every round."""
    laps = {name: Laps([], None) for name in jobs}
    for _ in range(options.repeats):
        for position, (name, job) in enumerate(jobs.items()):
            if not position or sum(laps[name].seconds) < _PATIENCE * options.repeats:
                seconds, result = lap(name, job)
                laps[name] = Laps([*laps[name].seconds, seconds], result)
    return laps


def race(
    solvers: Sequence[Solver], split: Split, objective: Callable[[Any], float] | None = None
) -> list[Row]:
    """A row for each solver that is installed: its times, and the scores of its last fit."""
    solvers = [solver for solver in solvers if installed(solver.name, solver.module)]
    laps = interleave({solver.name: solver.prepare(*split[:2]) for solver in solvers})
    rows = []
    for solver in solvers:
        seconds, model = laps[solver.name]
        row: Row = {"solver": solver.name, "settings": solver.settings, "seconds": seconds}
        row["accuracy"] = accuracy(model, *split[2:])
        rows.append(row | {"value": objective(model)} if objective else row)
    return rows


def each_case(
    cases: Iterable[str], quick: Iterable[str], load: Callable[[str], T]
) -> Iterator[Any]:
    """The picked cases' names and data. One with no data is skipped."""
    for case in options.pick(cases, quick):
        try:
            data = load(case)
        except FileNotFoundError as error:
            skip(case, error)
            continue
        yield case, data


def _added_by_fit(solver: Solver, path: Path) -> float:
    with path.open("rb") as file:
        return _added(solver.prepare(*pickle.load(file)))


def added_by(fit: Callable[..., Any], *arguments: Any) -> float:
    """The MiB that a call adds at its peak, in a fresh process."""
    return float(in_fresh_process(_added, partial(fit, *arguments))[0])


def _added(fit: Callable[[], Any]) -> float:
    # Loading leaves free memory about, and a peak of its own. Either would hide the fit's.
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    before = mebibytes("VmRSS")
    fit()
    return mebibytes("VmHWM") - before


def add_memory(rows: Iterable[Row], solvers: Iterable[Solver], X: Any, y: Any) -> None:
    """Give these solvers' rows the MiB that a fit adds at its peak, each in a fresh process."""
    if not options.memory or sys.platform != "linux":
        return
    by_name = {solver.name: solver for solver in solvers}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data")
        path.write_bytes(pickle.dumps((X, y)))
        for row in rows:
            if solver := by_name.get(row["solver"]):
                row["mebibytes"], _ = in_fresh_process(_added_by_fit, solver, path)


def memory_cell(row: Row) -> str:
    return f"{row['mebibytes']:.0f}" if "mebibytes" in row else ""


def race_table(title: str, rows: Sequence[Row]) -> Table:
    """The rows of a race, against the first."""
    header = ["Solver", "Accuracy (%)", "Seconds", "Times ours", "Added MiB"]
    cells = [
        [
            row["solver"],
            percent(row["accuracy"]),
            spread(row["seconds"]),
            ratio(row["seconds"], rows[0]["seconds"]),
            memory_cell(row),
        ]
        for row in rows
    ]
    return Table(title, header, cells)
