"""Tables that follow the rows' residuals, for the solver of training/sweeps.py.

Given the counts X'R, one table has a gradient of zero. A `PrimalState` stays near that table, and
knows how it responds to a small change in the counts.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._kernels import Array, ThreadPool, dual_cd, passes, split
from .base import PrimalState, Regularization, Regularizer, Settled
from .table import LEAST_ALPHA, TableParams, TableScorer

# The most that the logarithm of a mass moves at once.
_MASS_STEP = 0.7


class LinearPrimalState(PrimalState):
    """The table is the counts over the ridge, so it is always exact."""

    def __init__(self, scorer: TableScorer, reg: Regularizer) -> None:
        self._scorer, self._ridge = scorer, reg.ridge
        self.theta = np.zeros((len(scorer.pooled), scorer.n_components), scorer.dtype)
        self.response = np.repeat(
            (reg.C / scorer.penalty_factor)[:, None], scorer.n_components, axis=1
        )

    def settle(self, pool: ThreadPool) -> Settled:
        scorer = self._scorer
        params = scorer.unpack(self.theta.ravel(), pool)

        def run(rows: slice) -> float:
            theta = self.theta[rows]
            return float(np.einsum("vl,vl->v", theta, theta) @ scorer.groups.group_sizes[rows])

        squares = sum(pool.map(run, split(len(self.theta), scorer.n_components + 5)))
        return Settled(params, params.log_norm, Regularization(0, self._ridge * squares / 2), 0)


class MultinomialPrimalState(PrimalState):
    """A multinomial's table. Its probabilities must sum to 1, so each component has a Lagrange
    multiplier: its mass, the words that it gives. Given the masses, the table's rows are
    independent, and each is a small softmax regression."""

    def __init__(
        self, family: TableScorer, counts: Array, reg: Regularizer, pool: ThreadPool
    ) -> None:
        self._family, self._ridge = family, reg.ridge
        self._prior = reg.g * max(reg.alpha, LEAST_ALPHA)
        self._counts = counts
        counts += self._prior * family.group_sizes[:, None]
        # A row's residuals always sum to g times its weight, so these never change.
        self._totals = counts @ np.ones(family.n_components, counts.dtype)
        self._masses = passes.column_sums(counts, np.ones_like(self._totals), pool)
        self.theta, self.response = np.zeros_like(counts), np.empty_like(counts)
        self.step(pool)
        self.settle(pool)

    def _pass(self, pool: ThreadPool, settles: bool) -> list[Any]:
        family, width = self._family, self._family.n_components
        tables = [self.theta, self.response, self._counts, self._totals]
        tables += [family.pooled, family.group_sizes, family.penalty_factor]
        log_masses = np.log(self._masses)

        def run(rows: slice) -> Array | None:
            sums = np.zeros((5, width)) if settles else None
            own: Any = [table[rows] for table in tables]
            dual_cd.multinomial_pass(log_masses, self._ridge, sums, *own)
            return sums

        return pool.map(run, split(len(self.theta), 6 * width + 10))

    def step(self, pool: ThreadPool) -> None:
        self._pass(pool, settles=False)

    def settle(self, pool: ThreadPool) -> Settled:
        family, masses = self._family, self._masses
        given, falls, *sums, squares = np.sum(self._pass(pool, settles=True), axis=0)
        log_norm, penalty_factor = (
            np.log(given / masses),
            family.penalty_factor.sum(dtype=np.float64),
        )
        # The penalty is on normalised parameters, and so are these terms of it.
        apart, pull = log_norm - log_norm.mean(), sums[1] - sums[1].mean()
        error = self._ridge * penalty_factor * (apart @ apart) / 2
        penalty = self._ridge * (squares.sum() / 2 - apart @ pull) + error
        prior = -self._prior * (sums[0] - len(family.groups.group_of) * log_norm).sum()

        # A Newton step on the masses, whose sum is fixed.
        share = masses / masses.sum()
        slope = (falls - share * (2 * given - masses)) / (masses * (1 - share))
        moved = share * np.exp(np.clip(log_norm / slope.clip(1e-6), -_MASS_STEP, _MASS_STEP))
        self._masses = moved * (masses.sum() / moved.sum())
        params = TableParams(family.table(self.theta.ravel()), log_norm, np.array(sums))
        return Settled(params, np.zeros_like(log_norm), Regularization(prior, penalty), error)
