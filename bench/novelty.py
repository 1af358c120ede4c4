"""How well `novelty_score` finds the rows of classes that training left out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_auc_score

from djcore import JointDensityClassifier

from . import datasets
from .report import table

CORPORA = ("banking77", "hwu64", "20news", "r52")
STEP = 8


def _areas(split: datasets.Split, first: int) -> tuple[float, float]:
    """For the top probability and for `novelty_score`, without every eighth class from `first`."""
    X, y, X_test, y_test = split
    left_out = np.unique(y)[first::STEP]
    kept = np.flatnonzero(~np.isin(y, left_out))
    model = JointDensityClassifier("text").fit([X[row] for row in kept], y[kept])
    is_novel, top = np.isin(y_test, left_out), model.predict_top(X_test, 1)[1][:, 0]
    return roc_auc_score(is_novel, -top), roc_auc_score(is_novel, model.novelty_score(X_test))


def _rows() -> Iterator[list[str]]:
    for corpus in CORPORA:
        areas = np.array([_areas(datasets.texts(corpus), first) for first in range(STEP)])
        figures = [f"{area:.3f}" for area in (*areas[0], *areas.mean(axis=0))]
        yield [corpus, *figures, f"{np.sum(areas[:, 1] > areas[:, 0])} of {STEP}"]


def run() -> None:
    header = ["Corpus", "Top probability", "`novelty_score`"]
    header += [f"{name}, mean of the {STEP} choices" for name in header[1:]]
    title = "Novelty: ROC AUC on the test rows, with every eighth class left out of training"
    table(title, [*header, "Choices where it leads"], _rows())
