"""Soft labels for unlabelled rows, and a check on held-out labels that they help.

Plain EM follows the clusters wherever they lead. Here it is tempered, tied to a classifier of
the labelled rows, and stopped early. The check chooses how closely it is tied.
docs/internals/auto-rules.md has the method.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from .._kernels import Array, passes
from ..training import Objective

#: Fits with these weights, which are 0 for unlabelled rows, and scores every row for each class.
Supervised: TypeAlias = Callable[[Array], Array]
#: The model that leaving the unlabelled rows out would give, fitted with these weights: its scores
#: for these rows, or None if it is the supervised one.
Alternative: TypeAlias = Callable[[Array, Array], Array | None]


class _Schedule(NamedTuple):
    """One way to run the EM."""

    n_steps: int
    #: The spread of a row's scores in the E-step, in nats.
    inverse_temperature: float
    #: The density's weights in the scores, beside the supervised classifier's. EM runs at the last.
    density_weights: tuple[float, ...]
    #: Whether each step estimates the classes' proportions anew.
    free_proportions: bool

    def target(self, proportions: Array) -> Array | None:
        return None if self.free_proportions else proportions / proportions.sum()


_CONSTRAINED = _Schedule(4, 3.0, (0.25, 0.5, 0.7), False)
# A classifier of very few rows is a poor guide, above all to the classes' proportions.
_FREE = _Schedule(8, 1.5, (0.9,), True)
# The spread of a row's scores, in nats, where proportions are estimated and labels are given.
_INVERSE_TEMPERATURE = 3.0
# In the M-step a labelled row counts this many times,
_LABELLED_WEIGHT = 3.0
# and this fraction of each class is all the rows together, so that a rare word decides little.
_POOLED_FRACTION = 0.3
_FOLDS = 5
_MAX_HELD_OUT = 2000
# The held-out log-loss must fall by some standard errors, and this many nats more. With so few
# rows one is enough, since their fit is poor and there is more to gain than to lose.
_FEW_AND_MANY_ROWS, _MIN_STANDARD_ERRORS, _MIN_NATS = (30, 100), (1.0, 2.0), 1.0
# Labels any softer would leave the decision to the generative term.
_SCALE_BOUNDS = (0.25, 0.8)


def _standardized(scores: Array) -> Array:
    """Centred, with a mean square near 1. Naive Bayes's own scale grows with a row's length."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    squares = np.square(scores, dtype=np.float64).mean(axis=1, keepdims=True)
    return (scores / np.sqrt((squares + squares.mean()) / 2 + 1e-24)).astype(np.float32)


class _SelfTraining:
    """EM with one density a class, over the classes that have a labelled row."""

    def __init__(self, objective: Objective, alphas: list[float]) -> None:
        self._objective, self._alphas = objective, alphas
        shard = objective.shards.single_item
        assert shard is not None
        self._shard, targets = shard, shard.targets
        self.weights = targets.weights
        self.labelled = targets.classes >= 0
        self.rows = np.flatnonzero(~self.labelled)
        self.present = np.unique(targets.classes[self.labelled])
        self.codes = np.searchsorted(self.present, targets.classes)
        self._weights = targets.weights[self.rows] / targets.weights[self.rows].sum()
        # The components of an absent class repeat another's density, which is never read.
        component_class = np.repeat(
            np.arange(len(targets.component_offsets) - 1), np.diff(targets.component_offsets)
        )
        self._component_class = np.searchsorted(self.present, component_class).clip(
            max=len(self.present) - 1
        )

    def softmax(self, scores: Array) -> Array:
        return passes.softmax(scores)

    def training_weights(self, train: Array) -> Array:
        """For a mask of labelled rows. Each class keeps its whole weight: one that lost some would
        be predicted less, just where its rows are held out."""
        whole, kept = (
            np.bincount(self.codes[rows], self.weights[rows]) for rows in (self.labelled, train)
        )
        weights = np.zeros(len(train))
        weights[train] = self.weights[train] * (whole / kept)[self.codes[train]]
        return weights

    def class_proportions(self, supervised_scores: Array) -> Array:
        """The classes' proportions among the unlabelled rows, by the supervised classifier."""
        p = self.softmax(_INVERSE_TEMPERATURE * supervised_scores[self.rows])
        return passes.column_sums(p, self._weights.astype(p.dtype)) + 1e-9

    def blend(
        self,
        supervised_scores: Array,
        density: Array,
        fraction: float,
        target: Array | None,
        inverse_temperature: float = _INVERSE_TEMPERATURE,
    ) -> Array:
        """Scores whose softmax gives the classes the `target` proportions, or else their own."""
        scores = _standardized((1 - fraction) * supervised_scores + fraction * density)
        if target is None:
            target = self.class_proportions(scores)
        scores *= inverse_temperature
        p, factors = self.softmax(scores[self.rows]).astype(np.float64), np.ones(len(target))
        for _ in range(20):
            factors = target / (
                np.einsum("i,ik", self._weights / np.einsum("ik,k", p, factors), p) + 1e-30
            )
            factors = np.maximum(factors / factors.max(), 1e-12)
        return scores + np.log(factors).astype(np.float32)

    def _density(self, R: Array) -> Array:
        """An M-step, and its scores. Classes get equal totals, or smoothing favours the large."""
        objective, shard, weights = self._objective, self._shard, self.weights
        R = R * ((1 - _POOLED_FRACTION) / np.maximum(R.sum(axis=0, dtype=np.float64), 1e-30))
        R += (_POOLED_FRACTION * weights / weights.sum())[:, None]
        R *= weights.sum() / R.shape[1]
        R = np.ascontiguousarray(R[:, self._component_class], objective.dtype)
        base = objective.pooled_params()
        sums = zip(objective.terms, shard.statistics(base, R), self._alphas, strict=True)
        thetas = [term.family.maximize(part_scores, alpha) for term, part_scores, alpha in sums]
        term_params = objective.unpack(objective.join(thetas, np.zeros(R.shape[1]))).terms
        return shard.scores(term_params)[:, shard.targets.component_offsets[self.present]]

    def run(
        self,
        schedule: _Schedule,
        supervised_scores: Array,
        train: Array,
        target: Array | None,
        n_parts: int = 1,
    ) -> Array:
        """The density's scores. Labelled rows outside `train` take no part.

        With several `n_parts`, each unlabelled row is scored by a last M-step that left it out,
        since a row's own words would only repeat its last soft label.
        """
        weights = self.weights.astype(np.float32)[:, None]
        known = (self.codes[:, None] == np.arange(len(self.present))) * (train[:, None] * weights)
        known *= _LABELLED_WEIGHT
        weights = weights * ~self.labelled[:, None]
        density = supervised_scores
        n_steps, inverse_temperature, (*_, fraction), _ = schedule
        for step in range(n_steps):
            R = known + weights * self.softmax(
                self.blend(supervised_scores, density, fraction, target, inverse_temperature)
            )
            if step < n_steps - 1 or n_parts == 1:
                density = _standardized(self._density(R))
        if n_parts == 1:
            return density
        scores = np.zeros(R.shape)
        for part in range(n_parts):
            rows, rest = self.rows[part::n_parts], R.copy()
            rest[rows] = 0
            part_scores = self._density(rest)
            scores[rows] = part_scores[rows]
            scores[self.labelled] = part_scores[self.labelled]
        return _standardized(scores)

    def with_all_classes(self, p: Array) -> Array:
        """Probabilities with a column for every class."""
        wide = np.zeros((len(p), len(self._shard.targets.component_offsets) - 1), p.dtype)
        wide[:, self.present] = p
        return wide


def _held_out_folds(em: _SelfTraining) -> list[Array]:
    """Stratified folds, as many as give a steady estimate. A class's only row always trains."""
    rows = np.flatnonzero(em.labelled)
    sizes = np.bincount(em.codes[rows])
    rows = rows[sizes[em.codes[rows]] > 1]
    rows = rows[np.argsort(em.codes[rows], kind="stable")]
    target = int(np.ceil(_FOLDS * _MAX_HELD_OUT / max(len(rows), 1)))
    # Where classes are tiny, each fold takes a row of every one, so that none trains on fewer.
    n_folds = min(_FOLDS, int(sizes.max()))
    return [rows[k::n_folds] for k in range(min(n_folds, len(rows), target))]


class _HeldOutLoss(NamedTuple):
    """Held-out scores at their best scale, and each row's log-loss and success."""

    scale: float
    losses: Array
    correct: Array

    @classmethod
    def of(cls, scores: Array, codes: Array, weights: Array) -> _HeldOutLoss:
        scores = scores.astype(np.float64)

        def losses(log_scale: float) -> Array:
            return -log_softmax(np.exp(log_scale) * scores, axis=1)[np.arange(len(codes)), codes]

        best = minimize_scalar(lambda x: weights @ losses(x), bounds=(-3, 1.5), method="bounded").x
        return cls(float(np.exp(best)), losses(best), scores.argmax(axis=1) == codes)

    def significant_gain(self, other: _HeldOutLoss, weights: Array) -> float:
        """The gain in log-loss, in nats, beyond what chance could give."""
        if weights @ self.correct < weights @ other.correct - 1e-9:
            return -np.inf
        gains = other.losses - self.losses
        error = np.linalg.norm(weights * (gains - np.average(gains, weights=weights)))
        n_errors = np.interp(len(gains), _FEW_AND_MANY_ROWS, _MIN_STANDARD_ERRORS)
        return float(weights @ gains - n_errors * error - _MIN_NATS)


class _Combination(NamedTuple):
    schedule: _Schedule
    blend: float
    scale: float
    #: Multiplies the supervised classifier's class proportions.
    prior_ratio: Array | float


def _choose(
    em: _SelfTraining, supervised: Supervised, alternative: Alternative
) -> _Combination | None:
    folds, weights = _held_out_folds(em), em.weights
    if not folds:
        return _Combination(_CONSTRAINED, 0.5, 0.5, 1.0)
    held_out = np.concatenate(folds)
    trains = [em.labelled & ~np.isin(np.arange(len(weights)), fold) for fold in folds]
    uncombined, fold_scores, alternatives = [], [], []
    for fold, train in zip(folds, trains, strict=True):
        scores = supervised(em.training_weights(train))[:, em.present]
        uncombined.append(scores[fold])
        fold_scores.append(_standardized(scores))
        if (other := alternative(em.training_weights(train), fold)) is not None:
            alternatives.append(other[:, em.present])
    codes, weights = em.codes[held_out], weights[held_out] / weights[held_out].mean()
    class_proportions = [
        em.class_proportions(supervised_scores) for supervised_scores in fold_scores
    ]

    # How much commoner each class is among the unlabelled rows than among the labelled ones.
    part_scores = np.vstack(
        [
            supervised_scores[fold]
            for supervised_scores, fold in zip(fold_scores, folds, strict=True)
        ]
    )
    counts = np.einsum("i,ik", weights, em.softmax(_INVERSE_TEMPERATURE * part_scores))
    ratio = (len(held_out) * np.mean(class_proportions, axis=0) + 2) / (counts + 2)
    # The classifier is biased towards the labelled rows' proportions, so the truth lies a little
    # beyond it.
    prior_ratio = np.clip(ratio**0.25, 0.8, 1.25)
    weights = weights * ratio.clip(0.25, 4)[codes]
    weights *= weights.sum() / (weights @ weights)

    def held_out_losses(
        schedule: _Schedule, blends: tuple[float, ...]
    ) -> dict[float, _HeldOutLoss]:
        blended = []
        for fold, train, scores, proportions in zip(
            folds, trains, fold_scores, class_proportions, strict=True
        ):
            target = schedule.target(proportions * prior_ratio)
            density = em.run(schedule, scores, train, target) if any(blends) else scores
            blended.append([em.blend(scores, density, b, target)[fold] for b in blends])
        joined = zip(blends, np.concatenate(blended, axis=1), strict=True)
        return {blend: _HeldOutLoss.of(z, codes, weights) for blend, z in joined}

    baselines = [
        _HeldOutLoss.of(np.vstack(parts), codes, weights)
        for parts in (uncombined, alternatives)
        if len(parts) == len(folds)
    ]
    baselines += held_out_losses(_CONSTRAINED, (0.0,)).values()
    passed = [
        (float(weights @ trial.losses), _Combination(schedule, blend, trial.scale, prior_ratio))
        for schedule in (_CONSTRAINED, _FREE)
        for blend, trial in held_out_losses(schedule, schedule.density_weights).items()
        if min(trial.significant_gain(baseline, weights) for baseline in baselines) > 0
    ]
    return min(passed, key=lambda pair: pair[0])[1] if passed else None


def estimate_labels(
    objective: Objective,
    alphas: list[float],
    supervised: Supervised,
    alternative: Alternative,
    *,
    check: bool,
) -> Array | None:
    """Soft labels (n_unlabelled, n_classes), or None if the `check` finds no gain in them.

    Only the objective's families and rows, which must be one shard, are used.
    `alphas` smooth its terms during EM.
    """
    em = _SelfTraining(objective, alphas)
    choice: _Combination | None = _Combination(_CONSTRAINED, 0.7, 1.0, 1.0)
    if check:
        choice = _choose(em, supervised, alternative)
    if choice is None:
        return None
    supervised_scores = _standardized(supervised(em.weights * em.labelled)[:, em.present])
    target = choice.schedule.target(em.class_proportions(supervised_scores) * choice.prior_ratio)
    density = em.run(choice.schedule, supervised_scores, em.labelled, target, n_parts=4)
    scores = em.blend(supervised_scores, density, choice.blend, target)[em.rows]
    return em.with_all_classes(em.softmax(float(np.clip(choice.scale, *_SCALE_BOUNDS)) * scores))
