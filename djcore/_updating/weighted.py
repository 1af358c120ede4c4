"""A stream for a model whose sources are trained in groups, and then weighted.

Each group learns a batch as a model of its own would. Before that, the batch is held out from them
all, and so brings their weights up to date.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._data import Dataset
from .._families import Regularizer
from .._fitting import FittedDensity, HeldOutRows, calibrated_model, refit_weights
from .._inference import NO_CALIBRATION, FittedModel, FittedSource
from .._kernels import Array
from .._solvers import Monitor
from .._state import DensityState, HingeState, SourceGroup, WeightedState
from ..sources import Source
from ..training import log_proportions
from .batch import StreamBatch, StreamLimits
from .density import capped_density, update_density
from .joint import HingeStream
from .replay import typical_weights

# A text's own log-odds are read back from the model's, so its weight cannot be 0.
_MIN_WEIGHT = 1e-3
# The weights are fitted on at most this many rows of a batch, and this many scores.
_MAX_ROWS, _MIN_ROWS, _MAX_SCORES = 1000, 200, 1 << 20
# About what one row shows of a weight, as a precision.
_ROW_PRECISION = 0.3


def update_weighted(
    fit: FittedDensity,
    batch: StreamBatch,
    limits: StreamLimits,
    C: float | None,
    alpha: Any,
    monitor: Monitor | None,
) -> FittedDensity:
    """`C` and `alpha` are for the squared hinge.

    `monitor` records the last density's update, or the first that ran out of iterations. Without
    one, `fit` has learnt the batch already, and only the caps apply.
    """
    assert isinstance(fit.stream, WeightedState)
    state = fit.stream
    if monitor is not None:
        state = _reweighted(fit, batch, limits.decay(len(batch.weights)))
    if limits.max_weights is not None:
        limits = limits._replace(max_weights=max(limits.max_weights // len(state.groups), 1))
    rows = batch.dataset.take_rows(slice(0, _MIN_ROWS))
    sources, groups, parts = list(fit.sources), [], []
    for group in state.groups:
        group = group._replace(weight=max(group.weight, _MIN_WEIGHT))
        old, factor = _own_fit(fit, group), group.weight / state.scale
        if isinstance(group.state, HingeState):
            stream = HingeStream.of(old.model, old.sources, group.state)
            stream = stream.updated(batch, limits, C)[0] if monitor else stream.capped(limits)
            new = stream.density("", C, alpha, factor)
            weighted, logits = new.model.sources, new.model.intercepts
            group = group._replace(intercepts=logits / factor, state=stream.state)
        else:
            new = _updated(old, batch, limits, monitor) if monitor else capped_density(old, limits)
            weighted, logits = _scaled(new.model, factor, rows)
            assert isinstance(new.stream, DensityState)
            thetas = [source.theta for source in new.model.sources]
            group = group._replace(intercepts=new.model.intercepts, thetas=thetas, state=new.stream)
        for k, source, fitted in zip(group.positions, new.sources, weighted, strict=True):
            sources[k] = _with_fitted(source, fitted, group.weight)
        groups.append(group)
        parts.append(logits)
    state = state._replace(groups=groups)
    class_weights = state.seen.class_weights
    prior_factor = (1 - sum(group.weight for group in groups)) / state.scale
    logits = sum(parts) + prior_factor * log_proportions(class_weights)
    model = calibrated_model(
        fit.model.name,
        fit.model.input_format,
        batch.classes,
        [source._fitted for source in sources],
        logits,
        class_weights,
        state.scale,
    )
    return fit._replace(model=model, sources=sources, stream=state)


def _updated(
    group: FittedDensity, batch: StreamBatch, limits: StreamLimits, monitor: Monitor
) -> FittedDensity:
    # A monitor that has stopped one solver would stop the next at its start.
    own = replace(monitor, history=[], reason=None)
    new = update_density(group, batch, limits, [1] * len(batch.classes), 0, own)
    if monitor.reason != "max_iter":
        monitor.history, monitor.reason = own.history, own.reason
    return new


def _with_fitted(source: Source, fitted: FittedSource, weight: float = 1.0) -> Source:
    reg = Regularizer(0, source.alpha_, source.C_, getattr(source, "damping_", None))
    return source._fitted_copy(fitted, reg, weight)


def _own_fit(fit: FittedDensity, group: SourceGroup) -> FittedDensity:
    """The group as a model. Under the squared hinge its sources are still weighted."""
    sources = [fit.sources[k] for k in group.positions]
    for k, theta in enumerate(group.thetas):
        encoder, family, *_ = sources[k]._fitted
        sources[k] = _with_fitted(sources[k], FittedSource.of(encoder, family, theta))
    fitted = [source._fitted for source in sources]
    model = replace(
        fit.model, sources=fitted, intercepts=group.intercepts, calibration=NO_CALIBRATION
    )
    return FittedDensity(model, sources, group.generative_weight, "log", False, stream=group.state)


def _source_scores(model: FittedModel, rows: Dataset) -> Array:
    return model.component_scores(model.prepare(rows), rows.n_rows) - model.intercepts


def _scaled(model: FittedModel, factor: float, rows: Dataset) -> tuple[list[FittedSource], Array]:
    """Sources and logits whose log-odds are `factor` times the model's.

    Scaling theta scales the scores, but for the normalisers, which the logits take.
    """
    sources = [FittedSource.of(s.encoder, s.family, factor * s.theta) for s in model.sources]
    found = _source_scores(replace(model, sources=sources), rows)
    errors = factor * _source_scores(model, rows) - found
    return sources, factor * model.intercepts + np.median(errors, axis=0)


def _reweighted(fit: FittedDensity, batch: StreamBatch, decay: float) -> WeightedState:
    """With the weights that suit the batch's rows of known classes, and the rows before them."""
    state = fit.stream
    assert isinstance(state, WeightedState) and batch.codes is not None
    seen = state.seen
    old_codes = batch.by_class(np.arange(len(seen.class_weights)), -1).astype(int)[batch.codes]
    rows = np.flatnonzero(np.append(seen.class_weights > 0, False)[old_codes])
    n_wanted = min(max(_MAX_SCORES // len(seen.class_weights), _MIN_ROWS), _MAX_ROWS)
    rows = rows[:: -(-len(rows) // n_wanted) or 1]
    # The scores change as the rows grow in number, so what weighted them counts for less.
    n_before = decay * state.n_weighted * (seen.weight / (seen.weight + batch.weights.sum())) ** 2
    weights = np.array([group.weight for group in state.groups])
    n_added = 0.0
    if len(rows) and np.count_nonzero(seen.class_weights) > 1:
        dataset, terms = batch.dataset.take_rows(rows), []
        for group in state.groups:
            scores = _source_scores(_own_fit(fit, group).model, dataset)
            if isinstance(group.state, HingeState):
                scores *= state.scale / max(group.weight, _MIN_WEIGHT)
            terms.append(scores + group.intercepts - log_proportions(seen.class_weights))
        frequencies = seen.class_weights / seen.class_weights.sum()
        row_weights = typical_weights(old_codes[rows], batch.weights[rows], frequencies)
        held_out = HeldOutRows.given(old_codes[rows], row_weights, seen.class_weights)
        weights = refit_weights(terms, weights, held_out, _ROW_PRECISION * n_before)[0]
        n_added = float(row_weights.sum())
    pairs = zip(state.groups, weights.tolist(), strict=True)
    groups = [group._replace(weight=weight) for group, weight in pairs]
    return WeightedState(groups, state.scale, n_before + n_added)
