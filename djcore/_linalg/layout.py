"""Lays a matrix out for the many products of a fit.

Identical columns have identical parameters at the optimum, so they are merged into one. In
text that is over half the vocabulary: the words of one document alone, and unused columns.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._kernels import Array, ThreadPool, csr_math, csr_structure, split
from .matrix import DenseMatrix, Matrix, SparseMatrix

# Above this share of non-zeros BLAS is faster than the sparse products.
_DENSEST_SPARSE = 0.3
_SMALL_DENSE = 1 << 14
# A large matrix with this many entries a column is used in place, and never copied.
_LARGE = 1 << 22
_TALL = 64
# From this width, the columns that no row has are set aside before anything else is done.
_VAST = 1 << 18


@dataclass(frozen=True)
class ColumnGroups:
    """Which merged column each of the data's belongs to."""

    group_of: Array
    representatives: Array
    group_sizes: Array

    @classmethod
    def singletons(cls, n_columns: int) -> ColumnGroups:
        each = np.arange(n_columns, dtype=np.int32)
        return cls(each, each, np.ones(n_columns))

    @classmethod
    def of_used(cls, used: Array) -> ColumnGroups:
        """The used columns in order, and then one group of all the rest, if they are most."""
        kept = np.flatnonzero(used)
        if 2 * len(kept) > len(used):
            return cls.singletons(len(used))
        group_of = np.full(len(used), len(kept), np.int32)
        group_of[kept] = np.arange(len(kept))
        group_sizes = np.append(np.ones(len(kept)), len(used) - len(kept))
        return cls(group_of, np.append(kept, used.argmin()), group_sizes)

    @property
    def merges(self) -> bool:
        return self.group_of is not self.representatives

    def then(self, later: ColumnGroups) -> ColumnGroups:
        """These groups, merged further."""
        if not (self.merges and later.merges):
            return later if later.merges else self
        return ColumnGroups(
            self.expand(later.group_of),
            self.representatives[later.representatives],
            np.bincount(later.group_of, self.group_sizes),
        )

    def expand(self, table: Array) -> Array:
        """A row for each of the data's columns, from a row for each merged one."""
        if not self.merges:
            return table
        # `take` is the faster, but first widens the indices.
        small = table.size < len(self.group_of)
        return table[self.group_of] if small else table.take(self.group_of, axis=0)

    def merge(self, X: Matrix, pool: ThreadPool) -> Matrix:
        """Rows in terms of the merged columns. Entries of one group stay apart, and so add."""
        if not self.merges:
            return X
        X = as_sparse(X, pool)
        shape = (X.shape[0], len(self.group_sizes))
        return SparseMatrix(X.indptr, self.group_of.take(X.indices), X.values, shape)


class ArrangedMatrix(SparseMatrix):
    """Makes a transposed copy when one is first wanted. It has no stored zeros."""

    _columns: SparseMatrix | None = None

    def by_columns(self, pool: ThreadPool) -> SparseMatrix:
        if self._columns is None:
            self._columns = _transpose(self, pool)
        return self._columns


def as_sparse(X: Matrix, pool: ThreadPool) -> SparseMatrix:
    if isinstance(X, SparseMatrix):
        return X

    def compress(rows: slice) -> tuple[Array, Array, Array]:
        dense = X.values[rows]
        size = np.count_nonzero(dense != 0) + 1
        indptr = np.zeros(len(dense) + 1, np.int64)
        indices, values = np.empty(size, np.int32), np.empty(size, dense.dtype)
        csr_structure.from_dense(dense, indptr, indices, values)
        return np.diff(indptr), indices[:-1], values[:-1]

    parts = pool.map(compress, split(X.shape[0], X.shape[1]))
    lengths, indices, values = map(np.concatenate, zip(*parts, strict=True))
    return SparseMatrix(indptr_from_lengths(lengths), indices, values, X.shape)


def used_columns(X: Matrix, pool: ThreadPool) -> Array | None:
    """Which columns have an entry, or None where it does not pay to know."""
    if not isinstance(X, SparseMatrix) or X.shape[1] < _VAST:
        return None
    used = np.zeros(X.shape[1], np.uint8)
    for rows in X.pieces():
        csr_math.mark_columns(X.indices[X.indptr[rows.start] : X.indptr[rows.stop]], used)
    return used.view(bool)


def is_tall(n_entries: int, n_columns: int) -> bool:
    return n_entries >= max(_LARGE, _TALL * n_columns)


def fastest_format(X: Matrix, pool: ThreadPool) -> Matrix:
    """X, or its sparse form if that multiplies faster."""
    if isinstance(X, DenseMatrix) and X.values.size > _SMALL_DENSE:
        n_entries = sum(pool.map(lambda rows: np.count_nonzero(X.values[rows] != 0), X.pieces()))
        if n_entries > _DENSEST_SPARSE * X.values.size:
            return X
    return as_sparse(X, pool)


def arrange(X: Matrix, pool: ThreadPool, *, merge: bool = True) -> tuple[Matrix, ColumnGroups]:
    """The fastest form of X for training, and how its columns were merged.

    A copied matrix has its commonest columns first, for the cache.
    """
    if merge and (used := used_columns(X, pool)) is not None:
        groups = ColumnGroups.of_used(used)
        X, later = _arrange(groups.merge(X, pool), pool, merge)
        return X, groups.then(later)
    return _arrange(fastest_format(X, pool), pool, merge)


def _arrange(X: Matrix, pool: ThreadPool, merge: bool) -> tuple[Matrix, ColumnGroups]:
    unmerged = X, ColumnGroups.singletons(X.shape[1])
    if not isinstance(X, SparseMatrix) or is_tall(X.values.size, X.shape[1]) or X.shape[0] >> 31:
        return unmerged
    X = _without_zeros(X)
    if not merge:
        return ArrangedMatrix(X.indptr, X.indices, X.values, X.shape), unmerged[1]

    counts = _count_by_stripe(X, pool)
    first = _first_equal(X, pool)
    sizes = np.sum([count for _, count in counts], axis=0)
    leads = first == np.arange(len(first))
    kept = np.flatnonzero(leads)
    kept = kept[np.argsort(-np.minimum(sizes[kept], 32767).astype(np.int16), kind="stable")]
    position = np.empty(len(first), np.int32)
    position[kept] = np.arange(len(kept))
    group_of = position[first]
    groups = ColumnGroups(group_of, kept, np.bincount(group_of).astype(np.float64))

    # One column of each group stands for them all.
    factors = np.where(leads, groups.group_sizes[group_of], 0).astype(X.values.dtype)
    ends = indptr_from_lengths(np.array([count[kept].sum() for _, count in counts]))
    indptr = np.zeros_like(X.indptr)
    indices, values = np.empty(ends[-1], np.int32), np.empty(ends[-1], X.values.dtype)

    def fill(rows: slice, span: Array) -> None:
        old, new = X.indptr[rows.start : rows.stop + 1], indptr[rows.start + 1 : rows.stop + 1]
        csr_structure.remap_columns(
            old, X.indices, X.values, group_of, factors, span, new, indices, values
        )

    pool.map_runs(
        fill, [stripe for stripe, _ in counts], list(np.column_stack([ends[:-1], ends[1:]]))
    )
    return ArrangedMatrix(indptr, indices, values, (X.shape[0], len(kept))), groups


def indptr_from_lengths(lengths: Array) -> Array:
    """The `indptr` of rows with these lengths."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _without_zeros(X: SparseMatrix) -> SparseMatrix:
    stored = X.values != 0
    if stored.all():
        return X
    return SparseMatrix(
        indptr_from_lengths(stored)[X.indptr], X.indices[stored], X.values[stored], X.shape
    )


def _stripes(X: SparseMatrix, pool: ThreadPool) -> list[list[slice]]:
    """Runs of pieces, one for each thread that can afford a number for every column."""
    pieces = X.pieces(width=40)
    count = max(min(pool.size, len(pieces), X.values.size // (4 * X.shape[1])), 1)
    return [pieces[len(pieces) * k // count : len(pieces) * (k + 1) // count] for k in range(count)]


def _first_equal(X: SparseMatrix, pool: ThreadPool) -> Array:
    def add(rows: slice, prints: Array) -> None:
        indptr = X.indptr[rows.start : rows.stop + 1]
        csr_structure.hash_columns(indptr, X.indices, X.values, rows.start, prints)

    stripes = _stripes(X, pool)
    prints = np.zeros((len(stripes), X.shape[1], 2), np.uint64)
    pool.map_runs(add, stripes, list(prints))
    first = np.empty(X.shape[1], np.int32)
    slots = np.zeros(1 << (3 * X.shape[1] // 2).bit_length(), np.int32)
    csr_structure.first_equal_columns(prints.sum(axis=0), slots, first)
    return first


def _count_by_stripe(X: SparseMatrix, pool: ThreadPool) -> list[tuple[list[slice], Array]]:
    def add(rows: slice, counts: Array) -> None:
        csr_structure.count_columns(X.indices[X.indptr[rows.start] : X.indptr[rows.stop]], counts)

    stripes = _stripes(X, pool)
    counts = list(np.zeros((len(stripes), X.shape[1]), np.int64))
    pool.map_runs(add, stripes, counts)
    return list(zip(stripes, counts, strict=True))


def _transpose(X: SparseMatrix, pool: ThreadPool) -> SparseMatrix:
    counts = _count_by_stripe(X, pool)
    indptr = indptr_from_lengths(np.sum([count for _, count in counts], axis=0))
    cursors = [indptr[:-1].copy()]
    for _, count in counts[:-1]:
        cursors.append(cursors[-1] + count)
    indices, values = np.empty(X.values.size, np.int32), np.empty_like(X.values)

    def fill(rows: slice, cursor: Array) -> None:
        indptr = X.indptr[rows.start : rows.stop + 1]
        csr_structure.transpose(indptr, X.indices, X.values, rows.start, cursor, indices, values)

    pool.map_runs(fill, [stripe for stripe, _ in counts], cursors)
    return SparseMatrix(indptr, indices, values, X.shape[::-1])
