"""Gaussians with independent columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Array, Team, normal
from .._linalg import DenseMatrix, Matrix, Part
from .base import Expectation, Regularization, Regularizer, Statistics
from .gaussian import (
    FITTED_EXCESS,
    FLOOR,
    LEAST_ALPHA,
    LEAST_EXCESS,
    NormalFamily,
    Standard,
    Standardizer,
    as_array,
)
from .gaussian_features import Features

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
        """What multiplies each of the `Features` in a score."""
        table = self.terms[: (2 + gaps) * self.mean.shape[1] + 1].copy()
        table[-1] = log_weights if gaps else log_weights + self.terms[-1]
        return table

    def suits_single(self) -> bool:
        """Terms cancel where a mean is many of its own deviations from the column's."""
        terms = 1 + self.linear * self.mean
        return bool(np.square(terms).sum(axis=1).max() <= _LARGEST_FOR_SINGLE**2)


class DiagonalFamily(NormalFamily[Features, Diagonal]):
    """theta holds mean / variance, and then t, with variance = FLOOR + (1 - FLOOR) exp(-t)."""

    def __init__(self, units: Standardizer, n_components: int) -> None:
        super().__init__(units, n_components)
        self.size = self.n_free = 2 * n_components * self.width

    def prepare(self, rows: Matrix, team: Team) -> Features:
        return Features.of(as_array(rows), self.units)

    def _standard(self, data: Features, team: Team) -> Standard:
        return self.units.apply(data.raw, team)

    def at(self, theta: Array, team: Team) -> Diagonal:
        halves = theta.astype(np.float64, copy=False).reshape(2, self.n_components, self.width)
        out, terms = np.empty(halves.shape), np.empty((3 * self.width + 1, self.n_components))
        surprise = normal.unpack(halves, FLOOR, out, terms)
        return Diagonal(halves[0], out[0], out[1], terms, surprise)

    def _theta(self, mean: Array, variance: Array, least: float = FITTED_EXCESS) -> Array:
        theta = np.empty(self.size)
        normal.pack(mean, variance, FLOOR, least, theta)
        return theta

    def log_prob(self, point: Diagonal, data: Features, team: Team, out: Array, add: bool) -> None:
        data.product(point.table(data.has_gaps), team, out, add)

    def _named(self, sums: Array, gaps: bool) -> Statistics:
        width = self.width
        mass = sums[2 * width : -1] if gaps else sums[-1:].repeat(width, axis=0)
        return sums[:width].T, sums[width : 2 * width].T, mass.T

    def statistics(self, point: Diagonal, data: Features, R: Array, team: Team) -> Statistics:
        """The sums of z, of its square, and of 1, where it is observed."""
        return self._named(data.transposed_product(R, team), data.has_gaps)

    def expectation(
        self, point: Diagonal, data: Features, log_weights: Array, weights: Array, team: Team
    ) -> Expectation:
        table = point.table(data.has_gaps, log_weights)
        single = (
            data.values.dtype == np.float32
            and point.suits_single()
            and weights.min(initial=1) >= _LIGHTEST_FOR_SINGLE
        )
        likelihood, sums = data.expect(table, weights, team, single=single)
        if single and not np.isfinite(likelihood + sums.sum()):
            likelihood, sums = data.expect(table, weights, team)
        return Expectation(likelihood, sums[-1], self._named(sums, data.has_gaps))

    def prior_cost(
        self, point: Diagonal, statistics: Statistics, reg: Regularizer, team: Team, scratch: Array
    ) -> float:
        return reg.g * max(reg.alpha, LEAST_ALPHA) * point.surprise

    def gradient(
        self, point: Diagonal, statistics: Statistics, reg: Regularizer, team: Team, out: Array
    ) -> Regularization:
        prior, (linear, variance, mean) = reg.g * max(reg.alpha, LEAST_ALPHA), point[:3]
        first, second, mass = statistics[0], statistics[1] + prior, statistics[2] + prior
        quadratic = -0.5 / variance
        centred = np.stack([linear - linear.mean(axis=0), quadratic - quadratic.mean(axis=0)])
        slopes = reg.ridge * centred - [first - mass * mean, second - mass * (mean**2 + variance)]
        slopes[1] *= -(variance - FLOOR) / (2 * variance**2)
        out[:] = slopes.ravel()
        penalty = reg.ridge * np.vdot(centred, centred) / 2
        return Regularization(self.prior_cost(point, statistics, reg, team, out), penalty)

    def curvature(
        self, point: Diagonal, data: Features, H: Array, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        variance, mean = point.variance, point.mean
        first, second, total = self.statistics(point, data, H, team)
        z = self._standard(data, team).z
        fourth = DenseMatrix(np.square(z, out=z)).transposed_product(H, team, squared=True).T
        rows = self.statistics(point, data, mass + 0.01 * H, team)[2] + reg.prior
        moment = mean**2 + variance
        of_linear = np.maximum(second - 2 * mean * first + mean**2 * total, 0) + rows * variance
        of_square = fourth - 2 * moment * second + moment**2 * total
        of_square = np.maximum(of_square, 0) + rows * variance * (2 * variance + 4 * mean**2)
        return np.stack(
            [of_linear + reg.ridge, (of_square + reg.ridge) / (4 * variance**2)]
        ).ravel()

    def maximize(self, statistics: Statistics, alpha: float, team: Team) -> Array:
        first, second, mass = statistics
        alpha = max(alpha, LEAST_ALPHA)
        mass = mass + alpha
        mean = first / mass
        return self._theta(mean, (second + alpha) / mass - mean * mean)

    def covariance(self, point: Diagonal) -> Array:
        variance = np.tile(self.units.spread**2, (self.n_components, 1))
        variance[:, self.units.varying] *= point.variance
        return variance

    def adopt(self, other: Any, point: Diagonal) -> Array | None:
        if type(other) is not type(self) or not self.units.is_like(other.units):
            return None
        factor, shift = self.units.conversion(other.units)
        return self._theta(point.mean * factor + shift, point.variance * factor**2)

    def parameters(self, theta: Array, point: Diagonal) -> Array:
        """Each component's means, and then the logs of its standard deviations."""
        return np.hstack([point.mean, np.log(point.variance) / 2]).ravel()

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        mean, logs = parameters.reshape(self.n_components, 2, self.width).swapaxes(0, 1)
        return self, self._theta(mean, np.exp(2 * logs), LEAST_EXCESS)

    def _scale(self, point: Diagonal, mass: Array | None) -> Array:
        scale = np.stack([point.variance**-0.5, np.ones_like(point.mean)], axis=1)
        if mass is not None:
            scale /= np.sqrt(self.information(point, mass)).reshape(scale.shape)
        return scale

    def summed(self, point: Diagonal, statistics: Statistics, mass: Array | None) -> Array:
        """The sum of the `slopes` of the rows that gave these statistics."""
        first, second, total = statistics
        deviations = first - total * point.mean
        squares = (second - point.mean * (first + deviations)) / point.variance
        sums = np.stack([deviations / np.sqrt(point.variance), squares - total], axis=1)
        return (sums * self._scale(point, mass)).ravel()

    def pooling(self, point: Diagonal, log_weights: Array) -> Callable[[Array], Statistics | None]:
        """The E-step of a mixture of this family alone, on one thread.

        It gives None for rows with gaps or huge values.
        """
        table = point.table(False, log_weights)

        def pool(raw: Array) -> Statistics | None:
            data = Features.of(raw, self.units, complete=True)
            _, sums = data.expect(table, np.ones(len(raw)), Team())
            return self._named(sums, False) if sums.max() < 1e100 else None

        return pool

    def slopes(
        self,
        point: Diagonal,
        rows: Matrix,
        data: Features,
        R: Array,
        mass: Array | None,
        team: Team,
    ) -> Part:
        mean, inverse, scale = point.mean, point.variance**-0.5, self._scale(point, mass)

        def fill(data: Features, R: Array, out: Array) -> None:
            standard = self._standard(data, Team())
            seen = None if standard.seen is None else standard.seen.view(np.uint8)
            normal.slopes(standard.z, seen, mean, inverse, scale, R, out)

        def summed(weights: Array, team: Team) -> Array:
            return self.summed(
                point, self.statistics(point, data, R * weights[:, None], team), mass
            )

        part = self._dense_slopes(rows, R, fill)
        part.summed = summed
        return part

    def information(self, point: Diagonal, mass: Array) -> Array:
        each = np.hstack([1 / point.variance, np.full_like(point.variance, 2)])
        return (mass[:, None] * each).ravel()

    def _expected(self, point: Diagonal, data: Standard, R: Array) -> Array:
        return data.z if data.seen is None else np.where(data.seen, data.z, R @ point.mean)

    def _noise(self, point: Diagonal, component: int, draws: Array) -> Array:
        return draws * np.sqrt(point.variance[component])

    def _log_terms(self, point: Diagonal, data: Standard, component: int) -> Array:
        variance = point.variance[component]
        terms = -((data.z - point.mean[component]) ** 2 / variance + np.log(variance)) / 2
        return terms if data.seen is None else terms * data.seen
