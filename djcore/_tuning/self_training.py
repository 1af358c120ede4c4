"""Guesses the classes of unlabelled rows, and checks on held-out labels that the guesses help.

Plain EM follows the clusters wherever they lead. Here it is tempered, tied to a classifier of
the labelled rows, held to that classifier's class shares, and stopped early. docs/guide/unlabeled.md
has the method.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from .._kernels import Array, passes
from ..training import Objective

#: Fits to the rows of a mask, all labelled, and gives every row's score for each class.
Supervised: TypeAlias = Callable[[Array], Array]

_STEPS = 4
# The spread of a row's scores in the E-step, in nats.
_SHARPNESS = 3.0
# In the M-step a labelled row counts this many times,
_LABELLED = 3.0
# and this share of each class is all the rows together, so that a rare word decides little.
_POOLED = 0.3
# The density's share in the scores, beside the supervised classifier's. EM runs at the last.
_BLENDS = (0.25, 0.5, 0.7)
_FOLDS = 5
_ENOUGH_HELD_OUT = 2000
# The held-out log-loss must fall by this many standard errors, and this many nats more.
_ERRORS, _NATS = 2.0, 1.0
# Guesses any softer would leave the decision to the generative term.
_SCALES = (0.25, 0.8)


def _standardized(scores: Array) -> Array:
    """Centred, with a mean square near 1. Naive Bayes's own scale grows with a row's length."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    squares = np.square(scores, dtype=np.float64).mean(axis=1, keepdims=True)
    return (scores / np.sqrt((squares + squares.mean()) / 2 + 1e-24)).astype(np.float32)


class _Teacher:
    """EM with one density a class, over the classes that have a labelled row."""

    def __init__(self, objective: Objective, alphas: list[float]) -> None:
        self._objective, self._alphas, self._pool = objective, alphas, objective.pool
        block = objective.shards.single_item
        assert block is not None
        self._block, targets = block, block.targets
        self.weights = targets.weights
        self.labelled = targets.classes >= 0
        self.rows = np.flatnonzero(~self.labelled)
        self.present = np.unique(targets.classes[self.labelled])
        self.codes = np.searchsorted(self.present, targets.classes)
        self._weights = targets.weights[self.rows] / targets.weights[self.rows].sum()
        # The components of an absent class repeat another's density, which is never read.
        owners = np.repeat(
            np.arange(len(targets.component_offsets) - 1), np.diff(targets.component_offsets)
        )
        self._owners = np.searchsorted(self.present, owners).clip(max=len(self.present) - 1)

    def softmax(self, scores: Array) -> Array:
        return passes.softmax(scores, self._pool)

    def shares(self, anchor: Array) -> Array:
        """The classes' shares of the unlabelled rows, by the supervised classifier."""
        p = self.softmax(_SHARPNESS * anchor[self.rows])
        return passes.column_sums(p, self._weights.astype(p.dtype), self._pool) + 1e-9

    def blend(self, anchor: Array, density: Array, share: float, wanted: Array) -> Array:
        """Scores whose softmax gives the classes the `wanted` shares of the unlabelled rows."""
        scores = _SHARPNESS * _standardized((1 - share) * anchor + share * density)
        p, factors = self.softmax(scores[self.rows]).astype(np.float64), np.ones(len(wanted))
        for _ in range(20):
            factors = wanted / (
                np.einsum("i,ik", self._weights / np.einsum("ik,k", p, factors), p) + 1e-30
            )
            factors = np.maximum(factors / factors.max(), 1e-12)
        return scores + np.log(factors).astype(np.float32)

    def _density(self, R: Array) -> Array:
        """An M-step, and its scores. Classes get equal totals, or smoothing favours the large."""
        objective, block, weights = self._objective, self._block, self.weights
        R = R * ((1 - _POOLED) / np.maximum(R.sum(axis=0, dtype=np.float64), 1e-30))
        R += (_POOLED * weights / weights.sum())[:, None]
        R *= weights.sum() / R.shape[1]
        R = np.ascontiguousarray(R[:, self._owners], objective.dtype)
        base = objective.pooled_params()
        sums = zip(
            objective.terms, block.statistics(self._pool, base, R), self._alphas, strict=True
        )
        parts = [term.family.maximize(own, alpha, self._pool) for term, own, alpha in sums]
        term_params = objective.unpack(objective.join(parts, np.zeros(R.shape[1]))).terms
        return block.scores(self._pool, term_params)[
            :, block.targets.component_offsets[self.present]
        ]

    def run(self, anchor: Array, train: Array, wanted: Array, parts: int = 1) -> Array:
        """The density's scores. Labelled rows outside `train` take no part.

        With several `parts`, each unlabelled row is scored by a last M-step that left it out,
        since a row's own words would only repeat the last guess.
        """
        weights = self.weights.astype(np.float32)[:, None]
        known = (self.codes[:, None] == np.arange(len(wanted))) * (train[:, None] * weights)
        known *= _LABELLED
        weights = weights * ~self.labelled[:, None]
        density = anchor
        for step in range(_STEPS):
            R = known + weights * self.softmax(self.blend(anchor, density, _BLENDS[-1], wanted))
            if step < _STEPS - 1 or parts == 1:
                density = _standardized(self._density(R))
        if parts == 1:
            return density
        scores = np.zeros(R.shape)
        for part in range(parts):
            rows, rest = self.rows[part::parts], R.copy()
            rest[rows] = 0
            own = self._density(rest)
            scores[rows] = own[rows]
            scores[self.labelled] = own[self.labelled]
        return _standardized(scores)

    def widen(self, p: Array) -> Array:
        """Probabilities with a column for every class."""
        wide = np.zeros((len(p), len(self._block.targets.component_offsets) - 1), p.dtype)
        wide[:, self.present] = p
        return wide


def _held_out(teacher: _Teacher) -> list[Array]:
    """Stratified folds, as many as give a steady verdict. A class's only row always trains."""
    rows = np.flatnonzero(teacher.labelled)
    rows = rows[np.bincount(teacher.codes[rows])[teacher.codes[rows]] > 1]
    rows = rows[np.argsort(teacher.codes[rows], kind="stable")]
    wanted = int(np.ceil(_FOLDS * _ENOUGH_HELD_OUT / max(len(rows), 1)))
    return [rows[k::_FOLDS] for k in range(min(_FOLDS, len(rows), wanted))]


class _Trial(NamedTuple):
    """Held-out scores at their best scale, and each row's log-loss and success."""

    scale: float
    losses: Array
    hits: Array

    @classmethod
    def of(cls, scores: Array, codes: Array, weights: Array) -> _Trial:
        scores = scores.astype(np.float64)

        def losses(log_scale: float) -> Array:
            return -log_softmax(np.exp(log_scale) * scores, axis=1)[np.arange(len(codes)), codes]

        best = minimize_scalar(lambda x: weights @ losses(x), bounds=(-3, 1.5), method="bounded").x
        return cls(float(np.exp(best)), losses(best), scores.argmax(axis=1) == codes)

    def lead(self, other: _Trial, weights: Array) -> float:
        """The gain in log-loss, in nats, beyond what chance could give."""
        if weights @ self.hits < weights @ other.hits - 1e-9:
            return -np.inf
        gains = other.losses - self.losses
        error = np.linalg.norm(weights * (gains - np.average(gains, weights=weights)))
        return float(weights @ gains - _ERRORS * error - _NATS)


class _Choice(NamedTuple):
    blend: float
    scale: float
    #: Multiplies the supervised classifier's class shares.
    tilt: Array | float


def _check(teacher: _Teacher, supervised: Supervised, weights: Array) -> _Choice | None:
    folds = _held_out(teacher)
    if not folds:
        return _Choice(_BLENDS[1], 0.5, 1.0)
    held = np.concatenate(folds)
    trains = [teacher.labelled & ~np.isin(np.arange(len(weights)), fold) for fold in folds]
    plain, anchors = [], []
    for fold, train in zip(folds, trains, strict=True):
        scores = supervised(train)[:, teacher.present]
        plain.append(scores[fold])
        anchors.append(_standardized(scores))
    codes, weights = teacher.codes[held], weights[held] / weights[held].mean()
    shares = [teacher.shares(anchor) for anchor in anchors]

    # How much commoner each class is among the unlabelled rows than among the labelled ones.
    own = np.vstack([anchor[fold] for anchor, fold in zip(anchors, folds, strict=True)])
    counts = np.einsum("i,ik", weights, teacher.softmax(_SHARPNESS * own))
    ratio = (len(held) * np.mean(shares, axis=0) + 2) / (counts + 2)
    # The classifier leans to the labelled rows' shares, so the truth lies a little beyond it.
    tilt = np.clip(ratio**0.25, 0.8, 1.25)
    weights = weights * ratio.clip(0.25, 4)[codes]
    weights *= weights.sum() / (weights @ weights)

    blended = []
    for fold, train, anchor, share in zip(folds, trains, anchors, shares, strict=True):
        wanted = share * tilt / (share * tilt).sum()
        density = teacher.run(anchor, train, wanted)
        blended.append([teacher.blend(anchor, density, b, wanted)[fold] for b in (0, *_BLENDS)])
    unblended, *trials = (_Trial.of(z, codes, weights) for z in np.concatenate(blended, axis=1))
    rivals = unblended, _Trial.of(np.vstack(plain), codes, weights)
    passed = [
        (float(weights @ trial.losses), blend, trial.scale)
        for blend, trial in zip(_BLENDS, trials, strict=True)
        if min(trial.lead(rival, weights) for rival in rivals) > 0
    ]
    return _Choice(*min(passed)[1:], tilt) if passed else None


def estimate_labels(
    objective: Objective, alphas: list[float], supervised: Supervised, *, check: bool
) -> Array | None:
    """The unlabelled rows' class probabilities, or None if the `check` finds no gain in them.

    Only the objective's families and rows, which must be one shard, are used.
    `alphas` smooth its terms during EM.
    """
    teacher = _Teacher(objective, alphas)
    choice: _Choice | None = _Choice(_BLENDS[-1], 1.0, 1.0)
    if check:
        choice = _check(teacher, supervised, teacher.weights)
    if choice is None:
        return None
    anchor = _standardized(supervised(teacher.labelled)[:, teacher.present])
    wanted = teacher.shares(anchor) * choice.tilt
    wanted /= wanted.sum()
    density = teacher.run(anchor, teacher.labelled, wanted, parts=4)
    scores = teacher.blend(anchor, density, choice.blend, wanted)[teacher.rows]
    return teacher.widen(teacher.softmax(float(np.clip(choice.scale, *_SCALES)) * scores))
