"""Independent columns, each holding one of a set of values."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from .._data import CooEntries, Dataset, WeightedRows, bin_edges, is_numeric, median_shares, rows_of
from .._families import CategoricalFamily, Features, OneHot, OneHotFeatures, SmoothCategoricalFamily
from .._inference import CategoryEncoder, Columns, Encoder, column_categories, column_numbers
from .._kernels import Array
from .._linalg import QuantileSketch, arrange
from .._settings import check_choice, is_auto
from .._shards import Shards
from .._state import SOURCE_STATES
from ._source import BoundSource, DataScale, Source

# Across shards, bins are exact up to this many distinct numbers in a column.
_MAX_EXACT_VALUES = 1 << 17
# The smooth penalty holds a square matrix for each column's bins.
_MAX_SMOOTH_BINS = 1024
_MIN_WIDE_COMPONENTS, _MIN_FLOAT32_COMPONENTS = 16, 32


class Categorical(Source):
    """Columns of strings, codes or booleans, or of numbers cut into bins.

    A value that training did not see counts as missing.

    Parameters
    ----------
    columns : name, index, slice, list of those, or None for all
    categories : "auto" or a list with each column's values, default="auto"
    bins : int or None, default=None
        Cut each column of numbers or dates into at most this many bins of about equal weight.
        A value that could fill a bin, as zero often does, gets one to itself.
    penalty : "ridge" or "smooth", default="ridge"
        What `C` penalises. "ridge" takes each category alone. "smooth" keeps neighbouring bins
        alike, and shrinks the columns that add little the most (a group lasso). It suits many
        bins, and many components a class.

    Attributes
    ----------
    categories_ : list of ndarray
        Each column's values; for bins, their medians.
    bin_edges_ : list of ndarray or None
        Each column's edges between bins, or None where it was not cut.
    mean_ : ndarray of shape (components, categories)
        The probability of each of `categories_`, column after column.
    """

    _signed = True
    _codec = SOURCE_STATES["categorical"]
    # For pickles from before this setting.
    penalty = "ridge"

    def __init__(
        self,
        columns: Any = None,
        categories: Any = "auto",
        bins: int | None = None,
        *,
        penalty: str = "ridge",
    ) -> None:
        self.columns = columns
        self.categories = categories
        self.bins = bins
        self.penalty = penalty

    @property
    def categories_(self) -> list[Array]:
        return vars(self._fitted.encoder)["categories"]

    @property
    def bin_edges_(self) -> list[Array | None]:
        return vars(self._fitted.encoder)["bin_edges"]

    def _fit_encoder(self, columns: Columns, shards: Shards[WeightedRows]) -> CategoryEncoder:
        return self._categorize(columns, shards)[0]

    def _categorize(
        self, columns: Columns, shards: Shards[WeightedRows]
    ) -> tuple[CategoryEncoder, list[Array]]:
        """The encoder, and each column's part of `CategoricalFamily.median_shares`."""
        check_choice("penalty", self.penalty, ("ridge", "smooth"))
        if self.bins is not None and (not isinstance(self.bins, Integral) or self.bins < 2):
            raise ValueError(f"bins must be a whole number, 2 or more, or None; got {self.bins!r}.")
        if self.penalty == "smooth" and (self.bins or 0) > _MAX_SMOOTH_BINS:
            raise ValueError(
                f'penalty="smooth" takes at most {_MAX_SMOOTH_BINS} bins; got {self.bins!r}.'
            )
        if not is_auto(self.categories):
            given = self._given(columns.size)
            encoder = CategoryEncoder(columns, given, [None] * columns.size)
            return encoder, [np.full(len(values), -1.0) for values in given]
        n_bins, binned = self.bins or 0, np.zeros(columns.size, bool)
        if n_bins:
            binned = np.any(shards.collect(_are_numbers, columns.positions), axis=0)
        found = [
            (*(bins := bin_edges(summary, n_bins)), median_shares(summary, *bins))
            if isinstance(summary, QuantileSketch)
            else (None, values := _sorted(summary.values), np.full(len(values), -1.0))
            for summary in shards.total(_values, columns.positions, binned)
        ]
        edges, categories, shares = zip(*found, strict=True)
        return CategoryEncoder(columns, list(categories), list(edges)), list(shares)

    def _given(self, n_columns: int) -> list[Array]:
        if self.bins is not None:
            raise ValueError("Give Categorical either categories or bins, not both.")
        lists = self.categories if isinstance(self.categories, Iterable) else ()
        given = [pd.Index(list(values)) for values in lists if pd.api.types.is_list_like(values)]
        if len(given) != n_columns:
            raise ValueError(
                f'categories must be "auto" or a list of values for each of the '
                f"{n_columns} columns; got {self.categories!r:.80}."
            )
        if any(values.has_duplicates or values.hasnans for values in given):
            raise ValueError("A column's categories must be distinct, and none may be missing.")
        return [values.to_numpy() for values in given]

    def _bind(
        self, columns: Columns, shards: Shards[WeightedRows], n_components: int
    ) -> BoundSource:
        encoder, shares = self._categorize(columns, shards)
        family = CategoricalFamily(np.array([len(c) for c in encoder.categories]), n_components)
        is_smooth = self.penalty == "smooth" and family.sizes.any()
        if is_smooth and n_components >= _MIN_FLOAT32_COMPONENTS:
            family.dtype = np.dtype(np.float32)
        arranged = shards.map(_one_hot, encoder, family, shards.single_item is not None)
        totals, weight = arranged.total(_totals)
        family.pooled = family.normalized(np.log(totals + 1)[:, None])[:, 0]
        scale = DataScale("categories", totals.sum() / weight, 1, len(totals))
        if is_smooth:
            family.median_shares = np.concatenate(shares)
            family, scale = SmoothCategoricalFamily(family), scale._replace(kind="smooth")
        return BoundSource(encoder, family, arranged.map(rows_of), scale)

    def _features(self, encoder: Encoder, encoded: Shards[WeightedRows]) -> Features:
        return OneHotFeatures(np.array([len(values) for values in vars(encoder)["categories"]]))

    def _impute(self, dataset: Dataset, data: Any, R: Array) -> list[CooEntries]:
        """The likeliest category; for bins, the mean. A value that is merely new stays."""
        rows, columns, codes = self._fitted.family.expect(self._fitted.params, data, R)
        probabilities = np.split(self.mean_, np.cumsum([len(c) for c in self.categories_]), axis=1)
        cells = []
        for k, part in pd.Series(columns).groupby(columns).indices.items():
            position, values = self.columns_[k], self.categories_[k]
            if self.bin_edges_[k] is None:
                part = part[dataset.column(position).isna().to_numpy()[rows[part]]]
                imputed = values[codes[part]].astype(object)
            else:
                imputed = R[rows[part]] @ (probabilities[k] @ values)
            cells.append(CooEntries(rows[part], np.full(len(part), position), imputed))
        return cells

    def _draw(self, component: int, n: int, rng: np.random.Generator) -> Array:
        codes = super()._draw(component, n, rng)
        numeric = all(values.dtype.kind in "iuf" for values in self.categories_)
        drawn = np.full(codes.shape, np.nan, np.float64 if numeric else object)
        for k, values in enumerate(self.categories_):
            if len(values):
                drawn[:, k] = values[codes[:, k]]
        return drawn

    def _salience(self) -> Array:
        column_of = np.repeat(np.arange(len(self.categories_)), [len(c) for c in self.categories_])
        by_value = np.abs(super()._salience()[:, : len(column_of)])
        return np.array([np.bincount(column_of, row, len(self.categories_)) for row in by_value])

    @property
    def mean_(self) -> Array:
        return super().mean_[:, : sum(map(len, self.categories_))]


@dataclass(frozen=True)
class _DistinctValues:
    """A column's distinct values. The sum of two is their union."""

    values: Array

    def __add__(self, other: _DistinctValues) -> _DistinctValues:
        parts = self.values, other.values
        if not all(map(len, parts)):
            return self if len(self.values) else other
        dtype_kinds = {part.dtype.kind for part in parts}
        alike = len(dtype_kinds) == 1 or dtype_kinds <= set("iuf")
        return _DistinctValues(pd.unique(np.concatenate(parts, dtype=None if alike else object)))


def _are_numbers(shard: WeightedRows, positions: Array) -> list[bool]:
    return [is_numeric(shard.rows.column(position)) for position in positions]


def _values(
    shard: WeightedRows, positions: Array, binned: Array
) -> list[QuantileSketch | _DistinctValues]:
    def of(position: int, is_binned: bool) -> QuantileSketch | _DistinctValues:
        if not is_binned:
            return _DistinctValues(column_categories(shard.rows, position)[1])
        numbers = column_numbers(shard.rows, position)
        known = ~np.isnan(numbers)
        return QuantileSketch(numbers[known], shard.weights[known], _MAX_EXACT_VALUES).distinct()

    return list(map(of, positions, binned))


def _one_hot(
    shard: WeightedRows, encoder: Encoder, family: CategoricalFamily, is_single: bool
) -> WeightedRows:
    data = family.prepare(encoder.encode(shard.rows))
    # A transposed copy reads the residuals once for each column, which is slow if they are wide.
    if is_single and family.n_components < _MIN_WIDE_COMPONENTS:
        data = OneHot(arrange(data.matrix, merge=False)[0], data.codes)
    return shard._replace(rows=data)


def _totals(shard: WeightedRows) -> tuple[Array, float]:
    return shard.rows.matrix.column_sums(shard.weights), float(shard.weights.sum())


def _sorted(values: Array) -> Array:
    try:
        return np.sort(values)
    except TypeError:
        return values[np.argsort([f"{type(value).__name__} {value}" for value in values])]
