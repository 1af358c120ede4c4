"""Lays out the training rows of a table family, and takes the sums that its base needs."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from .._data import Weighted, rows_of
from .._families import MANY_ROWS, Rows, TableFamily
from .._kernels import Array, Team
from .._linalg import (
    Arranged,
    ColumnGroups,
    DenseMatrix,
    Matrix,
    SparseMatrix,
    Tally,
    arrange,
    quickest,
    split_gaps,
    used_columns,
)
from .._shards import Shards, alone
from ._source import Scale

_OFTEN = 300


class Survey(NamedTuple):
    """Weighted sums over the rows."""

    n_rows: int
    weight: float
    totals: Array
    #: The weight of the rows in which each column is observed.
    observed: Array
    entries: float
    #: Each row's mean entry, and its exposure.
    means: Tally
    exposures: Tally
    #: The shards that are in double precision, and those that have gaps.
    n_double: int
    n_gapped: int

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64 if self.n_double else np.float32)


class Surveyed(NamedTuple):
    data: Shards[Rows]
    groups: ColumnGroups
    survey: Survey

    def guide(self, family: TableFamily, unit: float, *, by_length: bool = False) -> None:
        """Tell the family what helps the solver on tall data."""
        survey = self.survey
        mean = survey.totals / survey.weight
        if survey.n_rows >= MANY_ROWS:
            family.mean_squares = mean * unit * self.groups.copies
        # Where columns are seldom seen, a few rows decide each class, and this mean is not theirs.
        if not survey.n_gapped and survey.entries >= _OFTEN * np.count_nonzero(mean):
            exposure = np.full(1, mean.sum() if by_length else 1)
            family.mean_row = Rows(DenseMatrix(mean[None].astype(family.dtype)), exposure)

    def scale(self, kind: Literal["counts", "flags", "rates"]) -> Scale:
        survey = self.survey
        if not len(survey.means.values):
            return Scale(kind, 1, 1, 1)
        used, weight = survey.totals > 0, survey.weight
        complete = survey.totals[used] * weight / survey.observed[used].clip(1e-9 * weight)
        observed = min(survey.totals.sum() / complete.sum(), 1)
        width = self.groups.copies[used].sum()
        entries, share = survey.entries / weight / observed, width / len(self.groups.group_of)
        return Scale(kind, entries, survey.means.median(), width, observed, share)


def surveyed(shards: Shards[Weighted], team: Team, *, by_length: bool = False) -> Surveyed:
    """The shards hold matrices. A row's exposure is its total if `by_length`, and otherwise 1."""
    laid, groups = lay_out(shards, team, by_length=by_length)
    survey = laid.total(_survey, groups.copies, by_length, len(laid) > 1)
    return Surveyed(laid.map(rows_of), groups, survey)


def lay_out(
    shards: Shards[Weighted], team: Team, *, by_length: bool = False
) -> tuple[Shards[Weighted], ColumnGroups]:
    """From matrices to `Rows`. Across shards, only the columns that no row has can be merged."""
    if (whole := shards.whole) is not None:
        filled, gaps = split_gaps(whole.rows)
        X, groups = arrange(filled, team, merge=gaps is None)
        if gaps is not None:
            gaps.arrange(X.values.dtype, team)
        return alone(
            Weighted(Rows(X, _exposure(X, by_length, team), gaps), whole.weights), team
        ), groups
    width, vast = shards.select([0]).each(_shape)[0]
    groups = ColumnGroups.of_used(shards.total(_used)) if vast else ColumnGroups.singletons(width)
    return shards.map(_lay_out, groups, by_length), groups


def _shape(shard: Weighted, team: Team) -> tuple[int, bool]:
    return shard.rows.shape[1], used_columns(shard.rows.take(rows=slice(0, 1)), team) is not None


def _used(shard: Weighted, team: Team) -> Array:
    X = shard.rows
    used = None if np.isnan(X.values.min(initial=0)) else used_columns(X, team)
    return np.ones(X.shape[1], bool) if used is None else used


def _lay_out(shard: Weighted, team: Team, groups: ColumnGroups, by_length: bool) -> Weighted:
    filled, gaps = split_gaps(shard.rows)
    X = groups.merge(quickest(filled, team), team)
    return Weighted(Rows(X, _exposure(X, by_length, team), gaps), shard.weights)


def _exposure(X: Matrix, by_length: bool, team: Team) -> Array:
    if not by_length:
        return np.ones(X.shape[0], X.values.dtype)
    return X.row_sums(team)


def _entries(X: Matrix, copies: Array, team: Team) -> Array:
    """Each row's non-zeros among the data's own columns."""
    # Only the empty columns are merged in a matrix that was not copied.
    if isinstance(X, SparseMatrix) and not isinstance(X, Arranged) and X.values.min(initial=1) > 0:
        return np.diff(X.indptr).astype(np.float64)
    copies = copies.astype(X.values.dtype)
    return X.with_values(X.values != 0).product(copies[:, None], team)[:, 0].astype(np.float64)


def _survey(shard: Weighted, team: Team, copies: Array, by_length: bool, brief: bool) -> Survey:
    (X, exposure, gaps, _), weights = shard
    observed = np.full(X.shape[1], weights.sum())
    if gaps is not None:
        observed = gaps.transposed_product(weights[:, None], team, observed=True)[:, 0].clip(0)
    entries = _entries(X, copies, team)
    used, sums = entries > 0, exposure if by_length else X.row_sums(team)
    tallies = Tally(sums[used] / entries[used], weights[used]), Tally(exposure, weights)
    means, exposures = (tally.brief() if brief else tally for tally in tallies)
    return Survey(
        len(weights),
        float(weights.sum()),
        X.column_sums(weights, team),
        observed,
        float(weights @ entries),
        means,
        exposures,
        int(X.values.dtype == np.float64),
        int(gaps is not None),
    )
