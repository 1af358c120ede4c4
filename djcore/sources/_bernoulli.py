"""Independent yes-or-no columns."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit

from .._kernels import blocks, passes
from .._kernels.arrays import Array
from .._kernels.matrix import Matrix
from .._kernels.shards import Shards
from .._kernels.threads import Team
from ._dataset import Dataset
from ._family import Regularization, Regularizer, Statistics
from ._independent import Independent
from ._source import Binding, Weighted
from ._survey import surveyed
from ._tabular import LEAST_ALPHA, Damped, TablePoint


class Bernoulli(Damped):
    """Columns that are on or off, independently within a component.

    `mean_` holds each component's probabilities of being on.

    Parameters
    ----------
    columns : name, index, slice, list of those, or None for all
    binarize : float, default=0.0
        A value above this is on, as in scikit-learn's `BernoulliNB`.
    damping : float in [0, 1] or "auto", default="auto"
        As for `Multinomial`.
    """

    def __init__(
        self, columns: Any = None, *, binarize: float = 0.0, damping: float | str = "auto"
    ) -> None:
        self.columns = columns
        self.binarize = binarize
        self.damping = damping

    def _read(self, dataset: Dataset) -> Matrix:
        if not isinstance(self.binarize, Real) or not self.binarize >= 0:
            raise ValueError(f"binarize must be a number, 0 or more; got {self.binarize!r}.")
        X: Matrix = super()._read(dataset)
        other = (X.values > 0) & (X.values != 1) if self.binarize < 1 else X.values > 0
        if not other.any():
            return X
        return X.with_values(np.where(other, X.values > self.binarize, X.values))

    def _bind(self, shards: Shards[Weighted], n_components: int, team: Team) -> Binding:
        data, groups, survey = rows = surveyed(shards.map(self._read_shard), team)
        on = survey.totals / groups.copies
        base = np.log((on + 1) / (np.maximum(survey.observed - on, 0) + 1))
        family = BernoulliFamily(groups, base, n_components, survey.dtype)
        rows.guide(family, 1)
        return Binding(family, data, rows.scale("flags"))

    def _draw(self, component: int, n: int, rng: np.random.Generator) -> Array:
        return super()._draw(component, n, rng) * (np.floor(self.binarize) + 1)


class BernoulliFamily(Independent):
    """A column's logit is base + theta."""

    link = blocks.LINK_SIGMOID
    prior_rows = 2

    def partition(self, eta: Array) -> Array:
        return np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))

    def moments(self, eta: Array) -> tuple[Array, Array]:
        p = expit(eta)
        return p, p * (1 - p)

    def gradient(
        self, point: TablePoint, statistics: Statistics, reg: Regularizer, team: Team, out: Array
    ) -> Regularization:
        counts, mass = self.by_component(point, statistics)
        prior = reg.g * max(reg.alpha, LEAST_ALPHA)
        squares = point.table.gradient(
            counts, mass + 2 * prior, reg.ridge, prior, team, out.reshape(counts.shape)
        )
        log_prior = prior * (point.sums[0] - 2 * point.log_norm).sum()
        return Regularization(-log_prior, reg.ridge * squares / 2)

    def maximize(self, statistics: Statistics, alpha: float, team: Team) -> Array:
        counts, mass = statistics
        on, alpha = counts / self.groups.copies[:, None], max(alpha, LEAST_ALPHA)
        odds = (on + alpha) / (np.maximum(mass - on, 0) + alpha)
        return (passes.log(odds, team) - self.base[:, None]).ravel()

    def sample(self, point: TablePoint, component: int, n: int, rng: np.random.Generator) -> Array:
        p = expit(self.groups.expand(self.column_base() + point.table.theta[:, component]))
        return (rng.random((n, len(p))) < p).astype(np.float64)
