"""An embedding's scores: logistic regression and discriminant analysis, made into Gaussians."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._data import ClassCounts, Targets
from .._families import CenteredVectors, EmbeddingFamily, LowRankCovariance, Regularizer
from .._inference import FittedSource
from .._kernels import Array
from .._linalg import DenseMatrix
from .._losses import SoftmaxLoss
from .._shards import Shards
from .._solvers import Monitor, Problem, minimize
from .._state import DensityState
from ..sources import BoundSource
from ..training import Objective, Term, log_proportions
from .hinge import indicator_matrix
from .hinge_density import LOG_ODDS_SCALE, noise_C
from .seen import rows_seen
from .source_weights import GroupFit, HeldOutRows, ScoreTerm, weighted_offsets, without_held_out

# The weights that few held-out rows leave nearly as they are.
_PRIOR_LOGISTIC, _PRIOR_DISCRIMINANT = 0.85, 0.12
# The log loss takes this many times the squared hinge's C.
_C_FACTOR = 10.0
_MIN_SHRINKAGE, _MAX_RANK = 0.1, 128
# The penalty on moving all the means, against 1 on the squared error in the classes' log weights.
_SHIFT_PENALTY = 0.3


class _ClassSums(NamedTuple):
    #: Of the rows that are present: (n_classes,), (n_classes, n_dimensions), and of z z'.
    weights: Array
    sums: Array
    scatter: Array

    def discriminant(self) -> tuple[Array, Array]:
        """Shrunk linear discriminant analysis: coefficients, and intercepts without the prior.

        They are scaled to give a row's own class 1 more than the mean class.
        """
        (n_classes, n_dimensions), total = self.sums.shape, self.weights.sum()
        means = self.sums / np.maximum(self.weights, 1e-300)[:, None]
        within = (self.scatter - means.T @ self.sums) / (total or 1)
        shrinkage = max(n_dimensions / (n_dimensions + max(total - n_classes, 0)), _MIN_SHRINKAGE)
        variance = max(np.trace(within), 1e-3) / n_dimensions
        within = (1 - shrinkage) * within + shrinkage * variance * np.eye(n_dimensions)
        coef = np.linalg.solve(within, means.T).T
        intercepts = -np.einsum("lj,lj->l", coef, means) / 2
        mean_score = self.sums.sum(axis=0) @ coef.mean(axis=0) + total * intercepts.mean()
        lead = -self.weights @ intercepts - mean_score
        factor = total / max(lead, 1e-3 * total, 1e-300)
        return factor * coef, factor * intercepts

    def covariance(self) -> LowRankCovariance:
        """That of all the rows, by its leading principal components."""
        n_dimensions, total = len(self.scatter), self.weights.sum()
        if (rank := int(min(_MAX_RANK, n_dimensions - 1, total / 4))) < 1:
            return LowRankCovariance.spherical(n_dimensions)
        matrix, leading = self.scatter / total, (n_dimensions - rank, n_dimensions - 1)
        variances, axes = linalg.eigh(matrix, subset_by_index=leading)
        rest = max((np.trace(matrix) - variances.sum()) / (n_dimensions - rank), 1e-3 / len(matrix))
        axes = axes.astype(np.float32).astype(np.float64, "C")
        return LowRankCovariance(axes, np.maximum(variances, rest), float(rest))


def fit_embedding(
    bound: BoundSource,
    all_targets: Shards[Targets],
    rows: HeldOutRows,
    C_factor: float,
    new_monitor: Callable[[bool], Monitor],
) -> GroupFit:
    """`C_factor` multiplies the rule's C. `new_monitor(False)` is for a fit that may be rough."""
    family, targets = bound.family, all_targets.zip(bound.data).map(_where_present)
    other_sums, held_sums = bound.data.zip(targets, rows.masks).total(_sums_by_mask)
    sums = _ClassSums(*map(np.add, other_sums, held_sums))
    parts = [data for _, data in rows.take(bound.data)]
    z = np.vstack([np.zeros((0, family.n_dimensions)), *(p.z.values for p in parts)])[
        rows.positions
    ]
    present = np.concatenate([[], *(p.present for p in parts)])[rows.positions]

    def scores(coef: Array, intercepts: Array) -> Array:
        return z @ coef.T + np.outer(present, intercepts)

    lda_scores, (lda_coef, lda_intercepts) = scores(*other_sums.discriminant()), sums.discriminant()
    C = noise_C(lda_scores, rows.codes, rows.weights * present, rows.class_weights)
    reg = Regularizer(0.0, 0.0, _C_FACTOR * C_factor * C)
    theta, fits = None, []
    for is_final in (False, True):
        weights = sums.weights if is_final else other_sums.weights
        given = targets if is_final else targets.zip(rows.masks).map(without_held_out)
        theta, *fit = _logistic(bound, given, weights, reg, theta, new_monitor(is_final))
        fits.append(fit)
    terms = [
        ScoreTerm(scores(*fits[0]), fits[1][1], _PRIOR_LOGISTIC, 0),
        ScoreTerm(
            LOG_ODDS_SCALE * lda_scores, LOG_ODDS_SCALE * lda_intercepts, _PRIOR_DISCRIMINANT, 0
        ),
    ]

    def fold(weights: Array) -> tuple[list[tuple[FittedSource, Regularizer]], Array]:
        coef = weights[0] * fits[1][0] + weights[1] * LOG_ODDS_SCALE * lda_coef
        density = EmbeddingFamily(family.features, sums.covariance(), family.n_components)
        offsets = weighted_offsets(terms, weights)
        theta = _balanced(density, coef, offsets, sums.weights > 0).astype(np.float32).ravel()
        source = FittedSource.of(bound.encoder, density, theta.astype(np.float64))
        return [(source, reg)], offsets + source.params.log_norm

    seen = rows_seen(ClassCounts.of(all_targets))
    totals, vector_sums = seen.class_weights[None], np.c_[sums.sums, sums.weights]
    return GroupFit(terms, fold, DensityState(seen, seen.class_weights, totals, vector_sums))


def _logistic(
    bound: BoundSource,
    targets: Shards[Targets],
    class_weights: Array,
    reg: Regularizer,
    warm: Array | None,
    monitor: Monitor,
) -> tuple[Array, Array, Array]:
    """theta; and the coefficients and the intercepts, less the log prior, that it stands for."""
    family, seen = bound.family, class_weights > 0
    if np.count_nonzero(seen) < 2:
        monitor.history, monitor.reason = [0.0, 0.0], "tolerance"
        theta = np.zeros(family.size + len(seen), family.dtype)
        return theta, np.zeros((len(seen), family.n_dimensions)), np.zeros(len(seen))
    objective = Objective([Term(family, bound.data, reg)], targets, SoftmaxLoss()).sharded()
    log_prior = log_proportions(class_weights)
    start = objective.join([np.zeros(family.size)], log_prior) if warm is None else warm.copy()
    # A class may have had no row in the fit before.
    logits = objective.split(start)[-1]
    logits[:] = np.where(logits < log_prior - 10, log_prior, logits)
    theta = minimize(Problem(objective, cold=warm is None), lambda: start, monitor).theta.copy()
    params = family.unpack(objective.split(theta)[0])
    intercepts = objective.log_weights(theta) - params.log_norm - log_prior
    # A class with no vector gets an average score.
    intercepts[~seen] = intercepts[seen].mean()
    return theta, params.linear, intercepts


def _balanced(family: EmbeddingFamily, coef: Array, offsets: Array, seen: Array) -> Array:
    """The coefficients plus one vector, which changes no decision on a vector that is present.

    Where it is missing, each class's logit keeps `offsets` plus its log-normaliser. The vector
    makes those nearly equal.
    """
    coef = coef - coef[seen].mean(axis=0) if seen.any() else 0 * coef
    params = family.unpack(coef.ravel())
    whitened = family.covariance.multiply(params.linear[seen], 0.5)
    errors = (offsets + params.log_norm)[seen]
    gram = whitened.T @ whitened + _SHIFT_PENALTY * np.eye(family.n_dimensions)
    shift = np.linalg.solve(gram, whitened.T @ errors)
    return coef - family.covariance.multiply(shift[None], -0.5)


def _where_present(shard: tuple[Targets, CenteredVectors]) -> Targets:
    return replace(shard[0], weights=shard[0].weights * shard[1].present)


def _sums_by_mask(shard: tuple[CenteredVectors, Targets, Array]) -> list[_ClassSums]:
    """Of the rows outside the mask, and of those in it."""
    data, targets, mask = shard
    n_classes, found = len(targets.component_offsets) - 1, []
    for rows in (~mask, mask):
        z, codes, weights = data.z.values[rows], targets.classes[rows], targets.weights[rows]
        weighted = z * weights[:, None]
        sums = indicator_matrix(codes, n_classes) @ weighted
        scatter = DenseMatrix(z).transposed_product(weighted) if len(z) else z.T @ weighted
        found.append(_ClassSums(np.bincount(codes, weights, n_classes), sums, scatter))
    return found
