"""Time to within 0.1% of the optimum of logistic regression on 20 Newsgroups."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from djcore import LogLinearClassifier

from . import datasets
from .report import fit_seconds, table

C = 100
GAP = 1e-3
# From loose to tight. The first that reaches the gap is that solver's fastest.
TOLERANCES = {
    "newton-cg": [2e-4, 1e-4, 5e-5, 2e-5, 1e-5, 1e-6],
    "saga": [3e-3, 1e-3, 7e-4, 5e-4, 3e-4, 2e-4, 1e-4, 1e-5],
    "sag": [3e-3, 1e-3, 7e-4, 5e-4, 3e-4, 2e-4, 1e-4, 1e-5],
    "lbfgs": [1e-4, 2e-5, 1e-5, 5e-6, 1e-6],
}


def objective(model: Any, X: Any, y: Any) -> float:
    """One formula, in float64, scores every solver."""
    coef = model.coef_.astype(np.float64)
    scores = X @ coef.T + model.intercept_
    own = scores[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    return float((logsumexp(scores, axis=1) - own).sum() + (coef**2).sum() / (2 * C))


def _rows() -> Iterator[list[str]]:
    X, y, _, _ = datasets.vectors("20news")
    exact = LogisticRegression(C=C, solver="newton-cg", tol=1e-8).fit(X.astype(np.float64), y)
    optimum = objective(exact, X, y)
    yield ["The optimum (newton-cg, float64, tol=1e-8)", f"{optimum:.2f}", "", ""]

    ours = LogLinearClassifier(C)
    our_time = fit_seconds(ours, X, y, repeats=7)

    def row(name: str, model: Any, time: float) -> list[str]:
        value = objective(model, X, y)
        missed = "" if value <= optimum * (1 + GAP) else ", not there yet"
        return [name, f"{value:.2f}{missed}", f"{time:.2f}", f"{time / our_time:.1f}"]

    yield row("LogLinearClassifier, defaults", ours, our_time)
    fastest = np.inf
    for solver, tolerances in TOLERANCES.items():
        for blas in (1, None) if solver in ("newton-cg", "lbfgs") else (1,):
            for tol in tolerances:
                peer = LogisticRegression(
                    C=C, solver=solver, tol=tol, max_iter=2000, random_state=0
                )
                with threadpool_limits(blas):
                    time = fit_seconds(peer, X, y)
                    reached = objective(peer, X, y) <= optimum * (1 + GAP)
                    if reached:
                        time = min(time, fit_seconds(peer, X, y))
                        fastest = min(fastest, time)
                if reached or time > fastest:
                    break
            yield row(
                f"scikit-learn {solver}, tol={tol:g}, BLAS threads: {blas or 'all'}", peer, time
            )


def run() -> None:
    header = ["Solver", "Objective", "Seconds", "Times ours"]
    table(f"Logistic regression on 20 Newsgroups, C={C}, float32", header, _rows())
