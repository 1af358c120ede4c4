"""A stream for `JointDensityClassifier` under the squared hinge."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from .._data import InputFormat, rows_of
from .._fitting import (
    FittedDensity,
    HingeDensityProblem,
    HingeProblem,
    LabelSums,
    fit_score_weights,
    selected_columns,
)
from .._inference import FittedModel
from .._kernels import Array, parallel_map
from .._linalg import ColumnGroups, QuantileSketch
from .._state import HingeState
from ..sources import Source, typical_lengths, used_groups
from ..training import HingeRows, LinearSolution
from .batch import StreamBatch, StreamLimits
from .hinge import HingeSource, capped, first_encoding, first_state, ranges_of, update
from .replay import typical_weights

# The factors of the hinge's scores, of naive Bayes and of the cosines, before any row shows them.
_FIRST_BLEND = 3.5, 2.1, 0.0
# About what one row shows of the log of the first, and of the other two, as precisions.
_ROW_PRECISION = np.array([0.3, 0.01, 0.003])
# A batch calibrates on at most this many rows and scores, while the rows that did count for less
# than half of that.
_MAX_ROWS, _MIN_ROWS, _MAX_SCORES = 1000, 200, 1 << 20
# C falls from the first to the second as the Brier score goes from perfect to that of chance.
_CLEAN_C, _NOISY_C = 2.0, 0.15


class HingeStream(NamedTuple):
    """All that an update needs. The densities take longer to make, and so wait for their use."""

    input_format: InputFormat
    classes: Array
    sources: list[HingeSource]
    state: HingeState

    @classmethod
    def of(cls, model: FittedModel, sources: list[Source], state: HingeState) -> HingeStream:
        assert model.classes is not None
        pairs = zip(sources, model.sources, strict=True)
        own = [HingeSource(s, f.encoder, f.family.groups, f.family.lengths) for s, f in pairs]
        return cls(model.input_format, model.classes, own, state)

    @classmethod
    def begin(
        cls, given: list[Source], batch: StreamBatch, limits: StreamLimits, C: float | None
    ) -> tuple[HingeStream, Array]:
        """From a first batch; and the loss that each epoch met."""
        sources, parts = [], []
        for source, columns in zip(given, selected_columns(given, batch.dataset), strict=True):
            encoder, encoded = first_encoding(source, columns, batch, len(batch.classes) != 2)
            own = HingeSource(source, encoder, used_groups(encoded))
            parts.append(X := own.transform(encoded.collect(rows_of)[0]))
            lengths = typical_lengths(QuantileSketch(X.row_sums(), batch.weights))
            sources.append(own._replace(lengths=lengths))
        state = first_state(parts, batch.weights, np.array([_FIRST_BLEND]))
        sources, state, losses = update(sources, state, batch, limits, C, _calibrated, parts)
        return cls(InputFormat.of(batch.dataset), batch.classes, sources, state), losses

    def columns_used(self) -> Array:
        return np.concatenate([source.encoder.columns.positions for source in self.sources])

    def updated(
        self, batch: StreamBatch, limits: StreamLimits, C: float | None
    ) -> tuple[HingeStream, Array]:
        sources, state, losses = update(self.sources, self.state, batch, limits, C, _calibrated)
        return HingeStream(self.input_format, batch.classes, sources, state), losses

    def capped(self, limits: StreamLimits) -> HingeStream:
        return HingeStream(
            self.input_format, self.classes, *capped(self.sources, self.state, limits)
        )

    def density(
        self, name: str, C: float | None, alpha: Any, softening: float | None = None
    ) -> FittedDensity:
        """`softening` is as for `HingeDensityProblem.density`."""
        state = self.state
        problem = HingeDensityProblem(
            self.input_format,
            self.classes,
            [s.source for s in self.sources],
            [s.encoder for s in self.sources],
            [cast(Array, s.lengths) for s in self.sources],
            [cast(ColumnGroups, s.features) for s in self.sources],
            HingeProblem.without_rows(state, ranges_of(state.widths)),
            None,
            state.C,
        )
        weights = state.table.weights
        solution = LinearSolution(weights.with_values(weights.values.copy()), state.intercepts)
        fit = problem.density(
            solution, state.calibration[0].tolist(), C or state.C, name, alpha, softening
        )
        return fit._replace(stream=state)


def _sums(state: HingeState) -> LabelSums:
    return LabelSums(state.table.counts, state.seen.weight, float(state.n_entries.sum()))


def _calibrated(state: HingeState, as_new: Callable[[int], HingeRows], kept: float) -> HingeState:
    """With the three factors and C brought up to date, by rows that the model has not learnt."""
    n_before, is_learnt = kept * state.n_calibrated, state.seen.class_weights > 0
    state, n_wanted = state._replace(n_calibrated=n_before), _MAX_SCORES // len(is_learnt)
    n_wanted = min(max(n_wanted, _MIN_ROWS), _MAX_ROWS)
    if n_before >= n_wanted / 2 or is_learnt.sum() < 2:
        return state
    X, labels, weights = as_new(n_wanted)
    codes = np.arange(len(is_learnt)).repeat(np.diff(labels.indptr))
    rows, codes = labels.indices[is_learnt[codes]], codes[is_learnt[codes]]
    if not len(rows):
        return state
    scores = np.zeros((3, len(weights), len(is_learnt)), np.float32)
    classifiers = [state.table.weights, *_sums(state).classifiers(state.row_norm)]
    parallel_map(lambda k: classifiers[k].add_scores(X, scores[k]), range(3))
    scores, (blend,) = scores[:, rows], state.calibration
    frequencies = state.seen.class_weights / state.seen.weight
    weights = typical_weights(codes, weights[rows], frequencies)
    n_rows = float(weights.sum())
    scores[0] += state.intercepts
    blended = np.where(is_learnt, np.tensordot(blend.astype(np.float32), scores, 1), -1e4)
    x, P = fit_score_weights(
        blended,
        list(scores[1:]),
        codes,
        weights,
        precise=False,
        precision=n_before * _ROW_PRECISION,
    )
    # A negative factor would undo the old rows, which is for `half_life` to do.
    blend = np.maximum(x[0] * blend + [0, *x[1:]], [0.1, 0, 0])

    brier = np.einsum("ij,ij->i", P, P) - 2 * P[np.arange(len(P)), codes] + 1
    error = min(weights @ brier / n_rows / max(1 - frequencies @ frequencies, 1e-12), 1)
    # As if 20 more rows had shown the old C to be right.
    share = n_rows / (n_rows + n_before + 20)
    C = state.C ** (1 - share) * (_CLEAN_C ** (1 - error) * _NOISY_C**error) ** share
    return state._replace(calibration=blend[None], n_calibrated=n_before + n_rows, C=float(C))
