"""Shared by the families with one parameter for each column and component.

Their scores are `X @ theta - outer(exposure, log_norm)`, over merged columns.
"""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._kernels import passes
from .._kernels.arrays import Array
from .._kernels.layout import ColumnGroups
from .._kernels.matrix import Matrix
from .._kernels.threads import Team
from ._family import Scorer, Statistics
from ._source import Scale

# Stands in for alpha=0, so that an unseen word has a finite log probability.
LEAST_ALPHA = 1e-10


class Rows(NamedTuple):
    matrix: Matrix
    #: How often each row pays the log-partition: its length, or 1.
    exposure: Array
    #: The rows before merging, where the base's constants need them.
    original: Matrix | None = None


class TablePoint(NamedTuple):
    table: passes.Table
    log_norm: Array
    #: Each component's sum of theta over the data's columns.
    sums: Array


class TableScorer(Scorer[Rows, TablePoint]):
    link: ClassVar[int]

    def __init__(self, groups: ColumnGroups, base: Array, n_components: int, dtype: Any) -> None:
        self.groups = groups
        self.n_components = n_components
        self.size = len(base) * n_components
        self.dtype = dtype
        # Rounded now, so that training and prediction see one base.
        self.base = base.astype(dtype)
        self.copies = groups.copies.astype(dtype)

    def table(self, theta: Array) -> passes.Table:
        base, copies = (a.astype(theta.dtype, copy=False) for a in (self.base, self.copies))
        return passes.Table(self.link, theta.reshape(-1, self.n_components), base, copies)

    def at(self, theta: Array, team: Team) -> TablePoint:
        table = self.table(theta)
        return TablePoint(table, *table.partition(team))

    def log_prob(self, point: TablePoint, data: Rows, team: Team, out: Array, add: bool) -> None:
        outer = data.exposure.astype(out.dtype, copy=False), -point.log_norm.astype(out.dtype)
        data.matrix.product(point.table.theta, team, out=out, add=add, outer=outer)

    def statistics(self, point: TablePoint, data: Rows, R: Array, team: Team) -> Statistics:
        exposure = data.exposure.astype(R.dtype, copy=False)
        return data.matrix.transposed_product(R, team), passes.column_sums(R, exposure, team)

    def column_base(self) -> Array:
        """The natural parameter of the base, for any one column of each group."""
        return self.base.astype(np.float64)

    def adopt(self, other: Any, theta: Array) -> Array | None:
        if (
            type(other) is not type(self)
            or other.n_components != self.n_components
            or len(other.groups.group_of) != len(self.groups.group_of)
        ):
            return None
        theirs = other.groups.group_of[self.groups.representatives]
        shift = other.column_base()[theirs] - self.column_base()
        return (theta.reshape(-1, self.n_components)[theirs] + shift[:, None]).ravel()


def measure(X: Matrix, groups: ColumnGroups, totals: Array, weights: Array, team: Team) -> Scale:
    """The scale of the data that X was merged from. `totals` are its weighted column sums."""
    total = weights.sum()
    squares = X.column_sums(weights, team, squared=True)
    energy = (squares / groups.copies).sum() / total
    length = totals.sum() / total
    return Scale(length, energy, length**2 / energy if energy else 0.0)
