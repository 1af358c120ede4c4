"""Expectation-maximisation, for the purely generative objective."""

from __future__ import annotations

import numpy as np

from .._kernels.arrays import Array
from ..sources._family import Statistics
from .block import Sums
from .monitor import Monitor
from .objective import Loss, Objective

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
    sums: list[Sums] = []

    def evaluate(theta: Array) -> Loss:
        loss, found = objective.evaluate(theta, gradient)
        sums[:] = [found]
        return loss

    theta, _ = monitor.begin(theta, evaluate)
    while not monitor.reason:
        theta = maximize(objective, sums[0].statistics, sums[0].mass)
        monitor.record(evaluate(theta))
        monitor.offer(theta)
    return monitor.end(theta)
