"""Sparse weights beside the sums of each output's rows, on one pattern that grows and is pruned."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array, sparse_update
from .layout import indptr_from_lengths
from .matrix import SparseMatrix
from .sparse_weights import MAX_SPARSE_FRACTION, SparseWeights, SparsityPattern


class CountedWeights(NamedTuple):
    """Both have the shape (n_features, n_outputs), and are float32. No method changes them."""

    weights: SparseWeights
    counts: SparseWeights

    @classmethod
    def of(cls, pattern: SparsityPattern, weights: Array, counts: Array) -> CountedWeights:
        return cls(SparseWeights(pattern, weights), SparseWeights(pattern, counts))

    @classmethod
    def empty(cls) -> CountedWeights:
        offsets, values = np.zeros(1, np.int64), np.zeros(0, np.float32)
        return cls.of(
            SparsityPattern(0, offsets[:0], offsets, np.zeros(0, np.int32)), values, values
        )

    @property
    def pattern(self) -> SparsityPattern:
        return self.weights.pattern

    def grown(
        self,
        old_features: Array,
        new_outputs: Array,
        batch: tuple[SparseMatrix, Any, Array],
        always_common: Array,
        decay: float,
    ) -> CountedWeights:
        """Times `decay`, with a batch counted, and a weight of 0 for each new pair in it.

        Each feature was `old_features` (n_features,), or -1, and the old outputs become the
        rising `new_outputs`. The batch has float32 rows, their labels as CSR (n_outputs,
        n_samples), and their weights.
        """
        X, labels, sample_weight = batch
        starts, rows = (a.astype(np.int64) for a in (labels.indptr, labels.indices))
        added = sparse_update.sums_by_feature(
            X.indptr, X.indices, X.values, sample_weight, starts, rows, len(old_features)
        )
        n_outputs = labels.shape[0]
        dense_row, offsets, outputs, *values = sparse_update.merge(
            *self.pattern.arrays,
            self.weights.values,
            self.counts.values,
            old_features,
            new_outputs.astype(np.int32),
            *added,
            always_common.view(np.uint8),
            n_outputs,
            MAX_SPARSE_FRACTION * n_outputs,
            decay,
        )
        return self.of(
            SparsityPattern(n_outputs, np.flatnonzero(dense_row >= 0), offsets, outputs), *values
        )

    def take(self, features: Array) -> CountedWeights:
        """With only the features of a mask."""
        pattern = self.pattern
        return self._masked(
            features[pattern.common], features.repeat(np.diff(pattern.offsets)), features
        )

    def pruned(self, size: int, always_common: Array) -> CountedWeights:
        """With at most this many weights, beyond those of a mask of features: those with the
        largest counts. A dense row stays or goes whole, by its mean count."""
        pattern, counts = self.pattern, self.counts
        by_row = np.where(always_common[pattern.common], np.inf, np.abs(counts.dense).mean(axis=1))
        # A mean over all the outputs would rank a common feature below the pairs that it has.
        ranks = np.append(by_row / MAX_SPARSE_FRACTION, np.abs(counts.entries))
        order = np.argsort(-ranks, kind="stable")
        sizes = np.where(order < len(by_row), pattern.n_outputs, 1)
        kept = ranks == np.inf
        kept[order[np.cumsum(sizes) <= size]] = True
        every = np.ones(pattern.n_features, bool)
        return self._masked(kept[: len(by_row)], kept[len(by_row) :], every)

    def _masked(self, dense: Array, entries: Array, features: Array) -> CountedWeights:
        old = self.pattern
        offsets = indptr_from_lengths(entries)[old.offsets[np.append(features, True)]]
        common = (np.cumsum(features) - 1)[old.common[dense]]
        pattern = SparsityPattern(old.n_outputs, common, offsets, old.outputs[entries])
        return self.of(pattern, *(np.append(a.dense[dense], a.entries[entries]) for a in self))
