"""A data matrix behind the two products that training needs, however it is stored.

A product is computed in the precision of its dense operand. Where the matrix has another, it
is converted a chunk of rows at a time, never as a whole.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, TypeAlias, cast

import numpy as np

from .._kernels import (
    Array,
    csr_math,
    current_pool,
    n_chunks,
    parallel_map,
    parallel_partitions,
    slices,
)
from .._lazy import issparse, sparse
from .._limits import check_memory

# A transposed product sums into at most this many buffers, which bounds its memory and threads.
_MAX_BUFFERS = 16

#: The two vectors of an outer product, (n_rows,) and (width,).
_Outer: TypeAlias = tuple[Array, Array] | None


class Matrix(ABC):
    """X, (n_rows, n_columns). `values` is the array itself, or the stored entries of CSR."""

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
        """left (n_rows, k) @ right (n_columns, k).T at the stored entries, shaped as `values`."""

    @abstractmethod
    def locate(self, position: int) -> tuple[int, int]:
        """The row and column of `values.flat[position]`."""

    @abstractmethod
    def _cost_ns(self, width: int) -> float: ...

    @abstractmethod
    def _split(self, rows: slice, count: int) -> list[slice]:
        """At most `count` chunks of about equal work."""

    @abstractmethod
    def _multiply(
        self, rows: slice, B: Array, out: Array, add: bool, outer: _Outer, squared: bool
    ) -> None: ...

    @abstractmethod
    def _add_transposed(self, rows: slice, R: Array, out: Array, squared: bool) -> None: ...

    def fast_transpose(self) -> Matrix | None:
        """X.T, if its `product` is faster than a transposed product that sums over rows."""
        return None

    def take(self, *, rows: Array | slice | None = None, columns: Array | None = None) -> Matrix:
        """X[rows][:, columns]. A slice of rows needs a start and a stop, and gives a view."""
        part = self.unwrap() if rows is None else self.unwrap()[rows]
        part = part if columns is None else part[:, columns]
        return SparseMatrix.of(part) if issparse(part) else DenseMatrix(part)

    def _effective_width(self, B: Array, squared: bool) -> int:
        """The width to size chunks by. Converted chunks are shorter, since each is a copy."""
        return B.shape[1] + (100 if squared or B.dtype != self.values.dtype else 0)

    def row_chunks(self, width: int = 1) -> list[slice]:
        """Ranges of rows for threads, sized for a product with `width` columns."""
        return self._split(slice(0, self.shape[0]), n_chunks(self._cost_ns(width)))

    def _product_chunks(self, width: int) -> list[slice]:
        return self.row_chunks(width)

    def product(
        self,
        B: Array,
        *,
        out: Array | None = None,
        add: bool = False,
        outer: _Outer = None,
        squared: bool = False,
    ) -> Array:
        """X @ B (n_columns, width) + np.outer(*outer), (n_rows, width).

        It is written to `out`, or with `add` added to it. `squared` squares X's entries first.
        """
        result = np.empty((self.shape[0], B.shape[1]), B.dtype) if out is None else out

        def multiply(rows: slice) -> None:
            self._multiply(
                rows, B, result[rows], add, outer and (outer[0][rows], outer[1]), squared
            )

        width = self._effective_width(B, squared)
        converts = width > B.shape[1]
        parallel_map(multiply, self.row_chunks(width) if converts else self._product_chunks(width))
        return result

    def transposed_product(self, R: Array, *, squared: bool = False) -> Array:
        """X.T @ R (n_rows, width), (n_columns, width). `squared` squares X's entries first."""
        if (transpose := self.fast_transpose()) is not None:
            return transpose.product(R, squared=squared)

        def add(rows: slice, out: Array) -> None:
            self._add_transposed(rows, R[rows], out, squared)

        return self._sum_over_rows(add, R, self._effective_width(R, squared))

    def _sum_over_rows(
        self, add: Callable[[slice, Array], None], R: Array, cost_width: int
    ) -> Array:
        """Call `add(rows, buffer)` for each chunk, and sum the buffers, (n_columns, R's width)."""
        (n_rows, n_columns), width = self.shape, R.shape[1]
        count = n_chunks(self._cost_ns(cost_width))
        # A buffer must be small beside the matrix. The second may be larger, as it allows threads.
        size = max(n_columns * width, 1)
        max_by_size = max(self.values.size // (32 * size), 1 + (self.values.size > 8 * size))
        n_buffers = 1 << min(count, _MAX_BUFFERS, max_by_size).bit_length() - 1
        partitions = self._split(slice(0, n_rows), n_buffers)
        buffers = np.zeros((max(len(partitions), 1), n_columns, width), R.dtype)
        chunks = [self._split(rows, -(-count // len(partitions))) for rows in partitions]
        parallel_partitions(add, chunks, list(buffers))
        return np.add.reduce(buffers, axis=0) if len(buffers) > 1 else buffers[0]

    def row_sums(self, *, squared: bool = False) -> Array:
        """The sum of each row's entries, or of their squares, (n_rows,) in float64."""
        return self.product(np.ones((self.shape[1], 1)), squared=squared)[:, 0]

    @cached_property
    def squared_norms(self) -> Array:
        """Of the rows, (n_rows,) in float64. The values must not change after it is first read."""
        return self.row_sums(squared=True)

    def column_sums(self, weights: Array, *, squared: bool = False) -> Array:
        """weights (n_rows,) @ X, or @ X**2, (n_columns,) in float64."""
        R = np.ascontiguousarray(weights[:, None], np.float64)
        return self.transposed_product(R, squared=squared)[:, 0]

    def row_sums_of(self, function: Callable[[Array], Array]) -> Array:
        """The row sums of an elementwise function, (n_rows,). It must give 0 for 0."""
        return self.with_values(function(self.values)).row_sums()


def _converted(values: Array, like: Array, squared: bool) -> Array:
    return np.square(values, dtype=like.dtype) if squared else values.astype(like.dtype, copy=False)


@dataclass
class SparseMatrix(Matrix):
    """CSR with checked indices, in any order within a row. `indptr` is int64."""

    indptr: Array
    indices: Array
    values: Array
    shape: tuple[int, int]
    _splits: dict[tuple[int, int, int], list[slice]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, X: sparse.csr_array) -> Self:
        """Wrap what SciPy made from checked input."""
        return cls(X.indptr.astype(np.int64), X.indices, X.data, X.shape)

    def indptr_of(self, rows: slice) -> Array:
        """The (len(rows) + 1,) offsets of these rows in `indices` and `values`."""
        return self.indptr[rows.start : rows.stop + 1]

    def span_of(self, rows: slice) -> slice:
        """The part of `indices` and `values` that holds these rows."""
        return slice(self.indptr[rows.start], self.indptr[min(rows.stop, self.shape[0])])

    def with_values(self, values: Array) -> Self:
        return cast(Self, SparseMatrix(self.indptr, self.indices, values, self.shape))

    def take(
        self, *, rows: Array | slice | None = None, columns: Array | None = None
    ) -> SparseMatrix:
        if not isinstance(rows, slice):
            return cast(SparseMatrix, super().take(rows=rows, columns=columns))
        indptr, span = self.indptr_of(rows), self.span_of(rows)
        shape = len(indptr) - 1, self.shape[1]
        part = SparseMatrix(indptr - indptr[0], self.indices[span], self.values[span], shape)
        return part if columns is None else part.take(columns=columns)

    def row_sums(self, *, squared: bool = False) -> Array:
        out = np.empty(self.shape[0])

        def add(rows: slice) -> None:
            csr_math.row_sums(self.indptr_of(rows), self.values, squared, out[rows])

        parallel_map(add, self.row_chunks())
        return out

    def column_sums(self, weights: Array, *, squared: bool = False) -> Array:
        weights = np.ascontiguousarray(weights, np.float64)

        def add(rows: slice, out: Array) -> None:
            csr = self.indptr_of(rows), self.indices, self.values
            csr_math.column_sums(*csr, weights[rows], squared, out[:, 0])

        return self._sum_over_rows(add, weights[:, None], 4)[:, 0]

    def class_sums(self, classes: Array, weights: Array, n_classes: int) -> Array:
        """The weighted sum of each class's rows, (n_columns, n_classes), in the weights' dtype."""
        out = np.zeros((self.shape[1], n_classes), weights.dtype)
        for rows in self._split(slice(0, self.shape[0]), n_chunks(self._cost_ns(20), 1)):
            csr = self.indptr_of(rows), self.indices, self.values
            csr_math.class_sums(*csr, classes[rows], weights[rows], out)
        return out

    def unwrap(self) -> sparse.csr_array:
        # Matching index types keep SciPy from copying the indices.
        fits = self.indices.size <= np.iinfo(self.indices.dtype).max
        indptr = self.indptr.astype(self.indices.dtype) if fits else self.indptr
        return sparse.csr_array((self.values, self.indices, indptr), shape=self.shape)

    def row_nonzeros(self) -> Array:
        """Each row's number of entries, without the zeros that are stored."""
        zeros = np.flatnonzero(self.values == 0) if not self.values.all() else self.indptr[:0]
        return np.diff(self.indptr - np.searchsorted(zeros, self.indptr))

    def dense(self) -> Array:
        check_memory(
            8 * self.shape[0] * self.shape[1],
            f"A dense copy of {self.shape[0]:,} sparse rows of {self.shape[1]:,} columns",
            "Multinomial, Bernoulli and Poisson sources need none",
        )
        return self.unwrap().toarray().astype(np.float64, copy=False)

    def sampled_product(self, left: Array, right: Array) -> Array:
        out = np.empty(self.values.size)
        for rows in self.row_chunks(width=20 * left.shape[1]):
            span = self.span_of(rows)
            repeated = left[rows].repeat(np.diff(self.indptr_of(rows)), axis=0)
            out[span] = np.einsum("el,el->e", repeated, right[self.indices[span]])
        return out

    def locate(self, position: int) -> tuple[int, int]:
        return int(np.searchsorted(self.indptr, position, "right")) - 1, int(self.indices[position])

    def _cost_ns(self, width: int) -> float:
        return (self.values.size + 6 * self.shape[0]) * (0.7 + 0.1 * width)

    def _split(self, rows: slice, count: int) -> list[slice]:
        if count == 1:
            return slices([rows.start, rows.stop])
        key = (rows.start, rows.stop, count)
        if key not in self._splits:
            work = self.indptr_of(rows) + 6 * np.arange(rows.stop - rows.start + 1)
            inner = np.searchsorted(work, np.linspace(work[0], work[-1], count + 1)[1:-1])
            self._splits[key] = slices([rows.start, *(rows.start + inner).tolist(), rows.stop])
        return self._splits[key]

    def _product_chunks(self, width: int) -> list[slice]:
        # A row's bits do not depend on its chunk, so few threads can have few chunks.
        return self._split(
            slice(0, self.shape[0]), n_chunks(self._cost_ns(width), 4 * current_pool().size)
        )

    def _entries(self, rows: slice, like: Array, squared: bool) -> tuple[Array, Array, Array]:
        indptr, span = self.indptr_of(rows), self.span_of(rows)
        return indptr, self.indices[span], _converted(self.values[span], like, squared)

    def _multiply(
        self, rows: slice, B: Array, out: Array, add: bool, outer: _Outer, squared: bool
    ) -> None:
        scale, offset = outer or (None, None)
        csr_math.product(*self._entries(rows, B, squared), B, out, add, scale, offset)

    def _add_transposed(self, rows: slice, R: Array, out: Array, squared: bool) -> None:
        csr_math.transposed_product(*self._entries(rows, R, squared), R, out)


class DenseMatrix(Matrix):
    """A 2-D array. Single-threaded BLAS multiplies it, in chunks that depend on its size alone."""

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

    def _split(self, rows: slice, count: int) -> list[slice]:
        n = rows.stop - rows.start
        return slices([rows.start + n * k // count for k in range(count + 1)])

    def fast_transpose(self) -> Matrix | None:
        return DenseMatrix(self.values.T) if self.shape[1] > self.shape[0] else None

    def _multiply(
        self, rows: slice, B: Array, out: Array, add: bool, outer: _Outer, squared: bool
    ) -> None:
        values = _converted(self.values[rows], B, squared)
        # Overflow in a trial step is the solver's to handle, as it is for sparse data.
        with np.errstate(over="ignore", invalid="ignore"):
            if add:
                out += values @ B
            else:
                np.matmul(values, B, out=out)
        if outer:
            csr_math.add_outer(out, *outer)

    def _add_transposed(self, rows: slice, R: Array, out: Array, squared: bool) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            out += _converted(self.values[rows], R, squared).T @ R
