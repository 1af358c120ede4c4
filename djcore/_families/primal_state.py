"""Tables that follow the rows' residuals, for the solver of training/sweeps.py.

Given the counts X'R, one table has a gradient of zero. A `Follower` stays near that table, and
knows how it responds to a small change in the counts.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._kernels import Array, Team, passes, split, sweeps
from .base import Follower, Regularization, Regularizer, Settled
from .table import LEAST_ALPHA, TablePoint, TableScorer

# The most that the logarithm of a mass moves at once.
_MASS_STEP = 0.7


class LinearFollower(Follower):
    """The table is the counts over the ridge, so it is always exact."""

    def __init__(self, scorer: TableScorer, reg: Regularizer) -> None:
        self._scorer, self._ridge = scorer, reg.ridge
        self.theta = np.zeros((len(scorer.base), scorer.n_components), scorer.dtype)
        self.response = np.repeat((reg.C / scorer.stiffness)[:, None], scorer.n_components, axis=1)

    def settle(self, team: Team) -> Settled:
        scorer = self._scorer
        point = scorer.at(self.theta.ravel(), team)

        def run(rows: slice) -> float:
            theta = self.theta[rows]
            return float(np.einsum("vl,vl->v", theta, theta) @ scorer.groups.copies[rows])

        squares = sum(team.map(run, split(len(self.theta), scorer.n_components + 5)))
        return Settled(point, point.log_norm, Regularization(0, self._ridge * squares / 2), 0)


class WordFollower(Follower):
    """A multinomial's table. Its probabilities must sum to 1, so each component has a Lagrange
    multiplier: its mass, the words that it gives. Given the masses, the table's rows are
    independent, and each is a small softmax regression."""

    def __init__(self, family: TableScorer, counts: Array, reg: Regularizer, team: Team) -> None:
        self._family, self._ridge = family, reg.ridge
        self._prior = reg.g * max(reg.alpha, LEAST_ALPHA)
        self._counts = counts
        counts += self._prior * family.copies[:, None]
        # A row's residuals always sum to g times its weight, so these never change.
        self._totals = counts @ np.ones(family.n_components, counts.dtype)
        self._masses = passes.column_sums(counts, np.ones_like(self._totals), team)
        self.theta, self.response = np.zeros_like(counts), np.empty_like(counts)
        self.step(team)
        self.settle(team)

    def _pass(self, team: Team, settles: bool) -> list[Any]:
        family, width = self._family, self._family.n_components
        tables = [self.theta, self.response, self._counts, self._totals]
        tables += [family.base, family.copies, family.stiffness]
        log_masses = np.log(self._masses)

        def run(rows: slice) -> Array | None:
            sums = np.zeros((5, width)) if settles else None
            own: Any = [table[rows] for table in tables]
            sweeps.words(log_masses, self._ridge, sums, *own)
            return sums

        return team.map(run, split(len(self.theta), 6 * width + 10))

    def step(self, team: Team) -> None:
        self._pass(team, settles=False)

    def settle(self, team: Team) -> Settled:
        family, masses = self._family, self._masses
        given, falls, *sums, squares = np.sum(self._pass(team, settles=True), axis=0)
        log_norm, stiffness = np.log(given / masses), family.stiffness.sum(dtype=np.float64)
        # The penalty is on normalised parameters, and so are these terms of it.
        apart, pull = log_norm - log_norm.mean(), sums[1] - sums[1].mean()
        error = self._ridge * stiffness * (apart @ apart) / 2
        penalty = self._ridge * (squares.sum() / 2 - apart @ pull) + error
        prior = -self._prior * (sums[0] - len(family.groups.group_of) * log_norm).sum()

        # A Newton step on the masses, whose sum is fixed.
        share = masses / masses.sum()
        slope = (falls - share * (2 * given - masses)) / (masses * (1 - share))
        moved = share * np.exp(np.clip(log_norm / slope.clip(1e-6), -_MASS_STEP, _MASS_STEP))
        self._masses = moved * (masses.sum() / moved.sum())
        point = TablePoint(family.table(self.theta.ravel()), log_norm, np.array(sums))
        return Settled(point, np.zeros_like(log_norm), Regularization(prior, penalty), error)
