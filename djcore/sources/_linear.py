"""Plain linear scores, with no density behind them: logistic regression."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._kernels import blocks, passes
from .._kernels.arrays import Array
from .._kernels.matrix import DenseMatrix, Matrix, SparseMatrix
from .._kernels.shards import Shards, tree
from .._kernels.tally import Tally
from .._kernels.threads import Team
from ._dual import LinearFollower
from ._family import MANY_ROWS, Regularization, Regularizer, Statistics
from ._source import Weighted, rows_of
from ._survey import lay_out
from ._tabular import Rows, TablePoint, TableScorer

# Subtracting a mean from the sum loses digits in proportion to mean / spread. Beyond this
# ratio it is subtracted from a copy of the data. Such a column has almost no zeros to fill.
_FARTHEST_MEAN = 10.0
# A row counts for at most this many times the median row's sum of squares.
_LARGEST_ROW = 100.0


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
            H = H * _trust(data.matrix, self.trusted, team).astype(H.dtype)[:, None]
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


def _trust(X: Matrix, trusted: float, team: Team) -> Array:
    return trusted / np.maximum(X.row_sums(team, squared=True), trusted)


def _sizes(shard: Weighted, team: Team) -> tuple[Tally, float, bool, int]:
    X = shard.rows.matrix
    sizes = X.row_sums(team, squared=True)
    tally = Tally(sizes[sizes > 0], shard.weights[sizes > 0]).brief()
    return tally, float(sizes.max()), X.values.dtype == np.float64, len(sizes)


def _sums(shard: Weighted, team: Team, trusted: float | None) -> tuple[float, Array, Array]:
    X, say = shard.rows.matrix, shard.weights
    say = say if trusted is None else say * _trust(X, trusted, team)
    return say.sum(), X.column_sums(say, team), X.column_sums(say, team, squared=True)


def _shifted(shard: Weighted, team: Team, shift: Array) -> Weighted:
    X = shard.rows
    if isinstance(X, DenseMatrix):
        return shard._replace(rows=DenseMatrix(X.values - shift))
    ones = sparse.csr_array(np.ones((X.shape[0], 1), shift.dtype))
    return shard._replace(rows=SparseMatrix.of(X.unwrap() - ones @ sparse.csr_array(shift[None])))


def _scorer(
    shards: Shards[Weighted], n_classes: int, team: Team
) -> tuple[LinearScorer, Shards[Rows], Array]:
    """With each merged column's mean if that is far from zero, and otherwise 0.

    Without the trust, one value of 99999 would set its column's scale, and the solver would take
    the tiny steps that follow for convergence.
    """
    laid, groups = lay_out(shards, team)
    tallies, largest, doubles, lengths = zip(*laid.each(_sizes), strict=True)
    sizes, dtype = tree(tallies), np.dtype(np.float64 if any(doubles) else np.float32)
    trusted = _LARGEST_ROW * sizes.median() if len(sizes.values) else 1.0
    least_trust = trusted / max(*largest, trusted)
    say, first, second = laid.total(_sums, trusted if least_trust < 1 else None)
    mean, square = first / say, second / say
    scorer = LinearScorer(groups, mean, n_classes, dtype)
    scorer.trusted, scorer.least_trust = trusted, least_trust
    scorer.mean_squares = square if sum(lengths) >= MANY_ROWS and least_trust == 1 else None
    variance = np.maximum(square - mean**2, square / _FARTHEST_MEAN**2)
    scorer.spread = (variance / np.where(square > 0, square, 1)).astype(dtype)
    return scorer, laid.map(rows_of), mean * (mean**2 > _FARTHEST_MEAN**2 * (square - mean**2))


def bind_linear(
    shards: Shards[Weighted], n_classes: int, team: Team
) -> tuple[LinearScorer, Shards[Rows]]:
    """The shards hold matrices."""
    scorer, data, far = _scorer(shards, n_classes, team)
    if not far.any():
        scorer.centre = scorer.base.astype(np.float64)
        return scorer, data
    shift = scorer.groups.expand(far / scorer.groups.copies).astype(scorer.dtype)
    scorer, data, _ = _scorer(shards.map(_shifted, shift), n_classes, team)
    scorer.centre = scorer.base + np.bincount(scorer.groups.group_of, shift)
    return scorer, data
