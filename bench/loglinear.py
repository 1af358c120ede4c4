"""Time to within 0.1% of the optimum of logistic regression.

Every solver is fitted afresh with more and more effort, and its first fit that gets there counts.
With many classes only scikit-learn's solvers have this objective; with two, all do.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from djcore import LogLinearClassifier

from . import datasets, results
from .datasets import Split
from .objectives import Logistic, accuracy
from .options import options
from .pictures import Picture, convergence
from .race import add_memory, each_case, lap, memory_cell, race
from .report import Table, figures, percent, ratio, spread
from .results import Cases, Row
from .solvers import Solver, installed, ours, peers

C = 100
GAP = 1e-3
_DEFAULTS, _STOPPED = "LogLinearClassifier, defaults", "LogLinearClassifier, stopped there"
# A solver is given up once it is slower than this and than a peer that got there.
_LEAST_PATIENCE = 3.0
_MOST_EFFORT, _MOST_QUICK_EFFORT = 2048, 64
# Searching for these would take many minutes. The first two end about where they get there,
# and the others where they have fallen behind.
_KNOWN = {
    ("20news", "scikit-learn newton-cg"): (1, 4, 8),
    ("20news", "scikit-learn sag"): (8, 30, 120),
    ("20news", "scikit-learn saga"): (8, 30, 90),
    ("20news", "scikit-learn lbfgs"): (12, 60),
}

#: A solver for each effort, from 1 up. More effort comes closer to the optimum.
Ladder = Callable[[int], Solver]


class _Rung(NamedTuple):
    seconds: float
    value: float
    accuracy: float


def _iterations(solver: Solver) -> Ladder:
    return lambda effort: solver.but(max_iter=effort)


def _tolerances(solver: Solver, loosest: float) -> Ladder:
    return lambda effort: solver.but(e=float(f"{loosest * 2 ** (-min(effort, 64) / 2):.3g}"))


def _scikit_learn(solver: str) -> Ladder:
    peer = peers.LOGISTIC.but(f"scikit-learn {solver}", C=C, solver=solver, tol=0)
    return _iterations(replace(peer, blas_threads=1))


def _one_vs_rest(n_rows: int) -> list[tuple[Solver, Ladder]]:
    """Each with its tuned tolerance for 20 Newsgroups, and as a ladder for two classes."""
    newton, dual = peers.LIBLINEAR_NEWTON.but(c=C), peers.LIBLINEAR_DUAL.but(c=C)
    snap = peers.SNAP_LOGISTIC.but(regularizer=1 / C)
    sgd = peers.SGD.but(loss="log_loss", alpha=1 / (C * n_rows))
    return [
        (dual.but(e=10), _tolerances(dual.but(B=1), 8)),
        (snap.but(tol=0.2), _iterations(snap.but(tol=0, fit_intercept=True))),
        (newton.but(e=1), _tolerances(newton.but(B=1), 0.1)),
        (sgd, _iterations(sgd.but(tol=None))),
    ]


def climb(
    fit: Callable[[int], _Rung], goal: float, patience: float, known: tuple[int, ...] = ()
) -> dict[int, _Rung]:
    """Fits by effort, up to the least that reaches the goal, which is found to within 5%."""
    rungs: dict[int, _Rung] = {}
    low, effort = 0, known[0] if known else 1
    while True:
        rung = rungs[effort] = fit(effort)
        if rung.value <= goal:
            break
        if rung.seconds > patience or effort >= (
            _MOST_QUICK_EFFORT if options.quick else _MOST_EFFORT
        ):
            return rungs
        low = effort
        further = math.ceil(1.1 * effort) if known else 2 * effort
        effort = next((each for each in known if each > effort), further)
    while not known and effort - low > max(1, 0.05 * effort):
        middle = (low + effort) // 2
        rungs[middle] = fit(middle)
        low, effort = (low, middle) if rungs[middle].value <= goal else (middle, effort)
    return {each: rungs[each] for each in sorted(rungs) if each <= effort}


def _optimum(objective: Logistic, split: Split) -> float:
    """A lower bound that our own tight fit comes so close to that it proves both."""
    X, y = split.X_train.astype(np.float64), split.y_train
    model = LogLinearClassifier(C, tol=1e-10, max_iter=5000).fit(X, y)
    value, bound = objective(model), objective.lower_bound(model)
    if value - bound > 0.01 * GAP * value:
        raise RuntimeError(f"The optimum is only known to lie between {bound} and {value}.")
    return bound


def _measure(case: str, split: Split) -> tuple[list[Row], float]:
    X, y, X_test, y_test = split
    objective = Logistic(X, y, C)
    optimum = _optimum(objective, split)
    goal = optimum * (1 + GAP)
    others = [pair for pair in _one_vs_rest(len(y)) if installed(pair[0].name, pair[0].module)]
    ladders = [_iterations(ours("LogLinearClassifier", _STOPPED, C=C, tol=0))]
    ladders += [ladder for _, ladder in others] if y.max() == 1 else []
    ladders += map(_scikit_learn, ["newton-cg"] + ["sag", "saga", "lbfgs"] * (not options.quick))

    climbed: dict[str, Row] = {}
    reached: dict[str, Solver] = {}
    fastest = 60.0
    for ladder in ladders:

        def fit(effort: int, ladder: Ladder = ladder) -> _Rung:
            solver = ladder(effort)
            seconds, model = lap(f"{solver.name}, effort {effort}", solver.prepare(X, y))
            return _Rung(seconds, objective(model), accuracy(model, X_test, y_test))

        name = ladder(1).name
        patience = math.inf if options.quick else max(fastest, _LEAST_PATIENCE)
        rungs = climb(fit, goal, patience, _KNOWN.get((case, name), ()))
        solver, last = ladder(max(rungs)), rungs[max(rungs)]
        row = {"solver": name, "settings": solver.settings, **last._asdict()}
        climbed[name] = row | {"seconds": [last.seconds], "curve": list(rungs.values())}
        if last.value <= goal:
            reached[name] = solver
            fastest = fastest if name == _STOPPED else min(fastest, last.seconds)

    # Those that are in the running are timed again, by turns.
    defaults = ours("LogLinearClassifier", _DEFAULTS, C=C)
    again = [s for n, s in reached.items() if climbed[n]["seconds"][0] <= max(1.15 * fastest, 1)]
    again += [reached[_STOPPED]] if _STOPPED in reached and reached[_STOPPED] not in again else []
    threaded = [
        replace(peers.LOGISTIC, name=f"{s.name}, BLAS threads", settings=s.settings)
        for s in again
        if s.settings.get("solver") in ("newton-cg", "lbfgs")
    ]
    rest = [s.but(f"{s.name}, one-vs-rest") for s, _ in others] if y.max() > 1 else []
    raced = race([defaults, *again, *threaded, *rest], split, objective)
    rows = {_DEFAULTS: raced[0]} | climbed
    for row in raced[1:]:
        if row["solver"] in climbed:
            rows[row["solver"]]["seconds"] += row["seconds"]
        else:
            rows[row["solver"]] = row
    for solver in rest:
        del rows[solver.name]["value"]
    if not options.quick:
        add_memory(rows.values(), [defaults, *again], X, y)
    return list(rows.values()), optimum


def _gap(row: Row, optimum: float) -> str:
    if "value" not in row:
        return "another objective"
    gap = row["value"] / optimum - 1
    return figures(100 * gap, 2) + ("" if gap <= GAP else ", not there")


def tables(cases: Cases) -> Iterator[Table]:
    header = ["Solver", "Gap (%)", "Accuracy (%)", "Seconds", "Times our defaults"]
    header += ["Times ours stopped", "Added MiB"]
    for case, found in cases.items():
        defaults, stopped = (row["seconds"] for row in found["rows"][:2])
        rows = [
            [
                row["solver"],
                _gap(row, found["optimum"]),
                percent(row["accuracy"]),
                spread(row["seconds"]),
                *(ratio(row["seconds"], own) for own in (defaults, stopped)),
                memory_cell(row),
            ]
            for row in found["rows"]
        ]
        yield Table(f"{case}: logistic regression to 0.1% of the optimum", header, rows)


def pictures(cases: Cases) -> Iterator[Picture]:
    for case, found in cases.items():
        rows = [row for row in found["rows"] if "curve" in row or "value" not in row]
        rows[0] = rows[0] | {"solver": "LogLinearClassifier"}
        title = f"{case}: the objective gap and the accuracy against time"
        figure = convergence(rows, found["optimum"], GAP, f"Logistic regression, C={C}, on {case}")
        yield Picture(f"loglinear-{case}", title, figure)


def run() -> None:
    for case, split in each_case(
        ["20news", "20news-halves"], ["toy", "toy-halves"], datasets.vectors
    ):
        rows, optimum = _measure(case, datasets.numbered(split))
        results.record(case, rows, optimum=optimum)
        next(tables({case: {"rows": rows, "optimum": optimum}})).show()
