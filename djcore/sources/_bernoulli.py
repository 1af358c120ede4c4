"""Independent yes-or-no columns."""

from typing import Any

import numpy as np

from .._data import WeightedRows
from .._families import BernoulliFamily
from .._inference import BinaryEncoder, Columns
from .._kernels import Array
from .._shards import Shards
from .._state import SOURCE_STATES
from ._column_stats import summarize
from ._source import BoundSource
from ._table import DampedSource


class Bernoulli(DampedSource):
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

    _codec = SOURCE_STATES["bernoulli"]

    def __init__(
        self, columns: Any = None, *, binarize: float = 0.0, damping: float | str = "auto"
    ) -> None:
        self.columns = columns
        self.binarize = binarize
        self.damping = damping

    def _fit_encoder(self, columns: Columns, shards: Shards[WeightedRows]) -> BinaryEncoder:
        return BinaryEncoder(columns, self.binarize)

    def _bind(
        self, columns: Columns, shards: Shards[WeightedRows], n_components: int
    ) -> BoundSource:
        encoder, encoded = self._encode(columns, shards)
        data, groups, stats = rows = summarize(encoded)
        ones = stats.totals / groups.group_sizes
        pooled = np.log((ones + 1) / (np.maximum(stats.observed - ones, 0) + 1))
        family = BernoulliFamily(groups, pooled, n_components, stats.dtype)
        rows.set_preconditioning(family, 1)
        return BoundSource(encoder, family, data, rows.scale("flags"))

    def _draw(self, component: int, n: int, rng: np.random.Generator) -> Array:
        return super()._draw(component, n, rng) * (np.floor(self.binarize) + 1)
