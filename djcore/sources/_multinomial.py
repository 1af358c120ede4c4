"""Word counts: the mixture of unigrams."""

import warnings
from typing import Any

import numpy as np

from .._data import WeightedRows
from .._families import MultinomialFamily, SparseMultinomialFamily
from .._inference import Columns, Encoder, NumberEncoder
from .._kernels import Array
from .._linalg import QuantileSketch, SparseWeights
from .._shards import Shards
from .._state import SOURCE_STATES
from ._column_stats import summarize
from ._source import BoundSource
from ._table import DampedSource

_N_LENGTH_QUANTILES = 64
_MANY_COLUMNS = 100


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
        return self._bind_rows(*self._encode(columns, shards), n_components)

    def _bind_rows(
        self, encoder: Encoder, shards: Shards[WeightedRows], n_components: int
    ) -> BoundSource:
        """As `_bind`, for rows that are encoded already."""
        data, groups, stats = rows = summarize(shards, by_length=True)
        scale = rows.scale("counts")
        if stats.totals.max() > stats.totals.sum() / 2:
            warn_of_dominant_column(groups.expand(stats.totals / groups.group_sizes), encoder)
        smoothed = stats.totals + groups.group_sizes * scale.unit
        # The observed columns' probability is often a small difference, too fine for float32.
        dtype = np.dtype(np.float64) if stats.n_with_missing else stats.dtype
        family = MultinomialFamily(groups, np.log(smoothed / smoothed.sum()), n_components, dtype)
        rows.set_preconditioning(family, scale.unit, by_length=True)
        family.lengths = typical_lengths(stats.row_totals)
        return BoundSource(encoder, family, data, scale)

    def _top(self, n: int) -> tuple[Array, Array]:
        _, family, _, params = self._fitted
        if not isinstance(family, SparseMultinomialFamily):
            return self._dense_top(n)
        salience = family.salience(params)
        if family.groups.merges:
            salience = SparseWeights.of(salience.to_csr()[family.groups.group_of])
        return salience.largest(n, self._shown())

    def _dense_top(self, n: int) -> tuple[Array, Array]:
        return super()._top(n)


def typical_lengths(row_totals: QuantileSketch) -> Array:
    """Evenly spaced quantiles of the rows' totals, as whole numbers."""
    levels = (np.arange(_N_LENGTH_QUANTILES) + 0.5) / _N_LENGTH_QUANTILES
    return np.ceil(row_totals.quantiles(levels).clip(0, 2**53) - 1e-3).astype(np.int64)


def warn_of_dominant_column(totals: Array, encoder: Encoder) -> None:
    """Given each column's sum. A column of years or lengths beside word counts hides the words."""
    share = totals.max() / (totals.sum() or 1)
    if (
        isinstance(encoder, NumberEncoder)
        and share > 0.5
        and np.count_nonzero(totals) >= _MANY_COLUMNS
    ):
        warnings.warn(
            f"In X, column {encoder.columns.positions[totals.argmax()]} (from 0) holds {share:.1%} "
            "of the counts, so the others say little. If it is no count, give it a source of its "
            "own, such as Gaussian or Categorical.",
            stacklevel=4,
        )
