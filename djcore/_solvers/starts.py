"""Where a fit begins."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from .._families import Statistics
from .._kernels import Array, ThreadPool, passes
from .._shards import Shards
from ..training import Objective, ObjectiveParams, ShardObjective
from . import em, kmeans

# This much of each row goes to all of its class's components, so that none starts empty.
_SHARED = 0.02
_EM_STEPS = 25
_SHRINKING = 0.35


def _hinted(block: ShardObjective, pool: ThreadPool) -> ShardObjective:
    if block.targets.hints is None:
        return block
    return ShardObjective(
        replace(block.plan, margins=None), block.data, block.targets.hinted(), block.position
    )


def _classes(block: ShardObjective, pool: ThreadPool) -> Array:
    return block.targets.classes


def _labelled_sums(
    block: ShardObjective, pool: ThreadPool, term_params: list[Any], R: Array
) -> tuple[list[Statistics], Array]:
    R *= np.where(block.targets.classes >= 0, block.targets.weights, 0)[:, None]
    return block.statistics(pool, term_params, R), passes.column_sums(
        R, np.ones(len(R), R.dtype), pool
    )


def _assigned_sums(
    shard: tuple[ShardObjective, Array], pool: ThreadPool, term_params: list[Any], shares: Array
) -> tuple[list[Statistics], Array]:
    block, assigned = shard
    sizes = np.diff(block.targets.component_offsets)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    R = (block.targets.classes[:, None] == owner) * shares.astype(block.plan.dtype)
    rows = np.flatnonzero(assigned >= 0)
    R[rows, assigned[rows]] += 1 - (_SHARED if shares.any() else 0)
    return _labelled_sums(block, pool, term_params, R)


def _posterior_sums(
    block: ShardObjective, pool: ThreadPool, at: ObjectiveParams
) -> tuple[list[Statistics], Array]:
    return _labelled_sums(block, pool, at.term_params, block.posterior(pool, at, labelled=True))


def _mass(shard: tuple[ShardObjective, Array], pool: ThreadPool) -> Array:
    block, assigned = shard
    return np.bincount(assigned + 1, block.targets.weights, block.n_components + 1)[1:]


def _fit_to(objective: Objective, assigned: Shards[Array]) -> Array:
    """The best density for the labelled rows, given each one's component."""
    sizes, shards = objective.class_counts.sizes, objective.shards.zip(assigned)
    shares = np.zeros(objective.n_components)
    if sizes.max() > 1:
        # Each takes in proportion to its size, or a large cluster would swamp a small one.
        owner, counts = np.repeat(np.arange(len(sizes)), sizes), shards.total(_mass)
        totals = np.bincount(owner, counts)[owner]
        shares = _SHARED * np.maximum(counts / np.where(totals > 0, totals, 1), 1e-3)
    base = objective.term_params(np.zeros(objective.size, objective.dtype))
    return em.maximize(objective, *shards.total(_assigned_sums, base, shares))


def generative(objective: Objective, rng: np.random.Generator) -> Array:
    """Naive Bayes, once k-means and a little EM have split each class among its components."""
    if objective.class_counts.counts[-1]:
        objective = objective.on(objective.shards.map(_hinted))
    blocks, class_counts = objective.shards, objective.class_counts
    classes = blocks.map(_classes)
    if class_counts.sizes.max() == 1:
        return _fit_to(objective, classes)
    theta = _fit_to(objective, kmeans.cluster(blocks, classes, class_counts.component_offsets, rng))
    for _ in range(0 if objective.suits_em else _EM_STEPS):
        theta = em.maximize(objective, *blocks.total(_posterior_sums, objective.unpack(theta)))
    return theta


def _winners(block: ShardObjective, pool: ThreadPool, at: ObjectiveParams) -> Array:
    return block.posterior(pool, at, labelled=True).argmax(axis=1)


def _wins(block: ShardObjective, pool: ThreadPool, at: ObjectiveParams) -> tuple[Array, Array]:
    winners, n = _winners(block, pool, at), block.n_components
    labelled = winners[block.targets.classes >= 0]
    return np.bincount(winners, minlength=n), np.bincount(labelled, minlength=n)


def wins(objective: Objective, theta: Array) -> tuple[Array, Array]:
    """For how many rows, and labelled rows, each component is the likeliest given the label."""
    return objective.shards.total(_wins, objective.unpack(theta))


def _labelled_winners(block: ShardObjective, pool: ThreadPool, at: ObjectiveParams) -> Array:
    return np.where(block.targets.classes >= 0, _winners(block, pool, at), -1)


def _renamed(parts: Array, pool: ThreadPool, names: Array) -> Array:
    return np.where(parts >= 0, names[parts], -1)


def revived(
    objective: Objective, theta: Array, idle: Array, rng: np.random.Generator
) -> Array | None:
    """A start in which idle components take a part of their class's busiest, if they can."""
    class_counts, n, counts = (
        objective.class_counts,
        objective.n_components,
        wins(objective, theta)[1],
    )
    heirs = [[k] for k in range(n)]
    for k in idle:
        owner = np.searchsorted(class_counts.component_offsets, k, "right")
        busiest = max(
            range(*class_counts.component_offsets[owner - 1 : owner + 1]),
            key=lambda j: counts[j] / len(heirs[j]),
        )
        if counts[busiest] >= 2 * (len(heirs[busiest]) + 1):
            heirs[busiest].append(k)
    component_offsets = np.cumsum([0, *map(len, heirs)])
    if component_offsets[-1] == n:
        return None
    winners = objective.shards.map(_labelled_winners, objective.unpack(theta))
    parts = kmeans.cluster(objective.shards, winners, component_offsets, rng)
    return _fit_to(objective, parts.map(_renamed, np.concatenate(heirs)))


def _even_sums(
    block: ShardObjective, pool: ThreadPool, term_params: list[Any]
) -> tuple[list[Statistics], Array]:
    n = block.n_components
    R = np.repeat((block.targets.weights / n).astype(block.plan.dtype)[:, None], n, axis=1)
    return block.statistics(pool, term_params, R), np.ones(n)


def shrunk(objective: Objective, theta: Array) -> Array:
    """Pull the components towards the base for as long as that lowers the loss.

    Naive Bayes is overconfident, by a factor that grows with the length of the rows.
    """
    gradient, n = np.empty_like(theta), objective.n_components
    base = objective.term_params(np.zeros_like(theta))
    pooled = em.maximize(objective, *objective.shards.total(_even_sums, base))
    pooled[-n:] = theta[-n:]
    apart = theta - pooled

    def scaled(factor: float) -> Array:
        return pooled + factor * apart

    if objective.bound:
        # The bound drives each column to certainty. Components that start apart become certain
        # of different values, which is a far worse local optimum.
        return scaled(0.01)

    @functools.cache
    def loss(steps: float) -> float:
        return objective(scaled(_SHRINKING**steps), gradient).value

    best = 0
    for steps in range(1, 13):
        if loss(steps) < loss(best) or not np.isfinite(loss(best)):
            best = steps
        elif loss(best) < loss(np.inf):
            break
    return scaled(_SHRINKING**best)


def lower(objective: Objective, first: Array, second: Array) -> Array:
    """The better of two starts. After a change of scale, the last fit can be a very bad one."""
    gradient = np.empty_like(first)
    return min(first, second, key=lambda theta: objective(theta, gradient).value)
