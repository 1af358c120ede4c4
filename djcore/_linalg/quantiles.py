"""A mergeable summary of weighted numbers, for their quantiles."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._kernels import Array


@dataclass(frozen=True)
class QuantileSketch:
    """values (n,) with weights (n,). `+` merges two sketches, as `Shards.total` needs."""

    values: Array
    weights: Array
    #: A sum is exact up to this many distinct values. Past it, neighbours merge, which moves a
    #: quantile's level by about 2 / max_size.
    max_size: int = 1 << 13

    def distinct(self) -> QuantileSketch:
        """Each value once, in rising order."""
        if not len(self.values):
            return self
        if np.ptp(self.weights):
            order = np.argsort(self.values)
            values, weights = self.values[order], self.weights[order]
        else:
            values, weights = np.sort(self.values), self.weights
        starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
        return QuantileSketch(values[starts], np.add.reduceat(weights, starts), self.max_size)

    def compressed(self) -> QuantileSketch:
        """The same with at most `max_size` values."""
        sketch = self.distinct()
        if len(sketch.values) <= self.max_size:
            return sketch
        cumulative = np.cumsum(sketch.weights)
        edges = np.linspace(0, cumulative[-1], self.max_size // 2 + 1)
        middles = np.searchsorted(cumulative, (edges[1:] + edges[:-1]) / 2)
        return QuantileSketch(sketch.values[middles], np.diff(edges), self.max_size).distinct()

    def __add__(self, other: QuantileSketch) -> QuantileSketch:
        values = np.concatenate([self.values, other.values])
        weights = np.concatenate([self.weights, other.weights])
        return QuantileSketch(values, weights, self.max_size).compressed()

    def quantiles(self, levels: Array) -> Array:
        """For each level in [0, 1], the least value whose cumulative weight reaches it."""
        sketch = self.distinct()
        cumulative = np.cumsum(sketch.weights)
        # The factor keeps a level that is met exactly from depending on rounding.
        return sketch.values[np.searchsorted(cumulative, levels * cumulative[-1] * (1 - 1e-9))]

    def median(self) -> float:
        return float(self.quantiles(np.array([0.5]))[0])
