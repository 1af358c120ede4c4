"""The default classifier's fit on tf-idf, beside linear peers at their defaults and tuned."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from . import datasets, results
from .peers import CORPORA, SEARCHES, chosen
from .pictures import Picture, speed_and_accuracy
from .race import add_memory, each_case, race, race_table
from .report import Table, figures, percent, ratio
from .results import Cases, Row
from .solvers import Solver, ours, peers

_NAMES = {"20news": "20 Newsgroups"}
STOPPED_EARLY = peers.LIBLINEAR_SVM.but("LIBLINEAR -s 1 -c 0.5 -e 0.5", c=0.5, e=0.5)


def _solvers(case: str) -> list[Solver]:
    settings = chosen(case)
    tuned = [
        solver.but(f"{solver.name}, tuned{' tol' * (len(penalties) == 1)}", **settings[solver.name])
        for solver, penalties, _ in SEARCHES
        if solver.name in settings
    ]
    if peers.SVC.name in settings and not case.endswith("-halves"):
        name = f"{peers.SVC_THREADS.name}, tuned"
        tuned.insert(2, peers.SVC_THREADS.but(name, **settings[peers.SVC.name]))
    return [ours("JointDensityClassifier"), peers.SVC, peers.LIBLINEAR_SVM, STOPPED_EARLY, *tuned]


def _summary(cases: Cases) -> Table:
    def cell(rows: list[Row], solver: str) -> str:
        row = next((row for row in rows if row["solver"] == solver), None)
        if row is None:
            return ""
        if row is rows[0]:
            return f"{percent(row['accuracy'])} in {figures(statistics.median(row['seconds']))} s"
        score = percent(row["accuracy"])
        score = f"**{score}**" if row["accuracy"] > rows[0]["accuracy"] else score
        return f"{score}, {ratio(row['seconds'], rows[0]['seconds'])}x"

    solvers = dict.fromkeys(row["solver"] for case in cases.values() for row in case["rows"])
    rows = [[name, *(cell(case["rows"], name) for case in cases.values())] for name in solvers]
    return Table("Summary: test accuracy (%), and the time over ours", ["Solver", *cases], rows)


def tables(cases: Cases) -> Iterator[Table]:
    for case, found in cases.items():
        yield race_table(f"{case}: fitting a classifier", found["rows"])
    yield _summary(cases)


def pictures(cases: Cases) -> Iterator[Picture]:
    for case in cases.keys() & {"20news", "toy"}:
        threads = cases[case]["machine"]["threads"]
        title = f"{_NAMES.get(case, case)}, tf-idf, on {threads} cores"
        figure = speed_and_accuracy(cases[case]["rows"], title)
        yield Picture(f"speed-{case}", f"Speed against accuracy: {title}", figure)


def run() -> None:
    cases: Cases = {}
    for case, split in each_case(CORPORA, ["toy", "toy-halves"], datasets.vectors):
        split, solvers = datasets.numbered(split), _solvers(case)
        rows = race(solvers, split)
        measured = {"20news": solvers, "toy": solvers[:1]}.get(case, [])
        add_memory(rows, measured, *split[:2])
        results.record(case, rows)
        cases[case] = {"rows": rows}
        next(tables({case: cases[case]})).show()
    if len(cases) > 1:
        _summary(cases).show()
