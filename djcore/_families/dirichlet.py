"""Rows of probabilities."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from .._data import Cells
from .._kernels import Array, Team
from .._linalg import DenseMatrix, Matrix, Part
from .base import Embedding, Family, Regularization, Regularizer, Statistics

# The density is zero or infinite at 0, so smaller probabilities count as this.
_LEAST_PROBABILITY = 1e-12
# The variance's floor: identical rows would send the concentration to infinity.
_MOST_CONCENTRATION = 1e7
_LEAST_ALPHA = 1e-9


class Parts(NamedTuple):
    #: With zeros in the gaps.
    logs: Array
    missing: Array | None
    #: What the observed parts leave, or 1 where none is missing.
    rest: Array

    @property
    def has_gaps(self) -> bool:
        return self.missing is not None

    @property
    def seen(self) -> Array:
        return np.ones_like(self.logs) if self.missing is None else 1 - self.missing

    def take(self, rows: Array | slice) -> Parts:
        missing = None if self.missing is None else self.missing[rows]
        return Parts(self.logs[rows], missing, self.rest[rows])


def _parts(X: Array) -> Parts:
    missing = np.isnan(X)
    logs = np.log(np.maximum(np.where(missing, 1, X), _LEAST_PROBABILITY))
    rest = np.where(missing.any(axis=1), 1 - np.nansum(X, axis=1), 1).clip(_LEAST_PROBABILITY)
    return Parts(logs, missing.astype(np.float64) if missing.any() else None, rest)


def _expected_logs(a: Array) -> Array:
    return digamma(a) - digamma(a.sum(axis=-1, keepdims=True))


def _partition(a: Array) -> Array:
    return gammaln(a).sum(axis=-1) - gammaln(a.sum(axis=-1))


def fit_concentrations(logs: Array) -> Array:
    """The Dirichlets with these expected logs, one to a row, by Newton's method."""
    shares, width = np.exp(logs), logs.shape[1]
    # Jensen's gap, 1 - sum(exp(logs)), is about (width - 1) / (2 * total concentration).
    reach = shares.sum(axis=1, keepdims=True)
    gap = np.maximum(1 - reach, (width - 1) / (2 * _MOST_CONCENTRATION))
    logs = logs + np.log(np.where(gap > 1 - reach, (1 - gap) / reach, 1))
    target = logs + digamma((width - 1) / (2 * gap))
    # A close inverse of the digamma function gives the start.
    a = np.where(
        target >= -2.22, np.exp(target) + 0.5, -1 / np.minimum(target + np.euler_gamma, -1)
    )
    for _ in range(200):
        slope, own = logs - _expected_logs(a), polygamma(1, a)
        shared = 1 / polygamma(1, a.sum(axis=1)) - (1 / own).sum(axis=1)
        step = (slope + ((slope / own).sum(axis=1) / shared)[:, None]) / own
        a = a + step / np.maximum(2 * (-step / a).max(axis=1, keepdims=True), 1)
        if (np.abs(step) <= a * (1e-10 + 1e-14 * a.sum(axis=1, keepdims=True))).all():
            break
    return a


class DirichletFamily(Family[Parts, Array]):
    """A point is the concentrations, base * exp(theta), of shape (components, columns)."""

    dtype = np.dtype(np.float64)

    def __init__(self, base: Array, n_components: int) -> None:
        self.base, self.n_components = base, n_components
        self.size = self.n_free = n_components * len(base)

    def at(self, theta: Array, team: Team) -> Array:
        a = self.base * np.exp(theta.reshape(self.n_components, -1))
        # Far beyond the floor the density is all rounding; NaN makes the solver step back.
        return np.where(a.sum(axis=1, keepdims=True) < 100 * _MOST_CONCENTRATION, a, np.nan)

    def prepare(self, rows: Matrix, team: Team) -> Parts:
        return _parts(rows.dense())

    @staticmethod
    def _merged(a: Array, missing: Array) -> Array:
        """The concentration of each row's missing parts together; 1 where there are none."""
        return missing @ a.T + ~missing.any(axis=1, keepdims=True)

    def log_prob(self, point: Array, data: Parts, team: Team, out: Array, add: bool) -> None:
        outer = np.ones(len(out)), -_partition(point)
        DenseMatrix(data.logs).product(point.T - 1, team, out=out, add=add, outer=outer)
        if data.missing is not None:
            merged = self._merged(point, data.missing)
            out += (merged - 1) * np.log(data.rest)[:, None] - gammaln(merged)
            out += data.missing @ gammaln(point).T

    def log_base(self, data: Parts, team: Team) -> Array:
        return np.zeros(len(data.logs))

    def statistics(self, point: Array, data: Parts, R: Array, team: Team) -> Statistics:
        """The expected sums of the logs, and of 1."""
        sums = DenseMatrix(data.logs).transposed_product(R, team).T
        if data.missing is not None:
            rest = np.log(data.rest)[:, None] - digamma(self._merged(point, data.missing))
            sums = sums + (R * rest).T @ data.missing + digamma(point) * (R.T @ data.missing)
        return sums, R.sum(axis=0)

    def _with_prior(self, statistics: Statistics, rows: float) -> Statistics:
        return statistics[0] + rows * _expected_logs(self.base), statistics[1][:, None] + rows

    def gradient(
        self, point: Array, statistics: Statistics, reg: Regularizer, team: Team, out: Array
    ) -> Regularization:
        prior = reg.g * max(reg.alpha, _LEAST_ALPHA)
        sums, mass = self._with_prior(statistics, prior)
        centred = point - point.mean(axis=0)
        out[:] = (point * (reg.ridge * centred - sums + mass * _expected_logs(point))).ravel()
        log_prior = prior * (point @ _expected_logs(self.base) - _partition(point)).sum()
        return Regularization(-log_prior, reg.ridge * np.vdot(centred, centred) / 2)

    def curvature(
        self, point: Array, data: Parts, H: Array, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        seen = data.seen
        centre = _expected_logs(point)
        spread = H.T @ data.logs**2 - 2 * centre * (H.T @ data.logs) + centre**2 * (H.T @ seen)
        rows = (mass + 0.01 * H).T @ seen + reg.prior + 1e-9
        return (point**2 * (np.maximum(spread, 0) + rows * polygamma(1, point) + reg.ridge)).ravel()

    def maximize(self, statistics: Statistics, alpha: float, team: Team) -> Array:
        sums, mass = self._with_prior(statistics, max(alpha, _LEAST_ALPHA))
        return np.log(fit_concentrations(sums / mass) / self.base).ravel()

    def mean(self, point: Array) -> Array:
        return point / point.sum(axis=1, keepdims=True)

    def expect(self, point: Array, data: Parts, R: Array, team: Team) -> Cells:
        missing = np.zeros_like(data.logs) if data.missing is None else data.missing
        guesses = data.rest[:, None] * ((R / self._merged(point, missing)) @ point)
        rows, columns = np.nonzero(missing)
        return Cells(rows, columns, guesses[rows, columns])

    def sample(self, point: Array, component: int, n: int, rng: np.random.Generator) -> Array:
        return rng.dirichlet(point[component], n)

    def shares(self, point: Array, data: Parts, D: Array, team: Team) -> Matrix:
        seen = data.seen
        # A column is charged for its distance from the mean; all share the rest alike.
        own = (D @ point) * (data.logs + 1) - D @ (point * np.log(self.mean(point)))
        own = seen * (own - np.exp(data.logs) * (D @ point.sum(axis=1))[:, None])
        scores = np.empty_like(D)
        self.log_prob(point, data, team, scores, False)
        rest = ((D * scores).sum(axis=1) - own.sum(axis=1)) / np.maximum(seen.sum(axis=1), 1)
        return DenseMatrix(own + seen * rest[:, None])

    def embedding(self, data: Parts, team: Team) -> Embedding:
        ones = np.ones(len(data.logs))
        weights = 1 / polygamma(1, self.base)
        deviations = (data.logs - _expected_logs(self.base)) * data.seen
        return Embedding(DenseMatrix(deviations), ones, weights)

    def adopt(self, other: Any, point: Array) -> Array | None:
        alike = type(other) is type(self) and other.size == self.size
        return np.log(point / self.base).ravel() if alike else None

    def parameters(self, theta: Array, point: Array) -> Array:
        return np.log(point).ravel()

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        return self, (parameters.reshape(self.n_components, -1) - np.log(self.base)).ravel()

    def slopes(
        self, point: Array, rows: Matrix, data: Parts, R: Array, mass: Array | None, team: Team
    ) -> Part:
        whiteners = None
        if mass is not None:
            matrices = np.array([_information(a) for a in point]) * mass[:, None, None]
            values, vectors = np.linalg.eigh(matrices)
            roots = np.maximum(values, 1e-14 * values[:, -1:]) ** -0.5
            whiteners = (vectors * roots[:, None]) @ vectors.swapaxes(1, 2)

        def fill(data: Parts, R: Array, out: Array) -> None:
            for k, (a, columns) in enumerate(zip(point, np.split(out, len(point), 1), strict=True)):
                slopes = data.logs - _expected_logs(a)
                if data.missing is not None:
                    merged = digamma(self._merged(a[None], data.missing))
                    slopes += data.missing * (np.log(data.rest)[:, None] - merged + digamma(a))
                slopes *= R[:, k, None] * a
                columns[:] = slopes if whiteners is None else slopes @ whiteners[k]

        return self._dense_slopes(rows, R, fill)

    def information(self, point: Array, mass: Array) -> Array:
        variance = polygamma(1, point) - polygamma(1, point.sum(axis=1, keepdims=True))
        return (mass[:, None] * point**2 * variance).ravel()


def _information(a: Array) -> Array:
    """Of one Dirichlet, in the logs of its concentrations."""
    return (np.diag(polygamma(1, a)) - polygamma(1, a.sum())) * np.outer(a, a)
