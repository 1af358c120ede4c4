"""The family behind `Categorical`: a table of log probabilities over one-hot columns."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._data import Cells
from .._kernels import Array, Team
from .._linalg import DenseMatrix, Gaps, Matrix, Part, SparseMatrix, SparsePart, offsets
from .base import Discrete, Embedding, Regularization, Regularizer, Statistics, whitening
from .table import LEAST_ALPHA


class OneHot(NamedTuple):
    matrix: Matrix
    codes: Array

    @property
    def has_gaps(self) -> bool:
        return bool((self.codes < 0).any())

    @property
    def gaps(self) -> Gaps:
        return Gaps(self.codes < 0)

    def take(self, rows: Array | slice) -> OneHot:
        return OneHot(self.matrix.take(rows=rows), self.codes[rows])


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

    def parameters(self, theta: Array, point: Array) -> Array:
        return self._logs(theta.reshape(point.shape)).T.ravel()

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        return self, (parameters.reshape(self.n_components, -1) - self.base).T.ravel()

    def slopes(
        self, point: Array, rows: Array, data: OneHot, R: Array, mass: Array | None, team: Team
    ) -> Part:
        p, X = np.ascontiguousarray(self.mean(point)), data.matrix.unwrap()
        if data.has_gaps:
            X = X + sparse.csr_array(rows < 0) @ self._membership() * np.nan
        scale = np.ones(1) if mass is None else whitening(mass[:, None] * p)
        return SparsePart(SparseMatrix.of(X), R, np.full(1, float(self.sizes.any())), p, scale)

    def information(self, point: Array, mass: Array) -> Array:
        p = self.mean(point)
        return (mass[:, None] * p * (1 - p)).ravel()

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
