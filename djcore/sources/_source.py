"""The public face of a source: its settings and, once fitted, its parameters."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from numbers import Integral
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from scipy.special import kl_div
from sklearn.base import BaseEstimator

from .._data import ColumnInfo, CooEntries, Dataset, WeightedRows
from .._families import Family, Regularizer
from .._kernels import Array, ThreadPool
from .._shards import Shards


class DataScale(NamedTuple):
    """What the "auto" rules know of a source's data. Means are weighted."""

    kind: Literal["counts", "flags", "rates", "categories", "reals", "covariances"]
    #: The number of non-zero statistics in a mean row.
    entries: float
    #: The typical size of one.
    unit: float
    #: The number of statistics that some row has.
    width: float
    #: The share of the entries that is observed. `entries` is as if all were.
    observed: float = 1.0
    #: The share of the statistics that some row has.
    used: float = 1.0


class BoundSource(NamedTuple):
    family: Family[Any, Any]
    data: Shards[Any]
    scale: DataScale


class Source(BaseEstimator, ABC):
    """The base of the sources. It is for type checks, and is not meant to be subclassed.

    Attributes
    ----------
    C_, alpha_ : float
        The settings that it was trained with.
    """

    columns: Any
    C_: float
    alpha_: float
    _family: Family[Any, Any]
    _theta: Array
    _params: Any
    _positions: Array | None
    _width: int

    #: Whether negative numbers make sense.
    _signed: ClassVar[bool] = False

    @abstractmethod
    def _bind(
        self, shards: Shards[WeightedRows], n_components: int, pool: ThreadPool
    ) -> BoundSource:
        """Make the family from sums over the training rows, which are datasets."""

    def _read_shard(self, shard: WeightedRows, pool: ThreadPool) -> WeightedRows:
        return WeightedRows(self._read(shard.rows), shard.weights)

    def _read(self, dataset: Dataset) -> Any:
        """The source's columns, in the form that its family takes."""
        return dataset.numbers(self._positions, type(self).__name__, signed=self._signed)

    def _damp(self, binding: BoundSource, weights: Shards[Array], automatic: float) -> None:
        """Weight the penalty by column, in the sources that can."""

    def _prepare(self, dataset: Dataset, pool: ThreadPool) -> Any:
        return self._family.prepare(self._read(dataset), pool)

    def _impute(self, dataset: Dataset, data: Any, R: Array, pool: ThreadPool) -> list[CooEntries]:
        rows, columns, values = self._family.expect(self._params, data, R, pool)
        return [CooEntries(rows, self.columns_[columns], values)]

    def _draw(self, component: int, n: int, rng: np.random.Generator) -> Array:
        """Rows as a caller would give them: floats, or objects where there are categories."""
        return self._family.sample(self._params, component, n, rng)

    def _select(self, dataset: ColumnInfo) -> None:
        """Find the columns. All of them in order, the usual case, is stored as None."""
        self._width = dataset.n_columns
        self._positions = None
        if self.columns is not None:
            positions = _positions(self.columns, dataset)
            if not len(positions):
                raise ValueError(f"{self!r} selects no column.")
            whole = len(positions) == dataset.n_columns
            if not (whole and np.array_equal(positions, np.arange(dataset.n_columns))):
                self._positions = positions

    def _keep(
        self, family: Family[Any, Any], theta: Array, reg: Regularizer, pool: ThreadPool
    ) -> None:
        self._family, self._theta, self._params = family, theta, family.unpack(theta, pool)
        self.C_, self.alpha_ = reg.C, reg.alpha

    def _parameters(self) -> Array:
        return self._family.parameters(self._theta, self._params)

    def _with_parameters(self, parameters: Array, pool: ThreadPool) -> Self:
        source = copy.copy(self)
        source._family, source._theta = self._family.with_parameters(parameters)
        source._params = source._family.unpack(source._theta, pool)
        return source

    def _names(self, names: Array | None) -> Array:
        """What `_salience` and the shares of a decision are about, given X's column names."""
        return self.columns_ if names is None else names[self.columns_]

    def _salience(self) -> Array:
        """How far each column's mean in each component stands above the average component's."""
        mean = self.mean_
        average = mean.mean(axis=0)
        return np.sign(mean - average) * kl_div(mean, average)

    def _top(self, n: int) -> tuple[Array, Array]:
        """Each component's n most salient places among `_names`, and their salience."""
        salience = self._salience()
        places = np.argsort(-salience, axis=1, kind="stable")[:, :n]
        return places, np.take_along_axis(salience, places, axis=1)

    @property
    def columns_(self) -> Array:
        """The positions in X of the columns that the source models."""
        return np.arange(self._width) if self._positions is None else self._positions

    def __getstate__(self) -> dict[str, Any]:
        # The point holds views of theta, which would be stored twice.
        return {k: v for k, v in super().__getstate__().items() if k != "_params"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_theta" in state:
            with ThreadPool() as pool:
                self._params = self._family.unpack(self._theta, pool)

    @property
    def mean_(self) -> Array:
        """Each component's expected statistics (its dual parameters), as a row."""
        return self._family.mean(self._params)


def _position(column: Any, dataset: ColumnInfo) -> int:
    if isinstance(column, str):
        if dataset.names is None:
            raise ValueError(f"A source names the column {column!r}, but X has no column names.")
        matches = np.flatnonzero(dataset.names == column)
        if len(matches) != 1:
            raise ValueError(f"X has {len(matches) or 'no'} columns named {column!r}.")
        return int(matches[0])
    if not isinstance(column, Integral):
        raise TypeError(f"Columns are given by name, index or slice, not as {column!r}.")
    if not -dataset.n_columns <= int(column) < dataset.n_columns:
        raise ValueError(f"A source names column {column}, but X has {dataset.n_columns} columns.")
    return int(column) % dataset.n_columns


def _positions(columns: Any, dataset: ColumnInfo) -> Array:
    everything = np.arange(dataset.n_columns)
    if isinstance(columns, slice):
        start, stop = columns.start, columns.stop
        # As in pandas, a slice of names includes its end.
        start = _position(start, dataset) if isinstance(start, str) else start
        stop = _position(stop, dataset) + 1 if isinstance(stop, str) else stop
        return everything[start : stop : columns.step]
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        columns = [columns]
    columns = list(columns)
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        if len(columns) != dataset.n_columns:
            raise ValueError(f"A mask of {len(columns)} columns for X's {dataset.n_columns}.")
        return everything[columns]
    return np.array([_position(column, dataset) for column in columns], dtype=np.intp)
