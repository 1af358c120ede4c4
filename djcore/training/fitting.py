"""Chooses a solver and a start, and keeps the best of several runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._kernels.arrays import Array
from . import em, lbfgs, reference, starts
from .monitor import Monitor
from .objective import Objective

# SciPy spends about 70 ns a parameter on each iteration. Up to here that is lost in the rest.
_MOST_FOR_SCIPY = 2000


class Solution(NamedTuple):
    theta: Array
    monitor: Monitor


def descend(objective: Objective, theta: Array, solver: str, monitor: Monitor) -> Solution:
    use_scipy = solver == "scipy" or (solver == "auto" and objective.size <= _MOST_FOR_SCIPY)
    return Solution(
        (reference if use_scipy else lbfgs).minimize(objective, theta, monitor), monitor
    )


def fit_density(
    objective: Objective,
    warm: Array | None,
    solver: str,
    n_init: int,
    rng: np.random.Generator,
    new_monitor: Callable[[], Monitor],
) -> Solution:
    generative = objective.g == 1 and not any(term.reg.ridge for term in objective.terms)

    def run() -> Solution:
        theta = starts.generative(objective, rng) if warm is None else warm
        monitor = new_monitor()
        if generative:
            return Solution(em.minimize(objective, theta, monitor), monitor)
        theta = starts.shrunk(objective, theta) if warm is None else theta
        return descend(objective, theta, solver, monitor)

    is_random = warm is None and np.diff(objective.targets.edges).max() > 1
    runs = (run() for _ in range(n_init if is_random else 1))
    return min(runs, key=lambda solution: solution.monitor.history[-1])
