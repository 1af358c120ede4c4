"""Counts the rows at or above each threshold of a score, and the positives among them."""

from typing import NamedTuple, Self

import numpy as np

from ._kernels import Array


class RankingCurve(NamedTuple):
    """Each is (n_thresholds,). The thresholds fall, and the two sums of weights rise."""

    thresholds: Array
    positives: Array
    totals: Array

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
        return float(self.precision @ np.diff(self.recall, prepend=0))
