"""Eq. 16 of Salojärvi, Puolamäki and Kaski (2005): a lower bound for rows with missing values.

In log p(class, row), each missing value is replaced by its expectation given the class and the
observed values. With q the posterior of the class's components, that adds to the score of
component l the sum over k of q[k] * E_k[log p_l(missing values)]. The gradient goes through q
and through the expectation: with those frozen, the bound would turn into marginalisation.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from .._data import Targets
from .._kernels import Array
from .._linalg import MissingMask
from .shard_objective import ObjectiveParams, ShardObjective, ShardSettings, ShardSums


class _ClassRows(NamedTuple):
    rows: Array
    components: slice
    #: Every pair of its components.
    under: Array
    of: Array
    #: For each term with missing values, the mask of these rows.
    missing_mask: dict[int, MissingMask]


class BoundShardObjective(ShardObjective):
    """As `ShardObjective`, with the bound in place of log p(class, observed values)."""

    def __init__(
        self, settings: ShardSettings, data: list[Any], targets: Targets, position: int
    ) -> None:
        super().__init__(settings, data, targets, position)
        missing_mask = {k: group.missing_mask for k, group in enumerate(data) if group.has_missing}
        self._classes = []
        for label, (first, last) in enumerate(
            zip(targets.component_offsets, targets.component_offsets[1:], strict=False)
        ):
            rows = np.flatnonzero(targets.classes == label)
            if missing_mask and len(rows):
                under, of = np.indices((last - first,) * 2).reshape(2, -1) + first
                group = {k: mask.take(rows) for k, mask in missing_mask.items()}
                self._classes.append(_ClassRows(rows, slice(first, last), under, of, group))

    def _correction(
        self, group: _ClassRows, term_params: list[Any], joint: Array, direct: list[Any]
    ) -> tuple[float, Array]:
        """What the bound adds to these rows' objective, and to its derivative in their scores."""
        n_rows, size = joint.shape
        weights = self.targets.weights[group.rows]
        cross = np.zeros((n_rows, size, size))
        for k, missing_mask in group.missing_mask.items():
            table = self.settings.families[k].cross_log_prob(term_params[k], group.under, group.of)
            cross += missing_mask.product(np.ascontiguousarray(table)).reshape(cross.shape)
        log_q = log_softmax(joint, axis=1)
        q = np.exp(log_q)
        completed = log_q + np.einsum("ik,ikl->il", q, cross)
        added = logsumexp(completed, axis=1)
        u = np.exp(completed - added[:, None])

        of_cross = (weights[:, None, None] * q[:, :, None] * u[:, None, :]).reshape(n_rows, -1)
        for k, missing_mask in group.missing_mask.items():
            of_table = missing_mask.transposed_product(of_cross)
            under, of = self.settings.families[k].cross_gradient(
                term_params[k], group.under, group.of, of_table
            )
            gradient = under.reshape(-1, size, size).sum(axis=2) + of.reshape(-1, size, size).sum(
                axis=1
            )
            if direct[k] is None:
                direct[k] = np.zeros((len(gradient), self.n_components))
            direct[k][:, group.components] += gradient
        of_q = np.einsum("ikl,il->ik", cross, u)
        of_scores = u - q + q * (of_q - (q * of_q).sum(axis=1, keepdims=True))
        return float(weights @ added), weights[:, None] * of_scores

    def _sums(self, at: ObjectiveParams) -> ShardSums:
        term_params, log_weights = at
        R, corrections = self.scores(term_params), []
        direct: list[Array | None] = [None] * len(term_params)
        for group in self._classes:
            joint = R[group.rows, group.components] + log_weights[group.components]
            corrections.append(self._correction(group, term_params, joint, direct))
        conditional, marginal, weight_sum = self.settings.loss.value_and_grad(
            R, log_weights, self.loss_targets
        )
        for group, (added, gradient) in zip(self._classes, corrections, strict=True):
            conditional += added
            R[group.rows, group.components] += gradient
            weight_sum[group.components] += gradient.sum(axis=0)
        return ShardSums(conditional, marginal, weight_sum, self.statistics(term_params, R), direct)
