"""Chooses each solver's settings on a quarter of the training rows. Nothing is timed.

The choice is the loosest tolerance, and then the strongest penalty, that comes within `SLACK` of
the solver's best accuracy. Both are quicker, and the defaults ask for more digits than matter.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import datasets, results
from .objectives import accuracy
from .options import options
from .race import each_case
from .report import Table, percent
from .results import Cases, Row
from .solvers import Solver, installed, ours, peers

CORPORA = ("20news", "r8", "r52", "tweets", "20news-halves")
SLACK = 0.002

Settings = dict[str, Any]


class Search(NamedTuple):
    solver: Solver
    #: The strongest first.
    penalties: list[Settings]
    #: The loosest first. The last is tight enough to compare penalties with.
    tolerances: list[Settings]


def _each(name: str, *values: Any) -> list[Settings]:
    return [{name: value} for value in values]


_SVM_C, _LOGISTIC_C = (0.1, 0.3, 1, 3), (1, 3, 10, 100)
_NAIVE = _each("alpha", 1, 0.3, 0.1, 0.03, 0.01)
_SNAP_TOL = _each("tol", 0.9, 0.5, 0.2)
SEARCHES = [
    Search(ours("JointDensityClassifier"), [{}], _each("tol", 0.1, 0.01, 1e-3, 1e-4)),
    Search(peers.SVC, _each("C", *_SVM_C), _each("tol", 3, 1, 0.3)),
    Search(peers.LIBLINEAR_SVM, _each("c", *_SVM_C), _each("e", 3, 1, 0.3)),
    Search(peers.LIBLINEAR_NEWTON, _each("c", *_LOGISTIC_C), _each("e", 1, 0.3, 0.1, 0.03)),
    Search(peers.LIBLINEAR_DUAL, _each("c", *_LOGISTIC_C), _each("e", 30, 10, 3)),
    Search(peers.SNAP_SVM, _each("regularizer", 10, 3, 1, 0.3), _SNAP_TOL),
    Search(peers.SNAP_LOGISTIC, _each("regularizer", 1, 0.3, 0.1, 0.01), _SNAP_TOL),
    Search(
        peers.SGD.but(tol=None),
        [
            {"loss": loss, "alpha": alpha}
            for loss in ("hinge", "modified_huber", "log_loss")
            for alpha in (3e-4, 1e-4, 3e-5, 1e-5)
        ],
        _each("max_iter", 2, 3, 5, 10),
    ),
    Search(peers.COMPLEMENT_NB, _NAIVE, [{}]),
    Search(peers.MULTINOMIAL_NB, _NAIVE, [{}]),
]
_IMAGES = [Search(peers.LOGISTIC, _each("C", 0.03, 0.1, 0.3, 1), [{}])]


def choose(search: Search, split: datasets.Split) -> Row:
    X, y, X_held, y_held = datasets.held_out(split)
    # LIBLINEAR's threads crawl on a busy machine.
    solver = search.solver.but(m=1) if "m" in search.solver.settings else search.solver

    def score(settings: Settings) -> float:
        return accuracy(solver.but(**settings).prepare(X, y)(), X_held, y_held)

    *looser, tight = search.tolerances
    scores = [score(penalty | tight) for penalty in search.penalties]
    enough = max(scores) - SLACK
    good = [pair for pair in zip(search.penalties, scores, strict=True) if pair[1] >= enough]
    for tolerance, (penalty, _) in itertools.product(looser, good):
        if (found := score(penalty | tolerance)) >= enough:
            return {"solver": solver.name, "settings": penalty | tolerance, "accuracy": found}
    return {"solver": solver.name, "settings": good[0][0] | tight, "accuracy": good[0][1]}


def chosen(case: str) -> dict[str, Settings]:
    """The recorded settings, by the solver's name. The toys borrow those of real data."""
    case = {"toy": "20news", "toy-halves": "20news-halves", "toy-images": "mnist"}.get(case, case)
    rows = results.load("peers").get(case, {}).get("rows", [])
    return {row["solver"]: row["settings"] for row in rows}


def in_words(settings: Settings) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def tables(cases: Cases) -> Iterator[Table]:
    for case, found in cases.items():
        rows = [
            [row["solver"], in_words(row["settings"]), percent(row["accuracy"])]
            for row in found["rows"]
        ]
        yield Table(f"{case}: settings", ["Solver", "Settings", "Held-out accuracy (%)"], rows)


def _load(case: str) -> datasets.Split:
    return datasets.mnist() if case == "mnist" else datasets.numbered(datasets.vectors(case))


def run() -> None:
    for case, split in each_case([*CORPORA, "mnist"], ["toy"], _load):
        searches = _IMAGES if case == "mnist" else SEARCHES[: 3 if options.quick else None]
        rows = [choose(s, split) for s in searches if installed(s.solver.name, s.solver.module)]
        results.record(case, rows)
        next(tables({case: {"rows": rows}})).show()
