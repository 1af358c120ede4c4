"""How well a model's predictions match the labels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.arrays import Array
from ..io import Data, DataError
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


def evaluate(model: Model, data: Data | Iterable[Data], *, all_splits: bool = False) -> Evaluation:
    """Score a classifier on one `Data`, or on batches, of which it keeps a few numbers a row.

    If a `split` column marks rows as "test", only those count, unless `all_splits`.
    """
    model._require("classes_", "has no labels to compare with")
    codes: dict[str | None, int] = {None: -1} | {name: k for k, name in enumerate(model.classes)}
    n_known, parts, files = len(model.classes), [], dict[str, str]()
    for batch in [data] if isinstance(data, Data) else data:
        files |= batch._files
        labels = [None] * len(batch) if batch.y is None else batch.y.tolist()
        truth = np.array([codes.setdefault(label, len(codes) - 1) for label in labels])
        P = model.probabilities(batch)
        given = np.where(truth < n_known, P[np.arange(len(P)), np.minimum(truth, n_known - 1)], 0)
        parts.append((truth, P.argmax(axis=1), given, marked(batch, "test")))
    if not parts:
        raise ValueError("There are no rows to evaluate.")
    truth, found, given, is_test = map(np.concatenate, zip(*parts, strict=True))
    wanted = is_test if is_test.any() and not all_splits else np.ones(len(truth), bool)
    kept = wanted & (truth >= 0)
    if not kept.any():
        raise DataError(f"{', '.join(files)}: no row has a label. See --label and --labels.")
    truth, found, names = truth[kept], found[kept], [name for name in codes if name is not None]
    support, claimed, hits = (
        np.bincount(rows, minlength=len(names)) for rows in (truth, found, truth[truth == found])
    )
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
        accuracy=float(hits.sum() / len(truth)),
        macro_f1=float(np.mean([figures["f1"] for figures in classes.values()])),
        log_loss=float(-np.log(np.maximum(given[kept], _LEAST)).mean()) + 0.0,
        n_samples=len(truth),
        classes=classes,
        n_unlabeled=int(wanted.sum() - kept.sum()),
        n_other_splits=int((~wanted).sum()),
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
