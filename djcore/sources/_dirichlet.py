"""Columns of probabilities, such as another model's predictions."""

from typing import Any

import numpy as np

from .._data import WeightedRows
from .._families import DirichletFamily, Features, LogProportions, Statistics, fit_concentrations
from .._inference import Columns, Encoder, ProportionEncoder
from .._kernels import Array
from .._shards import Shards
from .._state import SOURCE_STATES
from ._gaussian import standard_features
from ._source import BoundSource, DataScale, Source, prepare_shard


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

    _codec = SOURCE_STATES["dirichlet"]

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def _fit_encoder(self, columns: Columns, shards: Shards[WeightedRows]) -> Encoder:
        return ProportionEncoder(columns)

    def _features(self, encoder: Encoder, encoded: Shards[WeightedRows]) -> Features:
        return standard_features(encoded, logs=True, squares=False)

    def _bind(
        self, columns: Columns, shards: Shards[WeightedRows], n_components: int
    ) -> BoundSource:
        (encoder, read), n_features = self._encode(columns, shards), columns.size
        pooled_family = DirichletFamily(np.ones(n_features), 1)
        data = read.map(prepare_shard, pooled_family)
        both = data.zip(read)
        weight, observed, first, second = both.total(_moments)
        for _ in range(1 if np.isclose(observed, weight, rtol=1e-12, atol=0).all() else 30):
            sums, weight_sum = both.total(_pooled_statistics, pooled_family)
            pooled_family = DirichletFamily(fit_concentrations(sums / weight_sum[:, None])[0], 1)
        variance = (second - first**2 / np.maximum(observed, 1e-300)) / weight
        # Equal rows leave only rounding.
        varies = variance.sum() > 1e-13 * second.sum() / weight
        unit = float(np.sqrt(variance.mean())) if varies else 1
        family = DirichletFamily(pooled_family.pooled, n_components)
        return BoundSource(encoder, family, data, DataScale("reals", n_features, unit, n_features))

    @property
    def concentration_(self) -> Array:
        return np.array(self._fitted.params)


def _moments(shard: tuple[LogProportions, WeightedRows]) -> tuple[float, Array, Array, Array]:
    data, (_, weights) = shard
    return weights.sum(), weights @ data.observed, weights @ data.logs, weights @ data.logs**2


def _pooled_statistics(
    shard: tuple[LogProportions, WeightedRows], pooled_family: DirichletFamily
) -> Statistics:
    params = pooled_family.unpack(np.zeros(pooled_family.size))
    return pooled_family.statistics(params, shard[0], shard[1].weights[:, None])
