"""One label against the rest on the squared hinge, with weights only where training saw a pair.

With y = 1 in the rows that have the label and -1 in the others, each label minimises

    (|w|^2 + (b - b0)^2 / intercept_gram) / 2  +  C sum_i weight_i max(0, 1 - y_i (x_i . w + b))^2.

b0, the weighted mean of y, is the best intercept for w = 0.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._kernels import Array, parallel_map, slices, split
from .._linalg import SparseMatrix, SparseWeights, SparsityPattern
from .._shards import Shards, tree_reduce

# SciPy may convert the rows that it multiplies, so it is given this many entries at a time.
_ENTRIES_PER_PRODUCT = 1 << 22


class HingeRows(NamedTuple):
    X: SparseMatrix
    #: Of shape (n_labels, n_samples), with an entry where a row has a label.
    labels: sparse.csr_array
    #: A row of weight 0 is skipped.
    weights: Array

    def take(self, rows: Array | slice) -> HingeRows:
        X = self.X.take(rows=rows)
        assert isinstance(X, SparseMatrix)
        return HingeRows(X, self.labels[:, rows], self.weights[rows])

    def label_sums(self) -> sparse.csr_array:
        """The weighted sum of each label's rows, of shape (n_labels, n_features)."""
        count = -(-self.X.values.size // _ENTRIES_PER_PRODUCT) or 1
        n_samples = len(self.weights)

        def multiply(rows: slice) -> sparse.csr_array:
            X, labels, weights = self.take(rows) if count > 1 else self
            dtype, matrix = np.result_type(X.values, np.float32), X.unwrap()
            # With indices of another type, SciPy would copy the matrix's.
            structure = (a.astype(matrix.indices.dtype) for a in (labels.indices, labels.indptr))
            weighted = sparse.csr_array(
                (weights[labels.indices].astype(dtype), *structure), labels.shape
            )
            groups = split(labels.shape[0], 5 * X.values.size / labels.shape[0], max_chunks=4)
            return sparse.vstack(
                parallel_map(lambda group: weighted[group] @ matrix, groups), "csr"
            )

        parts = slices([n_samples * k // count for k in range(count + 1)]) or [slice(0, 0)]
        return tree_reduce(parallel_map(multiply, parts))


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
