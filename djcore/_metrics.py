"""Compares a classifier's predictions with the true labels, for one label a row or several.

Probabilities are computed for a block of rows at a time, and nothing is kept for a pair of classes
that is never confused.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from ._kernels import Array
from ._lazy import sparse

#: The k of precision and recall at k.
RANKS = (1, 3, 5)
#: Past this many classes, results lead with the worst classes and the commonest confusions.
MANY_CLASSES = 30
# A block has at most this many probabilities, and rows.
_BLOCK_PROBABILITIES = 1 << 21
_BLOCK_ROWS = 1 << 16
# As in scikit-learn's log_loss.
_MIN_PROBABILITY = float(np.finfo(np.float64).eps)


class ScoredLabels(NamedTuple):
    """An entry for each label of each row, in the rows' order."""

    rows: Array
    labels: Array
    proba: Array
    #: Whether the label is both true and predicted.
    correct: Array

    def errors(self) -> "ScoredLabels":
        return ScoredLabels(*(field[~self.correct] for field in self))


class Predictions(NamedTuple):
    """A few numbers for each row. Labels are numbers: the model's classes, then any others."""

    true: ScoredLabels
    predicted: ScoredLabels
    #: Of shape (n_samples, up to 5), for each row's likeliest labels.
    top_proba: Array
    top_correct: Array
    #: Of shape (n_samples,). With several labels a row, the sum of each label's binary log loss.
    losses: Array


def compare(
    predict_proba: Callable[[slice], Array],
    labels: Sequence[Sequence[int]],
    n_classes: int,
    thresholds: Array | None,
) -> Predictions:
    """Predict one or more rows, whose true labels are `labels`.

    `predict_proba` gives a new array (rows, n_classes) for a slice of them. `thresholds`, of shape
    (n_classes,), is for a model that gives a row several labels.
    """
    step = min(max(_BLOCK_PROBABILITIES // n_classes, 1), _BLOCK_ROWS)
    blocks = (slice(start, start + step) for start in range(0, len(labels), step))
    parts = [_compare(predict_proba(rows), labels[rows], thresholds, rows.start) for rows in blocks]
    true, predicted, *arrays = zip(*parts, strict=True)
    return Predictions(
        ScoredLabels(*map(np.concatenate, zip(*true, strict=True))),
        ScoredLabels(*map(np.concatenate, zip(*predicted, strict=True))),
        *map(np.concatenate, arrays),
    )


def _compare(
    proba: Array, labels: Sequence[Sequence[int]], thresholds: Array | None, first_row: int
) -> Predictions:
    (n_samples, n_classes), every = proba.shape, np.arange(len(proba))
    rows = np.repeat(every, list(map(len, labels)))
    codes = np.fromiter(chain.from_iterable(labels), np.int64, len(rows))
    known = codes < n_classes
    at, is_true = (rows, codes.clip(max=n_classes - 1)), np.zeros(proba.shape, bool)
    is_true[rows[known], codes[known]] = True
    true_proba = proba[at] * known
    chosen: tuple[Array, ...]
    if thresholds is None:
        chosen = every, proba.argmax(axis=1)
        found = chosen[1][rows] == codes
        losses = _loss(np.bincount(rows, true_proba, n_samples))
    else:
        is_predicted = proba >= thresholds
        chosen, found = np.nonzero(is_predicted), is_predicted[at] & known
        losses = _loss(np.where(is_true, 1, 1 - proba)).sum(axis=1)
        losses += np.bincount(rows, _loss(true_proba), n_samples)
    true = ScoredLabels(rows + first_row, codes, true_proba, found)
    predicted = ScoredLabels(chosen[0] + first_row, chosen[1], proba[chosen], is_true[chosen])
    shape = n_samples, min(max(RANKS), n_classes)
    top_proba, top_correct = np.empty(shape), np.empty(shape, bool)
    for rank in range(shape[1]):
        best = every, proba.argmax(axis=1)
        top_proba[:, rank], top_correct[:, rank] = proba[best], is_true[best]
        proba[best] = -1
    return Predictions(true, predicted, top_proba, top_correct, losses)


def _loss(proba: Array) -> Array:
    return np.abs(np.log(proba.clip(_MIN_PROBABILITY, 1), dtype=np.float64))


class PredictionTotals:
    """Sums over the rows of any number of `Predictions`, and the scores that follow from them."""

    def __init__(self) -> None:
        #: All the rows, those with a true label, and those with no wrong or missed label.
        self.n_samples = self.n_labelled = self.n_exact = 0
        self.loss = 0.0
        #: Of shape (3, n_labels): the true, predicted and correctly predicted rows of each label.
        self.counts = np.zeros((3, 0), np.int64)
        # The rows that miss the first label and wrongly get the second.
        self._confusions = Counter[tuple[int, int]]()
        self._precisions, self._recalls = np.zeros(len(RANKS)), np.zeros(len(RANKS))

    def add(self, predictions: Predictions, n_labels: int) -> Self:
        """`n_labels` may grow from one call to the next."""
        true, predicted, n_samples = *predictions[:2], len(predictions.losses)
        sizes = np.bincount(true.rows, minlength=n_samples)
        missed, spurious = true.errors(), predicted.errors()
        self.n_samples += n_samples
        self.n_labelled += int(np.count_nonzero(sizes))
        self.n_exact += n_samples - len(np.union1d(missed.rows, spurious.rows))
        self.loss += float(predictions.losses.sum())
        self.counts = np.pad(self.counts, [(0, 0), (0, n_labels - self.counts.shape[1])])
        parts = true.labels, predicted.labels, true.labels[true.correct]
        self.counts += [np.bincount(part, minlength=n_labels) for part in parts]
        for i, k in enumerate(RANKS):
            hits = predictions.top_correct[:, :k].sum(axis=1)
            self._precisions[i] += hits.sum() / k
            self._recalls[i] += (hits / np.maximum(sizes, 1)).sum()
        left, right = (
            sparse.csr_array((np.ones(len(part.rows), int), part[:2]), (n_samples, n_labels))
            for part in (missed, spurious)
        )
        pairs = (left.T @ right).tocoo()
        keys = zip(pairs.row.tolist(), pairs.col.tolist(), strict=True)
        self._confusions.update(dict(zip(keys, pairs.data.tolist(), strict=True)))
        return self

    @property
    def used(self) -> Array:
        """The labels that some row has or is given."""
        return np.flatnonzero(self.counts[0] + self.counts[1])

    @property
    def f1(self) -> Array:
        """Of shape (n_labels,)."""
        return 2 * self.counts[2] / np.maximum(self.counts[0] + self.counts[1], 1)

    @property
    def macro_f1(self) -> float:
        return float(self.f1[self.used].mean())

    @property
    def micro_f1(self) -> float:
        return float(2 * self.counts[2].sum() / self.counts[:2].sum())

    def precision_at(self, k: int) -> float:
        """The true labels among a row's k likeliest, over k. The mean of all the rows."""
        return float(self._precisions[RANKS.index(k)] / self.n_samples)

    def recall_at(self, k: int) -> float:
        """The share of a row's labels among its k likeliest. The mean of the rows with a label."""
        return float(self._recalls[RANKS.index(k)] / self.n_labelled)

    def confusions(self, n: int) -> list[tuple[int, int, int]]:
        """The n commonest: the label that was missed, the one given instead, and the rows."""
        found = heapq.nsmallest(n, ((-count, pair) for pair, count in self._confusions.items()))
        return [(*pair, -count) for count, pair in found]


def worst_first(f1: Array, support: Array) -> Array:
    """The positions of the classes that have rows and mistakes, by rising F1, then falling rows."""
    order = np.lexsort((-support, f1))
    return order[(support[order] > 0) & (f1[order] < 1)]
