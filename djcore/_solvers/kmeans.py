"""k-means within every class at once, on the objective's own products and shards.

scikit-learn's runs on OpenMP, which hangs in a forked child and varies with the thread count.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._families import Embedding
from .._kernels import Array, Team
from .._shards import Shards
from ..training import Block

_ROUNDS = 10


class _Clusters(NamedTuple):
    """Each one's weight, and its weighted sum of rows in each embedding."""

    mass: Array
    sums: list[Array]


class _Space(NamedTuple):
    """One shard's rows, and the cluster of each that has a class."""

    position: int
    embeddings: list[Embedding]
    norms: Array
    rows: Array
    classes: Array
    weights: Array
    assigned: Array
    #: The distance to the nearest seed so far; or, after seeding, the last round's clusters.
    memory: Array

    def clusters(self, team: Team, which: Array | slice, clusters: Array, n: int) -> _Clusters:
        rows, weights, sums = self.rows[which], self.weights[which], []
        for matrix, row_scale, _ in self.embeddings:
            members = np.zeros((len(self.norms), n), self.norms.dtype)
            members[rows, clusters] = row_scale[rows] * weights
            sums.append(matrix.transposed_product(members, team))
        return _Clusters(np.bincount(clusters, weights, n), sums)

    def distances(self, team: Team, clusters: _Clusters) -> Array:
        """Squared, from every row to every centre."""
        mass, dtype = clusters.mass, self.norms.dtype
        out = np.repeat(self.norms[:, None], len(mass), axis=1)
        for (matrix, row_scale, weight), sums in zip(self.embeddings, clusters.sums, strict=True):
            centres = sums / np.where(mass > 0, mass, 1).astype(dtype)
            weighted = centres * weight.astype(dtype)[:, None]
            out += np.einsum("vk,vk->k", centres, weighted)
            out -= matrix.product(weighted, team) * (2 * row_scale.astype(dtype))[:, None]
        out[:, mass == 0] = np.inf
        return out

    def chances(self) -> Array:
        """Of being the next seed."""
        return self.weights * np.where(np.isinf(self.memory), 1, self.memory.clip(0) + 1e-12)


def _space(shard: tuple[Block, Array], team: Team, edges: Array) -> _Space:
    block, classes = shard
    pairs = zip(block.plan.families, block.data, strict=True)
    embeddings = [family.embedding(data, team) for family, data in pairs]
    norms = sum(
        e.row_scale**2 * e.matrix.product(e.column_weight[:, None], team, squared=True)[:, 0]
        for e in embeddings
    )
    rows = np.flatnonzero((classes >= 0) & (block.targets.weights > 0))
    own = rows, classes[rows], block.targets.weights[rows], edges[classes[rows]]
    norms = np.asarray(norms, block.plan.dtype)
    return _Space(block.position, embeddings, norms, *own, np.full(len(rows), np.inf))


def _chances(space: _Space, team: Team, n_classes: int) -> Array:
    return np.bincount(space.classes, space.chances(), n_classes)


def _seeds(space: _Space, team: Team, holders: Array, marks: Array) -> _Clusters:
    """Class k's seed is in shard `holders[k]`, where its rows' chances add up to `marks[k]`."""
    chances, order = space.chances(), np.argsort(space.classes, kind="stable")
    bounds = np.searchsorted(space.classes[order], np.arange(len(marks) + 1))
    classes, seeds = np.flatnonzero(holders == space.position), []
    for k in classes:
        own = order[bounds[k] : bounds[k + 1]]
        seeds.append(own[np.searchsorted(np.cumsum(chances[own])[:-1], marks[k], "right")])
    return space.clusters(team, np.array(seeds, int), classes, len(marks))


def _seeded(space: _Space, team: Team, seeds: _Clusters, numbers: Array) -> _Space:
    distance = space.distances(team, seeds)[space.rows, space.classes]
    assigned = np.where(distance < space.memory, numbers[space.classes], space.assigned)
    return space._replace(assigned=assigned, memory=np.minimum(distance, space.memory))


def _gathered(space: _Space, team: Team, n: int) -> tuple[_Clusters, int]:
    moved = np.count_nonzero(space.assigned != space.memory)
    return space.clusters(team, slice(None), space.assigned, n), int(moved)


def _reassigned(space: _Space, team: Team, clusters: _Clusters, edges: Array) -> _Space:
    first, last = edges[space.classes], edges[space.classes + 1] - 1
    choices = np.minimum(first[:, None] + np.arange(np.diff(edges).max()), last[:, None])
    nearest = space.distances(team, clusters)[space.rows[:, None], choices].argmin(axis=1)
    return space._replace(assigned=first + nearest, memory=space.assigned)


def _result(space: _Space, team: Team) -> Array:
    result = np.full(len(space.norms), -1)
    result[space.rows] = space.assigned
    return result


def cluster(
    blocks: Shards[Block], classes: Shards[Array], edges: Array, rng: np.random.Generator
) -> Shards[Array]:
    """Give each row that has a class one of its components, from k-means++ seeds.

    The same seeds are drawn however the rows are cut.
    """
    spaces, sizes = blocks.zip(classes).map(_space, edges), np.diff(edges)
    every = np.arange(len(sizes))
    for turn in range(sizes.max()):
        chances = np.array(spaces.each(_chances, len(sizes)))
        reached = np.cumsum(chances, axis=0)
        growing, marks = (reached[-1] > 0) & (turn < sizes), np.zeros(len(sizes))
        marks[growing] = rng.random(growing.sum()) * reached[-1, growing]
        holders = (reached > marks).argmax(axis=0)
        marks -= (reached - chances)[holders, every]
        seeds = spaces.total(_seeds, np.where(growing, holders, -1), marks)
        spaces = spaces.map(_seeded, seeds, edges[:-1] + turn)
    for turn in range(_ROUNDS):
        clusters, moved = spaces.total(_gathered, int(edges[-1]))
        if turn and not moved:
            break
        spaces = spaces.map(_reassigned, clusters, edges)
    return spaces.map(_result)
