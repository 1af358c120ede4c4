"""Shared by the Gaussian families: they work on standardised columns that vary."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic

import numpy as np

from .._kernels import normal
from .._kernels.arrays import Array
from .._kernels.matrix import DenseMatrix, Matrix
from .._kernels.threads import Team, split
from ._dataset import Cells
from ._family import Embedding, Family, Point

#: No variance falls below this share of its column's.
FLOOR = 1e-7
#: A fit keeps each variance this far above the floor. Given parameters may come nearer.
FITTED_EXCESS, LEAST_EXCESS = 1e-3 * FLOOR, 1e-9 * FLOOR
# Stands in for alpha=0, so that a component with no rows has a mean.
LEAST_ALPHA = 1e-12
# Squares of standardised values, over the floor, must not overflow.
_FARTHEST = 1e120


@dataclass
class Standard:
    #: The varying columns z, their squares and, if there are gaps, `seen`; side by side, with
    #: zeros in the gaps.
    features: DenseMatrix
    z: Array
    #: Where z is observed, or None if everywhere.
    seen: Array | None
    raw: Array

    @property
    def has_gaps(self) -> bool:
        return self.seen is not None

    def take(self, rows: Array | slice) -> Standard:
        features, seen = self.features.values[rows], None if self.seen is None else self.seen[rows]
        return Standard(DenseMatrix(features), features[:, : self.z.shape[1]], seen, self.raw[rows])

    @cached_property
    def patterns(self) -> list[tuple[Array, Array, Array]]:
        """Rows with gaps, in batches of one number of gaps.

        A batch is the rows, the distinct sets of missing columns, and each row's set.
        """
        if self.seen is None:
            return []
        batches, counts = [], (~self.seen).sum(axis=1)
        for count in np.unique(counts[counts > 0]).tolist():
            rows = np.flatnonzero(counts == count)
            columns = np.nonzero(~self.seen[rows])[1].reshape(-1, count)
            order = np.lexsort(columns.T)
            for part in np.array_split(order, min(1 + len(rows) * count**2 // 2**21, len(rows))):
                sets, which = np.unique(columns[part], axis=0, return_inverse=True)
                batches.append((rows[part], sets, which.ravel()))
        return batches


@dataclass(frozen=True)
class Moments:
    """Of each column's observed values. The sum of two is that of their rows together."""

    low: Array
    high: Array
    mass: Array
    #: The mean, from the lowest value, so that a small spread far from zero keeps its digits.
    offset: Array
    #: The weighted sum of squares about the mean.
    squares: Array

    @classmethod
    def of(cls, X: Array, weights: Array) -> Moments:
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        above = X - low
        missing = np.isnan(above) if np.isnan(above.max(initial=0)) else None
        mass = np.full(len(low), weights.sum()) if missing is None else weights @ ~missing
        if missing is not None:
            above[missing] = 0
        offset = weights @ above / np.where(mass > 0, mass, 1)
        above -= offset
        if missing is not None:
            above[missing] = 0
        return cls(low, high, mass, offset, weights @ np.square(above, out=above))

    def __add__(self, other: Moments) -> Moments:
        low, mass = np.fmin(self.low, other.low), self.mass + other.mass
        ours, theirs = (np.nan_to_num(m.low - low) + m.offset for m in (self, other))
        share = other.mass / np.where(mass > 0, mass, 1)
        squares = self.squares + other.squares + self.mass * share * (theirs - ours) ** 2
        offset = (1 - share) * ours + share * theirs
        return Moments(low, np.fmax(self.high, other.high), mass, offset, squares)


class Standardizer:
    """A constant or empty column tells no component from another, so it gets no parameters.

    Left in, a new value in it would be so far out that rounding decided the class.
    """

    def __init__(self, moments: Moments, fixed: Array | None) -> None:
        low, high = moments.low, moments.high
        self.empty = np.isnan(low)
        self.centre = np.where(self.empty, 0, low + moments.offset)
        variance = moments.squares / np.where(self.empty, 1, moments.mass)
        varies = (high > low) & (variance > 1e-300)
        idle = np.sqrt(FLOOR) * np.maximum(np.abs(self.centre), 1)
        if fixed is not None:
            idle = np.sqrt(fixed.diagonal())
        self.spread = np.where(varies, np.sqrt(variance), idle)
        self.varying = np.flatnonzero(varies | (fixed is not None))
        self.constant = np.flatnonzero(~varies & ~self.empty & (fixed is None))

    def in_kernel_form(self) -> tuple[Array, Array, Array, float]:
        columns = self.varying.astype(np.int64)
        return columns, self.centre[columns], self.spread[columns], _FARTHEST

    def apply(self, rows: Matrix, team: Team) -> Standard:
        raw = rows.values if isinstance(rows, DenseMatrix) else rows.dense()
        units, width = self.in_kernel_form(), len(self.varying)
        features = np.empty((len(raw), 2 * width))

        def run(part: slice) -> bool:
            return normal.standardize(raw[part], *units, features[part])

        seen = None
        if any(team.map(run, split(len(raw), 2 * width))):
            seen = ~np.isnan(features[:, :width])
            features = np.hstack([np.nan_to_num(features, copy=False), seen])
        return Standard(DenseMatrix(features), features[:, :width], seen, raw)

    def _scaled(self, raw: Array, columns: Array) -> Array:
        z = raw.take(columns, axis=1) - self.centre[columns]
        z /= self.spread[columns]
        return z.clip(-_FARTHEST, _FARTHEST, out=z)

    def restore(self, z: Array) -> Array:
        X = np.tile(np.where(self.empty, np.nan, self.centre), (len(z), 1))
        X[:, self.varying] = self.centre[self.varying] + z * self.spread[self.varying]
        return X

    def log_constant(self, raw: Array) -> Array:
        modelled = np.concatenate([self.varying, self.constant])
        units = ~np.isnan(raw[:, modelled]) @ np.log(np.sqrt(2 * np.pi) * self.spread[modelled])
        return -units - np.nansum(self._scaled(raw, self.constant) ** 2, axis=1) / 2

    def is_like(self, other: Standardizer) -> bool:
        return len(self.centre) == len(other.centre) and np.array_equal(self.varying, other.varying)

    def conversion(self, other: Standardizer) -> tuple[Array, Array]:
        """Our z is the other's times the first of these, plus the second."""
        spread = self.spread[self.varying]
        return other.spread[self.varying] / spread, (other.centre - self.centre)[
            self.varying
        ] / spread


class NormalFamily(Family[Standard, Point], Generic[Point]):
    """A point has `mean`, of shape (components, varying columns)."""

    dtype = np.dtype(np.float64)

    def __init__(self, units: Standardizer, n_components: int) -> None:
        self.units, self.n_components = units, n_components
        self.width = len(units.varying)

    @abstractmethod
    def _expected(self, point: Point, data: Standard, R: Array) -> Array:
        """z, with its conditional mean in the gaps."""

    @abstractmethod
    def _noise(self, point: Point, component: int, draws: Array) -> Array:
        """Give standard normal draws the component's covariance."""

    @abstractmethod
    def _log_terms(self, point: Point, data: Standard, component: int) -> Array:
        """The component's `log_prob`, split among the observed columns."""

    def prepare(self, rows: Matrix, team: Team) -> Standard:
        return self.units.apply(rows, team)

    def log_base(self, data: Standard, team: Team) -> Array:
        return self.units.log_constant(data.raw)

    def mean(self, point: Any) -> Array:
        return np.nan_to_num(self.units.restore(point.mean))

    def expect(self, point: Point, data: Standard, R: Array, team: Team) -> Cells:
        guesses = self.units.restore(self._expected(point, data, R))
        rows, columns = np.nonzero(np.isnan(data.raw) & ~np.isnan(guesses))
        return Cells(rows, columns, guesses[rows, columns])

    def sample(self, point: Any, component: int, n: int, rng: np.random.Generator) -> Array:
        noise = self._noise(point, component, rng.standard_normal((n, self.width)))
        return self.units.restore(point.mean[component] + noise)

    def shares(self, point: Point, data: Standard, D: Array, team: Team) -> Matrix:
        shares = np.zeros(data.raw.shape)
        for k in np.flatnonzero(D.any(axis=0)).tolist():
            shares[:, self.units.varying] += D[:, k, None] * self._log_terms(point, data, k)
        return DenseMatrix(shares)

    def embedding(self, data: Standard, team: Team) -> Embedding:
        z = data.z if self.width else np.zeros((len(data.z), 1))
        return Embedding(DenseMatrix(z), np.ones(len(z)), np.ones(z.shape[1]))
