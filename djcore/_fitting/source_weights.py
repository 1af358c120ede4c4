"""A weight for each source, from held-out rows. docs/internals/auto-rules.md has the rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import optimize

from .._data import Targets
from .._families import Regularizer
from .._inference import FittedSource
from .._kernels import Array, passes
from .._shards import LocalShards, Shards
from .._state import DensityState, HingeState
from ..training import Objective, log_proportions
from .row_hashes import distinct_rows

# The precision of the weights around their priors: in their ratios, and in their common scale.
_RATIO_PRECISION, _SCALE_PRECISION = 10.0, 2.0
# An unbounded loss in one row would decide a weight alone.
_MAX_SCORE_RANGE = 100.0


class HeldOutRows(NamedTuple):
    """The rows that choose the weights, which every source is first fitted without."""

    #: For each shard.
    masks: Shards[Array]
    #: Those that count, among all the masked rows in order; their classes; and their weights.
    positions: Array
    codes: Array
    weights: Array
    #: Each class's weight in all the training rows.
    class_weights: Array

    @classmethod
    def of(cls, masks: Shards[Array], hashes: Array, targets: Shards[Targets]) -> Self:
        """`hashes` are those of the masked rows."""
        *held_out, totals = zip(*targets.zip(masks).collect(_masked_targets), strict=True)
        (codes, weights), class_weights = map(np.concatenate, held_out), np.sum(totals, axis=0)
        has_others = np.bincount(codes, weights, len(class_weights)) < (1 - 1e-9) * class_weights
        positions, weights = distinct_rows(hashes, codes, weights)
        # A class's only rows score lowest for it, the more so the better the source.
        kept = has_others[codes[positions]]
        return cls(masks, positions[kept], codes[positions[kept]], weights[kept], class_weights)

    @classmethod
    def given(cls, codes: Array, weights: Array, class_weights: Array) -> Self:
        """Rows that are in no shard."""
        return cls(LocalShards([]), np.arange(len(codes)), codes, weights, class_weights)

    @property
    def log_prior(self) -> Array:
        return log_proportions(self.class_weights)

    def left_out_of(self, objective: Objective, targets: Shards[Targets]) -> Objective:
        """The objective, whose targets these are, on the other rows."""
        targets = targets.zip(self.masks).map(without_held_out)
        return Objective(objective.terms, targets, objective.loss, bound=objective.bound)

    def take(self, data: Shards[Any]) -> list[Any]:
        """Each shard's masked rows, if it has any, as a family has prepared them."""
        return [part for part in data.zip(self.masks).collect(_masked_rows) if part is not None]

    def scores(self, family: Any, theta: Array, parts: list[Any]) -> Array:
        """The family's `log_prob` (n_samples, n_classes), from the result of `take`."""
        params, found = family.unpack(theta), [np.zeros((0, family.n_components))]
        for n_samples, data in parts:
            found.append(np.empty((n_samples, family.n_components)))
            family.log_prob(params, data, found[-1], False)
        return np.concatenate(found)[self.positions]

    def mean(self, scores: Array) -> Array:
        return self.weights @ scores / (self.weights.sum() or 1)


class ScoreTerm(NamedTuple):
    """A part of the log-odds, beside the classes' log prior, that gets a weight."""

    #: Of shape (n_samples, n_classes), from a fit to the other rows.
    held_out: Array
    #: Of shape (n_classes,): what the fit to all the rows adds to its source's own scores.
    offsets: Array
    #: The weight that few held-out rows leave nearly as it is.
    prior: float
    #: The position of its source in its group. None for a term that is the same in every row.
    source: int | None


class GroupFit(NamedTuple):
    """Sources that were trained together."""

    terms: list[ScoreTerm]
    #: From the terms' weights to the sources that score so, and what the classes' logits gain.
    fold: Callable[[Array], tuple[list[tuple[FittedSource, Regularizer]], Array]]
    #: What an update of the group goes on from.
    state: HingeState | DensityState
    #: The most that the log-odds may be multiplied by in the densities.
    softening: float = 1.0


def centered_terms(
    rows: HeldOutRows,
    without: tuple[list[Array], Array],
    final: tuple[list[Array], Array],
    prior: float = 1.0,
) -> list[ScoreTerm]:
    """A term for each source. Each fit is given as the sources' scores and their one intercept.

    Among several, a source's mean score may stand in for a part of the intercept. So it goes to a
    last term, and stays if that source is dropped.
    """
    (scores, bias), (final_scores, final_bias) = without, final
    bias, final_bias = bias - rows.log_prior, final_bias - rows.log_prior
    if len(scores) == 1:
        return [ScoreTerm(scores[0] + bias, final_bias, prior, 0)]
    terms = [
        ScoreTerm(part - rows.mean(part), -rows.mean(final_part), prior, k)
        for k, (part, final_part) in enumerate(zip(scores, final_scores, strict=True))
    ]
    bias = np.broadcast_to(bias + rows.mean(sum(scores[1:], scores[0])), scores[0].shape)
    return [*terms, ScoreTerm(bias, final_bias - sum(t.offsets for t in terms), prior, None)]


def weighted_offsets(terms: Sequence[ScoreTerm], weights: Array) -> Array:
    return weights @ np.array([term.offsets for term in terms])


def fit_source_weights(groups: list[GroupFit], rows: HeldOutRows) -> tuple[list[Array], Array]:
    """Each group's weights, 0 or more, with the least log-loss; and the rows' probabilities."""
    terms, priors = [term.held_out for group in groups for term in group.terms], []
    for group in groups:
        # A source that predicts nothing even alone gets a prior of 0, so few rows can drop it.
        factors: dict[int | None, float] = {None: 1.0}
        for source in {term.source for term in group.terms} - {None}:
            own = [term for term in group.terms if term.source == source]
            mean = sum(t.prior * t.held_out for t in own) / sum(t.prior for t in own)
            factors[source] = min(
                float(refit_weights([np.asarray(mean)], np.ones(1), rows)[0][0]), 1
            )
        priors.append([term.prior * factors[term.source] for term in group.terms])
    weights, P = refit_weights(terms, np.concatenate(priors), rows)
    return np.split(weights, np.cumsum(list(map(len, priors)))[:-1]), P


def log_loss_gain(scores: Array, rows: HeldOutRows) -> float:
    """What scores (n_samples, n_classes), best weighted, gain over the classes' frequencies."""
    P = refit_weights([scores], np.zeros(1), rows)[1][np.arange(len(scores)), rows.codes]
    return float(rows.weights @ (np.log(np.maximum(P, 1e-300)) - rows.log_prior[rows.codes]))


def refit_weights(
    terms: list[Array], prior: Array, rows: HeldOutRows, known: float = 0.0
) -> tuple[Array, Array]:
    """The terms' weights around `prior`, and the rows' probabilities (n_samples, n_classes).

    `known` adds to the prior's precision, for what earlier rows have shown.
    """
    n_samples, n_classes = terms[0].shape
    if not n_samples:
        return prior, terms[0]
    scores = np.array([term - term.max(axis=1, keepdims=True) for term in terms], np.float64)
    scores = np.maximum(scores, -_MAX_SCORE_RANGE, out=scores)
    observed = scores[:, np.arange(n_samples), rows.codes] @ rows.weights
    flat, direction = scores.reshape(len(terms), -1), (prior + 1e-3) / np.linalg.norm(prior + 1e-3)
    precision = (_RATIO_PRECISION + known) * np.eye(len(terms))
    precision += (_SCALE_PRECISION - _RATIO_PRECISION) * np.outer(direction, direction)

    def probabilities(x: Array) -> tuple[Array, Array]:
        z = (x @ flat).reshape(n_samples, n_classes) + rows.log_prior
        norms = passes.logsumexp(z)
        return passes.exp(z - norms[:, None]), norms

    def loss(x: Array) -> tuple[float, Array]:
        (P, norms), pull = probabilities(x), precision @ (x - prior)
        value = rows.weights @ norms - x @ observed + pull @ (x - prior) / 2
        return value, flat @ (P * rows.weights[:, None]).ravel() - observed + pull

    bounds, options = optimize.Bounds(0, np.inf), {"ftol": 1e-12, "gtol": 1e-4}
    x = optimize.minimize(
        loss, prior, method="L-BFGS-B", jac=True, bounds=bounds, options=options
    ).x
    return x, probabilities(x)[0]


def without_held_out(shard: tuple[Targets, Array]) -> Targets:
    """The targets, with no weight in the rows of the mask."""
    targets, mask = shard
    return Targets(targets.classes, targets.weights * ~mask, targets.component_offsets)


def _masked_targets(shard: tuple[Targets, Array]) -> tuple[Array, Array, Array]:
    (targets, mask), n_classes = shard, len(shard[0].component_offsets) - 1
    totals = np.bincount(targets.classes, targets.weights, n_classes)
    return targets.classes[mask], targets.weights[mask], totals


def _masked_rows(shard: tuple[Any, Array]) -> tuple[int, Any] | None:
    rows = np.flatnonzero(shard[1])
    return (len(rows), shard[0].take(rows)) if len(rows) else None
