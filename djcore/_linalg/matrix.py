"""A data matrix behind the two products that training needs, however it is stored.

A product is computed in the precision of its dense block. Where the matrix has another, it
is converted a piece at a time, never as a whole.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self, cast

import numpy as np

from .._kernels import Array, ThreadPool, csr_math, n_pieces, slices
from .._lazy import issparse, sparse

# Each stripe of rows adds into a buffer of its own, so this bounds both memory and threads.
_MOST_STRIPES = 16


class Matrix(ABC):
    shape: tuple[int, int]
    values: Array

    @abstractmethod
    def with_values(self, values: Array) -> Self:
        """The same entries with other values, which must leave zeros as they are."""

    @abstractmethod
    def unwrap(self) -> Array | sparse.csr_array:
        """A view for NumPy or SciPy, not to be changed in place."""

    @abstractmethod
    def dense(self) -> Array:
        """All the entries in float64, not to be changed in place."""

    @abstractmethod
    def sampled_product(self, left: Array, right: Array) -> Array:
        """`left @ right.T` at the stored entries, in the form of `values`."""

    @abstractmethod
    def locate(self, position: int) -> tuple[int, int]:
        """The row and column of `values.flat[position]`."""

    @abstractmethod
    def _cost_ns(self, width: int) -> float: ...

    @abstractmethod
    def _cut(self, rows: slice, count: int) -> list[slice]:
        """Cut rows into at most `count` pieces of about equal work."""

    @abstractmethod
    def _multiply(
        self,
        rows: slice,
        block: Array,
        out: Array,
        add: bool,
        outer: tuple[Array, Array] | None,
        squared: bool,
    ) -> None: ...

    @abstractmethod
    def _add_transposed(self, rows: slice, block: Array, out: Array, squared: bool) -> None: ...

    def by_columns(self, pool: ThreadPool) -> Matrix | None:
        """The transpose, if multiplying by it is better than adding up stripes."""
        return None

    def take(self, *, rows: Array | slice | None = None, columns: Array | None = None) -> Matrix:
        """A run of rows is a view."""
        part = self.unwrap() if rows is None else self.unwrap()[rows]
        part = part if columns is None else part[:, columns]
        return SparseMatrix.of(part) if issparse(part) else DenseMatrix(part)

    def _work(self, block: Array, squared: bool) -> int:
        """The width to size pieces by. Converted pieces are shorter, since each is a copy."""
        return block.shape[1] + (100 if squared or block.dtype != self.values.dtype else 0)

    def pieces(self, width: int = 1) -> list[slice]:
        """Ranges of rows for threads, sized for a product with `width` columns."""
        return self._cut(slice(0, self.shape[0]), n_pieces(self._cost_ns(width)))

    def _product_pieces(self, width: int, pool: ThreadPool) -> list[slice]:
        return self.pieces(width)

    def product(
        self,
        block: Array,
        pool: ThreadPool,
        *,
        out: Array | None = None,
        add: bool = False,
        outer: tuple[Array, Array] | None = None,
        squared: bool = False,
    ) -> Array:
        """`X @ block + np.outer(*outer)`; `squared` squares each entry of X first."""
        result = np.empty((self.shape[0], block.shape[1]), block.dtype) if out is None else out

        def multiply(rows: slice) -> None:
            term = outer and (outer[0][rows], outer[1])
            self._multiply(rows, block, result[rows], add, term, squared)

        width = self._work(block, squared)
        group_sizes = width > block.shape[1]
        pool.map(multiply, self.pieces(width) if group_sizes else self._product_pieces(width, pool))
        return result

    def transposed_product(self, block: Array, pool: ThreadPool, *, squared: bool = False) -> Array:
        """`X.T @ block`; `squared` squares each entry of X first."""
        if (columns := self.by_columns(pool)) is not None:
            return columns.product(block, pool, squared=squared)
        return self._by_stripes(
            lambda rows, out: self._add_transposed(rows, block[rows], out, squared),
            block,
            self._work(block, squared),
            pool,
        )

    def _by_stripes(
        self, add: Callable[[slice, Array], None], block: Array, work: int, pool: ThreadPool
    ) -> Array:
        (n_rows, n_columns), width = self.shape, block.shape[1]
        count = n_pieces(self._cost_ns(work))
        # Each stripe pays for a buffer. Two are worth more than that, since they let threads in.
        buffer = max(n_columns * width, 1)
        affordable = max(self.values.size // (32 * buffer), 1 + (self.values.size > 8 * buffer))
        n_stripes = 1 << min(count, _MOST_STRIPES, affordable).bit_length() - 1
        stripes = self._cut(slice(0, n_rows), n_stripes)
        buffers = np.zeros((max(len(stripes), 1), n_columns, width), block.dtype)
        runs = [self._cut(stripe, -(-count // len(stripes))) for stripe in stripes]
        pool.map_runs(add, runs, list(buffers))
        return np.add.reduce(buffers, axis=0) if len(buffers) > 1 else buffers[0]

    def row_sums(self, pool: ThreadPool, *, squared: bool = False) -> Array:
        return self.product(np.ones((self.shape[1], 1)), pool, squared=squared)[:, 0]

    def column_sums(self, weights: Array, pool: ThreadPool, *, squared: bool = False) -> Array:
        block = np.ascontiguousarray(weights[:, None], np.float64)
        return self.transposed_product(block, pool, squared=squared)[:, 0]

    def row_sums_of(self, function: Callable[[Array], Array], pool: ThreadPool) -> Array:
        """Sum `function` of the entries along each row. It must give 0 for 0."""
        return self.with_values(function(self.values)).row_sums(pool)


def _converted(values: Array, like: Array, squared: bool) -> Array:
    if squared:
        return np.square(values, dtype=like.dtype)
    return values.astype(like.dtype, copy=False)


@dataclass
class SparseMatrix(Matrix):
    """CSR with checked indices, in any order within a row. `indptr` is int64."""

    indptr: Array
    indices: Array
    values: Array
    shape: tuple[int, int]
    _cuts: dict[tuple[int, int, int], list[slice]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, X: sparse.csr_array) -> Self:
        """Wrap what SciPy made from checked input."""
        return cls(X.indptr.astype(np.int64), X.indices, X.data, X.shape)

    def with_values(self, values: Array) -> Self:
        return cast(Self, SparseMatrix(self.indptr, self.indices, values, self.shape))

    def take(self, *, rows: Array | slice | None = None, columns: Array | None = None) -> Matrix:
        if not isinstance(rows, slice):
            return super().take(rows=rows, columns=columns)
        indptr = self.indptr[rows.start : rows.stop + 1]
        span, shape = slice(indptr[0], indptr[-1]), (len(indptr) - 1, self.shape[1])
        part = SparseMatrix(indptr - indptr[0], self.indices[span], self.values[span], shape)
        return part if columns is None else part.take(columns=columns)

    def row_sums(self, pool: ThreadPool, *, squared: bool = False) -> Array:
        out = np.empty(self.shape[0])

        def add(rows: slice) -> None:
            csr_math.row_sums(
                self.indptr[rows.start : rows.stop + 1], self.values, squared, out[rows]
            )

        pool.map(add, self.pieces())
        return out

    def column_sums(self, weights: Array, pool: ThreadPool, *, squared: bool = False) -> Array:
        weights = np.ascontiguousarray(weights, np.float64)

        def add(rows: slice, out: Array) -> None:
            indptr = self.indptr[rows.start : rows.stop + 1]
            csr_math.column_sums(
                indptr, self.indices, self.values, weights[rows], squared, out[:, 0]
            )

        return self._by_stripes(add, weights[:, None], 4, pool)[:, 0]

    def class_sums(self, classes: Array, weights: Array, n_classes: int) -> Array:
        """The weighted sum of each class's rows, (columns, classes), in the weights' type."""
        out = np.zeros((self.shape[1], n_classes), weights.dtype)
        for rows in self._cut(slice(0, self.shape[0]), n_pieces(self._cost_ns(20), 1)):
            indptr = self.indptr[rows.start : rows.stop + 1]
            csr_math.class_sums(
                indptr, self.indices, self.values, classes[rows], weights[rows], out
            )
        return out

    def unwrap(self) -> sparse.csr_array:
        # Matching index types keep SciPy from copying the indices.
        fits = self.indices.size <= np.iinfo(self.indices.dtype).max
        indptr = self.indptr.astype(self.indices.dtype) if fits else self.indptr
        return sparse.csr_array((self.values, self.indices, indptr), shape=self.shape)

    def dense(self) -> Array:
        return self.unwrap().toarray().astype(np.float64, copy=False)

    def sampled_product(self, left: Array, right: Array) -> Array:
        out = np.empty(self.values.size)
        for rows in self.pieces(width=20 * left.shape[1]):
            indptr = self.indptr[rows.start : rows.stop + 1]
            span = slice(indptr[0], indptr[-1])
            each = left[rows].repeat(np.diff(indptr), axis=0)
            out[span] = np.einsum("el,el->e", each, right[self.indices[span]])
        return out

    def locate(self, position: int) -> tuple[int, int]:
        return int(np.searchsorted(self.indptr, position, "right")) - 1, int(self.indices[position])

    def _cost_ns(self, width: int) -> float:
        return (self.values.size + 6 * self.shape[0]) * (0.7 + 0.1 * width)

    def _cut(self, rows: slice, count: int) -> list[slice]:
        if count == 1:
            return slices([rows.start, rows.stop])
        key = (rows.start, rows.stop, count)
        if key not in self._cuts:
            work = self.indptr[rows.start : rows.stop + 1] + 6 * np.arange(
                rows.stop - rows.start + 1
            )
            inner = np.searchsorted(work, np.linspace(work[0], work[-1], count + 1)[1:-1])
            self._cuts[key] = slices([rows.start, *(rows.start + inner).tolist(), rows.stop])
        return self._cuts[key]

    def _product_pieces(self, width: int, pool: ThreadPool) -> list[slice]:
        # A row's sums do not depend on its piece, so few threads can have few pieces.
        return self._cut(slice(0, self.shape[0]), n_pieces(self._cost_ns(width), 4 * pool.size))

    def _entries(self, rows: slice, like: Array, squared: bool) -> tuple[Array, Array, Array]:
        indptr = self.indptr[rows.start : rows.stop + 1]
        span = slice(indptr[0], indptr[-1])
        return indptr, self.indices[span], _converted(self.values[span], like, squared)

    def _multiply(
        self,
        rows: slice,
        block: Array,
        out: Array,
        add: bool,
        outer: tuple[Array, Array] | None,
        squared: bool,
    ) -> None:
        scale, offset = outer or (None, None)
        csr_math.product(*self._entries(rows, block, squared), block, out, add, scale, offset)

    def _add_transposed(self, rows: slice, block: Array, out: Array, squared: bool) -> None:
        csr_math.transposed_product(*self._entries(rows, block, squared), block, out)


class DenseMatrix(Matrix):
    """Multiplied by single-threaded BLAS, a fixed piece at a time."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.shape = (values.shape[0], values.shape[1])

    def with_values(self, values: Array) -> Self:
        return type(self)(values)

    def unwrap(self) -> Array:
        return self.values

    def dense(self) -> Array:
        return self.values.astype(np.float64, copy=False)

    def sampled_product(self, left: Array, right: Array) -> Array:
        return left @ right.T

    def locate(self, position: int) -> tuple[int, int]:
        return divmod(position, self.shape[1])

    def _cost_ns(self, width: int) -> float:
        return self.values.size * (0.3 + 0.03 * width)

    def _cut(self, rows: slice, count: int) -> list[slice]:
        n = rows.stop - rows.start
        return slices([rows.start + n * k // count for k in range(count + 1)])

    def by_columns(self, pool: ThreadPool) -> Matrix | None:
        return DenseMatrix(self.values.T) if self.shape[1] > self.shape[0] else None

    def _multiply(
        self,
        rows: slice,
        block: Array,
        out: Array,
        add: bool,
        outer: tuple[Array, Array] | None,
        squared: bool,
    ) -> None:
        values = _converted(self.values[rows], block, squared)
        # Overflow in a trial step is the solver's to handle, as it is for sparse data.
        with np.errstate(over="ignore", invalid="ignore"):
            if add:
                out += values @ block
            else:
                np.matmul(values, block, out=out)
        if outer:
            csr_math.add_outer(out, *outer)

    def _add_transposed(self, rows: slice, block: Array, out: Array, squared: bool) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            out += _converted(self.values[rows], block, squared).T @ block
