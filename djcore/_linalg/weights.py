"""The weights of a linear model, behind the one product that scoring needs."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from .._kernels import Array
from .matrix import Matrix, SparseMatrix


class Weights(ABC):
    """A matrix of `shape` (n_features, n_outputs), however it is stored."""

    shape: tuple[int, int]

    @abstractmethod
    def rows(self, features: Array | slice) -> Array:
        """These features' weights, of shape (len(features), n_outputs). It may be a view."""

    @abstractmethod
    def resized(self, n_features: int, n_outputs: int) -> Weights:
        """A copy of this shape, cut at the end or padded there with zeros."""

    def add_scores(
        self,
        X: Matrix,
        out: Array,
        *,
        outer: tuple[Array, Array] | None = None,
        overwrite: bool = False,
    ) -> None:
        """`out += X @ weights + np.outer(*outer)`, where `out` is (n_samples, n_outputs)."""
        features: Array | slice = slice(None)
        if isinstance(X, SparseMatrix) and X.values.size < self.shape[0] // 8:
            # For a few rows, convert only the weights that they use.
            features, indices = np.unique(np.append(X.indices, 0), return_inverse=True)
            X = SparseMatrix(X.indptr, indices[:-1], X.values, (X.shape[0], len(features)))
        rows = np.ascontiguousarray(self.rows(features), out.dtype)
        X.product(rows, out=out, add=not overwrite, outer=outer)


class DenseWeights(Weights):
    def __init__(self, values: Array) -> None:
        self.values, self.shape = values, values.shape

    def rows(self, features: Array | slice) -> Array:
        return self.values[features]

    def resized(self, n_features: int, n_outputs: int) -> DenseWeights:
        return DenseWeights(_resized(self.values, n_features, n_outputs))

    def add_scores(
        self,
        X: Matrix,
        out: Array,
        *,
        outer: tuple[Array, Array] | None = None,
        overwrite: bool = False,
    ) -> None:
        if self.values.dtype == out.dtype and self.values.flags.c_contiguous:
            X.product(self.values, out=out, add=not overwrite, outer=outer)
        else:
            super().add_scores(X, out, outer=outer, overwrite=overwrite)


class Int8Weights(Weights):
    """`codes` (n_features, n_outputs) in int8, times a step for each feature (n_features,)."""

    def __init__(self, codes: Array, steps: Array) -> None:
        self.codes, self.steps, self.shape = codes, steps, codes.shape

    def rows(self, features: Array | slice) -> Array:
        return np.multiply(self.codes[features], self.steps[features, None], order="C")

    def resized(self, n_features: int, n_outputs: int) -> Int8Weights:
        codes = _resized(self.codes, n_features, n_outputs)
        return Int8Weights(codes, _resized(self.steps, n_features))


def _resized(array: Array, *shape: int) -> Array:
    kept = array[tuple(map(slice, shape))]
    return np.pad(kept, [(0, new - old) for new, old in zip(shape, kept.shape, strict=True)])
