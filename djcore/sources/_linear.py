"""Plain linear scores, with no density behind them: logistic regression."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._kernels import blocks, passes
from .._kernels.arrays import Array
from .._kernels.layout import arrange
from .._kernels.matrix import DenseMatrix, Matrix, SparseMatrix
from .._kernels.threads import Team
from ._bins import weighted_quantiles
from ._family import Regularization, Regularizer, Statistics
from ._tabular import Rows, TablePoint, TableScorer

# Subtracting a mean from the sum loses digits in proportion to mean / spread. Beyond this
# ratio it is subtracted from a copy of the data. Such a column has almost no zeros to fill.
_FARTHEST_MEAN = 10.0
# A row counts for at most this many times the median row's sum of squares.
_LARGEST_ROW = 100.0


class LinearScorer(TableScorer):
    """Scores are `(x - mean) @ theta`. Centring keeps the intercept from slowing the solver."""

    link = blocks.LINK_CONSTANT
    #: The mean of each of the data's columns.
    centre: Array
    #: The share of each merged column's mean square that is variance.
    spread: Array
    #: Each training row's say in the centre and the scaling.
    trust: Array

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
        out = data.matrix.transposed_product(H * self.trust[:, None], team, squared=True)
        out *= self.spread[:, None]
        out += reg.ridge * self.copies[:, None]
        return out.ravel()


def _moments(X: Matrix, weights: Array, team: Team) -> tuple[Array, Array, Array]:
    """The rows' trust, and the columns' means and mean squares under it.

    One value of 99999 would otherwise set its column's scale, and the solver would take the
    tiny steps that follow for convergence.
    """
    sizes = X.row_sums(team, squared=True)
    trust = np.ones(len(sizes))
    if (used := sizes > 0).any():
        usual = weighted_quantiles(sizes[used], weights[used], np.array([0.5]))[0]
        trust[used] = np.minimum(_LARGEST_ROW * usual / sizes[used], 1)
    shares = weights * trust / (weights @ trust)
    return trust, X.column_sums(shares, team), X.column_sums(shares, team, squared=True)


def _shifted(X: Matrix, shift: Array) -> Matrix:
    if isinstance(X, DenseMatrix):
        return DenseMatrix(X.values - shift)
    ones = sparse.csr_array(np.ones((X.shape[0], 1), shift.dtype))
    return SparseMatrix.of(X.unwrap() - ones @ sparse.csr_array(shift[None, :]))


def bind_linear(
    rows: Matrix, weights: Array, n_classes: int, team: Team
) -> tuple[LinearScorer, Rows]:
    dtype = rows.values.dtype
    shift = np.zeros(rows.shape[1], dtype)
    X, groups = arrange(rows, team)
    trust, mean, square = _moments(X, weights, team)
    far = mean**2 > _FARTHEST_MEAN**2 * (square - mean**2)
    if far.any():
        shift = (far * mean / groups.copies)[groups.group_of].astype(dtype)
        X, groups = arrange(_shifted(rows, shift), team)
        trust, mean, square = _moments(X, weights, team)
    scorer = LinearScorer(groups, mean, n_classes, dtype)
    scorer.trust = trust.astype(dtype)
    scorer.centre = shift + (scorer.base / groups.copies)[groups.group_of]
    variance = np.maximum(square - mean**2, square / _FARTHEST_MEAN**2)
    scorer.spread = (variance / np.where(square > 0, square, 1)).astype(dtype)
    return scorer, Rows(X, np.ones(len(weights), dtype))
