"""Five components a digit, beside logistic regression that runs until it converges."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from . import datasets, results, toys
from .options import options
from .peers import chosen
from .race import add_memory, each_case, race, race_table
from .report import Table
from .results import Cases
from .solvers import Solver, ours, peers

_SIZES = {"mnist": 10_000, "mnist-all": 60_000}


def _solvers() -> list[Solver]:
    five = ours("JointDensityClassifier", n_components=5, random_state=0)
    solvers: list[Solver] = [
        five.but("JointDensityClassifier, 5 components"),
        five.but("JointDensityClassifier, 5 Bernoulli components", sources="bernoulli"),
        peers.LOGISTIC.but("LogisticRegression, defaults"),
    ]
    tuned = peers.LOGISTIC.but(**chosen("mnist").get(peers.LOGISTIC.name, {}))
    # Which is the quickest depends on the machine's BLAS.
    forms = {"": tuned, ", one BLAS thread": replace(tuned, blas_threads=1)}
    forms[", CSR"] = replace(tuned, blas_threads=1, csr=True)
    for method in ("lbfgs", "newton-cg"):
        for form, peer in forms.items():
            name = f"LogisticRegression, C={peer.settings.get('C', 1)}, {method}{form}"
            solvers.append(peer.but(name, solver=method))
    return solvers


def _load(case: str) -> datasets.Split:
    return datasets.Split(*toys.images()) if options.quick else datasets.mnist(_SIZES[case])


def tables(cases: Cases) -> Iterator[Table]:
    for case, found in cases.items():
        yield race_table(f"{case}: five components a class", found["rows"])


def run() -> None:
    for case, split in each_case(_SIZES, ["toy"], _load):
        solvers = _solvers()
        rows = race(solvers, split)
        if case == "mnist":
            add_memory(rows, [solvers[0], solvers[3]], *split[:2])
        results.record(case, rows)
        next(tables({case: {"rows": rows}})).show()
