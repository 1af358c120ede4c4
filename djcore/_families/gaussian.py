"""Shared by the Gaussian families: they work on standardised columns that vary."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from .._data import CooEntries
from .._kernels import Array, gaussian, n_chunks, parallel_map, split
from .._linalg import DenseMatrix, Matrix
from .base import Family, KMeansFeatures, Params

#: No variance falls below this fraction of its column's.
FLOOR = 1e-7
#: A fit keeps each variance this far above the floor. Given parameters may come nearer.
MIN_FITTED_EXCESS: float = 1e-3 * FLOOR
MIN_EXCESS = 1e-9 * FLOOR
# Stands in for alpha=0, so that a component with no rows has a mean.
MIN_PSEUDO_ROWS = 1e-12
# Squares of standardised values, over the floor, must not overflow.
MAX_ABS_Z = 1e120


#: Prepared rows, which keep the original ones as `raw`.
Data = TypeVar("Data", bound=Any)


def as_array(rows: Matrix) -> Array:
    """The rows as a 2-D array; dense ones are not copied."""
    return rows.values if isinstance(rows, DenseMatrix) else rows.dense()


@dataclass
class StandardizedRows:
    #: The varying columns, with 0 where missing.
    z: Array
    #: Where z is observed, or None if everywhere.
    observed: Array | None
    raw: Array

    @property
    def has_missing(self) -> bool:
        return self.observed is not None

    def take(self, rows: Array | slice) -> StandardizedRows:
        observed = None if self.observed is None else self.observed[rows]
        return StandardizedRows(self.z[rows], observed, self.raw[rows])

    @cached_property
    def patterns(self) -> list[tuple[Array, Array, Array]]:
        """Incomplete rows, in batches that have the same number of missing values.

        A batch is the rows, their distinct sets of missing columns, and each row's index in those.
        """
        if self.observed is None:
            return []
        batches, counts = [], (~self.observed).sum(axis=1)
        for count in np.unique(counts[counts > 0]).tolist():
            rows = np.flatnonzero(counts == count)
            columns = np.nonzero(~self.observed[rows])[1].reshape(-1, count)
            order = np.lexsort(columns.T)
            for part in np.array_split(order, min(1 + len(rows) * count**2 // 2**21, len(rows))):
                patterns, inverse = np.unique(columns[part], axis=0, return_inverse=True)
                batches.append((rows[part], patterns, inverse.ravel()))
        return batches


@dataclass(frozen=True)
class Moments:
    """Of each column's observed values. The sum of two is that of their rows together."""

    low: Array
    high: Array
    weight_sum: Array
    #: The mean less `low`, so that a small spread far from zero keeps its digits.
    offset: Array
    #: The weighted sum of squares about the mean.
    squares: Array

    @classmethod
    def of(cls, X: Array, sample_weight: Array) -> Moments:
        """From X (n_samples, n_features), with NaN for missing values."""
        sample_weight = sample_weight.astype(np.float64, copy=False)

        def run(rows: slice) -> Moments:
            fields = np.empty((5, X.shape[1]))
            gaussian.column_moments(X[rows], sample_weight[rows], fields)
            return cls(*fields)

        # Long chunks, since merging two costs as much as reading many rows.
        count = min(n_chunks(X.size / 2), max(len(X) // 256, 1))
        chunks = [slice(len(X) * k // count, len(X) * (k + 1) // count) for k in range(count)]
        return reduce(cls.__add__, parallel_map(run, chunks))

    def __add__(self, other: Moments) -> Moments:
        low, weight_sum = np.fmin(self.low, other.low), self.weight_sum + other.weight_sum
        mean_a, mean_b = (np.nan_to_num(m.low - low) + m.offset for m in (self, other))
        fraction = other.weight_sum / np.where(weight_sum > 0, weight_sum, 1)
        squares = self.squares + other.squares + self.weight_sum * fraction * (mean_b - mean_a) ** 2
        offset = (1 - fraction) * mean_a + fraction * mean_b
        return Moments(low, np.fmax(self.high, other.high), weight_sum, offset, squares)


class Standardizer:
    """z = (x - center) / scale, on the columns that vary.

    Constant and empty columns get no parameters: a new value in one would be so far out that
    rounding decided the class.
    """

    def __init__(self, center: Array, scale: Array, empty: Array, is_varying: Array) -> None:
        self.center, self.scale, self.empty = center, scale, empty
        self.varying = np.flatnonzero(is_varying)
        self.constant = np.flatnonzero(~is_varying & ~empty)

    @classmethod
    def fit(cls, moments: Moments, fixed: Array | None) -> Standardizer:
        """With a `fixed` covariance matrix, every column counts as varying."""
        empty = np.isnan(moments.low)
        center = np.where(empty, 0, moments.low + moments.offset)
        variance = moments.squares / np.where(empty, 1, moments.weight_sum)
        varies = (moments.high > moments.low) & (variance > 1e-300)
        fallback = np.sqrt(FLOOR) * np.maximum(np.abs(center), 1)
        if fixed is not None:
            fallback = np.sqrt(fixed.diagonal())
        scale = np.where(varies, np.sqrt(variance), fallback)
        return cls(center, scale, empty, varies | (fixed is not None))

    def apply(self, raw: Array) -> StandardizedRows:
        columns = self.varying.astype(np.int64)
        transform = columns, self.center[columns], self.scale[columns], MAX_ABS_Z
        z, observed = np.empty((len(raw), len(columns))), None

        def run(part: slice) -> bool:
            return gaussian.standardize(raw[part], *transform, z[part])

        if any(parallel_map(run, split(len(raw), 2 * len(columns)))):
            observed = ~np.isnan(z)
            np.nan_to_num(z, copy=False)
        return StandardizedRows(z, observed, raw)

    def restore(self, z: Array) -> Array:
        """From z (n_samples, n_varying) to all the columns, in their original units."""
        X = np.tile(np.where(self.empty, np.nan, self.center), (len(z), 1))
        X[:, self.varying] = self.center[self.varying] + z * self.scale[self.varying]
        return X

    def log_constant(self, raw: Array) -> Array:
        """The terms of the log density that no component changes: (n_samples,)."""
        modeled = np.concatenate([self.varying, self.constant])
        log_norm = ~np.isnan(raw[:, modeled]) @ np.log(np.sqrt(2 * np.pi) * self.scale[modeled])
        z = raw.take(self.constant, axis=1) - self.center[self.constant]
        z /= self.scale[self.constant]
        return -log_norm - np.nansum(z.clip(-MAX_ABS_Z, MAX_ABS_Z) ** 2, axis=1) / 2

    def has_same_columns(self, other: Standardizer) -> bool:
        return len(self.center) == len(other.center) and np.array_equal(self.varying, other.varying)

    def conversion(self, other: Standardizer) -> tuple[Array, Array]:
        """The factor and shift for which `z = other_z * factor + shift`."""
        scale, shift = self.scale[self.varying], other.center - self.center
        return other.scale[self.varying] / scale, shift[self.varying] / scale


class GaussianFamily(Family[Data, Params]):
    """`n_features` counts the varying columns. The params' `mean` is (n_components, n_features)."""

    dtype = np.dtype(np.float64)

    def __init__(self, scaler: Standardizer, n_components: int) -> None:
        self.scaler, self.n_components = scaler, n_components
        self.n_features = len(scaler.varying)

    def _standardized(self, data: Data) -> StandardizedRows:
        return data if isinstance(data, StandardizedRows) else self.scaler.apply(data.raw)

    @abstractmethod
    def _conditional_mean(self, params: Params, data: StandardizedRows, R: Array) -> Array:
        """z, with its conditional mean where it is missing."""

    @abstractmethod
    def _scale_noise(self, params: Params, component: int, draws: Array) -> Array:
        """Give standard normal draws the component's covariance."""

    @abstractmethod
    def _log_prob_by_column(self, params: Params, data: StandardizedRows, component: int) -> Array:
        """The component's `log_prob`, split among the observed columns."""

    def log_pooled(self, data: Data) -> Array:
        return self.scaler.log_constant(data.raw)

    def mean(self, params: Any) -> Array:
        return np.nan_to_num(self.scaler.restore(params.mean))

    def expect(self, params: Params, data: Data, R: Array) -> CooEntries:
        z = self._conditional_mean(params, self._standardized(data), R)
        imputed = self.scaler.restore(z)
        rows, columns = np.nonzero(np.isnan(data.raw) & ~np.isnan(imputed))
        return CooEntries(rows, columns, imputed[rows, columns])

    def sample(self, params: Any, component: int, n: int, rng: np.random.Generator) -> Array:
        noise = self._scale_noise(params, component, rng.standard_normal((n, self.n_features)))
        return self.scaler.restore(params.mean[component] + noise)

    def contributions(self, params: Params, data: Data, D: Array) -> Matrix:
        out, standard = np.zeros(data.raw.shape), self._standardized(data)
        for k in np.flatnonzero(D.any(axis=0)).tolist():
            terms = self._log_prob_by_column(params, standard, k)
            out[:, self.scaler.varying] += D[:, k, None] * terms
        return DenseMatrix(out)

    def kmeans_features(self, data: Data) -> KMeansFeatures:
        z = self._standardized(data).z if self.n_features else np.zeros((len(data.raw), 1))
        return KMeansFeatures(DenseMatrix(z), np.ones(len(z)), np.ones(z.shape[1]))
