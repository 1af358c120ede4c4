"""Cuts a column of numbers into bins."""

import numpy as np

from .._kernels import Array
from .._linalg import QuantileSketch


def _starts(weights: Array, n_bins: int) -> Array:
    """The index of each bin's first value. A value that could fill a bin gets its own."""
    if len(weights) <= n_bins:
        return np.arange(len(weights))
    heavy = np.zeros(len(weights), bool)
    # Setting a heavy value aside thins the other bins, which can make more values heavy.
    for position in np.argsort(-weights, kind="stable")[: (n_bins - 1) // 2]:
        if weights[position] * (n_bins - heavy.sum()) < weights[~heavy].sum():
            break
        heavy[position] = True
    light = np.where(heavy, 0, weights)
    middles = (np.cumsum(light) - light / 2) / light.sum()
    boundary = np.r_[True, heavy[1:] | heavy[:-1]]
    for n_light in range(n_bins - heavy.sum(), 0, -1):
        # The nudge keeps a middle that lies on a boundary from depending on rounding.
        level = np.floor(middles * n_light + 1e-9)
        starts = np.flatnonzero(boundary | np.r_[True, np.diff(level) > 0])
        if len(starts) <= n_bins:
            break
    return starts


def bin_edges(sketch: QuantileSketch, n_bins: int) -> tuple[Array, Array]:
    """The edges between at most `n_bins` bins of about equal weight, and each bin's median."""
    sketch = sketch.distinct()
    values, weights = sketch.values, sketch.weights
    if not len(values):
        return values, values
    starts = _starts(weights, n_bins)
    cumulative = np.cumsum(weights)
    halfway = cumulative[starts] - weights[starts] + np.add.reduceat(weights, starts) * (0.5 - 1e-9)
    lasts = np.r_[starts[1:], len(weights)] - 1
    medians = np.clip(np.searchsorted(cumulative, halfway), starts, lasts)
    below, above = values[starts[1:] - 1], values[starts[1:]]
    # Between neighbouring floats the middle rounds to one of them; it must not be the lower.
    middle = below + (above - below) / 2
    return np.where(middle > below, middle, above), values[medians]


def median_shares(sketch: QuantileSketch, edges: Array, medians: Array) -> Array:
    """The share of each bin's weight that is on its median: near 0 in a continuous column."""
    values, weights = sketch.values, sketch.weights
    codes = np.searchsorted(edges, values, "right")
    return np.bincount(codes, weights * (values == medians[codes])) / np.bincount(codes, weights)
