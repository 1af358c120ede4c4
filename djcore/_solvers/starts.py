"""Where a fit begins."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from .._families import SmoothCategoricalFamily, Statistics
from .._kernels import Array, passes
from .._losses import SoftmaxLoss
from .._shards import Shards
from ..training import Objective, ObjectiveParams, ShardObjective, Term
from .kmeans import kmeans_within_classes

# This much of each row goes to all of its class's components, so that none starts empty.
_SMOOTHING = 0.02
_EM_STEPS = 25
_SHRINK_FACTOR = 0.35


def _with_hints(shard: ShardObjective) -> ShardObjective:
    if shard.targets.initial_labels is None:
        return shard
    return ShardObjective(
        replace(shard.settings, loss=SoftmaxLoss(shard.settings.loss.generative_weight)),
        shard.data,
        shard.targets.with_initial_labels(),
        shard.position,
    )


def _classes(shard: ShardObjective) -> Array:
    return shard.targets.classes


def _labelled_sums(
    shard: ShardObjective, term_params: list[Any], R: Array
) -> tuple[list[Statistics], Array]:
    R *= np.where(shard.targets.classes >= 0, shard.targets.weights, 0)[:, None]
    return shard.statistics(term_params, R), passes.column_sums(R, np.ones(len(R), R.dtype))


def _assigned_sums(
    pair: tuple[ShardObjective, Array], term_params: list[Any], smoothing: Array
) -> tuple[list[Statistics], Array]:
    shard, assigned = pair
    sizes = np.diff(shard.targets.component_offsets)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    R = (shard.targets.classes[:, None] == owner) * smoothing.astype(shard.settings.dtype)
    rows = np.flatnonzero(assigned >= 0)
    R[rows, assigned[rows]] += 1 - (_SMOOTHING if smoothing.any() else 0)
    return _labelled_sums(shard, term_params, R)


def _posterior_sums(
    shard: ShardObjective, params: ObjectiveParams
) -> tuple[list[Statistics], Array]:
    return _labelled_sums(shard, params.terms, shard.posterior(params))


def _cluster_weights(pair: tuple[ShardObjective, Array]) -> Array:
    shard, assigned = pair
    return np.bincount(assigned + 1, shard.targets.weights, shard.n_components + 1)[1:]


def _is_smoothed(term: Term) -> bool:
    return isinstance(term.family, SmoothCategoricalFamily) and term.reg.ridge > 0


def _m_step(objective: Objective, expected: tuple[list[Statistics], Array]) -> Array:
    """The M-step, but for the families whose penalty it would be too far from."""
    theta = objective.m_step(expected)
    for term, sums, part in zip(objective.terms, expected[0], objective.split(theta), strict=False):
        if _is_smoothed(term):
            part[:] = term.family.penalized_start(sums, term.reg)
    return theta


def _fit_to(objective: Objective, assigned: Shards[Array]) -> Array:
    """The best density for the labelled rows, given each one's component."""
    sizes, shards = objective.class_counts.sizes, objective.shards.zip(assigned)
    smoothing = np.zeros(objective.n_components)
    if sizes.max() > 1:
        # Each takes in proportion to its size, or a large cluster would swamp a small one.
        owner, counts = np.repeat(np.arange(len(sizes)), sizes), shards.total(_cluster_weights)
        totals = np.bincount(owner, counts)[owner]
        smoothing = _SMOOTHING * np.maximum(counts / np.where(totals > 0, totals, 1), 1e-3)
    return _m_step(objective, shards.total(_assigned_sums, objective.pooled_params(), smoothing))


def generative_start(objective: Objective, rng: np.random.Generator) -> Array:
    """Naive Bayes, once k-means and a little EM have split each class among its components."""
    if objective.class_counts.counts[-1]:
        objective = objective.on(objective.shards.map(_with_hints))
    shards, class_counts = objective.shards, objective.class_counts
    classes = shards.map(_classes)
    if class_counts.sizes.max() == 1:
        return _fit_to(objective, classes)
    theta = _fit_to(
        objective, kmeans_within_classes(shards, classes, class_counts.component_offsets, rng)
    )
    skips_em = objective.is_generative or any(map(_is_smoothed, objective.terms))
    for _ in range(0 if skips_em else _EM_STEPS):
        theta = _m_step(objective, shards.total(_posterior_sums, objective.unpack(theta)))
    return theta


def _assignments(shard: ShardObjective, params: ObjectiveParams) -> Array:
    return shard.posterior(params).argmax(axis=1)


def _assignment_counts(shard: ShardObjective, params: ObjectiveParams) -> tuple[Array, Array]:
    assignments, n = _assignments(shard, params), shard.n_components
    labelled = assignments[shard.targets.classes >= 0]
    return np.bincount(assignments, minlength=n), np.bincount(labelled, minlength=n)


def count_assignments(objective: Objective, theta: Array) -> tuple[Array, Array]:
    """For how many rows, and labelled rows, each component is the likeliest given the label."""
    return objective.shards.total(_assignment_counts, objective.unpack(theta))


def _labelled_assignments(shard: ShardObjective, params: ObjectiveParams) -> Array:
    return np.where(shard.targets.classes >= 0, _assignments(shard, params), -1)


def _renumbered(parts: Array, numbers: Array) -> Array:
    return np.where(parts >= 0, numbers[parts], -1)


def reseeded_start(
    objective: Objective, theta: Array, unused: Array, rng: np.random.Generator
) -> Array | None:
    """A start in which unused components take a part of their class's largest, if they can."""
    class_counts, n, counts = (
        objective.class_counts,
        objective.n_components,
        count_assignments(objective, theta)[1],
    )
    replacements = [[k] for k in range(n)]
    for k in unused:
        owner = np.searchsorted(class_counts.component_offsets, k, "right")
        largest = max(
            range(*class_counts.component_offsets[owner - 1 : owner + 1]),
            key=lambda j: counts[j] / len(replacements[j]),
        )
        if counts[largest] >= 2 * (len(replacements[largest]) + 1):
            replacements[largest].append(k)
    component_offsets = np.cumsum([0, *map(len, replacements)])
    if component_offsets[-1] == n:
        return None
    assignments = objective.shards.map(_labelled_assignments, objective.unpack(theta))
    parts = kmeans_within_classes(objective.shards, assignments, component_offsets, rng)
    return _fit_to(objective, parts.map(_renumbered, np.concatenate(replacements)))


def _pooled_sums(shard: ShardObjective, term_params: list[Any]) -> tuple[list[Statistics], Array]:
    n = shard.n_components
    R = np.repeat((shard.targets.weights / n).astype(shard.settings.dtype)[:, None], n, axis=1)
    return shard.statistics(term_params, R), np.ones(n)


def shrunk_start(objective: Objective, theta: Array) -> Array:
    """Shrink the components towards the pooled density for as long as that lowers the loss.

    Naive Bayes is overconfident, by a factor that grows with the length of the rows.
    """
    gradient, n = np.empty_like(theta), objective.n_components
    pooled = _m_step(objective, objective.shards.total(_pooled_sums, objective.pooled_params()))
    pooled[-n:] = theta[-n:]
    difference = theta - pooled

    def scaled(factor: float) -> Array:
        return pooled + factor * difference

    if objective.bound:
        # The bound drives each column to certainty. Components that start apart become certain
        # of different values, which is a far worse local optimum.
        return scaled(0.01)

    @functools.cache
    def loss(steps: float) -> float:
        return objective(scaled(_SHRINK_FACTOR**steps), gradient).value

    best = 0
    for steps in range(1, 13):
        if loss(steps) < loss(best) or not np.isfinite(loss(best)):
            best = steps
        elif loss(best) < loss(np.inf):
            break
    return scaled(_SHRINK_FACTOR**best)


def better_start(objective: Objective, first: Array, second: Array) -> Array:
    """The better of two starts. After a change of scale, the last fit can be a very bad one."""
    gradient = np.empty_like(first)
    return min(first, second, key=lambda theta: objective(theta, gradient).value)
