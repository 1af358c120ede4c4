"""Shared by the families whose columns are independent, each with one natural parameter."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from .._data import Cells
from .._kernels import Array, Team, passes
from .._linalg import Matrix, Part, SparsePart, as_sparse
from .base import Discrete, Embedding, Regularizer, Statistics, no_cells, whitening
from .table import Rows, TableFamily, TablePoint, mixed


class Independent(TableFamily, Discrete[Rows, TablePoint]):
    """A column's log probability is `x * eta - partition(eta)`, less a term of x alone."""

    #: The rows that the prior adds, for each unit of alpha.
    prior_rows: ClassVar[int]

    @property
    def n_free(self) -> int:  # type: ignore[override]
        return len(self.groups.group_of) * self.n_components

    @abstractmethod
    def partition(self, eta: Array) -> Array: ...

    @abstractmethod
    def moments(self, eta: Array) -> tuple[Array, Array]:
        """The mean and the variance."""

    def _excess(self, point: TablePoint) -> Array:
        """The part in `log_norm` of any one column of each group."""
        base = self.partition(self.column_base()).astype(point.table.theta.dtype)
        return self.partition(self.natural(point)) - base[:, None]

    def log_prob(self, point: TablePoint, data: Rows, team: Team, out: Array, add: bool) -> None:
        if data.gaps is None:
            super().log_prob(point, data, team, out, add)
            return
        unpaid = data.gaps.product(self.groups.expand(-self._excess(point)), team, observed=True)
        np.add(out, unpaid, out=out) if add else np.copyto(out, unpaid)
        data.matrix.product(point.table.theta, team, out=out, add=True)

    def log_base(self, data: Rows, team: Team) -> Array:
        base = self.column_base()[:, None]
        each = self.partition(base)
        if data.gaps is None:
            paid = self.groups.copies @ each
        else:
            paid = data.gaps.product(self.groups.expand(each), team, observed=True)
        return (data.matrix.product(base, team) - paid)[:, 0]

    def _mass(self, data: Rows, R: Array, team: Team) -> Array:
        """The sum of R for each component, and for each column too if there are gaps."""
        if data.gaps is None:
            return passes.column_sums(R, np.ones(len(R), R.dtype), team)
        return data.gaps.transposed_product(R, team, observed=True)

    def statistics(self, point: TablePoint, data: Rows, R: Array, team: Team) -> Statistics:
        return data.matrix.transposed_product(R, team), self._mass(data, R, team)

    def by_component(self, point: TablePoint, statistics: Statistics) -> Statistics:
        """Statistics with the same gradient, and a mass for each component alone."""
        counts, mass = statistics
        if mass.ndim == 1:
            return statistics
        return counts - mass * self.moments(self.natural(point))[0], np.zeros(self.n_components)

    def _generative(
        self, variance: Array, data: Rows, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        rows = self._mass(data, mass, team).astype(mass.dtype).clip(0) + self.prior_rows * reg.prior
        return self.copies[:, None] * variance * rows

    def curvature(
        self, point: TablePoint, data: Rows, H: Array, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        mean, variance = self.moments(self.natural(point))
        counts, total = self.statistics(point, data, H, team)
        mean = mean * self.copies[:, None]
        squares = self.squares(data, H, team)
        spread = squares - 2 * mean * counts + mean**2 * total.astype(H.dtype)
        # A little of H keeps the estimate positive for a column that no row has.
        generative = self._generative(variance, data, mass + 0.01 * H, reg, team)
        return (spread.clip(0) + generative + reg.ridge * self.stiffness[:, None]).ravel()

    def shared_curvature(
        self, point: TablePoint, data: Rows, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        variance = self.moments(self.natural(point))[1]
        return self._generative(variance, data, mass, reg, team).sum(axis=1)

    def mean(self, point: TablePoint) -> Array:
        return self.groups.expand(self.moments(self.natural(point))[0]).T

    def expect(self, point: TablePoint, data: Rows, R: Array, team: Team) -> Cells:
        if data.gaps is None:
            return no_cells()
        rows, columns = data.gaps.entries()
        return Cells(rows, columns, mixed(R, self.mean(point).T, rows, columns))

    def shares(self, point: TablePoint, data: Rows, D: Array, team: Team) -> Matrix:
        X = data.original
        assert X is not None
        values = X.values * self.at_entries(data, D, point.table.theta)
        paid = self.at_entries(data, D, self._excess(point))
        if values.ndim == 1:
            # In a sparse row a stored zero, or a gap, is like an absent entry: it gets no share.
            paid *= X.values != 0
        elif data.gaps is not None:
            paid[data.gaps.entries()] = 0
        return X.with_values(values - paid)

    def embedding(self, data: Rows, team: Team) -> Embedding:
        return Embedding(data.matrix, np.ones(len(data.exposure)), 1 / self.groups.copies)

    def slopes(
        self, point: TablePoint, rows: Matrix, data: Rows, R: Array, mass: Array | None, team: Team
    ) -> Part:
        mean = np.ascontiguousarray(self.mean(point))
        scale: Array = np.ones(1)
        if mass is not None:
            scale = whitening(self.information(point, mass)).reshape(mean.shape)
        return SparsePart(as_sparse(rows, team), R, np.ones(1), mean, scale)

    def information(self, point: TablePoint, mass: Array) -> Array:
        return self.groups.expand(self.moments(self.natural(point))[1] * mass).T.ravel()

    def cross_log_prob(self, point: TablePoint, under: Array, of: Array) -> Array:
        eta = self.natural(point)
        return self.moments(eta)[0][:, under] * eta[:, of] - self.partition(eta)[:, of]

    def cross_gradient(
        self, point: TablePoint, under: Array, of: Array, weights: Array
    ) -> tuple[Array, Array]:
        eta = self.natural(point)
        mean, variance = self.moments(eta)
        return weights * variance[:, under] * eta[:, of], weights * (mean[:, under] - mean[:, of])
