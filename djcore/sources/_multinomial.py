"""Word counts: the mixture of unigrams."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import gammaln

from .._kernels import blocks, passes
from .._kernels.arrays import Array
from .._kernels.layout import arrange
from .._kernels.matrix import Matrix
from .._kernels.threads import Team
from ._family import Embedding, Family, Regularization, Regularizer, Statistics
from ._source import Binding, Source
from ._tabular import LEAST_ALPHA, Rows, TablePoint, TableScorer, measure


class Multinomial(Source):
    """Counts, or any non-negative weights such as tf-idf, given each row's total.

    `mean_` holds each component's word probabilities.

    Parameters
    ----------
    columns : name, index, slice, list of those, or None for all
    """

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def _bind(self, rows: Matrix, weights: Array, n_components: int, team: Team) -> Binding:
        X, groups = arrange(rows, team)
        totals = X.column_sums(weights, team)
        scale = measure(X, groups, totals, weights, team)
        smoothed = totals + groups.copies * (scale.length / scale.entries if scale.entries else 1)
        base = np.log(smoothed / smoothed.sum())
        family = MultinomialFamily(groups, base, n_components, X.values.dtype)
        return Binding(family, Rows(X, X.row_sums(team).astype(X.values.dtype)), scale)


class MultinomialFamily(TableScorer, Family[Rows, TablePoint]):
    """A merged column has probability exp(base + theta - log_norm), shared among its copies."""

    link = blocks.LINK_EXP

    def column_base(self) -> Array:
        return self.base - np.log(self.groups.copies)

    def prepare(self, rows: Matrix, team: Team) -> Rows:
        return Rows(self.groups.merge(rows, team), rows.row_sums(team), rows)

    def log_base(self, data: Rows, team: Team) -> Array:
        assert data.original is not None
        factorials = data.original.row_sums_of(lambda x: gammaln(x + np.float64(1)), team)
        orderings = gammaln(data.exposure + 1) - factorials
        return orderings + data.matrix.product(self.column_base()[:, None], team)[:, 0]

    def gradient(
        self, point: TablePoint, statistics: Statistics, reg: Regularizer, team: Team, out: Array
    ) -> Regularization:
        counts, mass = statistics
        n_words = len(self.groups.group_of)
        prior = reg.g * max(reg.alpha, LEAST_ALPHA)
        # The prior and the penalty are on normalised parameters, so both pull on log_norm too.
        log_sums = point.sums - n_words * point.log_norm
        mass = mass + prior * n_words - reg.ridge * (log_sums - log_sums.mean())
        squares = point.table.gradient(
            counts, mass, reg.ridge, prior, team, out.reshape(counts.shape), point.log_norm
        )
        return Regularization(-prior * log_sums.sum(), reg.ridge * squares / 2)

    def curvature(
        self, point: TablePoint, data: Rows, H: Array, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        # A little of H keeps the estimate positive for a word that no row has.
        words = passes.column_sums(mass + 0.01 * H, data.exposure.astype(H.dtype), team)
        words += reg.prior * len(self.groups.group_of)
        squares = data.matrix.transposed_product(-H, team, squared=True)
        # The gradient's pass has the right form: words * probability + copies / C - squares.
        out = np.empty_like(squares)
        point.table.gradient(squares, words, 0, -reg.ridge, team, out, point.log_norm)
        return out.ravel()

    def maximize(self, statistics: Statistics, alpha: float, team: Team) -> Array:
        counts, mass = statistics
        alpha = max(alpha, LEAST_ALPHA)
        theta = passes.log(counts + alpha * self.copies[:, None], team)
        theta -= self.base[:, None]
        theta -= np.log(mass + alpha * len(self.groups.group_of)).astype(theta.dtype)
        return theta.ravel()

    def mean(self, theta: Array, team: Team) -> Array:
        table = theta.reshape(-1, self.n_components)
        log_norm = self.at(theta, team).log_norm
        merged = passes.exp(table + self.column_base()[:, None] - log_norm, team)
        return merged[self.groups.group_of].T

    def embedding(self, data: Rows, team: Team) -> Embedding:
        weight = 1 / self.groups.copies
        squares = data.matrix.product(weight[:, None], team, squared=True)[:, 0]
        return Embedding(data.matrix, 1 / np.sqrt(np.where(squares > 0, squares, 1)), weight)
