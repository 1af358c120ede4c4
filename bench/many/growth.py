"""Time and memory at ten times the rows, and at ten times the labels, on synthetic short texts."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from djcore import JointDensityClassifier, MultiLabelClassifier

from ..race import added_by, lap
from ..report import figures, percent, table

_N_WORDS, _WORDS_PER_LABEL, _N_TEST = 200_000, 30, 2000


def corpus(n_rows: int, n_labels: int, per_row: int) -> tuple[Any, Any]:
    """Ten words a row: four of its labels' own, and six by Zipf's law. Labels are skewed."""
    rng = np.random.default_rng(0)
    own_words = rng.integers(100, _N_WORDS, (n_labels, _WORDS_PER_LABEL))
    frequencies = 1 / np.arange(1, n_labels + 1) ** 0.5
    labels = rng.choice(n_labels, (n_rows, per_row), p=frequencies / frequencies.sum())
    labels[-n_labels:, 0] = np.arange(n_labels)[-n_rows:]
    own = own_words[
        labels[:, np.arange(4) % per_row], rng.integers(_WORDS_PER_LABEL, size=(n_rows, 4))
    ]
    words = np.hstack([own, (_N_WORDS ** rng.random((n_rows, 6))).astype(int) - 1])
    entries = np.log(words.ravel() + 2, dtype=np.float32), words.ravel(), 10 * np.arange(n_rows + 1)
    X = sparse.csr_array(entries, shape=(n_rows, _N_WORDS))
    X.sum_duplicates()
    return normalize(X), labels


def _rows() -> Iterator[list[str]]:
    for per_row, model in ((1, JointDensityClassifier()), (2, MultiLabelClassifier())):
        for n_rows, n_labels in ((30_000, 3000), (300_000, 3000), (300_000, 30_000)):
            X, labels = corpus(n_rows + _N_TEST, n_labels, per_row)
            y = labels[_N_TEST:, 0] if per_row == 1 else labels[_N_TEST:].tolist()
            seconds, fitted = lap(type(model).__name__, partial(model.fit, X[_N_TEST:], y))
            right = (fitted.predict_top(X[:_N_TEST], 1)[0] == labels[:_N_TEST]).any(axis=1)
            added = added_by(type(model)().fit, X[_N_TEST:], y)
            each = 1e9 * seconds / (n_rows * n_labels)
            size = f"{n_rows:,}", f"{n_labels:,}", percent(right.mean())
            yield [type(model).__name__, *size, figures(seconds), figures(each), f"{added:.0f}"]


def run() -> None:
    header = ["Model", "Rows", "Labels", "P@1 (%)", "Seconds", "ns a row and label", "Added MiB"]
    table("Growth with the rows and the labels", header, _rows())
