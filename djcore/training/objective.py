"""The loss: minus the objective J of docs/model.md, less a constant of the data.

The shards give sums over their rows. The regulariser joins those here, once.
"""

from __future__ import annotations

import copy
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from .._data import ClassCounts, Targets
from .._families import Regularizer
from .._kernels import Array, ThreadPool, slices
from .._shards import LocalShards, Shards
from .bound import BoundShardObjective
from .shard_objective import ObjectiveParams, ShardObjective, ShardSettings, ShardSums

_FEWEST_ROWS_A_BLOCK = 1 << 15


class Term(NamedTuple):
    """One source's part of the objective."""

    family: Any
    data: Shards[Any]
    reg: Regularizer


class ObjectiveValue(NamedTuple):
    value: float
    #: Its size, which has no arbitrary constant: the classifier's part, and g nats a row.
    scale: float
    #: `tol` is relative to the scale, or to this if it is larger.
    least_unit: float = 0.0


class Objective:
    """theta holds each term's parameters in turn, then the logits of the components' weights.

    With `bound`, rows with gaps train on the lower bound of `BoundShardObjective`.
    """

    def __init__(
        self,
        terms: list[Term],
        targets: Shards[Targets],
        g: float,
        pool: ThreadPool,
        *,
        margins: Array | None = None,
        bound: bool = False,
    ) -> None:
        self.terms, self.g, self.pool, self.bound = terms, g, pool, bound
        self.class_counts = ClassCounts.of(targets)
        self.n_components = int(self.class_counts.component_offsets[-1])
        self.dtype = np.result_type(*(term.family.dtype for term in terms))
        self._ends = list(accumulate(term.family.size for term in terms))
        self.size = self._ends[-1] + self.n_components
        self.weight = float(self.class_counts.weight_sum.sum())
        plan = ShardSettings([term.family for term in terms], g, self.dtype, margins)
        shards = targets.zip(*(term.data for term in terms))
        self.shards = shards.map(_block, plan, bound, own=range(len(shards)))

    def cut(self) -> Self:
        """With tall rows in blocks, so that the scores of them all are never held at once."""
        whole, n = self.shards.whole, self.class_counts.n_rows
        # Each block pays for a table of statistics.
        count = n // max(_FEWEST_ROWS_A_BLOCK, 2 * self.size // self.n_components)
        if whole is None or count < 4:
            return self
        count = min(count // 4 * 4, 256)
        blocks = self.pool.map(whole.take, slices([n * k // count for k in range(count + 1)]))
        for position, block in enumerate(blocks):
            block.position = position
        return self.on(LocalShards(blocks, self.pool))

    def on(self, blocks: Shards[ShardObjective]) -> Self:
        """The same function, of blocks that stand for these."""
        other = copy.copy(self)
        other.shards = blocks
        return other

    def stiffer(self, factor: float) -> Self:
        """With the prior and the penalty multiplied."""
        other = copy.copy(self)
        other.terms = [
            term._replace(
                reg=replace(term.reg, alpha=term.reg.alpha * factor, C=term.reg.C / factor)
            )
            for term in self.terms
        ]
        return other

    @property
    def suits_em(self) -> bool:
        plain = not (self.class_counts.has_soft_labels or self.bound)
        return self.g == 1 and plain and not any(term.reg.ridge for term in self.terms)

    def split(self, theta: Array) -> list[Array]:
        return [theta[start:stop] for start, stop in pairwise([0, *self._ends, None])]

    def join(self, parts: list[Array], log_weights: Array) -> Array:
        return np.concatenate([*parts, log_weights], dtype=self.dtype)

    def log_weights(self, theta: Array) -> Array:
        logits = theta[self._ends[-1] :].astype(np.float64)
        return logits - np.logaddexp.reduce(logits)

    def term_params(self, theta: Array) -> list[Any]:
        parts = self.split(theta)
        return [term.family.unpack(parts[k], self.pool) for k, term in enumerate(self.terms)]

    def unpack(self, theta: Array) -> ObjectiveParams:
        return ObjectiveParams(self.term_params(theta), self.log_weights(theta))

    def evaluate(self, theta: Array, gradient: Array) -> tuple[ObjectiveValue, ShardSums]:
        with np.errstate(all="ignore"):
            term_params, log_weights = at = self.unpack(theta)
            sums = self.shards.total(ShardObjective.sums, at)
            *outs, weights_out = self.split(gradient)
            prior = penalty = 0.0
            for k, term in enumerate(self.terms):
                cost = term.family.gradient(
                    term_params[k], sums.statistics[k], term.reg, self.pool, outs[k]
                )
                prior, penalty = prior + cost.prior, penalty + cost.penalty
                if sums.direct and (direct := sums.direct[k]) is not None:
                    outs[k] -= direct.ravel()
            weights_out[:] = np.exp(log_weights) * sums.weight_sum.sum() - sums.weight_sum
            return self.loss(sums.conditional, sums.marginal, prior, penalty), sums

    def loss(
        self, conditional: float, marginal: float, prior: float, penalty: float
    ) -> ObjectiveValue:
        classifier = float(penalty - conditional)
        value = float(classifier + prior - self.g * marginal)
        # The floor ends a fit to separable rows, whose loss falls to zero.
        scale = abs(classifier) + max(self.g, 1e-4) * self.weight
        # A blend is judged in nats a row on each of the monitor's four iterations.
        unit = 4 * self.class_counts.taught if self.g and not self.suits_em else 0.0
        return ObjectiveValue(value if np.isfinite(value) else np.inf, scale, unit)

    def __call__(self, theta: Array, gradient: Array) -> ObjectiveValue:
        """Write the gradient. A step too far gives an infinite loss."""
        try:
            return self.evaluate(theta, gradient)[0]
        except np.linalg.LinAlgError:
            return ObjectiveValue(np.inf, np.inf)

    def hessian_diag(self, theta: Array) -> tuple[Array, list[Array]]:
        """A guess at the Hessian's diagonal near theta, and each term's shared curvature."""
        at = self.unpack(theta)
        parts, of_weights, shared = self.shards.total(
            ShardObjective.hessian_diag, at, [term.reg for term in self.terms]
        )
        return self.join(parts, of_weights + self.g * self.weight * np.exp(at.log_weights)), shared


def _block(
    shard: tuple[Any, ...], pool: ThreadPool, position: int, plan: ShardSettings, bound: bool
) -> ShardObjective:
    targets, *data = shard
    return (BoundShardObjective if bound else ShardObjective)(plan, data, targets, position)
