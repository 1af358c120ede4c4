"""Columns of probabilities, such as another model's predictions."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._data import Dataset, WeightedRows
from .._families import DirichletFamily, LogProportions, Statistics, fit_concentrations
from .._kernels import Array, ThreadPool
from .._linalg import DenseMatrix, Matrix
from .._shards import Shards
from ._source import BoundSource, DataScale, Source

# Allows for probabilities printed with two decimals.
_ROUNDING = 0.005


class Dirichlet(Source):
    """Two or more columns of probabilities that sum to 1 in each row.

    The missing parts of a row are merged into one, which holds what the others leave.

    Parameters
    ----------
    columns : name, index, slice, list of those, or None for all

    Attributes
    ----------
    mean_ : ndarray of shape (components, columns)
        The expected probabilities.
    concentration_ : ndarray of shape (components, columns)
    """

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def _read(self, dataset: Dataset) -> Matrix:
        X = super()._read(dataset).dense()
        if X.shape[1] < 2:
            raise ValueError("Dirichlet needs two or more columns; X gives it 1 feature(s).")
        totals, complete = np.nansum(X, axis=1), ~np.isnan(X).any(axis=1)
        slack = min(_ROUNDING * X.shape[1], 0.1) + 1e-6
        if (bad := (totals > 1 + slack) | (complete & (totals < 1 - slack))).any():
            row, (first, *_, last) = int(np.argmax(bad)), self.columns_.tolist()
            raise ValueError(
                f"Dirichlet needs rows that sum to 1, but row {dataset.row_number(row)} sums to "
                f"{totals[row]:g} from {dataset.label(first)} to {dataset.label(last)}."
            )
        return DenseMatrix(X / np.where(complete | (totals > 1), totals, 1)[:, None])

    def _bind(
        self, shards: Shards[WeightedRows], n_components: int, pool: ThreadPool
    ) -> BoundSource:
        width = len(self.columns_)
        pooled_family = DirichletFamily(np.ones(width), 1)
        read = shards.map(self._read_shard)
        data = read.map(pooled_family.prepare_shard)
        both = data.zip(read)
        weight, seen, first, second = both.total(_moments)
        for _ in range(1 if np.isclose(seen, weight, rtol=1e-12, atol=0).all() else 30):
            sums, mass = both.total(_pooled_statistics, pooled_family)
            pooled_family = DirichletFamily(fit_concentrations(sums / mass[:, None])[0], 1)
        spread = (second - first**2 / np.maximum(seen, 1e-300)) / weight
        # Equal rows leave only rounding.
        unit = float(np.sqrt(spread.mean())) if spread.sum() > 1e-13 * second.sum() / weight else 1
        return BoundSource(
            DirichletFamily(pooled_family.pooled, n_components),
            data,
            DataScale("reals", width, unit, width),
        )

    @property
    def concentration_(self) -> Array:
        return np.array(self._params)


def _moments(
    shard: tuple[LogProportions, WeightedRows], pool: ThreadPool
) -> tuple[float, Array, Array, Array]:
    data, (_, weights) = shard
    return weights.sum(), weights @ data.seen, weights @ data.logs, weights @ data.logs**2


def _pooled_statistics(
    shard: tuple[LogProportions, WeightedRows], pool: ThreadPool, pooled_family: DirichletFamily
) -> Statistics:
    params = pooled_family.unpack(np.zeros(pooled_family.size), pool)
    return pooled_family.statistics(params, shard[0], shard[1].weights[:, None], pool)
