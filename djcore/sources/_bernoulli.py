"""Independent yes-or-no columns."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from .._data import Dataset, WeightedRows
from .._families import BernoulliFamily
from .._kernels import Array, ThreadPool
from .._linalg import Matrix
from .._shards import Shards
from ._column_stats import surveyed
from ._source import BoundSource
from ._table import Damped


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

    def _bind(
        self, shards: Shards[WeightedRows], n_components: int, pool: ThreadPool
    ) -> BoundSource:
        data, groups, survey = rows = surveyed(shards.map(self._read_shard), pool)
        on = survey.totals / groups.group_sizes
        pooled = np.log((on + 1) / (np.maximum(survey.observed - on, 0) + 1))
        family = BernoulliFamily(groups, pooled, n_components, survey.dtype)
        rows.guide(family, 1)
        return BoundSource(family, data, rows.scale("flags"))

    def _draw(self, component: int, n: int, rng: np.random.Generator) -> Array:
        return super()._draw(component, n, rng) * (np.floor(self.binarize) + 1)
