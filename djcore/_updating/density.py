"""Adds a batch to a density that is trained on the log loss, with classes or without."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._data import ClassCounts, Targets, WeightedRows
from .._families import (
    CategoricalFamily,
    GaussianFamily,
    MultinomialFamily,
    Regularizer,
    Statistics,
)
from .._fitting import FittedDensity, class_rarity, component_sums
from .._inference import Encoder, FittedSource, log_softmax
from .._kernels import Array
from .._linalg import ColumnGroups, DenseMatrix
from .._losses import SoftmaxLoss
from .._shards import LocalShards, single_shard
from .._solvers import Monitor, Problem, generative_start, minimize
from .._state import DensityState
from ..sources import BoundSource, DataScale, Source
from ..training import Objective, ObjectiveValue, Term
from .batch import StreamBatch, StreamLimits
from .encoders import commonest, grown_encoder, shrunk_encoder
from .families import CarriedSource, Components, carried, resized_categorical, resized_table
from .recentered import ABSENT_LOGIT, RecenteredObjective
from .replay import draw_vectors, replay_sizes, rows_to_imitate
from .statistics import implied_statistics

_SEED = 0x5EED_DE45
# Naive Bayes is too sure, so a new component may start from this fraction of its estimate.
_SHRINK_FACTORS = (1, 0.3, 0.1, 0.02)
_MAX_GROWTH = 5


def update_density(
    fit: FittedDensity,
    batch: StreamBatch,
    limits: StreamLimits,
    component_counts: list[int],
    margin: float,
    monitor: Monitor,
) -> FittedDensity:
    """A new class k gets `component_counts[k]` components. The "auto" settings stay as they are."""
    model, state, g = fit.model, fit.stream, fit.generative_weight
    assert isinstance(state, DensityState)
    rng = np.random.default_rng([_SEED, state.seen.n_updates])
    decay, n_old = limits.decay(len(batch.weights)), len(model.intercepts)
    sizes = np.array(component_counts)
    sizes[batch.old_positions] = (
        n_old if model.component_offsets is None else np.diff(model.component_offsets)
    )
    offsets, old = np.cumsum([0, *sizes]), np.full(sizes.sum(), -1)
    old[np.isin(np.arange(len(sizes)), batch.old_positions).repeat(sizes)] = np.arange(n_old)
    faded = batch.faded(state.seen, decay)
    seen = batch.added_to(faded)
    weights, totals = (np.insert(a, n_old, 0, -1)[..., old] for a in state[1:3])
    is_new = weights == 0

    n_replayed = replay_sizes(state.component_weights, faded.n_rows, len(batch.weights))
    replayed = np.arange(n_old).repeat(n_replayed)
    components = Components(old, replayed, rows_to_imitate(len(replayed), len(batch.weights), rng))
    replay_weights = (decay * state.component_weights / n_replayed.clip(1))[components.replayed]
    encoders, parts, terms = [], [], []
    for source, total in zip(fit.sources, state.totals, strict=True):
        encoder, rows, old_columns = grown_encoder(
            source, source._fitted.encoder, batch.dataset, state.seen.n_rows, decay
        )
        means = total / np.where(state.component_weights > 0, state.component_weights, 1)
        weighted = WeightedRows(rows, batch.weights)
        part = carried(
            source, encoder, old_columns, components, weighted, replay_weights, means, rng
        )
        if state.vector_sums is not None:
            drawn = draw_vectors(part.family, state.vector_sums, replayed, rng)
            drawn = components.blanked(drawn, np.isnan(rows.dense()), np.nan)
            part = part._replace(replayed=DenseMatrix(drawn))
        data = LocalShards([part.family.prepare(rows), part.family.prepare(part.replayed)])
        bound = BoundSource(encoder, part.family, data, DataScale("counts", 1, 1, 1))
        by_shard = LocalShards([batch.weights, replay_weights])
        damping = source._damp(bound, by_shard, getattr(source, "damping_", 0.0))
        terms.append(Term(part.family, data, Regularizer(g, source.alpha_, source.C_, damping)))
        encoders.append(encoder)
        parts.append(part)

    assert batch.codes is not None
    targets = Targets(batch.codes, batch.weights, offsets)
    counts = ClassCounts(offsets, seen.class_rows, np.append(seen.class_weights, 0), 0, False)
    loss = SoftmaxLoss(g, margin * class_rarity(counts) if margin else None)
    own = Objective(
        [t._replace(data=t.data.select([0])) for t in terms], single_shard(targets), loss
    )
    logits = np.where(
        is_new, model.intercepts[~is_new[old >= 0]].min() + ABSENT_LOGIT, model.intercepts[old]
    )
    before = own.join([part.theta for part in parts], logits)
    starts = _starts(own, parts, logits, is_new, faded.weight, rng)
    earlier = (
        _earlier_sums(own, before, fit.sources, weights, totals) if own.is_generative else None
    )
    if earlier is not None:
        online = _OnlineEM(own, earlier, weights, decay)
        theta = minimize(Problem(online), lambda: starts[0], monitor).theta
    elif any(map(_is_rescaled, fit.sources, parts)):
        codes = np.arange(len(sizes)).repeat(sizes)[old >= 0][replayed]
        both = Objective(
            terms, LocalShards([targets, Targets(codes, replay_weights, offsets)]), loss
        )
        start = generative_start(both, rng)
        theta = minimize(Problem(both, may_subsample=False), start.copy, monitor, "native").theta
    else:
        center = own.join([part.start for part in parts], logits)
        objective = RecenteredObjective.of(terms, targets, replay_weights, loss, center)
        theta = objective.solve(starts, monitor)

    added_weights, added_totals = own.shards.total(component_sums, own.unpack(theta))
    if (sums := state.vector_sums) is not None:
        z, present = parts[0].family.prepare(rows)
        sums = decay * batch.by_class(sums.T).T
        sums += batch.labels @ (batch.weights[:, None] * np.c_[z.values, present])
    state = DensityState(seen, decay * weights + added_weights, decay * totals + added_totals, sums)
    sources = [
        source._fitted_copy(
            FittedSource.of(encoder, term.family, part.astype(np.float64)), term.reg
        )
        for source, encoder, term, part in zip(
            fit.sources, encoders, terms, own.split(theta), strict=False
        )
    ]
    # A class that has had no row must lose.
    logits = own.log_weights(theta)
    logits[state.component_weights == 0] = logits[state.component_weights > 0].min() + ABSENT_LOGIT
    changes: dict[str, Any] = {"intercepts": log_softmax(logits[None])[0]}
    if model.classes is not None:
        changes |= {"classes": batch.classes, "component_offsets": offsets}
    if (shifts := model.calibration.offsets) is not None:
        changes["calibration"] = model.calibration._replace(offsets=batch.by_class(shifts))
    used = fit.unlabeled_used or bool(g and batch.codes.min() < 0)
    fit = fit._replace(
        model=replace(model, **changes), sources=sources, unlabeled_used=used, stream=state
    )
    return capped_density(fit, limits)


def _is_rescaled(source: Source, part: CarriedSource) -> bool:
    """Whether the batch makes a Gaussian's units much larger.

    The penalty is in those units, so the old parameters are then far from any optimum. Such an
    update fits the batch and the replayed rows afresh.
    """
    if not isinstance(old := source._fitted.family, GaussianFamily):
        return False
    varying = old.scaler.varying
    return bool((part.family.scaler.scale[varying] > _MAX_GROWTH * old.scaler.scale[varying]).any())


def _starts(
    own: Objective,
    parts: list[CarriedSource],
    logits: Array,
    is_new: Array,
    old_weight: float,
    rng: np.random.Generator,
) -> list[Array]:
    """The old model, with the components of a new class fitted to its rows."""
    sizes, weights = own.class_counts.sizes, own.class_counts.weight_sum[:-1]
    shares = (weights / sizes / old_weight).repeat(sizes)
    arrives = is_new & (shares > 0)
    logits = np.where(arrives, np.log(np.where(arrives, shares, 1)), logits)
    start = own.join([part.start for part in parts], logits)
    if not any(part.is_new_component.any() for part in parts):
        return [start]
    mask = np.concatenate([*(part.is_new_component for part in parts), np.zeros_like(is_new)])
    step = np.where(mask, generative_start(own, rng) - start, 0)
    return [start + factor * step for factor in _SHRINK_FACTORS]


def _earlier_sums(
    own: Objective, theta: Array, sources: list[Source], weights: Array, totals: Array
) -> list[Statistics] | None:
    """Each term's statistics of the old rows, if all the families can give them."""
    found = []
    pieces = zip(own.terms, own.unpack(theta).terms, sources, totals, strict=True)
    for (family, _, reg), params, source, total in pieces:
        old = source._fitted.family
        n_known = len(old.groups.group_of) if hasattr(old, "groups") else getattr(old, "sizes", 0)
        if (sums := implied_statistics(family, params, weights, total, reg.alpha, n_known)) is None:
            return None
        found.append(sums)
    return found


@dataclass(frozen=True)
class _OnlineEM:
    """EM on the batch, with the old rows' statistics held fixed. With labels they add exactly."""

    batch: Objective
    #: Of the old rows: each term's statistics, and each component's weight.
    statistics: list[Statistics]
    weights: Array
    decay: float
    is_generative = True

    def e_step(self, theta: Array) -> tuple[ObjectiveValue, Any]:
        return self.batch.e_step(theta)

    def m_step(self, expected: tuple[list[Statistics], Array]) -> Array:
        pairs = zip(expected[0], self.statistics, strict=True)
        sums = [tuple(a + self.decay * b for a, b in zip(*pair, strict=True)) for pair in pairs]
        return self.batch.m_step((sums, expected[1] + self.decay * self.weights))


def capped_density(fit: FittedDensity, limits: StreamLimits) -> FittedDensity:
    """With only the commonest terms and categories. Each has a weight in every component."""
    assert isinstance(fit.stream, DensityState)
    weights, sources = fit.stream.component_weights, []
    share = limits.max_weights and max(limits.max_weights // (len(weights) * len(fit.sources)), 1)
    cap = min(filter(None, (limits.max_features, share)), default=None)
    for source in fit.sources:
        encoder, family, *_ = fitted = source._fitted
        if isinstance(family, MultinomialFamily | CategoricalFamily):
            kept = commonest(source, encoder, partial(_expected_counts, fitted, weights), cap)
            if kept is not None:
                fitted = _shrunk(fitted, shrunk_encoder(encoder, kept), np.flatnonzero(kept))
        reg = Regularizer(0, source.alpha_, source.C_, getattr(source, "damping_", None))
        sources.append(source._fitted_copy(fitted, reg))
    model = replace(fit.model, sources=[source._fitted for source in sources])
    return fit._replace(model=model, sources=sources)


def _expected_counts(fitted: FittedSource, weights: Array) -> Array:
    return weights @ fitted.family.mean(fitted.params)


def _shrunk(fitted: FittedSource, encoder: Encoder, kept: Array) -> FittedSource:
    same = Components(np.arange(fitted.family.n_components), kept[:0])
    if isinstance(fitted.family, CategoricalFamily):
        family, theta, *_ = resized_categorical(fitted, encoder, kept, same)
    else:
        family, theta, *_ = resized_table(fitted, ColumnGroups.singletons(len(kept)), kept, same)
    return FittedSource.of(encoder, family, theta)
