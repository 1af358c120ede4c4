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
from .._kernels import Array, ThreadPool
from .._linalg import MissingMask
from .shard_objective import ObjectiveParams, ShardObjective, ShardSettings, ShardSums


class _Class(NamedTuple):
    rows: Array
    components: slice
    #: Every pair of its components.
    under: Array
    of: Array
    #: For each term with gaps, those of these rows.
    missing_mask: dict[int, MissingMask]


class BoundShardObjective(ShardObjective):
    def __init__(
        self, plan: ShardSettings, data: list[Any], targets: Targets, position: int
    ) -> None:
        super().__init__(plan, data, targets, position)
        missing_mask = {k: own.missing_mask for k, own in enumerate(data) if own.has_missing}
        self._classes = []
        for label, (first, last) in enumerate(
            zip(targets.component_offsets, targets.component_offsets[1:], strict=False)
        ):
            rows = np.flatnonzero(targets.classes == label)
            if missing_mask and len(rows):
                under, of = np.indices((last - first,) * 2).reshape(2, -1) + first
                own = {k: mask.take(rows) for k, mask in missing_mask.items()}
                self._classes.append(_Class(rows, slice(first, last), under, of, own))

    def _correct(
        self, pool: ThreadPool, own: _Class, term_params: list[Any], joint: Array, direct: list[Any]
    ) -> tuple[float, Array]:
        """What the bound adds to these rows' objective, and to its derivative in their scores."""
        n_rows, size = joint.shape
        weights = self.targets.weights[own.rows]
        cross = np.zeros((n_rows, size, size))
        for k, missing_mask in own.missing_mask.items():
            table = self.plan.families[k].cross_log_prob(term_params[k], own.under, own.of)
            cross += missing_mask.product(np.ascontiguousarray(table), pool).reshape(cross.shape)
        log_q = log_softmax(joint, axis=1)
        q = np.exp(log_q)
        completed = log_q + np.einsum("ik,ikl->il", q, cross)
        gain = logsumexp(completed, axis=1)
        u = np.exp(completed - gain[:, None])

        of_cross = (weights[:, None, None] * q[:, :, None] * u[:, None, :]).reshape(n_rows, -1)
        for k, missing_mask in own.missing_mask.items():
            of_table = missing_mask.transposed_product(of_cross, pool)
            under, of = self.plan.families[k].cross_gradient(
                term_params[k], own.under, own.of, of_table
            )
            slopes = under.reshape(-1, size, size).sum(axis=2) + of.reshape(-1, size, size).sum(
                axis=1
            )
            if direct[k] is None:
                direct[k] = np.zeros((len(slopes), self.n_components))
            direct[k][:, own.components] += slopes
        of_q = np.einsum("ikl,il->ik", cross, u)
        of_scores = u - q + q * (of_q - (q * of_q).sum(axis=1, keepdims=True))
        return float(weights @ gain), weights[:, None] * of_scores

    def _sums(self, pool: ThreadPool, at: ObjectiveParams) -> ShardSums:
        term_params, log_weights = at
        R, corrections = self.scores(pool, term_params), []
        direct: list[Array | None] = [None] * len(term_params)
        for own in self._classes:
            joint = R[own.rows, own.components] + log_weights[own.components]
            corrections.append(self._correct(pool, own, term_params, joint, direct))
        conditional, marginal, weight_sum = self.residuals(pool, R, log_weights)
        for own, (gain, slopes) in zip(self._classes, corrections, strict=True):
            conditional += gain
            R[own.rows, own.components] += slopes
            weight_sum[own.components] += slopes.sum(axis=0)
        return ShardSums(
            conditional, marginal, weight_sum, self.statistics(pool, term_params, R), direct
        )
