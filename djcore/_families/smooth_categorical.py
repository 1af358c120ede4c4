"""The family behind `Categorical(penalty="smooth")`: the same densities, in another basis.

The basis makes the penalty a function of each column's sum of squares, and the Hessian nearly
diagonal. Without it the solver needs many iterations to move neighbouring bins together.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._kernels import Array
from .._lazy import sparse
from .._linalg import SparseMatrix
from .base import KMeansFeatures, Regularization, Regularizer, Statistics
from .categorical import CategoricalFamily, OneHot
from .table import MIN_PSEUDO_COUNT

# Up to this norm a column's penalty is about quadratic, and beyond it linear.
_HUBER_SCALE = 0.5
# The prior variances of a category, and of a bin that holds one value, beside the smooth part.
_CATEGORY_VARIANCE, _VALUE_VARIANCE = 1.5, 0.6


def _bin_covariance(shares: Array, n_components: int) -> Array:
    """Of the bins' logits. That of the orthogonal polynomial of degree k falls as 1 / k^2."""
    n = len(shares)
    k, differences = np.arange(n), np.diff(np.eye(n), axis=0)
    # These eigenvectors are the discrete Legendre polynomials, in order of degree.
    polynomials = np.linalg.eigh(differences.T * (k * (n - k))[1:] @ differences)[1]
    smooth = polynomials * (n / np.maximum(k, 2) ** 2) @ polynomials.T
    return smooth + np.diag(_VALUE_VARIANCE / n_components * shares)


def _column_basis(p: Array, shares: Array, n_components: int) -> tuple[Any, Any, Any]:
    """For a column with pooled probabilities p: a square root of its logits' covariance, the
    inverse of that, and each category's coordinates for k-means."""
    if shares.min() < 0:
        eye, scale = sparse.eye_array(len(p)), np.sqrt(_CATEGORY_VARIANCE)
        return scale * eye, eye / scale, eye
    root = np.linalg.cholesky(_bin_covariance(shares, n_components))
    root = root @ np.linalg.eigh(root.T @ (np.diag(p) - np.outer(p, p)) @ root)[1]
    ranks = np.cumsum(p) - p / 2
    return root, np.linalg.inv(root), np.sqrt(12) * (ranks[:, None] - 0.5)


class SmoothCategoricalFamily(CategoricalFamily):
    """The logits are `pooled + basis @ theta`, with a block of the basis for each column.

    A column whose part of theta has the norm r, in one component, adds
    `s (sqrt(s^2 + r^2) - s) / C` to the loss. That is a smooth group lasso.
    """

    def __init__(self, plain: CategoricalFamily) -> None:
        """`plain` has `median_shares`."""
        super().__init__(plain.sizes, plain.n_components)
        self.pooled, self.dtype, self.median_shares = plain.pooled, plain.dtype, plain.median_shares
        columns = self._by_column(np.c_[np.exp(self.pooled), self.median_shares])
        blocks = [_column_basis(part[:, 0], part[:, 1], self.n_components) for _, part in columns]
        basis, inverse, self._coordinates = (
            sparse.csr_array(sparse.block_diag(list(map(sparse.coo_array, part))))
            for part in zip(*blocks, strict=True)
        )
        self._basis, self._transposed, self._inverse = (
            SparseMatrix.of(sparse.csr_array(matrix)) for matrix in (basis, basis.T, inverse)
        )
        # In each column, the unit vector that adds one number to all the logits.
        shift = self._inverse.product(np.ones((len(self.pooled), 1)))
        self._shift = shift / np.sqrt(self._by_variable(shift**2))

    def logits(self, theta: Array) -> Array:
        return self._basis.product(super().logits(theta).astype(np.float64, copy=False))

    def _theta(self, logits: Array) -> Array:
        """The shortest that gives these probabilities."""
        theta = self._inverse.product(np.ascontiguousarray(logits))
        return theta - self._shift * self._by_variable(self._shift * theta)

    def _through_normalization(self, logs: Array, grad: Array) -> Array:
        grad = super()._through_normalization(logs, grad)
        return self._transposed.product(np.ascontiguousarray(grad))

    def _penalty(self, params: Array) -> tuple[float, Array, Array]:
        """At C = 1: its value, theta, and the factor that turns theta into its gradient."""
        theta = self._theta(params)
        norms = np.sqrt(_HUBER_SCALE**2 + np.add.reduceat(theta**2, self._block_starts))
        factor = (_HUBER_SCALE / norms).repeat(self._block_sizes, axis=0)
        return float(_HUBER_SCALE * (norms - _HUBER_SCALE).sum()), theta, factor

    def gradient(
        self, params: Array, stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        prior = reg.g * max(reg.alpha, MIN_PSEUDO_COUNT)
        penalty, theta, factor = self._penalty(params)
        grad = self._through_normalization(self._log_table(params), -stats[0] - prior)
        out[:] = (grad + reg.ridge * factor * theta).ravel()
        return Regularization(-prior * params.sum(), reg.ridge * penalty)

    def _scatter(self, counts: Array, p: Array) -> Array:
        """Each basis function's sum of squares over the counts, about its mean under p."""
        mean, sums = self._transposed.product(p), self._transposed.product(counts)
        squares = self._transposed.product(counts, squared=True)
        return (squares - mean * (2 * sums - mean * self._by_variable(counts))).clip(0)

    def hessian_diag(
        self, params: Array, data: OneHot, H: Array, resp: Array, reg: Regularizer
    ) -> Array:
        p = np.exp(self._log_table(params))
        counts = data.matrix.transposed_product(resp + 0.01 * H) + reg.prior
        counts = data.matrix.transposed_product(H) + self._by_variable(counts) * p
        # The floor is for the shift, which has no curvature.
        floor = 1e-6 * self._by_variable(counts) + 1e-12
        return (self._scatter(counts, p) + reg.ridge * self._penalty(params)[2] + floor).ravel()

    def penalized_start(self, stats: Statistics, reg: Regularizer) -> Array:
        """One Newton step from the pooled density. The counts themselves are too rough."""
        logs = np.broadcast_to(self.pooled[:, None], stats[0].shape)
        p, totals = np.exp(logs), self._by_variable(stats[0])
        curvature = self._scatter(totals * p, p) + 1e-6 * totals + 1
        return (self._through_normalization(logs, stats[0]) / curvature).ravel()

    def stored_form(self, theta: Array) -> tuple[CategoricalFamily, Array]:
        plain = CategoricalFamily(self.sizes, self.n_components)
        plain.pooled, plain.median_shares = self.pooled, self.median_shares
        return plain, self.logits(theta).ravel()

    def with_parameters(self, parameters: Array) -> tuple[Any, Array]:
        """In the plain basis, which keeps a number that is added to all of a column's logits."""
        return self.stored_form(np.zeros(self.size))[0].with_parameters(parameters)

    def kmeans_features(self, data: OneHot) -> KMeansFeatures:
        """A bin is its rank, so that neighbours are near."""
        points = sparse.csr_array(data.matrix.unwrap() @ self._coordinates)
        n_samples, n_features = points.shape
        return KMeansFeatures(SparseMatrix.of(points), np.ones(n_samples), np.ones(n_features))
