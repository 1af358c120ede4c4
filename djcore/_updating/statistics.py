"""The inverse of the M-step: the sums of the rows that a generative fit has seen."""

from typing import Any

import numpy as np

from .._families import (
    BernoulliFamily,
    CategoricalFamily,
    CorrelatedFamily,
    DiagonalFamily,
    MultinomialFamily,
    PoissonFamily,
    Statistics,
)
from .._kernels import Array


def implied_statistics(
    family: Any, params: Any, weights: Array, totals: Array, alpha: float, n_known: Any
) -> Statistics | None:
    """Those from which `maximize` gives these params, or None for a family that has no rule here.

    `weights` and `totals` (n_components,) are the sums of 1 and of `row_total`. `n_known` counts
    the terms, or each column's categories, that shared the prior.
    """
    if isinstance(family, MultinomialFamily):
        p, sizes = np.exp(family.natural(params) - params.log_norm), family.group_sizes[:, None]
        counts = _without_prior(p * (totals + alpha * n_known), alpha) * sizes
        return counts * (totals > 0), totals
    if isinstance(family, BernoulliFamily):
        p = family.moments(family.natural(params))[0]
        counts = _without_prior(p * (weights + 2 * alpha), alpha)
        return family.group_sizes[:, None] * counts * (weights > 0), weights
    if isinstance(family, PoissonFamily):
        counts = _without_prior(np.exp(params.table.theta) * (weights + alpha), alpha)
        return np.exp(family.pooled)[:, None] * counts * (weights > 0), weights
    if isinstance(family, CategoricalFamily):
        n_known = np.repeat(n_known, family.sizes)[:, None] if family.sizes.any() else 1
        counts = _without_prior(family.mean(params).T * (weights + alpha * n_known), alpha)
        return (counts * (weights > 0) * (n_known > 0),)
    if not isinstance(family, DiagonalFamily | CorrelatedFamily):
        return None
    has_rows, mean = weights[:, None] > 0, params.mean
    if isinstance(family, DiagonalFamily):
        n = weights[:, None] + np.zeros_like(mean)
        second = (n + alpha) * (mean**2 + params.variance) - alpha
        return (n + alpha) * mean * has_rows, second * has_rows, n
    first = (weights + family.mean_prior * alpha)[:, None] * mean * has_rows
    second = (weights + alpha)[:, None, None] * params.covariance
    second = (second - alpha * family.pooled_covariance) * has_rows[:, :, None]
    if family.shared:
        return first, (second.sum(axis=0) + first.T @ mean)[None], weights
    return first, second + np.einsum("li,lj->lij", first, mean), weights


def _without_prior(counts: Array, alpha: float) -> Array:
    """A count of zero must not be left with its rounding, which every update would add to."""
    return np.where(counts > (1 + 1e-5) * alpha, counts - alpha, 0)
