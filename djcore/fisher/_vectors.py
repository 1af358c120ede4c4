"""Feature matrices that are kept as lazy blocks of columns."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from .._kernels import Array, ThreadPool
from .._linalg import LazyDense, LazyMatrix


def _float64(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float64)


def inverse_root(matrix: Array) -> tuple[Array, int]:
    """The symmetric square root of a positive semi-definite matrix's pseudo-inverse; its rank."""
    eigenvalues, Q = np.linalg.eigh(matrix)
    kept = eigenvalues > 1e-11 * eigenvalues[-1]
    return (Q[:, kept] / np.sqrt(eigenvalues[kept])) @ Q[:, kept].T, int(kept.sum())


class FeatureBlocks:
    """A matrix of shape (n_samples, n_features): `LazyMatrix` blocks side by side."""

    def __init__(self, blocks: Iterable[LazyMatrix]) -> None:
        self.blocks = [block for block in blocks if block.shape[1]]
        offsets = [0, *accumulate(block.shape[1] for block in self.blocks)]
        #: Each block with its range of columns.
        self.layout = list(zip(self.blocks, starmap(slice, pairwise(offsets)), strict=True))
        self.shape = self.blocks[0].shape[0], offsets[-1]

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, rows: Array | slice) -> FeatureBlocks:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
            if len(rows) == len(self):
                return self
        return FeatureBlocks(block.take(rows) for block in self.blocks)

    def scaled(self, rows: Array | None = None, columns: Array | None = None) -> FeatureBlocks:
        """diag(rows) @ self @ diag(columns), lazily."""
        return FeatureBlocks(
            block.scaled(rows, None if columns is None else columns[span])
            for block, span in self.layout
        )

    def matmul(self, matrix: Array) -> FeatureBlocks:
        """self @ matrix, lazily."""

        def fill_rows(rows: Array, out: Array) -> None:
            out[:] = self.take(rows).product(matrix)

        return FeatureBlocks([LazyDense(fill_rows, np.arange(len(self)), matrix.shape[1])])

    def normalized(self) -> FeatureBlocks:
        """Each row scaled to unit length, lazily."""
        squares = self.squared_norms()
        return self.scaled(rows=np.where(squares > 0, squares, 1) ** -0.5)

    def dense(self) -> Array:
        out = np.empty(self.shape)
        for block, span in self.layout:
            block.fill(out[:, span])
        return out

    def product(self, M: Array) -> Array:
        """self @ operand, for M of shape (n_features, k)."""
        return np.sum([block.product(_float64(M[span])) for block, span in self.layout], 0)

    def transposed_product(self, M: Array) -> Array:
        """self.T @ operand, for M of shape (n_samples, k)."""
        return np.vstack([block.transposed_product(_float64(M)) for block in self.blocks])

    def gram(self, other: FeatureBlocks) -> Array:
        """self @ other.T, of shape (len(self), len(other))."""
        out = np.zeros((len(self), len(other)))
        for left, right in zip(self.blocks, other.blocks, strict=True):
            left.add_gram(right, out)
        return out

    def gram_product(self, other: FeatureBlocks, M: Array) -> Array:
        """`self.gram(other) @ M`, without the matrix."""
        pairs = zip(self.blocks, other.blocks, strict=True)
        return np.sum([left.gram_product(right, _float64(M)) for left, right in pairs], 0)

    def squared_norms(self) -> Array:
        return np.sum([block.squared_norms() for block in self.blocks], axis=0)


class FisherScores(LinearOperator):
    """Rows of scores, which multiply like a matrix without being built.

    `U[rows]` takes a slice, indices or a mask, and `U.toarray()` builds the matrix.
    """

    def __init__(self, features: FeatureBlocks, n_jobs: int | None, empty: bool = False) -> None:
        self._features, self._n_jobs = features, n_jobs
        super().__init__(np.float64, (0 if empty else len(features), features.shape[1]))

    def _matmat(self, M: Any) -> Array:
        M = _as_dense(M)
        if not self.shape[0] or not M.shape[1]:
            return np.zeros((self.shape[0], M.shape[1]))
        with ThreadPool(self._n_jobs):
            return self._features.product(M)

    def _rmatmat(self, M: Any) -> Array:
        M = _as_dense(M)
        if not M.size:
            return np.zeros((self.shape[1], M.shape[1]))
        with ThreadPool(self._n_jobs):
            return self._features.transposed_product(M)

    def _rmatvec(self, vector: Array) -> Array:
        return self._rmatmat(vector.reshape(-1, 1))

    def __getitem__(self, rows: Any) -> FisherScores:
        if isinstance(rows, tuple):
            if len(rows) != 2 or not (isinstance(rows[1], slice) and rows[1] == slice(None)):
                raise IndexError("Only rows can be selected. For columns, use toarray().")
            rows = rows[0]
        indices = np.arange(self.shape[0])[rows].reshape(-1)
        features = self._features.take(indices) if len(indices) else self._features
        return FisherScores(features, self._n_jobs, empty=not len(indices))

    def toarray(self) -> Array:
        if not self.shape[0]:
            return np.zeros(self.shape)
        with ThreadPool(self._n_jobs):
            return self._features.dense()


def _as_dense(M: Any) -> Array:
    M = np.asarray(M.toarray() if hasattr(M, "toarray") else M)
    if M.dtype.kind == "c":
        raise TypeError("Fisher scores multiply real numbers only.")
    return M
