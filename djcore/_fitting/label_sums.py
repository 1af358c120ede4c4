"""The generative classifiers that the sums of each label's rows give, as sparse weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._kernels import Array, sparse_pattern
from .._linalg import SparseWeights

# Naive Bayes adds this much of the pooled density, and of one entry in a mean label.
_SMOOTHING = 0.3
# Where the labels look alike, its weights are scaled as if the lead were this share of a score.
_MIN_LEAD = 0.01


@dataclass(frozen=True)
class LabelSums:
    #: The weighted sum of each label's rows, of shape (n_features, n_labels), in float32.
    counts: SparseWeights
    #: The weight of the rows, and their weighted number of non-zeros.
    weight: float
    n_entries: float

    @cached_property
    def _totals(self) -> tuple[Array, Array, Array]:
        pattern, by_feature = self.counts.pattern, np.zeros(self.counts.shape[0])
        arguments = sparse_pattern.totals, self.counts.values, by_feature
        by_label, squares = pattern.total(*arguments, shape=(2, pattern.n_outputs))
        return by_feature, by_label, squares

    def totals(self) -> tuple[Array, Array]:
        """The counts' sums by feature, and by label. They are not to be changed."""
        return self._totals[:2]

    def classifiers(self, row_norm: float) -> list[SparseWeights]:
        """Naive Bayes, and the centroids for rows of this length."""
        return [self.naive_bayes(), self.centroids(row_norm)]

    def centroids(self, row_norm: float) -> SparseWeights:
        """Weights that give a row of this length its cosine with each label's mean row."""
        factors, out = _reciprocal(row_norm * np.sqrt(self._totals[2])), self._empty()
        sparse_pattern.scale_outputs(
            out.pattern.compiled(), self.counts.values, factors, out.values
        )
        return out

    def naive_bayes(self) -> SparseWeights:
        """Naive Bayes' log probabilities, less those of a label that has no row with the word.

        A label's share of a word is smoothed by adding a part of the word's share in all the rows,
        as by Jelinek and Mercer, so a row's length favours no label. The weights are scaled to give
        a training row's own label 1 more than the mean label.
        """
        (by_word, by_label), logs = self.totals(), self._empty()
        slope, n_labels = _SMOOTHING / (by_word.sum() or 1), len(by_label)
        floor = _SMOOTHING * n_labels / (self.n_entries or 1)
        arguments = self.counts.values, by_word, slope, floor, _reciprocal(by_label), logs.values
        own, pooled = logs.pattern.total(sparse_pattern.log_ratios, *arguments, shape=2).tolist()
        # Empty rows score 0. If they are most of the rows, they must not inflate the weights.
        weight = min(self.weight, self.n_entries)
        logs.values *= weight / max(own - pooled / n_labels, _MIN_LEAD * own) if own else 0
        return logs

    def _empty(self) -> SparseWeights:
        return self.counts.with_values(np.empty_like(self.counts.values))


def _reciprocal(x: Array) -> Array:
    """In float32, and 0 for 0."""
    return np.divide(1, x, out=np.zeros(len(x)), where=x > 0).clip(max=1e30).astype(np.float32)
