"""Columns of a matrix that is too large to build, such as the Fisher scores of a corpus."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._kernels import Array, ThreadPool, slices
from .matrix import DenseMatrix

# Dense rows are made this many entries at a time, and kept if they are no more than the second.
PIECE = 1 << 18
_KEPT = 1 << 25


def fixed_slices(n: int, step: int) -> list[slice]:
    return slices([*range(0, n, max(step, 1)), n])


class LazyMatrix(ABC):
    """All results are float64."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def take(self, rows: Array) -> LazyMatrix: ...

    @abstractmethod
    def scaled(self, rows: Array | None = None, columns: Array | None = None) -> LazyMatrix:
        """With each row, and each column, times a factor."""

    @abstractmethod
    def fill(self, out: Array, pool: ThreadPool) -> None: ...

    @abstractmethod
    def product(self, block: Array, pool: ThreadPool) -> Array: ...

    @abstractmethod
    def transposed_product(self, block: Array, pool: ThreadPool) -> Array: ...

    @abstractmethod
    def add_gram(self, other: Any, out: Array, pool: ThreadPool) -> None:
        """out += self @ other.T, for other rows of the same columns."""

    @abstractmethod
    def squared_norms(self, pool: ThreadPool) -> Array: ...

    def gram_product(self, other: Any, block: Array, pool: ThreadPool) -> Array:
        """self @ other.T @ block"""
        return self.product(other.transposed_product(block, pool), pool)

    def own_gram(self, pool: ThreadPool) -> Callable[[Array], Array]:
        """`gram_product` with itself, made ready for many blocks."""
        return lambda block: self.gram_product(self, block, pool)


#: Writes these rows into an array, on one thread.
Filler = Callable[[Array, Array], None]


@dataclass
class LazyDense(LazyMatrix):
    """Rows that are made when they are needed."""

    filler: Filler
    rows: Array
    width: int
    #: A quicker way to `weights @ self`.
    summed: Callable[[Array, ThreadPool], Array] | None = None
    _whole: Array | None = field(default=None, repr=False)

    @classmethod
    def of(cls, values: Array) -> LazyDense:
        values = np.asarray(values, np.float64)

        def filler(rows: Array, out: Array) -> None:
            out[:] = values[rows]

        return cls(filler, np.arange(len(values)), values.shape[1], None, values)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.width

    def take(self, rows: Array) -> LazyDense:
        if self._whole is not None:
            return self.of(self._whole[rows])
        return LazyDense(self.filler, self.rows[rows], self.width)

    def scaled(self, rows: Array | None = None, columns: Array | None = None) -> LazyDense:
        def filler(which: Array, out: Array) -> None:
            self._write(which, out)
            if rows is not None:
                out *= rows[which, None]
            if columns is not None:
                out *= columns

        def summed(weights: Array, pool: ThreadPool) -> Array:
            weights = weights if rows is None else weights * rows
            sums = self.transposed_product(weights[:, None], pool)[:, 0]
            return sums if columns is None else sums * columns

        return LazyDense(filler, np.arange(len(self.rows)), self.width, self.summed and summed)

    def _write(self, which: Array | slice, out: Array) -> None:
        if self._whole is None:
            self.filler(self.rows[which], out)
        else:
            out[:] = self._whole[which]

    def _fill(self, rows: slice, out: Array, pool: ThreadPool) -> Array:
        def run(piece: slice) -> None:
            self._write(slice(rows.start + piece.start, rows.start + piece.stop), out[piece])

        pool.map(run, fixed_slices(len(out), PIECE // max(self.width, 1)))
        return out

    def fill(self, out: Array, pool: ThreadPool) -> None:
        self._fill(slice(0, len(out)), out, pool)

    def _blocks(self, pool: ThreadPool) -> Iterator[tuple[slice, DenseMatrix]]:
        everything = slice(0, len(self.rows))
        if self._whole is None and len(self.rows) * self.width <= _KEPT:
            self._whole = self._fill(everything, np.empty(self.shape), pool)
        if self._whole is not None:
            yield everything, DenseMatrix(self._whole)
            return
        for rows in fixed_slices(len(self.rows), _KEPT // (4 * self.width)):
            block = np.empty((rows.stop - rows.start, self.width))
            yield rows, DenseMatrix(self._fill(rows, block, pool))

    def product(self, block: Array, pool: ThreadPool) -> Array:
        return np.vstack([X.product(block, pool) for _, X in self._blocks(pool)])

    def transposed_product(self, block: Array, pool: ThreadPool) -> Array:
        if self.summed and self._whole is None and block.shape[1] <= 4:
            return np.column_stack([self.summed(weights, pool) for weights in block.T])
        out = np.zeros((self.width, block.shape[1]))
        for rows, X in self._blocks(pool):
            out += X.transposed_product(block[rows], pool)
        return out

    def add_gram(self, other: LazyDense, out: Array, pool: ThreadPool) -> None:
        for rows, X in self._blocks(pool):
            for columns, Y in other._blocks(pool):
                add_dense_gram(X.values, Y.values, out[rows, columns], pool)

    def squared_norms(self, pool: ThreadPool) -> Array:
        return np.concatenate(
            [np.einsum("ij,ij->i", X.values, X.values) for _, X in self._blocks(pool)]
        )


def add_dense_gram(X: Array, Y: Array, out: Array, pool: ThreadPool) -> None:
    def run(rows: slice) -> None:
        if X is not Y:
            out[rows] += X[rows] @ Y.T
            return
        lower = X[rows] @ X[: rows.stop].T
        out[rows, : rows.stop] += lower
        out[: rows.start, rows] += lower[:, : rows.start].T

    pool.map(run, fixed_slices(len(X), 192)[::-1])
