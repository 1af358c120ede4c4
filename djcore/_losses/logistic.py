"""The logistic loss with its whole Hessian, which Newton's method needs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._kernels import Array
from .._lazy import special


class LogisticLoss:
    """`sum(costs * -log p(class | scores))`.

    Scores are (n_samples, n_classes), or for two classes the log-odds, (n_samples, 1).
    """

    def __init__(self, codes: Array, n_classes: int, costs: Array) -> None:
        self.binary, self.costs = n_classes == 2, costs[:, None]
        self.targets = codes[:, None] == (1 if self.binary else np.arange(n_classes))

    def value(self, scores: Array) -> float:
        if self.binary:
            losses = np.logaddexp(0, np.where(self.targets, -1, 1) * scores)
            return float((self.costs * losses).sum())
        return float(self.costs[:, 0] @ (special.logsumexp(scores, axis=1) - scores[self.targets]))

    def derivatives(self, scores: Array) -> tuple[Array, HessianFactor]:
        """The residuals, which are minus the gradient, and the Hessian."""
        if self.binary:
            p, q = special.expit(scores), special.expit(-scores)
            residuals = self.costs * np.where(self.targets, q, -p)
            return residuals, HessianFactor(np.sqrt(self.costs * p * q), None)
        p = special.softmax(scores, axis=1)
        return self.costs * (self.targets - p), HessianFactor(np.sqrt(self.costs * p), p)


class HessianFactor(NamedTuple):
    """B, where the Hessian in the scores is B B'. Vectors have the shape of the scores."""

    root: Array
    #: The probabilities, or None for two classes, whose B is diagonal.
    p: Array | None

    def times(self, z: Array) -> Array:
        z = self.root * z
        return z if self.p is None else z - self.p * z.sum(axis=1, keepdims=True)

    def transposed_times(self, v: Array) -> Array:
        return self.root * (v if self.p is None else v - (self.p * v).sum(axis=1, keepdims=True))

    def precondition(self, r: Array, gram_diag: Array) -> Array:
        """Solve (I + B' K B) z = r, with K cut down to its diagonal (n_samples, 1)."""
        z = r / (1 + gram_diag * self.root**2)
        if self.p is None:
            return z
        # Everything stays orthogonal to sqrt(p), along which B is zero.
        null = np.sqrt(self.p)
        return z - null * (null * z).sum(axis=1, keepdims=True)
