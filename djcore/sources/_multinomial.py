"""Word counts: the mixture of unigrams."""

from typing import Any

import numpy as np

from .._data import WeightedRows
from .._families import MultinomialFamily
from .._inference import Columns, Encoder
from .._shards import Shards
from .._state import SOURCE_STATES
from ._column_stats import summarize
from ._source import BoundSource
from ._table import DampedSource

_N_LENGTH_QUANTILES = 64


class Multinomial(DampedSource):
    """Counts, or any non-negative weights such as tf-idf, given each row's total.

    `mean_` holds each component's word probabilities. In a row with missing values, the observed
    counts are distributed over the observed columns alone.

    Parameters
    ----------
    columns : name, index, slice, list of those, or None for all
    damping : float in [0, 1] or "auto", default="auto"
        Each column's penalty is multiplied by its sum of squares to this power, so that common
        words weigh less in a decision, as they do under tf-idf. "auto" is 0 unless `C` is
        "auto" too. The value used is in `damping_`.
    """

    _codec = SOURCE_STATES["multinomial"]

    def __init__(self, columns: Any = None, *, damping: float | str = "auto") -> None:
        self.columns = columns
        self.damping = damping

    def _bind(
        self, columns: Columns, shards: Shards[WeightedRows], n_components: int
    ) -> BoundSource:
        encoder = self._number_encoder(columns)
        return self._bind_rows(encoder, shards.map(encoder.encode_shard), n_components)

    def _bind_rows(
        self, encoder: Encoder, shards: Shards[WeightedRows], n_components: int
    ) -> BoundSource:
        """As `_bind`, for rows that are encoded already."""
        data, groups, stats = rows = summarize(shards, by_length=True)
        scale = rows.scale("counts")
        smoothed = stats.totals + groups.group_sizes * scale.unit
        # The observed columns' probability is often a small difference, too fine for float32.
        dtype = np.dtype(np.float64) if stats.n_with_missing else stats.dtype
        family = MultinomialFamily(groups, np.log(smoothed / smoothed.sum()), n_components, dtype)
        rows.set_preconditioning(family, scale.unit, by_length=True)
        levels = (np.arange(_N_LENGTH_QUANTILES) + 0.5) / _N_LENGTH_QUANTILES
        lengths = stats.row_totals.quantiles(levels)
        family.lengths = np.ceil(lengths.clip(0, 2**53) - 1e-3).astype(np.int64)
        return BoundSource(encoder, family, data, scale)
