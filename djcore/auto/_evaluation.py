"""How well a model's predictions match the labels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import DataError
from .._kernels import Array
from ..io import Data
from ._model import Model
from ._splits import marked

# As in scikit-learn's log_loss.
_LEAST = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Evaluation:
    """The figures of `evaluate`. `dataclasses.asdict` makes them plain JSON.

    Attributes
    ----------
    accuracy, macro_f1, log_loss : float
        The F1 is the mean over the classes that are in the labels or in the predictions.
    n_samples : int
        The rows that were scored.
    classes : dict
        For each of those classes, its "precision", "recall", "f1" and "support".
    n_unlabeled, n_other_splits : int
        Rows left out for having no label, and for not being marked "test".
    unknown_classes : list of str
        Labels that the model never saw. Their rows are mistakes, with a probability of 2e-16.
    """

    accuracy: float
    macro_f1: float
    log_loss: float
    n_samples: int
    classes: dict[str, dict[str, Any]]
    n_unlabeled: int
    n_other_splits: int
    unknown_classes: list[str]


class _Counts:
    """Sums over rows, by class."""

    def __init__(self) -> None:
        self.n_rows, self.loss = 0, 0.0
        #: The rows in each class, those taken to be in it, and those that are both.
        self.table = np.zeros((3, 0), np.int64)

    def add(self, truth: Array, found: Array, given: Array, n_classes: int) -> None:
        self.n_rows += len(truth)
        truth, found, given = (column[truth >= 0] for column in (truth, found, given))
        self.loss -= float(np.log(np.maximum(given, _LEAST), dtype=np.float64).sum())
        self.table = np.pad(self.table, [(0, 0), (0, n_classes - self.table.shape[1])])
        for sums, rows in zip(self.table, (truth, found, truth[truth == found]), strict=True):
            sums += np.bincount(rows, minlength=n_classes)


def evaluate(model: Model, data: Data | Iterable[Data], *, all_splits: bool = False) -> Evaluation:
    """Score a classifier on one `Data`, or on batches, of which it keeps a few numbers a class.

    If a `split` column marks rows as "test", only those count, unless `all_splits`.
    """
    model._require("classes_", "has no labels to compare with")
    codes: dict[str | None, int] = {None: -1} | {name: k for k, name in enumerate(model.classes)}
    n_known, files, every, tests = len(model.classes), dict[str, str](), _Counts(), _Counts()
    for batch in [data] if isinstance(data, Data) else data:
        files |= batch._files
        labels = [None] * len(batch) if batch.y is None else batch.y.tolist()
        truth = np.array([codes.setdefault(label, len(codes) - 1) for label in labels])
        P = model.probabilities(batch)
        given = np.where(truth < n_known, P[np.arange(len(P)), np.minimum(truth, n_known - 1)], 0)
        found, is_test = P.argmax(axis=1), marked(batch, "test")
        every.add(truth, found, given, len(codes) - 1)
        tests.add(truth[is_test], found[is_test], given[is_test], len(codes) - 1)
    if not every.n_rows:
        raise ValueError("There are no rows to evaluate.")
    wanted = tests if tests.n_rows and not all_splits else every
    support, claimed, hits = wanted.table
    if not (n_samples := int(support.sum())):
        raise DataError(f"{', '.join(files)}: no row has a label. See --label and --labels.")
    names = [name for name in codes if name is not None]
    classes = {
        names[k]: {
            "precision": float(hits[k] / max(claimed[k], 1)),
            "recall": float(hits[k] / max(support[k], 1)),
            "f1": float(2 * hits[k] / (claimed[k] + support[k])),
            "support": int(support[k]),
        }
        for k in np.flatnonzero(support + claimed).tolist()
    }
    return Evaluation(
        accuracy=float(hits.sum() / n_samples),
        macro_f1=float(np.mean([figures["f1"] for figures in classes.values()])),
        log_loss=wanted.loss / n_samples,
        n_samples=n_samples,
        classes=classes,
        n_unlabeled=wanted.n_rows - n_samples,
        n_other_splits=every.n_rows - wanted.n_rows,
        unknown_classes=[name for name in names[n_known:] if name in classes],
    )


def scored_rows(
    model: Model, data: Data, *, all_splits: bool = False
) -> tuple[Any, Array, list[str]]:
    """X, y and ids of the rows that `evaluate` scores, for `djcore.plot.report`.

    A row with no id is named by its place in the file.
    """
    labels = [None] * len(data) if data.y is None else data.y.tolist()
    kept, is_test = np.array([label is not None for label in labels]), marked(data, "test")
    data = data.subset(kept & is_test if is_test.any() and not all_splits else kept)
    own = dict(zip(model.classes, model.estimator.classes_.tolist(), strict=True))
    y = np.array([own.get(label, label) for label in np.asarray(data.y).tolist()], object)
    return model.rows(data), y, data.ids or [data.where(row) for row in range(len(data))]
