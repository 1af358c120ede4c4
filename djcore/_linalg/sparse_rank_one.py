"""Sparse rows less a multiple of a dense one, for each component of a mixture."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array, ThreadPool, csr_math, passes
from .layout import ColumnGroups, arrange
from .lazy_matrix import PIECE, LazyMatrix, add_dense_gram, fixed_slices
from .matrix import Matrix, SparseMatrix

# A component whose posterior is below this share of the row's largest is lost in rounding.
_NEGLIGIBLE = 1e-20
_GRAM_ROWS = 64


class _Component(NamedTuple):
    """The rows that a component counts for: weight * (matrix - outer(exposure, mean)) * scale."""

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

    def unscaled_product(self, block: Array, pool: ThreadPool) -> Array:
        outer = self.row_total, -passes.column_sums(block, self.mean, pool)
        return self.matrix.product(block, pool, outer=outer) * self.weight[:, None]

    def unscaled_transposed_product(self, block: Array, pool: ThreadPool) -> Array:
        block = block[self.rows] * self.weight[:, None]
        out = self.matrix.transposed_product(block, pool)
        csr_math.add_outer(out, self.mean, -self.row_total @ block)
        return out

    def along_mean(self, pool: ThreadPool) -> tuple[Array, float]:
        """The scaled mean's inner products with the scaled matrix, and with itself."""
        direction = self.mean * self.scale**2
        return self.matrix.product(direction[:, None], pool)[:, 0], float(direction @ self.mean)


@dataclass
class SparseMinusRankOne(LazyMatrix):
    """For each component l in turn: `weight[:, l] * (X - outer(exposure[:, l], mean[l])) *
    scale[l]`. A NaN in X stands for a difference of zero."""

    matrix: SparseMatrix
    weight: Array
    row_total: Array
    mean: Array
    scale: Array
    _subsets: dict[int, tuple[Array, SparseMatrix]] = field(
        default_factory=dict, init=False, repr=False
    )

    @classmethod
    def of(cls, X: SparseMatrix) -> SparseMinusRankOne:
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

    def shares(self) -> Array:
        """Each weight's size beside the largest in its row."""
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
            for j, counts in enumerate((self.shares() > _NEGLIGIBLE).T):
                # Copying few rows pays. Copying many, for each component, takes too much memory.
                if 4 * counts.sum() < len(counts):
                    rows = np.flatnonzero(counts)
                    self._subsets[j] = rows, SparseMatrix.of(self.matrix.unwrap()[rows])
                else:
                    self._subsets[j] = np.arange(len(counts)), self.matrix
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

    def fill(self, out: Array, pool: ThreadPool) -> None:
        def run(rows: slice) -> None:
            out[rows] = 0
            for columns, c in self.take(np.arange(rows.start, rows.stop))._components():
                out[rows][c.rows, columns] = c.dense()

        pool.map(run, fixed_slices(len(out), PIECE // self.mean.shape[1]))

    def product(self, block: Array, pool: ThreadPool) -> Array:
        out = np.zeros((self.shape[0], block.shape[1]))
        for columns, c in self._components():
            out[c.rows] += c.unscaled_product(block[columns] * c.scale[:, None], pool)
        return out

    def transposed_product(self, block: Array, pool: ThreadPool) -> Array:
        out = np.zeros((self.shape[1], block.shape[1]))
        for columns, c in self._components():
            np.multiply(c.unscaled_transposed_product(block, pool), c.scale[:, None], out[columns])
        return out

    def _pairs(self, other: SparseMinusRankOne) -> Iterator[tuple[_Component, _Component]]:
        for k in range(len(self.mean)):
            ours = self._component(k)
            theirs = ours if other is self else other._component(k)
            if len(ours.rows) and len(theirs.rows):
                yield ours, theirs

    def gram_product(self, other: SparseMinusRankOne, block: Array, pool: ThreadPool) -> Array:
        # A component at a time, since the table between the two products is large.
        out = np.zeros((self.shape[0], block.shape[1]))
        for ours, theirs in self._pairs(other):
            table = theirs.unscaled_transposed_product(block, pool)
            table *= (ours.scale * theirs.scale)[:, None]
            out[ours.rows] += ours.unscaled_product(table, pool)
        return out

    def own_gram(self, pool: ThreadPool) -> Callable[[Array], Array]:
        if self._has_missing:
            return super().own_gram(pool)
        # Merging leaves out the columns that a component's rows lack, which in text is most.
        arranged: dict[int, tuple[Matrix, ColumnGroups]] = {}
        terms = []
        for _, c in self._components():
            if id(c.matrix) not in arranged:
                arranged[id(c.matrix)] = arrange(c.matrix, pool)
            X, groups = arranged[id(c.matrix)]
            squares = np.bincount(groups.group_of, c.scale**2) / groups.group_sizes**2
            along, length = c.along_mean(pool)
            left = np.column_stack([c.row_total, along])
            right = np.vstack([c.row_total * length - along, -c.row_total])
            terms.append((c.rows, c.weight[:, None], X, squares[:, None], left, right))
        self._subsets.clear()

        def multiply(block: Array) -> Array:
            out = np.zeros_like(block)
            for rows, weight, X, squares, left, right in terms:
                own = block[rows] * weight
                table = X.transposed_product(own, pool)
                table *= squares
                out[rows] += weight * X.product(table, pool, out=left @ (right @ own), add=True)
            return out

        return multiply

    def add_gram(self, other: SparseMinusRankOne, out: Array, pool: ThreadPool) -> None:
        for ours, theirs in self._pairs(other):
            _add_sparse_gram(ours, theirs, out, pool)

    def squared_norms(self, pool: ThreadPool) -> Array:
        out = np.zeros(self.shape[0])
        for _, c in self._components():
            own = c.matrix.product(c.scale[:, None] ** 2, pool, squared=True)[:, 0]
            along, length = c.along_mean(pool)
            own += c.row_total * (c.row_total * length - 2 * along)
            out[c.rows] += c.weight**2 * np.maximum(own, 0)
        return out


def _add_sparse_gram(a: _Component, b: _Component, out: Array, pool: ThreadPool) -> None:
    whole = (len(a.rows), len(b.rows)) == out.shape
    if whole and 10 * a.matrix.values.size > np.prod(a.matrix.shape, dtype=float):
        add_dense_gram(a.dense(), b.dense(), out, pool)
        return
    (along_a, length), (along_b, _) = a.along_mean(pool), b.along_mean(pool)
    left = np.column_stack([a.row_total, along_a])
    right = np.vstack([b.row_total * length - along_b, -b.row_total])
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
            X.product(rows.T.toarray(order="C"), ThreadPool(), out=gram, add=True)
        gram *= np.outer(a.weight, b.weight[columns])
        out[(slice(None), columns) if whole else np.ix_(a.rows, b.rows[columns])] += gram

    pool.map(run, fixed_slices(len(b.rows), _GRAM_ROWS))
