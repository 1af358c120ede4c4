"""Sparse rows less a multiple of a dense one, for each component of a mixture."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array, csr_math, parallel_map, passes
from .layout import ColumnGroups, arrange
from .lazy_matrix import CHUNK_ENTRIES, LazyMatrix, add_dense_gram, fixed_slices
from .matrix import Matrix, SparseMatrix

# A component whose posterior is below this fraction of the row's largest is lost in rounding.
_NEGLIGIBLE = 1e-20
_GRAM_ROWS = 64


class _Component(NamedTuple):
    """A component's non-negligible rows: weight * (matrix - outer(row_total, mean)) * scale."""

    rows: Array
    matrix: SparseMatrix
    weight: Array
    row_total: Array
    mean: Array
    scale: Array

    def dense(self) -> Array:
        values = self.matrix.dense()
        csr_math.add_outer(values, -self.row_total, self.mean)
        values *= self.scale
        values *= self.weight[:, None]
        return values

    def unscaled_product(self, B: Array) -> Array:
        outer = self.row_total, -passes.column_sums(B, self.mean)
        return self.matrix.product(B, outer=outer) * self.weight[:, None]

    def unscaled_transposed_product(self, B: Array) -> Array:
        B = B[self.rows] * self.weight[:, None]
        out = self.matrix.transposed_product(B)
        csr_math.add_outer(out, self.mean, -self.row_total @ B)
        return out

    def mean_products(self) -> tuple[Array, float]:
        """The scaled mean's inner products with the scaled matrix, and with itself."""
        direction = self.mean * self.scale**2
        return self.matrix.product(direction[:, None])[:, 0], float(direction @ self.mean)


@dataclass
class SparseMinusRankOne(LazyMatrix):
    """One block of columns for each component l, where a NaN in X stands for a difference of 0:

    weight[:, l] * (X - outer(row_total[:, l], mean[l])) * scale[l]
    """

    matrix: SparseMatrix  # (n_rows, width)
    weight: Array  # (n_rows, n_components)
    row_total: Array  # broadcast to weight's shape
    mean: Array  # (n_components, width)
    scale: Array  # broadcast to mean's shape
    _subsets: dict[int, tuple[Array, SparseMatrix]] = field(
        default_factory=dict, init=False, repr=False
    )

    @classmethod
    def of(cls, X: SparseMatrix) -> SparseMinusRankOne:
        """X itself, as one component."""
        ones, zeros = np.ones((X.shape[0], 1)), np.zeros((1, X.shape[1]))
        return cls(X, ones, ones, zeros, zeros + 1)

    def __post_init__(self) -> None:
        self.matrix = self.matrix.with_values(self.matrix.values.astype(np.float64, copy=False))
        self.row_total = np.broadcast_to(self.row_total, self.weight.shape)
        self.scale = np.broadcast_to(self.scale, self.mean.shape)
        self._has_missing = bool(np.isnan(self.matrix.values).any())

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.weight), self.mean.size

    def relative_weights(self) -> Array:
        """|weight| over the largest in its row, (n_rows, n_components)."""
        sizes = np.abs(self.weight)
        return sizes / np.maximum(sizes.max(axis=1, keepdims=True), 1e-300)

    def take(self, rows: Array) -> SparseMinusRankOne:
        X = SparseMatrix.of(self.matrix.unwrap()[rows])
        return SparseMinusRankOne(X, self.weight[rows], self.row_total[rows], self.mean, self.scale)

    def scaled(self, rows: Array | None = None, columns: Array | None = None) -> SparseMinusRankOne:
        weight = self.weight if rows is None else self.weight * rows[:, None]
        scale = self.scale if columns is None else self.scale * columns.reshape(self.mean.shape)
        return replace(self, weight=weight, scale=scale)

    def _component(self, k: int) -> _Component:
        if not self._subsets:
            for j, is_active in enumerate((self.relative_weights() > _NEGLIGIBLE).T):
                # Copying few rows is quicker. Many, for each component, take too much memory.
                if 4 * is_active.sum() < len(is_active):
                    rows = np.flatnonzero(is_active)
                    self._subsets[j] = rows, SparseMatrix.of(self.matrix.unwrap()[rows])
                else:
                    self._subsets[j] = np.arange(len(is_active)), self.matrix
        (rows, X), mean = self._subsets[k], self.mean[k]
        row_total = self.row_total[rows, k].astype(np.float64, copy=False)
        if self._has_missing:
            expected = row_total.repeat(np.diff(X.indptr)) * mean[X.indices]
            X = X.with_values(np.where(np.isnan(X.values), expected, X.values))
        return _Component(rows, X, self.weight[rows, k], row_total, mean, self.scale[k])

    def _components(self) -> Iterator[tuple[slice, _Component]]:
        width = self.mean.shape[1]
        for k in range(len(self.mean)):
            if len((component := self._component(k)).rows):
                yield slice(k * width, (k + 1) * width), component

    def fill(self, out: Array) -> None:
        def run(rows: slice) -> None:
            out[rows] = 0
            for columns, c in self.take(np.arange(rows.start, rows.stop))._components():
                out[rows][c.rows, columns] = c.dense()

        parallel_map(run, fixed_slices(len(out), CHUNK_ENTRIES // self.mean.shape[1]))

    def product(self, B: Array) -> Array:
        out = np.zeros((self.shape[0], B.shape[1]))
        for columns, c in self._components():
            out[c.rows] += c.unscaled_product(B[columns] * c.scale[:, None])
        return out

    def transposed_product(self, B: Array) -> Array:
        out = np.zeros((self.shape[1], B.shape[1]))
        for columns, c in self._components():
            np.multiply(c.unscaled_transposed_product(B), c.scale[:, None], out[columns])
        return out

    def _pairs(self, other: SparseMinusRankOne) -> Iterator[tuple[_Component, _Component]]:
        for k in range(len(self.mean)):
            a = self._component(k)
            b = a if other is self else other._component(k)
            if len(a.rows) and len(b.rows):
                yield a, b

    def gram_product(self, other: SparseMinusRankOne, B: Array) -> Array:
        # A component at a time, since the table between the two products is large.
        out = np.zeros((self.shape[0], B.shape[1]))
        for a, b in self._pairs(other):
            table = b.unscaled_transposed_product(B)
            table *= (a.scale * b.scale)[:, None]
            out[a.rows] += a.unscaled_product(table)
        return out

    def gram_operator(self) -> Callable[[Array], Array]:
        if self._has_missing:
            return super().gram_operator()
        # Merging leaves out the columns that a component's rows lack, which in text is most.
        arranged: dict[int, tuple[Matrix, ColumnGroups]] = {}
        terms = []
        for _, c in self._components():
            if id(c.matrix) not in arranged:
                arranged[id(c.matrix)] = arrange(c.matrix)
            X, groups = arranged[id(c.matrix)]
            squares = np.bincount(groups.group_of, c.scale**2) / groups.group_sizes**2
            left, right = _mean_terms(c, c)
            terms.append((c.rows, c.weight[:, None], X, squares[:, None], left, right))
        self._subsets.clear()

        def multiply(B: Array) -> Array:
            out = np.zeros_like(B)
            for rows, weight, X, squares, left, right in terms:
                R = B[rows] * weight
                table = X.transposed_product(R)
                table *= squares
                out[rows] += weight * X.product(table, out=left @ (right @ R), add=True)
            return out

        return multiply

    def add_gram(self, other: SparseMinusRankOne, out: Array) -> None:
        for a, b in self._pairs(other):
            _add_sparse_gram(a, b, out)

    def squared_norms(self) -> Array:
        out = np.zeros(self.shape[0])
        for _, c in self._components():
            norms = c.matrix.product(c.scale[:, None] ** 2, squared=True)[:, 0]
            with_mean, mean_norm2 = c.mean_products()
            norms += c.row_total * (c.row_total * mean_norm2 - 2 * with_mean)
            out[c.rows] += c.weight**2 * np.maximum(norms, 0)
        return out


def _mean_terms(a: _Component, b: _Component) -> tuple[Array, Array]:
    """(n_a, 2) and (2, n_b), whose product is what the mean adds to the unweighted Gram matrix."""
    a_mean, mean_norm2 = a.mean_products()
    b_mean = a_mean if b is a else b.mean_products()[0]
    left = np.column_stack([a.row_total, a_mean])
    return left, np.vstack([b.row_total * mean_norm2 - b_mean, -b.row_total])


def _add_sparse_gram(a: _Component, b: _Component, out: Array) -> None:
    is_all_rows = (len(a.rows), len(b.rows)) == out.shape
    if is_all_rows and 10 * a.matrix.values.size > np.prod(a.matrix.shape, dtype=float):
        add_dense_gram(a.dense(), b.dense(), out)
        return
    left, right = _mean_terms(a, b)
    # A few rows of one side at a time are made dense, over only the columns that both use.
    used = np.zeros((2, len(a.mean)), bool)
    used[0, a.matrix.indices] = used[1, b.matrix.indices] = True
    common = np.flatnonzero(used.all(axis=0))
    X, Y = a.matrix.take(columns=common), b.matrix.take(columns=common).unwrap()
    squares = b.scale[common] ** 2

    def run(columns: slice) -> None:
        gram = left @ right[:, columns]
        if len(common):
            rows: Any = Y[columns]
            rows.data = rows.data * squares[rows.indices]
            X.product(rows.T.toarray(order="C"), out=gram, add=True)
        gram *= np.outer(a.weight, b.weight[columns])
        out[(slice(None), columns) if is_all_rows else np.ix_(a.rows, b.rows[columns])] += gram

    parallel_map(run, fixed_slices(len(b.rows), _GRAM_ROWS))
