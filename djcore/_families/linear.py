"""Plain linear scores, with no density behind them: logistic regression."""

from __future__ import annotations

import numpy as np

from .._kernels import Array, ThreadPool, dense_ops, passes
from .._linalg import Matrix
from .base import Regularization, Regularizer, Statistics
from .primal_state import LinearPrimalState
from .table import TableParams, TableRows, TableScorer


class LinearScorer(TableScorer):
    """Scores are `(x - mean) @ theta`. Centring keeps the intercept from slowing the solver."""

    link = dense_ops.LINK_CONSTANT
    #: The mean of each merged column.
    centre: Array
    #: The share of each merged column's mean square that is variance.
    spread: Array
    #: A row with a larger sum of squares has that much less say in the centre and the scaling.
    trusted: float
    #: The least say of any training row.
    least_trust: float

    def unpack(self, theta: Array, pool: ThreadPool) -> TableParams:
        table = self.table(theta)
        offsets = passes.column_sums(table.theta, table.pooled, pool)
        return TableParams(table, offsets, np.zeros((2, self.n_components)))

    def gradient(
        self,
        params: TableParams,
        statistics: Statistics,
        reg: Regularizer,
        pool: ThreadPool,
        out: Array,
    ) -> Regularization:
        counts, weight_sum = statistics
        squares = params.table.gradient(
            counts, weight_sum, reg.ridge, 0, pool, out.reshape(counts.shape)
        )
        return Regularization(0, reg.ridge * squares / 2)

    def hessian_diag(
        self,
        params: TableParams,
        data: TableRows,
        H: Array,
        weight_sum: Array,
        reg: Regularizer,
        pool: ThreadPool,
    ) -> Array:
        if self.least_trust < 1:
            H = H * outlier_weights(data.matrix, self.trusted, pool).astype(H.dtype)[:, None]
        out = self.squares(data, H, pool)
        out *= self.spread[:, None]
        out += reg.ridge * self.group_sizes[:, None]
        return out.ravel()

    def can_follow(self, data: TableRows, reg: Regularizer) -> bool:
        return True

    def follower(
        self, data: TableRows, classes: Array, weights: Array, reg: Regularizer, pool: ThreadPool
    ) -> LinearPrimalState:
        return LinearPrimalState(self, reg)


def outlier_weights(X: Matrix, trusted: float, pool: ThreadPool) -> Array:
    return trusted / np.maximum(X.row_sums(pool, squared=True), trusted)
