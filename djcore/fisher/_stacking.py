"""Combines a density's log-odds with a kernel classifier's score.

As one more feature, the log-odds would get a weight fitted on the density's own training samples,
where it is overconfident. So both are standardised on the other class, which the density has not
seen, and added with a fixed weight.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from .._data import Labels
from .._kernels import Array


class StackingWeights(NamedTuple):
    """The decision is `kernel * its score + odds * the log-odds + intercept`."""

    kernel: float
    odds: float
    intercept: float


def training_scores(dual_coef: Array, costs: Array, labels: Labels) -> Array:
    """The training log-odds (n_samples,), from |dual_coef| = cost * p(the other class)."""
    p_other = np.divide(np.abs(dual_coef), costs, out=np.full(len(costs), 0.5), where=costs > 0)
    return (1 - 2 * labels.codes) * logit(np.clip(p_other, 1e-300, 1 - 1e-15))


def fit_stacking(
    scores: Array, log_odds: Array, labels: Labels, modelled_class: int, weight: float
) -> StackingWeights:
    """`modelled_class` is the class, 0 or 1, that the density was fitted to."""
    inputs, sample_weight = np.column_stack([scores, log_odds]), labels.weights
    other_weights = sample_weight * (labels.codes != modelled_class)
    center = np.average(inputs, axis=0, weights=other_weights)
    std = np.sqrt(np.average((inputs - center) ** 2, axis=0, weights=other_weights))
    std[std <= 1e-9 * (1 + np.abs(center))] = 1
    coef = np.array([1, weight if modelled_class else -weight]) / std
    combined = (inputs - center) @ coef
    # Platt's scaling makes the sum a log-odds. His soft targets keep it finite on separable rows.
    n_negative, n_positive = np.bincount(labels.codes, sample_weight)
    target = np.where(labels.codes, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    rms = np.sqrt(np.average(combined**2, weights=sample_weight)) or 1.0
    from sklearn.linear_model import LogisticRegression

    # Large weights make the penalty negligible; its setting is renamed in scikit-learn 1.10.
    platt = LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(
        np.tile(combined / rms, 2)[:, None],
        np.repeat([0, 1], len(combined)),
        1e6 * np.concatenate([sample_weight * (1 - target), sample_weight * target]),
    )
    coef *= platt.coef_[0, 0] / rms
    return StackingWeights(
        float(coef[0]), float(coef[1]), float(platt.intercept_[0] - center @ coef)
    )
