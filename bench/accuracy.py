"""The default and the search, from strings, beside the strong peer on eleven ordinary corpora."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from djcore import JointDensityClassifier, JointDensityClassifierCV

from . import datasets
from .race import each_case, interleave, lap
from .report import figures, percent, table
from .strong_peer import strong_peer

CORPORA: tuple[str, ...] = (
    "banking77",
    "hwu64",
    "hwu64-10",
    "trec6",
    "sst2",
    "sst5",
    "cr",
    "umsab-de",
)
CORPORA += ("ohsumed23", "r52", "thucnews-zh")
_N_BINS = 15


def calibration_error(confidence: Any, right: Any) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum((confidence * _N_BINS).astype(int), _N_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def _predict(model: Any, split: datasets.Split) -> tuple[Any, Any]:
    model = clone(model).fit(split.X_train, split.y_train)
    return model, model.predict(split.X_test)


def _measure(split: datasets.Split) -> list[float]:
    models = {"default": JointDensityClassifier("text"), "peer": strong_peer(*split[:2])}
    ours, peer = interleave(
        {name: partial(_predict, m, split) for name, m in models.items()}
    ).values()
    tuned_seconds, tuned = lap("CV", partial(_predict, JointDensityClassifierCV("text"), split))
    accuracies = [np.mean(found[1] == split.y_test) for found in (peer.result, ours.result, tuned)]
    labels, confidence = ours.result[0].predict_top(split.X_test, 1)
    error = calibration_error(confidence[:, 0], labels[:, 0] == split.y_test)
    return [
        *accuracies,
        error,
        *map(statistics.median, (peer.seconds, ours.seconds)),
        tuned_seconds,
    ]


def _row(name: str, numbers: Any) -> list[str]:
    peer, ours, tuned, error, *seconds = numbers
    leads = (f"{percent(x)} ({100 * (x - peer):+.2f})" for x in (ours, tuned))
    times = (*map(figures, seconds), figures(seconds[0] / seconds[1]))
    return [name, percent(peer), *leads, f"{error:.3f}", *times]


def _rows() -> Iterator[list[str]]:
    found = []
    for corpus, split in each_case(CORPORA, [], datasets.texts):
        found.append(_measure(split))
        yield _row(corpus, found[-1])
    if found:
        yield _row("Mean, and total time", [*np.mean(found, 0)[:4], *np.sum(found, 0)[4:]])


def run() -> None:
    header = ["Corpus", "Strong peer", "Default", "Self-tuned", "Default's calibration error"]
    header += ["Peer, s", "Default, s", "Self-tuned, s", "Peer over default"]
    table("Defaults: test accuracy (%), and the time from strings to predictions", header, _rows())
