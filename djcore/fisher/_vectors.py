"""A vector for each row of some data, held as parts side by side and never as a whole."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from .._kernels import Array, ThreadPool
from .._linalg import LazyDense, LazyMatrix


def _block(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float64)


def inverse_root(matrix: Array) -> tuple[Array, int]:
    """The symmetric square root of a positive semi-definite matrix's pseudo-inverse; its rank."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-11 * values[-1]
    return (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T, int(kept.sum())


class Vectors:
    def __init__(self, parts: Iterable[LazyMatrix]) -> None:
        self.parts = [part for part in parts if part.shape[1]]
        edges = [0, *accumulate(part.shape[1] for part in self.parts)]
        #: Each block with its range of columns.
        self.layout = list(zip(self.parts, starmap(slice, pairwise(edges)), strict=True))
        self.shape = self.parts[0].shape[0], edges[-1]

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, rows: Array | slice) -> Vectors:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
            if len(rows) == len(self):
                return self
        return Vectors(part.take(rows) for part in self.parts)

    def scaled(self, rows: Array | None = None, columns: Array | None = None) -> Vectors:
        return Vectors(
            part.scaled(rows, None if columns is None else columns[own])
            for part, own in self.layout
        )

    def times(self, matrix: Array) -> Vectors:
        def filler(rows: Array, out: Array) -> None:
            out[:] = self.take(rows).product(matrix, ThreadPool())

        return Vectors([LazyDense(filler, np.arange(len(self)), matrix.shape[1])])

    def normalized(self, pool: ThreadPool) -> Vectors:
        squares = self.squared_norms(pool)
        return self.scaled(rows=np.where(squares > 0, squares, 1) ** -0.5)

    def dense(self, pool: ThreadPool) -> Array:
        out = np.empty(self.shape)
        for part, own in self.layout:
            part.fill(out[:, own], pool)
        return out

    def product(self, block: Array, pool: ThreadPool) -> Array:
        return np.sum([part.product(_block(block[own]), pool) for part, own in self.layout], 0)

    def transposed_product(self, block: Array, pool: ThreadPool) -> Array:
        return np.vstack([part.transposed_product(_block(block), pool) for part in self.parts])

    def gram(self, other: Vectors, pool: ThreadPool) -> Array:
        out = np.zeros((len(self), len(other)))
        for ours, theirs in zip(self.parts, other.parts, strict=True):
            ours.add_gram(theirs, out, pool)
        return out

    def gram_product(self, other: Vectors, block: Array, pool: ThreadPool) -> Array:
        """`self.gram(other) @ block`, without the matrix."""
        pairs = zip(self.parts, other.parts, strict=True)
        return np.sum([ours.gram_product(theirs, _block(block), pool) for ours, theirs in pairs], 0)

    def squared_norms(self, pool: ThreadPool) -> Array:
        return np.sum([part.squared_norms(pool) for part in self.parts], axis=0)


class FisherScores(LinearOperator):
    """Rows of scores, which multiply like a matrix without being built.

    `U[rows]` takes a slice, indices or a mask, and `U.toarray()` builds the matrix.
    """

    def __init__(self, vectors: Vectors, n_jobs: int | None, rows: int | None = None) -> None:
        self._vectors, self._n_jobs = vectors, n_jobs
        super().__init__(np.float64, (len(vectors) if rows is None else rows, vectors.shape[1]))

    def _matmat(self, block: Any) -> Array:
        block = _as_dense(block)
        if not self.shape[0] or not block.shape[1]:
            return np.zeros((self.shape[0], block.shape[1]))
        with ThreadPool(self._n_jobs) as pool:
            return self._vectors.product(block, pool)

    def _rmatmat(self, block: Any) -> Array:
        block = _as_dense(block)
        if not block.size:
            return np.zeros((self.shape[1], block.shape[1]))
        with ThreadPool(self._n_jobs) as pool:
            return self._vectors.transposed_product(block, pool)

    def _rmatvec(self, vector: Array) -> Array:
        return self._rmatmat(vector.reshape(-1, 1))

    def __getitem__(self, rows: Any) -> FisherScores:
        if isinstance(rows, tuple):
            if len(rows) != 2 or not (isinstance(rows[1], slice) and rows[1] == slice(None)):
                raise IndexError("Only rows can be selected. For columns, use toarray().")
            rows = rows[0]
        chosen = np.arange(self.shape[0])[rows].reshape(-1)
        vectors = self._vectors.take(chosen) if len(chosen) else self._vectors
        return FisherScores(vectors, self._n_jobs, len(chosen))

    def toarray(self) -> Array:
        if not self.shape[0]:
            return np.zeros(self.shape)
        with ThreadPool(self._n_jobs) as pool:
            return self._vectors.dense(pool)


def _as_dense(block: Any) -> Array:
    block = np.asarray(block.toarray() if hasattr(block, "toarray") else block)
    if block.dtype.kind == "c":
        raise TypeError("Fisher scores multiply real numbers only.")
    return block
