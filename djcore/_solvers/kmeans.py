"""k-means within every class at once, on the objective's own products and shards.

scikit-learn's runs on OpenMP, which hangs in a forked child and varies with the thread count.
"""

from typing import NamedTuple

import numpy as np

from .._families import KMeansFeatures
from .._kernels import Array
from .._shards import Shards
from ..training import ShardObjective

_MAX_ITER = 10


class _Clusters(NamedTuple):
    """Each one's weight, and its weighted sum of rows in each source's features."""

    weight_sum: Array
    sums: list[Array]


class _ShardPoints(NamedTuple):
    """One shard's rows, and the cluster of each that has a class."""

    position: int
    features: list[KMeansFeatures]
    norms: Array
    rows: Array
    classes: Array
    weights: Array
    assigned: Array
    #: The distance to the nearest seed so far; or, after seeding, the last round's clusters.
    previous: Array

    def clusters(self, which: Array | slice, clusters: Array, n: int) -> _Clusters:
        rows, weights, sums = self.rows[which], self.weights[which], []
        for matrix, row_scale, _ in self.features:
            members = np.zeros((len(self.norms), n), self.norms.dtype)
            members[rows, clusters] = row_scale[rows] * weights
            sums.append(matrix.transposed_product(members))
        return _Clusters(np.bincount(clusters, weights, n), sums)

    def distances(self, clusters: _Clusters) -> Array:
        """Squared, from every row to every centre."""
        weight_sum, dtype = clusters.weight_sum, self.norms.dtype
        out = np.repeat(self.norms[:, None], len(weight_sum), axis=1)
        for (matrix, row_scale, weight), sums in zip(self.features, clusters.sums, strict=True):
            centres = sums / np.where(weight_sum > 0, weight_sum, 1).astype(dtype)
            weighted = centres * weight.astype(dtype)[:, None]
            out += np.einsum("vk,vk->k", centres, weighted)
            out -= matrix.product(weighted) * (2 * row_scale.astype(dtype))[:, None]
        out[:, weight_sum == 0] = np.inf
        return out

    def seed_weights(self) -> Array:
        """In proportion to each row's probability of being the next seed."""
        return self.weights * np.where(np.isinf(self.previous), 1, self.previous.clip(0) + 1e-12)


def _shard_points(pair: tuple[ShardObjective, Array], component_offsets: Array) -> _ShardPoints:
    shard, classes = pair
    pairs = zip(shard.settings.families, shard.data, strict=True)
    features = [family.kmeans_features(data) for family, data in pairs]
    norms = sum(
        e.row_scale**2 * e.matrix.product(e.column_weight[:, None], squared=True)[:, 0]
        for e in features
    )
    rows = np.flatnonzero((classes >= 0) & (shard.targets.weights > 0))
    own = rows, classes[rows], shard.targets.weights[rows], component_offsets[classes[rows]]
    norms = np.asarray(norms, shard.settings.dtype)
    return _ShardPoints(shard.position, features, norms, *own, np.full(len(rows), np.inf))


def _class_seed_weights(points: _ShardPoints, n_classes: int) -> Array:
    return np.bincount(points.classes, points.seed_weights(), n_classes)


def _seeds(points: _ShardPoints, seed_shards: Array, draws: Array) -> _Clusters:
    """Class k's seed is in shard `seed_shards[k]`, where its rows' seed weights add up to
    `draws[k]`."""
    seed_weights, order = points.seed_weights(), np.argsort(points.classes, kind="stable")
    bounds = np.searchsorted(points.classes[order], np.arange(len(draws) + 1))
    classes, seeds = np.flatnonzero(seed_shards == points.position), []
    for k in classes:
        own = order[bounds[k] : bounds[k + 1]]
        seeds.append(own[np.searchsorted(np.cumsum(seed_weights[own])[:-1], draws[k], "right")])
    return points.clusters(np.array(seeds, int), classes, len(draws))


def _seeded(points: _ShardPoints, seeds: _Clusters, numbers: Array) -> _ShardPoints:
    distance = points.distances(seeds)[points.rows, points.classes]
    assigned = np.where(distance < points.previous, numbers[points.classes], points.assigned)
    return points._replace(assigned=assigned, previous=np.minimum(distance, points.previous))


def _cluster_sums(points: _ShardPoints, n: int) -> tuple[_Clusters, int]:
    moved = np.count_nonzero(points.assigned != points.previous)
    return points.clusters(slice(None), points.assigned, n), int(moved)


def _reassigned(
    points: _ShardPoints, clusters: _Clusters, component_offsets: Array
) -> _ShardPoints:
    first, last = component_offsets[points.classes], component_offsets[points.classes + 1] - 1
    choices = np.minimum(
        first[:, None] + np.arange(np.diff(component_offsets).max()), last[:, None]
    )
    nearest = points.distances(clusters)[points.rows[:, None], choices].argmin(axis=1)
    return points._replace(assigned=first + nearest, previous=points.assigned)


def _result(points: _ShardPoints) -> Array:
    result = np.full(len(points.norms), -1)
    result[points.rows] = points.assigned
    return result


def kmeans_within_classes(
    shards: Shards[ShardObjective],
    classes: Shards[Array],
    component_offsets: Array,
    rng: np.random.Generator,
) -> Shards[Array]:
    """Give each row one of its class's components, or -1 if it has no class, from k-means++ seeds.

    The same seeds are drawn however the rows are cut.
    """
    shard_points, sizes = (
        shards.zip(classes).map(_shard_points, component_offsets),
        np.diff(component_offsets),
    )
    every = np.arange(len(sizes))
    for step in range(sizes.max()):
        seed_weights = np.array(shard_points.collect(_class_seed_weights, len(sizes)))
        cumulative = np.cumsum(seed_weights, axis=0)
        growing, draws = (cumulative[-1] > 0) & (step < sizes), np.zeros(len(sizes))
        draws[growing] = rng.random(growing.sum()) * cumulative[-1, growing]
        seed_shards = (cumulative > draws).argmax(axis=0)
        draws -= (cumulative - seed_weights)[seed_shards, every]
        seeds = shard_points.total(_seeds, np.where(growing, seed_shards, -1), draws)
        shard_points = shard_points.map(_seeded, seeds, component_offsets[:-1] + step)
    for step in range(_MAX_ITER):
        clusters, moved = shard_points.total(_cluster_sums, int(component_offsets[-1]))
        if step and not moved:
            break
        shard_points = shard_points.map(_reassigned, clusters, component_offsets)
    return shard_points.map(_result)
