"""Independent yes-or-no columns."""

from __future__ import annotations

import numpy as np

from .._kernels import Array, dense_ops, passes
from .._lazy import special
from .base import Regularization, Regularizer, Statistics
from .independent import Independent
from .table import MIN_PSEUDO_COUNT, TableParams


class BernoulliFamily(Independent):
    """p(x) = prod p^x (1 - p)^(1 - x), with logit(p) = pooled + theta: (n_groups, n_components)."""

    link = dense_ops.LINK_SIGMOID
    prior_rows = 2

    def column_pooled(self) -> Array:
        return self.pooled.astype(np.float64)

    def partition(self, eta: Array) -> Array:
        return np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))

    def moments(self, eta: Array) -> tuple[Array, Array]:
        p = special.expit(eta)
        return p, p * (1 - p)

    def gradient(
        self, params: TableParams, stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        counts, weight_sum = self.by_component(params, stats)
        prior = reg.g * max(reg.alpha, MIN_PSEUDO_COUNT)
        squares = params.table.gradient(counts, weight_sum + 2 * prior, reg.ridge, prior, out)
        log_prior = prior * (params.sums[0] - 2 * params.log_norm).sum()
        return Regularization(-log_prior, reg.ridge * squares / 2)

    def maximize(self, stats: Statistics, alpha: float) -> Array:
        counts, weight_sum = stats
        ones, alpha = counts / self.groups.group_sizes[:, None], max(alpha, MIN_PSEUDO_COUNT)
        odds = (ones + alpha) / (np.maximum(weight_sum - ones, 0) + alpha)
        return (passes.log(odds) - self.pooled[:, None]).ravel()

    def sample(
        self, params: TableParams, component: int, n: int, rng: np.random.Generator
    ) -> Array:
        logits = self.column_pooled() + params.table.theta[:, component]
        p = special.expit(self.groups.expand(logits))
        return (rng.random((n, len(p))) < p).astype(np.float64)
