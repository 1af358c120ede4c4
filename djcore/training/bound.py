"""Eq. 16 of Salojärvi, Puolamäki and Kaski (2005): a lower bound for rows with gaps.

In log p(class, row), each missing value is replaced by its expectation given the class and the
observed values. With q the posterior of the class's components, that adds to the score of
component l the sum over k of q[k] * E_k[log p_l(missing values)]. The gradient goes through q
and through the expectation: with those frozen, the bound would turn into marginalisation.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from .._kernels.arrays import Array
from .._kernels.gaps import Gaps
from .._kernels.threads import Team
from .objective import Loss, Objective, Sums, Targets, Term


class _Class(NamedTuple):
    rows: Array
    components: slice
    #: Every pair of its components.
    under: Array
    of: Array
    #: For each term with gaps, those of these rows.
    gaps: dict[int, Gaps]


class BoundObjective(Objective):
    def __init__(self, terms: list[Term], targets: Targets, g: float, team: Team) -> None:
        super().__init__(terms, targets, g, team)
        gaps = {k: term.data.gaps for k, term in enumerate(terms) if term.data.has_gaps}
        self._classes = []
        for label, (first, last) in enumerate(zip(targets.edges, targets.edges[1:], strict=False)):
            rows = np.flatnonzero(targets.classes == label)
            if gaps and len(rows):
                under, of = np.indices((last - first,) * 2).reshape(2, -1) + first
                own = {k: mask.take(rows) for k, mask in gaps.items()}
                self._classes.append(_Class(rows, slice(first, last), under, of, own))
        #: The part of the gradient that does not pass through the scores.
        self._direct = np.zeros(self.size)

    @property
    def has_gaps(self) -> bool:
        return bool(self._classes)

    @property
    def suits_em(self) -> bool:
        return super().suits_em and not self.has_gaps

    def _correct(self, own: _Class, points: list[Any], joint: Array) -> tuple[float, Array]:
        """What the bound adds to these rows' objective, and to its derivative in their scores."""
        n_rows, size = joint.shape
        weights = self.targets.weights[own.rows]
        cross = np.zeros((n_rows, size, size))
        for k, gaps in own.gaps.items():
            table = self.terms[k].family.cross_log_prob(points[k], own.under, own.of)
            cross += gaps.product(np.ascontiguousarray(table), self.team).reshape(cross.shape)
        log_q = log_softmax(joint, axis=1)
        q = np.exp(log_q)
        completed = log_q + np.einsum("ik,ikl->il", q, cross)
        gain = logsumexp(completed, axis=1)
        u = np.exp(completed - gain[:, None])

        of_cross = (weights[:, None, None] * q[:, :, None] * u[:, None, :]).reshape(n_rows, -1)
        parts = self.split(self._direct)
        for k, gaps in own.gaps.items():
            of_table = gaps.transposed_product(of_cross, self.team)
            under, of = self.terms[k].family.cross_gradient(points[k], own.under, own.of, of_table)
            slopes = under.reshape(-1, size, size).sum(axis=2) + of.reshape(-1, size, size).sum(
                axis=1
            )
            parts[k].reshape(-1, self.n_components)[:, own.components] += slopes
        of_q = np.einsum("ikl,il->ik", cross, u)
        of_scores = u - q + q * (of_q - (q * of_q).sum(axis=1, keepdims=True))
        return float(weights @ gain), weights[:, None] * of_scores

    def sums(self, points: list[Any], log_weights: Array) -> Sums:
        R = self.scores(points)
        self._direct[:] = 0
        corrections = [
            self._correct(own, points, R[own.rows, own.components] + log_weights[own.components])
            for own in self._classes
        ]
        conditional, marginal, mass = self.residuals(R, log_weights)
        for own, (gain, slopes) in zip(self._classes, corrections, strict=True):
            conditional += gain
            R[own.rows, own.components] += slopes
            mass[own.components] += slopes.sum(axis=0)
        return Sums(conditional, marginal, mass, self.statistics(points, R))

    def __call__(self, theta: Array, gradient: Array) -> Loss:
        loss = super().__call__(theta, gradient)
        with np.errstate(all="ignore"):
            gradient -= self._direct
        return loss
