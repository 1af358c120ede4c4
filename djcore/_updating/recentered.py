"""The objective of an update under the log loss.

Rows drawn from the model stand for the old ones. With L their loss and the regulariser, and t the
old parameters, the update minimises

    the batch's loss  +  L(theta) - L(t) - (theta - t) . grad L(t).

The old rows and the regulariser had their minimum at t, and so has this stand-in for them, whatever
rows were drawn. The draws give only its curvature, so their noise does not add up along a stream.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data import Targets
from .._inference import class_scores, softmax
from .._kernels import Array
from .._losses import SoftmaxLoss
from .._shards import LocalShards
from .._solvers import Monitor, Problem, minimize
from ..training import Objective, ObjectiveValue, ShardObjective, Term

#: The logit of a component that the old rows did not have, beside the smallest that they had.
ABSENT_LOGIT = -30.0


class _Stake(NamedTuple):
    center: Array
    gradient: Array
    #: The batch's share of the rows' weight, which `tol` is relative to.
    share: float


class RecenteredObjective(Objective):
    """Its two shards are the batch and the replayed rows."""

    _stake: _Stake | None = None

    @classmethod
    def of(
        cls,
        terms: list[Term],
        batch: Targets,
        replay_weights: Array,
        loss: SoftmaxLoss,
        old: Array,
        is_new: Array,
    ) -> RecenteredObjective:
        """`old` is the old model as theta, and `is_new` marks the parameters that it lacked."""
        offsets, codes = batch.component_offsets, np.full(len(replay_weights), -1)
        replayed = Targets(codes, replay_weights, offsets)
        first = Objective(terms, LocalShards([batch, replayed]), loss)
        (shard,), params = first.shards.select([1]).collect(_itself), first.unpack(old)
        # The model's own probabilities label the draws with less noise than their classes do.
        scores = class_scores(shard.scores(params.terms) + params.log_weights, offsets)
        replayed = Targets(codes, replay_weights, offsets, softmax(scores))
        objective, gradient = cls(terms, LocalShards([batch, replayed]), loss), np.empty_like(old)
        objective.on(objective.shards.select([1]))(old, gradient)
        share = float(batch.weights.sum()) / objective.total_weight
        objective._stake = _Stake(old, np.where(is_new, 0, gradient), share)
        return objective

    @property
    def is_generative(self) -> bool:
        return False

    def __call__(self, theta: Array, gradient: Array) -> ObjectiveValue:
        loss = super().__call__(theta, gradient)
        if self._stake is None or not np.isfinite(loss.value):
            return loss
        center, old_gradient, share = self._stake
        gradient -= old_gradient
        value = loss.value - float(old_gradient @ (theta - center))
        return ObjectiveValue(value, share * loss.scale, share * loss.min_scale)

    def solve(self, starts: list[Array], monitor: Monitor) -> Array:
        """From the best of these."""
        start = min(starts, key=lambda theta: self(theta, np.empty_like(theta)).value)
        return minimize(Problem(self, may_subsample=False), lambda: start, monitor, "native").theta


def _itself(shard: ShardObjective) -> ShardObjective:
    return shard
