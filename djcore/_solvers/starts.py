"""Where a fit begins."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from .._families import Statistics
from .._kernels import Array, Team, passes
from .._shards import Shards
from ..training import At, Block, Objective
from . import em, kmeans

# This much of each row goes to all of its class's components, so that none starts empty.
_SHARED = 0.02
_EM_STEPS = 25
_SHRINKING = 0.35


def _hinted(block: Block, team: Team) -> Block:
    if block.targets.hints is None:
        return block
    return Block(
        replace(block.plan, margins=None), block.data, block.targets.hinted(), block.position
    )


def _classes(block: Block, team: Team) -> Array:
    return block.targets.classes


def _labelled_sums(
    block: Block, team: Team, points: list[Any], R: Array
) -> tuple[list[Statistics], Array]:
    R *= np.where(block.targets.classes >= 0, block.targets.weights, 0)[:, None]
    return block.statistics(team, points, R), passes.column_sums(R, np.ones(len(R), R.dtype), team)


def _assigned_sums(
    shard: tuple[Block, Array], team: Team, points: list[Any], shares: Array
) -> tuple[list[Statistics], Array]:
    block, assigned = shard
    sizes = np.diff(block.targets.edges)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    R = (block.targets.classes[:, None] == owner) * shares.astype(block.plan.dtype)
    rows = np.flatnonzero(assigned >= 0)
    R[rows, assigned[rows]] += 1 - (_SHARED if shares.any() else 0)
    return _labelled_sums(block, team, points, R)


def _posterior_sums(block: Block, team: Team, at: At) -> tuple[list[Statistics], Array]:
    return _labelled_sums(block, team, at.points, block.posterior(team, at, labelled=True))


def _mass(shard: tuple[Block, Array], team: Team) -> Array:
    block, assigned = shard
    return np.bincount(assigned + 1, block.targets.weights, block.n_components + 1)[1:]


def _fit_to(objective: Objective, assigned: Shards[Array]) -> Array:
    """The best density for the labelled rows, given each one's component."""
    sizes, shards = objective.census.sizes, objective.blocks.zip(assigned)
    shares = np.zeros(objective.n_components)
    if sizes.max() > 1:
        # Each takes in proportion to its size, or a large cluster would swamp a small one.
        owner, counts = np.repeat(np.arange(len(sizes)), sizes), shards.total(_mass)
        totals = np.bincount(owner, counts)[owner]
        shares = _SHARED * np.maximum(counts / np.where(totals > 0, totals, 1), 1e-3)
    base = objective.points(np.zeros(objective.size, objective.dtype))
    return em.maximize(objective, *shards.total(_assigned_sums, base, shares))


def generative(objective: Objective, rng: np.random.Generator) -> Array:
    """Naive Bayes, once k-means and a little EM have split each class among its components."""
    if objective.census.counts[-1]:
        objective = objective.on(objective.blocks.map(_hinted))
    blocks, census = objective.blocks, objective.census
    classes = blocks.map(_classes)
    if census.sizes.max() == 1:
        return _fit_to(objective, classes)
    theta = _fit_to(objective, kmeans.cluster(blocks, classes, census.edges, rng))
    for _ in range(0 if objective.suits_em else _EM_STEPS):
        theta = em.maximize(objective, *blocks.total(_posterior_sums, objective.at(theta)))
    return theta


def _winners(block: Block, team: Team, at: At) -> Array:
    return block.posterior(team, at, labelled=True).argmax(axis=1)


def _wins(block: Block, team: Team, at: At) -> tuple[Array, Array]:
    winners, n = _winners(block, team, at), block.n_components
    labelled = winners[block.targets.classes >= 0]
    return np.bincount(winners, minlength=n), np.bincount(labelled, minlength=n)


def wins(objective: Objective, theta: Array) -> tuple[Array, Array]:
    """For how many rows, and labelled rows, each component is the likeliest given the label."""
    return objective.blocks.total(_wins, objective.at(theta))


def _labelled_winners(block: Block, team: Team, at: At) -> Array:
    return np.where(block.targets.classes >= 0, _winners(block, team, at), -1)


def _renamed(parts: Array, team: Team, names: Array) -> Array:
    return np.where(parts >= 0, names[parts], -1)


def revived(
    objective: Objective, theta: Array, idle: Array, rng: np.random.Generator
) -> Array | None:
    """A start in which idle components take a part of their class's busiest, if they can."""
    census, n, counts = objective.census, objective.n_components, wins(objective, theta)[1]
    heirs = [[k] for k in range(n)]
    for k in idle:
        owner = np.searchsorted(census.edges, k, "right")
        busiest = max(
            range(*census.edges[owner - 1 : owner + 1]), key=lambda j: counts[j] / len(heirs[j])
        )
        if counts[busiest] >= 2 * (len(heirs[busiest]) + 1):
            heirs[busiest].append(k)
    edges = np.cumsum([0, *map(len, heirs)])
    if edges[-1] == n:
        return None
    winners = objective.blocks.map(_labelled_winners, objective.at(theta))
    parts = kmeans.cluster(objective.blocks, winners, edges, rng)
    return _fit_to(objective, parts.map(_renamed, np.concatenate(heirs)))


def _even_sums(block: Block, team: Team, points: list[Any]) -> tuple[list[Statistics], Array]:
    n = block.n_components
    R = np.repeat((block.targets.weights / n).astype(block.plan.dtype)[:, None], n, axis=1)
    return block.statistics(team, points, R), np.ones(n)


def shrunk(objective: Objective, theta: Array) -> Array:
    """Pull the components towards the base for as long as that lowers the loss.

    Naive Bayes is overconfident, by a factor that grows with the length of the rows.
    """
    gradient, n = np.empty_like(theta), objective.n_components
    base = objective.points(np.zeros_like(theta))
    pooled = em.maximize(objective, *objective.blocks.total(_even_sums, base))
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
