"""Minimises a density's objective from a warm start or from several cold ones."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from .._kernels import Array
from .._solvers import (
    DualCD,
    Monitor,
    Problem,
    better_start,
    count_assignments,
    generative_start,
    minimize,
    reseeded_start,
    shrunk_start,
)
from ..training import Objective, ShardObjective

# A mixture's warm start is sound if each component keeps this fraction of its weight.
_MIN_KEPT_WEIGHT = 0.1
# This many rows for each component usually show that none is unused.
_ROWS_PER_COMPONENT = 64


class DensityFit(NamedTuple):
    theta: Array
    monitor: Monitor
    #: Components that share a class and are the likeliest for none of its rows.
    unused: Array
    #: Whether dual coordinate descent did it all.
    by_dual: bool = False

    @property
    def loss(self) -> float:
        return self.monitor.history[-1]


def fit_density(
    objective: Objective,
    warm: Array | None,
    solver: str,
    n_init: int,
    rng: np.random.Generator,
    new_monitor: Callable[[], Monitor],
    fallback: Callable[[], Array | None] | None = None,
) -> DensityFit:
    """A warm start that is worse than the pooled density is dropped. `fallback` is `Problem`'s."""
    sizes = objective.class_counts.sizes
    shares_class = np.repeat(sizes > 1, sizes)

    def run(given: Array | None) -> DensityFit:
        problem = Problem(objective, cold=given is None, fallback=fallback)

        def start() -> Array:
            if given is not None:
                return given
            # Naive Bayes on all the rows is the optimum. A sample would only add passes.
            is_naive_bayes = objective.is_generative and not shares_class.any()
            sample = objective if is_naive_bayes else problem.subsample[0]
            theta = generative_start(sample, rng)
            return (
                shrunk_start(sample, theta)
                if problem.cold and not objective.is_generative
                else theta
            )

        theta, monitor, last_solver = minimize(problem, start, new_monitor(), solver)
        unused = shares_class.copy()
        if unused.any():
            unused &= count_assignments(objective, theta)[0] == 0
        return DensityFit(theta, monitor, np.flatnonzero(unused), isinstance(last_solver, DualCD))

    if warm is not None:
        pooled = np.where(np.arange(len(warm)) < len(warm) - len(shares_class), 0, warm)
        if better_start(objective, warm, pooled) is warm:
            return run(warm)
    runs = (run(None) for _ in range(n_init if shares_class.any() else 1))
    best = min(runs, key=lambda fit: fit.loss)
    # Under EM an unused component is an accident of the start. Under the penalty it is what the
    # objective prefers: reseeding doubled the time on MNIST and gained no accuracy.
    if len(best.unused) and objective.is_generative:
        reseeded = reseeded_start(objective, best.theta, best.unused, rng)
        if reseeded is not None:
            return min(best, run(reseeded), key=lambda fit: fit.loss)
    return best


def resume_mixture(
    objective: Objective, warm: Array, new_monitor: Callable[[], Monitor]
) -> DensityFit | None:
    """Go on from a sound warm start, whatever its loss: one step mends a fit to too few rows."""
    value, (_, weight_sum) = first_step = objective.e_step(warm)
    expected = objective.total_weight * np.exp(objective.log_weights(warm))
    if np.isinf(value.value) or not (weight_sum >= _MIN_KEPT_WEIGHT * expected).all():
        return None
    # EM's first E-step is the one just made.
    resumed = SimpleNamespace(
        is_generative=True,
        e_step=lambda theta: first_step if theta is warm else objective.e_step(theta),
        m_step=objective.m_step,
    )
    theta, monitor, _ = minimize(Problem(resumed), lambda: warm, new_monitor())
    counts, _ = count_assignments(objective.on(objective.shards.map(_first_rows)), theta)
    if not counts.all():
        counts, _ = count_assignments(objective, theta)
    return DensityFit(theta, monitor, np.flatnonzero(counts == 0))


def _first_rows(shard: ShardObjective) -> ShardObjective:
    return shard.take(
        slice(0, min(_ROWS_PER_COMPONENT * shard.n_components, len(shard.targets.weights)))
    )
