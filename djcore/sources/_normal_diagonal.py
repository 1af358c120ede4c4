"""Gaussians with independent columns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import blocks, normal, passes
from .._kernels.arrays import Array
from .._kernels.matrix import Matrix
from .._kernels.parts import Part
from .._kernels.threads import Team
from ._family import Regularization, Regularizer, Statistics
from ._normal import (
    FITTED_EXCESS,
    FLOOR,
    LEAST_ALPHA,
    LEAST_EXCESS,
    NormalFamily,
    Standard,
    Standardizer,
)

# Doubles that stay in the second cache.
_CACHED = 40_000


class Diagonal(NamedTuple):
    """Each is (components, columns)."""

    linear: Array
    variance: Array
    mean: Array

    def partition(self) -> Array:
        return (self.linear * self.mean + np.log(self.variance)) / 2


class DiagonalFamily(NormalFamily[Diagonal]):
    """theta holds mean / variance, and then t, with variance = FLOOR + (1 - FLOOR) exp(-t)."""

    def __init__(self, units: Standardizer, n_components: int) -> None:
        super().__init__(units, n_components)
        self.size = self.n_free = 2 * n_components * self.width

    def at(self, theta: Array, team: Team) -> Diagonal:
        linear, t = theta.reshape(2, self.n_components, self.width)
        variance = FLOOR + (1 - FLOOR) * np.exp(-t)
        return Diagonal(linear, variance, linear * variance)

    def _theta(self, mean: Array, variance: Array, least: float = FITTED_EXCESS) -> Array:
        excess = np.maximum(variance - FLOOR, least)
        return np.stack([mean / (FLOOR + excess), -np.log(excess / (1 - FLOOR))]).ravel()

    def log_prob(self, point: Diagonal, data: Standard, team: Team, out: Array, add: bool) -> None:
        parts, outer = [point.linear, -0.5 / point.variance], None
        if data.seen is None:
            outer = np.ones(len(out)), -point.partition().sum(axis=1)
        else:
            parts.append(-point.partition())
        data.features.product(np.hstack(parts).T, team, out=out, add=add, outer=outer)

    def statistics(self, point: Diagonal, data: Standard, R: Array, team: Team) -> Statistics:
        """The sums of z, of its square, and of 1, where it is observed."""
        sums = data.features.transposed_product(R, team).T
        if data.seen is not None:
            return tuple(np.split(sums, 3, axis=1))
        mass = passes.column_sums(R, np.ones(len(R)), team)
        return *np.split(sums, 2, axis=1), mass[:, None].repeat(self.width, axis=1)

    def gradient(
        self, point: Diagonal, statistics: Statistics, reg: Regularizer, team: Team, out: Array
    ) -> Regularization:
        prior, (linear, variance, mean) = reg.g * max(reg.alpha, LEAST_ALPHA), point
        first, second, mass = statistics[0], statistics[1] + prior, statistics[2] + prior
        quadratic = -0.5 / variance
        centred = np.stack([linear - linear.mean(axis=0), quadratic - quadratic.mean(axis=0)])
        slopes = reg.ridge * centred - [first - mass * mean, second - mass * (mean**2 + variance)]
        slopes[1] *= -(variance - FLOOR) / (2 * variance**2)
        out[:] = slopes.ravel()
        log_prior = prior * (quadratic - point.partition() + 0.5).sum()
        return Regularization(-log_prior, reg.ridge * np.vdot(centred, centred) / 2)

    def curvature(
        self, point: Diagonal, data: Standard, H: Array, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        _, variance, mean = point
        first, second, total = self.statistics(point, data, H, team)
        squares = data.features.transposed_product(H, team, squared=True).T
        rows = self.statistics(point, data, mass + 0.01 * H, team)[2] + reg.prior
        moment = mean**2 + variance
        of_linear = np.maximum(second - 2 * mean * first + mean**2 * total, 0) + rows * variance
        of_square = (
            squares[:, self.width : 2 * self.width] - 2 * moment * second + moment**2 * total
        )
        of_square = np.maximum(of_square, 0) + rows * variance * (2 * variance + 4 * mean**2)
        return np.stack(
            [of_linear + reg.ridge, (of_square + reg.ridge) / (4 * variance**2)]
        ).ravel()

    def maximize(self, statistics: Statistics, alpha: float, team: Team) -> Array:
        first, second, mass = statistics
        alpha = max(alpha, LEAST_ALPHA)
        mean = first / (mass + alpha)
        return self._theta(mean, (second + alpha) / (mass + alpha) - mean**2)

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
        """The E-step of a mixture of this family alone, a cache's worth of rows at a time.

        It gives None for rows with gaps or huge values.
        """
        table = np.ascontiguousarray(np.hstack([point.linear, -0.5 / point.variance]).T)
        bias, (width, n) = log_weights - point.partition().sum(axis=1), table.shape
        step = int(np.clip(_CACHED // (width + n), 64, 1024))
        first, last, ones = np.zeros(step, np.int32), np.full(step, n, np.int32), np.ones(step)
        units = self.units.in_kernel_form()

        def pool(raw: Array) -> Statistics | None:
            features, scores = np.empty((step, width)), np.empty((step, n))
            moments, sums = np.zeros((n, width)), np.zeros(n + 2)
            for start in range(0, len(raw), step):
                rows = raw[start : start + step]
                z, R = features[: len(rows)], scores[: len(rows)]
                if normal.standardize(rows, *units, z):
                    return None
                blocks.residuals(np.matmul(z, table, out=R), bias, first, last, ones, 1, sums)
                moments += R.T @ z
            fine = moments.max() < 1e100
            return (
                (moments[:, : self.width], moments[:, self.width :], sums[2:, None])
                if fine
                else None
            )

        return pool

    def slopes(
        self,
        point: Diagonal,
        rows: Matrix,
        data: Standard,
        R: Array,
        mass: Array | None,
        team: Team,
    ) -> Part:
        mean, inverse, scale = point.mean, point.variance**-0.5, self._scale(point, mass)

        def fill(data: Standard, R: Array, out: Array) -> None:
            seen = None if data.seen is None else data.seen.view(np.uint8)
            normal.slopes(data.z, seen, mean, inverse, scale, R, out)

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
