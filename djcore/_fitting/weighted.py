"""Sources of unlike kinds in one model: each kind is trained its own way, and then weighted.

Texts take the squared hinge, each embedding a logistic regression, and the other sources the log
loss together. docs/guide/defaults.md has the method.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._data import ColumnInfo, InputFormat, Targets, TrainingSet
from .._families import Regularizer
from .._inference import Calibration, Encoder, FittedModel, FittedSource, log_softmax
from .._kernels import Array
from .._linalg import as_sparse
from .._settings import is_auto
from .._shards import Shards
from .._solvers import Monitor
from ..sources import Embedding, Multinomial, Source
from ..training import HingeRows, LinearSolution, Objective
from .density import DensityFit
from .embedding import fit_embedding
from .held_out import HeldOutPredictions
from .hinge_density import HingeDensityProblem, max_held_out
from .problem import DensityProblem, FittedDensity, selected_columns
from .row_hashes import highest_held_out, is_held_out, row_hashes
from .source_weights import (
    GroupFit,
    HeldOutRows,
    centered_terms,
    fit_source_weights,
    weighted_offsets,
    without_held_out,
)

# Words say much of what an embedding says, so beside one their prior weight is this.
_PRIOR_BESIDE_EMBEDDING = 0.35
# At the default `tol`, a fit that only scores the held-out rows stops at this many times it.
_ROUGH_TOL_FACTOR = 3


class LogLossSettings(Protocol):
    def problem_of(self, sources: list[Source], rows: TrainingSet) -> DensityProblem: ...
    def objective(self, problem: DensityProblem) -> Objective: ...
    def solve(
        self, objective: Objective, warm: Array | None, new_monitor: Callable[[], Monitor]
    ) -> DensityFit: ...


class WeightedProblem(NamedTuple):
    """Labelled rows, bound to sources with one component a class. It serves any C."""

    header: ColumnInfo
    classes: Array
    text: HingeDensityProblem | None
    #: One for each embedding, and then one for all the other sources.
    others: list[DensityProblem]
    #: For each source as it was given, its position among those of `others` and then `text`.
    order: Array
    held_out: HeldOutRows
    settings: LogLossSettings

    @classmethod
    def of(
        cls, sources: list[Source], rows: TrainingSet, settings: LogLossSettings, hinge: bool
    ) -> WeightedProblem:
        """With `hinge` the multinomial sources take that loss, and must pass `suits_hinge`."""
        selected_columns(sources, rows.header)
        texts = [k for k, source in enumerate(sources) if hinge and isinstance(source, Multinomial)]
        embeddings = [k for k, source in enumerate(sources) if isinstance(source, Embedding)]
        rest = [k for k in range(len(sources)) if k not in texts + embeddings]
        rows, n_classes = rows.joined() if texts else rows, len(rows.classes)
        groups = [group for group in (*([k] for k in embeddings), rest) if group]
        others = [settings.problem_of([sources[k] for k in group], rows) for group in groups]
        hashes, text = _hashes(others), None
        if texts:
            text = HingeDensityProblem.of([sources[k] for k in texts], rows, hashes)
            masks, masked = text.linear.shards.map(_has_no_weight), text.linear.held_out.hashes
        else:
            assert hashes is not None
            masks = hashes.map(is_held_out, highest_held_out(hashes, max_held_out(n_classes)))
            masked = np.concatenate(hashes.zip(masks).collect(_masked))
        held_out = HeldOutRows.of(masks, masked, rows.targets(np.arange(n_classes + 1)))
        order = np.argsort([*embeddings, *rest, *texts])
        return cls(rows.header, rows.classes, text, others, order, held_out, settings)

    def _in_order(self, values: Callable[[Any], list[Any]]) -> list[Any]:
        found = [x for problem in (*self.others, self.text) if problem for x in values(problem)]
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
        """The texts'. An embedding's own is multiplied as this is."""
        return 1.0 if self.text is None else self.text.default_C

    def fit(self, C: Any, monitor: Monitor, name: str = "", alpha: Any = "auto") -> FittedDensity:
        """`monitor` records the last solver's run, and whether any ran out of iterations."""
        C, rows = self.default_C if is_auto(C) else float(C), self.held_out
        monitors: list[Monitor] = []

        def new_monitor(is_final: bool) -> Monitor:
            factor = 1 if is_final or monitor.tol < 1e-4 else _ROUGH_TOL_FACTOR
            monitors.append(replace(monitor, tol=factor * monitor.tol, history=[]))
            return monitors[-1]

        groups = [
            fit_embedding(other.bound[0], other.targets, rows, C / self.default_C, new_monitor)
            if isinstance(other.sources[0], Embedding)
            else self._fit_log_loss(other, new_monitor)
            for other in self.others
        ]
        scale = 1.0
        if self.text is not None:
            text, scale = self._fit_text(self.text, C, alpha, new_monitor(True))
            groups.append(text)
        monitor.history = monitors[-1].history
        monitor.reason = next((m for m in monitors if m.reason == "max_iter"), monitors[-1]).reason

        weights, P = fit_source_weights(groups, rows)
        folded = [group.fold(part / scale) for group, part in zip(groups, weights, strict=True)]
        logits = rows.log_prior / scale + sum(offsets for _, offsets in folded)
        # A class of no weight must lose.
        logits[rows.class_weights == 0] = logits.min() + np.log(1e-15)
        pairs = [pair for sources, _ in folded for pair in sources]
        pairs = [pairs[k] for k in self.order]
        model = FittedModel(
            name,
            InputFormat.of(self.header),
            [fitted for fitted, _ in pairs],
            log_softmax(logits[None])[0],
            self.classes,
            np.arange(len(self.classes) + 1),
            Calibration(scale, np.zeros(len(self.classes))),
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
        loss = "log" if self.text is None else "squared_hinge"
        return FittedDensity(model, sources, 0.0, loss, False, predictions)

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
            targets: Shards[Targets] = problem.targets.zip(rows.masks).map(without_held_out)
            without = Objective(objective.terms, targets, objective.loss, bound=objective.bound)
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

        return GroupFit(terms, fold)

    def _fit_text(
        self, text: HingeDensityProblem, C: float, alpha: Any, monitor: Monitor
    ) -> tuple[GroupFit, float]:
        """Also the calibration's scale. Beside other sources it is as low as can be, since it
        softens their densities too."""
        rows, linear = self.held_out, text.linear
        X = text.held_out_features().take(rows=rows.positions)

        def scores(solution: LinearSolution) -> tuple[list[Array], Array]:
            found = np.zeros((len(linear.ranges), X.shape[0], len(self.classes)))
            for features, out in zip(linear.ranges, found, strict=True):
                inside = (features.start <= X.indices) & (X.indices < features.stop)
                solution.weights.add_scores(X.with_values(X.values * inside), out)
            return list(found), solution.intercepts

        final, without = text.solve(C, monitor)
        has_embedding = any(isinstance(source, Embedding) for source in self.sources)
        prior = _PRIOR_BESIDE_EMBEDDING if has_embedding else 1.0
        terms = centered_terms(rows, scores(without), scores(final), prior)
        parts = linear.by_source(final.weights)

        def fold(weights: Array) -> tuple[list[tuple[FittedSource, Regularizer]], Array]:
            sources, offsets = text.densities(parts, weights[: len(parts)], C, alpha)
            return sources, offsets + weighted_offsets(terms, weights)

        return GroupFit(terms, fold), 1 / text.softening(parts, for_words=not self.others)


def _hashes(problems: list[DensityProblem]) -> Shards[Array] | None:
    """Of the rows as these problems' sources see them."""
    if not (bound := [bound for problem in problems for bound in problem.bound]):
        return None
    data = bound[0].data.zip(*(other.data for other in bound[1:]))
    return data.map(_shard_hashes, [source.family for source in bound])


def _shard_hashes(shard: tuple[Any, ...], families: list[Any]) -> Array:
    hashes: Any = np.uint64(0)
    for family, data in zip(families, shard, strict=True):
        X = family.kmeans_features(data).matrix
        # Rounded, since the features' last bits depend on the order of sums over the rows.
        rounded = X.values.clip(-1e4, 1e4).astype(np.float16).astype(np.float32)
        hashes = hashes * np.uint64(3) + row_hashes(as_sparse(X.with_values(rounded)))
    return hashes


def _has_no_weight(shard: HingeRows) -> Array:
    return shard.weights == 0


def _masked(shard: tuple[Array, Array]) -> Array:
    return shard[0][shard[1]]
