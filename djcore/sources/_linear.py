"""Plain linear scores, with no density behind them: logistic regression."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._data import WeightedRows, rows_of
from .._families import MANY_ROWS, CenteredLinear, TableRows, outlier_weights
from .._kernels import Array, ThreadPool
from .._linalg import DenseMatrix, QuantileSketch, SparseMatrix
from .._shards import Shards, tree_reduce
from ._column_stats import lay_out

# Subtracting a mean from the sum loses digits in proportion to mean / spread. Beyond this
# ratio it is subtracted from a copy of the data. Such a column has almost no zeros to fill.
_FARTHEST_MEAN = 10.0
# A row counts for at most this many times the median row's sum of squares.
_LARGEST_ROW = 100.0


def _sizes(shard: WeightedRows, pool: ThreadPool) -> tuple[QuantileSketch, float, bool, int]:
    X = shard.rows.matrix
    sizes = X.row_sums(pool, squared=True)
    tally = QuantileSketch(sizes[sizes > 0], shard.weights[sizes > 0]).compressed()
    return tally, float(sizes.max()), X.values.dtype == np.float64, len(sizes)


def _sums(
    shard: WeightedRows, pool: ThreadPool, trusted: float | None
) -> tuple[float, Array, Array]:
    X, say = shard.rows.matrix, shard.weights
    say = say if trusted is None else say * outlier_weights(X, trusted, pool)
    return say.sum(), X.column_sums(say, pool), X.column_sums(say, pool, squared=True)


def _shifted(shard: WeightedRows, pool: ThreadPool, shift: Array) -> WeightedRows:
    X = shard.rows
    if isinstance(X, DenseMatrix):
        return shard._replace(rows=DenseMatrix(X.values - shift))
    ones = sparse.csr_array(np.ones((X.shape[0], 1), shift.dtype))
    return shard._replace(rows=SparseMatrix.of(X.unwrap() - ones @ sparse.csr_array(shift[None])))


def _scorer(
    shards: Shards[WeightedRows], n_classes: int, pool: ThreadPool
) -> tuple[CenteredLinear, Shards[TableRows], Array]:
    """With each merged column's mean if that is far from zero, and otherwise 0.

    Without the trust, one value of 99999 would set its column's scale, and the solver would take
    the tiny steps that follow for convergence.
    """
    laid, groups = lay_out(shards, pool)
    tallies, largest, doubles, lengths = zip(*laid.collect(_sizes), strict=True)
    sizes, dtype = tree_reduce(tallies), np.dtype(np.float64 if any(doubles) else np.float32)
    trusted = _LARGEST_ROW * sizes.median() if len(sizes.values) else 1.0
    least_trust = trusted / max(*largest, trusted)
    say, first, second = laid.total(_sums, trusted if least_trust < 1 else None)
    mean, square = first / say, second / say
    scorer = CenteredLinear(groups, mean, n_classes, dtype)
    scorer.trusted, scorer.least_trust = trusted, least_trust
    scorer.mean_squares = square if sum(lengths) >= MANY_ROWS and least_trust == 1 else None
    variance = np.maximum(square - mean**2, square / _FARTHEST_MEAN**2)
    scorer.spread = (variance / np.where(square > 0, square, 1)).astype(dtype)
    return scorer, laid.map(rows_of), mean * (mean**2 > _FARTHEST_MEAN**2 * (square - mean**2))


def bind_linear(
    shards: Shards[WeightedRows], n_classes: int, pool: ThreadPool
) -> tuple[CenteredLinear, Shards[TableRows]]:
    """The shards hold matrices."""
    scorer, data, far = _scorer(shards, n_classes, pool)
    if not far.any():
        scorer.centre = scorer.pooled.astype(np.float64)
        return scorer, data
    shift = scorer.groups.expand(far / scorer.groups.group_sizes).astype(scorer.dtype)
    scorer, data, _ = _scorer(shards.map(_shifted, shift), n_classes, pool)
    scorer.centre = scorer.pooled + np.bincount(scorer.groups.group_of, shift)
    return scorer, data
