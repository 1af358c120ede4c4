"""Fits a linear score for each label, their probabilities and their thresholds."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data import InputFormat, LabelFormat, TrainingSet, WeightedRows
from .._families import CountFeatures, Features, LabelScorer, Regularizer
from .._inference import Encoder, FittedSource, MultiLabelModel
from .._kernels import Array, parallel_map, slices
from .._linalg import SparseWeights
from .._solvers import Monitor
from .._state import HingeState
from ..sources import Source
from ..training import HingeRows, LinearSolution
from .calibration import SCORE_BINS, count_scores, f1_threshold, fit_curve
from .hinge import HingeProblem
from .label_source_weights import label_source_weights
from .problem import new_sources, selected_columns
from .seen import hinge_state

# The held-out rows have about this many scores, within these numbers of rows.
_HELD_OUT_SCORES, _MIN_HELD_OUT, _MAX_HELD_OUT = 1 << 23, 500, 5000
_SCORES_PER_BLOCK = 1 << 17
# C rises from the first to the second with the square of the centroids' held-out P@1.
_NOISY_C, _CLEAN_C = 0.2, 1.5
# Where there are no centroids to judge by.
_DEFAULT_C = 0.4
# A source of less weight has no say in C.
_MIN_USED = 0.2
# The fit that only chooses the sources' weights stops at this many times `tol`.
_ROUGH_TOL_FACTOR = 3
# No naive Bayes is added to these scores, and a smaller duality gap gains about 0.2 of P@1.
_GAP_FACTOR = 0.125


class MultiLabelFit(NamedTuple):
    model: MultiLabelModel
    sources: list[Source]
    frequencies: Array
    stream: HingeState
    #: The share of the held-out rows that have their likeliest label.
    held_out_accuracy: float | None = None


def fit_multilabel(
    sources: Any, rows: TrainingSet, label_format: LabelFormat, C: float | None, monitor: Monitor
) -> MultiLabelFit:
    """`sources` is the estimator's argument. Each shard's `codes` is its 0/1 matrix of labels."""
    sources, n_labels = new_sources(sources, rows.sample), len(rows.classes)
    selections = selected_columns(sources, rows.header)
    pairs = zip(sources, selections, strict=True)
    encoders, encoded = zip(
        *(s._encode_for_hinge(c, rows.rows(), n_labels) for s, c in pairs), strict=True
    )
    features = [s._features(*both) for s, *both in zip(sources, encoders, encoded, strict=True)]
    build = partial(
        HingeProblem.of,
        [shards.map(_transformed, f) for shards, f in zip(encoded, features, strict=True)],
        rows.shards.map(_labels),
        int(np.clip(_HELD_OUT_SCORES // n_labels, _MIN_HELD_OUT, _MAX_HELD_OUT)),
        [f.dense for f in features],
    )
    source_weights = [1.0] * len(sources)
    if C is None and len(sources) > 1:
        rough = Monitor(_ROUGH_TOL_FACTOR * monitor.tol, monitor.max_iter)
        source_weights = label_source_weights(build(), _DEFAULT_C, rough)
    problem = build(source_weights=source_weights)
    held_out = problem.held_out_as_new()._replace(weights=problem.held_out_weights())
    used = [f for f, weight in zip(features, source_weights, strict=True) if weight > _MIN_USED]
    C = _default_C(problem, held_out, used) if C is None else C
    solution, without_held_out = problem.solve(C, monitor, gap_factor=_GAP_FACTOR)
    counts, accuracy = binned_scores(held_out, without_held_out)
    fit = multilabel_fit(
        InputFormat.of(rows.header),
        rows.classes,
        label_format,
        list(zip(sources, encoders, features, problem.by_source(solution.weights), strict=True)),
        source_weights,
        hinge_state(problem, solution, C, counts),
        C,
    )
    return fit._replace(held_out_accuracy=accuracy)


def multilabel_fit(
    input_format: InputFormat,
    classes: Array,
    label_format: LabelFormat,
    parts: list[tuple[Source, Encoder, Features, SparseWeights]],
    source_weights: list[float],
    state: HingeState,
    C: float,
) -> MultiLabelFit:
    """From each source's weights, and the state's intercepts and binned scores."""
    sources = []
    for (source, encoder, features, weights), weight in zip(parts, source_weights, strict=True):
        is_counts = isinstance(features, CountFeatures)
        n_columns = weights.shape[0] if is_counts else encoder.columns.size
        scorer = LabelScorer(features, weights.pattern, n_columns)
        fitted = FittedSource.of(encoder, scorer, weights.values)
        sources.append(source._fitted_copy(fitted, Regularizer(0, 0, C), weight))
    curve = fit_curve(*state.calibration)
    threshold = f1_threshold(curve.apply(SCORE_BINS), state.calibration[0])
    model = MultiLabelModel(
        "MultiLabelClassifier",
        input_format,
        [source._fitted for source in sources],
        state.intercepts,
        classes,
        curve=curve,
        thresholds=np.full(len(classes), threshold),
        label_format=label_format,
    )
    return MultiLabelFit(model, sources, state.seen.class_weights / state.seen.weight, state)


def _default_C(problem: HingeProblem, held_out: HingeRows, features: list[Features]) -> float:
    """Smaller the noisier the labels are."""
    # A standardised column's mean is no direction to compare a row with.
    if not len(held_out.weights) or any(of_source.dense for of_source in features):
        return _DEFAULT_C
    centroids = problem.other_sums.centroids(problem.row_norm)
    nearest = LinearSolution(centroids, np.zeros(centroids.shape[1]))
    precision = binned_scores(held_out, nearest, in_bins=False)[1] or 0.0
    return float(_NOISY_C * (_CLEAN_C / _NOISY_C) ** precision**2)


def binned_scores(
    held_out: HingeRows, solution: LinearSolution, *, in_bins: bool = True
) -> tuple[Array, float | None]:
    """The weights (2, len(SCORE_BINS)) of all the scores and of the true labels'; and P@1."""
    X, labels, weights = held_out
    labels, intercepts = labels.T.tocsr(), solution.intercepts.astype(np.float32)

    def count(rows: slice) -> Array:
        part, truth = weights[rows], labels[rows].tocoo()
        scores = np.tile(intercepts, (len(part), 1))
        solution.weights.add_scores(X.take(rows=rows), scores)
        binned = slice(None if in_bins else 0)
        totals = count_scores(scores[binned], np.broadcast_to(part[:, None], scores.shape)[binned])
        positives = count_scores(scores[truth.row, truth.col], part[truth.row])
        hits = part[truth.row] @ (scores.argmax(axis=1)[truth.row] == truth.col)
        return np.concatenate([totals, positives, [hits]])

    step = max(_SCORES_PER_BLOCK // len(intercepts), 1)
    blocks = slices([*range(0, len(weights), step), len(weights)])
    sums = sum(parallel_map(count, blocks), np.zeros(2 * len(SCORE_BINS) + 1))
    return sums[:-1].reshape(2, -1), float(sums[-1] / weights.sum()) if blocks else None


def _transformed(shard: WeightedRows, features: Features) -> WeightedRows:
    return shard._replace(rows=features.transform(shard.rows))


def _labels(shard: Any) -> Any:
    return shard.codes.T.tocsr()
