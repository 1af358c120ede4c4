"""Lays a matrix out for the many products of a fit.

Identical columns have identical parameters at the optimum, so they are merged into one. In
text that is over half the vocabulary: the words of one document alone, and unused columns.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._kernels import (
    Array,
    csr_math,
    csr_structure,
    current_pool,
    parallel_map,
    parallel_partitions,
    split,
)
from .matrix import DenseMatrix, Matrix, SparseMatrix

# Above this fraction of non-zeros BLAS is faster than the sparse products.
_MAX_SPARSE_DENSITY = 0.3
_MIN_DENSE_SIZE = 1 << 14
# A matrix with this many entries, in all and per column, is used in place and never copied.
_TALL_MIN_ENTRIES = 1 << 22
_TALL_ENTRIES_PER_COLUMN = 64
# From this width, the columns that no row has are set aside before anything else is done.
_MIN_WIDTH_TO_DROP_UNUSED = 1 << 18


@dataclass(frozen=True)
class ColumnGroups:
    """Which merged column, or group, each of the data's columns belongs to."""

    group_of: Array  # (n_columns,)
    representatives: Array  # (n_groups,): one column of each group
    group_sizes: Array  # (n_groups,) in float64

    @classmethod
    def singletons(cls, n_columns: int) -> ColumnGroups:
        """Each column in a group by itself."""
        identity = np.arange(n_columns, dtype=np.int32)
        return cls(identity, identity, np.ones(n_columns))

    @classmethod
    def of_used(cls, used: Array) -> ColumnGroups:
        """From a mask (n_columns,). The unused columns become the last group, if they are most."""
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

    def compose(self, later: ColumnGroups) -> ColumnGroups:
        """These groups, merged further."""
        if not (self.merges and later.merges):
            return later if later.merges else self
        return ColumnGroups(
            self.expand(later.group_of),
            self.representatives[later.representatives],
            np.bincount(later.group_of, self.group_sizes),
        )

    def expand(self, table: Array) -> Array:
        """table (n_groups, ...) as (n_columns, ...), with a copy of its row for each member."""
        if not self.merges:
            return table
        # `take` is the faster, but first widens the indices.
        small = table.size < len(self.group_of)
        return table[self.group_of] if small else table.take(self.group_of, axis=0)

    def merge(self, X: Matrix) -> Matrix:
        """X (n_rows, n_columns) as (n_rows, n_groups). Duplicate entries remain, and so add."""
        if not self.merges:
            return X
        X = as_sparse(X)
        shape = (X.shape[0], len(self.group_sizes))
        return SparseMatrix(X.indptr, self.group_of.take(X.indices), X.values, shape)


class ArrangedMatrix(SparseMatrix):
    """CSR with no stored zeros, which makes a transposed copy when one is first needed."""

    _transposed: SparseMatrix | None = None

    def fast_transpose(self) -> SparseMatrix:
        if self._transposed is None:
            self._transposed = _transpose(self)
        return self._transposed


def as_sparse(X: Matrix) -> SparseMatrix:
    """X in CSR form; X itself if it is in that form."""
    if isinstance(X, SparseMatrix):
        return X

    def compress(rows: slice) -> tuple[Array, Array, Array]:
        dense = X.values[rows]
        size = np.count_nonzero(dense != 0) + 1
        indptr = np.zeros(len(dense) + 1, np.int64)
        indices, values = np.empty(size, np.int32), np.empty(size, dense.dtype)
        csr_structure.from_dense(dense, indptr, indices, values)
        return np.diff(indptr), indices[:-1], values[:-1]

    parts = parallel_map(compress, split(X.shape[0], X.shape[1]))
    lengths, indices, values = map(np.concatenate, zip(*parts, strict=True))
    return SparseMatrix(indptr_from_lengths(lengths), indices, values, X.shape)


def used_columns(X: Matrix) -> Array | None:
    """Which columns have an entry, (n_columns,). None if X is dense or not very wide."""
    if not isinstance(X, SparseMatrix) or X.shape[1] < _MIN_WIDTH_TO_DROP_UNUSED:
        return None
    used = np.zeros(X.shape[1], np.uint8)
    for rows in X.row_chunks():
        csr_math.mark_columns(X.indices[X.span_of(rows)], used)
    return used.view(bool)


def is_tall(n_entries: int, n_columns: int) -> bool:
    """Whether a matrix is too large to copy, and has too few columns to gain by merging."""
    return n_entries >= max(_TALL_MIN_ENTRIES, _TALL_ENTRIES_PER_COLUMN * n_columns)


def fastest_format(X: Matrix) -> Matrix:
    """X, or its sparse form if that multiplies faster."""
    if isinstance(X, DenseMatrix) and X.values.size > _MIN_DENSE_SIZE:
        counts = parallel_map(lambda rows: np.count_nonzero(X.values[rows] != 0), X.row_chunks())
        if sum(counts) > _MAX_SPARSE_DENSITY * X.values.size:
            return X
    return as_sparse(X)


def arrange(X: Matrix, *, merge: bool = True) -> tuple[Matrix, ColumnGroups]:
    """The fastest form of X for training, (n_rows, n_groups), and how its columns were merged.

    A merged matrix has its commonest columns first, for the CPU's cache.
    """
    if merge and (used := used_columns(X)) is not None:
        groups = ColumnGroups.of_used(used)
        X, later = _arrange(groups.merge(X), merge)
        return X, groups.compose(later)
    return _arrange(fastest_format(X), merge)


def _arrange(X: Matrix, merge: bool) -> tuple[Matrix, ColumnGroups]:
    unmerged = X, ColumnGroups.singletons(X.shape[1])
    if not isinstance(X, SparseMatrix) or is_tall(X.values.size, X.shape[1]) or X.shape[0] >> 31:
        return unmerged
    X = _without_zeros(X)
    if not merge:
        return ArrangedMatrix(X.indptr, X.indices, X.values, X.shape), unmerged[1]

    counts = _count_by_partition(X)
    first = _first_duplicate(X)
    column_counts = np.sum([count for _, count in counts], axis=0)
    is_first = first == np.arange(len(first))
    kept = np.flatnonzero(is_first)
    kept = kept[np.argsort(-np.minimum(column_counts[kept], 32767).astype(np.int16), kind="stable")]
    position = np.empty(len(first), np.int32)
    position[kept] = np.arange(len(kept))
    group_of = position[first]
    groups = ColumnGroups(group_of, kept, np.bincount(group_of).astype(np.float64))

    # The first column of each group, times the group's size, is the sum of them all.
    factors = np.where(is_first, groups.group_sizes[group_of], 0).astype(X.values.dtype)
    ends = indptr_from_lengths(np.array([count[kept].sum() for _, count in counts]))
    indptr = np.zeros_like(X.indptr)
    indices, values = np.empty(ends[-1], np.int32), np.empty(ends[-1], X.values.dtype)

    def fill(rows: slice, span: Array) -> None:
        old = X.indptr_of(rows), X.indices, X.values
        new = indptr[rows.start + 1 : rows.stop + 1], indices, values
        csr_structure.remap_columns(*old, group_of, factors, span, *new)

    spans = list(np.column_stack([ends[:-1], ends[1:]]))
    parallel_partitions(fill, [chunks for chunks, _ in counts], spans)
    return ArrangedMatrix(indptr, indices, values, (X.shape[0], len(kept))), groups


def indptr_from_lengths(lengths: Array) -> Array:
    """The `indptr` of rows with these lengths."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _without_zeros(X: SparseMatrix) -> SparseMatrix:
    stored = X.values != 0
    if stored.all():
        return X
    indptr = indptr_from_lengths(stored)[X.indptr]
    return SparseMatrix(indptr, X.indices[stored], X.values[stored], X.shape)


def _partitions(X: SparseMatrix) -> list[list[slice]]:
    """Consecutive chunks for each thread, with fewer threads if a count per column is costly."""
    chunks = X.row_chunks(width=40)
    count = max(min(current_pool().size, len(chunks), X.values.size // (4 * X.shape[1])), 1)
    return [chunks[len(chunks) * k // count : len(chunks) * (k + 1) // count] for k in range(count)]


def _first_duplicate(X: SparseMatrix) -> Array:
    def add(rows: slice, hashes: Array) -> None:
        csr_structure.hash_columns(X.indptr_of(rows), X.indices, X.values, rows.start, hashes)

    partitions = _partitions(X)
    hashes = np.zeros((len(partitions), X.shape[1], 2), np.uint64)
    parallel_partitions(add, partitions, list(hashes))
    first = np.empty(X.shape[1], np.int32)
    hash_table = np.zeros(1 << (3 * X.shape[1] // 2).bit_length(), np.int32)
    csr_structure.first_equal_columns(hashes.sum(axis=0), hash_table, first)
    return first


def _count_by_partition(X: SparseMatrix) -> list[tuple[list[slice], Array]]:
    def add(rows: slice, counts: Array) -> None:
        csr_structure.count_columns(X.indices[X.span_of(rows)], counts)

    partitions = _partitions(X)
    counts = list(np.zeros((len(partitions), X.shape[1]), np.int64))
    parallel_partitions(add, partitions, counts)
    return list(zip(partitions, counts, strict=True))


def _transpose(X: SparseMatrix) -> SparseMatrix:
    counts = _count_by_partition(X)
    indptr = indptr_from_lengths(np.sum([count for _, count in counts], axis=0))
    cursors = [indptr[:-1].copy()]
    for _, count in counts[:-1]:
        cursors.append(cursors[-1] + count)
    indices, values = np.empty(X.values.size, np.int32), np.empty_like(X.values)

    def fill(rows: slice, cursor: Array) -> None:
        indptr = X.indptr_of(rows)
        csr_structure.transpose(indptr, X.indices, X.values, rows.start, cursor, indices, values)

    parallel_partitions(fill, [chunks for chunks, _ in counts], cursors)
    return SparseMatrix(indptr, indices, values, X.shape[::-1])
