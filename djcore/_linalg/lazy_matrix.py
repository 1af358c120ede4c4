"""Columns of a matrix that is too large to build, such as the Fisher scores of a corpus."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._kernels import Array, parallel_map, slices
from .matrix import DenseMatrix

# Dense rows are computed this many entries at a time.
CHUNK_ENTRIES = 1 << 18
_MAX_CACHED_ENTRIES = 1 << 25


def fixed_slices(n: int, step: int) -> list[slice]:
    """`range(n)` in slices of length `step`; the last may be shorter."""
    return slices([*range(0, n, max(step, 1)), n])


class LazyMatrix(ABC):
    """A, (n_rows, n_columns), known by its products. All results are float64."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def take(self, rows: Array) -> LazyMatrix:
        """A[rows], for an array of positions."""

    @abstractmethod
    def scaled(self, rows: Array | None = None, columns: Array | None = None) -> LazyMatrix:
        """diag(rows) @ A @ diag(columns), for factors (n_rows,) and (n_columns,)."""

    @abstractmethod
    def fill(self, out: Array) -> None:
        """Write A into out (n_rows, n_columns)."""

    @abstractmethod
    def product(self, B: Array) -> Array:
        """A @ B (n_columns, k), (n_rows, k)."""

    @abstractmethod
    def transposed_product(self, B: Array) -> Array:
        """A.T @ B (n_rows, k), (n_columns, k)."""

    @abstractmethod
    def add_gram(self, other: Any, out: Array) -> None:
        """out (n_rows, n_other) += A @ other.T, for other rows of the same class and columns."""

    @abstractmethod
    def squared_norms(self) -> Array:
        """The diagonal of A @ A.T, (n_rows,)."""

    def gram_product(self, other: Any, B: Array) -> Array:
        """A @ other.T @ B (n_other, k), (n_rows, k)."""
        return self.product(other.transposed_product(B))

    def gram_operator(self) -> Callable[[Array], Array]:
        """The function B -> A @ A.T @ B, prepared for many calls."""
        return lambda B: self.gram_product(self, B)


#: `write_rows(rows (n,), out (n, width))` computes these rows.
RowWriter = Callable[[Array, Array], None]


@dataclass
class LazyDense(LazyMatrix):
    """Dense rows that are computed when they are needed, and cached if they are few."""

    write_rows: RowWriter
    rows: Array
    width: int
    #: Optionally, a faster way to weights (n_rows,) @ self.
    fast_sum: Callable[[Array], Array] | None = None
    _cached: Array | None = field(default=None, repr=False)

    @classmethod
    def of(cls, values: Array) -> LazyDense:
        """Wrap an array (n_rows, width)."""
        values = np.asarray(values, np.float64)

        def write_rows(rows: Array, out: Array) -> None:
            out[:] = values[rows]

        return cls(write_rows, np.arange(len(values)), values.shape[1], None, values)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.width

    def take(self, rows: Array) -> LazyDense:
        if self._cached is not None:
            return self.of(self._cached[rows])
        return LazyDense(self.write_rows, self.rows[rows], self.width)

    def scaled(self, rows: Array | None = None, columns: Array | None = None) -> LazyDense:
        def write_rows(positions: Array, out: Array) -> None:
            self._write(positions, out)
            if rows is not None:
                out *= rows[positions, None]
            if columns is not None:
                out *= columns

        def fast_sum(weights: Array) -> Array:
            weights = weights if rows is None else weights * rows
            sums = self.transposed_product(weights[:, None])[:, 0]
            return sums if columns is None else sums * columns

        return LazyDense(
            write_rows, np.arange(len(self.rows)), self.width, self.fast_sum and fast_sum
        )

    def _write(self, positions: Array | slice, out: Array) -> None:
        if self._cached is None:
            self.write_rows(self.rows[positions], out)
        else:
            out[:] = self._cached[positions]

    def _fill(self, rows: slice, out: Array) -> Array:
        def run(chunk: slice) -> None:
            self._write(slice(rows.start + chunk.start, rows.start + chunk.stop), out[chunk])

        parallel_map(run, fixed_slices(len(out), CHUNK_ENTRIES // max(self.width, 1)))
        return out

    def fill(self, out: Array) -> None:
        self._fill(slice(0, len(out)), out)

    def _blocks(self) -> Iterator[tuple[slice, DenseMatrix]]:
        all_rows = slice(0, len(self.rows))
        if self._cached is None and len(self.rows) * self.width <= _MAX_CACHED_ENTRIES:
            self._cached = self._fill(all_rows, np.empty(self.shape))
        if self._cached is not None:
            yield all_rows, DenseMatrix(self._cached)
            return
        for rows in fixed_slices(len(self.rows), _MAX_CACHED_ENTRIES // (4 * self.width)):
            block = np.empty((rows.stop - rows.start, self.width))
            yield rows, DenseMatrix(self._fill(rows, block))

    def product(self, B: Array) -> Array:
        return np.vstack([X.product(B) for _, X in self._blocks()])

    def transposed_product(self, B: Array) -> Array:
        if self.fast_sum and self._cached is None and B.shape[1] <= 4:
            return np.column_stack([self.fast_sum(weights) for weights in B.T])
        out = np.zeros((self.width, B.shape[1]))
        for rows, X in self._blocks():
            out += X.transposed_product(B[rows])
        return out

    def add_gram(self, other: LazyDense, out: Array) -> None:
        for rows, X in self._blocks():
            for columns, Y in other._blocks():
                add_dense_gram(X.values, Y.values, out[rows, columns])

    def squared_norms(self) -> Array:
        return np.concatenate(
            [np.einsum("ij,ij->i", X.values, X.values) for _, X in self._blocks()]
        )


def add_dense_gram(X: Array, Y: Array, out: Array) -> None:
    """out += X @ Y.T. If X is Y, only the lower triangle is computed."""

    def run(rows: slice) -> None:
        if X is not Y:
            out[rows] += X[rows] @ Y.T
            return
        lower = X[rows] @ X[: rows.stop].T
        out[rows, : rows.stop] += lower
        out[: rows.start, rows] += lower[:, : rows.start].T

    parallel_map(run, fixed_slices(len(X), 192)[::-1])
