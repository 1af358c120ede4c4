"""Where a fit begins."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._kernels import passes
from .._kernels.arrays import Array
from . import em, kmeans
from .bound import BoundObjective
from .objective import Objective, Targets

# This much of each row goes to all of its class's components, so that none starts empty.
_SHARED = 0.02
_EM_STEPS = 25


def _split(objective: Objective, targets: Targets, rng: np.random.Generator) -> Array:
    embeddings = [term.family.embedding(term.data, objective.team) for term in objective.terms]
    return kmeans.cluster(embeddings, targets, objective.dtype, rng, objective.team)


def _fit_to(objective: Objective, assigned: Array | None) -> Array:
    """The best density for the labelled rows, given each one's component."""
    targets = objective.targets
    sizes = np.diff(targets.edges)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    R = (targets.classes[:, None] == owner).astype(objective.dtype)
    if assigned is not None:
        # Each takes in proportion to its size, or a large cluster would swamp a small one.
        counts = np.bincount(assigned[assigned >= 0], targets.weights[assigned >= 0], len(owner))
        totals = np.bincount(owner, counts)[owner]
        shared = _SHARED * np.maximum(counts / np.where(totals > 0, totals, 1), 1e-3)
        R *= shared
        rows = np.flatnonzero(assigned >= 0)
        R[rows, assigned[rows]] += 1 - _SHARED
    return _maximize(objective, objective.points(np.zeros(objective.size, objective.dtype)), R)


def _maximize(objective: Objective, points: list[Any], R: Array) -> Array:
    targets = objective.targets
    R *= np.where(targets.classes >= 0, targets.weights, 0)[:, None]
    mass = passes.column_sums(R, np.ones(len(R), R.dtype), objective.team)
    return em.maximize(objective, objective.statistics(points, R), mass)


def generative(objective: Objective, rng: np.random.Generator) -> Array:
    """Naive Bayes, once k-means and a little EM have split each class among its components."""
    targets = objective.targets
    if targets.hints is not None:
        classes = targets.classes.copy()
        classes[classes < 0] = targets.hints
        hinted = Targets(classes, targets.weights, targets.edges)
        objective = Objective(objective.terms, hinted, objective.g, objective.team)
    if objective.n_components < len(objective.targets.edges):
        return _fit_to(objective, None)
    theta = _fit_to(objective, _split(objective, objective.targets, rng))
    for _ in range(0 if objective.suits_em else _EM_STEPS):
        points = objective.points(theta)
        R = objective.posterior(points, objective.log_weights(theta), labelled=True)
        theta = _maximize(objective, points, R)
    return theta


def winners(objective: Objective, theta: Array) -> Array:
    """Each row's likeliest component, given its label."""
    points, log_weights = objective.points(theta), objective.log_weights(theta)
    return objective.posterior(points, log_weights, labelled=True).argmax(axis=1)


def revived(
    objective: Objective, assigned: Array, idle: Array, rng: np.random.Generator
) -> Array | None:
    """A start in which idle components take a part of their class's busiest, if they can."""
    targets, n = objective.targets, objective.n_components
    assigned = np.where(targets.classes >= 0, assigned, -1)
    counts = np.bincount(assigned[assigned >= 0], minlength=n)
    heirs = [[k] for k in range(n)]
    for k in idle:
        owner = np.searchsorted(targets.edges, k, "right")
        busiest = max(
            range(*targets.edges[owner - 1 : owner + 1]), key=lambda j: counts[j] / len(heirs[j])
        )
        if counts[busiest] >= 2 * (len(heirs[busiest]) + 1):
            heirs[busiest].append(k)
    edges = np.cumsum([0, *map(len, heirs)])
    if edges[-1] == n:
        return None
    parts = _split(objective, Targets(assigned, targets.weights, edges), rng)
    return _fit_to(objective, np.where(parts >= 0, np.concatenate(heirs)[parts], -1))


def shrunk(objective: Objective, theta: Array) -> Array:
    """Pull the components towards the base for as long as that lowers the loss.

    Naive Bayes is overconfident, by a factor that grows with the length of the rows.
    """
    gradient = np.empty_like(theta)

    def scaled(factor: float) -> Array:
        trial = theta.copy()
        trial[: -objective.n_components] *= factor
        return trial

    if isinstance(objective, BoundObjective) and objective.has_gaps:
        # The bound drives each column to certainty. Components that start apart become certain
        # of different values, which is a far worse local optimum.
        return scaled(0.01)
    at_base = objective(scaled(0), gradient).value
    best, lowest = 1.0, objective(theta, gradient).value
    for factor in (0.35 ** np.arange(1, 13)).tolist():
        value = objective(scaled(factor), gradient).value
        if value < lowest or not np.isfinite(lowest):
            best, lowest = factor, value
        elif lowest < at_base:
            break
    return scaled(best)


def lower(objective: Objective, first: Array, second: Array) -> Array:
    """The better of two starts. After a change of scale, the last fit can be a very bad one."""
    gradient = np.empty_like(first)
    return min(first, second, key=lambda theta: objective(theta, gradient).value)
