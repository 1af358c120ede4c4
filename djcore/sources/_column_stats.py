"""Arranges a table family's training rows, and takes the sums for its pooled density."""

from typing import Any, Literal, NamedTuple

import numpy as np

from .._data import WeightedRows, rows_of
from .._families import MANY_ROWS, TableFamily, TableRows
from .._kernels import Array
from .._linalg import (
    ArrangedMatrix,
    ColumnGroups,
    DenseMatrix,
    Matrix,
    QuantileSketch,
    SparseMatrix,
    arrange,
    fastest_format,
    split_missing,
    used_columns,
)
from .._shards import Shards, single_shard
from ._source import DataScale

_MIN_ENTRIES_PER_COLUMN = 300


class ColumnStats(NamedTuple):
    """Weighted sums over the rows."""

    n_rows: int
    weight: float
    totals: Array
    #: The weight of the rows in which each column is observed.
    observed: Array
    entries: float
    #: Each row's mean entry, and its `row_total`.
    means: QuantileSketch
    row_totals: QuantileSketch
    #: The numbers of shards in double precision, and with missing values.
    n_float64: int
    n_with_missing: int

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64 if self.n_float64 else np.float32)


class TableData(NamedTuple):
    data: Shards[TableRows]
    groups: ColumnGroups
    stats: ColumnStats

    def set_preconditioning(
        self, family: TableFamily, unit: float, *, by_length: bool = False
    ) -> None:
        """Set `mean_squares` and `mean_row`, which precondition the solver on tall data."""
        stats = self.stats
        mean = stats.totals / stats.weight
        if stats.n_rows >= MANY_ROWS:
            family.mean_squares = mean * unit * self.groups.group_sizes
        # Where columns are seldom seen, a few rows decide each class, so the mean row misleads.
        enough = stats.entries >= _MIN_ENTRIES_PER_COLUMN * np.count_nonzero(mean)
        if enough and not stats.n_with_missing:
            row_total = np.full(1, mean.sum() if by_length else 1)
            family.mean_row = TableRows(DenseMatrix(mean[None].astype(family.dtype)), row_total)

    def scale(self, kind: Literal["counts", "flags", "rates"]) -> DataScale:
        stats = self.stats
        if not len(stats.means.values):
            return DataScale(kind, 1, 1, 1)
        used, weight = stats.totals > 0, stats.weight
        complete = stats.totals[used] * weight / stats.observed[used].clip(1e-9 * weight)
        observed = min(stats.totals.sum() / complete.sum(), 1)
        width = self.groups.group_sizes[used].sum()
        entries = stats.entries / weight / observed
        used_fraction = width / len(self.groups.group_of)
        return DataScale(kind, entries, stats.means.median(), width, observed, used_fraction)


def summarize(shards: Shards[WeightedRows], *, by_length: bool = False) -> TableData:
    """From shards of matrices. A row's `row_total` is its sum if `by_length`, and otherwise 1."""
    arranged, groups = arrange_shards(shards, by_length=by_length)
    stats = arranged.total(_column_stats, groups.group_sizes, by_length, len(arranged) > 1)
    return TableData(arranged.map(rows_of), groups, stats)


def arrange_shards(
    shards: Shards[WeightedRows], *, by_length: bool = False
) -> tuple[Shards[WeightedRows], ColumnGroups]:
    """From matrices to `TableRows`. Across shards, only the all-zero columns can be merged."""
    if (single := shards.single_item) is not None:
        filled, missing_mask = split_missing(single.rows)
        X, groups = arrange(filled, merge=missing_mask is None)
        if missing_mask is not None:
            missing_mask.arrange(X.values.dtype)
        shard = _table_rows(X, missing_mask, single.weights, by_length)
        return single_shard(shard), groups
    groups = used_groups(shards)
    return shards.map(_arrange_shard, groups, by_length), groups


def used_groups(shards: Shards[WeightedRows]) -> ColumnGroups:
    """From shards of matrices. If they are very wide, the columns that no row has are merged."""
    width, wide = shards.select([0]).collect(_shape)[0]
    return ColumnGroups.of_used(shards.total(_used)) if wide else ColumnGroups.singletons(width)


def _shape(shard: WeightedRows) -> tuple[int, bool]:
    return shard.rows.shape[1], used_columns(shard.rows.take(rows=slice(0, 1))) is not None


def _used(shard: WeightedRows) -> Array:
    X = shard.rows
    used = None if np.isnan(X.values.min(initial=0)) else used_columns(X)
    return np.ones(X.shape[1], bool) if used is None else used


def _arrange_shard(shard: WeightedRows, groups: ColumnGroups, by_length: bool) -> WeightedRows:
    filled, missing_mask = split_missing(shard.rows)
    X = groups.merge(fastest_format(filled))
    return _table_rows(X, missing_mask, shard.weights, by_length)


def _table_rows(X: Matrix, missing_mask: Any, weights: Array, by_length: bool) -> WeightedRows:
    row_total = X.row_sums() if by_length else np.ones(X.shape[0], X.values.dtype)
    return WeightedRows(TableRows(X, row_total, missing_mask), weights)


def _entries(X: Matrix, group_sizes: Array) -> Array:
    """Each row's non-zeros among the data's own columns."""
    # Only the empty columns are merged in a matrix that was not copied.
    uncopied = not isinstance(X, ArrangedMatrix)
    if isinstance(X, SparseMatrix) and uncopied and X.values.min(initial=1) > 0:
        return np.diff(X.indptr).astype(np.float64)
    group_sizes = group_sizes.astype(X.values.dtype)
    return X.with_values(X.values != 0).product(group_sizes[:, None])[:, 0].astype(np.float64)


def _column_stats(
    shard: WeightedRows, group_sizes: Array, by_length: bool, compress: bool
) -> ColumnStats:
    (X, row_total, missing_mask, _), weights = shard
    observed = np.full(X.shape[1], weights.sum())
    if missing_mask is not None:
        observed = missing_mask.transposed_product(weights[:, None], observed=True)
        observed = observed[:, 0].clip(0)
    entries = _entries(X, group_sizes)
    used, sums = entries > 0, row_total if by_length else X.row_sums()
    means = QuantileSketch(sums[used] / entries[used], weights[used])
    row_totals = QuantileSketch(row_total, weights)
    if compress:
        means, row_totals = means.compressed(), row_totals.compressed()
    return ColumnStats(
        len(weights),
        float(weights.sum()),
        X.column_sums(weights),
        observed,
        float(weights @ entries),
        means,
        row_totals,
        int(X.values.dtype == np.float64),
        int(missing_mask is not None),
    )
