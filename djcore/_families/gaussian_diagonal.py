"""Gaussians with independent columns."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Array, gaussian
from .._linalg import DenseMatrix, LazyMatrix, Matrix
from .base import Regularization, Regularizer, Statistics, SupportsFusedEStep
from .gaussian import (
    FLOOR,
    MIN_EXCESS,
    MIN_FITTED_EXCESS,
    MIN_PSEUDO_ROWS,
    GaussianFamily,
    StandardizedRows,
    Standardizer,
    as_array,
)
from .gaussian_features import GaussianFeatures

# Float32 will do while a score's terms, together, are no larger than this. It then rounds a
# row's score, and a variance, by about 1e-5 at most.
_FLOAT32_MAX_TERMS = 200
# A responsibility times a weight below this could underflow in float32.
_FLOAT32_MIN_WEIGHT = 1e-7


class DiagonalParams(NamedTuple):
    #: mean / variance, the variance and the mean: (n_components, n_features).
    linear: Array
    variance: Array
    mean: Array
    #: A column for each component: what multiplies z, its square and 1 in each column's log
    #: density, and then the sum of those last.
    terms: Array
    #: What one pseudo-row in every component adds to the loss.
    prior_loss: float

    def table(self, has_missing: bool, log_weights: Array | float = 0) -> Array:
        """What multiplies each of the `GaussianFeatures` in a score."""
        table = self.terms[: (2 + has_missing) * self.mean.shape[1] + 1].copy()
        table[-1] = log_weights if has_missing else log_weights + self.terms[-1]
        return table

    def fits_float32(self) -> bool:
        """False if a mean is so many deviations from 0 that a score's terms would cancel."""
        terms = 1 + self.linear * self.mean
        return bool(np.square(terms).sum(axis=1).max() <= _FLOAT32_MAX_TERMS**2)


class DiagonalFamily(GaussianFamily[GaussianFeatures, DiagonalParams], SupportsFusedEStep):
    """z ~ N(mean, diag(variance)), with variance = FLOOR + (1 - FLOOR) exp(-t).

    theta is (2, n_components, n_features): mean / variance, and then t.
    """

    def __init__(self, scaler: Standardizer, n_components: int) -> None:
        super().__init__(scaler, n_components)
        self.size = 2 * n_components * self.n_features

    def prepare(self, rows: Matrix) -> GaussianFeatures:
        return GaussianFeatures.of(as_array(rows), self.scaler)

    def unpack(self, theta: Array) -> DiagonalParams:
        halves = theta.astype(np.float64, copy=False).reshape(2, self.n_components, self.n_features)
        out, terms = np.empty(halves.shape), np.empty((3 * self.n_features + 1, self.n_components))
        prior_loss = gaussian.unpack(halves, FLOOR, out, terms)
        return DiagonalParams(halves[0], out[0], out[1], terms, prior_loss)

    def _theta(self, mean: Array, variance: Array, min_excess: float = MIN_FITTED_EXCESS) -> Array:
        """theta for means and variances in standardised units."""
        theta = np.empty(self.size)
        gaussian.pack(mean, variance, FLOOR, min_excess, theta)
        return theta

    def log_prob(
        self, params: DiagonalParams, data: GaussianFeatures, out: Array, add: bool
    ) -> None:
        data.product(params.table(data.has_missing), out, add)

    def _split_sums(self, sums: Array, has_missing: bool) -> Statistics:
        n = self.n_features
        weight_sum = sums[2 * n : -1] if has_missing else sums[-1:].repeat(n, axis=0)
        return sums[:n].T, sums[n : 2 * n].T, weight_sum.T

    def statistics(self, params: DiagonalParams, data: GaussianFeatures, R: Array) -> Statistics:
        """The sums of z, of its square, and of 1, where it is observed."""
        return self._split_sums(data.transposed_product(R), data.has_missing)

    def e_step(
        self,
        params: DiagonalParams,
        data: GaussianFeatures,
        log_weights: Array,
        sample_weight: Array,
    ) -> tuple[float, Array, Statistics]:
        table = params.table(data.has_missing, log_weights)
        single = (
            data.values.dtype == np.float32
            and params.fits_float32()
            and sample_weight.min(initial=1) >= _FLOAT32_MIN_WEIGHT
        )
        likelihood, sums = data.e_step(table, sample_weight, single=single)
        if single and not np.isfinite(likelihood + sums.sum()):
            likelihood, sums = data.e_step(table, sample_weight)
        return likelihood, sums[-1], self._split_sums(sums, data.has_missing)

    def prior_cost(
        self, params: DiagonalParams, stats: Statistics, reg: Regularizer, scratch: Array
    ) -> float:
        return reg.g * max(reg.alpha, MIN_PSEUDO_ROWS) * params.prior_loss

    def gradient(
        self, params: DiagonalParams, stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        prior, (linear, variance, mean) = reg.g * max(reg.alpha, MIN_PSEUDO_ROWS), params[:3]
        first, second, weight_sum = stats[0], stats[1] + prior, stats[2] + prior
        quadratic = -0.5 / variance
        centered = np.stack([linear - linear.mean(axis=0), quadratic - quadratic.mean(axis=0)])
        grad = reg.ridge * centered - [
            first - weight_sum * mean,
            second - weight_sum * (mean**2 + variance),
        ]
        grad[1] *= -(variance - FLOOR) / (2 * variance**2)
        out[:] = grad.ravel()
        penalty = reg.ridge * np.vdot(centered, centered) / 2
        return Regularization(self.prior_cost(params, stats, reg, out), penalty)

    def hessian_diag(
        self,
        params: DiagonalParams,
        data: GaussianFeatures,
        H: Array,
        resp: Array,
        reg: Regularizer,
    ) -> Array:
        variance, mean = params.variance, params.mean
        first, second, total = self.statistics(params, data, H)
        z = self._standardized(data).z
        fourth = DenseMatrix(np.square(z, out=z)).transposed_product(H, squared=True).T
        n_eff = self.statistics(params, data, resp + 0.01 * H)[2] + reg.prior
        moment = mean**2 + variance
        h_linear = np.maximum(second - 2 * mean * first + mean**2 * total, 0) + n_eff * variance
        h_square = fourth - 2 * moment * second + moment**2 * total
        h_square = np.maximum(h_square, 0) + n_eff * variance * (2 * variance + 4 * mean**2)
        return np.stack([h_linear + reg.ridge, (h_square + reg.ridge) / (4 * variance**2)]).ravel()

    def maximize(self, stats: Statistics, alpha: float) -> Array:
        first, second, weight_sum = stats
        alpha = max(alpha, MIN_PSEUDO_ROWS)
        weight_sum = weight_sum + alpha
        mean = first / weight_sum
        return self._theta(mean, (second + alpha) / weight_sum - mean * mean)

    def covariance(self, params: DiagonalParams) -> Array:
        """The variances in the data's units, of shape (n_components, n_features)."""
        variance = np.tile(self.scaler.scale**2, (self.n_components, 1))
        variance[:, self.scaler.varying] *= params.variance
        return variance

    def adopt(self, other: Any, params: DiagonalParams) -> Array | None:
        if type(other) is not type(self) or not self.scaler.has_same_columns(other.scaler):
            return None
        factor, shift = self.scaler.conversion(other.scaler)
        return self._theta(params.mean * factor + shift, params.variance * factor**2)

    def parameters(self, theta: Array, params: DiagonalParams) -> Array:
        """Each component's means, and then the logs of its standard deviations."""
        return np.hstack([params.mean, np.log(params.variance) / 2]).ravel()

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        mean, logs = parameters.reshape(self.n_components, 2, self.n_features).swapaxes(0, 1)
        return self, self._theta(mean, np.exp(2 * logs), MIN_EXCESS)

    def _scale(self, params: DiagonalParams, mixing: Array | None) -> Array:
        scale = np.stack([params.variance**-0.5, np.ones_like(params.mean)], axis=1)
        if mixing is not None:
            scale /= np.sqrt(self.information(params, mixing)).reshape(scale.shape)
        return scale

    def gradient_sum(
        self, params: DiagonalParams, stats: Statistics, mixing: Array | None
    ) -> Array:
        """The sum of `gradients` over the rows that gave these statistics: (n_parameters,)."""
        first, second, total = stats
        deviations = first - total * params.mean
        squares = (second - params.mean * (first + deviations)) / params.variance
        sums = np.stack([deviations / np.sqrt(params.variance), squares - total], axis=1)
        return (sums * self._scale(params, mixing)).ravel()

    def e_step_function(
        self, params: DiagonalParams, log_weights: Array
    ) -> Callable[[Array], Statistics | None]:
        """The E-step of a mixture of this family alone.

        It gives None for rows with missing or huge values.
        """
        table = params.table(False, log_weights)

        def e_step(raw: Array) -> Statistics | None:
            data = GaussianFeatures.of(raw, self.scaler, complete=True)
            _, sums = data.e_step(table, np.ones(len(raw)))
            return self._split_sums(sums, False) if sums.max() < 1e100 else None

        return e_step

    def gradients(
        self,
        params: DiagonalParams,
        rows: Matrix,
        data: GaussianFeatures,
        R: Array,
        mixing: Array | None,
    ) -> LazyMatrix:
        mean, inverse, scale = params.mean, params.variance**-0.5, self._scale(params, mixing)

        def fill(data: GaussianFeatures, R: Array, out: Array) -> None:
            standard = self._standardized(data)
            observed = None if standard.observed is None else standard.observed.view(np.uint8)
            gaussian.gradients(standard.z, observed, mean, inverse, scale, R, out)

        def gradient_sum(sample_weight: Array) -> Array:
            stats = self.statistics(params, data, R * sample_weight[:, None])
            return self.gradient_sum(params, stats, mixing)

        part = self._dense_gradients(rows, R, fill)
        part.fast_sum = gradient_sum
        return part

    def information(self, params: DiagonalParams, mixing: Array) -> Array:
        each = np.hstack([1 / params.variance, np.full_like(params.variance, 2)])
        return (mixing[:, None] * each).ravel()

    def _conditional_mean(self, params: DiagonalParams, data: StandardizedRows, R: Array) -> Array:
        return data.z if data.observed is None else np.where(data.observed, data.z, R @ params.mean)

    def _scale_noise(self, params: DiagonalParams, component: int, draws: Array) -> Array:
        return draws * np.sqrt(params.variance[component])

    def _log_prob_by_column(
        self, params: DiagonalParams, data: StandardizedRows, component: int
    ) -> Array:
        variance = params.variance[component]
        terms = -((data.z - params.mean[component]) ** 2 / variance + np.log(variance)) / 2
        return terms if data.observed is None else terms * data.observed
