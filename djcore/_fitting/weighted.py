"""Sources of unlike kinds in one model: each kind is trained its own way, and then weighted.

Texts take the squared hinge, each embedding a logistic regression, and the other sources the log
loss. docs/internals/auto-rules.md has the rule.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._data import ColumnInfo, InputFormat, TrainingSet
from .._families import Regularizer
from .._inference import Encoder, FittedSource
from .._kernels import Array
from .._linalg import as_sparse
from .._settings import is_auto
from .._solvers import Monitor
from .._state import HingeState, SourceGroup, WeightedState
from ..sources import Embedding, Multinomial, Source
from .embedding import fit_embedding
from .held_out import HeldOutPredictions
from .hinge_density import EncodedCounts, HingeDensityProblem, calibrated_model, max_held_out
from .problem import DensityProblem, FittedDensity, selected_columns
from .row_hashes import highest_held_out, is_held_out, row_hashes
from .seen import density_state
from .source_groups import LogLossSettings, density_groups, text_groups
from .source_weights import (
    GroupFit,
    HeldOutRows,
    centered_terms,
    fit_source_weights,
    weighted_offsets,
)

# Words say much of what an embedding says, so beside one their prior weight is this.
_PRIOR_BESIDE_EMBEDDING = 0.35
# At the default `tol`, a fit that only scores the held-out rows stops at this many times it.
_ROUGH_TOL_FACTOR = 3
# In a group of less weight, the ratios of the terms are noise.
_MIN_USED = 0.05


class WeightedProblem(NamedTuple):
    """Labelled rows, bound to sources with one component a class. It serves any C."""

    header: ColumnInfo
    classes: Array
    #: Those of `density_groups`, and then those of `text_groups`.
    groups: list[DensityProblem | HingeDensityProblem]
    #: For each source as it was given, its position among those of the groups.
    order: Array
    held_out: HeldOutRows
    settings: LogLossSettings

    @classmethod
    def of(
        cls,
        sources: list[Source],
        rows: TrainingSet,
        settings: LogLossSettings,
        hinge: bool,
        density: DensityProblem | None = None,
    ) -> WeightedProblem:
        """With `hinge` the multinomial sources take that loss, and must pass `suits_hinge`.

        `density` is the other sources' problem, if the caller has it.
        """
        selected_columns(sources, rows.header)
        texts = [k for k, source in enumerate(sources) if hinge and isinstance(source, Multinomial)]
        others = [k for k in range(len(sources)) if k not in texts]
        rows, n_classes = rows.joined() if texts else rows, len(rows.classes)
        if others and density is None:
            density = settings.problem_of([sources[k] for k in others], rows)
        counts = [EncodedCounts.of(sources[k], rows) for k in texts]
        bound = [] if density is None else density.bound
        first, *data = [source.data for source in bound] + [source.rows for source in counts]
        hashes = first.zip(*data).map(_hashes, [source.family for source in bound])
        masks = hashes.map(is_held_out, highest_held_out(hashes, max_held_out(n_classes)))
        masked = np.concatenate(hashes.zip(masks).collect(_masked))
        held_out = HeldOutRows.of(masks, masked, rows.targets(np.arange(n_classes + 1)))
        groups: list[Any] = []
        positions: list[int] = []
        if density is not None:
            for group in density_groups(density, held_out, settings):
                groups.append(density.only(group))
                positions += [others[k] for k in group]
        for group, problem in text_groups(counts, rows, hashes, held_out):
            groups.append(problem)
            positions += [texts[k] for k in group]
        return cls(rows.header, rows.classes, groups, np.argsort(positions), held_out, settings)

    def _in_order(self, values: Callable[[Any], list[Any]]) -> list[Any]:
        found = [value for group in self.groups for value in values(group)]
        return [found[k] for k in self.order]

    @property
    def sources(self) -> list[Source]:
        return self._in_order(lambda problem: problem.sources)

    @property
    def encoders(self) -> list[Encoder]:
        return self._in_order(lambda problem: problem.encoders)

    @property
    def row_entries(self) -> list[float]:
        return self._in_order(lambda problem: problem.row_entries)

    @property
    def default_C(self) -> float:
        """The last group's. Any other texts' or embedding's own is multiplied as this is."""
        return last.default_C if isinstance(last := self.groups[-1], HingeDensityProblem) else 1.0

    def fit(self, C: Any, monitor: Monitor, name: str = "", alpha: Any = "auto") -> FittedDensity:
        """`monitor` records the last solver's run, and whether any ran out of iterations."""
        C_factor, rows = 1.0 if is_auto(C) else C / self.default_C, self.held_out
        monitors: list[Monitor] = []

        def new_monitor(is_final: bool) -> Monitor:
            factor = 1 if is_final or monitor.tol < 1e-4 else _ROUGH_TOL_FACTOR
            monitors.append(replace(monitor, tol=factor * monitor.tol, history=[]))
            return monitors[-1]

        groups = []
        for group in self.groups:
            if isinstance(group, HingeDensityProblem):
                groups.append(self._fit_text(group, C_factor, alpha, new_monitor(True)))
            elif isinstance(group.sources[0], Embedding):
                bound, targets = group.bound[0], group.targets
                groups.append(fit_embedding(bound, targets, rows, C_factor, new_monitor))
            else:
                groups.append(self._fit_log_loss(group, new_monitor))
        monitor.history = monitors[-1].history
        monitor.reason = next((m for m in monitors if m.reason == "max_iter"), monitors[-1]).reason

        weights, P = fit_source_weights(groups, rows)
        scale = 1 / min(group.softening for group in groups)
        folded = [group.fold(part / scale) for group, part in zip(groups, weights, strict=True)]
        logits = rows.log_prior / scale + sum(offsets for _, offsets in folded)
        pairs = [pair for sources, _ in folded for pair in sources]
        pairs = [pairs[k] for k in self.order]
        fitted = [source for source, _ in pairs]
        model = calibrated_model(
            name,
            InputFormat.of(self.header),
            self.classes,
            fitted,
            logits,
            rows.class_weights,
            scale,
        )
        by_source = [
            sum(w for w, term in zip(part.tolist(), group.terms, strict=True) if term.source == k)
            for group, part, (sources, _) in zip(groups, weights, folded, strict=True)
            for k in range(len(sources))
        ]
        sources = [
            source._fitted_copy(*pair, by_source[k])
            for source, pair, k in zip(self.sources, pairs, self.order, strict=True)
        ]
        predictions = HeldOutPredictions.of(P, rows.codes, rows.weights) if len(P) else None
        loss = "squared_hinge" if isinstance(self.groups[-1], HingeDensityProblem) else "log"
        g = min(reg.g for _, reg in pairs)
        ends = np.cumsum([len(problem.sources) for problem in self.groups])
        positions = np.split(np.argsort(self.order), ends[:-1])
        parts = zip(groups, positions, weights, folded, strict=True)
        kept = [_source_group(*part, scale, rows.log_prior) for part in parts]
        state = WeightedState(kept, scale, float(len(rows.codes)))
        return FittedDensity(model, sources, g, loss, False, predictions, state)

    def _fit_log_loss(
        self, problem: DensityProblem, new_monitor: Callable[[bool], Monitor]
    ) -> GroupFit:
        rows, families = self.held_out, [bound.family for bound in problem.bound]
        objective, parts = (
            self.settings.objective(problem),
            [rows.take(b.data) for b in problem.bound],
        )

        def scores(theta: Array) -> tuple[list[Array], Array]:
            found = map(rows.scores, families, objective.split(theta), parts)
            return list(found), objective.log_weights(theta)

        rough = None
        if len(rows.codes):
            without = rows.left_out_of(objective, problem.targets)
            rough = self.settings.solve(without, None, lambda: new_monitor(False)).theta
        warm = None if rough is None else rough.copy()
        theta = self.settings.solve(objective, warm, lambda: new_monitor(True)).theta
        final = scores(theta := theta.astype(np.float64))
        terms = centered_terms(rows, final if rough is None else scores(rough), final)

        def fold(weights: Array) -> tuple[list[tuple[FittedSource, Regularizer]], Array]:
            """Scaling theta scales the scores, but for the normalisers, which the logits take."""
            scaled = objective.join(
                [*map(np.multiply, weights, objective.split(theta)[:-1])], final[1]
            )
            offsets = weighted_offsets(terms, weights)
            for weight, wanted, found in zip(weights, final[0], scores(scaled)[0], strict=False):
                offsets += rows.mean(weight * wanted - found)
            sources = problem.fitted_model(objective, scaled).sources
            return [(s, t.reg) for s, t in zip(sources, objective.terms, strict=True)], offsets

        return GroupFit(terms, fold, density_state(objective, theta))

    def _fit_text(
        self, text: HingeDensityProblem, C_factor: float, alpha: Any, monitor: Monitor
    ) -> GroupFit:
        rows, C = self.held_out, C_factor * text.default_C
        X = text.held_out_features().take(rows=rows.positions)
        final, without, state = text.solve(C, monitor)
        scores = [
            (text.linear.source_scores(X, weights), bias) for weights, bias in (without, final)
        ]
        has_embedding = any(isinstance(source, Embedding) for source in self.sources)
        prior = _PRIOR_BESIDE_EMBEDDING if has_embedding else 1.0
        terms, parts = (
            centered_terms(rows, scores[0], scores[1], prior),
            text.linear.by_source(final.weights),
        )

        def fold(weights: Array) -> tuple[list[tuple[FittedSource, Regularizer]], Array]:
            sources, offsets = text.densities(parts, weights[: len(parts)], C, alpha)
            return sources, offsets + weighted_offsets(terms, weights)

        # What suits the words would leave the densities of a table's columns too much alike.
        only_texts = isinstance(self.groups[0], HingeDensityProblem)
        return GroupFit(terms, fold, state, text.softening(parts, for_words=only_texts))


def _source_group(
    group: GroupFit,
    positions: Array,
    weights: Array,
    folded: tuple[list[tuple[FittedSource, Regularizer]], Array],
    scale: float,
    log_prior: Array,
) -> SourceGroup:
    """The group as a model of its own, whose terms keep their ratios. It has one weight."""
    of_sources = [term.source is not None for term in group.terms]
    weight, (pairs, offsets) = float(weights[of_sources].sum()) / len(positions), folded
    g = float(min(reg.g for _, reg in pairs))
    if isinstance(group.state, HingeState):
        intercepts = log_prior + (offsets * scale / weight if weight > _MIN_USED else 0)
        return SourceGroup(positions, weight, intercepts, [], g, group.state)
    priors = np.array([term.prior for term in group.terms])
    pairs, offsets = group.fold(weights / weight if weight > _MIN_USED else priors)
    thetas = [source.theta for source, _ in pairs]
    return SourceGroup(positions, weight, log_prior + offsets, thetas, g, group.state)


def _hashes(shard: tuple[Any, ...], families: list[Any]) -> Array:
    """From each of these families' prepared rows, and then from each text's counts."""
    matrices = [counts.rows for counts in shard[len(families) :]]
    for family, data in zip(families, shard, strict=False):
        X = family.kmeans_features(data).matrix
        # Rounded, since the features' last bits depend on the order of sums over the rows.
        rounded = X.values.clip(-1e4, 1e4).astype(np.float16).astype(np.float32)
        matrices.append(as_sparse(X.with_values(rounded)))
    return reduce(lambda first, second: first * np.uint64(3) + second, map(row_hashes, matrices))


def _masked(shard: tuple[Array, Array]) -> Array:
    return shard[0][shard[1]]
