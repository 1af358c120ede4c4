"""The generative classifiers that the sums of each label's rows give, as sparse weights."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from .._kernels import Array, parallel_map
from .._linalg import SparseWeights

# Naive Bayes adds this much of the pooled density, and of one entry in a mean label.
_SMOOTHING = 0.3
# Where the labels look alike, its weights are scaled as if the lead were this share of a score.
_MIN_LEAD = 0.01


class LabelSums(NamedTuple):
    #: The weighted sum of each label's rows, of shape (n_features, n_labels), in float32.
    counts: SparseWeights
    #: The weight of the rows, and their weighted number of non-zeros.
    weight: float
    n_entries: float

    def totals(self) -> tuple[Array, Array]:
        """The counts' sums by feature, and by label."""
        n_features, n_labels = self.counts.shape
        by_feature = self.counts.feature_sums(np.ones(n_labels)).astype(np.float64)
        return by_feature, self.counts.output_sums(np.ones(n_features))

    def _scaled(self, by_feature: Array, by_label: Array) -> Array:
        factors = (np.minimum(a, 1e30).astype(np.float32) for a in (by_feature, by_label))
        values = self.counts.pattern.expand(*factors)
        return np.multiply(values, self.counts.values, out=values)

    def classifiers(self, row_norm: float) -> list[SparseWeights]:
        """Naive Bayes, and the centroids for rows of this length."""
        by_word, by_label = self.totals()
        jobs = (
            partial(self._naive_bayes, by_word, by_label),
            partial(self._centroids, by_label, row_norm),
        )
        return parallel_map(lambda job: job(), jobs)

    def centroids(self, row_norm: float) -> SparseWeights:
        """Weights that give a row of this length its cosine with each label's mean row."""
        return self._centroids(self.counts.output_sums(np.ones(self.counts.shape[0])), row_norm)

    def _naive_bayes(self, by_word: Array, by_label: Array) -> SparseWeights:
        """Naive Bayes' log probabilities, less those of a label that has no row with the word.

        A label's share of a word is smoothed by adding a part of the word's share in all the rows,
        as by Jelinek and Mercer, so a row's length favours no label. The weights are scaled to give
        a training row's own label 1 more than the mean label.
        """
        n_labels = len(by_label)
        floor = _SMOOTHING * (by_word / (by_word.sum() or 1) + n_labels / (self.n_entries or 1))
        values = self._scaled(1 / floor, _reciprocal(by_label))
        logs = self.counts.with_values(np.log1p(values, out=values))
        own = np.einsum("i,i->", values, self.counts.values, dtype=np.float64)
        lead = own - logs.output_sums(by_word).mean()
        values *= self.weight / max(lead, _MIN_LEAD * own) if own else 0
        return logs

    def _centroids(self, by_label: Array, row_norm: float) -> SparseWeights:
        ones = np.ones(self.counts.shape[0])
        shares = self.counts.with_values(self._scaled(ones, _reciprocal(by_label)))
        norms = np.sqrt(shares.with_values(shares.values**2).output_sums(ones))
        return shares.with_values(
            self._replace(counts=shares)._scaled(ones, _reciprocal(row_norm * norms))
        )


def _reciprocal(x: Array) -> Array:
    return np.divide(1, x, out=np.zeros(len(x)), where=x > 0)
