"""A source's sufficient statistics, on which each label has a linear score.

A missing value is taken at the training rows' mean, and so says nothing for or against a label.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._kernels import Array
from .._lazy import sparse
from .._linalg import (
    DenseMatrix,
    Matrix,
    SparseMatrix,
    SparseWeights,
    SparsityPattern,
    as_sparse,
    indptr_from_lengths,
)
from .base import Scorer
from .gaussian import as_array

# A score is linear in z and its square, so one outlier would otherwise decide every label.
_MAX_ABS_Z = 5.0
_MIN_PROPORTION = 1e-6


class Features(Protocol):
    #: Whether every label has a weight for every feature, whatever its rows hold.
    dense: bool

    @property
    def columns(self) -> Array:
        """The source's column that each feature comes from, of shape (n_features,)."""

    def transform(self, rows: Any) -> SparseMatrix:
        """From rows as the source's encoder gives them: (n_samples, n_features)."""


@dataclass(frozen=True, eq=False)
class CountFeatures:
    """The values themselves."""

    means: Array
    dense = False

    @property
    def columns(self) -> Array:
        return np.arange(len(self.means))

    def transform(self, rows: Matrix) -> SparseMatrix:
        X = as_sparse(rows)
        if not np.isnan(X.values.min(initial=0)):
            return X
        means = self.means[X.indices].astype(X.values.dtype)
        return X.with_values(np.where(np.isnan(X.values), means, X.values))


@dataclass(frozen=True, eq=False)
class OneHotFeatures:
    """An indicator for each category. A missing or new value has none."""

    #: Each column's number of categories.
    sizes: Array
    dense = False

    @property
    def columns(self) -> Array:
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def transform(self, rows: Array) -> SparseMatrix:
        known, offsets = rows >= 0, indptr_from_lengths(self.sizes)
        indices = (rows + offsets[:-1])[known].astype(np.int32)
        indptr, shape = indptr_from_lengths(known.sum(axis=1)), (len(rows), int(offsets[-1]))
        return SparseMatrix(indptr, indices, np.ones(len(indices), np.float32), shape)


@dataclass(frozen=True, eq=False)
class StandardFeatures:
    """Standardised columns, or their logs, z; and then with `squares`, (z^2 - 1) / 2."""

    center: Array
    scale: Array
    logs: bool
    squares: bool
    dense = True

    @property
    def columns(self) -> Array:
        return np.tile(np.arange(len(self.center)), 1 + self.squares)

    @staticmethod
    def values(rows: Matrix, logs: bool) -> Array:
        """What is standardised, with NaN where missing."""
        return np.log(np.maximum(as_array(rows), _MIN_PROPORTION)) if logs else as_array(rows)

    def transform(self, rows: Matrix) -> SparseMatrix:
        z = ((self.values(rows, self.logs) - self.center) / self.scale).clip(
            -_MAX_ABS_Z, _MAX_ABS_Z
        )
        features = np.hstack([z, (z * z - 1) / 2]) if self.squares else z
        return as_sparse(DenseMatrix(np.nan_to_num(features).astype(np.float32)))


class LabelScorer(Scorer[Any, SparseWeights]):
    """`features @ weights`, with theta the values of `pattern` (n_features, n_labels)."""

    def __init__(
        self,
        features: Features,
        pattern: SparsityPattern,
        n_columns: int,
        step: float | None = None,
    ) -> None:
        self.features, self.pattern, self.n_columns = features, pattern, n_columns
        self.n_components = pattern.n_outputs
        #: In a compact model, every weight is a whole multiple of this.
        self.step = step

    def prepare(self, rows: Any) -> Any:
        return rows

    def unpack(self, theta: Array) -> SparseWeights:
        return SparseWeights(self.pattern, theta)

    def log_prob(self, params: SparseWeights, data: Any, out: Array, add: bool) -> None:
        params.add_scores(self.features.transform(data), out, overwrite=not add)

    def contributions(self, params: SparseWeights, data: Any, D: Array) -> Matrix:
        """Each observed column's part in `sum(D * scores, axis=1)`: (n_samples, n_columns)."""
        X, shape = self.features.transform(data), (len(D), self.n_columns)
        values = X.values * params.sampled_product(X, D)
        if isinstance(self.features, CountFeatures):
            values[np.isnan(as_sparse(data).values)] = 0
        shares = SparseMatrix(X.indptr, self.features.columns[X.indices], values, shape).unwrap()
        shares.sum_duplicates()
        return SparseMatrix.of(shares)

    def salience(self, params: SparseWeights) -> SparseWeights:
        """How far each column can raise each label's score: (n_columns, n_labels).

        It is the weight of a count, or else the root sum of squares of the column's weights.
        """
        if isinstance(self.features, CountFeatures):
            return params
        entries = params.to_csr().tocoo()
        pairs, shape = (
            (self.features.columns[entries.row], entries.col),
            (self.n_columns, self.n_components),
        )
        return SparseWeights.of(sparse.csr_array((entries.data**2, pairs), shape).sqrt())
