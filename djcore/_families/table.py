"""Shared by the families with one parameter for each column and component.

On complete rows their scores are `X @ theta - outer(exposure, log_norm)`, over merged columns.
"""

from __future__ import annotations

import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from .._kernels import Array, Team, passes, products
from .._linalg import ColumnGroups, Gaps, Matrix, SparseMatrix, split_gaps
from .base import Family, Scorer, Statistics

# Stands in for alpha=0, so that an unseen word has a finite log probability.
LEAST_ALPHA = 1e-10


class Rows(NamedTuple):
    #: Merged, with zeros in the gaps.
    matrix: Matrix
    #: How often each row pays the log-partition: its length, or 1.
    exposure: Array
    #: By the data's own columns. Training rows with gaps are never merged.
    gaps: Gaps | None = None
    #: New rows before merging.
    original: Matrix | None = None

    @property
    def has_gaps(self) -> bool:
        return self.gaps is not None

    def take(self, rows: Array | slice) -> Rows:
        gaps = None if self.gaps is None else self.gaps.take(rows)
        return Rows(self.matrix.take(rows=rows), self.exposure[rows], gaps)


class TablePoint(NamedTuple):
    table: passes.Table
    log_norm: Array
    #: Each component's sums of theta over the data's columns: plain, and by stiffness.
    sums: Array


class TableScorer(Scorer[Rows, TablePoint]):
    link: ClassVar[int]
    #: For tall data, about each column's mean square: a sample of the rows may lack the column.
    mean_squares: Array | None = None

    def __init__(self, groups: ColumnGroups, base: Array, n_components: int, dtype: Any) -> None:
        self.groups = groups
        self.n_components = n_components
        self.size = len(base) * n_components
        self.dtype = dtype
        # Rounded now, so that training and prediction see one base.
        self.base = base.astype(dtype)
        self.stiffness = self.copies = groups.copies.astype(dtype)

    def table(self, theta: Array) -> passes.Table:
        columns = (
            a.astype(theta.dtype, copy=False) for a in (self.base, self.copies, self.stiffness)
        )
        return passes.Table(self.link, theta.reshape(-1, self.n_components), *columns)

    def at(self, theta: Array, team: Team) -> TablePoint:
        table = self.table(theta)
        return TablePoint(table, *table.partition(team))

    def log_prob(self, point: TablePoint, data: Rows, team: Team, out: Array, add: bool) -> None:
        outer = data.exposure.astype(out.dtype, copy=False), -point.log_norm.astype(out.dtype)
        data.matrix.product(point.table.theta, team, out=out, add=add, outer=outer)

    def statistics(self, point: TablePoint, data: Rows, R: Array, team: Team) -> Statistics:
        exposure = data.exposure.astype(R.dtype, copy=False)
        return data.matrix.transposed_product(R, team), passes.column_sums(R, exposure, team)

    def squares(self, data: Rows, H: Array, team: Team) -> Array:
        """The conditional loss's part in the curvature."""
        out = data.matrix.transposed_product(H, team, squared=True)
        if self.mean_squares is not None:
            total = passes.column_sums(H, np.ones(len(H), H.dtype), team)
            products.add_outer(
                out, self.mean_squares.astype(H.dtype), (0.3 * total).astype(H.dtype)
            )
        return out


class TableFamily(TableScorer, Family[Rows, TablePoint]):
    def __init__(self, groups: ColumnGroups, base: Array, n_components: int, dtype: Any) -> None:
        super().__init__(groups, base, n_components, dtype)
        self.n_shared = len(base)

    def column_base(self) -> Array:
        """The base's natural parameter for any one column of each group."""
        return self.base.astype(np.float64)

    def natural(self, point: TablePoint) -> Array:
        return point.table.theta + self.column_base()[:, None].astype(point.table.theta.dtype)

    def exposure(self, X: Matrix, team: Team) -> Array:
        return np.ones(X.shape[0])

    def prepare(self, rows: Matrix, team: Team) -> Rows:
        filled, gaps = split_gaps(rows)
        return Rows(self.groups.merge(filled, team), self.exposure(filled, team), gaps, filled)

    def at_entries(self, data: Rows, D: Array, table: Array) -> Array:
        """`D @ table.T` at the entries of new rows, where the table is by merged column."""
        if isinstance(data.original, SparseMatrix):
            return data.matrix.sampled_product(D, table)
        return D @ self.groups.expand(table).T

    def adopt(self, other: Any, point: TablePoint) -> Array | None:
        if type(other) is not type(self) or len(other.groups.group_of) != len(self.groups.group_of):
            return None
        theirs = other.natural(point)[other.groups.group_of[self.groups.representatives]]
        return (theirs - self.column_base()[:, None]).ravel()

    def parameters(self, theta: Array, point: TablePoint) -> Array:
        return self.groups.expand(self.natural(point)).T.ravel()

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        family, base = copy.copy(self), self.groups.expand(self.column_base())
        groups = ColumnGroups.singletons(len(base))
        TableFamily.__init__(family, groups, base, self.n_components, np.dtype(np.float64))
        return family, (parameters.reshape(self.n_components, -1) - base).T.ravel()


def mixed(R: Array, table: Array, rows: Array, columns: Array) -> Array:
    """`(R @ table.T)[rows, columns]`, without the whole product unless most of it is wanted."""
    if len(rows) * R.shape[1] >= len(R) * len(table):
        return (R @ table.T)[rows, columns]
    return np.einsum("el,el->e", R[rows], table[columns])


def log_factorial(x: Array) -> Array:
    return gammaln(x.astype(np.float64) + 1)
