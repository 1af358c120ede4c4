"""Shared by the sources with one parameter for each column and component."""

import copy
from dataclasses import replace
from numbers import Real

import numpy as np

from .._data import WeightedRows
from .._families import CountFeatures, Features, TableFamily, TableRows
from .._inference import Encoder
from .._kernels import Array
from .._linalg import split_missing
from .._settings import is_auto
from .._shards import Shards
from ._source import BoundSource, Source


class TableSource(Source):
    def _features(self, encoder: Encoder, encoded: Shards[WeightedRows]) -> Features:
        totals, observed = encoded.total(_column_totals)
        return CountFeatures((totals / np.where(observed > 0, observed, 1)).astype(np.float32))

    def _top(self, n: int) -> tuple[Array, Array]:
        # The columns of a group are alike, so n of the largest are enough: it may hold millions.
        family = copy.copy(self._fitted.family)
        assert isinstance(family, TableFamily)
        groups = family.groups
        if len(groups.group_of) < 8 * len(groups.group_sizes):
            return super()._top(n)
        others = groups.group_of != groups.group_sizes.argmax()
        first = np.flatnonzero(~others[: others.sum() + n])[:n]
        columns = np.union1d(np.flatnonzero(others), first)
        family.groups = replace(groups, group_of=groups.group_of[columns])
        reduced = copy.copy(self)
        reduced._fitted = self._fitted._replace(family=family)
        indices, salience = Source._top(reduced, n)
        return columns[indices], salience


class DampedSource(TableSource):
    """A source with the `damping` setting."""

    damping: float | str
    damping_: float

    def _damp(self, bound: BoundSource, weights: Shards[Array], automatic: float) -> float:
        given = automatic if is_auto(self.damping) else self.damping
        if not isinstance(given, Real) or not 0 <= float(given) <= 1:
            raise ValueError(f'damping must be a number in [0, 1] or "auto"; got {given!r}.')
        damping, family = float(given), bound.family
        if damping:
            unit = family.groups.group_sizes * max(bound.scale.unit / 2, 1)
            squares = bound.data.zip(weights).total(_squares) / unit**2
            factor = family.group_sizes * squares.clip(1) ** damping
            family.penalty_factor = factor.astype(family.dtype)
        return damping


def _squares(shard: tuple[TableRows, Array]) -> Array:
    return shard[0].matrix.column_sums(shard[1], squared=True)


def _column_totals(shard: WeightedRows) -> tuple[Array, Array]:
    """The weighted sum of each column, and the weight of the rows in which it is observed."""
    (X, missing_mask), weights = split_missing(shard.rows), shard.weights
    if missing_mask is None:
        return X.column_sums(weights), np.full(X.shape[1], weights.sum())
    observed = missing_mask.transposed_product(weights[:, None], observed=True)
    return X.column_sums(weights), observed[:, 0]
