"""Gaussians with independent columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Array, ThreadPool, gaussian
from .._linalg import DenseMatrix, LazyMatrix, Matrix
from .base import Regularization, Regularizer, Statistics, SupportsFusedEStep
from .gaussian import (
    FITTED_EXCESS,
    FLOOR,
    LEAST_EXCESS,
    MIN_PSEUDO_ROWS,
    NormalFamily,
    StandardizedRows,
    Standardizer,
    as_array,
)
from .gaussian_features import GaussianFeatures

# Float32 will do while a score's terms, together, are no larger than this. It then rounds a
# row's score, and a variance, by about 1e-5 at most.
_LARGEST_FOR_SINGLE = 200
# A responsibility times a weight below this could underflow in float32.
_LIGHTEST_FOR_SINGLE = 1e-7


class Diagonal(NamedTuple):
    #: These three are (components, columns).
    linear: Array
    variance: Array
    mean: Array
    #: A column for each component: what multiplies z, its square and 1 in each column's log
    #: density, and then the sum of those last.
    terms: Array
    #: What one pseudo-row in every component adds to the loss.
    surprise: float

    def table(self, gaps: bool, log_weights: Array | float = 0) -> Array:
        """What multiplies each of the `GaussianFeatures` in a score."""
        table = self.terms[: (2 + gaps) * self.mean.shape[1] + 1].copy()
        table[-1] = log_weights if gaps else log_weights + self.terms[-1]
        return table

    def suits_single(self) -> bool:
        """Terms cancel where a mean is many of its own deviations from the column's."""
        terms = 1 + self.linear * self.mean
        return bool(np.square(terms).sum(axis=1).max() <= _LARGEST_FOR_SINGLE**2)


class DiagonalFamily(NormalFamily[GaussianFeatures, Diagonal], SupportsFusedEStep):
    """theta holds mean / variance, and then t, with variance = FLOOR + (1 - FLOOR) exp(-t)."""

    def __init__(self, units: Standardizer, n_components: int) -> None:
        super().__init__(units, n_components)
        self.size = 2 * n_components * self.width

    def prepare(self, rows: Matrix, pool: ThreadPool) -> GaussianFeatures:
        return GaussianFeatures.of(as_array(rows), self.units)

    def unpack(self, theta: Array, pool: ThreadPool) -> Diagonal:
        halves = theta.astype(np.float64, copy=False).reshape(2, self.n_components, self.width)
        out, terms = np.empty(halves.shape), np.empty((3 * self.width + 1, self.n_components))
        surprise = gaussian.unpack(halves, FLOOR, out, terms)
        return Diagonal(halves[0], out[0], out[1], terms, surprise)

    def _theta(self, mean: Array, variance: Array, least: float = FITTED_EXCESS) -> Array:
        theta = np.empty(self.size)
        gaussian.pack(mean, variance, FLOOR, least, theta)
        return theta

    def log_prob(
        self, params: Diagonal, data: GaussianFeatures, pool: ThreadPool, out: Array, add: bool
    ) -> None:
        data.product(params.table(data.has_missing), pool, out, add)

    def _named(self, sums: Array, gaps: bool) -> Statistics:
        width = self.width
        weight_sum = sums[2 * width : -1] if gaps else sums[-1:].repeat(width, axis=0)
        return sums[:width].T, sums[width : 2 * width].T, weight_sum.T

    def statistics(
        self, params: Diagonal, data: GaussianFeatures, R: Array, pool: ThreadPool
    ) -> Statistics:
        """The sums of z, of its square, and of 1, where it is observed."""
        return self._named(data.transposed_product(R, pool), data.has_missing)

    def e_step(
        self,
        params: Diagonal,
        data: GaussianFeatures,
        log_weights: Array,
        sample_weight: Array,
        pool: ThreadPool,
    ) -> tuple[float, Array, Statistics]:
        table = params.table(data.has_missing, log_weights)
        single = (
            data.values.dtype == np.float32
            and params.suits_single()
            and sample_weight.min(initial=1) >= _LIGHTEST_FOR_SINGLE
        )
        likelihood, sums = data.expect(table, sample_weight, pool, single=single)
        if single and not np.isfinite(likelihood + sums.sum()):
            likelihood, sums = data.expect(table, sample_weight, pool)
        return likelihood, sums[-1], self._named(sums, data.has_missing)

    def prior_cost(
        self,
        params: Diagonal,
        statistics: Statistics,
        reg: Regularizer,
        pool: ThreadPool,
        scratch: Array,
    ) -> float:
        return reg.g * max(reg.alpha, MIN_PSEUDO_ROWS) * params.surprise

    def gradient(
        self,
        params: Diagonal,
        statistics: Statistics,
        reg: Regularizer,
        pool: ThreadPool,
        out: Array,
    ) -> Regularization:
        prior, (linear, variance, mean) = reg.g * max(reg.alpha, MIN_PSEUDO_ROWS), params[:3]
        first, second, weight_sum = statistics[0], statistics[1] + prior, statistics[2] + prior
        quadratic = -0.5 / variance
        centred = np.stack([linear - linear.mean(axis=0), quadratic - quadratic.mean(axis=0)])
        slopes = reg.ridge * centred - [
            first - weight_sum * mean,
            second - weight_sum * (mean**2 + variance),
        ]
        slopes[1] *= -(variance - FLOOR) / (2 * variance**2)
        out[:] = slopes.ravel()
        penalty = reg.ridge * np.vdot(centred, centred) / 2
        return Regularization(self.prior_cost(params, statistics, reg, pool, out), penalty)

    def hessian_diag(
        self,
        params: Diagonal,
        data: GaussianFeatures,
        H: Array,
        weight_sum: Array,
        reg: Regularizer,
        pool: ThreadPool,
    ) -> Array:
        variance, mean = params.variance, params.mean
        first, second, total = self.statistics(params, data, H, pool)
        z = self._standard(data, pool).z
        fourth = DenseMatrix(np.square(z, out=z)).transposed_product(H, pool, squared=True).T
        rows = self.statistics(params, data, weight_sum + 0.01 * H, pool)[2] + reg.prior
        moment = mean**2 + variance
        of_linear = np.maximum(second - 2 * mean * first + mean**2 * total, 0) + rows * variance
        of_square = fourth - 2 * moment * second + moment**2 * total
        of_square = np.maximum(of_square, 0) + rows * variance * (2 * variance + 4 * mean**2)
        return np.stack(
            [of_linear + reg.ridge, (of_square + reg.ridge) / (4 * variance**2)]
        ).ravel()

    def maximize(self, statistics: Statistics, alpha: float, pool: ThreadPool) -> Array:
        first, second, weight_sum = statistics
        alpha = max(alpha, MIN_PSEUDO_ROWS)
        weight_sum = weight_sum + alpha
        mean = first / weight_sum
        return self._theta(mean, (second + alpha) / weight_sum - mean * mean)

    def covariance(self, params: Diagonal) -> Array:
        variance = np.tile(self.units.spread**2, (self.n_components, 1))
        variance[:, self.units.varying] *= params.variance
        return variance

    def adopt(self, other: Any, params: Diagonal) -> Array | None:
        if type(other) is not type(self) or not self.units.is_like(other.units):
            return None
        factor, shift = self.units.conversion(other.units)
        return self._theta(params.mean * factor + shift, params.variance * factor**2)

    def parameters(self, theta: Array, params: Diagonal) -> Array:
        """Each component's means, and then the logs of its standard deviations."""
        return np.hstack([params.mean, np.log(params.variance) / 2]).ravel()

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        mean, logs = parameters.reshape(self.n_components, 2, self.width).swapaxes(0, 1)
        return self, self._theta(mean, np.exp(2 * logs), LEAST_EXCESS)

    def _scale(self, params: Diagonal, weight_sum: Array | None) -> Array:
        scale = np.stack([params.variance**-0.5, np.ones_like(params.mean)], axis=1)
        if weight_sum is not None:
            scale /= np.sqrt(self.information(params, weight_sum)).reshape(scale.shape)
        return scale

    def summed(self, params: Diagonal, statistics: Statistics, weight_sum: Array | None) -> Array:
        """The sum of the `slopes` of the rows that gave these statistics."""
        first, second, total = statistics
        deviations = first - total * params.mean
        squares = (second - params.mean * (first + deviations)) / params.variance
        sums = np.stack([deviations / np.sqrt(params.variance), squares - total], axis=1)
        return (sums * self._scale(params, weight_sum)).ravel()

    def pooling(self, params: Diagonal, log_weights: Array) -> Callable[[Array], Statistics | None]:
        """The E-step of a mixture of this family alone, on one thread.

        It gives None for rows with gaps or huge values.
        """
        table = params.table(False, log_weights)

        def e_step(raw: Array) -> Statistics | None:
            data = GaussianFeatures.of(raw, self.units, complete=True)
            _, sums = data.expect(table, np.ones(len(raw)), ThreadPool())
            return self._named(sums, False) if sums.max() < 1e100 else None

        return e_step

    def gradients(
        self,
        params: Diagonal,
        rows: Matrix,
        data: GaussianFeatures,
        R: Array,
        weight_sum: Array | None,
        pool: ThreadPool,
    ) -> LazyMatrix:
        mean, inverse, scale = params.mean, params.variance**-0.5, self._scale(params, weight_sum)

        def fill(data: GaussianFeatures, R: Array, out: Array) -> None:
            standard = self._standard(data, ThreadPool())
            seen = None if standard.seen is None else standard.seen.view(np.uint8)
            gaussian.gradients(standard.z, seen, mean, inverse, scale, R, out)

        def summed(sample_weight: Array, pool: ThreadPool) -> Array:
            return self.summed(
                params, self.statistics(params, data, R * sample_weight[:, None], pool), weight_sum
            )

        part = self._dense_gradients(rows, R, fill)
        part.fast_sum = summed
        return part

    def information(self, params: Diagonal, weight_sum: Array) -> Array:
        each = np.hstack([1 / params.variance, np.full_like(params.variance, 2)])
        return (weight_sum[:, None] * each).ravel()

    def _expected(self, params: Diagonal, data: StandardizedRows, R: Array) -> Array:
        return data.z if data.seen is None else np.where(data.seen, data.z, R @ params.mean)

    def _noise(self, params: Diagonal, component: int, draws: Array) -> Array:
        return draws * np.sqrt(params.variance[component])

    def _log_terms(self, params: Diagonal, data: StandardizedRows, component: int) -> Array:
        variance = params.variance[component]
        terms = -((data.z - params.mean[component]) ** 2 / variance + np.log(variance)) / 2
        return terms if data.seen is None else terms * data.seen
