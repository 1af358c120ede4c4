"""Weighted numbers, kept well enough for their quantiles, in a form that adds across shards."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._kernels import Array


@dataclass(frozen=True)
class QuantileSketch:
    values: Array
    weights: Array
    #: A sum is exact up to this many distinct values. Past it, neighbours merge, which moves a
    #: quantile's level by about 2 / most.
    most: int = 1 << 13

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
        return QuantileSketch(values[starts], np.add.reduceat(weights, starts), self.most)

    def brief(self) -> QuantileSketch:
        tally = self.distinct()
        if len(tally.values) <= self.most:
            return tally
        reached = np.cumsum(tally.weights)
        edges = np.linspace(0, reached[-1], self.most // 2 + 1)
        middles = np.searchsorted(reached, (edges[1:] + edges[:-1]) / 2)
        return QuantileSketch(tally.values[middles], np.diff(edges), self.most).distinct()

    def __add__(self, other: QuantileSketch) -> QuantileSketch:
        values = np.concatenate([self.values, other.values])
        return QuantileSketch(
            values, np.concatenate([self.weights, other.weights]), self.most
        ).brief()

    def quantiles(self, levels: Array) -> Array:
        tally = self.distinct()
        reached = np.cumsum(tally.weights)
        # The nudge keeps a level that is met exactly from depending on rounding.
        return tally.values[np.searchsorted(reached, levels * reached[-1] * (1 - 1e-9))]

    def median(self) -> float:
        return float(self.quantiles(np.array([0.5]))[0])
