"""Two threads against one, over a whole fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from sklearn.base import clone

from djcore import JointDensityClassifier, LogLinearClassifier, Mixture

from . import datasets, results, toys
from .machine import THREADS
from .race import each_case, interleave
from .report import Table, ratio, skip, spread
from .results import Cases
from .scale import synthetic

# The model, and what loads its arguments.
_CASES: dict[str, tuple[Any, Callable[[], Any]]] = {
    "20news": (JointDensityClassifier(), lambda: datasets.vectors("20news")),
    "20news-native": (JointDensityClassifier(solver="native"), lambda: datasets.vectors("20news")),
    "20news-loglinear": (LogLinearClassifier(100), lambda: datasets.vectors("20news")),
    "20news-strings": (JointDensityClassifier("text"), lambda: datasets.texts("20news")),
    "reddit50": (JointDensityClassifier(), lambda: datasets.vectors("reddit50")),
    "tweets": (JointDensityClassifier(), lambda: datasets.vectors("tweets")),
    "r8": (JointDensityClassifier(), lambda: datasets.vectors("r8")),
    "synthetic": (JointDensityClassifier(), lambda: synthetic.corpus(800_000)),
    "mnist": (JointDensityClassifier(n_components=5, random_state=0), datasets.mnist),
    "clusters": (
        Mixture("gaussian", n_components=16, random_state=0),
        lambda: [toys.clusters(100_000, 32, 16)],
    ),
}
_TOYS = {"toy": (JointDensityClassifier(), lambda: datasets.vectors("toy"))}


def _fit(model: Any, n_jobs: int, data: Any) -> None:
    clone(model).set_params(n_jobs=n_jobs).fit(*data[:2])


def tables(cases: Cases) -> Iterator[Table]:
    rows = [
        [case, f"`{row['model']}`", *map(spread, (one, two)), ratio(one, two)]
        for case, found in cases.items()
        for row in found["rows"]
        for one, two in [(row["one"], row["two"])]
    ]
    header = ["Case", "Model", "One thread, s", "Two threads, s", "Speed-up"]
    yield Table("Two threads against one", header, rows)


def run() -> None:
    if THREADS < 2:
        skip("threads", "only one core is on offer.")
        return
    every, cases = _CASES | _TOYS, {}
    for case, data in each_case(_CASES, _TOYS, lambda case: every[case][1]()):
        model = every[case][0]
        jobs = {f"{case}, n_jobs={n}": partial(_fit, model, n, data) for n in (1, 2)}
        one, two = (laps.seconds for laps in interleave(jobs).values())
        cases[case] = {"rows": [{"model": repr(model), "one": one, "two": two}]}
        results.record(case, cases[case]["rows"])
    next(tables(cases)).show()
