"""A classifier's answers beside the true labels, kept as a few numbers a row."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._kernels import Array
from ..fisher import count_rows, take_rows

# Probabilities are held for this many cells, or rows, at a time.
_CELLS = 1 << 22
_ROWS = 1 << 16


class Predictions(NamedTuple):
    #: The model's classes, and then the labels that it never saw.
    labels: list[Any]
    #: The positions in X of the rows with a label. The other arrays follow these.
    rows: Array
    truth: Array
    guess: Array
    #: The probabilities of the guess and of the truth.
    confidence: Array
    chance: Array

    @property
    def right(self) -> Array:
        return self.truth == self.guess

    def counts(self) -> tuple[Array, Array, Array]:
        """For each label: its rows, the rows given it, and the rows rightly given it."""
        parts = self.truth, self.guess, self.truth[self.right]
        true, given, hits = (np.bincount(part, minlength=len(self.labels)) for part in parts)
        return true, given, hits


def encode(model: Any, y: Any, n_rows: int) -> tuple[Array, list[Any]]:
    """Each row's position among the labels, or -1 if it has none; and those labels."""
    y = np.asarray(y if hasattr(y, "__array__") else list(y), object)
    if y.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"X has {n_rows} rows, but y has shape {y.shape}.")
    labels = np.asarray(model.classes_).tolist()
    # A file gives "1" for the class 1, and the reverse happens too.
    places = {str(label): k for k, label in enumerate(labels)}
    places.update({label: k for k, label in enumerate(labels)})
    if (marker := getattr(model, "unlabeled", None)) is not None:
        places[marker] = places[str(marker)] = -1
    # Not pandas.factorize, which cuts a string at a null character.
    codes, present = np.full(n_rows, -1), ~pd.isna(y.ravel())
    values = y.ravel()[present].tolist()
    for value in dict.fromkeys(values):
        if value not in places:
            places[value] = places.get(str(value), len(labels))
            if places[value] == len(labels):
                labels.append(value)
    codes[present] = [places[value] for value in values]
    return codes, labels


def tally(model: Any, X: Any, y: Any) -> Predictions:
    codes, labels = encode(model, y, count_rows(X))
    rows, n = np.flatnonzero(codes >= 0), len(model.classes_)
    if not len(rows):
        raise ValueError("No row has a label, so there is nothing to score.")
    truth, parts, step = codes[rows], [], min(max(_CELLS // n, 1), _ROWS)
    for start in range(0, len(rows), step):
        P = model.predict_proba(take_rows(X, rows[start : start + step]))
        own = truth[start : start + step]
        chance = np.where(own < n, P[np.arange(len(P)), np.minimum(own, n - 1)], 0)
        parts.append((P.argmax(axis=1), P.max(axis=1), chance))
    return Predictions(labels, rows, truth, *map(np.concatenate, zip(*parts, strict=True)))
