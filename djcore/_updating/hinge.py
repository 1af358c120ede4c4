"""Adds a batch to weights that are trained on the squared hinge, for one label a row or several."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data import Dataset, WeightedRows
from .._families import CountFeatures, Features, OneHotFeatures, VectorFeatures
from .._fitting import prefers_sparse_weights
from .._inference import CategoryEncoder, Columns, DocumentEncoder, Encoder
from .._kernels import Array
from .._limits import check_memory
from .._linalg import (
    ColumnGroups,
    CountedWeights,
    Matrix,
    SparseMatrix,
    as_sparse,
    used_columns,
)
from .._shards import Shards
from .._solvers import update_hinge
from .._state import HingeState, RowsSeen, widened
from ..sources import Source
from ..training import HingeRows, LinearSolution
from .batch import StreamBatch, StreamLimits
from .encoders import commonest, grown_encoder, shrunk_encoder
from .replay import bags, draw_counted, replay_counts, with_norm

# A third epoch on a batch gains nothing that the later batches keep.
N_EPOCHS = 2
# A feature's penalty grows with the square root of one plus this times its sum over the old rows,
# so that a long stream settles.
_SETTLING = 0.1
_INTERCEPT_GRAM, _FIRST_C = 0.03, 0.5
# In rows. However long a stream is, its calibration is renewed. That reads all the weights, so a
# large model waits for one row for each so many of them, and a row's cost does not grow.
_CALIBRATION_HALF_LIFE, _WEIGHTS_PER_ROW = 20_000, 60
_SEED = 0x5EED_57EA
# The old weights and counts, the new ones, and the model's own, in single precision.
_BYTES_PER_WEIGHT = 32
# A batch with this many rows, and this many times the old ones, is learnt in two parts, so that the
# second can calibrate.
_MIN_ROWS_TO_SPLIT, _GROWTH_TO_SPLIT, _SECOND_PART = 50, 3, 0.2


class HingeSource(NamedTuple):
    """From a source's columns of X to its features."""

    source: Source
    encoder: Encoder
    #: A multinomial's features are its columns, with those that no row has had merged.
    features: Features | ColumnGroups
    #: For a multinomial's density, typical totals of a row.
    lengths: Array | None = None

    @property
    def is_dense(self) -> bool:
        return getattr(self.features, "dense", False)

    def transform(self, rows: Matrix) -> SparseMatrix:
        if isinstance(self.features, ColumnGroups):
            return as_sparse(self.features.merge(as_sparse(rows)))
        return self.features.transform(rows)

    def _with_encoder(self, encoder: Encoder, width: int) -> HingeSource:
        features: Features | ColumnGroups = ColumnGroups.singletons(width)
        if isinstance(encoder, CategoryEncoder):
            features = OneHotFeatures(np.array([len(values) for values in encoder.categories]))
        elif isinstance(self.features, CountFeatures):
            features = CountFeatures(np.zeros(width, np.float32))
        return self._replace(encoder=encoder, features=features)

    def grown(
        self, dataset: Dataset, n_seen: float, decay: float
    ) -> tuple[HingeSource, SparseMatrix, Array]:
        """Itself with the batch's new features; the batch; and each feature's old place, or -1."""
        encoder, rows, old = grown_encoder(self.source, self.encoder, dataset, n_seen, decay)
        grown = self if old is None else self._with_encoder(encoder, len(old))
        if isinstance(groups := grown.features, ColumnGroups):
            if np.isnan(rows.values.min(initial=0)):
                raise ValueError("This model is trained on the squared hinge, which takes no NaN.")
            if groups.merges and (used := used_columns(as_sparse(rows))) is not None:
                used |= groups.group_of < len(groups.group_sizes) - 1
                grown = grown._replace(features=(new := ColumnGroups.of_used(used)))
                old = groups.group_of[new.representatives].astype(np.int64)
        X = grown.transform(rows)
        if self.lengths is not None:
            # Each is replaced as often as the batch's share of the rows.
            rng, n = np.random.default_rng([_SEED, int(n_seen)]), X.shape[0]
            drawn = np.ceil(X.row_sums()[rng.integers(n, size=len(self.lengths))] - 1e-3)
            is_old = rng.random(len(drawn)) * (decay * n_seen + n) > n
            grown = grown._replace(lengths=np.where(is_old, self.lengths, drawn).astype(np.int64))
        return grown, X, np.arange(X.shape[1]) if old is None else old

    @property
    def deviation(self) -> float:
        """Of a dense feature. A vector is scaled as a whole, so its dimensions share a variance."""
        features = self.features
        return len(features.center) ** -0.5 if isinstance(features, VectorFeatures) else 1.0

    def shrunk(self, kept: Array) -> HingeSource:
        return self._with_encoder(shrunk_encoder(self.encoder, kept), int(kept.sum()))


#: Gives the state with its calibration renewed. It takes the state before a batch; a function that
#: gives up to n of the batch's rows, among that state's features and classes; and the factor by
#: which the rows that calibrated before now count.
Calibrator = Callable[[HingeState, Callable[[int], HingeRows], float], HingeState]


def ranges_of(widths: Array) -> list[slice]:
    """Each source's features."""
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *widths]).tolist())]


def first_encoding(
    source: Source, columns: Columns, batch: StreamBatch, may_add_characters: bool
) -> tuple[Encoder, Shards[WeightedRows]]:
    """A stream's length is unknown, so with many classes a text keeps to its words."""
    shards, n_classes = batch.training_set().rows(), len(batch.classes)
    if may_add_characters and not prefers_sparse_weights(n_classes):
        return source._encode_for_hinge(columns, shards, n_classes)
    return source._encode(columns, shards)


def first_state(parts: list[SparseMatrix], weights: Array, calibration: Array) -> HingeState:
    """Of no rows. The first batch sets each source's scale, as all the rows do in `fit`."""
    norms = []
    for X in parts:
        squares = X.row_sums(squared=True)
        logs = np.log(squares[squares > 0]) / 2
        norms.append(np.exp(np.average(logs, weights=weights[squares > 0])) if len(logs) else 1.0)
    zeros, row_norm = np.zeros(len(parts)), float(np.sqrt(len(parts)) * norms[0])
    scales = zeros.astype(np.int64), norms[0] / np.array(norms), zeros, row_norm
    return HingeState(
        RowsSeen.none(), CountedWeights.empty(), zeros[:0], *scales, _FIRST_C, calibration, 0.0
    )


def update(
    sources: list[HingeSource],
    state: HingeState,
    batch: StreamBatch,
    limits: StreamLimits,
    C: float | None,
    calibrate: Calibrator,
    first: list[SparseMatrix] | None = None,
) -> tuple[list[HingeSource], HingeState, Array]:
    """The sources and the state after the batch, and the loss that each epoch met.

    `first` has each source's features of a first batch, to which the sources were fitted.
    """
    decay = limits.decay(len(batch.weights))
    if first is None:
        grown = [source.grown(batch.dataset, state.seen.n_rows, decay) for source in sources]
        sources, parts, olds = map(list, zip(*grown, strict=True))
    else:
        parts, olds = first, [np.full(X.shape[1], -1) for X in first]
    starts = np.cumsum([0, *state.widths])
    pairs = zip(olds, starts, strict=False)
    old_features = np.concatenate([np.where(old < 0, -1, old + start) for old, start in pairs])
    state, n_rows = _widened(state), len(batch.weights)
    if n_rows >= max(_MIN_ROWS_TO_SPLIT, _GROWTH_TO_SPLIT * state.seen.n_rows):
        is_second = np.random.default_rng(_SEED).random(n_rows) < _SECOND_PART
        early, late = np.flatnonzero(~is_second), np.flatnonzero(is_second)
        state, _ = _learn(
            sources, state, *_rows(batch, parts, early), old_features, decay, C, calibrate
        )
        batch, parts = _rows(
            batch._replace(old_positions=np.arange(len(batch.classes))), parts, late
        )
        old_features, decay = np.arange(len(old_features)), 1
    state, losses = _learn(sources, state, batch, parts, old_features, decay, C, calibrate)
    return *capped(sources, state, limits), losses


def _widened(state: HingeState) -> HingeState:
    weights, counts = (widened(part.values) for part in state.table)
    if weights is state.table.weights.values:
        return state
    return state._replace(table=CountedWeights.of(state.table.pattern, weights, counts))


def _rows(
    batch: StreamBatch, parts: list[SparseMatrix], rows: Array
) -> tuple[StreamBatch, list[SparseMatrix]]:
    return batch.take(rows), [as_sparse(X.take(rows=rows)) for X in parts]


def _side_by_side(parts: list[SparseMatrix], factors: Array) -> SparseMatrix:
    X = parts[0]
    if len(parts) > 1:
        scaled = [part.unwrap() * factor for part, factor in zip(parts, factors, strict=True)]
        X = SparseMatrix.of(sparse.hstack(scaled, "csr"))
    entries = X.indices.astype(np.int32, copy=False), X.values.astype(np.float32, copy=False)
    return SparseMatrix(X.indptr, *entries, X.shape)


def _learn(
    sources: list[HingeSource],
    state: HingeState,
    batch: StreamBatch,
    parts: list[SparseMatrix],
    old_features: Array,
    decay: float,
    C: float | None,
    calibrate: Calibrator,
) -> tuple[HingeState, Array]:
    rng = np.random.default_rng([_SEED, state.seen.n_updates])
    rows = HingeRows(_side_by_side(parts, state.factors), batch.labels, batch.weights)
    faded = batch.faded(state.seen, decay)
    seen, widths = batch.added_to(faded), np.array([X.shape[1] for X in parts])
    if state.seen.n_rows:

        def as_new(n_rows: int) -> HingeRows:
            step = -(-len(batch.weights) // n_rows)
            taken = rows if step == 1 else rows.take(np.arange(0, len(batch.weights), step))
            return _as_new(sources, state, batch, taken, widths, old_features)

        # The scores change as the rows grow in number, so what calibrated them counts for less.
        kept = decay * (faded.weight / seen.weight) ** 2
        half_life = max(_CALIBRATION_HALF_LIFE, state.table.pattern.size / _WEIGHTS_PER_ROW)
        kept *= 0.5 ** (len(batch.weights) / half_life)
        state = calibrate(state, as_new, kept)

    n_entries = decay * state.n_entries + [batch.weights @ np.diff(X.indptr) for X in parts]
    check_memory(
        _BYTES_PER_WEIGHT * state.table.pattern.size,
        f"Updating {state.table.pattern.size:,} weights",
        "Set max_weights and max_features",
    )
    always_common = _always_common(sources, widths, rows)
    table = state.table.grown(old_features, batch.old_positions, rows, always_common, decay)
    # A new class starts at the best intercept for no weights.
    intercepts = 2 * seen.class_weights / seen.weight - 1
    intercepts[batch.old_positions] = state.intercepts
    state = state._replace(
        seen=seen, table=table, intercepts=intercepts, widths=widths, n_entries=n_entries
    )
    if (n_replayed := replay_counts(batch, faded, rng)).any():
        rows = _stacked(rows, _replayed(sources, state, n_replayed, rng))
    sums = table.counts.feature_sums(np.ones(len(intercepts)))
    for source, features, factor in zip(sources, ranges_of(widths), state.factors, strict=True):
        if source.is_dense:
            # A standardised feature's signed values sum to nothing.
            sums[features] = factor * seen.weight
    scales = 1 / np.sqrt(np.sqrt(1 + np.float32(_SETTLING / state.row_norm) * abs(sums)))
    C = (state.C if C is None else C) / state.row_norm**2
    losses = update_hinge(
        LinearSolution(table.weights, intercepts),
        rows,
        C,
        scales,
        _INTERCEPT_GRAM * state.row_norm**2,
        N_EPOCHS,
        [_SEED, seen.n_updates],
    )
    return state, losses


def _always_common(sources: list[HingeSource], widths: Array, rows: HingeRows | None) -> Array:
    mask = np.repeat([source.is_dense for source in sources], widths)
    if rows is not None and rows.labels.shape[0] < 10:
        # As in `fit`: one label's words are common, so those of the rows with no label are too.
        mask[rows.X.indices] = True
    return mask


def _as_new(
    sources: list[HingeSource],
    state: HingeState,
    batch: StreamBatch,
    rows: HingeRows,
    widths: Array,
    old_features: Array,
) -> HingeRows:
    """The rows as the model would have met them before the update: among its features and labels.

    A vectoriser scales a row to unit length after dropping the terms that it does not know.
    """
    X, labels, weights = rows
    columns = old_features[X.indices]
    values = X.values * (columns >= 0)
    for source, features in zip(sources, ranges_of(widths), strict=True):
        if isinstance(source.encoder, DocumentEncoder) and source.source._is_normalized():
            is_own = (X.indices >= features.start) & (X.indices < features.stop)
            whole, known = (
                X.with_values(a * is_own).row_sums(squared=True) for a in (X.values, values)
            )
            factors = np.sqrt(whole / np.where(known > 0, known, 1)).repeat(np.diff(X.indptr))
            values = np.where(is_own, values * factors, values).astype(np.float32)
    shape = len(weights), int(state.widths.sum())
    old = SparseMatrix(X.indptr, columns.clip(0), values, shape)
    has_new = len(batch.old_positions) < labels.shape[0]
    return HingeRows(old, labels[batch.old_positions] if has_new else labels, weights)


def _replayed(
    sources: list[HingeSource], state: HingeState, n_rows: Array, rng: np.random.Generator
) -> HingeRows:
    """`n_rows` (n_labels,) for each label, drawn from the sum of its rows."""
    counts, seen, codes = state.table.counts, state.seen, np.arange(len(n_rows)).repeat(n_rows)
    parts: list[sparse.csr_array] = []
    for source, features, n_entries in zip(
        sources, ranges_of(state.widths), state.n_entries, strict=True
    ):
        if source.is_dense:
            # Over this factor, each such feature has a variance of about 1 among all the rows.
            factor = state.factors[len(parts)] * source.deviation
            means = counts.rows(features).T[codes] / (factor * seen.class_weights[codes, None])
            noise = np.sqrt(np.maximum(1 - means**2, 0.1)) * rng.standard_normal(means.shape)
            parts.append(sparse.csr_array(factor * (means + noise)))
            continue
        length = max(round(n_entries / seen.weight), 1)
        drawn = draw_counted(counts, features, n_rows * length, rng) - features.start
        rows = bags(drawn, np.full(len(codes), length), features.stop - features.start)
        parts.append(with_norm(rows, state.row_norm / np.sqrt(len(sources))))
    X = _side_by_side(list(map(SparseMatrix.of, parts)), np.ones(len(parts)))
    entries = np.ones(len(codes), bool), np.arange(len(codes)), np.cumsum([0, *n_rows])
    weights = seen.class_weights[codes] / seen.class_rows[codes]
    return HingeRows(X, sparse.csr_array(entries, (len(n_rows), len(codes))), weights)


def _stacked(first: HingeRows, second: HingeRows) -> HingeRows:
    X = SparseMatrix.of(sparse.vstack([first.X.unwrap(), second.X.unwrap()], "csr"))
    labels = sparse.csr_array(sparse.hstack([first.labels, second.labels], "csr"))
    return HingeRows(X, labels, np.append(first.weights, second.weights))


def capped(
    sources: list[HingeSource], state: HingeState, limits: StreamLimits
) -> tuple[list[HingeSource], HingeState]:
    """With only the commonest terms and categories, and the largest counts' weights."""
    table, ranges = _widened(state).table, ranges_of(state.widths)
    # Terms that have lost their weights must not fill the vocabulary.
    cap = min(filter(None, limits[1:]), default=None)

    def count(features: slice) -> Array:
        return table.counts.feature_sums(np.ones(table.pattern.n_outputs))[features]

    pairs = zip(sources, ranges, strict=True)
    masks = [commonest(s.source, s.encoder, partial(count, r), cap) for s, r in pairs]
    if any(mask is not None for mask in masks):
        kept = [
            np.ones(n, bool) if m is None else m for m, n in zip(masks, state.widths, strict=True)
        ]
        sources = [s if m is None else s.shrunk(m) for s, m in zip(sources, masks, strict=True)]
        table = table.take(np.concatenate(kept))
        state = state._replace(widths=np.array([mask.sum() for mask in kept]))
    if limits.max_weights is not None and table.pattern.size > limits.max_weights:
        table = table.pruned(limits.max_weights, _always_common(sources, state.widths, None))
    return sources, state._replace(table=table)
