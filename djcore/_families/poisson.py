"""Independent Poisson counts."""

from __future__ import annotations

import math

import numpy as np

from .._kernels import Array, dense_ops, passes
from .._lazy import special
from .base import Regularization, Regularizer, Statistics
from .independent import Independent
from .table import MIN_PSEUDO_COUNT, TableParams, TableRows, log_factorial

# From this rate on, Stirling's series gives the entropy to about 1e-11.
_LARGE_RATE = 400


class PoissonFamily(Independent):
    """p(x) = prod exp(-rate) rate^x / x!.

    theta is (n_groups, n_components). A group's columns divide exp(pooled + theta) equally.
    """

    link = dense_ops.LINK_EXP
    prior_rows = 1

    def partition(self, eta: Array) -> Array:
        return np.exp(eta)

    def moments(self, eta: Array) -> tuple[Array, Array]:
        rate = np.exp(eta)
        return rate, rate

    def unpack(self, theta: Array) -> TableParams:
        params = super().unpack(theta)
        return params._replace(log_norm=np.exp(params.log_norm) - np.exp(self.pooled).sum())

    def log_pooled(self, data: TableRows) -> Array:
        assert data.original is not None
        return super().log_pooled(data) - data.original.row_sums_of(log_factorial)

    def gradient(
        self, params: TableParams, stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        counts, weight_sum = self.by_component(params, stats)
        prior, pooled_rate = reg.g * max(reg.alpha, MIN_PSEUDO_COUNT), np.exp(self.pooled)
        counts = counts + prior * pooled_rate[:, None]
        squares = params.table.gradient(counts, weight_sum + prior, reg.ridge, 0, out)
        log_prior = prior * (pooled_rate @ params.table.theta - params.log_norm).sum()
        return Regularization(-log_prior, reg.ridge * squares / 2)

    def maximize(self, stats: Statistics, alpha: float) -> Array:
        counts, weight_sum = stats
        alpha = max(alpha, MIN_PSEUDO_COUNT)
        scaled = counts / np.exp(self.pooled)[:, None]
        ratio = (scaled + alpha) / (np.maximum(weight_sum, 0) + alpha)
        return passes.log(ratio).ravel()

    def sample(
        self, params: TableParams, component: int, n: int, rng: np.random.Generator
    ) -> Array:
        rates = self.groups.expand(np.exp(self.column_pooled() + params.table.theta[:, component]))
        return rng.poisson(rates, (n, len(rates))).astype(np.float64)

    def cross_log_prob(self, params: TableParams, outer: Array, inner: Array) -> Array:
        factorials = _mean_log_factorial(np.exp(self.natural(params)))[0]
        return super().cross_log_prob(params, outer, inner) - factorials[:, outer]

    def cross_gradient(
        self, params: TableParams, outer: Array, inner: Array, weights: Array
    ) -> tuple[Array, Array]:
        first, second = super().cross_gradient(params, outer, inner, weights)
        derivatives = _mean_log_factorial(np.exp(self.natural(params)))[1]
        return first - weights * derivatives[:, outer], second


def _mean_log_factorial(rate: Array) -> tuple[Array, Array]:
    """The mean of log(x!) under a Poisson, and its derivative in the log of the rate."""
    large = np.maximum(rate, _LARGE_RATE)
    entropy = np.log(2 * np.pi * math.e * large) / 2 - 1 / (12 * large) - 1 / (24 * large**2)
    mean = entropy - 19 / (360 * large**3) + large * (np.log(large) - 1)
    derivative = 0.5 + 1 / (12 * large) + 1 / (12 * large**2) + large * np.log(large)

    small = rate < _LARGE_RATE
    rates = rate[small]
    max_rate = rates.max(initial=0)
    pmf, sums, derivatives = np.exp(-rates), np.zeros_like(rates), np.zeros_like(rates)
    for x in range(int(max_rate + 9 * np.sqrt(max_rate)) + 15):
        sums += pmf * special.gammaln(x + 1)
        derivatives += pmf * np.log(x + 1)
        pmf *= rates / (x + 1)
    mean[small], derivative[small] = sums, rates * derivatives
    return mean, derivative
