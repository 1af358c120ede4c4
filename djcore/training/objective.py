"""The loss: minus the objective J of docs/model.md, less a constant of the data."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from .._kernels import passes
from .._kernels.arrays import Array
from .._kernels.threads import Team
from ..sources._family import Regularizer, Statistics


class Term(NamedTuple):
    """One source's part of the objective."""

    family: Any
    data: Any
    reg: Regularizer


@dataclass(frozen=True)
class Targets:
    """Class k owns components `edges[k]` to `edges[k + 1] - 1`. An unlabelled row's is -1."""

    classes: Array
    weights: Array
    edges: Array
    #: By how much each class's rows should win, in the conditional term.
    margins: Array | None = None
    #: If given, the unlabelled rows' class probabilities, which they train on as soft labels.
    guesses: Array | None = None
    #: If given, the unlabelled rows' likeliest classes, which only the start uses.
    hints: Array | None = None

    @property
    def taught(self) -> Array:
        """The rows that have a conditional term."""
        return (self.classes >= 0) | (self.guesses is not None)

    def owned(self) -> tuple[Array, Array]:
        """Each row's range of components. Without a label, it is all of them."""
        labelled = self.classes >= 0
        first = np.where(labelled, self.edges[self.classes], 0)
        last = np.where(labelled, self.edges[self.classes + 1], self.edges[-1])
        return first.astype(np.int32), last.astype(np.int32)


class Sums(NamedTuple):
    """All that the objective needs of some rows. Those of two sets of rows add up."""

    conditional: float
    marginal: float
    mass: Array
    statistics: list[Statistics]


class Loss(NamedTuple):
    value: float
    #: What `tol` is relative to: the classifier's part of the loss, which has no arbitrary
    #: constant, and g nats a row for the density's.
    scale: float


def class_scores(joint: Array, edges: Array, team: Team) -> Array:
    """Add up each class's components, on a log scale."""
    if joint.shape[1] < len(edges):
        return joint
    parts = np.split(joint, edges[1:-1], axis=1)
    return np.column_stack([passes.logsumexp(part, team) for part in parts])


def among_components(p: Array, joint: Array, by_class: Array, edges: Array, team: Team) -> Array:
    """Share the classes' probabilities p as `joint` does. `by_class` is its `class_scores`."""
    if joint.shape[1] < len(edges):
        return p
    sizes = np.diff(edges)
    return p.repeat(sizes, axis=1) * passes.exp(joint - by_class.repeat(sizes, axis=1), team)


class _SoftLabels:
    """The guessed rows' term: the mean of log p(class | row) under each one's guess."""

    def __init__(self, targets: Targets, dtype: Any, team: Team) -> None:
        assert targets.guesses is not None
        self.rows = np.flatnonzero(targets.classes < 0)
        self.weights = targets.weights[self.rows].astype(dtype)
        self._guesses, self._edges, self._team = targets.guesses.astype(dtype), targets.edges, team

    def __call__(self, scores: Array, log_weights: Array) -> tuple[float, Array]:
        """Its value, and its derivative in these rows' scores."""
        team, joint = self._team, scores[self.rows] + log_weights.astype(scores.dtype)
        joint -= passes.logsumexp(joint, team).astype(joint.dtype)[:, None]
        by_class = class_scores(joint, self._edges, team).astype(joint.dtype, copy=False)
        wanted = among_components(self._guesses, joint, by_class, self._edges, team)
        slopes = (wanted - passes.exp(joint, team)) * self.weights[:, None]
        value = passes.column_sums(self._guesses * by_class, self.weights, team).sum()
        return float(value), slopes


class Objective:
    """theta holds each term's parameters in turn, then the logits of the components' weights."""

    def __init__(self, terms: list[Term], targets: Targets, g: float, team: Team) -> None:
        self.terms, self.targets, self.g, self.team = terms, targets, g, team
        self.n_components = int(targets.edges[-1])
        self.dtype = np.result_type(*(term.family.dtype for term in terms))
        self._ends = list(accumulate(term.family.size for term in terms))
        self.size = self._ends[-1] + self.n_components
        self._owned = targets.owned()
        self._handicap = self._margins()
        self._weights = targets.weights.astype(self.dtype)
        self._total = float(targets.weights.sum())
        self._scores = np.empty((len(targets.classes), self.n_components), self.dtype)
        self._soft = None if targets.guesses is None else _SoftLabels(targets, self.dtype, team)

    def _margins(self) -> tuple[Array, Array] | None:
        """The positions in the scores of each labelled row's own components, and their margins."""
        if self.targets.margins is None:
            return None
        first, last = self._owned
        counts = (last - first) * (self.targets.classes >= 0)
        rows = np.repeat(np.arange(len(counts)), counts)
        columns = first[rows] + np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        margins = self.targets.margins[self.targets.classes[rows]].astype(self.dtype)
        return rows * self.n_components + columns, margins

    def _handicapped(self, scores: Array) -> Array:
        if self._handicap is not None:
            scores.reshape(-1)[self._handicap[0]] -= self._handicap[1]
        return scores

    @property
    def suits_em(self) -> bool:
        return self.g == 1 and not self._soft and not any(term.reg.ridge for term in self.terms)

    def split(self, theta: Array) -> list[Array]:
        return [theta[start:stop] for start, stop in pairwise([0, *self._ends, None])]

    def join(self, parts: list[Array], log_weights: Array) -> Array:
        return np.concatenate([*parts, log_weights], dtype=self.dtype)

    def log_weights(self, theta: Array) -> Array:
        logits = theta[self._ends[-1] :].astype(np.float64)
        return logits - np.logaddexp.reduce(logits)

    def points(self, theta: Array) -> list[Any]:
        parts = self.split(theta)
        return [term.family.at(parts[k], self.team) for k, term in enumerate(self.terms)]

    def scores(self, points: list[Any]) -> Array:
        """Each row's log density in each component, in a buffer that the next call reuses."""
        for k, (term, point) in enumerate(zip(self.terms, points, strict=True)):
            term.family.log_prob(point, term.data, self.team, self._scores, k > 0)
        return self._scores

    def statistics(self, points: list[Any], R: Array) -> list[Statistics]:
        return [
            term.family.statistics(point, term.data, R, self.team)
            for term, point in zip(self.terms, points, strict=True)
        ]

    def residuals(self, scores: Array, log_weights: Array) -> tuple[float, float, Array]:
        scores = self._handicapped(scores)
        gain, slopes = self._soft(scores, log_weights) if self._soft else (0.0, None)
        conditional, marginal, mass = passes.residuals(
            scores, log_weights, *self._owned, self._weights, self.g, self.team
        )
        if self._soft and slopes is not None:
            scores[self._soft.rows] += slopes
            mass += passes.column_sums(slopes, np.ones_like(self._soft.weights), self.team)
        return conditional + gain, marginal, mass

    def sums(self, points: list[Any], log_weights: Array) -> Sums:
        R = self.scores(points)
        return Sums(*self.residuals(R, log_weights), self.statistics(points, R))

    def evaluate(self, theta: Array, gradient: Array) -> tuple[Loss, Sums]:
        with np.errstate(all="ignore"):
            points, log_weights = self.points(theta), self.log_weights(theta)
            sums = self.sums(points, log_weights)
            *outs, weights_out = self.split(gradient)
            prior = penalty = 0.0
            for k, term in enumerate(self.terms):
                cost = term.family.gradient(
                    points[k], sums.statistics[k], term.reg, self.team, outs[k]
                )
                prior, penalty = prior + cost.prior, penalty + cost.penalty
            weights_out[:] = np.exp(log_weights) * sums.mass.sum() - sums.mass
            classifier = float(penalty - sums.conditional)
            value = float(classifier + prior - self.g * sums.marginal)
        # The floor ends a fit to separable rows, whose loss falls to zero.
        scale = abs(classifier) + max(self.g, 1e-4) * self._total
        return Loss(value if np.isfinite(value) else np.inf, scale), sums

    def __call__(self, theta: Array, gradient: Array) -> Loss:
        """Write the gradient. A step too far gives an infinite loss."""
        try:
            return self.evaluate(theta, gradient)[0]
        except np.linalg.LinAlgError:
            return Loss(np.inf, np.inf)

    def posterior(self, points: list[Any], log_weights: Array, labelled: bool) -> Array:
        """p(component | row), and given its class too if `labelled`; in the scores' buffer."""
        first, last = self._owned
        if not labelled:
            first, last = np.zeros_like(first), np.full_like(last, self.n_components)
        p = self._handicapped(self.scores(points))
        passes.residuals(p, log_weights, first, last, np.ones_like(self._weights), 1, self.team)
        return p

    def curvature(self, theta: Array) -> tuple[Array, list[Array]]:
        """A guess at the Hessian's diagonal near theta, and each term's shared curvature."""
        points, log_weights = self.points(theta), self.log_weights(theta)
        p, edges = self.posterior(points, log_weights, labelled=False), self.targets.edges
        class_p = p
        if len(edges) <= self.n_components:
            class_p = np.add.reduceat(p, edges[:-1], axis=1).repeat(np.diff(edges), axis=1)
        H = p * np.maximum(1 - class_p, 0)
        # Halved because the columns are correlated; the floor is for rows that will move.
        floor = 0.03 * float(self._weights @ H.sum(axis=1)) / (self._total * self.n_components)
        H = (0.5 * H + (floor + 1e-7)) * (self._weights * self.targets.taught)[:, None]
        mass = p * (self.g * self._weights)[:, None]
        parts = [
            term.family.curvature(point, term.data, H, mass, term.reg, self.team)
            for term, point in zip(self.terms, points, strict=True)
        ]
        of_weights = passes.column_sums(H, np.ones_like(self._weights), self.team)
        curvature = self.join(parts, of_weights + self.g * self._total * softmax(log_weights))
        shared = [
            term.family.shared_curvature(point, term.data, mass, term.reg, self.team)
            for term, point in zip(self.terms, points, strict=True)
            if self.g
        ]
        return curvature, shared
