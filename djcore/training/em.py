"""Expectation-maximisation, for the purely generative objective."""

from __future__ import annotations

import numpy as np

from .._kernels.arrays import Array
from ..sources._family import Statistics
from .monitor import Monitor
from .objective import Objective

# The weight of a component that no row wants: negligible, but with a finite logarithm.
_LEAST_WEIGHT = 1e-15


def log_shares(mass: Array) -> Array:
    return np.log(np.maximum(mass / mass.sum(), _LEAST_WEIGHT))


def maximize(objective: Objective, statistics: list[Statistics], mass: Array) -> Array:
    parts = [
        term.family.maximize(sums, term.reg.alpha, objective.team)
        for term, sums in zip(objective.terms, statistics, strict=True)
    ]
    return objective.join(parts, log_shares(mass))


def minimize(objective: Objective, theta: Array, monitor: Monitor) -> Array:
    gradient = np.empty_like(theta)
    while True:
        loss, sums = objective.evaluate(theta, gradient)
        monitor.record(loss)
        if monitor.reason:
            return theta
        theta = maximize(objective, sums.statistics, sums.mass)
