"""Rows drawn from what a model knows of its classes, which stand for the rows that are gone."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from .._families import EmbeddingFamily
from .._kernels import Array, sparse_update
from .._linalg import SparseMatrix, SparseWeights, indptr_from_lengths
from .._state import RowsSeen
from .batch import StreamBatch

_ROWS_PER_CLASS = 20
# A class that a batch lacks gets as many rows as it would usually have, and at least this many.
_MIN_JOINED = 50
# In all, no more rows than this, or than this share of the batch if that is more.
_MAX_ROWS, _MAX_SHARE = 4000, 0.5
# A batch is unlike the old rows if this share of it is beyond its classes' usual numbers.
_MIN_EXCESS = 0.05
# Rows that stand for all the old ones are at least this many. Each has at most this many entries.
_MIN_ROWS, _MAX_DRAWS = 500, 2000
# In any direction, a class's vectors keep at least this share of all the rows' variance.
_MIN_WITHIN = 0.1


def replay_counts(batch: StreamBatch, old: RowsSeen, rng: np.random.Generator) -> Array:
    """How many rows of each class (n_classes,) must join a batch that has too few of them."""
    present = np.diff(batch.labels.indptr)
    if not old.class_rows.any():
        return np.zeros_like(present)
    expected = present.sum() * old.class_rows / old.class_rows.sum()
    # Three standard deviations, of this batch's count and of the old rows' share.
    spread = 3 * np.sqrt(expected * (1 + present.sum() / old.class_rows.sum())) + (expected > 0)
    if np.maximum(present - expected - spread, 0).sum() <= _MIN_EXCESS * present.sum():
        return np.zeros_like(present)
    lacking = np.maximum(expected - present, 0) / np.where(expected > 0, expected, 1)
    wanted = lacking * np.minimum(old.class_rows, np.maximum(expected, _MIN_JOINED))
    wanted *= min(1, max(_MAX_ROWS, _MAX_SHARE * len(batch.weights)) / (wanted.sum() or 1))
    return (wanted + rng.random(len(wanted))).astype(np.int64)


def typical_weights(codes: Array, weights: Array, frequencies: Array) -> Array:
    """The weights by which some rows of a batch calibrate. They are 1 on average, but a class
    counts for no more than chance would give it, by its `frequencies` among the old rows."""
    weights = weights / weights.mean()
    present, expected = np.bincount(codes, weights, len(frequencies)), len(codes) * frequencies
    weights *= np.minimum((1 + expected + 3 * np.sqrt(expected))[codes] / present[codes], 1)
    # Rows of a few classes would favour whichever score leans to those.
    return weights * weights.mean() ** 4


def draw_counted(
    counts: SparseWeights, features: slice, n_draws: Array, rng: np.random.Generator
) -> Array:
    """For each output in turn, `n_draws` (n_outputs,) of these features, in proportion to their
    counts and in a random order. An output with no count gets -1."""
    is_taken = np.zeros(counts.shape[0])
    is_taken[features] = 1
    steps = np.abs(counts.output_sums(is_taken)) / np.maximum(n_draws, 1)
    ends, drawn = indptr_from_lengths(n_draws), np.full(n_draws.sum(), -1, np.int32)
    stored = *counts.pattern.arrays, counts.dense, counts.entries, features.start, features.stop
    first = steps * rng.random(len(steps))
    sparse_update.draw_features(*stored, steps, first, ends[:-1].copy(), ends[1:], drawn)
    return drawn[np.argsort(np.arange(len(n_draws)).repeat(n_draws) + rng.random(len(drawn)))]


def bags(drawn: Array, lengths: Array, width: int) -> sparse.csr_array:
    """Rows (len(lengths), width) that count the drawn features, `lengths` of them at a time."""
    values = (drawn >= 0).astype(np.float32)
    rows = sparse.csr_array(
        (values, drawn.clip(0), indptr_from_lengths(lengths)), (len(lengths), width)
    )
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def with_norm(rows: sparse.csr_array, norm: float) -> sparse.csr_array:
    """Scaled in place, so that each row that is not empty has this length."""
    norms = np.sqrt(SparseMatrix.of(rows).row_sums(squared=True))
    rows.data *= (norm / np.where(norms > 0, norms, 1)).repeat(np.diff(rows.indptr))
    return rows


def replay_sizes(weights: Array, n_seen: float, n_batch: int) -> Array:
    """How many rows of each component (n_components,) stand for all the old rows."""
    n_rows = min(max(n_batch, _MIN_ROWS), _MAX_ROWS, 4 * n_seen)
    return np.where(weights > 0, _ROWS_PER_CLASS + n_rows * weights / weights.sum(), 0).astype(int)


def rows_to_imitate(n_replayed: int, n_batch: int, rng: np.random.Generator) -> Array:
    """For each replayed row, a row of the batch whose missing cells it is to lack too, or -1.

    Some stay complete, so that a column that the batch lacks still counts; of a small batch, most.
    """
    is_complete = rng.random(n_replayed) < max(10 / (10 + n_batch), 0.1)
    return np.where(is_complete, -1, rng.integers(n_batch, size=n_replayed))


def draw_counts(
    means: Iterable[Array], n_rows: Array, unit: float, rng: np.random.Generator
) -> sparse.csr_array:
    """For each mean row (n_columns,) in turn, `n_rows` of Poisson counts in multiples of `unit`."""
    drawn, lengths, units = [], [], []
    for mean, n in zip(means, n_rows, strict=False):
        ends = np.cumsum(mean)
        # However small the unit is, a row takes a bounded number of draws.
        units.append(np.full(n, step := max(unit, ends[-1] / _MAX_DRAWS)))
        lengths.append(rng.poisson(ends[-1] / step, n))
        drawn.append(np.searchsorted(ends, ends[-1] * rng.random(lengths[-1].sum())))
    rows = bags(np.concatenate(drawn), np.concatenate(lengths), len(ends)).astype(np.float64)
    rows.data *= np.concatenate(units).repeat(np.diff(rows.indptr))
    return rows


def draw_vectors(
    family: EmbeddingFamily, sums: Array, classes: Array, rng: np.random.Generator
) -> Array:
    """A vector for each of `classes`, round its rows' mean. `sums` is `DensityState`'s."""
    weights, covariance = sums[:, -1], family.covariance
    means = sums[:, :-1] / np.where(weights > 0, weights, 1)[:, None]
    shares = weights / (weights.sum() or 1)
    # The family's covariance is that of all the rows, so the classes' means are taken out of it.
    between = np.sqrt(shares)[:, None] * covariance.multiply(means - shares @ means, -0.5)
    _, lengths, axes = np.linalg.svd(between, full_matrices=False)
    noise = rng.standard_normal((len(classes), family.n_dimensions))
    noise += (noise @ axes.T * (np.sqrt(np.maximum(1 - lengths**2, _MIN_WITHIN)) - 1)) @ axes
    z = means[classes] + covariance.multiply(noise, 0.5)
    return family.features.center + family.features.scale * z
