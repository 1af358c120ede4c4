"""Dense vectors: Gaussians with one fixed covariance, so that scores are linear in a vector."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .._data import CooEntries
from .._kernels import Array
from .._lazy import sparse
from .._linalg import DenseMatrix, LazyMatrix, Matrix, SparseMatrix, as_sparse
from .base import Family, KMeansFeatures, Regularization, Regularizer, Statistics, whitening
from .gaussian import MIN_PSEUDO_ROWS

# Keeps the scores of a vector far from all the training rows within single precision.
_MAX_ABS_Z = 1e6


class CenteredVectors(NamedTuple):
    #: float32 (n_samples, n_dimensions), with 0 in a missing row; and 1 where a row is present.
    z: DenseMatrix
    present: Array

    @property
    def has_missing(self) -> bool:
        return not self.present.all()

    def take(self, rows: Array | slice) -> CenteredVectors:
        return CenteredVectors(DenseMatrix(self.z.values[rows]), self.present[rows])


@dataclass(frozen=True, eq=False)
class VectorFeatures:
    """z = (x - center) / scale. One scale serves all the dimensions, so angles are kept."""

    center: Array
    #: The training rows' root mean square distance from the center.
    scale: float
    #: The source's column that each dimension comes from, and the number of columns.
    columns: Array
    n_columns: int
    dense = True

    def centered(self, rows: Matrix) -> CenteredVectors:
        X = rows.dense()
        z, present = np.empty(X.shape, np.float32), ~np.isnan(X[:, 0])
        np.subtract(X, self.center, out=z, casting="same_kind")
        z[~present], limit = 0, _MAX_ABS_Z * self.scale
        z.clip(-limit, limit, out=z)
        z /= np.float32(self.scale)
        return CenteredVectors(DenseMatrix(z), present.astype(np.float32))

    def transform(self, rows: Matrix) -> SparseMatrix:
        return as_sparse(self.centered(rows).z)


class LowRankCovariance(NamedTuple):
    """`variances` along the orthonormal `axes` (n_dimensions, rank), and `rest` across them."""

    axes: Array
    variances: Array
    rest: float

    @classmethod
    def spherical(cls, n_dimensions: int) -> Self:
        """With a trace of 1."""
        return cls(np.zeros((n_dimensions, 0)), np.zeros(0), 1 / n_dimensions)

    def multiply(self, X: Array, power: float = 1) -> Array:
        """The rows of X (n, n_dimensions) times the matrix to this power."""
        excess = self.variances**power - self.rest**power
        return self.rest**power * X + (X @ self.axes * excess) @ self.axes.T

    def diagonal(self) -> Array:
        return self.rest + self.axes**2 @ (self.variances - self.rest)

    def log_det(self) -> float:
        n_dimensions, rank = self.axes.shape
        return float(np.log(self.variances).sum() + (n_dimensions - rank) * np.log(self.rest))


class EmbeddingParams(NamedTuple):
    #: precision @ mean, and the mean of z: (n_components, n_dimensions).
    linear: Array
    mean: Array
    #: Half of their products, of shape (n_components,).
    log_norm: Array


class EmbeddingFamily(Family[CenteredVectors, EmbeddingParams]):
    """z ~ N(covariance @ w, covariance). theta holds each component's w in turn."""

    dtype = np.dtype(np.float32)

    def __init__(
        self, features: VectorFeatures, covariance: LowRankCovariance, n_components: int
    ) -> None:
        self.features, self.covariance, self.n_components = features, covariance, n_components
        self.n_dimensions = len(features.center)
        self.size = n_components * self.n_dimensions

    def prepare(self, rows: Matrix) -> CenteredVectors:
        return self.features.centered(rows)

    def unpack(self, theta: Array) -> EmbeddingParams:
        linear = theta.reshape(self.n_components, -1).astype(np.float64)
        mean = self.covariance.multiply(linear)
        return EmbeddingParams(linear, mean, np.einsum("lj,lj->l", linear, mean) / 2)

    def log_prob(
        self, params: EmbeddingParams, data: CenteredVectors, out: Array, add: bool
    ) -> None:
        outer = data.present.astype(out.dtype), -params.log_norm.astype(out.dtype)
        data.z.product(params.linear.T.astype(out.dtype, "C"), out=out, add=add, outer=outer)

    def squared_distances(self, data: CenteredVectors) -> Array:
        """Mahalanobis', from the center: (n_samples,)."""
        return np.einsum("ij,ij->i", self.covariance.multiply(data.z.values, -1), data.z.values)

    def log_pooled(self, data: CenteredVectors) -> Array:
        log_det = self.n_dimensions * np.log(2 * np.pi * self.features.scale**2)
        log_det += self.covariance.log_det()
        return -(self.squared_distances(data) + np.where(data.present, log_det, 0)) / 2

    def statistics(self, params: Any, data: CenteredVectors, R: Array) -> Statistics:
        """The sums of z, and of 1, where it is present."""
        return data.z.transposed_product(R).T, data.present.astype(np.float64) @ R

    def gradient(
        self, params: EmbeddingParams, stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        (sums, weight_sum), prior = stats, reg.g * max(reg.alpha, MIN_PSEUDO_ROWS)
        centered = params.linear - params.linear.mean(axis=0)
        out[:] = (reg.ridge * centered - sums + (weight_sum + prior)[:, None] * params.mean).ravel()
        penalty = reg.ridge * np.vdot(centered, centered) / 2
        return Regularization(prior * params.log_norm.sum(), penalty)

    def hessian_diag(
        self, params: Any, data: CenteredVectors, H: Array, resp: Array, reg: Regularizer
    ) -> Array:
        n_rows = data.present @ (H + resp) + reg.prior + 1e-9
        return (np.outer(n_rows, self.covariance.diagonal()) + reg.ridge).ravel()

    def maximize(self, stats: Statistics, alpha: float) -> Array:
        mean = stats[0] / (stats[1] + max(alpha, MIN_PSEUDO_ROWS))[:, None]
        return self.covariance.multiply(mean, -1).ravel()

    def kmeans_features(self, data: CenteredVectors) -> KMeansFeatures:
        return KMeansFeatures(data.z, np.ones(len(data.present)), np.ones(self.n_dimensions))

    def mean(self, params: EmbeddingParams) -> Array:
        return self.features.center + self.features.scale * params.mean

    def expect(self, params: EmbeddingParams, data: CenteredVectors, R: Array) -> CooEntries:
        rows = np.flatnonzero(data.present == 0)
        positions, dimensions = np.indices((len(rows), self.n_dimensions)).reshape(2, -1)
        return CooEntries(rows[positions], dimensions, (R[rows] @ self.mean(params)).ravel())

    def sample(
        self, params: EmbeddingParams, component: int, n: int, rng: np.random.Generator
    ) -> Array:
        noise = self.covariance.multiply(rng.standard_normal((n, self.n_dimensions)), 0.5)
        return self.features.center + self.features.scale * (params.mean[component] + noise)

    def contributions(self, params: EmbeddingParams, data: CenteredVectors, D: Array) -> Matrix:
        """By the source's columns, and so one for a whole vector."""
        halves = D @ (params.linear * params.mean) / 2
        terms = (D @ params.linear) * data.z.values - data.present[:, None] * halves
        n, features = self.n_dimensions, self.features
        entries = np.ones(n), features.columns, np.arange(n + 1)
        return DenseMatrix(terms @ sparse.csr_array(entries, (n, features.n_columns)))

    def adopt(self, other: Any, params: EmbeddingParams) -> Array | None:
        if type(other) is not type(self) or other.size != self.size:
            return None
        mean = (other.mean(params) - self.features.center) / self.features.scale
        return self.covariance.multiply(mean, -1).ravel()

    def parameters(self, theta: Array, params: EmbeddingParams) -> Array:
        """The means of z."""
        return params.mean.ravel()

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        return self, self.covariance.multiply(parameters.reshape(self.n_components, -1), -1).ravel()

    def gradients(
        self,
        params: EmbeddingParams,
        rows: Matrix,
        data: CenteredVectors,
        R: Array,
        mixing: Array | None,
    ) -> LazyMatrix:
        power, scale = (-1, 1.0) if mixing is None else (-0.5, whitening(mixing))
        means = self.covariance.multiply(params.mean, power)

        def fill(data: CenteredVectors, R: Array, out: Array) -> None:
            residuals = self.covariance.multiply(data.z.values, power)[:, None] - means
            weights = R * scale * data.present[:, None]
            out[:] = (weights[:, :, None] * residuals).reshape(out.shape)

        return self._dense_gradients(rows, R, fill)

    def information(self, params: EmbeddingParams, mixing: Array) -> Array:
        axes, variances, rest = self.covariance
        return np.outer(mixing, LowRankCovariance(axes, 1 / variances, 1 / rest).diagonal()).ravel()
