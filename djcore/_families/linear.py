"""Plain linear scores, with no density behind them: logistic regression."""

import numpy as np

from .._kernels import Array, dense_ops, passes
from .._linalg import ColumnGroups, DenseWeights, Matrix, Weights
from .base import Regularization, Regularizer, Scorer, Statistics
from .table import TableParams, TableRows, TableScorer


class CenteredLinear(TableScorer):
    """Scores are `(x - mean) @ theta`, with theta of shape (n_groups, n_classes).

    Centring keeps the intercept from slowing the solver.
    """

    link = dense_ops.LINK_CONSTANT
    #: The mean and the variance of each merged column.
    center: Array
    variance: Array
    #: Each merged column's variance over its mean square.
    variance_ratio: Array
    #: Rows beyond this are down-weighted in the centre and the preconditioner.
    max_squared_norm: float
    #: The smallest of the training rows' `outlier_weights`.
    min_outlier_weight: float

    def unpack(self, theta: Array) -> TableParams:
        table = self.table(theta)
        offsets = passes.column_sums(table.theta, table.pooled)
        return TableParams(table, offsets, np.zeros((2, self.n_components)))

    def gradient(
        self, params: TableParams, stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        counts, weight_sum = stats
        squares = params.table.gradient(counts, weight_sum, reg.ridge, 0, out)
        return Regularization(0, reg.ridge * squares / 2)

    def hessian_diag(
        self, params: TableParams, data: TableRows, H: Array, resp: Array, reg: Regularizer
    ) -> Array:
        if self.min_outlier_weight < 1:
            weights = outlier_weights(data.matrix, self.max_squared_norm)
            H = H * weights.astype(H.dtype)[:, None]
        out = self.squares(data, H)
        out *= self.variance_ratio[:, None]
        out += reg.ridge * self.group_sizes[:, None]
        return out.ravel()


def outlier_weights(X: Matrix, max_squared_norm: float) -> Array:
    """min(1, max_squared_norm / |x|^2) for each row."""
    return max_squared_norm / np.maximum(X.row_sums(squared=True), max_squared_norm)


class LinearScorer(Scorer[Matrix, Weights]):
    """`X @ theta`, for prediction. theta has a row for each column, or for each of `groups`."""

    def __init__(self, groups: ColumnGroups | None, n_components: int) -> None:
        self.groups, self.n_components = groups, n_components

    def prepare(self, rows: Matrix) -> Matrix:
        return rows if self.groups is None else self.groups.merge(rows)

    def unpack(self, theta: Array) -> Weights:
        return DenseWeights(theta)

    def log_prob(self, params: Weights, data: Matrix, out: Array, add: bool) -> None:
        # Weights and rows that are both float32 are multiplied as they are.
        scores = np.empty(out.shape, np.result_type(params.rows(slice(0)), data.values))
        params.add_scores(data, scores, overwrite=True)
        out[:] = out + scores if add else scores
