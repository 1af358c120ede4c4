"""The loss of a joint density model: minus the rows' part of the objective.

With s[l] = log p(component l, row), and g the generative weight, a row of class c adds

    log p(c | row) + g log p(row),    where    log p(row) = logsumexp(s),
    log p(c | row) = logsumexp(s over c's components) - log p(row).

The second line is the log of Eq. 9 of Salojärvi, Puolamäki and Kaski (2005), who train on it alone
(g = 0). With one component a class it is the softmax loss of logistic regression.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._data import Targets
from .._inference import class_scores
from .._kernels import Array, dual_cd, parallel_map, passes, split
from .base import DualLoss, LossSums


@dataclass(frozen=True)
class SoftmaxTargets:
    """One shard's targets, with what each evaluation would otherwise work out again."""

    given: Targets
    #: In the scores' precision.
    sample_weight: Array
    #: Row i's class owns the components from `first[i]` to `last[i] - 1`.
    first: Array
    last: Array
    #: The flat positions in the scores of those components, and their margins.
    margins: tuple[Array, Array] | None


@dataclass(frozen=True)
class SoftmaxLoss(DualLoss[SoftmaxTargets]):
    generative_weight: float = 0.0
    #: By how much each class's rows should win in the conditional term, of shape (n_classes,).
    margins: Array | None = None

    def prepare(self, targets: Targets, dtype: Any) -> SoftmaxTargets:
        first, last = targets.component_ranges()
        margins = None
        if self.margins is not None:
            counts = (last - first) * (targets.classes >= 0)
            rows = np.repeat(np.arange(len(counts)), counts)
            ranks = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
            positions = rows * int(targets.component_offsets[-1]) + first[rows] + ranks
            margins = positions, self.margins[targets.classes[rows]].astype(dtype)
        sample_weight = targets.weights.astype(dtype, copy=False)
        return SoftmaxTargets(targets, sample_weight, first, last, margins)

    def value_and_grad(self, scores: Array, intercepts: Array, targets: SoftmaxTargets) -> LossSums:
        _subtract_margins(scores, targets)
        soft = _soft_label_term(scores, intercepts, targets)
        conditional, marginal, weight_sum = passes.residuals(
            scores,
            intercepts,
            targets.first,
            targets.last,
            targets.sample_weight,
            self.generative_weight,
        )
        if soft is not None:
            rows, value, residuals = soft
            scores[rows] += residuals
            conditional += value
            weight_sum += passes.column_sums(residuals, np.ones(len(rows), scores.dtype))
        return LossSums(conditional, marginal, weight_sum)

    def posterior(
        self, scores: Array, intercepts: Array, targets: SoftmaxTargets, *, given_class: bool
    ) -> Array:
        """Turn the scores into p(component | row), or p(component | row, class)."""
        first, last = targets.first, targets.last
        if not given_class:
            first, last = np.zeros_like(first), np.full_like(last, scores.shape[1])
        _subtract_margins(scores, targets)
        # At g = 1 the residuals are the posterior.
        passes.residuals(scores, intercepts, first, last, np.ones_like(targets.sample_weight), 1)
        return scores

    def hessian_diag(
        self, scores: Array, intercepts: Array, targets: SoftmaxTargets
    ) -> tuple[Array, Array]:
        """Exact for one component a class. With more, it is that of moving a whole class."""
        p = class_p = self.posterior(scores, intercepts, targets, given_class=False)
        offsets = targets.given.component_offsets
        if len(offsets) <= p.shape[1]:
            class_p = np.add.reduceat(p, offsets[:-1], axis=1).repeat(np.diff(offsets), axis=1)
        return p * np.maximum(1 - class_p, 0), p

    # The dual is for labelled rows and one component a class. A row's dual variables are class
    # probabilities, and at the optimum they are the model's own.

    def dual_weights(self, targets: SoftmaxTargets) -> Array:
        weights = (1 - self.generative_weight) * targets.given.weights
        return weights.astype(targets.sample_weight.dtype)

    def initial_dual(self, targets: SoftmaxTargets) -> Array:
        n_samples, n_classes = len(targets.first), int(targets.given.component_offsets[-1])
        dual = np.full((n_samples, n_classes), dual_cd.MIN_DUAL, targets.sample_weight.dtype)
        dual[np.arange(n_samples), targets.first] = 1
        return dual

    def dual_epoch(self, targets: SoftmaxTargets) -> Callable[..., None]:
        n_classes = int(targets.given.component_offsets[-1])
        margins = np.zeros(n_classes) if self.margins is None else self.margins
        return partial(
            dual_cd.dual_cd_epoch,
            classes=targets.first,
            sample_weight=self.dual_weights(targets),
            margins=margins.astype(targets.sample_weight.dtype),
        )

    def duality_gap(
        self, scores: Array, intercepts: Array, dual: Array, targets: SoftmaxTargets
    ) -> tuple[LossSums, Array]:
        """A row's gap is the Kullback-Leibler divergence of its probabilities from its dual."""
        sample_weight, dual_weights = targets.given.weights, self.dual_weights(targets)
        intercepts = intercepts.astype(scores.dtype)
        gaps = np.empty(len(scores), scores.dtype)

        def run(rows: slice) -> Array:
            joint, classes = scores[rows], targets.first[rows]
            labels = np.arange(len(joint)), classes
            with np.errstate(all="ignore"):
                joint += intercepts
                if self.margins is not None:
                    joint[labels] -= self.margins.astype(joint.dtype)[classes]
                marginal = passes.logsumexp(joint)
                sums = [sample_weight[rows] @ x for x in (joint[labels] - marginal, marginal)]
                joint -= passes.log(dual[rows])
                divergences = marginal - np.einsum("il,il->i", dual[rows], joint)
                gaps[rows] = dual_weights[rows] * divergences
                return np.append(sums, dual_weights[rows] @ (dual[rows] * (1 - dual[rows])))

        pieces = split(len(scores), 4 * len(intercepts) + 20, max_chunks=8)
        sums = np.sum(parallel_map(run, pieces), axis=0)
        return LossSums(sums[0], sums[1], sums[2:]), gaps


def _subtract_margins(scores: Array, targets: SoftmaxTargets) -> None:
    if targets.margins is not None:
        positions, margins = targets.margins
        scores.reshape(-1)[positions] -= margins


def _soft_label_term(
    scores: Array, intercepts: Array, targets: SoftmaxTargets
) -> tuple[Array, float, Array] | None:
    """The rows with soft labels, their sum of E[log p(class | row)], and their residuals."""
    soft_labels, offsets = targets.given.soft_labels, targets.given.component_offsets
    if soft_labels is None or not len(soft_labels):
        return None
    rows = np.flatnonzero(targets.given.classes < 0)
    sample_weight = targets.sample_weight[rows]
    wanted = soft_labels = soft_labels.astype(scores.dtype, copy=False)
    log_p = scores[rows] + intercepts.astype(scores.dtype)
    log_p -= passes.logsumexp(log_p).astype(log_p.dtype)[:, None]
    log_class_p = class_scores(log_p, offsets).astype(log_p.dtype, copy=False)
    if log_p.shape[1] >= len(offsets):
        # A class's label is shared among its components as their posterior is.
        sizes = np.diff(offsets)
        within_class = passes.exp(log_p - log_class_p.repeat(sizes, axis=1))
        wanted = soft_labels.repeat(sizes, axis=1) * within_class
    value = passes.column_sums(soft_labels * log_class_p, sample_weight).sum()
    return rows, float(value), (wanted - passes.exp(log_p)) * sample_weight[:, None]
