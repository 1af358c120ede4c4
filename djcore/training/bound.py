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

from .._data import Targets
from .._kernels import Array, Team
from .._linalg import Gaps
from .shard_objective import At, Block, Plan, Sums


class _Class(NamedTuple):
    rows: Array
    components: slice
    #: Every pair of its components.
    under: Array
    of: Array
    #: For each term with gaps, those of these rows.
    gaps: dict[int, Gaps]


class BoundBlock(Block):
    def __init__(self, plan: Plan, data: list[Any], targets: Targets, position: int) -> None:
        super().__init__(plan, data, targets, position)
        gaps = {k: own.gaps for k, own in enumerate(data) if own.has_gaps}
        self._classes = []
        for label, (first, last) in enumerate(zip(targets.edges, targets.edges[1:], strict=False)):
            rows = np.flatnonzero(targets.classes == label)
            if gaps and len(rows):
                under, of = np.indices((last - first,) * 2).reshape(2, -1) + first
                own = {k: mask.take(rows) for k, mask in gaps.items()}
                self._classes.append(_Class(rows, slice(first, last), under, of, own))

    def _correct(
        self, team: Team, own: _Class, points: list[Any], joint: Array, direct: list[Any]
    ) -> tuple[float, Array]:
        """What the bound adds to these rows' objective, and to its derivative in their scores."""
        n_rows, size = joint.shape
        weights = self.targets.weights[own.rows]
        cross = np.zeros((n_rows, size, size))
        for k, gaps in own.gaps.items():
            table = self.plan.families[k].cross_log_prob(points[k], own.under, own.of)
            cross += gaps.product(np.ascontiguousarray(table), team).reshape(cross.shape)
        log_q = log_softmax(joint, axis=1)
        q = np.exp(log_q)
        completed = log_q + np.einsum("ik,ikl->il", q, cross)
        gain = logsumexp(completed, axis=1)
        u = np.exp(completed - gain[:, None])

        of_cross = (weights[:, None, None] * q[:, :, None] * u[:, None, :]).reshape(n_rows, -1)
        for k, gaps in own.gaps.items():
            of_table = gaps.transposed_product(of_cross, team)
            under, of = self.plan.families[k].cross_gradient(points[k], own.under, own.of, of_table)
            slopes = under.reshape(-1, size, size).sum(axis=2) + of.reshape(-1, size, size).sum(
                axis=1
            )
            if direct[k] is None:
                direct[k] = np.zeros((len(slopes), self.n_components))
            direct[k][:, own.components] += slopes
        of_q = np.einsum("ikl,il->ik", cross, u)
        of_scores = u - q + q * (of_q - (q * of_q).sum(axis=1, keepdims=True))
        return float(weights @ gain), weights[:, None] * of_scores

    def _sums(self, team: Team, at: At) -> Sums:
        points, log_weights = at
        R, corrections = self.scores(team, points), []
        direct: list[Array | None] = [None] * len(points)
        for own in self._classes:
            joint = R[own.rows, own.components] + log_weights[own.components]
            corrections.append(self._correct(team, own, points, joint, direct))
        conditional, marginal, mass = self.residuals(team, R, log_weights)
        for own, (gain, slopes) in zip(self._classes, corrections, strict=True):
            conditional += gain
            R[own.rows, own.components] += slopes
            mass[own.components] += slopes.sum(axis=0)
        return Sums(conditional, marginal, mass, self.statistics(team, points, R), direct)
