"""Default settings on untidy training data, beside the clean fit or a peer."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score
from sklearn.svm import LinearSVC

from djcore import JointDensityClassifier, Mixture
from djcore.sources import Gaussian

from . import datasets
from .datasets import Split
from .report import percent, table
from .strong_peer import strong_peer

#: The row that is spoiled.
ROW = 7


def _score(split: Split, sources: Any, weights: Any = None, place: str = "") -> list[str]:
    """The test accuracy, and whether a warning names the place, such as "row 7"."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = JointDensityClassifier(sources).fit(*split[:2], sample_weight=weights)
    named = place and any(f"{place} " in str(warning.message) for warning in caught)
    warning = f"names {place}" if named else "other" if caught else "none"
    return [percent(model.score(*split[2:])), warning]


def _with_years(X: Any, rng: np.random.Generator) -> Any:
    years = rng.integers(1980, 2025, (X.shape[0], 1)).astype(X.dtype)
    return sparse.hstack([X, years], format="csr")


def _r8_rows() -> Iterator[list[str]]:
    X, y, X_test, y_test = split = datasets.vectors("r8")
    n, rng = len(y), np.random.default_rng(0)
    clean = ["The clean fit", _score(split, "multinomial")[0]]
    small = Split(X * 1e-4, y, X_test * 1e-4, y_test)
    dated = Split(_with_years(X, rng), y, _with_years(X_test, rng), y_test)
    for name, spoiled, weights, place in [
        ("weights that sum to 1", split, np.full(n, 1 / n), ""),
        ("one weight of 1e8", split, np.where(np.arange(n) == ROW, 1e8, 1), f"row {ROW}"),
        ("values times 1e-4", small, None, ""),
        ("a column of years", dated, None, f"column {X.shape[1]}"),
    ]:
        yield [f"R8, {name}", *_score(spoiled, "multinomial", weights, place), *clean]
    noisy, rows = y.copy(), rng.permutation(n)[: int(0.4 * n)]
    noisy[rows] = y[rng.permutation(rows)]
    peer = LinearSVC(C=0.1, random_state=0).fit(X, noisy).score(X_test, y_test)
    ours = _score(split._replace(y_train=noisy), "multinomial")
    yield ["R8, 40% of the labels shuffled", *ours, "`LinearSVC(C=0.1)`", percent(peer)]


def _gaussian_rows() -> Iterator[list[str]]:
    # "infer" takes Gaussians only for small tables.
    split = datasets.letter(2500)
    X = split.X_train.copy()
    X[ROW] = 99999
    models = {f'"{form}"': Gaussian(covariance=form) for form in ("diag", "tied", "full")}
    for name, sources in (models | {'"infer"': "infer"}).items():
        ours = _score(split._replace(X_train=X), sources, place=f"row {ROW}")
        yield [
            f"Letter, {name}, a row of 99999s",
            *ours,
            "The clean fit",
            _score(split, sources)[0],
        ]


def _rare_classes() -> list[str]:
    texts, y, test_texts, y_test = datasets.texts("banking77")
    rare, kept = np.unique(y)[::8], np.ones(len(y), bool)
    for label in rare:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(y == label))
        kept[rows[len(rows) // 10 :]] = False
    train, is_rare = ([texts[i] for i in np.flatnonzero(kept)], y[kept]), np.isin(y_test, rare)
    ours, peer = (
        percent(np.mean((model.fit(*train).predict(test_texts) == y_test)[is_rare]))
        for model in (JointDensityClassifier("text"), strong_peer(*train))
    )
    return ["banking77, recall of classes cut to a tenth", ours, "", "The strong peer", peer]


def _mixture() -> list[str]:
    texts, y, *_ = datasets.texts("banking77")
    found = Mixture("text", n_components=77, random_state=0).fit_predict(texts)
    kmeans = KMeans(77, random_state=0).fit_predict(datasets.vectors("banking77").X_train)
    ours, peer = (percent(normalized_mutual_info_score(y, each)) for each in (found, kmeans))
    name = f"banking77, NMI of a `Mixture` that uses {len(set(found))} of 77 components"
    return [name, ours, "", "`KMeans`", peer]


def five_newsgroups(count: int = 4) -> Iterator[Split]:
    """Every fourth newsgroup's texts, with "?" for all but three training labels of each."""
    whole = datasets.texts("20news")
    classes = np.unique(whole.y_train)[::4]
    (texts, y), test = (
        (np.array(X, object)[np.isin(y, classes)], y[np.isin(y, classes)])
        for X, y in (whole[:2], whole[2:])
    )
    for seed in range(count):
        rng, given = np.random.default_rng(seed), np.full(len(y), "?", object)
        for label in classes:
            given[rng.permutation(np.flatnonzero(y == label))[:3]] = label
        yield Split(texts, given, *test)


def _few_labels() -> list[str]:
    scores = []
    for X, y, *test in five_newsgroups():
        fits = [
            JointDensityClassifier("text", unlabeled="?").fit(X, y),
            JointDensityClassifier("text").fit(X[y != "?"], y[y != "?"]),
        ]
        scores.append([fit.score(*test) for fit in fits])
    ours, alone = map(percent, np.mean(scores, axis=0))
    name = "Five newsgroups, three labels each and the rest unlabelled; mean of four draws"
    return [name, ours, "", "The labelled rows alone", alone]


def _rows() -> Iterator[list[str]]:
    yield from _r8_rows()
    yield from _gaussian_rows()
    for case in (_mixture, _few_labels, _rare_classes):
        yield case()


def run() -> None:
    header = ["Case", "djcore (%)", "Warning", "Beside", "Its score (%)"]
    table("Untidy training data", header, _rows())
