"""Compares a classifier's predictions with the true labels, for one label a row or several.

Probabilities are computed for a block of rows at a time, and nothing is kept for a pair of classes
that is never confused.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ._inference import DecisionRule
from ._kernels import Array
from ._lazy import sparse
from ._ranking import RankingCounts, RankingCurve

#: The k of precision and recall at k.
RANKS = (1, 3, 5)
#: Past this many classes, results lead with the worst classes and the commonest confusions.
MANY_CLASSES = 30
# A block has at most this many probabilities, and rows.
_BLOCK_PROBABILITIES = 1 << 21
_BLOCK_ROWS = 1 << 16
_N_CALIBRATION_BINS = 10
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


def _compare(
    proba: Array, labels: Sequence[Sequence[int]], totals: "PredictionTotals", first_row: int
) -> Predictions:
    thresholds, rule = totals.thresholds, totals.rule
    (n_samples, n_classes), every = proba.shape, np.arange(len(proba))
    rows = np.repeat(every, list(map(len, labels)))
    codes = np.fromiter(chain.from_iterable(labels), np.int64, len(rows))
    known = codes < n_classes
    at, is_true = (rows, codes.clip(max=n_classes - 1)), np.zeros(proba.shape, bool)
    is_true[rows[known], codes[known]] = True
    true_proba = proba[at] * known
    ranked = slice(rule.positive, rule.positive + 1) if totals.is_binary else slice(None)
    totals.by_class.add(proba[:, ranked], is_true[:, ranked])
    chosen: tuple[Array, ...]
    if thresholds is None:
        chosen = every, rule.choose(proba)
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

    def __init__(self, n_classes: int, thresholds: Array | None, rule: DecisionRule) -> None:
        """`thresholds`, of shape (n_classes,), is for a model that gives a row several labels."""
        self.n_classes, self.thresholds, self.rule = n_classes, thresholds, rule
        self.is_binary = n_classes == 2 and thresholds is None
        #: Each class against the rest; of two classes, only the positive.
        self.by_class = RankingCounts(1 if self.is_binary else n_classes)
        self._by_confidence = RankingCounts(1)
        # In each bin of probability: the likeliest labels, their probabilities, and the right ones.
        self._calibration = np.zeros((3, _N_CALIBRATION_BINS))
        # The rows that the model does not abstain on, and the right ones among them.
        self._n_answered = self._n_answered_right = 0
        #: All the rows, those with a true label, and those with no wrong or missed label.
        self.n_samples = self.n_labelled = self.n_exact = 0
        self.loss = 0.0
        #: Of shape (3, n_labels): the true, predicted and correctly predicted rows of each label.
        self.counts = np.zeros((3, 0), np.int64)
        # The rows that miss the first label and wrongly get the second.
        self._confusions = Counter[tuple[int, int]]()
        self._precisions, self._recalls = np.zeros(len(RANKS)), np.zeros(len(RANKS))

    def add(
        self,
        predict_proba: Callable[[slice], Array],
        labels: Sequence[Sequence[int]],
        n_labels: int,
    ) -> Predictions:
        """Predict and count one or more rows, whose true labels are `labels`.

        `predict_proba` gives a new array (rows, n_classes) for a slice of them. `n_labels` includes
        those that the model never saw, and may grow from one call to the next.
        """
        step = min(max(_BLOCK_PROBABILITIES // self.n_classes, 1), _BLOCK_ROWS)
        blocks = (slice(start, start + step) for start in range(0, len(labels), step))
        parts = [_compare(predict_proba(rows), labels[rows], self, rows.start) for rows in blocks]
        true, predicted, *arrays = zip(*parts, strict=True)
        predictions = Predictions(
            ScoredLabels(*map(np.concatenate, zip(*true, strict=True))),
            ScoredLabels(*map(np.concatenate, zip(*predicted, strict=True))),
            *map(np.concatenate, arrays),
        )
        self._count_labels(predictions, n_labels)
        self._count_confidence(predictions)
        return predictions

    def _count_confidence(self, predictions: Predictions) -> None:
        ranks = slice(1 if self.thresholds is None else None)
        proba = predictions.top_proba[:, ranks].ravel()
        bins = np.minimum((proba * _N_CALIBRATION_BINS).astype(int), _N_CALIBRATION_BINS - 1)
        values = None, proba, predictions.top_correct[:, ranks].ravel()
        self._calibration += [np.bincount(bins, v, _N_CALIBRATION_BINS) for v in values]
        if self.thresholds is None:
            _, _, confidence, correct = predictions.predicted
            self._by_confidence.add(confidence[:, None], correct[:, None])
            answered = confidence >= self.rule.min_confidence
            self._n_answered += int(answered.sum())
            self._n_answered_right += int(correct[answered].sum())

    def _count_labels(self, predictions: Predictions, n_labels: int) -> None:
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

    def areas(self) -> tuple[float, float] | None:
        """The ROC AUC and the average precision: means over the classes that some rows have and
        some lack. None if there is no such class."""
        found = [(c.roc_auc, c.average_precision) for c in self.by_class.curves() if c.has_both]
        return tuple(np.mean(found, axis=0).tolist()) if found else None

    @property
    def calibration(self) -> tuple[Array, Array, Array]:
        """The size, mean confidence and accuracy of each bin of confidence that is not empty.

        It takes each row's likeliest label, or the five likeliest if a row can have several.
        """
        sizes, confidence, accuracy = self._calibration[:, self._calibration[0] > 0]
        return sizes.astype(int), confidence / sizes, accuracy / sizes

    @property
    def calibration_error(self) -> float:
        return float(
            np.abs(np.diff(self._calibration[1:], axis=0)).sum() / self._calibration[0].sum()
        )

    @property
    def confidence_curve(self) -> RankingCurve:
        """For one label a row: the right predictions, by their probability."""
        return next(self._by_confidence.curves())

    @property
    def coverage(self) -> float:
        """The share of the rows that the model does not abstain on."""
        return self._n_answered / self.n_samples if self.thresholds is None else 1.0

    @property
    def answered_accuracy(self) -> float | None:
        if self.thresholds is not None:
            return self.n_exact / self.n_samples
        return self._n_answered_right / self._n_answered if self._n_answered else None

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
