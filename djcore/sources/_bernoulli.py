"""Independent yes-or-no columns."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit

from .._kernels import blocks, passes
from .._kernels.arrays import Array
from .._kernels.layout import arrange
from .._kernels.matrix import Matrix
from .._kernels.threads import Team
from ._dataset import Dataset
from ._family import Embedding, Family, Regularization, Regularizer, Statistics
from ._source import Binding, Source
from ._tabular import LEAST_ALPHA, Rows, TablePoint, TableScorer, measure


class Bernoulli(Source):
    """Columns that are on or off, independently within a component.

    `mean_` holds each component's probabilities of being on.

    Parameters
    ----------
    columns : name, index, slice, list of those, or None for all
    binarize : float, default=0.0
        A value above this is on, as in scikit-learn's `BernoulliNB`.
    """

    def __init__(self, columns: Any = None, *, binarize: float = 0.0) -> None:
        self.columns = columns
        self.binarize = binarize

    def _read(self, dataset: Dataset) -> Matrix:
        if not isinstance(self.binarize, Real) or not self.binarize >= 0:
            raise ValueError(f"binarize must be a number, 0 or more; got {self.binarize!r}.")
        X: Matrix = super()._read(dataset)
        on = X.values > self.binarize
        return X if np.array_equal(on, X.values) else X.with_values(on.astype(X.values.dtype))

    def _bind(self, rows: Matrix, weights: Array, n_components: int, team: Team) -> Binding:
        X, groups = arrange(rows, team)
        totals = X.column_sums(weights, team)
        on = totals / groups.copies
        base = np.log((on + 1) / (np.maximum(weights.sum() - on, 0) + 1))
        family = BernoulliFamily(groups, base, n_components, X.values.dtype)
        data = Rows(X, np.ones(len(weights), X.values.dtype))
        return Binding(family, data, measure(X, groups, totals, weights, team))


class BernoulliFamily(TableScorer, Family[Rows, TablePoint]):
    """A column's logit is base + theta."""

    link = blocks.LINK_SIGMOID

    def prepare(self, rows: Matrix, team: Team) -> Rows:
        return Rows(self.groups.merge(rows, team), np.ones(rows.shape[0]))

    def log_base(self, data: Rows, team: Team) -> Array:
        base = self.column_base()
        all_off = -self.groups.copies @ np.logaddexp(0, base)
        return data.matrix.product(base[:, None], team)[:, 0] + all_off

    def gradient(
        self, point: TablePoint, statistics: Statistics, reg: Regularizer, team: Team, out: Array
    ) -> Regularization:
        counts, mass = statistics
        prior = reg.g * max(reg.alpha, LEAST_ALPHA)
        squares = point.table.gradient(
            counts, mass + 2 * prior, reg.ridge, prior, team, out.reshape(counts.shape)
        )
        log_prior = prior * (point.sums - 2 * point.log_norm).sum()
        return Regularization(-log_prior, reg.ridge * squares / 2)

    def curvature(
        self, point: TablePoint, data: Rows, H: Array, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        table, ones = point.table, np.ones(len(H), H.dtype)
        p, copies = expit(table.theta + table.base[:, None]), table.copies[:, None]
        total = passes.column_sums(H, ones, team).astype(H.dtype)
        rows = passes.column_sums(mass, ones, team).astype(H.dtype) + 0.01 * total + 2 * reg.prior
        on = data.matrix.transposed_product(H, team)
        spread = on * (1 - p) ** 2 + np.maximum(total - on / copies, 0) * p**2
        return (copies * (spread + rows * p * (1 - p) + reg.ridge)).ravel()

    def maximize(self, statistics: Statistics, alpha: float, team: Team) -> Array:
        counts, mass = statistics
        on, alpha = counts / self.groups.copies[:, None], max(alpha, LEAST_ALPHA)
        odds = (on + alpha) / (np.maximum(mass - on, 0) + alpha)
        return (passes.log(odds, team) - self.base[:, None]).ravel()

    def mean(self, theta: Array, team: Team) -> Array:
        logits = theta.reshape(-1, self.n_components) + self.base[:, None]
        return expit(logits)[self.groups.group_of].T

    def embedding(self, data: Rows, team: Team) -> Embedding:
        return Embedding(data.matrix, np.ones(len(data.exposure)), 1 / self.groups.copies)
