"""Independent columns, each holding one of a set of values."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._kernels.arrays import Array
from .._kernels.gaps import Gaps
from .._kernels.layout import arrange, offsets
from .._kernels.matrix import DenseMatrix, Matrix, SparseMatrix
from .._kernels.threads import Team
from . import _bins, _cells
from ._dataset import Cells, Dataset
from ._family import Discrete, Embedding, Regularization, Regularizer, Statistics
from ._source import Binding, Scale, Source
from ._tabular import LEAST_ALPHA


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


class OneHot(NamedTuple):
    matrix: Matrix
    codes: Array

    @property
    def has_gaps(self) -> bool:
        return bool((self.codes < 0).any())

    @property
    def gaps(self) -> Gaps:
        return Gaps(self.codes < 0)


class CategoricalFamily(Discrete[OneHot, Array]):
    """A point is the table of log probabilities less the base's, (categories, components).

    It is normalised, so a missing value needs nothing but an absent entry.
    """

    dtype = np.dtype(np.float64)

    def __init__(self, sizes: Array, n_components: int) -> None:
        self.sizes, self.n_components = sizes, n_components
        self._firsts = offsets(sizes)[:-1]
        self._present = sizes > 0
        # With no category at all, one that no row has keeps the table from being empty.
        self._runs = sizes[self._present] if sizes.any() else np.ones(1, int)
        self._starts = offsets(self._runs)[:-1]
        self.base = np.zeros(self._runs.sum())
        self.size = len(self.base) * n_components
        self.n_free = int((self._runs - 1).sum()) * n_components

    def _pooled(self, table: Array, function: np.ufunc = np.add) -> Array:
        """Reduce over each column's categories, and give each of them the result."""
        return function.reduceat(table, self._starts).repeat(self._runs, axis=0)

    def normalized(self, logits: Array) -> Array:
        logits = logits - self._pooled(logits, np.maximum)
        return logits - np.log(self._pooled(np.exp(logits)))

    def _logs(self, point: Array) -> Array:
        return point + self.base[:, None]

    def at(self, theta: Array, team: Team) -> Array:
        return (
            self.normalized(self._logs(theta.reshape(-1, self.n_components))) - self.base[:, None]
        )

    def prepare(self, rows: Array, team: Team) -> OneHot:
        seen = rows >= 0
        indices = (rows + self._firsts.astype(np.int32))[seen]
        shape = len(rows), len(self.base)
        return OneHot(
            SparseMatrix(offsets(seen.sum(axis=1)), indices, np.ones(len(indices)), shape), rows
        )

    def log_prob(self, point: Array, data: OneHot, team: Team, out: Array, add: bool) -> None:
        data.matrix.product(point, team, out=out, add=add)

    def log_base(self, data: OneHot, team: Team) -> Array:
        return data.matrix.product(self.base[:, None], team)[:, 0]

    def statistics(self, point: Array, data: OneHot, R: Array, team: Team) -> Statistics:
        return (data.matrix.transposed_product(R, team),)

    def _through_normalization(self, logs: Array, slopes: Array) -> Array:
        return slopes - np.exp(logs) * self._pooled(slopes)

    def gradient(
        self, point: Array, statistics: Statistics, reg: Regularizer, team: Team, out: Array
    ) -> Regularization:
        prior = reg.g * max(reg.alpha, LEAST_ALPHA)
        centred = point - point.mean(axis=1, keepdims=True)
        slopes = reg.ridge * centred - statistics[0] - prior
        out[:] = self._through_normalization(self._logs(point), slopes).ravel()
        return Regularization(-prior * point.sum(), reg.ridge * np.vdot(centred, centred) / 2)

    def curvature(
        self, point: Array, data: OneHot, H: Array, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        p = np.exp(self._logs(point))
        own = data.matrix.transposed_product(H, team) + reg.ridge
        rows = self._pooled(data.matrix.transposed_product(mass + 0.01 * H, team) + reg.prior)
        return (own + rows * p + 1e-12).ravel()

    def maximize(self, statistics: Statistics, alpha: float, team: Team) -> Array:
        logs = self.normalized(np.log(statistics[0] + max(alpha, LEAST_ALPHA)))
        return (logs - self.base[:, None]).ravel()

    def mean(self, point: Array) -> Array:
        return np.exp(self._logs(point)).T

    def _by_column(self, table: Array) -> list[tuple[int, Array]]:
        parts = np.split(table, self._starts[1:])
        return list(zip(np.flatnonzero(self._present).tolist(), parts, strict=False))

    def expect(self, point: Array, data: OneHot, R: Array, team: Team) -> Cells:
        guesses = np.full_like(data.codes, -1)
        for k, p in self._by_column(self.mean(point).T):
            rows = np.flatnonzero(data.codes[:, k] < 0)
            for part in np.array_split(rows, 1 + len(rows) * len(p) // 10**6):
                guesses[part, k] = (R[part] @ p.T).argmax(axis=1)
        rows, columns = np.nonzero(guesses >= 0)
        return Cells(rows, columns, guesses[rows, columns])

    def sample(self, point: Array, component: int, n: int, rng: np.random.Generator) -> Array:
        codes = np.full((n, len(self.sizes)), -1)
        for k, p in self._by_column(np.exp(self.base + point[:, component])):
            codes[:, k] = rng.choice(len(p), n, p=p)
        return codes

    def shares(self, point: Array, data: OneHot, D: Array, team: Team) -> Matrix:
        shares = np.zeros(data.codes.shape)
        shares[data.codes >= 0] = data.matrix.sampled_product(D, point)
        return DenseMatrix(shares)

    def embedding(self, data: OneHot, team: Team) -> Embedding:
        return Embedding(data.matrix, np.ones(len(data.codes)), np.ones(len(self.base)))

    def adopt(self, other: Any, point: Array) -> Array | None:
        if type(other) is not type(self) or not np.array_equal(other.sizes, self.sizes):
            return None
        return (other._logs(point) - self.base[:, None]).ravel()

    def _membership(self) -> sparse.csr_array:
        """(columns, categories)"""
        n = self.sizes.sum()
        entries = np.ones(n), np.arange(n), offsets(self.sizes)
        return sparse.csr_array(entries, shape=(len(self.sizes), len(self.base)))

    def cross_log_prob(self, point: Array, under: Array, of: Array) -> Array:
        logs = self._logs(point)
        return np.asarray(self._membership() @ (np.exp(logs[:, under]) * logs[:, of]))

    def cross_gradient(
        self, point: Array, under: Array, of: Array, weights: Array
    ) -> tuple[Array, Array]:
        logs = self._logs(point)
        weighted = (self._membership().T @ weights) * np.exp(logs[:, under])
        return (
            self._through_normalization(logs[:, under], weighted * logs[:, of]),
            self._through_normalization(logs[:, of], weighted),
        )
