"""Independent yes-or-no columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import WeightedRows
from .._families import BernoulliFamily
from .._inference import BinaryEncoder, Columns
from .._kernels import Array, ThreadPool
from .._shards import Shards
from .._state import SOURCE_STATES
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

    _codec = SOURCE_STATES["bernoulli"]

    def __init__(
        self, columns: Any = None, *, binarize: float = 0.0, damping: float | str = "auto"
    ) -> None:
        self.columns = columns
        self.binarize = binarize
        self.damping = damping

    def _bind(
        self, columns: Columns, shards: Shards[WeightedRows], n_components: int, pool: ThreadPool
    ) -> BoundSource:
        encoder = BinaryEncoder(columns, self.binarize)
        data, groups, survey = rows = surveyed(shards.map(encoder.encode_shard), pool)
        on = survey.totals / groups.group_sizes
        pooled = np.log((on + 1) / (np.maximum(survey.observed - on, 0) + 1))
        family = BernoulliFamily(groups, pooled, n_components, survey.dtype)
        rows.guide(family, 1)
        return BoundSource(encoder, family, data, rows.scale("flags"))

    def _draw(self, component: int, n: int, rng: np.random.Generator) -> Array:
        return super()._draw(component, n, rng) * (np.floor(self.binarize) + 1)
