"""The family behind `Categorical`: a table of log probabilities over one-hot columns."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from .._data import CooEntries
from .._kernels import Array
from .._lazy import sparse
from .._linalg import (
    DenseMatrix,
    LazyMatrix,
    Matrix,
    MissingMask,
    SparseMatrix,
    SparseMinusRankOne,
    indptr_from_lengths,
)
from .base import (
    Family,
    KMeansFeatures,
    Regularization,
    Regularizer,
    Statistics,
    SupportsBound,
    whitening,
)
from .table import MIN_PSEUDO_COUNT


class OneHot(NamedTuple):
    """Rows as indicators, and as category codes (n_samples, n_features) with -1 for missing."""

    matrix: Matrix
    codes: Array

    @property
    def has_missing(self) -> bool:
        return bool((self.codes < 0).any())

    @property
    def missing_mask(self) -> MissingMask:
        return MissingMask(self.codes < 0)

    def take(self, rows: Array | slice) -> OneHot:
        return OneHot(self.matrix.take(rows=rows), self.codes[rows])


class CategoricalFamily(Family[OneHot, Array], SupportsBound):
    """p(x) = prod p[column, x], with p = softmax(pooled + theta) over each column's categories.

    theta and the params, log p - pooled, are (n_categories, n_components). `sizes` counts each
    column's categories. A missing value is an absent entry.
    """

    dtype: np.dtype[Any] = np.dtype(np.float64)
    #: Only for a source with the smooth penalty, whose basis an update must make again: the share
    #: of each bin's weight that is on its median, or -1 for a category. Of shape (n_categories,).
    median_shares: Array | None = None

    def __init__(self, sizes: Array, n_components: int) -> None:
        self.sizes, self.n_components = sizes, n_components
        self._offsets = indptr_from_lengths(sizes)[:-1]
        self._present = sizes > 0
        # With no category at all, a dummy one keeps the table from being empty.
        self._block_sizes = sizes[self._present] if sizes.any() else np.ones(1, int)
        self._block_starts = indptr_from_lengths(self._block_sizes)[:-1]
        self.pooled = np.zeros(self._block_sizes.sum())
        self.size = len(self.pooled) * n_components

    @property
    def n_free(self) -> int:
        return int((self._block_sizes - 1).sum()) * self.n_components

    def _by_variable(self, table: Array, function: np.ufunc = np.add) -> Array:
        """Reduce over each column's categories, and give each of them the result."""
        return function.reduceat(table, self._block_starts).repeat(self._block_sizes, axis=0)

    def normalized(self, logits: Array) -> Array:
        """Log-softmax within each column's categories, for (n_categories, n_components)."""
        logits = logits - self._by_variable(logits, np.maximum)
        return logits - np.log(self._by_variable(np.exp(logits)))

    def _log_table(self, params: Array) -> Array:
        return params + self.pooled[:, None]

    def logits(self, theta: Array) -> Array:
        """What theta adds to `pooled`, of shape (n_categories, n_components)."""
        return theta.reshape(-1, self.n_components)

    def _theta(self, logits: Array) -> Array:
        """The inverse of `logits`, as a table."""
        return logits

    def unpack(self, theta: Array) -> Array:
        return self.normalized(self._log_table(self.logits(theta))) - self.pooled[:, None]

    def prepare(self, rows: Array) -> OneHot:
        observed = rows >= 0
        indices = (rows + self._offsets.astype(np.int32))[observed]
        indptr, shape = indptr_from_lengths(observed.sum(axis=1)), (len(rows), len(self.pooled))
        return OneHot(SparseMatrix(indptr, indices, np.ones(len(indices), self.dtype), shape), rows)

    def log_prob(self, params: Array, data: OneHot, out: Array, add: bool) -> None:
        data.matrix.product(params.astype(out.dtype, copy=False), out=out, add=add)

    def log_pooled(self, data: OneHot) -> Array:
        return data.matrix.product(self.pooled[:, None])[:, 0]

    def statistics(self, params: Array, data: OneHot, R: Array) -> Statistics:
        return (data.matrix.transposed_product(R),)

    def _through_normalization(self, logs: Array, grad: Array) -> Array:
        return grad - np.exp(logs) * self._by_variable(grad)

    def gradient(
        self, params: Array, stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        prior = reg.g * max(reg.alpha, MIN_PSEUDO_COUNT)
        centered = params - params.mean(axis=1, keepdims=True)
        grad = reg.ridge * centered - stats[0] - prior
        out[:] = self._through_normalization(self._log_table(params), grad).ravel()
        return Regularization(-prior * params.sum(), reg.ridge * np.vdot(centered, centered) / 2)

    def hessian_diag(
        self, params: Array, data: OneHot, H: Array, resp: Array, reg: Regularizer
    ) -> Array:
        p = np.exp(self._log_table(params))
        conditional = data.matrix.transposed_product(H) + reg.ridge
        counts = data.matrix.transposed_product(resp + 0.01 * H) + reg.prior
        return (conditional + self._by_variable(counts) * p + 1e-12).ravel()

    def maximize(self, stats: Statistics, alpha: float) -> Array:
        logs = self.normalized(np.log(stats[0] + max(alpha, MIN_PSEUDO_COUNT)))
        return self._theta(logs - self.pooled[:, None]).ravel()

    def mean(self, params: Array) -> Array:
        return np.exp(self._log_table(params)).T

    def _by_column(self, table: Array) -> list[tuple[int, Array]]:
        parts = np.split(table, self._block_starts[1:])
        return list(zip(np.flatnonzero(self._present).tolist(), parts, strict=False))

    def expect(self, params: Array, data: OneHot, R: Array) -> CooEntries:
        imputed = np.full_like(data.codes, -1)
        for k, p in self._by_column(self.mean(params).T):
            rows = np.flatnonzero(data.codes[:, k] < 0)
            for part in np.array_split(rows, 1 + len(rows) * len(p) // 10**6):
                imputed[part, k] = (R[part] @ p.T).argmax(axis=1)
        rows, columns = np.nonzero(imputed >= 0)
        return CooEntries(rows, columns, imputed[rows, columns])

    def sample(self, params: Array, component: int, n: int, rng: np.random.Generator) -> Array:
        codes = np.full((n, len(self.sizes)), -1)
        for k, p in self._by_column(np.exp(self.pooled + params[:, component])):
            codes[:, k] = rng.choice(len(p), n, p=p)
        return codes

    def contributions(self, params: Array, data: OneHot, D: Array) -> Matrix:
        out = np.zeros(data.codes.shape)
        out[data.codes >= 0] = data.matrix.sampled_product(D, params)
        return DenseMatrix(out)

    def kmeans_features(self, data: OneHot) -> KMeansFeatures:
        return KMeansFeatures(data.matrix, np.ones(len(data.codes)), np.ones(len(self.pooled)))

    def adopt(self, other: Any, params: Array) -> Array | None:
        if not isinstance(other, CategoricalFamily) or not np.array_equal(other.sizes, self.sizes):
            return None
        return self._theta(other._log_table(params) - self.pooled[:, None]).ravel()

    def parameters(self, theta: Array, params: Array) -> Array:
        return self._log_table(self.logits(theta)).T.ravel()

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        return self, (parameters.reshape(self.n_components, -1) - self.pooled).T.ravel()

    def gradients(
        self, params: Array, rows: Array, data: OneHot, R: Array, mixing: Array | None
    ) -> LazyMatrix:
        p, X = np.ascontiguousarray(self.mean(params)), data.matrix.unwrap()
        if data.has_missing:
            X = X + sparse.csr_array(rows < 0) @ self._membership() * np.nan
        scale = np.ones(1) if mixing is None else whitening(mixing[:, None] * p)
        row_total = np.full(1, float(self.sizes.any()))
        return SparseMinusRankOne(SparseMatrix.of(X), R, row_total, p, scale)

    def information(self, params: Array, mixing: Array) -> Array:
        p = self.mean(params)
        return (mixing[:, None] * p * (1 - p)).ravel()

    def _membership(self) -> sparse.csr_array:
        """Indicators of shape (n_features, n_categories)."""
        n = self.sizes.sum()
        entries = np.ones(n), np.arange(n), indptr_from_lengths(self.sizes)
        return sparse.csr_array(entries, shape=(len(self.sizes), len(self.pooled)))

    def cross_log_prob(self, params: Array, outer: Array, inner: Array) -> Array:
        logs = self._log_table(params)
        return np.asarray(self._membership() @ (np.exp(logs[:, outer]) * logs[:, inner]))

    def cross_gradient(
        self, params: Array, outer: Array, inner: Array, weights: Array
    ) -> tuple[Array, Array]:
        logs = self._log_table(params)
        weighted = (self._membership().T @ weights) * np.exp(logs[:, outer])
        return (
            self._through_normalization(logs[:, outer], weighted * logs[:, inner]),
            self._through_normalization(logs[:, inner], weighted),
        )
