"""A few labels a class, and the rest of the training set unlabelled."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.semi_supervised import SelfTrainingClassifier

from djcore import JointDensityClassifier

from . import datasets
from .report import percent, table

CORPORA = ("20news", "r8", "r52", "reuters", "tweets")
PER_CLASS, DRAWS = 15, 10


def draws(corpus: str, count: int = DRAWS) -> Iterator[tuple[Any, Any, Any, Any]]:
    """The corpus with numbered classes, and -1 for all but a few labels of each class."""
    X, names, X_test, test_names = datasets.vectors(corpus)
    classes, y = np.unique(names, return_inverse=True)
    for seed in range(count):
        rng, given = np.random.default_rng(seed), np.full(len(y), -1)
        for k in range(len(classes)):
            given[rng.permutation(np.flatnonzero(y == k))[:PER_CLASS]] = k
        yield X, given, X_test, np.searchsorted(classes, test_names)


def _own_rows() -> Iterator[list[str]]:
    for corpus in CORPORA:
        results = []
        for X, y, *test in draws(corpus):
            few = X[y >= 0], y[y >= 0]
            model = JointDensityClassifier(unlabeled=-1).fit(X, y)
            fits = ComplementNB().fit(*few), JointDensityClassifier().fit(*few), model
            results.append([*(fit.score(*test) for fit in fits), model.unlabeled_used_])
        peer, alone, ours, used = np.array(results).T
        yield [
            corpus,
            *(percent(scores.mean()) for scores in (peer, alone, ours)),
            f"{100 * (ours - alone).min():+.2f}",
            f"{100 * (ours - peer).min():+.2f}",
            f"{used.sum():.0f}",
        ]


def _self_training_rows() -> Iterator[list[str]]:
    peers = {
        f"{base!r}, {name}": SelfTrainingClassifier(base, **options)
        for base in (ComplementNB(), MultinomialNB(alpha=0.01))
        for name, options in (
            ("defaults", {}),
            ("the best 1,000 rows a round", {"criterion": "k_best", "k_best": 1000}),
        )
    }
    for name, peer in peers.items():
        scores = [peer.fit(X, y).score(*test) for X, y, *test in draws("20news")]
        yield [name, percent(np.mean(scores)), percent(max(scores))]


def run() -> None:
    setting = f"{PER_CLASS} labels a class, test accuracy (%) over {DRAWS} draws"
    header = ["Corpus", "ComplementNB", "Labelled rows alone", "With unlabelled rows"]
    header += [
        "Worst draw against alone",
        "Worst draw against ComplementNB",
        "Draws that used them",
    ]
    table(f"Unlabelled rows: {setting}", header, _own_rows())
    header = ["Base and settings", "Mean", "Best draw"]
    table(f"SelfTrainingClassifier on 20news: {setting}", header, _self_training_rows())
