"""Plain linear scores, with no density behind them: logistic regression."""

from __future__ import annotations

import numpy as np

from .._kernels import Array, Team, blocks, passes
from .._linalg import Matrix
from .base import Regularization, Regularizer, Statistics
from .primal_state import LinearFollower
from .table import Rows, TablePoint, TableScorer


class LinearScorer(TableScorer):
    """Scores are `(x - mean) @ theta`. Centring keeps the intercept from slowing the solver."""

    link = blocks.LINK_CONSTANT
    #: The mean of each merged column.
    centre: Array
    #: The share of each merged column's mean square that is variance.
    spread: Array
    #: A row with a larger sum of squares has that much less say in the centre and the scaling.
    trusted: float
    #: The least say of any training row.
    least_trust: float

    def at(self, theta: Array, team: Team) -> TablePoint:
        table = self.table(theta)
        offsets = passes.column_sums(table.theta, table.base, team)
        return TablePoint(table, offsets, np.zeros((2, self.n_components)))

    def gradient(
        self, point: TablePoint, statistics: Statistics, reg: Regularizer, team: Team, out: Array
    ) -> Regularization:
        counts, mass = statistics
        squares = point.table.gradient(counts, mass, reg.ridge, 0, team, out.reshape(counts.shape))
        return Regularization(0, reg.ridge * squares / 2)

    def curvature(
        self, point: TablePoint, data: Rows, H: Array, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        if self.least_trust < 1:
            H = H * outlier_weights(data.matrix, self.trusted, team).astype(H.dtype)[:, None]
        out = self.squares(data, H, team)
        out *= self.spread[:, None]
        out += reg.ridge * self.copies[:, None]
        return out.ravel()

    def can_follow(self, data: Rows, reg: Regularizer) -> bool:
        return True

    def follower(
        self, data: Rows, classes: Array, weights: Array, reg: Regularizer, team: Team
    ) -> LinearFollower:
        return LinearFollower(self, reg)


def outlier_weights(X: Matrix, trusted: float, team: Team) -> Array:
    return trusted / np.maximum(X.row_sums(team, squared=True), trusted)
