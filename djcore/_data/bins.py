"""Cuts a column of numbers into bins."""

from __future__ import annotations

import numpy as np

from .._kernels import Array
from .._linalg import QuantileSketch


def _starts(mass: Array, n_bins: int) -> Array:
    """The first value of each bin. A value with a bin's worth of weight gets a bin to itself."""
    if len(mass) <= n_bins:
        return np.arange(len(mass))
    heavy = np.zeros(len(mass), bool)
    # Setting a heavy value aside thins the other bins, which can make more values heavy.
    for position in np.argsort(-mass, kind="stable")[: (n_bins - 1) // 2]:
        if mass[position] * (n_bins - heavy.sum()) < mass[~heavy].sum():
            break
        heavy[position] = True
    light = np.where(heavy, 0, mass)
    middles = (np.cumsum(light) - light / 2) / light.sum()
    fenced = np.r_[True, heavy[1:] | heavy[:-1]]
    for n_light in range(n_bins - heavy.sum(), 0, -1):
        # The nudge keeps a middle that lies on a boundary from depending on rounding.
        level = np.floor(middles * n_light + 1e-9)
        starts = np.flatnonzero(fenced | np.r_[True, np.diff(level) > 0])
        if len(starts) <= n_bins:
            break
    return starts


def bin_edges(numbers: QuantileSketch, n_bins: int) -> tuple[Array, Array]:
    """The edges between at most `n_bins` bins of about equal weight, and each bin's median."""
    numbers = numbers.distinct()
    values, mass = numbers.values, numbers.weights
    if not len(values):
        return values, values
    starts = _starts(mass, n_bins)
    reached = np.cumsum(mass)
    halfway = reached[starts] - mass[starts] + np.add.reduceat(mass, starts) * (0.5 - 1e-9)
    medians = np.clip(np.searchsorted(reached, halfway), starts, np.r_[starts[1:], len(mass)] - 1)
    below, above = values[starts[1:] - 1], values[starts[1:]]
    # Between neighbouring floats the middle rounds to one of them; it must not be the lower.
    middle = below + (above - below) / 2
    return np.where(middle > below, middle, above), values[medians]
