"""Finds training rows so far from the rest that they would set a Gaussian's variance alone.

A long tail has values at every distance, and a code such as 99999 lies beyond an empty gap.
docs/internals/auto-rules.md has the rule.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np

from .._data import LabeledRows, TrainingSet
from .._errors import plural, printable
from .._families import Moments, as_array
from .._kernels import Array, slices
from .._shards import Shards
from ..sources import Gaussian, gaussian_candidates, select_columns
from .problem import listed_sources, new_sources

# Of a column's values that differ from its median, this fraction is within its radius.
_BULK, _MIN_VALUES = 0.95, 20
# The least ratio of distances from the median that makes a gap.
_MIN_GAP = 4
# An outlier's gaps, added over its columns on a log scale, are this many times their `tail`.
_MIN_TAILS = 2.5
# Where this much of a class lies far out, that describes the class.
_MAX_CLASS_FRACTION = 0.25
_BINS_PER_DOUBLING, _N_BINS = 4, 256
# The median and the radius come from this many rows: the most that fit in a block.
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS, _BLOCK_CELLS = 256, 4096, 1 << 20


class _Spread(NamedTuple):
    """Of the columns of X at `positions`."""

    positions: Array
    median: Array
    radius: Array
    #: log2 of the radius over the median distance, and at least of `_MIN_GAP`. In a long tail it
    #: is large, and so are the gaps that chance leaves.
    tail: Array

    def take(self, columns: Array) -> "_Spread":
        return _Spread(*(field[columns] for field in self))

    def beyond(self, shard: LabeledRows) -> tuple[Array, Array, Array]:
        """The row and column of each value beyond the radius, and log2 of its distance in radii."""
        X, found = _values(shard, self.positions), []
        step = max(_BLOCK_CELLS // X.shape[1], 1)
        for block in slices([*range(0, len(X), step), len(X)]):
            distance = np.abs(X[block] - self.median)
            rows, columns = np.nonzero(distance > self.radius)
            logs = np.log2(distance[rows, columns]) - np.log2(self.radius[columns])
            found.append((rows + block.start, columns, logs))
        rows, columns, logs = map(np.concatenate, zip(*found, strict=True))
        return rows, columns, logs


class _Outlier(NamedTuple):
    row: int
    code: int
    #: Its farthest value, and that value's column.
    value: float
    position: int


def outlier_rows(sources: Any, rows: TrainingSet) -> Array:
    """The numbers in X of the rows to leave out, with a warning if there are any.

    `sources` is the estimator's argument.
    """
    if isinstance(sources, str) and sources == "infer":
        # An outlier makes its columns look skewed, so infer without it which ones are Gaussian.
        if not (found := _find(gaussian_candidates(*rows.sample()), rows)):
            return _numbers([])
        with warnings.catch_warnings(action="ignore"):
            sources = new_sources(sources, rows.without(_numbers(found)).sample)
    gaussians = [source for source in listed_sources(sources) if isinstance(source, Gaussian)]
    positions = [select_columns(source, rows.header).positions for source in gaussians]
    if found := _find(np.unique(np.concatenate(positions)) if positions else _numbers([]), rows):
        first = found[0]
        more = ", ".join(str(outlier.row) for outlier in found[1:6]) + ", ..." * (len(found) > 6)
        also = f", with {plural(len(found) - 1, 'more row')} like it ({more})" if more else ""
        warnings.warn(
            printable(
                f"Training leaves out row {first.row} (counting from 0) as an outlier{also}: its "
                f"{rows.header.label(first.position)} holds {first.value:g}, far from all the "
                "other values. If that stands for a missing value, make it NaN. To keep every "
                "row, give generative_weight or C."
            ),
            stacklevel=3,
        )
    return _numbers(found)


def _numbers(found: list[_Outlier]) -> Array:
    return np.array([outlier.row for outlier in found], np.int64)


def _find(positions: Array, rows: TrainingSet) -> list[_Outlier]:
    if not len(positions):
        return []
    shards = rows.shards
    spread = _spread(shards, positions)
    if not len(spread.positions):
        return []
    # A gap is a run of empty bins with a value beyond it. The bulk ends where the first bin starts.
    counts, width = shards.total(_histogram, spread), _BINS_PER_DOUBLING * int(np.log2(_MIN_GAP))
    below = np.cumsum(np.pad(counts, ((0, 0), (1, 0))), axis=1)
    is_gap = (below[:, width:] == below[:, :-width]) & (below[:, width:] < below[:, -1:])
    if not is_gap.any():
        return []
    radius = spread.radius * 2 ** (is_gap.argmax(axis=1) / _BINS_PER_DOUBLING)
    spread = spread._replace(radius=radius).take(is_gap.any(axis=1))
    found, weights = zip(*shards.collect(_outliers, spread, len(rows.classes)), strict=True)
    far, total = np.sum(weights, axis=0)
    is_rare = far < _MAX_CLASS_FRACTION * total
    return [outlier for part in found for outlier in part if is_rare[outlier.code]]


def _spread(shards: Shards[LabeledRows], positions: Array) -> _Spread:
    """Of those columns that reach far enough beyond their radius to hold a gap."""
    n_rows, moments = shards.total(_moments, positions)
    size = np.clip(_BLOCK_CELLS // len(positions), _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS)
    sample = shards.collect(_every_nth_row, positions, -(-n_rows // int(size)))
    X, weights = map(np.concatenate, zip(*sample, strict=True))
    median = _quantile(X, weights, 0.5)
    distance = np.abs(X - median)
    distance[~(distance > 0)] = np.nan
    typical, radius = (_quantile(distance, weights, level) for level in (0.5, _BULK))
    tail = np.maximum(np.log2(radius) - np.log2(typical), np.log2(_MIN_GAP))
    is_known = np.maximum(weights, 1) @ (distance > 0) >= _MIN_VALUES
    reach = np.maximum(moments.high - median, median - moments.low)
    return _Spread(positions, median, radius, tail).take(is_known & (reach > _MIN_GAP * radius))


def _quantile(X: Array, weights: Array, level: float) -> Array:
    """Of each column's values other than NaN, or NaN if it has none."""
    order = np.argsort(X.T)
    values = np.take_along_axis(X.T, order, axis=1)
    cumulative = np.cumsum(weights[order] * ~np.isnan(values), axis=1)
    # The factor keeps a level that is met exactly from depending on rounding.
    reached = cumulative >= level * (1 - 1e-9) * cumulative[:, -1:]
    return values[np.arange(len(values)), reached.argmax(axis=1)]


def _values(shard: LabeledRows, positions: Array) -> Array:
    every = len(positions) == shard.dataset.n_columns
    return as_array(shard.dataset.numbers(None if every else positions, "Gaussian"))


def _moments(shard: LabeledRows, positions: Array) -> tuple[int, Moments]:
    return len(shard.weights), Moments.of(_values(shard, positions), shard.weights)


def _every_nth_row(shard: LabeledRows, positions: Array, step: int) -> tuple[Array, Array]:
    return _values(shard, positions)[::step].astype(np.float64), shard.weights[::step]


def _histogram(shard: LabeledRows, spread: _Spread) -> Array:
    _, columns, logs = spread.beyond(shard)
    bins = np.clip(np.ceil(logs * _BINS_PER_DOUBLING) - 1, 0, _N_BINS - 1).astype(np.int64)
    size = len(spread.positions) * _N_BINS
    return np.bincount(columns * _N_BINS + bins, minlength=size).reshape(-1, _N_BINS)


def _outliers(shard: LabeledRows, spread: _Spread, n_classes: int) -> tuple[list[_Outlier], Array]:
    """Also the weight of each class, and then of the unlabelled rows: among them, and in all."""
    rows, columns, logs = spread.beyond(shard)
    logs[logs < np.log2(_MIN_GAP)] = 0
    is_far = np.bincount(rows, logs / spread.tail[columns], len(shard.weights)) >= _MIN_TAILS
    order = np.lexsort((-logs, rows))
    farthest = order[np.searchsorted(rows[order], np.flatnonzero(is_far))]
    X, codes = _values(shard, spread.positions), shard.codes % (n_classes + 1)
    found = [
        _Outlier(shard.dataset.row_number(i), codes[i], X[i, j], int(spread.positions[j]))
        for i, j in zip(rows[farthest].tolist(), columns[farthest].tolist(), strict=True)
    ]
    weights = [
        np.bincount(codes, w, n_classes + 1) for w in (shard.weights * is_far, shard.weights)
    ]
    return found, np.array(weights)
