"""Counts the rows at or above each threshold of a score, and the positives among them."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ._kernels import Array

MAX_KEPT = 1 << 21
# The bins of all the columns together, and the limits for one.
_N_BINS, _MIN_BINS, _MAX_BINS = 1 << 20, 64, 1 << 16
# Half of the bins are for log-odds within this of zero.
_SPREAD = 5.0
_TINY = 1e-30


class RankingCurve(NamedTuple):
    """Each is (n_thresholds,). The thresholds fall, and the two sums of weights rise."""

    thresholds: Array
    positives: Array
    totals: Array
    #: Whether the rows at one threshold have different scores, in an order that is not known.
    is_binned: bool = False

    @classmethod
    def of(cls, scores: Array, positives: Array, totals: Array | None = None) -> Self:
        """From one or more scores, the positive weight at each, and the whole weight (or 1)."""
        order = np.argsort(-scores)
        scores = scores[order]
        last = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
        sums = last + 1 if totals is None else np.cumsum(totals[order])[last]
        return cls(scores[last], np.cumsum(positives[order])[last], sums)

    @property
    def has_both(self) -> bool:
        """Whether there are positives and negatives, which the areas need."""
        return bool(0 < self.positives[-1] < self.totals[-1])

    @property
    def precision(self) -> Array:
        return self.positives / self.totals

    @property
    def recall(self) -> Array:
        return self.positives / self.positives[-1]

    @property
    def coverage(self) -> Array:
        return self.totals / self.totals[-1]

    @property
    def false_positive_rate(self) -> Array:
        negatives = self.totals - self.positives
        return negatives / negatives[-1]

    @property
    def roc_auc(self) -> float:
        recall = self.recall
        heights = recall - np.diff(recall, prepend=0) / 2
        return float(heights @ np.diff(self.false_positive_rate, prepend=0))

    @property
    def average_precision(self) -> float:
        positives, totals = self.positives, self.totals
        if self.is_binned:
            # The precision at the middle row of each bin.
            positives, totals = (s - (np.diff(s, prepend=0) - 1) / 2 for s in (positives, totals))
        return float((positives / totals) @ np.diff(self.recall, prepend=0))


class RankingCounts:
    """The curve of each column of probabilities, from any number of rows in bounded memory.

    It is exact up to `MAX_KEPT` probabilities. Past that, it counts them in bins of their log-odds.
    """

    def __init__(self, n_columns: int) -> None:
        self._kept: list[tuple[Array, Array]] = []
        self._room, self._n_columns = MAX_KEPT, n_columns
        self._n_bins = int(np.clip(_N_BINS // n_columns, _MIN_BINS, _MAX_BINS))
        #: The positives, and all the rows: (2, n_columns, n_bins).
        self._counts: Array | None = None

    def add(self, proba: Array, is_positive: Array) -> None:
        """Both are (n_samples, n_columns)."""
        self._room -= proba.size
        if self._room >= 0:
            self._kept.append((proba.copy(), is_positive.copy()))
            return
        if self._counts is None:
            self._counts = np.zeros((2, self._n_columns, self._n_bins), np.int64)
        for p, positive in (*self._kept, (proba, is_positive)):
            z = np.log(((p + _TINY) / np.maximum(1 - p, _TINY)).astype(np.float32))
            bins = ((1 + z / (_SPREAD + np.abs(z))) * (self._n_bins / 2)).astype(np.intp)
            bins += self._n_bins * np.arange(self._n_columns)
            for counts, found in zip(self._counts, (bins[positive], bins.ravel()), strict=True):
                counts += np.bincount(found, minlength=counts.size).reshape(counts.shape)
        self._kept.clear()

    def curves(self) -> Iterator[RankingCurve]:
        """One for each column, once some rows have been added."""
        if self._counts is None:
            proba, is_positive = map(np.concatenate, zip(*self._kept, strict=True))
            yield from map(RankingCurve.of, proba.T, is_positive.T)
            return
        edges = np.arange(self._n_bins) * (2 / self._n_bins) - 1
        lowest = np.exp(-np.logaddexp(0, -_SPREAD * edges / (1 - np.abs(edges)).clip(_TINY)))
        for positives, totals in zip(*self._counts, strict=True):
            used = np.flatnonzero(totals)[::-1]
            yield RankingCurve(lowest[used], positives[used].cumsum(), totals[used].cumsum(), True)
