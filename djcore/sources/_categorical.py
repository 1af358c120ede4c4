"""Independent columns, each holding one of a set of values."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from .._kernels.arrays import Array
from .._kernels.layout import arrange
from .._kernels.threads import Team
from . import _bins, _cells
from ._dataset import Cells, Dataset
from ._one_hot import CategoricalFamily
from ._source import Binding, Scale, Source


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

    Attributes
    ----------
    categories_ : list of ndarray
        Each column's values; for bins, their medians.
    bin_edges_ : list of ndarray or None
        Each column's edges between bins, or None where it was not cut.
    mean_ : ndarray of shape (components, categories)
        The probability of each of `categories_`, column after column.
    """

    categories_: list[Array]
    bin_edges_: list[Array | None]
    _signed = True

    def __init__(
        self, columns: Any = None, categories: Any = "auto", bins: int | None = None
    ) -> None:
        self.columns = columns
        self.categories = categories
        self.bins = bins

    def _learn(self, dataset: Dataset, weights: Array) -> None:
        if self.bins is not None and (not isinstance(self.bins, Integral) or self.bins < 2):
            raise ValueError(f"bins must be a whole number, 2 or more, or None; got {self.bins!r}.")
        if not (isinstance(self.categories, str) and self.categories == "auto"):
            self.categories_ = self._given()
            self.bin_edges_ = [None] * len(self.categories_)
            return
        self.categories_, self.bin_edges_ = [], []
        for position in self.columns_:
            column, edges = dataset.column(position), None
            if self.bins is not None and _cells.is_numeric(column):
                edges, values = _bins.cut(self._numbers(dataset, position), weights, self.bins)
            else:
                values = _in_order(_distinct(dataset, position)[1])
            self.categories_.append(values)
            self.bin_edges_.append(edges)

    def _given(self) -> list[Array]:
        if self.bins is not None:
            raise ValueError("Give Categorical either categories or bins, not both.")
        lists = self.categories if isinstance(self.categories, Iterable) else ()
        given = [pd.Index(list(values)) for values in lists if pd.api.types.is_list_like(values)]
        if len(given) != len(self.columns_):
            raise ValueError(
                f'categories must be "auto" or a list of values for each of the '
                f"{len(self.columns_)} columns; got {self.categories!r:.80}."
            )
        if any(values.has_duplicates or values.hasnans for values in given):
            raise ValueError("A column's categories must be distinct, and none may be missing.")
        return [values.to_numpy() for values in given]

    def _numbers(self, dataset: Dataset, position: int) -> Array:
        return dataset.numbers(np.array([position]), type(self).__name__).dense()[:, 0]

    def _read(self, dataset: Dataset) -> Array:
        """Each cell's position among its column's categories, or -1."""
        codes = np.empty((dataset.n_rows, len(self.categories_)), np.int32, order="F")
        for k, position in enumerate(self.columns_):
            known, edges = self.categories_[k], self.bin_edges_[k]
            if edges is None:
                cells, values = _distinct(dataset, position)
                codes[:, k] = np.append(_look_up(values, known), -1)[cells]
            else:
                numbers = self._numbers(dataset, position)
                unknown = np.isnan(numbers) | (not len(known))
                codes[:, k] = np.where(unknown, -1, np.searchsorted(edges, numbers, "right"))
        return codes

    def _bind(self, dataset: Dataset, weights: Array, n_components: int, team: Team) -> Binding:
        self._learn(dataset, weights)
        family = CategoricalFamily(np.array([len(c) for c in self.categories_]), n_components)
        data = family.prepare(self._read(dataset), team)
        data = data._replace(matrix=arrange(data.matrix, team, merge=False)[0])
        totals = data.matrix.column_sums(weights, team)
        family.base = family.normalized(np.log(totals + 1)[:, None])[:, 0]
        length = totals.sum() / weights.sum()
        return Binding(family, data, Scale("categories", length, 1, len(totals)))

    def _impute(self, dataset: Dataset, data: Any, R: Array, team: Team) -> list[Cells]:
        """The likeliest category; for bins, the mean. A value that is merely new stays."""
        rows, columns, codes = self._family.expect(self._point, data, R, team)
        chances = np.split(self.mean_, np.cumsum([len(c) for c in self.categories_]), axis=1)
        cells = []
        for k, part in pd.Series(columns).groupby(columns).indices.items():
            position, values = self.columns_[k], self.categories_[k]
            if self.bin_edges_[k] is None:
                part = part[dataset.column(position).isna().to_numpy()[rows[part]]]
                guesses = values[codes[part]].astype(object)
            else:
                guesses = R[rows[part]] @ (chances[k] @ values)
            cells.append(Cells(rows[part], np.full(len(part), position), guesses))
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
        owners = np.repeat(np.arange(len(self.categories_)), [len(c) for c in self.categories_])
        by_value = np.abs(super()._salience()[:, : len(owners)])
        return np.array([np.bincount(owners, row, len(self.categories_)) for row in by_value])

    @property
    def mean_(self) -> Array:
        return super().mean_[:, : sum(map(len, self.categories_))]


def _distinct(dataset: Dataset, position: int) -> tuple[Array, Array]:
    codes, values = _cells.distinct(dataset.column(position))
    if values.dtype.kind == "f" and np.isinf(values).any():
        row = int(np.argmax(codes == np.argmax(np.isinf(values))))
        raise dataset.error("X contains infinity", row, position, values[codes[row]])
    return codes, values


def _in_order(values: Array) -> Array:
    try:
        return np.sort(values)
    except TypeError:
        return values[np.argsort([f"{type(value).__name__} {value}" for value in values])]


def _look_up(values: Array, known: Array) -> Array:
    """Positions in `known`, or -1. A file read twice may give 7 once and "7" the next time."""
    if values.dtype.kind in "iuf" and known.dtype.kind in "iuf":
        return np.asarray(pd.Index(known).get_indexer(values))
    exact = {value: k for k, value in enumerate(known.tolist())}
    found = np.array([exact.get(value, -1) for value in values.tolist()], np.intp)
    if (found < 0).any():
        texts = {_cells.spelling(v): k for v, k in exact.items() if isinstance(v, str)}
        others = {_cells.spelling(v): k for v, k in exact.items() if not isinstance(v, str)}
        for k in np.flatnonzero(found < 0):
            # Two strings that differ are two categories, even "07" and "7".
            table = others if isinstance(values[k], str) else texts
            found[k] = table.get(_cells.spelling(values[k]), -1)
    return found
