"""Remote homology: find a protein family from the rest of its superfamily."""

from __future__ import annotations

import functools
import gzip
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from djcore import FisherKernelClassifier, ProfileHMM
from djcore._kernels.arrays import Array
from djcore._kernels.threads import thread_count

from .datasets import Split, data_file
from .report import table

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "proteins.png"

FAMILIES = [
    *("a.4.1.3", "a.39.1.5", "b.6.1.1", "b.47.1.2", "c.1.8.1", "c.2.1.3"),
    *("c.3.1.5", "c.37.1.8", "c.47.1.1", "c.55.3.5", "d.3.1.1", "d.38.1.5"),
]


@functools.cache
def _domains() -> tuple[Any, list[list[str]]]:
    with gzip.open(data_file("scop40.fasta.gz"), "rt") as file:
        lines = file.read().splitlines()
    return np.array(lines[1::2], object), [line.split()[1].split(".") for line in lines[::2]]


def tuning_families() -> list[str]:
    """The other families that the protocol allows."""
    labels = _domains()[1]
    sizes = Counter(".".join(label[:depth]) for label in labels for depth in (3, 4))
    return [
        name
        for name, size in sizes.items()
        if name.count(".") == 3
        and not name.endswith(".0")
        and name not in FAMILIES
        and 10 <= size <= sizes[name.rpartition(".")[0]] - 20
    ]


def split(family: str) -> Split:
    """Negatives are every fifth domain of other folds: even folds train, and odd ones test."""
    (sequences, labels), own = _domains(), family.split(".")
    parts = []
    for test in (False, True):
        kin = [i for i, s in enumerate(labels) if s[:3] == own[:3] and (s == own) == test]
        others = [i for i, s in enumerate(labels) if s[:2] != own[:2] and int(s[1]) % 2 == test][
            ::5
        ]
        parts += [sequences[kin + others], np.repeat([1, 0], [len(kin), len(others)])]
    return Split(*parts)


def roc50(y: Any, scores: Any) -> float:
    """The mean share of positives above each of the 50 highest negatives."""
    return float(np.mean(scores[y == 1, None] > np.sort(scores[y == 0])[-50:]))


def _profiles() -> ProfileHMM:
    return ProfileHMM(n_components=4, random_state=0)


def _classifier(data: Split, **settings: Any) -> Array:
    model = FisherKernelClassifier(_profiles(), fit_on=1, kernel="rbf", **settings)
    return model.fit(data.X_train, data.y_train).decision_function(data.X_test)


def _log_odds(data: Split) -> Array:
    return _profiles().fit(data.X_train[data.y_train == 1]).log_odds(data.X_test)


def _kmers(data: Split) -> Array:
    kmers = TfidfVectorizer(analyzer="char", ngram_range=(3, 3), use_idf=False)
    model = make_pipeline(kmers, LinearSVC(class_weight="balanced", random_state=0))
    return model.fit(data.X_train, data.y_train).decision_function(data.X_test)


def _phmmer(data: Split) -> Array:
    """The best E-value with any training positive as the query, and no filter."""
    import pyhmmer
    from pyhmmer import easel

    amino = easel.Alphabet.amino()
    queries: Any
    targets: Any
    queries, targets = (
        [easel.TextSequence(name=b"%d" % i, sequence=x).digitize(amino) for i, x in enumerate(X)]
        for X in (data.X_train[data.y_train == 1], data.X_test)
    )
    loose: Any = {"F1": 1.0, "F2": 1.0, "F3": 1.0, "bias_filter": False, "E": 1e9}
    best = np.full(len(targets), 1e9)
    for hits in pyhmmer.hmmer.phmmer(queries, targets, cpus=thread_count(-1), **loose):
        for hit in hits:
            best[int(hit.name)] = min(best[int(hit.name)], hit.evalue)
    return -best


METHODS: dict[str, Callable[[Split], Array]] = {
    "FisherKernelClassifier": _classifier,
    "Fisher scores alone": functools.partial(_classifier, odds_weight=0),
    "Profiles' log-odds": _log_odds,
    "3-mer SVM": _kmers,
    "phmmer": _phmmer,
}


def measure(method: str, family: str) -> tuple[float, float, float]:
    """AUC, ROC50, and the seconds to fit and to score."""
    data, start = split(family), time.perf_counter()
    scores = METHODS[method](data)
    elapsed = time.perf_counter() - start
    return roc_auc_score(data.y_test, scores), roc50(data.y_test, scores), elapsed


def draw(results: dict[str, Array]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for column, (axes, name) in enumerate(zip(panels, ("AUC", "ROC50"), strict=True)):
        for k, (method, rows) in enumerate(results.items()):
            values = np.append(rows[:, column], rows[:, column].mean())
            style: Any = {"marker": "osD^x"[k], "s": 22 if k else 60, "label": method}
            axes.scatter(values, np.arange(len(values)) + 0.1 * (k - 2), **style)
        axes.set_xlabel(name)
        axes.grid(axis="y", alpha=0.3)
    panels[0].set_yticks(range(len(FAMILIES) + 1), [*FAMILIES, "Mean"])
    panels[0].set_ylabel("Family left out")
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(PICTURE, dpi=100)


def run() -> None:
    results = {name: np.array([measure(name, f) for f in FAMILIES]) for name in METHODS}
    rows = [
        [name, f"{r[:, 0].mean():.3f}", f"{r[:, 1].mean():.3f}", f"{r[:, 2].sum():.1f}"]
        for name, r in results.items()
    ]
    table("Proteins: twelve families", ["Method", "Mean AUC", "Mean ROC50", "Seconds"], rows)
    draw(results)
