"""Where a fit begins."""

from __future__ import annotations

import numpy as np

from .._kernels import passes
from .._kernels.arrays import Array
from . import em, kmeans
from .objective import Objective

# This much of each row goes to all of its class's components, so that none starts empty.
_SHARED = 0.02


def generative(objective: Objective, rng: np.random.Generator) -> Array:
    """The best density for the labelled rows, once k-means has split the classes."""
    targets, team = objective.targets, objective.team
    sizes = np.diff(targets.edges)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    R = (targets.classes[:, None] == owner).astype(objective.dtype)
    if sizes.max() > 1:
        embeddings = [term.family.embedding(term.data, team) for term in objective.terms]
        assigned = kmeans.cluster(embeddings, targets, objective.dtype, rng, team)
        R *= _SHARED / sizes[owner]
        rows = np.flatnonzero(assigned >= 0)
        R[rows, assigned[rows]] += 1 - _SHARED
    R *= targets.weights[:, None]
    points = objective.points(np.zeros(objective.size, objective.dtype))
    mass = passes.column_sums(R, np.ones(len(R), R.dtype), team)
    return em.maximize(objective, objective.statistics(points, R), mass)


def shrunk(objective: Objective, theta: Array) -> Array:
    """Pull the components towards the base for as long as that lowers the loss.

    Naive Bayes is overconfident, by a factor that grows with the length of the rows.
    """
    gradient = np.empty_like(theta)
    best = objective(theta, gradient).value
    for _ in range(12):
        trial = theta.copy()
        trial[: -objective.n_components] *= 0.35
        value = objective(trial, gradient).value
        if np.isfinite(best) and not value < best:
            break
        theta, best = trial, value
    return theta
