"""Rows of probabilities."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from .._data import CooEntries
from .._kernels import Array
from .._lazy import special
from .._linalg import DenseMatrix, LazyMatrix, Matrix
from .base import Family, KMeansFeatures, Regularization, Regularizer, Statistics

# The density is zero or infinite at 0, so smaller probabilities count as this.
_MIN_PROBABILITY = 1e-12
# Identical rows would send the concentration to infinity.
_MAX_CONCENTRATION = 1e7
_MIN_ALPHA = 1e-9


class LogProportions(NamedTuple):
    #: Of shape (n_samples, n_features), with 0 where missing.
    logs: Array
    missing: Array | None
    #: One minus the sum of the observed parts, or 1 where none is missing.
    rest: Array

    @property
    def has_missing(self) -> bool:
        return self.missing is not None

    @property
    def observed(self) -> Array:
        return np.ones_like(self.logs) if self.missing is None else 1 - self.missing

    def take(self, rows: Array | slice) -> LogProportions:
        missing = None if self.missing is None else self.missing[rows]
        return LogProportions(self.logs[rows], missing, self.rest[rows])


def _expected_logs(a: Array) -> Array:
    return special.digamma(a) - special.digamma(a.sum(axis=-1, keepdims=True))


def _partition(a: Array) -> Array:
    return special.gammaln(a).sum(axis=-1) - special.gammaln(a.sum(axis=-1))


def fit_concentrations(logs: Array) -> Array:
    """The concentrations (n, n_features) at which E[log x] is `logs`, by Newton's method."""
    geometric_means, n_features = np.exp(logs), logs.shape[1]
    # Jensen's gap, 1 - sum(exp(logs)), is about (width - 1) / (2 * total concentration).
    total = geometric_means.sum(axis=1, keepdims=True)
    jensen_gap = np.maximum(1 - total, (n_features - 1) / (2 * _MAX_CONCENTRATION))
    logs = logs + np.log(np.where(jensen_gap > 1 - total, (1 - jensen_gap) / total, 1))
    target = logs + special.digamma((n_features - 1) / (2 * jensen_gap))
    # A close inverse of the digamma function gives the start.
    a = np.where(
        target >= -2.22, np.exp(target) + 0.5, -1 / np.minimum(target + np.euler_gamma, -1)
    )
    for _ in range(200):
        grad, trigamma = logs - _expected_logs(a), special.polygamma(1, a)
        shared = 1 / special.polygamma(1, a.sum(axis=1)) - (1 / trigamma).sum(axis=1)
        step = (grad + ((grad / trigamma).sum(axis=1) / shared)[:, None]) / trigamma
        a = a + step / np.maximum(2 * (-step / a).max(axis=1, keepdims=True), 1)
        if (np.abs(step) <= a * (1e-10 + 1e-14 * a.sum(axis=1, keepdims=True))).all():
            break
    return a


class DirichletFamily(Family[LogProportions, Array]):
    """p(x) = prod x^(a - 1) / B(a). The params are a = pooled * exp(theta).

    Both are (n_components, n_features). The missing parts of a row are merged into one.
    """

    dtype = np.dtype(np.float64)

    def __init__(self, pooled: Array, n_components: int) -> None:
        self.pooled, self.n_components = pooled, n_components
        self.size = n_components * len(pooled)

    def unpack(self, theta: Array) -> Array:
        a = self.pooled * np.exp(theta.reshape(self.n_components, -1))
        # Far beyond the limit rounding dominates the density; NaN makes the solver step back.
        return np.where(a.sum(axis=1, keepdims=True) < 100 * _MAX_CONCENTRATION, a, np.nan)

    def prepare(self, rows: Matrix) -> LogProportions:
        X = rows.dense()
        missing = np.isnan(X)
        logs = np.log(np.maximum(np.where(missing, 1, X), _MIN_PROBABILITY))
        rest = np.where(missing.any(axis=1), 1 - np.nansum(X, axis=1), 1).clip(_MIN_PROBABILITY)
        return LogProportions(logs, missing.astype(np.float64) if missing.any() else None, rest)

    @staticmethod
    def _merged(a: Array, missing: Array) -> Array:
        """The concentration of each row's missing parts together; 1 where there are none."""
        return missing @ a.T + ~missing.any(axis=1, keepdims=True)

    def log_prob(self, params: Array, data: LogProportions, out: Array, add: bool) -> None:
        outer = np.ones(len(out)), -_partition(params)
        DenseMatrix(data.logs).product(params.T - 1, out=out, add=add, outer=outer)
        if data.missing is not None:
            merged = self._merged(params, data.missing)
            out += (merged - 1) * np.log(data.rest)[:, None] - special.gammaln(merged)
            out += data.missing @ special.gammaln(params).T

    def log_pooled(self, data: LogProportions) -> Array:
        return np.zeros(len(data.logs))

    def statistics(self, params: Array, data: LogProportions, R: Array) -> Statistics:
        """The expected sums of the logs, and of 1."""
        sums = DenseMatrix(data.logs).transposed_product(R).T
        if data.missing is not None:
            rest = np.log(data.rest)[:, None] - special.digamma(self._merged(params, data.missing))
            sums = sums + (R * rest).T @ data.missing
            sums += special.digamma(params) * (R.T @ data.missing)
        return sums, R.sum(axis=0)

    def _with_prior(self, stats: Statistics, alpha: float) -> Statistics:
        return stats[0] + alpha * _expected_logs(self.pooled), stats[1][:, None] + alpha

    def gradient(
        self, params: Array, stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        prior = reg.g * max(reg.alpha, _MIN_ALPHA)
        sums, weight_sum = self._with_prior(stats, prior)
        centered = params - params.mean(axis=0)
        grad = reg.ridge * centered - sums + weight_sum * _expected_logs(params)
        out[:] = (params * grad).ravel()
        log_prior = prior * (params @ _expected_logs(self.pooled) - _partition(params)).sum()
        return Regularization(-log_prior, reg.ridge * np.vdot(centered, centered) / 2)

    def hessian_diag(
        self, params: Array, data: LogProportions, H: Array, resp: Array, reg: Regularizer
    ) -> Array:
        observed = data.observed
        mean = _expected_logs(params)
        scatter = H.T @ data.logs**2 - 2 * mean * (H.T @ data.logs) + mean**2 * (H.T @ observed)
        n_eff = (resp + 0.01 * H).T @ observed + reg.prior + 1e-9
        diagonal = np.maximum(scatter, 0) + n_eff * special.polygamma(1, params) + reg.ridge
        return (params**2 * diagonal).ravel()

    def maximize(self, stats: Statistics, alpha: float) -> Array:
        sums, weight_sum = self._with_prior(stats, max(alpha, _MIN_ALPHA))
        return np.log(fit_concentrations(sums / weight_sum) / self.pooled).ravel()

    def mean(self, params: Array) -> Array:
        return params / params.sum(axis=1, keepdims=True)

    def expect(self, params: Array, data: LogProportions, R: Array) -> CooEntries:
        missing = np.zeros_like(data.logs) if data.missing is None else data.missing
        imputed = data.rest[:, None] * ((R / self._merged(params, missing)) @ params)
        rows, columns = np.nonzero(missing)
        return CooEntries(rows, columns, imputed[rows, columns])

    def sample(self, params: Array, component: int, n: int, rng: np.random.Generator) -> Array:
        return rng.dirichlet(params[component], n)

    def contributions(self, params: Array, data: LogProportions, D: Array) -> Matrix:
        observed = data.observed
        # Each column gets its divergence from the mean, and an equal part of the remainder.
        terms = (D @ params) * (data.logs + 1) - D @ (params * np.log(self.mean(params)))
        terms = observed * (terms - np.exp(data.logs) * (D @ params.sum(axis=1))[:, None])
        scores = np.empty_like(D)
        self.log_prob(params, data, scores, False)
        rest = ((D * scores).sum(axis=1) - terms.sum(axis=1)) / np.maximum(observed.sum(axis=1), 1)
        return DenseMatrix(terms + observed * rest[:, None])

    def kmeans_features(self, data: LogProportions) -> KMeansFeatures:
        ones = np.ones(len(data.logs))
        weights = 1 / special.polygamma(1, self.pooled)
        deviations = (data.logs - _expected_logs(self.pooled)) * data.observed
        return KMeansFeatures(DenseMatrix(deviations), ones, weights)

    def adopt(self, other: Any, params: Array) -> Array | None:
        alike = type(other) is type(self) and other.size == self.size
        return np.log(params / self.pooled).ravel() if alike else None

    def parameters(self, theta: Array, params: Array) -> Array:
        return np.log(params).ravel()

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        return self, (parameters.reshape(self.n_components, -1) - np.log(self.pooled)).ravel()

    def gradients(
        self, params: Array, rows: Matrix, data: LogProportions, R: Array, mixing: Array | None
    ) -> LazyMatrix:
        whiteners = None
        if mixing is not None:
            matrices = np.array([_information(a) for a in params]) * mixing[:, None, None]
            values, vectors = np.linalg.eigh(matrices)
            roots = np.maximum(values, 1e-14 * values[:, -1:]) ** -0.5
            whiteners = (vectors * roots[:, None]) @ vectors.swapaxes(1, 2)

        def fill(data: LogProportions, R: Array, out: Array) -> None:
            for k, columns in enumerate(np.split(out, len(params), 1)):
                a = params[k]
                grad = data.logs - _expected_logs(a)
                if data.missing is not None:
                    merged = special.digamma(self._merged(a[None], data.missing))
                    imputed = np.log(data.rest)[:, None] - merged + special.digamma(a)
                    grad += data.missing * imputed
                grad *= R[:, k, None] * a
                columns[:] = grad if whiteners is None else grad @ whiteners[k]

        return self._dense_gradients(rows, R, fill)

    def information(self, params: Array, mixing: Array) -> Array:
        total = params.sum(axis=1, keepdims=True)
        variance = special.polygamma(1, params) - special.polygamma(1, total)
        return (mixing[:, None] * params**2 * variance).ravel()


def _information(a: Array) -> Array:
    """The Fisher information of one Dirichlet, in the logs of its concentrations."""
    return (np.diag(special.polygamma(1, a)) - special.polygamma(1, a.sum())) * np.outer(a, a)
