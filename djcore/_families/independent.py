"""Shared by the families whose columns are independent, each with one natural parameter."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from .._data import CooEntries
from .._kernels import Array, passes
from .._linalg import LazyMatrix, Matrix, SparseMinusRankOne, as_sparse
from .base import KMeansFeatures, Regularizer, Statistics, SupportsBound, no_entries, whitening
from .table import TableFamily, TableParams, TableRows, product_at


class Independent(TableFamily, SupportsBound):
    """A column's log probability is `x * eta - partition(eta)`, less a term of x alone."""

    #: The rows that the prior adds, for each unit of alpha.
    prior_rows: ClassVar[int]

    @property
    def n_free(self) -> int:
        return len(self.groups.group_of) * self.n_components

    @abstractmethod
    def partition(self, eta: Array) -> Array:
        """The log-partition function, elementwise."""

    @abstractmethod
    def moments(self, eta: Array) -> tuple[Array, Array]:
        """The mean and the variance."""

    def _log_norm_by_column(self, params: TableParams) -> Array:
        """The part in `log_norm` of any one column of each group."""
        pooled = self.partition(self.column_pooled()).astype(params.table.theta.dtype)
        return self.partition(self.natural(params)) - pooled[:, None]

    def log_prob(self, params: TableParams, data: TableRows, out: Array, add: bool) -> None:
        if data.missing_mask is None:
            super().log_prob(params, data, out, add)
            return
        per_column = self.groups.expand(-self._log_norm_by_column(params))
        offsets = data.missing_mask.product(per_column, observed=True)
        np.add(out, offsets, out=out) if add else np.copyto(out, offsets)
        params.weights.add_scores(data.matrix, out)

    def log_pooled(self, data: TableRows) -> Array:
        pooled = self.column_pooled()[:, None]
        per_column = self.partition(pooled)
        if data.missing_mask is None:
            log_norm = self.groups.group_sizes @ per_column
        else:
            per_column = self.groups.expand(per_column)
            log_norm = data.missing_mask.product(per_column, observed=True)
        return (data.matrix.product(pooled) - log_norm)[:, 0]

    def _weight_sum(self, data: TableRows, R: Array) -> Array:
        """The sum of R for each component, and for each column too if values are missing."""
        if data.missing_mask is None:
            return passes.column_sums(R, np.ones(len(R), R.dtype))
        return data.missing_mask.transposed_product(R, observed=True)

    def statistics(self, params: TableParams, data: TableRows, R: Array) -> Statistics:
        return data.matrix.transposed_product(R), self._weight_sum(data, R)

    def by_component(self, params: TableParams, stats: Statistics) -> Statistics:
        """Statistics with the same gradient, whose weight sums are (n_components,)."""
        counts, weight_sum = stats
        if weight_sum.ndim == 1:
            return stats
        mean = self.moments(self.natural(params))[0]
        return counts - weight_sum * mean, np.zeros(self.n_components)

    def _generative_hessian(
        self, variance: Array, data: TableRows, resp: Array, reg: Regularizer
    ) -> Array:
        total = self._weight_sum(data, resp).astype(resp.dtype).clip(0)
        return self.group_sizes[:, None] * variance * (total + self.prior_rows * reg.prior)

    def hessian_diag(
        self, params: TableParams, data: TableRows, H: Array, resp: Array, reg: Regularizer
    ) -> Array:
        mean, variance = self.moments(self.natural(params))
        counts, total = self.statistics(params, data, H)
        mean = mean * self.group_sizes[:, None]
        squares = self.squares(data, H)
        scatter = squares - 2 * mean * counts + mean**2 * total.astype(H.dtype)
        # A little of H keeps the estimate positive for a column that no row has.
        generative = self._generative_hessian(variance, data, resp + 0.01 * H, reg)
        return (scatter.clip(0) + generative + reg.ridge * self.penalty_factor[:, None]).ravel()

    def shared_hessian_diag(
        self, params: TableParams, data: TableRows, resp: Array, reg: Regularizer
    ) -> Array:
        variance = self.moments(self.natural(params))[1]
        return self._generative_hessian(variance, data, resp, reg).sum(axis=1)

    def mean(self, params: TableParams) -> Array:
        return self.groups.expand(self.moments(self.natural(params))[0]).T

    def expect(self, params: TableParams, data: TableRows, R: Array) -> CooEntries:
        if data.missing_mask is None:
            return no_entries()
        rows, columns = data.missing_mask.entries()
        return CooEntries(rows, columns, product_at(R, self.mean(params).T, rows, columns))

    def contributions(self, params: TableParams, data: TableRows, D: Array) -> Matrix:
        X = data.original
        assert X is not None
        values = X.values * self.sampled_product(data, D, params.table.theta)
        log_norm = self.sampled_product(data, D, self._log_norm_by_column(params))
        if values.ndim == 1:
            # In a sparse row a stored zero or missing value contributes 0, as absent ones do.
            log_norm *= X.values != 0
        elif data.missing_mask is not None:
            log_norm[data.missing_mask.entries()] = 0
        return X.with_values(values - log_norm)

    def kmeans_features(self, data: TableRows) -> KMeansFeatures:
        row_scale = np.ones(len(data.row_total))
        return KMeansFeatures(data.matrix, row_scale, 1 / self.groups.group_sizes)

    def gradients(
        self, params: TableParams, rows: Matrix, data: TableRows, R: Array, mixing: Array | None
    ) -> LazyMatrix:
        mean = np.ascontiguousarray(self.mean(params))
        scale: Array = np.ones(1)
        if mixing is not None:
            scale = whitening(self.information(params, mixing)).reshape(mean.shape)
        return SparseMinusRankOne(as_sparse(rows), R, np.ones(1), mean, scale)

    def information(self, params: TableParams, mixing: Array) -> Array:
        return self.groups.expand(self.moments(self.natural(params))[1] * mixing).T.ravel()

    def cross_log_prob(self, params: TableParams, outer: Array, inner: Array) -> Array:
        eta = self.natural(params)
        return self.moments(eta)[0][:, outer] * eta[:, inner] - self.partition(eta)[:, inner]

    def cross_gradient(
        self, params: TableParams, outer: Array, inner: Array, weights: Array
    ) -> tuple[Array, Array]:
        eta = self.natural(params)
        mean, variance = self.moments(eta)
        in_outer = weights * variance[:, outer] * eta[:, inner]
        return in_outer, weights * (mean[:, outer] - mean[:, inner])
