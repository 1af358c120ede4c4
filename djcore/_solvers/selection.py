"""Chooses a solver and a start, and keeps the best of several runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .._families import MANY_ROWS
from .._kernels import Array
from ..training import Objective, thinned
from . import dual_cd as sweeps
from . import em, lbfgs, starts
from . import scipy_lbfgs as reference
from .monitor import Monitor
from .preconditioning import Preconditioned
from .variance_reduced import leap

# SciPy spends about 70 ns a parameter on each iteration. Up to here that is lost in the rest.
_MOST_FOR_SCIPY = 2000
# The sample's rows for each of a component's parameters. On a cluster, a leap's many short calls
# cost more.
_ROWS_TO_LEAP, _REMOTE_ROWS_TO_LEAP = 1.5, 6
_SAMPLE_TOL, _SAMPLE_ITERATIONS = 2e-3, 60


class Solution(NamedTuple):
    theta: Array
    monitor: Monitor
    #: Components that share a class and are the likeliest for none of its rows.
    idle: Array
    #: Sweeps did it all. They are quicker from nothing than L-BFGS is from a warm start.
    swept: bool = False

    @property
    def loss(self) -> float:
        return self.monitor.history[-1]


class Descent:
    """Runs a gradient solver. On tall data a sample gives the start and the curvature."""

    def __init__(self, objective: Objective, solver: str, *, sample: bool = True) -> None:
        self._objective, self._may_thin = objective, sample
        # SciPy's restarts cost a few passes, which large data cannot spare.
        small = objective.size <= _MOST_FOR_SCIPY and objective.class_counts.n_rows < MANY_ROWS
        use_scipy = solver == "scipy" or (solver == "auto" and small)
        self._minimize = reference.minimize if use_scipy else lbfgs.minimize
        self.can_sweep = solver == "auto" and not small and sweeps.suits(objective)

    @cached_property
    def _thinned(self) -> tuple[Objective, float]:
        return thinned(self._objective) if self._may_thin else (self._objective, 1.0)

    @property
    def sample(self) -> Objective:
        return self._thinned[0]

    @property
    def _share(self) -> float:
        return self._thinned[1]

    def by_sweeps(self, monitor: Monitor, start: Callable[[], Array]) -> Solution:
        """A whole fit. If sweeps give up, L-BFGS goes on from their point, or from `start`."""
        theta, none = sweeps.minimize(self._objective, monitor), np.zeros(0, int)
        if theta is not None and monitor.reason:
            return Solution(monitor.end(theta), monitor, none, swept=True)
        theta = self.approach(start()) if theta is None else theta
        return Solution(self(theta, monitor), monitor, none)

    def _solve(self, problem: Preconditioned, theta: Array, monitor: Monitor) -> Array:
        return problem.narrow(self._minimize(problem, problem.widen(theta), monitor))

    def approach(self, theta: Array) -> Array:
        """Improve a cold start, roughly, on the sample."""
        if self._share == 1:
            return theta
        # The full data's penalty overfits a sample, and a penalty in proportion underfits the rest.
        problem = Preconditioned(self.sample.stiffer(self._share**-0.5))
        return self._solve(problem, theta, Monitor(_SAMPLE_TOL, _SAMPLE_ITERATIONS))

    def __call__(self, theta: Array, monitor: Monitor) -> Array:
        objective = self._objective
        problem = Preconditioned(objective, self.sample)
        crowding = (
            self._share * objective.class_counts.n_rows * objective.n_components / objective.size
        )
        least = _REMOTE_ROWS_TO_LEAP if objective.shards.is_remote else _ROWS_TO_LEAP
        if self._share == 1 or crowding < least or self._minimize is not lbfgs.minimize:
            return self._solve(problem, theta, monitor)
        opening = partial(leap, problem, Preconditioned(self.sample), monitor)
        return problem.narrow(lbfgs.minimize(problem, problem.widen(theta), monitor, opening))


def fit_density(
    objective: Objective,
    warm: Array | None,
    solver: str,
    n_init: int,
    rng: np.random.Generator,
    new_monitor: Callable[[], Monitor],
) -> Solution:
    sizes, descent = objective.class_counts.sizes, Descent(objective, solver)
    shares_class = np.repeat(sizes > 1, sizes)

    if warm is None and descent.can_sweep and not (monitor := new_monitor()).saved:
        return descent.by_sweeps(
            monitor, lambda: starts.shrunk(descent.sample, starts.generative(descent.sample, rng))
        )

    def run(theta: Array) -> Solution:
        monitor = new_monitor()
        if objective.suits_em:
            theta = em.minimize(objective, theta, monitor)
        else:
            if warm is None and not monitor.saved:
                theta = descent.approach(starts.shrunk(descent.sample, theta))
            theta = descent(theta, monitor)
        idle = shares_class.copy()
        if idle.any():
            idle &= starts.wins(objective, theta)[0] == 0
        return Solution(theta, monitor, np.flatnonzero(idle))

    if warm is not None:
        pooled = np.where(np.arange(len(warm)) < len(warm) - len(shares_class), 0, warm)
        if starts.lower(objective, warm, pooled) is warm:
            return run(warm)
        warm = None
    runs = (
        run(starts.generative(descent.sample, rng))
        for _ in range(n_init if shares_class.any() else 1)
    )
    best = min(runs, key=lambda solution: solution.loss)
    # Under EM an idle component is an accident of the start. Under the penalty it is what the
    # objective prefers: reseeding doubled the time on MNIST and gained no accuracy.
    if len(best.idle) and objective.suits_em:
        start = starts.revived(objective, best.theta, best.idle, rng)
        if start is not None:
            return min(best, run(start), key=lambda solution: solution.loss)
    return best
