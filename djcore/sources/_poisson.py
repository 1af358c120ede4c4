"""Independent counts, each with a rate of its own."""

from typing import Any

import numpy as np

from .._data import WeightedRows
from .._families import PoissonFamily
from .._inference import Columns
from .._shards import Shards
from .._state import SOURCE_STATES
from ._column_stats import summarize
from ._source import BoundSource
from ._table import TableSource


class Poisson(TableSource):
    """Counts that are independent within a component. Unlike a multinomial, it models the total.

    `mean_` holds each component's rates.

    Parameters
    ----------
    columns : name, index, slice, list of those, or None for all
    """

    _codec = SOURCE_STATES["poisson"]

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def _bind(
        self, columns: Columns, shards: Shards[WeightedRows], n_components: int
    ) -> BoundSource:
        encoder, encoded = self._encode(columns, shards)
        data, groups, stats = rows = summarize(encoded)
        # A column of zeros gets a hundredth of an event, so that a later count is not impossible.
        events = np.where(stats.totals > 0, stats.totals, 0.01 * groups.group_sizes)
        pooled = np.log(events / np.where(stats.observed > 0, stats.observed, 1))
        family = PoissonFamily(groups, pooled, n_components, np.dtype(np.float64))
        scale = rows.scale("rates")
        rows.set_preconditioning(family, scale.unit)
        return BoundSource(encoder, family, data, scale)
