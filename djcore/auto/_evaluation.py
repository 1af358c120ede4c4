"""How well a model's predictions match the labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import DataError
from .._kernels import Array
from ..io import Data
from ._model import Model
from ._splits import labelled_mask, labels_of, split_mask

# As in scikit-learn's log_loss.
_MIN_PROBABILITY = float(np.finfo(np.float64).eps)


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


class _ClassTotals:
    """Sums over rows, by class."""

    def __init__(self) -> None:
        self.n_rows, self.loss = 0, 0.0
        #: Of shape (3, n_classes): the true, predicted and correctly predicted rows of each.
        self.table = np.zeros((3, 0), np.int64)

    def add(self, y_true: Array, y_pred: Array, true_proba: Array, n_classes: int) -> None:
        self.n_rows += len(y_true)
        labelled = y_true >= 0
        y_true, y_pred, true_proba = y_true[labelled], y_pred[labelled], true_proba[labelled]
        self.loss -= float(np.log(np.maximum(true_proba, _MIN_PROBABILITY), dtype=np.float64).sum())
        self.table = np.pad(self.table, [(0, 0), (0, n_classes - self.table.shape[1])])
        for sums, rows in zip(self.table, (y_true, y_pred, y_true[y_true == y_pred]), strict=True):
            sums += np.bincount(rows, minlength=n_classes)


def evaluate(model: Model, data: Data | Iterable[Data], *, all_splits: bool = False) -> Evaluation:
    """Score a classifier on one `Data`, or on batches, of which it keeps a few numbers a class.

    If a `split` column marks rows as "test", only those count, unless `all_splits`.
    """
    model._require("classes_", "has no labels to compare with")
    codes: dict[str | None, int] = {None: -1} | {name: k for k, name in enumerate(model.classes)}
    n_known, files = len(model.classes), dict[str, str]()
    all_totals, test_totals = _ClassTotals(), _ClassTotals()
    for batch in [data] if isinstance(data, Data) else data:
        files |= batch._files
        y_true = np.array([codes.setdefault(label, len(codes) - 1) for label in labels_of(batch)])
        proba = model.probabilities(batch)
        true_proba = proba[np.arange(len(proba)), y_true.clip(max=n_known - 1)] * (y_true < n_known)
        y_pred, is_test = proba.argmax(axis=1), split_mask(batch, "test")
        all_totals.add(y_true, y_pred, true_proba, len(codes) - 1)
        test_totals.add(y_true[is_test], y_pred[is_test], true_proba[is_test], len(codes) - 1)
    if not all_totals.n_rows:
        raise ValueError("There are no rows to evaluate.")
    totals = test_totals if test_totals.n_rows and not all_splits else all_totals
    support, n_predicted, n_correct = totals.table
    if not (n_samples := int(support.sum())):
        raise DataError(f"{', '.join(files)}: no row has a label. See --label and --labels.")
    names = [name for name in codes if name is not None]
    classes = {
        names[k]: {
            "precision": float(n_correct[k] / max(n_predicted[k], 1)),
            "recall": float(n_correct[k] / max(support[k], 1)),
            "f1": float(2 * n_correct[k] / (n_predicted[k] + support[k])),
            "support": int(support[k]),
        }
        for k in np.flatnonzero(support + n_predicted).tolist()
    }
    return Evaluation(
        accuracy=float(n_correct.sum() / n_samples),
        macro_f1=float(np.mean([metrics["f1"] for metrics in classes.values()])),
        log_loss=totals.loss / n_samples,
        n_samples=n_samples,
        classes=classes,
        n_unlabeled=totals.n_rows - n_samples,
        n_other_splits=all_totals.n_rows - totals.n_rows,
        unknown_classes=[name for name in names[n_known:] if name in classes],
    )


def scored_rows(
    model: Model, data: Data, *, all_splits: bool = False
) -> tuple[Any, Array, list[str]]:
    """X, y and ids of the rows that `evaluate` scores, for `djcore.plot.report`.

    A row with no id is named by its place in the file.
    """
    kept, is_test = labelled_mask(data), split_mask(data, "test")
    data = data.subset(kept & is_test if is_test.any() and not all_splits else kept)
    by_string = dict(zip(model.classes, model.estimator.classes_.tolist(), strict=True))
    y = np.array([by_string.get(label, label) for label in np.asarray(data.y).tolist()], object)
    return model.rows(data), y, data.ids or [data.where(row) for row in range(len(data))]
