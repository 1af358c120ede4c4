"""A classifier's predictions beside the true labels, as a few numbers for each row."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._kernels import Array
from ..fisher import count_rows, take_rows

# Probabilities are computed for at most this many entries, and rows, at a time.
_BATCH_PROBABILITIES = 1 << 22
_BATCH_ROWS = 1 << 16


class Predictions(NamedTuple):
    #: The model's classes, and then the labels that it never saw.
    labels: list[Any]
    #: The positions in X of the rows with a label. The other arrays follow these.
    rows: Array
    y_true: Array
    y_pred: Array
    #: The probabilities of the predicted class and of the true one.
    confidence: Array
    true_proba: Array

    @property
    def correct(self) -> Array:
        return self.y_true == self.y_pred

    def counts(self) -> Array:
        """The true, predicted and correctly predicted rows of each label: (3, n_labels)."""
        parts = self.y_true, self.y_pred, self.y_true[self.correct]
        return np.array([np.bincount(part, minlength=len(self.labels)) for part in parts])


def encode_labels(model: Any, y: Any, n_samples: int) -> tuple[Array, list[Any]]:
    """Each row's index into the labels, or -1 if it has none; and the labels."""
    y = np.asarray(y if hasattr(y, "__array__") else list(y), object)
    if y.shape not in ((n_samples,), (n_samples, 1)):
        raise ValueError(f"X has {n_samples} rows, but y has shape {y.shape}.")
    labels = np.asarray(model.classes_).tolist()
    # A file gives "1" for the class 1, and the reverse happens too.
    index_of = {str(label): k for k, label in enumerate(labels)}
    index_of.update({label: k for k, label in enumerate(labels)})
    if (marker := getattr(model, "unlabeled", None)) is not None:
        index_of[marker] = index_of[str(marker)] = -1
    # Not pandas.factorize, which cuts a string at a null character.
    codes, present = np.full(n_samples, -1), ~pd.isna(y.ravel())
    values = y.ravel()[present].tolist()
    for value in dict.fromkeys(values):
        if value not in index_of:
            index_of[value] = index_of.get(str(value), len(labels))
            if index_of[value] == len(labels):
                labels.append(value)
    codes[present] = [index_of[value] for value in values]
    return codes, labels


def predict_labelled(model: Any, X: Any, y: Any) -> Predictions:
    """Predict the rows of X that have a label, in batches."""
    codes, labels = encode_labels(model, y, count_rows(X))
    rows, n_classes = np.flatnonzero(codes >= 0), len(model.classes_)
    if not len(rows):
        raise ValueError("No row has a label, so there is nothing to score.")
    y_true, parts = codes[rows], []
    step = min(max(_BATCH_PROBABILITIES // n_classes, 1), _BATCH_ROWS)
    for start in range(0, len(rows), step):
        proba = model.predict_proba(take_rows(X, rows[start : start + step]))
        codes = y_true[start : start + step]
        true_proba = proba[np.arange(len(proba)), codes.clip(max=n_classes - 1)] * (
            codes < n_classes
        )
        parts.append((proba.argmax(axis=1), proba.max(axis=1), true_proba))
    return Predictions(labels, rows, y_true, *map(np.concatenate, zip(*parts, strict=True)))
