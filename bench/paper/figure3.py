"""Fig. 3: MNIST with training pixels missing, and whole test images."""

from __future__ import annotations

import time
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.impute import KNNImputer

from djcore import JointDensityClassifier
from djcore._sklearn import logistic_regression

from .. import datasets
from ..report import table
from .common import mcnemar, save

SHARES = (0, 0.1, 0.3, 0.5, 0.75)
FIVE, ONE, BOUND = "Marginalised, 5 components", "Marginalised, 1 component", "Eq. 16, 1 component"
NEIGHBOURS, MEANS = "10-NN imputation, logistic regression", "Class means, logistic regression"
STYLES = {FIVE: "o-", ONE: "s-", BOUND: "^-", NEIGHBOURS: "x--", MEANS: "+:"}
SEEDS = (0, 1, 2)


def _class_means(X: Any, y: Any) -> Any:
    means = np.array([np.nanmean(X[y == k], axis=0) for k in range(10)])
    return np.where(np.isnan(X), means[y], X)


def _fit(method: str, X: Any, y: Any, seed: int) -> Any:
    if method in (NEIGHBOURS, MEANS):
        whole = (
            _class_means(X, y) if method == MEANS else KNNImputer(n_neighbors=10).fit_transform(X)
        )
        return logistic_regression(C=0.1, max_iter=1000).fit(whole, y)
    return JointDensityClassifier(
        "bernoulli",
        n_components=5 if method == FIVE else 1,
        missing="bound" if method == BOUND else "marginalize",
        random_state=seed,
    ).fit(X, y)


def run() -> None:
    X, y, X_test, y_test = datasets.mnist()
    correct: dict[str, list[Any]] = {method: [] for method in STYLES}
    times: dict[str, list[float]] = {method: [] for method in STYLES}
    for share in SHARES:
        gappy = datasets.blanked(X, share)
        for method in STYLES:
            # Several components start at random, so those take the mean of a few seeds.
            seeds, start = SEEDS if method == FIVE else SEEDS[:1], time.perf_counter()
            correct[method].append(
                [_fit(method, gappy, y, s).predict(X_test) == y_test for s in seeds]
            )
            times[method].append((time.perf_counter() - start) / len(seeds))

    header = ["Missing", *(f"{share:.0%}" for share in SHARES)]
    accuracy = {method: [100 * np.mean(runs) for runs in correct[method]] for method in STYLES}
    table(
        "Fig. 3: test accuracy (%)",
        header,
        ([m, *(f"{a:.1f}" for a in accuracy[m])] for m in STYLES),
    )
    table(
        "Seconds to fit and predict", header, ([m, *(f"{t:.2f}" for t in times[m])] for m in STYLES)
    )
    table(
        "McNemar's p against 10-NN imputation",
        header,
        (
            [
                m,
                *(
                    mcnemar(a[0], b[0])
                    for a, b in zip(correct[m], correct[NEIGHBOURS], strict=True)
                ),
            ]
            for m in (FIVE, ONE)
        ),
    )
    draw(accuracy)


def draw(accuracy: dict[str, list[Any]]) -> None:
    figure = Figure((7, 4.3), layout="constrained")
    ax = figure.subplots()
    for method, style in STYLES.items():
        ax.plot(100 * np.array(SHARES), accuracy[method], style, label=method)
    ax.set(xlabel="Training pixels missing (%)", ylabel="Test accuracy (%)")
    ax.set_xticks([100 * share for share in SHARES])
    ax.grid(alpha=0.3)
    ax.legend(loc="lower left")
    save(figure, "figure3.png")
