"""Chooses a solver and a start, and keeps the best of several runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._kernels.arrays import Array
from . import em, lbfgs, reference, starts
from .conditioning import Conditioned
from .monitor import Monitor
from .objective import Objective

# SciPy spends about 70 ns a parameter on each iteration. Up to here that is lost in the rest.
_MOST_FOR_SCIPY = 2000


class Solution(NamedTuple):
    theta: Array
    monitor: Monitor
    #: Components that share a class and are the likeliest for none of its rows.
    idle: Array

    @property
    def loss(self) -> float:
        return self.monitor.history[-1]


def descend(objective: Objective, theta: Array, solver: str, monitor: Monitor) -> Array:
    use_scipy = solver == "scipy" or (solver == "auto" and objective.size <= _MOST_FOR_SCIPY)
    problem = Conditioned(objective)
    solve = reference.minimize if use_scipy else lbfgs.minimize
    return problem.narrow(solve(problem, problem.widen(theta), monitor))


def fit_density(
    objective: Objective,
    warm: Array | None,
    solver: str,
    n_init: int,
    rng: np.random.Generator,
    new_monitor: Callable[[], Monitor],
) -> Solution:
    sizes = objective.census.sizes
    shares_class = np.repeat(sizes > 1, sizes)

    def run(theta: Array) -> Solution:
        monitor = new_monitor()
        if objective.suits_em:
            theta = em.minimize(objective, theta, monitor)
        else:
            theta = starts.shrunk(objective, theta) if warm is None and not monitor.saved else theta
            theta = descend(objective, theta, solver, monitor)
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
        run(starts.generative(objective, rng)) for _ in range(n_init if shares_class.any() else 1)
    )
    best = min(runs, key=lambda solution: solution.loss)
    # Under EM an idle component is an accident of the start. Under the penalty it is what the
    # objective prefers: reseeding doubled the time on MNIST and gained no accuracy.
    if len(best.idle) and objective.suits_em:
        start = starts.revived(objective, best.theta, best.idle, rng)
        if start is not None:
            return min(best, run(start), key=lambda solution: solution.loss)
    return best
