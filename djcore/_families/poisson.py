"""Independent counts, each with a rate of its own."""

from __future__ import annotations

import numpy as np
from scipy.special import gammaln

from .._kernels import Array, Team, blocks, passes
from .base import Regularization, Regularizer, Statistics
from .independent import Independent
from .table import LEAST_ALPHA, Rows, TablePoint, log_factorial

# From this rate on, Stirling's series gives the entropy to about 1e-11.
_LARGE_RATE = 400


class PoissonFamily(Independent):
    """A merged column has the rate exp(base + theta), shared among its copies."""

    link = blocks.LINK_EXP
    prior_rows = 1

    def column_base(self) -> Array:
        return self.base - np.log(self.groups.copies)

    def partition(self, eta: Array) -> Array:
        return np.exp(eta)

    def moments(self, eta: Array) -> tuple[Array, Array]:
        rate = np.exp(eta)
        return rate, rate

    def at(self, theta: Array, team: Team) -> TablePoint:
        point = super().at(theta, team)
        return point._replace(log_norm=np.exp(point.log_norm) - np.exp(self.base).sum())

    def log_base(self, data: Rows, team: Team) -> Array:
        assert data.original is not None
        return super().log_base(data, team) - data.original.row_sums_of(log_factorial, team)

    def gradient(
        self, point: TablePoint, statistics: Statistics, reg: Regularizer, team: Team, out: Array
    ) -> Regularization:
        counts, mass = self.by_component(point, statistics)
        prior, pooled = reg.g * max(reg.alpha, LEAST_ALPHA), np.exp(self.base)
        counts = counts + prior * pooled[:, None]
        squares = point.table.gradient(
            counts, mass + prior, reg.ridge, 0, team, out.reshape(counts.shape)
        )
        log_prior = prior * (pooled @ point.table.theta - point.log_norm).sum()
        return Regularization(-log_prior, reg.ridge * squares / 2)

    def maximize(self, statistics: Statistics, alpha: float, team: Team) -> Array:
        counts, mass = statistics
        alpha = max(alpha, LEAST_ALPHA)
        ratio = (counts / np.exp(self.base)[:, None] + alpha) / (np.maximum(mass, 0) + alpha)
        return passes.log(ratio, team).ravel()

    def sample(self, point: TablePoint, component: int, n: int, rng: np.random.Generator) -> Array:
        rates = self.groups.expand(np.exp(self.column_base() + point.table.theta[:, component]))
        return rng.poisson(rates, (n, len(rates))).astype(np.float64)

    def cross_log_prob(self, point: TablePoint, under: Array, of: Array) -> Array:
        factorials = _mean_log_factorial(np.exp(self.natural(point)))[0]
        return super().cross_log_prob(point, under, of) - factorials[:, under]

    def cross_gradient(
        self, point: TablePoint, under: Array, of: Array, weights: Array
    ) -> tuple[Array, Array]:
        first, second = super().cross_gradient(point, under, of, weights)
        slopes = _mean_log_factorial(np.exp(self.natural(point)))[1]
        return first - weights * slopes[:, under], second


def _mean_log_factorial(rate: Array) -> tuple[Array, Array]:
    """The mean of log(x!) under a Poisson, and its derivative in the log of the rate."""
    large = np.maximum(rate, _LARGE_RATE)
    entropy = np.log(2 * np.pi * np.e * large) / 2 - 1 / (12 * large) - 1 / (24 * large**2)
    mean = entropy - 19 / (360 * large**3) + large * (np.log(large) - 1)
    slope = 0.5 + 1 / (12 * large) + 1 / (12 * large**2) + large * np.log(large)

    small = rate < _LARGE_RATE
    rates = rate[small]
    most = rates.max(initial=0)
    chance, sums, slopes = np.exp(-rates), np.zeros_like(rates), np.zeros_like(rates)
    for x in range(int(most + 9 * np.sqrt(most)) + 15):
        sums += chance * gammaln(x + 1)
        slopes += chance * np.log(x + 1)
        chance *= rates / (x + 1)
    mean[small], slope[small] = sums, rates * slopes
    return mean, slope
