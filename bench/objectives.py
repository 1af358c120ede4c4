"""One formula, in float64, scores every solver of a problem. None of it uses djcore."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import entr, logsumexp, softmax


def accuracy(model: Any, X: Any, y: Any) -> float:
    return float(np.mean(model.predict(X) == y))


class Logistic:
    """The summed log-loss plus |coef|^2 / 2C, as scikit-learn has it. Classes count from 0."""

    def __init__(self, X: Any, y: Any, C: float) -> None:
        self.X, self.C = X.astype(np.float64), C
        self.Y = np.eye(y.max() + 1)[y]

    def _scores(self, model: Any) -> Any:
        scores = self.X @ np.asarray(model.coef_, np.float64).T + model.intercept_
        return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores

    def __call__(self, model: Any) -> float:
        scores = self._scores(model)
        loss = logsumexp(scores, axis=1).sum() - (scores * self.Y).sum()
        return float(loss + np.square(model.coef_, dtype=np.float64).sum() / (2 * self.C))

    def lower_bound(self, model: Any) -> float:
        """The dual objective at the model's probabilities. No model scores less.

        It meets the optimum for an optimal model, so that needs no solver to be trusted.
        """
        P, counts = softmax(self._scores(model), axis=1), self.Y.sum(axis=0)
        # The free intercept asks that each class's probabilities add up to its count.
        for _ in range(10_000):
            shortfall = counts / P.sum(axis=0)
            if np.abs(shortfall - 1).max() < 1e-10:
                pull = self.X.T @ (self.Y - P)[:, -len(model.coef_) :]
                return float(entr(P).sum() - self.C * np.square(pull).sum() / 2)
            P *= shortfall
            P /= P.sum(axis=1, keepdims=True)
        return 0.0


def gaussian_log_likelihood(X: Any, weights: Any, means: Any, variances: Any) -> float:
    """The mean over rows, under a mixture of diagonal Gaussians."""
    X, means, variances = (np.asarray(a, np.float64) for a in (X, means, variances))
    scores = X @ (means / variances).T - X**2 @ (0.5 / variances).T
    scores += np.log(weights) - (means**2 / variances + np.log(2 * np.pi * variances)).sum(1) / 2
    return float(logsumexp(scores, axis=1).mean())
