"""Fits a linear score for each label, their probabilities and their thresholds."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data import InputFormat, LabelFormat, TrainingSet, WeightedRows
from .._families import CountFeatures, Features, LabelScorer, Regularizer
from .._inference import FittedSource, MultiLabelModel
from .._kernels import Array, parallel_map, slices
from .._solvers import Monitor
from ..sources import Source
from ..training import HingeRows, LinearSolution
from .calibration import SCORE_BINS, count_scores, f1_threshold, fit_curve
from .hinge import HingeProblem
from .label_source_weights import label_source_weights
from .problem import new_sources, selected_columns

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


class MultiLabelFit(NamedTuple):
    model: MultiLabelModel
    sources: list[Source]
    frequencies: Array
    #: The share of the held-out rows that have their likeliest label.
    held_out_accuracy: float | None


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
    held_out = problem.held_out_as_new()
    used = [f for f, weight in zip(features, source_weights, strict=True) if weight > _MIN_USED]
    C = _default_C(problem, held_out, used) if C is None else C
    (weights, intercepts), without_held_out = problem.solve(C, monitor)
    totals, positives, accuracy = _held_out_counts(
        problem, held_out, without_held_out, in_bins=True
    )
    curve = fit_curve(totals, positives)
    fitted = []
    for encoder, of_source, part in zip(
        encoders, features, problem.by_source(weights), strict=True
    ):
        n_columns = part.shape[0] if isinstance(of_source, CountFeatures) else encoder.columns.size
        scorer = LabelScorer(of_source, part.pattern, n_columns)
        fitted.append(FittedSource.of(encoder, scorer, part.values))
    model = MultiLabelModel(
        "MultiLabelClassifier",
        InputFormat.of(rows.header),
        fitted,
        intercepts,
        rows.classes,
        curve=curve,
        thresholds=np.full(n_labels, f1_threshold(curve.apply(SCORE_BINS), totals)),
        label_format=label_format,
    )
    parts = zip(sources, fitted, source_weights, strict=True)
    copies = [s._fitted_copy(f, Regularizer(0, 0, C), weight) for s, f, weight in parts]
    return MultiLabelFit(model, copies, problem.frequencies, accuracy)


def _default_C(problem: HingeProblem, held_out: HingeRows, features: list[Features]) -> float:
    """Smaller the noisier the labels are."""
    # A standardised column's mean is no direction to compare a row with.
    if not len(held_out.weights) or any(of_source.dense for of_source in features):
        return _DEFAULT_C
    centroids = problem.other_sums.centroids(problem.row_norm)
    nearest = LinearSolution(centroids, np.zeros(centroids.shape[1]))
    precision = _held_out_counts(problem, held_out, nearest, in_bins=False)[2] or 0.0
    return float(_NOISY_C * (_CLEAN_C / _NOISY_C) ** precision**2)


def _held_out_counts(
    problem: HingeProblem, held_out: HingeRows, solution: LinearSolution, *, in_bins: bool
) -> tuple[Array, Array, float | None]:
    """The weight in each of `SCORE_BINS` of all the scores and of the true labels'; and P@1."""
    (X, labels, _), weights = held_out, problem.held_out_weights()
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
    totals, positives = sums[:-1].reshape(2, -1)
    return totals, positives, float(sums[-1] / weights.sum()) if blocks else None


def _transformed(shard: WeightedRows, features: Features) -> WeightedRows:
    return shard._replace(rows=features.transform(shard.rows))


def _labels(shard: Any) -> Any:
    return shard.codes.T.tocsr()
