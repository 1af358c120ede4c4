"""Joins a density's own log-odds to a kernel classifier's decision.

As one more feature the log-odds would get a weight fitted on the very rows that the density was
fitted to, which flatter it and its scores alike. So each is put on a common scale instead: its
spread over the other class, which the density has not seen.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from .._data import Labels
from .._kernels import Array


class Blend(NamedTuple):
    """The decision is `kernel * its score + odds * the log-odds + intercept`."""

    kernel: float
    odds: float
    intercept: float


def training_scores(dual_coef: Array, costs: Array, labels: Labels) -> Array:
    """A dual coefficient is the row's cost times the probability of the class that it is not."""
    wrong = np.divide(np.abs(dual_coef), costs, out=np.full(len(costs), 0.5), where=costs > 0)
    return (1 - 2 * labels.codes) * logit(np.clip(wrong, 1e-300, 1 - 1e-15))


def fit_blend(
    scores: Array, log_odds: Array, labels: Labels, modelled: int, weight: float
) -> Blend:
    """`modelled` is the class, 0 or 1, that the density was fitted to."""
    both, weights = np.column_stack([scores, log_odds]), labels.weights
    others = weights * (labels.codes != modelled)
    center = np.average(both, axis=0, weights=others)
    spread = np.sqrt(np.average((both - center) ** 2, axis=0, weights=others))
    spread[spread <= 1e-9 * (1 + np.abs(center))] = 1
    factors = np.array([1, weight if modelled else -weight]) / spread
    total = (both - center) @ factors
    # Platt's scaling makes the sum a log-odds. His soft targets keep it finite on separable rows.
    mass = np.bincount(labels.codes, weights)
    target = np.array([1 / (mass[0] + 2), (mass[1] + 1) / (mass[1] + 2)])[labels.codes]
    size = np.sqrt(np.average(total**2, weights=weights)) or 1.0
    from sklearn.linear_model import LogisticRegression

    # Heavy rows make the penalty slight. Its own setting has another name from scikit-learn 1.10.
    line = LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(
        np.tile(total / size, 2)[:, None],
        np.repeat([0, 1], len(total)),
        1e6 * np.concatenate([weights * (1 - target), weights * target]),
    )
    factors *= line.coef_[0, 0] / size
    return Blend(float(factors[0]), float(factors[1]), float(line.intercept_[0] - center @ factors))
