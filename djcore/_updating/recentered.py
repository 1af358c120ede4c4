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
# In nats a row: how far below its value at t the stand-in may fall.
_MAX_DEFICIT = 0.02


class _UnboundedError(ArithmeticError):
    """Where L is not convex, as in the variance of a class with few rows, the stand-in may fall
    without end. L itself cannot, so that update goes without the correction."""


class _LinearCorrection(NamedTuple):
    #: t, and L and its gradient there.
    center: Array
    value: float
    gradient: Array
    #: The batch's share of the rows' weight, which `tol` is relative to.
    share: float


class RecenteredObjective(Objective):
    """Its two shards are the batch and the replayed rows."""

    _correction: _LinearCorrection | None = None
    #: L.
    _old_loss: Objective

    @classmethod
    def of(
        cls,
        terms: list[Term],
        batch: Targets,
        replay_weights: Array,
        loss: SoftmaxLoss,
        old: Array,
    ) -> RecenteredObjective:
        """`old` is the old model as theta.

        The parameters that it lacked are corrected too. Without them, the correction would have a
        slope where the loss has none, as when all the logits move together, and so no minimum.
        """
        offsets, codes = batch.component_offsets, np.full(len(replay_weights), -1)
        replayed = Targets(codes, replay_weights, offsets)
        first = Objective(terms, LocalShards([batch, replayed]), loss)
        (shard,), params = first.shards.select([1]).collect(_itself), first.unpack(old)
        # The model's own probabilities label the draws with less noise than their classes do.
        scores = class_scores(shard.scores(params.terms) + params.log_weights, offsets)
        replayed = Targets(codes, replay_weights, offsets, softmax(scores))
        objective, gradient = cls(terms, LocalShards([batch, replayed]), loss), np.empty_like(old)
        objective._old_loss = objective.on(objective.shards.select([1]))
        value = objective._old_loss(old, gradient).value
        share = float(batch.weights.sum()) / objective.total_weight
        objective._correction = _LinearCorrection(old, value, gradient, share)
        return objective

    @property
    def is_generative(self) -> bool:
        return False

    def __call__(self, theta: Array, gradient: Array) -> ObjectiveValue:
        loss = super().__call__(theta, gradient)
        if self._correction is None or not np.isfinite(loss.value):
            return loss
        center, old_value, old_gradient, share = self._correction
        linear = float(old_gradient @ (theta - center))
        if linear > (limit := _MAX_DEFICIT * (1 + self.total_weight)):
            stand_in = self._old_loss(theta, np.empty_like(theta)).value - old_value - linear
            if stand_in < -limit:
                raise _UnboundedError
        gradient -= old_gradient
        return ObjectiveValue(loss.value - linear, share * loss.scale, share * loss.min_scale)

    def solve(self, starts: list[Array], monitor: Monitor) -> Array:
        """From the best of these."""
        try:
            return self._minimum(starts, monitor)
        except _UnboundedError:
            self._correction, monitor.history = None, []
            return self._minimum(starts, monitor)

    def _minimum(self, starts: list[Array], monitor: Monitor) -> Array:
        start = min(starts, key=lambda theta: self(theta, np.empty_like(theta)).value)
        return minimize(Problem(self, may_subsample=False), start.copy, monitor, "native").theta


def _itself(shard: ShardObjective) -> ShardObjective:
    return shard
