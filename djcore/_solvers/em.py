"""Expectation-maximisation, for the purely generative objective."""

from __future__ import annotations

import numpy as np

from .._families import Statistics
from .._kernels import Array
from ..training import Objective, ObjectiveValue, ShardObjective, ShardSums
from .monitor import Monitor

# The weight of a component that no row wants: negligible, but with a finite logarithm.
_LEAST_WEIGHT = 1e-15


def log_shares(weight_sum: Array) -> Array:
    return np.log(np.maximum(weight_sum / weight_sum.sum(), _LEAST_WEIGHT))


def maximize(objective: Objective, statistics: list[Statistics], weight_sum: Array) -> Array:
    parts = [
        term.family.maximize(sums, term.reg.alpha, objective.pool)
        for term, sums in zip(objective.terms, statistics, strict=True)
    ]
    return objective.join(parts, log_shares(weight_sum))


def expect(objective: Objective, theta: Array) -> tuple[ObjectiveValue, ShardSums]:
    """What `Objective.evaluate` gives where EM suits, without the work of a gradient."""
    with np.errstate(all="ignore"):
        at = objective.unpack(theta)
        sums = objective.shards.total(ShardObjective.sums, at)
        prior, scratch = 0.0, objective.split(np.empty_like(theta))
        for k, (family, _, reg) in enumerate(objective.terms):
            params, statistics = at.term_params[k], sums.statistics[k]
            prior += family.prior_cost(params, statistics, reg, objective.pool, scratch[k])
        return objective.loss(sums.conditional, sums.marginal, prior, 0), sums


def minimize(
    objective: Objective,
    start: Array,
    monitor: Monitor,
    known: tuple[ObjectiveValue, ShardSums] | None = None,
) -> Array:
    """`known` is the start's `expect`, if that has been done."""
    sums: list[ShardSums] = []

    def evaluate(theta: Array) -> ObjectiveValue:
        loss, found = known if known and theta is start else expect(objective, theta)
        sums[:] = [found]
        return loss

    theta, _ = monitor.begin(start, evaluate)
    while not monitor.reason:
        theta = maximize(objective, sums[0].statistics, sums[0].weight_sum)
        monitor.record(evaluate(theta))
        monitor.offer(theta)
    return monitor.end(theta)
