"""One label against the rest on the squared hinge, with weights only where training saw a pair.

With y = 1 in the rows that have the label and -1 in the others, each label minimises

    (|w|^2 + (b - b0)^2 / intercept_gram) / 2  +  C sum_i weight_i max(0, 1 - y_i (x_i . w + b))^2.

b0, the weighted mean of y, is the best intercept for w = 0.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._kernels import Array, csr_math, current_pool, n_chunks, parallel_map, slices
from .._linalg import SparseMatrix, SparseWeights, SparsityPattern, indptr_from_lengths
from .._shards import Shards, tree_reduce

# Rows are summed this many entries at a time, so that a mapped file is read once.
_ENTRIES_PER_PART = 1 << 23


class HingeRows(NamedTuple):
    X: SparseMatrix
    #: Of shape (n_labels, n_samples), with an entry where a row has a label.
    labels: sparse.csr_array
    #: A row of weight 0 is skipped.
    weights: Array

    def take(self, rows: Array | slice) -> HingeRows:
        return HingeRows(self.X.take(rows=rows), self.labels[:, rows], self.weights[rows])

    def label_sums(self) -> sparse.csr_array:
        """The weighted sum of each label's rows, of shape (n_labels, n_features)."""
        X, labels = self.X, self.labels
        weights, label_rows = self.weights.astype(np.float64), labels.indices.astype(np.int64)
        if (n_parts := X.values.size // _ENTRIES_PER_PART + 1) == 1:
            edges = np.column_stack([labels.indptr[:-1], labels.indptr[1:]]).astype(np.int64)
            return _summed_rows(X, weights, label_rows, edges)
        keys = np.arange(labels.shape[0]).repeat(np.diff(labels.indptr)) * len(weights) + label_rows
        keys.sort()
        ends = len(weights) * np.arange(n_parts + 1) // n_parts
        edges = np.searchsorted(keys, np.arange(labels.shape[0])[:, None] * len(weights) + ends)
        add = partial(_summed_rows, X, weights, keys % len(weights))
        return tree_reduce(parallel_map(add, [edges[:, k : k + 2] for k in range(n_parts)]))


def _summed_rows(X: SparseMatrix, weights: Array, rows: Array, spans: Array) -> sparse.csr_array:
    """Each label's sum of the `rows` within its span (n_labels, 2)."""
    n_labels, n_features = len(spans), X.shape[1]
    taken = np.concatenate([rows[:0], *(rows[start:stop] for start, stop in spans.tolist())])
    ends = indptr_from_lengths(X.indptr[taken + 1] - X.indptr[taken])
    ends = ends[indptr_from_lengths(spans[:, 1] - spans[:, 0])]
    # A label's sum does not depend on its group, so the groups may depend on the threads.
    n_groups = min(n_chunks(2 * ends[-1]), current_pool().size)
    cuts = np.searchsorted(ends[:-1] + ends[1:], 2 * np.arange(1, n_groups) * ends[-1] / n_groups)
    room, lengths = np.minimum(np.diff(ends), n_features), np.zeros(n_labels, np.int64)

    def add(group: slice) -> tuple[Array, Array]:
        out = [np.empty(room[group].sum() + 1, like.dtype) for like in (X.values, X.indices)]
        given = X.indptr, X.indices, X.values, weights, rows, spans[group].copy()
        csr_math.label_sums(*given, room[group], np.zeros(n_features), lengths[group], *out[::-1])
        return out[0][: lengths[group].sum()], out[1][: lengths[group].sum()]

    parts = parallel_map(add, slices([0, *cuts.tolist(), n_labels]))
    values, indices = map(np.concatenate, zip(*parts, strict=True))
    return SparseMatrix(
        indptr_from_lengths(lengths), indices, values, (n_labels, n_features)
    ).unwrap()


class LinearSolution(NamedTuple):
    weights: SparseWeights
    intercepts: Array


class HingeSolution(NamedTuple):
    final: LinearSolution
    #: The solution without the held-out rows.
    without_held_out: LinearSolution


class HingeObjective(NamedTuple):
    """The `held_out` rows join the others only once those have converged."""

    #: The held-out rows have no weight here.
    shards: Shards[HingeRows]
    held_out: HingeRows
    #: Of shape (n_labels, n_features). A label has weights for its entries and the common features.
    label_sums: sparse.csr_array
    pattern: SparsityPattern
    #: Each label's share of the rows' weight.
    frequencies: Array
    C: float
    #: The square of the constant feature whose weight is the intercept.
    intercept_gram: float
    #: Whether each row has just one of two labels. The first's weights are then minus the second's.
    is_binary: bool = False
    #: Multiplies the duality gap at which the solver stops.
    gap_factor: float = 1.0
