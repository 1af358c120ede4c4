"""Plain linear scores, with no density behind them: logistic regression."""

import numpy as np
from scipy import sparse

from .._data import WeightedRows, rows_of
from .._families import MANY_ROWS, CenteredLinear, TableRows, outlier_weights
from .._kernels import Array
from .._linalg import DenseMatrix, QuantileSketch, SparseMatrix
from .._shards import Shards, tree_reduce
from ._column_stats import arrange_shards

# Subtracting a mean from the sum loses digits in proportion to mean / spread. Beyond this
# ratio it is subtracted from a copy of the data. Such a column has almost no zeros to fill.
_MAX_MEAN_RATIO = 10.0
# A row counts for at most this many times the median row's sum of squares.
_MAX_NORM_RATIO = 100.0


def _squared_norms(shard: WeightedRows) -> tuple[QuantileSketch, float, bool, int]:
    X = shard.rows.matrix
    norms = X.row_sums(squared=True)
    sketch = QuantileSketch(norms[norms > 0], shard.weights[norms > 0]).compressed()
    return sketch, float(norms.max()), X.values.dtype == np.float64, len(norms)


def _sums(shard: WeightedRows, max_squared_norm: float | None) -> tuple[float, Array, Array]:
    X, weights = shard.rows.matrix, shard.weights
    if max_squared_norm is not None:
        weights = weights * outlier_weights(X, max_squared_norm)
    return weights.sum(), X.column_sums(weights), X.column_sums(weights, squared=True)


def _shifted(shard: WeightedRows, shift: Array) -> WeightedRows:
    X = shard.rows
    if isinstance(X, DenseMatrix):
        return shard._replace(rows=DenseMatrix(X.values - shift))
    ones = sparse.csr_array(np.ones((X.shape[0], 1), shift.dtype))
    return shard._replace(rows=SparseMatrix.of(X.unwrap() - ones @ sparse.csr_array(shift[None])))


def _scorer(
    shards: Shards[WeightedRows], n_classes: int
) -> tuple[CenteredLinear, Shards[TableRows], Array]:
    """The scorer, its data, and each merged column's mean if far from zero, or else 0.

    Outlying rows are down-weighted. Otherwise one value of 99999 would set its column's scale,
    and the solver would take the tiny steps that follow for convergence.
    """
    arranged, groups = arrange_shards(shards)
    sketches, largest, doubles, lengths = zip(*arranged.collect(_squared_norms), strict=True)
    norms, dtype = tree_reduce(sketches), np.dtype(np.float64 if any(doubles) else np.float32)
    max_squared_norm = _MAX_NORM_RATIO * norms.median() if len(norms.values) else 1.0
    min_outlier_weight = max_squared_norm / max(*largest, max_squared_norm)
    weight_sum, first, second = arranged.total(
        _sums, max_squared_norm if min_outlier_weight < 1 else None
    )
    mean, square = first / weight_sum, second / weight_sum
    scorer = CenteredLinear(groups, mean, n_classes, dtype)
    scorer.max_squared_norm, scorer.min_outlier_weight = max_squared_norm, min_outlier_weight
    scorer.mean_squares = square if sum(lengths) >= MANY_ROWS and min_outlier_weight == 1 else None
    variance = np.maximum(square - mean**2, square / _MAX_MEAN_RATIO**2)
    scorer.variance = np.maximum(square - mean**2, 0)
    scorer.variance_ratio = (variance / np.where(square > 0, square, 1)).astype(dtype)
    return scorer, arranged.map(rows_of), mean * (mean**2 > _MAX_MEAN_RATIO**2 * (square - mean**2))


def bind_linear(
    shards: Shards[WeightedRows], n_classes: int
) -> tuple[CenteredLinear, Shards[TableRows]]:
    """The linear family for shards of matrices, and the shards as it takes them."""
    scorer, data, large_means = _scorer(shards, n_classes)
    if not large_means.any():
        scorer.center = scorer.pooled.astype(np.float64)
        return scorer, data
    shift = scorer.groups.expand(large_means / scorer.groups.group_sizes).astype(scorer.dtype)
    scorer, data, _ = _scorer(shards.map(_shifted, shift), n_classes)
    scorer.center = scorer.pooled + np.bincount(scorer.groups.group_of, shift)
    return scorer, data
