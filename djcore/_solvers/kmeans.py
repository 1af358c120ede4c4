"""k-means within every class at once, on the objective's own products and shards.

scikit-learn's runs on OpenMP, which hangs in a forked child and varies with the thread count.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._families import KMeansFeatures
from .._kernels import Array, ThreadPool
from .._shards import Shards
from ..training import ShardObjective

_ROUNDS = 10


class _Clusters(NamedTuple):
    """Each one's weight, and its weighted sum of rows in each embedding."""

    weight_sum: Array
    sums: list[Array]


class _Space(NamedTuple):
    """One shard's rows, and the cluster of each that has a class."""

    position: int
    embeddings: list[KMeansFeatures]
    norms: Array
    rows: Array
    classes: Array
    weights: Array
    assigned: Array
    #: The distance to the nearest seed so far; or, after seeding, the last round's clusters.
    memory: Array

    def clusters(
        self, pool: ThreadPool, which: Array | slice, clusters: Array, n: int
    ) -> _Clusters:
        rows, weights, sums = self.rows[which], self.weights[which], []
        for matrix, row_scale, _ in self.embeddings:
            members = np.zeros((len(self.norms), n), self.norms.dtype)
            members[rows, clusters] = row_scale[rows] * weights
            sums.append(matrix.transposed_product(members, pool))
        return _Clusters(np.bincount(clusters, weights, n), sums)

    def distances(self, pool: ThreadPool, clusters: _Clusters) -> Array:
        """Squared, from every row to every centre."""
        weight_sum, dtype = clusters.weight_sum, self.norms.dtype
        out = np.repeat(self.norms[:, None], len(weight_sum), axis=1)
        for (matrix, row_scale, weight), sums in zip(self.embeddings, clusters.sums, strict=True):
            centres = sums / np.where(weight_sum > 0, weight_sum, 1).astype(dtype)
            weighted = centres * weight.astype(dtype)[:, None]
            out += np.einsum("vk,vk->k", centres, weighted)
            out -= matrix.product(weighted, pool) * (2 * row_scale.astype(dtype))[:, None]
        out[:, weight_sum == 0] = np.inf
        return out

    def chances(self) -> Array:
        """Of being the next seed."""
        return self.weights * np.where(np.isinf(self.memory), 1, self.memory.clip(0) + 1e-12)


def _space(
    shard: tuple[ShardObjective, Array], pool: ThreadPool, component_offsets: Array
) -> _Space:
    block, classes = shard
    pairs = zip(block.plan.families, block.data, strict=True)
    embeddings = [family.kmeans_features(data, pool) for family, data in pairs]
    norms = sum(
        e.row_scale**2 * e.matrix.product(e.column_weight[:, None], pool, squared=True)[:, 0]
        for e in embeddings
    )
    rows = np.flatnonzero((classes >= 0) & (block.targets.weights > 0))
    own = rows, classes[rows], block.targets.weights[rows], component_offsets[classes[rows]]
    norms = np.asarray(norms, block.plan.dtype)
    return _Space(block.position, embeddings, norms, *own, np.full(len(rows), np.inf))


def _chances(space: _Space, pool: ThreadPool, n_classes: int) -> Array:
    return np.bincount(space.classes, space.chances(), n_classes)


def _seeds(space: _Space, pool: ThreadPool, holders: Array, marks: Array) -> _Clusters:
    """Class k's seed is in shard `holders[k]`, where its rows' chances add up to `marks[k]`."""
    chances, order = space.chances(), np.argsort(space.classes, kind="stable")
    bounds = np.searchsorted(space.classes[order], np.arange(len(marks) + 1))
    classes, seeds = np.flatnonzero(holders == space.position), []
    for k in classes:
        own = order[bounds[k] : bounds[k + 1]]
        seeds.append(own[np.searchsorted(np.cumsum(chances[own])[:-1], marks[k], "right")])
    return space.clusters(pool, np.array(seeds, int), classes, len(marks))


def _seeded(space: _Space, pool: ThreadPool, seeds: _Clusters, numbers: Array) -> _Space:
    distance = space.distances(pool, seeds)[space.rows, space.classes]
    assigned = np.where(distance < space.memory, numbers[space.classes], space.assigned)
    return space._replace(assigned=assigned, memory=np.minimum(distance, space.memory))


def _gathered(space: _Space, pool: ThreadPool, n: int) -> tuple[_Clusters, int]:
    moved = np.count_nonzero(space.assigned != space.memory)
    return space.clusters(pool, slice(None), space.assigned, n), int(moved)


def _reassigned(
    space: _Space, pool: ThreadPool, clusters: _Clusters, component_offsets: Array
) -> _Space:
    first, last = component_offsets[space.classes], component_offsets[space.classes + 1] - 1
    choices = np.minimum(
        first[:, None] + np.arange(np.diff(component_offsets).max()), last[:, None]
    )
    nearest = space.distances(pool, clusters)[space.rows[:, None], choices].argmin(axis=1)
    return space._replace(assigned=first + nearest, memory=space.assigned)


def _result(space: _Space, pool: ThreadPool) -> Array:
    result = np.full(len(space.norms), -1)
    result[space.rows] = space.assigned
    return result


def cluster(
    blocks: Shards[ShardObjective],
    classes: Shards[Array],
    component_offsets: Array,
    rng: np.random.Generator,
) -> Shards[Array]:
    """Give each row that has a class one of its components, from k-means++ seeds.

    The same seeds are drawn however the rows are cut.
    """
    spaces, sizes = blocks.zip(classes).map(_space, component_offsets), np.diff(component_offsets)
    every = np.arange(len(sizes))
    for turn in range(sizes.max()):
        chances = np.array(spaces.each(_chances, len(sizes)))
        reached = np.cumsum(chances, axis=0)
        growing, marks = (reached[-1] > 0) & (turn < sizes), np.zeros(len(sizes))
        marks[growing] = rng.random(growing.sum()) * reached[-1, growing]
        holders = (reached > marks).argmax(axis=0)
        marks -= (reached - chances)[holders, every]
        seeds = spaces.total(_seeds, np.where(growing, holders, -1), marks)
        spaces = spaces.map(_seeded, seeds, component_offsets[:-1] + turn)
    for turn in range(_ROUNDS):
        clusters, moved = spaces.total(_gathered, int(component_offsets[-1]))
        if turn and not moved:
            break
        spaces = spaces.map(_reassigned, clusters, component_offsets)
    return spaces.map(_result)
