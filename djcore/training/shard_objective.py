"""One shard's part of the objective: sums over its rows, which add across shards."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._data import Targets
from .._families import Expectation, Regularizer, Scorer, Statistics
from .._inference import class_scores
from .._kernels import Array, Team, passes


@dataclass(frozen=True)
class Plan:
    """What all the shards share."""

    families: list[Any]
    g: float
    dtype: Any
    #: By how much each class's rows should win, in the conditional term.
    margins: Array | None


class At(NamedTuple):
    """The parameters, as the rows' arithmetic takes them."""

    points: list[Any]
    log_weights: Array


class Sums(NamedTuple):
    """All that the objective needs of some rows."""

    conditional: float
    marginal: float
    mass: Array
    statistics: list[Statistics]
    #: Each term's slopes that do not pass through the scores.
    direct: list[Array | None] | None = None


def among_components(p: Array, joint: Array, by_class: Array, edges: Array, team: Team) -> Array:
    """Share the classes' probabilities p as `joint` does. `by_class` is its `class_scores`."""
    if joint.shape[1] < len(edges):
        return p
    sizes = np.diff(edges)
    return p.repeat(sizes, axis=1) * passes.exp(joint - by_class.repeat(sizes, axis=1), team)


class _SoftLabels:
    """The guessed rows' term: the mean of log p(class | row) under each one's guess."""

    def __init__(self, targets: Targets, dtype: Any) -> None:
        assert targets.guesses is not None
        self.rows = np.flatnonzero(targets.classes < 0)
        self.weights = targets.weights[self.rows].astype(dtype)
        self._guesses, self._edges = targets.guesses.astype(dtype), targets.edges

    def __call__(self, scores: Array, log_weights: Array, team: Team) -> tuple[float, Array]:
        """Its value, and its derivative in these rows' scores."""
        joint = scores[self.rows] + log_weights.astype(scores.dtype)
        joint -= passes.logsumexp(joint, team).astype(joint.dtype)[:, None]
        by_class = class_scores(joint, self._edges, team).astype(joint.dtype, copy=False)
        wanted = among_components(self._guesses, joint, by_class, self._edges, team)
        slopes = (wanted - passes.exp(joint, team)) * self.weights[:, None]
        value = passes.column_sums(self._guesses * by_class, self.weights, team).sum()
        return float(value), slopes


class Block:
    def __init__(self, plan: Plan, data: list[Any], targets: Targets, position: int) -> None:
        self.plan, self.data, self.targets, self.position = plan, data, targets, position
        self.n_components = int(targets.edges[-1])
        self._owned = targets.owned()
        self._handicap = self._margins()
        self._weights = targets.weights.astype(plan.dtype, copy=False)
        has_guesses = targets.guesses is not None and len(targets.guesses)
        self._soft = _SoftLabels(targets, plan.dtype) if has_guesses else None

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

    def _terms(self, points: list[Any]) -> Any:
        return zip(self.plan.families, points, self.data, strict=True)

    def scores(self, team: Team, points: list[Any]) -> Array:
        """Each row's log density in each component."""
        out = np.empty((len(self._weights), self.n_components), self.plan.dtype)
        for k, (family, point, data) in enumerate(self._terms(points)):
            family.log_prob(point, data, team, out, k > 0)
        return out

    def statistics(self, team: Team, points: list[Any], R: Array) -> list[Statistics]:
        return [f.statistics(point, data, R, team) for f, point, data in self._terms(points)]

    def residuals(
        self, team: Team, scores: Array, log_weights: Array
    ) -> tuple[float, float, Array]:
        scores = self._handicapped(scores)
        gain, slopes = self._soft(scores, log_weights, team) if self._soft else (0.0, None)
        conditional, marginal, mass = passes.residuals(
            scores, log_weights, *self._owned, self._weights, self.plan.g, team
        )
        if self._soft and slopes is not None:
            scores[self._soft.rows] += slopes
            mass += passes.column_sums(slopes, np.ones_like(self._soft.weights), team)
        return conditional + gain, marginal, mass

    def _expectation(self, team: Team, at: At) -> Expectation | None:
        """One class has no conditional term, so a lone family may do without the scores."""
        if self.plan.g != 1 or len(self.data) > 1 or len(self.targets.edges) > 2:
            return None
        if self._soft or self._handicap is not None:
            return None
        family: Scorer[Any, Any] = self.plan.families[0]
        return family.expectation(at.points[0], self.data[0], at.log_weights, self._weights, team)

    def _sums(self, team: Team, at: At) -> Sums:
        if found := self._expectation(team, at):
            return Sums(0.0, found.likelihood, found.mass, [found.statistics])
        R = self.scores(team, at.points)
        return Sums(*self.residuals(team, R, at.log_weights), self.statistics(team, at.points, R))

    def sums(self, team: Team, at: At) -> Sums:
        # Overflow in a trial step is the solver's to handle.
        with np.errstate(all="ignore"):
            return self._sums(team, at)

    def posterior(self, team: Team, at: At, labelled: bool) -> Array:
        """p(component | row), and given its class too if `labelled`."""
        first, last = self._owned
        if not labelled:
            first, last = np.zeros_like(first), np.full_like(last, self.n_components)
        p = self._handicapped(self.scores(team, at.points))
        passes.residuals(p, at.log_weights, first, last, np.ones_like(self._weights), 1, team)
        return p

    def curvature(
        self, team: Team, at: At, regs: list[Regularizer]
    ) -> tuple[list[Array], Array, list[Array]]:
        """Guesses at the Hessian's diagonal: the terms', the weights', and the terms' shared."""
        p, edges, g = self.posterior(team, at, labelled=False), self.targets.edges, self.plan.g
        class_p = p
        if len(edges) <= self.n_components:
            class_p = np.add.reduceat(p, edges[:-1], axis=1).repeat(np.diff(edges), axis=1)
        H = p * np.maximum(1 - class_p, 0)
        # Halved because the columns are correlated; the floor is for rows that will move.
        total = self.targets.weights.sum() * self.n_components
        floor = 0.03 * passes.column_sums(H, self._weights, team).sum() / total
        H = (0.5 * H + float(floor + 1e-7)) * (self._weights * self.targets.taught)[:, None]
        mass = p * (g * self._weights)[:, None]
        regs = [Regularizer(g, 0, np.inf) if self.position else reg for reg in regs]
        terms = list(zip(self._terms(at.points), regs, strict=True))
        own = [f.curvature(point, data, H, mass, reg, team) for (f, point, data), reg in terms]
        shared = [
            family.shared_curvature(point, data, mass, reg, team)
            for (family, point, data), reg in terms
            if g
        ]
        return own, passes.column_sums(H, np.ones_like(self._weights), team), shared
