"""Each hot kernel's share of its roofline, for each instruction set and number of components."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any
from unittest import mock

import numpy as np

from djcore._kernels import dispatch

from .. import datasets, machine, results
from ..options import options
from ..report import Table, figures, in_fresh_process, skip
from ..results import Cases, Row
from . import kernels, limits, model

COMPONENTS = (2, 4, 20, 100)


def _measure(
    X: Any, caches: dict[str, int], rounds: int, duration: float
) -> tuple[list[Row], dict[str, float]]:
    """Limits and kernels take turns, and the best time of each counts."""
    probe, X = limits.Probe(dispatch.current()), kernels.laid_out(X)
    rates: dict[str, float] = {}
    best: dict[tuple[str, int], tuple[float, model.Work]] = {}
    for _ in range(rounds):
        for limit, rate in probe.rates(caches, duration).items():
            rates[limit] = max(rate, rates.get(limit, 0))
        for k in COMPONENTS:
            for name, job, work in kernels.kernels(X, k):
                seconds = limits.best_seconds(job, duration)
                if (name, k) not in best or seconds < best[name, k][0]:
                    best[name, k] = seconds, work
    rows = []
    for (name, k), (seconds, work) in best.items():
        least, limit = model.floor(work, caches, rates)
        rows.append(
            {"kernel": name, "components": k, "seconds": seconds, "floor": least, "limit": limit}
        )
    return rows, rates


def _causes(X: Any, rounds: int, duration: float) -> dict[str, list[float]]:
    """The seconds of X times the table, for each simplified X and number of components."""
    matrices, times = kernels.simplified(kernels.laid_out(X)), []
    for _, matrix, k in product(range(rounds), matrices.values(), COMPONENTS):
        table, out = (np.ones((n, k), np.float32) for n in matrix.shape[::-1])
        times.append(limits.best_seconds(partial(matrix.product, table, out=out), duration))
    best = np.reshape(times, (rounds, len(matrices), -1)).min(axis=0)
    return dict(zip(matrices, best.tolist(), strict=True))


def tables(cases: Cases) -> Iterator[Table]:
    levels = list(dict.fromkeys(level for found in cases.values() for level in found["rates"]))
    header = ["GFLOP/s" if level == limits.FLOPS else f"{level}, GB/s" for level in levels]
    rows = [
        [isa, *(figures(found["rates"].get(level, 0) / 1e9) for level in levels)]
        for isa, found in cases.items()
    ]
    yield Table("Limits of one core", ["Instruction set", *header], rows)

    cells: dict[tuple[str, str], list[str]] = {}
    for isa, found in cases.items():
        for row in found["rows"]:
            share, time = row["floor"] / row["seconds"], figures(1000 * row["seconds"], 2)
            cell = f"{share:.0%} of {row['limit']}, {time} ms"
            cells.setdefault((row["kernel"], isa), []).append(cell)
    header = ["Kernel", "Instruction set", *(f"{k} components" for k in COMPONENTS)]
    yield Table("Shares of the roofline", header, [[*key, *row] for key, row in cells.items()])

    rows = [
        [name, isa, *(f"{figures(1000 * seconds, 2)} ms" for seconds in times)]
        for isa, found in cases.items()
        for name, times in found["causes"].items()
    ]
    yield Table("Causes of the product's time", ["X", *header[1:]], rows)


def run() -> None:
    caches = machine.caches()
    if not caches or not shutil.which(limits.compiler()[0]):
        skip("roofline", "it needs a C compiler, and the cache sizes that Linux gives.")
        return
    X = datasets.vectors("toy" if options.quick else "20news").X_train
    effort = (1, 0.0) if options.quick else (options.repeats, 0.04)
    cases: Cases = {}
    for isa in options.pick(dispatch.available(), [dispatch.current()]):
        with mock.patch.dict(os.environ, DJCORE_ISA=isa):
            (rows, rates), _ = in_fresh_process(_measure, X, caches, *effort)
            causes, _ = in_fresh_process(_causes, X, *effort)
        results.record(isa, rows, rates=rates, caches=caches, causes=causes)
        cases[isa] = {"rows": rows, "rates": rates, "causes": causes}
    for table in tables(cases) if cases else ():
        table.show()
