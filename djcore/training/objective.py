"""The loss: minus the objective J of docs/internals/derivation.md, less a constant.

The shards give sums over their rows. The regulariser joins those here, once.
"""

import copy
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from .._data import ClassCounts, Targets
from .._families import Regularizer, SparseMultinomialFamily, Statistics
from .._kernels import Array, parallel_map, slices
from .._limits import check_memory
from .._losses import Loss
from .._shards import LocalShards, Shards
from .bound import BoundShardObjective
from .shard_objective import ObjectiveParams, ShardObjective, ShardSettings

_MIN_ROWS_PER_SHARD = 1 << 15
_MIN_SCORES_PER_SHARD = 1 << 22
# Any fit holds this many vectors of its parameters; L-BFGS holds the second number.
_EM_VECTORS, _GRADIENT_VECTORS = 6, 14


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
    min_scale: float = 0.0


class Objective:
    """theta holds each term's parameters in turn, then the logits of the components' weights.

    With `bound`, rows with missing values train on the lower bound of `BoundShardObjective`.
    """

    def __init__(
        self, terms: list[Term], targets: Shards[Targets], loss: Loss[Any], *, bound: bool = False
    ) -> None:
        self.terms, self.loss, self.bound = terms, loss, bound
        self.g = loss.generative_weight
        self.class_counts = ClassCounts.of(targets)
        self.n_components = int(self.class_counts.component_offsets[-1])
        self.dtype = np.result_type(*(term.family.dtype for term in terms))
        self._ends = list(accumulate(term.family.size for term in terms))
        self.size = self._ends[-1] + self.n_components
        self.total_weight = float(self.class_counts.weight_sum.sum())
        check_memory(
            self.size
            * self.dtype.itemsize
            * (_EM_VECTORS if self.is_generative else _GRADIENT_VECTORS),
            f"Fitting {self.size:,} parameters, of {self.n_components:,} components,",
            "Use fewer columns or components. JointDensityClassifier needs far less with text or "
            "multinomial sources, one component a class, and no missing counts",
        )
        settings = ShardSettings([term.family for term in terms], loss, self.dtype)
        shards = targets.zip(*(term.data for term in terms))
        self.shards = shards.map(_shard_objective, settings, bound, per_shard=range(len(shards)))

    def sharded(self) -> Self:
        """With tall data in several shards, so that the scores of them all are never held at
        once."""
        if any(isinstance(term.family, SparseMultinomialFamily) for term in self.terms):
            # Each shard holds a vector of statistics, so it may have as many scores.
            return self._cut(max(self.size, _MIN_SCORES_PER_SHARD) // self.n_components)
        whole, n = self.shards.single_item, self.class_counts.n_rows
        # Each shard holds a table of statistics.
        count = n // max(_MIN_ROWS_PER_SHARD, 2 * self.size // self.n_components)
        if whole is None or count < 4:
            return self
        count = min(count // 4 * 4, 256)
        shards = parallel_map(whole.take, slices([n * k // count for k in range(count + 1)]))
        for position, shard in enumerate(shards):
            shard.position = position
        return self.on(LocalShards(shards))

    def _cut(self, max_rows: int) -> Self:
        """With no shard longer than this."""
        lengths = self.shards.collect(_length)
        pieces = [
            (k, slice(first, min(first + max_rows, n)))
            for k, n in enumerate(lengths)
            for first in range(0, n, max_rows)
        ]
        numbered = [(position, rows) for position, (_, rows) in enumerate(pieces)]
        return self.on(self.shards.select(k for k, _ in pieces).map(_piece, per_shard=numbered))

    def on(self, shards: Shards[ShardObjective]) -> Self:
        """The same function, of shards that stand for these."""
        other = copy.copy(self)
        other.shards = shards
        return other

    def regularized_more(self, factor: float) -> Self:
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
    def is_generative(self) -> bool:
        """Whether it is the joint likelihood and the prior alone, which EM maximises."""
        plain = not (self.class_counts.has_soft_labels or self.bound)
        return self.g == 1 and plain and not any(term.reg.ridge for term in self.terms)

    def split(self, theta: Array) -> list[Array]:
        """Views of each term's part, and last of the logits."""
        return [theta[start:stop] for start, stop in pairwise([0, *self._ends, None])]

    def join(self, parts: list[Array], log_weights: Array) -> Array:
        return np.concatenate([*parts, log_weights], dtype=self.dtype)

    def log_weights(self, theta: Array) -> Array:
        """The normalised logits, of shape (n_components,), in float64."""
        logits = theta[self._ends[-1] :].astype(np.float64)
        return logits - np.logaddexp.reduce(logits)

    def unpack(self, theta: Array) -> ObjectiveParams:
        pairs = zip(self.terms, self.split(theta), strict=False)
        terms = [term.family.unpack(part) for term, part in pairs]
        return ObjectiveParams(terms, self.log_weights(theta))

    def pooled_params(self) -> list[Any]:
        """Each term's params at theta = 0, where every component is the pooled density."""
        return self.unpack(np.zeros(self.size, self.dtype)).terms

    def value(
        self, conditional: float, marginal: float, prior: float, penalty: float
    ) -> ObjectiveValue:
        """Put the parts together: `penalty - conditional + prior - g * marginal`."""
        classifier = float(penalty - conditional)
        value = float(classifier + prior - self.g * marginal)
        # The floor ends a fit to separable rows, whose loss falls to zero.
        scale = abs(classifier) + max(self.g, 1e-4) * self.total_weight
        # With both terms, `tol` is in nats a row on each of the monitor's four iterations.
        min_scale = (
            4 * self.class_counts.conditional_weight if self.g and not self.is_generative else 0.0
        )
        return ObjectiveValue(value if np.isfinite(value) else np.inf, scale, min_scale)

    def __call__(self, theta: Array, gradient: Array) -> ObjectiveValue:
        """The value, and its gradient (size,). A step too far gives an infinite value."""
        *of_terms, of_logits = self.split(gradient)
        prior = penalty = 0.0
        try:
            with np.errstate(all="ignore"):
                params = self.unpack(theta)
                sums = self.shards.total(ShardObjective.sums, params)
                for k, (family, _, reg) in enumerate(self.terms):
                    cost = family.gradient(params.terms[k], sums.statistics[k], reg, of_terms[k])
                    prior, penalty = prior + cost.prior, penalty + cost.penalty
                    if sums.direct and (direct := sums.direct[k]) is not None:
                        of_terms[k] -= direct.ravel()
                of_logits[:] = np.exp(params.log_weights) * sums.weight_sum.sum() - sums.weight_sum
                return self.value(sums.conditional, sums.marginal, prior, penalty)
        except np.linalg.LinAlgError:
            return ObjectiveValue(np.inf, np.inf)

    def hessian_diag(self, theta: Array) -> tuple[Array, list[Array]]:
        """An estimate of the Hessian's diagonal (size,), and each term's `shared_hessian_diag`."""
        params, regs = self.unpack(theta), [term.reg for term in self.terms]
        of_terms, of_logits, shared = self.shards.total(ShardObjective.hessian_diag, params, regs)
        of_logits = of_logits + self.g * self.total_weight * np.exp(params.log_weights)
        return self.join(of_terms, of_logits), shared

    def e_step(self, theta: Array) -> tuple[ObjectiveValue, tuple[list[Statistics], Array]]:
        """The value of a generative objective, and the expected statistics for `m_step`."""
        with np.errstate(all="ignore"):
            params = self.unpack(theta)
            sums = self.shards.total(ShardObjective.sums, params)
            prior, scratch = 0.0, self.split(np.empty_like(theta))
            for k, (family, _, reg) in enumerate(self.terms):
                prior += family.prior_cost(params.terms[k], sums.statistics[k], reg, scratch[k])
            value = self.value(sums.conditional, sums.marginal, prior, 0)
        return value, (sums.statistics, sums.weight_sum)

    def m_step(self, expected: tuple[list[Statistics], Array]) -> Array:
        """theta, from each term's statistics and the components' weights (n_components,)."""
        statistics, weight_sum = expected
        parts = [
            term.family.maximize(sums, term.reg.alpha)
            for term, sums in zip(self.terms, statistics, strict=True)
        ]
        return self.join(parts, log_proportions(weight_sum))


def log_proportions(weight_sum: Array) -> Array:
    """The logs of weights scaled to sum to 1. An empty component's is low, but finite."""
    return np.log(np.maximum(weight_sum / weight_sum.sum(), 1e-15))


def _shard_objective(
    shard: tuple[Any, ...], position: int, settings: ShardSettings, bound: bool
) -> ShardObjective:
    targets, *data = shard
    return (BoundShardObjective if bound else ShardObjective)(settings, data, targets, position)


def _length(shard: ShardObjective) -> int:
    return len(shard.targets.weights)


def _piece(shard: ShardObjective, numbered: tuple[int, slice]) -> ShardObjective:
    piece = shard.take(numbered[1])
    piece.position = numbered[0]
    return piece
