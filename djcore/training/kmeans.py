"""k-means within every class at once, on the objective's own products.

scikit-learn's runs on OpenMP, which hangs in a forked child and varies with the thread count.
"""

from __future__ import annotations

import numpy as np

from .._kernels.arrays import Array
from .._kernels.threads import Team
from ..sources._family import Embedding
from .objective import Targets

_ROUNDS = 10


class _Space:
    def __init__(self, embeddings: list[Embedding], dtype: np.dtype, team: Team) -> None:
        self._embeddings, self._dtype, self._team = embeddings, dtype, team
        self._norms = sum(
            e.row_scale**2 * e.matrix.product(e.column_weight[:, None], team, squared=True)[:, 0]
            for e in embeddings
        )

    def distances(self, rows: Array, clusters: Array, weights: Array, n_clusters: int) -> Array:
        """Squared distances from every row to the weighted centres of these rows' clusters."""
        mass = np.bincount(clusters, weights, n_clusters)
        out = np.repeat(np.asarray(self._norms, self._dtype)[:, None], n_clusters, axis=1)
        for matrix, row_scale, column_weight in self._embeddings:
            members = np.zeros_like(out)
            members[rows, clusters] = row_scale[rows] * weights / mass[clusters]
            centres = matrix.transposed_product(members, self._team)
            weighted = centres * column_weight.astype(self._dtype)[:, None]
            out += np.einsum("vk,vk->k", centres, weighted)
            out -= matrix.product(weighted, self._team) * (2 * row_scale.astype(out.dtype))[:, None]
        out[:, mass == 0] = np.inf
        return out


def cluster(
    embeddings: list[Embedding],
    targets: Targets,
    dtype: np.dtype,
    rng: np.random.Generator,
    team: Team,
) -> Array:
    """Give each labelled row one of its class's components, from k-means++ seeds."""
    space, edges = _Space(embeddings, dtype, team), targets.edges
    rows = np.flatnonzero((targets.classes >= 0) & (targets.weights > 0))
    classes, weights, sizes = targets.classes[rows], targets.weights[rows], np.diff(edges)
    members = np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1])

    assigned, nearest = edges[classes], np.full(len(rows), np.inf)
    for turn in range(sizes.max()):
        chances = weights * (np.maximum(nearest, 0) + 1e-12 if turn else 1)
        growing = np.array(
            [k for k, own in enumerate(members) if len(own) and turn < sizes[k]], int
        )
        seeds = [
            rng.choice(members[k], p=chances[members[k]] / chances[members[k]].sum())
            for k in growing
        ]
        found = space.distances(rows[seeds], growing, np.ones(len(seeds)), len(sizes))
        distance = found[rows, classes]
        assigned = np.where(distance < nearest, edges[classes] + turn, assigned)
        nearest = np.minimum(distance, nearest)

    choices = np.minimum(
        edges[classes, None] + np.arange(sizes.max()), edges[classes + 1, None] - 1
    )
    for _ in range(_ROUNDS):
        found = space.distances(rows, assigned, weights, edges[-1])
        previous, assigned = assigned, edges[classes] + found[rows[:, None], choices].argmin(axis=1)
        if np.array_equal(previous, assigned):
            break
    result = np.full(len(targets.classes), -1)
    result[rows] = assigned
    return result
