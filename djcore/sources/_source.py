"""The public face of a source: its settings and, once fitted, its parameters."""

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from scipy.special import kl_div
from sklearn.base import BaseEstimator

from .._data import CooEntries, Dataset, WeightedRows
from .._families import Features, Regularizer
from .._fields import PicklesByFields
from .._inference import Columns, Encoder, FittedSource, NumberEncoder
from .._kernels import Array
from .._shards import Shards


class DataScale(NamedTuple):
    """What the "auto" rules know of a source's data. Means are weighted."""

    kind: Literal[
        "counts", "flags", "rates", "categories", "smooth", "reals", "covariances", "sequences"
    ]
    #: The number of non-zero statistics in a mean row.
    entries: float
    #: The typical size of one.
    unit: float
    #: The number of statistics that some row has.
    width: float
    #: The fraction of the entries that is observed. `entries` is as if all were.
    observed: float = 1.0
    #: The fraction of the statistics that some row has.
    used: float = 1.0


class BoundSource(NamedTuple):
    """A source's family, made for some training rows, and those rows as the family takes them."""

    encoder: Encoder
    family: Any
    data: Shards[Any]
    scale: DataScale


class Source(PicklesByFields, BaseEstimator, ABC):
    """The base of the sources. It is for type checks, and is not meant to be subclassed.

    Attributes
    ----------
    C_, alpha_ : float
        The settings that it was trained with.
    weight_ : float
        The factor that held-out rows chose for its scores, or else 1. Its parameters include it.
    """

    columns: Any
    C_: float
    alpha_: float
    #: Older pickles lack it.
    weight_: float = 1.0
    _fitted: FittedSource

    #: Whether negative numbers make sense.
    _signed: ClassVar[bool] = False

    @property
    def _shares_columns(self) -> bool:
        """As `Encoder.shares_columns`."""
        return False

    @abstractmethod
    def _bind(
        self, columns: Columns, shards: Shards[WeightedRows], n_components: int
    ) -> BoundSource:
        """Make the encoder and the family from sums over the training rows, which are datasets."""

    def _fit_encoder(self, columns: Columns, shards: Shards[WeightedRows]) -> Encoder:
        return NumberEncoder(columns, type(self).__name__, self._signed)

    def _encode(
        self, columns: Columns, shards: Shards[WeightedRows]
    ) -> tuple[Encoder, Shards[WeightedRows]]:
        """The encoder, and the training rows as it gives them."""
        encoder = self._fit_encoder(columns, shards)
        return encoder, shards.map(encoder.encode_shard)

    def _encode_for_hinge(
        self, columns: Columns, shards: Shards[WeightedRows], n_labels: int
    ) -> tuple[Encoder, Shards[WeightedRows]]:
        """As `_encode`, for a solver that is fast enough for more features."""
        return self._encode(columns, shards)

    @abstractmethod
    def _features(self, encoder: Encoder, encoded: Shards[WeightedRows]) -> Features:
        """The statistics that `MultiLabelClassifier` is linear in, from `_encode`'s results."""

    def _damp(self, bound: BoundSource, weights: Shards[Array], automatic: float) -> float | None:
        """Weight the penalty by column, in the sources that can. Returns the exponent used."""
        return None

    def _fitted_copy(self, fitted: FittedSource, reg: Regularizer, weight: float = 1.0) -> Self:
        """A copy that holds the fitted state."""
        source = copy.copy(self)
        source._fitted, source.C_, source.alpha_ = fitted, reg.C, reg.alpha
        source.weight_ = weight
        if reg.damping is not None:
            source.__dict__["damping_"] = reg.damping
        return source

    def _impute(self, dataset: Dataset, data: Any, R: Array) -> list[CooEntries]:
        """Values for the missing cells, given the posterior R (n_samples, n_components)."""
        rows, columns, values = self._fitted.family.expect(self._fitted.params, data, R)
        return [CooEntries(rows, self.columns_[columns], values)]

    def _draw(self, component: int, n: int, rng: np.random.Generator) -> Array:
        """Rows as a caller would give them: floats, or objects where there are categories."""
        return self._fitted.family.sample(self._fitted.params, component, n, rng)

    def _salience(self) -> Array:
        """How far each column's mean in each component stands above the average component's."""
        mean = self.mean_
        average = mean.mean(axis=0)
        return np.sign(mean - average) * kl_div(mean, average)

    def _top(self, n: int) -> tuple[Array, Array]:
        """The indices and values of each component's n largest `_salience`: (n_components, n)."""
        salience = self._salience()
        indices = np.argsort(-salience, axis=1, kind="stable")[:, :n]
        return indices, np.take_along_axis(salience, indices, axis=1)

    def _shown(self) -> Array | None:
        """A mask of the columns that `top_features` and `sample` may give. None is all."""
        return None

    @property
    def columns_(self) -> Array:
        """The positions in X of the columns that the source models."""
        return self._fitted.encoder.columns.positions

    @property
    def mean_(self) -> Array:
        """Each component's expected statistics (its dual parameters), as a row."""
        return self._fitted.family.mean(self._fitted.params)


def prepare_shard(shard: WeightedRows, family: Any) -> Any:
    """A shard's encoded rows, as the family takes them."""
    return family.prepare(shard.rows)
