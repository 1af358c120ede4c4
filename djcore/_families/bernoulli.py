"""Independent yes-or-no columns."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from .._kernels import Array, Team, blocks, passes
from .base import Regularization, Regularizer, Statistics
from .independent import Independent
from .table import LEAST_ALPHA, TablePoint


class BernoulliFamily(Independent):
    """A column's logit is base + theta."""

    link = blocks.LINK_SIGMOID
    prior_rows = 2

    def partition(self, eta: Array) -> Array:
        return np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))

    def moments(self, eta: Array) -> tuple[Array, Array]:
        p = expit(eta)
        return p, p * (1 - p)

    def gradient(
        self, point: TablePoint, statistics: Statistics, reg: Regularizer, team: Team, out: Array
    ) -> Regularization:
        counts, mass = self.by_component(point, statistics)
        prior = reg.g * max(reg.alpha, LEAST_ALPHA)
        squares = point.table.gradient(
            counts, mass + 2 * prior, reg.ridge, prior, team, out.reshape(counts.shape)
        )
        log_prior = prior * (point.sums[0] - 2 * point.log_norm).sum()
        return Regularization(-log_prior, reg.ridge * squares / 2)

    def maximize(self, statistics: Statistics, alpha: float, team: Team) -> Array:
        counts, mass = statistics
        on, alpha = counts / self.groups.copies[:, None], max(alpha, LEAST_ALPHA)
        odds = (on + alpha) / (np.maximum(mass - on, 0) + alpha)
        return (passes.log(odds, team) - self.base[:, None]).ravel()

    def sample(self, point: TablePoint, component: int, n: int, rng: np.random.Generator) -> Array:
        p = expit(self.groups.expand(self.column_base() + point.table.theta[:, component]))
        return (rng.random((n, len(p))) < p).astype(np.float64)
