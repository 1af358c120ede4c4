"""One shard's part of the objective: sums over its rows, which add across shards."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._data import Targets
from .._families import Expectation, Regularizer, Scorer, Statistics
from .._inference import class_scores
from .._kernels import Array, ThreadPool, passes


@dataclass(frozen=True)
class ShardSettings:
    """What all the shards share."""

    families: list[Any]
    g: float
    dtype: Any
    #: By how much each class's rows should win, in the conditional term.
    margins: Array | None


class ObjectiveParams(NamedTuple):
    """The parameters, as the rows' arithmetic takes them."""

    term_params: list[Any]
    log_weights: Array


class ShardSums(NamedTuple):
    """All that the objective needs of some rows."""

    conditional: float
    marginal: float
    weight_sum: Array
    statistics: list[Statistics]
    #: Each term's slopes that do not pass through the scores.
    direct: list[Array | None] | None = None


def among_components(
    p: Array, joint: Array, by_class: Array, component_offsets: Array, pool: ThreadPool
) -> Array:
    """Share the classes' probabilities p as `joint` does. `by_class` is its `class_scores`."""
    if joint.shape[1] < len(component_offsets):
        return p
    sizes = np.diff(component_offsets)
    return p.repeat(sizes, axis=1) * passes.exp(joint - by_class.repeat(sizes, axis=1), pool)


class _SoftLabels:
    """The guessed rows' term: the mean of log p(class | row) under each one's guess."""

    def __init__(self, targets: Targets, dtype: Any) -> None:
        assert targets.soft_labels is not None
        self.rows = np.flatnonzero(targets.classes < 0)
        self.weights = targets.weights[self.rows].astype(dtype)
        self._guesses, self._edges = targets.soft_labels.astype(dtype), targets.component_offsets

    def __call__(self, scores: Array, log_weights: Array, pool: ThreadPool) -> tuple[float, Array]:
        """Its value, and its derivative in these rows' scores."""
        joint = scores[self.rows] + log_weights.astype(scores.dtype)
        joint -= passes.logsumexp(joint, pool).astype(joint.dtype)[:, None]
        by_class = class_scores(joint, self._edges, pool).astype(joint.dtype, copy=False)
        wanted = among_components(self._guesses, joint, by_class, self._edges, pool)
        slopes = (wanted - passes.exp(joint, pool)) * self.weights[:, None]
        value = passes.column_sums(self._guesses * by_class, self.weights, pool).sum()
        return float(value), slopes


class ShardObjective:
    def __init__(
        self, plan: ShardSettings, data: list[Any], targets: Targets, position: int
    ) -> None:
        self.plan, self.data, self.targets, self.position = plan, data, targets, position
        self.n_components = int(targets.component_offsets[-1])
        self._owned = targets.owned()
        self._handicap = self._margins()
        self._weights = targets.weights.astype(plan.dtype, copy=False)
        has_soft_labels = targets.soft_labels is not None and len(targets.soft_labels)
        self._soft = _SoftLabels(targets, plan.dtype) if has_soft_labels else None

    def take(self, rows: Array | slice, factors: Array | None = None) -> Self:
        """Some of the rows, with their weights multiplied by `factors`."""
        targets = self.targets.take(rows)
        if factors is not None:
            targets = replace(targets, weights=targets.weights * factors)
        return type(self)(self.plan, [own.take(rows) for own in self.data], targets, self.position)

    def _margins(self) -> tuple[Array, Array] | None:
        """The positions in the scores of each labelled row's own components, and their margins."""
        if self.plan.margins is None:
            return None
        first, last = self._owned
        counts = (last - first) * (self.targets.classes >= 0)
        rows = np.repeat(np.arange(len(counts)), counts)
        columns = first[rows] + np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        margins = self.plan.margins[self.targets.classes[rows]].astype(self.plan.dtype)
        return rows * self.n_components + columns, margins

    def _handicapped(self, scores: Array) -> Array:
        if self._handicap is not None:
            scores.reshape(-1)[self._handicap[0]] -= self._handicap[1]
        return scores

    def _terms(self, term_params: list[Any]) -> Any:
        return zip(self.plan.families, term_params, self.data, strict=True)

    def scores(self, pool: ThreadPool, term_params: list[Any]) -> Array:
        """Each row's log density in each component."""
        out = np.empty((len(self._weights), self.n_components), self.plan.dtype)
        for k, (family, params, data) in enumerate(self._terms(term_params)):
            family.log_prob(params, data, pool, out, k > 0)
        return out

    def statistics(self, pool: ThreadPool, term_params: list[Any], R: Array) -> list[Statistics]:
        return [f.statistics(params, data, R, pool) for f, params, data in self._terms(term_params)]

    def residuals(
        self, pool: ThreadPool, scores: Array, log_weights: Array
    ) -> tuple[float, float, Array]:
        scores = self._handicapped(scores)
        gain, slopes = self._soft(scores, log_weights, pool) if self._soft else (0.0, None)
        conditional, marginal, weight_sum = passes.residuals(
            scores, log_weights, *self._owned, self._weights, self.plan.g, pool
        )
        if self._soft and slopes is not None:
            scores[self._soft.rows] += slopes
            weight_sum += passes.column_sums(slopes, np.ones_like(self._soft.weights), pool)
        return conditional + gain, marginal, weight_sum

    def _expectation(self, pool: ThreadPool, at: ObjectiveParams) -> Expectation | None:
        """One class has no conditional term, so a lone family may do without the scores."""
        if self.plan.g != 1 or len(self.data) > 1 or len(self.targets.component_offsets) > 2:
            return None
        if self._soft or self._handicap is not None:
            return None
        family: Scorer[Any, Any] = self.plan.families[0]
        return family.expectation(
            at.term_params[0], self.data[0], at.log_weights, self._weights, pool
        )

    def _sums(self, pool: ThreadPool, at: ObjectiveParams) -> ShardSums:
        if found := self._expectation(pool, at):
            return ShardSums(0.0, found.likelihood, found.weight_sum, [found.statistics])
        R = self.scores(pool, at.term_params)
        return ShardSums(
            *self.residuals(pool, R, at.log_weights), self.statistics(pool, at.term_params, R)
        )

    def sums(self, pool: ThreadPool, at: ObjectiveParams) -> ShardSums:
        # Overflow in a trial step is the solver's to handle.
        with np.errstate(all="ignore"):
            return self._sums(pool, at)

    def posterior(self, pool: ThreadPool, at: ObjectiveParams, labelled: bool) -> Array:
        """p(component | row), and given its class too if `labelled`."""
        first, last = self._owned
        if not labelled:
            first, last = np.zeros_like(first), np.full_like(last, self.n_components)
        p = self._handicapped(self.scores(pool, at.term_params))
        passes.residuals(p, at.log_weights, first, last, np.ones_like(self._weights), 1, pool)
        return p

    def hessian_diag(
        self, pool: ThreadPool, at: ObjectiveParams, regs: list[Regularizer]
    ) -> tuple[list[Array], Array, list[Array]]:
        """Guesses at the Hessian's diagonal: the terms', the weights', and the terms' shared."""
        p, component_offsets, g = (
            self.posterior(pool, at, labelled=False),
            self.targets.component_offsets,
            self.plan.g,
        )
        class_p = p
        if len(component_offsets) <= self.n_components:
            class_p = np.add.reduceat(p, component_offsets[:-1], axis=1).repeat(
                np.diff(component_offsets), axis=1
            )
        H = p * np.maximum(1 - class_p, 0)
        # Halved because the columns are correlated; the floor is for rows that will move.
        total = self.targets.weights.sum() * self.n_components
        floor = 0.03 * passes.column_sums(H, self._weights, pool).sum() / total
        H = (0.5 * H + float(floor + 1e-7)) * (self._weights * self.targets.taught)[:, None]
        weight_sum = p * (g * self._weights)[:, None]
        regs = [Regularizer(g, 0, np.inf) if self.position else reg for reg in regs]
        terms = list(zip(self._terms(at.term_params), regs, strict=True))
        own = [
            f.hessian_diag(params, data, H, weight_sum, reg, pool)
            for (f, params, data), reg in terms
        ]
        shared = [
            family.shared_hessian_diag(params, data, weight_sum, reg, pool)
            for (family, params, data), reg in terms
            if g
        ]
        return own, passes.column_sums(H, np.ones_like(self._weights), pool), shared
