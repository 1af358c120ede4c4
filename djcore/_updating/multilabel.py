"""A stream for `MultiLabelClassifier`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._data import InputFormat, LabelFormat, rows_of
from .._families import CountFeatures
from .._fitting import (
    SCORE_BINS,
    MultiLabelFit,
    binned_scores,
    f1_threshold,
    multilabel_fit,
    new_sources,
    selected_columns,
)
from .._inference import DocumentEncoder
from .._kernels import Array
from .._state import HingeState
from ..training import HingeRows, LinearSolution
from .batch import StreamBatch, StreamLimits
from .first_rows import StreamStep
from .hinge import HingeSource, first_encoding, first_state, ranges_of, update

# A batch calibrates on at most this many rows and scores, while the rows that did count for less
# than half of that.
_MAX_ROWS, _MIN_ROWS, _MAX_SCORES = 4000, 500, 1 << 22


def update_multilabel(
    old: MultiLabelFit | None,
    given: Any,
    batch: StreamBatch,
    step: StreamStep,
    label_format: LabelFormat,
    limits: StreamLimits,
    C: float | None,
) -> tuple[MultiLabelFit, Array]:
    """The model after the batch, and each epoch's loss. `given` is the argument `sources`."""
    sources, parts = [], []
    old_positions = batch.old_positions
    if old is None or step.is_fit:
        assert step.all_rows is not None
        batch = step.all_rows
        input_format = InputFormat.of(batch.dataset)
        listed = new_sources(given, batch.training_set().sample)
        for source, columns in zip(listed, selected_columns(listed, batch.dataset), strict=True):
            encoder, encoded = first_encoding(source, columns, batch, True)
            sources.append(HingeSource(source, encoder, source._features(encoder, encoded)))
            parts.append(sources[-1].transform(encoded.collect(rows_of)[0]))
        state = first_state(parts, batch.weights, np.zeros((2, len(SCORE_BINS))))
    else:
        input_format, state = old.model.input_format, old.stream
        sources = [
            HingeSource(s, s._fitted.encoder, s._fitted.family.features) for s in old.sources
        ]
    sources, state, losses = update(sources, state, batch, limits, C, _calibrated, parts or None)
    state = step.counted(state)

    trained: list[Any] = []
    for (source, encoder, features, _), span, factor in zip(
        sources, ranges_of(state.widths), state.factors, strict=True
    ):
        weights, counts = (part.take_features(span) for part in state.table)
        if isinstance(encoder, DocumentEncoder):
            # A text has no missing values. Only a compact file's rounding reads these.
            means = counts.feature_sums(np.ones(len(batch.classes))) / (factor * state.seen.weight)
            features = CountFeatures(means.astype(np.float32))
        scaled = (
            weights if factor == 1 else weights.with_values(weights.values * np.float32(factor))
        )
        trained.append((source, encoder, features, scaled))
    source_weights = [getattr(source.source, "weight_", 1.0) for source in sources]
    fit = multilabel_fit(
        input_format, batch.classes, label_format, trained, source_weights, state, C or state.C
    )
    if old is not None:
        # Thresholds that were assigned stay.
        before, thresholds = old.model.thresholds, fit.model.thresholds.copy()
        automatic = f1_threshold(old.model.curve.apply(SCORE_BINS), old.stream.calibration[0])
        is_given = ~np.isclose(before, automatic, 1e-9, 0)
        if is_given.all() and not np.ptp(before):
            thresholds[:] = before[0]
        thresholds[old_positions[is_given]] = before[is_given]
        fit = fit._replace(model=replace(fit.model, thresholds=thresholds))
    return fit, losses


def _calibrated(state: HingeState, as_new: Callable[[int], HingeRows], kept: float) -> HingeState:
    """With the scores binned of some rows that the model has not learnt."""
    n_rows, counts = kept * state.n_calibrated, kept * state.calibration
    n_wanted = min(max(_MAX_SCORES // len(state.intercepts), _MIN_ROWS), _MAX_ROWS)
    if n_rows < n_wanted / 2:
        rows = as_new(n_wanted)
        rows = rows._replace(weights=rows.weights / rows.weights.mean())
        counts += binned_scores(rows, LinearSolution(state.table.weights, state.intercepts))[0]
        n_rows += len(rows.weights)
    return state._replace(calibration=counts, n_calibrated=n_rows)
