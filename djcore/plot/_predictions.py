"""A classifier's predictions beside the true labels, as a few numbers for each row."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data import read_label_sets
from .._inference import rule_of
from .._kernels import Array
from .._metrics import Predictions, PredictionTotals
from ..fisher import count_rows, take_rows


class Results(NamedTuple):
    #: The model's `n_classes` classes, and then the labels that it never saw.
    labels: list[Any]
    n_classes: int
    multilabel: bool
    #: The positions in X of the rows that were scored. `predictions` numbers these.
    rows: Array
    predictions: Predictions
    totals: PredictionTotals


def _last_step(model: Any) -> Any:
    return _last_step(model.steps[-1][1]) if hasattr(model, "steps") else model


def _label_codes(model: Any, values: Iterable[Any]) -> tuple[dict[Any, int], list[Any]]:
    """Each value's index into the labels, or -1 for the model's `unlabeled`; and the labels."""
    labels = np.asarray(model.classes_).tolist()
    # A file gives "1" for the class 1, and the reverse happens too.
    index_of = {str(label): k for k, label in enumerate(labels)}
    index_of.update({label: k for k, label in enumerate(labels)})
    if (marker := getattr(model, "unlabeled", None)) is not None:
        index_of[marker] = index_of[str(marker)] = -1
    # Not pandas.factorize, which cuts a string at a null character.
    for value in dict.fromkeys(values):
        if value not in index_of:
            index_of[value] = index_of.get(str(value), len(labels))
            if index_of[value] == len(labels):
                labels.append(value)
    return index_of, labels


def encode_labels(model: Any, y: Any, n_samples: int) -> tuple[Array, list[Any]]:
    """Each row's index into the labels, or -1 if it has none; and the labels."""
    y = np.asarray(y if hasattr(y, "__array__") else list(y), object)
    if y.shape not in ((n_samples,), (n_samples, 1)):
        raise ValueError(f"X has {n_samples} rows, but y has shape {y.shape}.")
    codes, present = np.full(n_samples, -1), ~pd.isna(y.ravel())
    values = y.ravel()[present].tolist()
    index_of, labels = _label_codes(model, values)
    codes[present] = [index_of[value] for value in values]
    return codes, labels


def _encode_label_sets(model: Any, y: Any, n_samples: int) -> tuple[list[list[int]], list[Any]]:
    """Each row's indices into the labels, from a 0/1 matrix or a collection for each row."""
    found = read_label_sets(y, n_samples, nested=_last_step(model)._fitted.label_format.is_matrix)
    names = found.classes.tolist()
    if found.format.is_matrix:
        pairs = zip(names, found.positions_in(model.classes_).tolist(), strict=True)
        names = [name if k < 0 else model.classes_[k] for name, k in pairs]
    index_of, labels = _label_codes(model, names)
    codes = np.array([index_of[name] for name in names], int)[found.matrix.indices].tolist()
    return [codes[start:stop] for start, stop in pairwise(found.matrix.indptr.tolist())], labels


def predict_labelled(model: Any, X: Any, y: Any) -> Results:
    """Predict the rows of X that have a label; with several labels a row, all of them."""
    last = _last_step(model)
    thresholds = getattr(last, "thresholds_", None)
    if thresholds is None:
        codes, labels = encode_labels(model, y, count_rows(X))
        rows = np.flatnonzero(codes >= 0)
        true = codes[rows, None].tolist()
    else:
        true, labels = _encode_label_sets(model, y, count_rows(X))
        rows = np.arange(len(true))
    if not any(true):
        raise ValueError("No row has a label, so there is nothing to score.")
    n_classes = len(model.classes_)
    totals = PredictionTotals(n_classes, thresholds, rule_of(last))
    predictions = totals.add(
        lambda block: model.predict_proba(take_rows(X, rows[block])), true, len(labels)
    )
    return Results(labels, n_classes, thresholds is not None, rows, predictions, totals)
