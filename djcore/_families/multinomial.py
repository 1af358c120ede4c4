"""Word counts: the mixture of unigrams."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .. import _linalg as linalg
from .._data import CooEntries
from .._kernels import Array, dense_ops, passes
from .._linalg import LazyMatrix, Matrix, as_sparse
from .base import KMeansFeatures, Regularization, Regularizer, Statistics, no_entries, whitening
from .table import MIN_PSEUDO_COUNT, TableFamily, TableParams, TableRows, log_factorial, product_at


class MultinomialFamily(TableFamily):
    """p(x | n) = n! prod p^x / x!, where n is the row's total.

    theta is (n_groups, n_components). A group's columns divide softmax(pooled + theta) equally.
    """

    link = dense_ops.LINK_EXP
    #: Typical totals of a row, for `sample` and the information.
    lengths: Array

    @property
    def n_free(self) -> int:
        return (len(self.groups.group_of) - 1) * self.n_components

    def row_total(self, X: Matrix) -> Array:
        return X.row_sums()

    def _probabilities(self, params: TableParams) -> Array:
        return self.groups.expand(np.exp(self.natural(params) - params.log_norm))

    def _observed(self, params: TableParams, data: TableRows) -> Array:
        """The probability of each row's observed columns, in each component."""
        assert data.missing_mask is not None
        observed = data.missing_mask.product(self._probabilities(params), observed=True)
        return np.maximum(observed, 1e-14)

    def log_prob(self, params: TableParams, data: TableRows, out: Array, add: bool) -> None:
        super().log_prob(params, data, out, add)
        if data.missing_mask is not None:
            out -= data.row_total[:, None] * passes.log(self._observed(params, data))

    def statistics(self, params: TableParams, data: TableRows, R: Array) -> Statistics:
        if data.missing_mask is None:
            return super().statistics(params, data, R)
        # Add the expected counts of the missing entries.
        lengths = R * data.row_total[:, None] / self._observed(params, data)
        hidden = data.missing_mask.transposed_product(lengths) * self._probabilities(params)
        counts = data.matrix.transposed_product(R) + hidden
        return counts, counts.sum(axis=0)

    def log_pooled(self, data: TableRows) -> Array:
        assert data.original is not None
        factorials = data.original.row_sums_of(log_factorial)
        orderings = log_factorial(data.row_total) - factorials
        return orderings + data.matrix.product(self.column_pooled()[:, None])[:, 0]

    def gradient(
        self, params: TableParams, stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        counts, weight_sum = stats
        n_words = len(self.groups.group_of)
        prior = reg.g * max(reg.alpha, MIN_PSEUDO_COUNT)
        # The prior and the penalty are on normalised parameters, so both depend on log_norm.
        log_sums = params.sums[0] - n_words * params.log_norm
        penalized = params.sums[1] - self.penalty_factor.sum(dtype=np.float64) * params.log_norm
        weight_sum = weight_sum + prior * n_words - reg.ridge * (penalized - penalized.mean())
        squares = params.table.gradient(counts, weight_sum, reg.ridge, prior, out, params.log_norm)
        return Regularization(-prior * log_sums.sum(), reg.ridge * squares / 2)

    def hessian_diag(
        self, params: TableParams, data: TableRows, H: Array, resp: Array, reg: Regularizer
    ) -> Array:
        # A little of H keeps the estimate positive for a word that no row has.
        words = passes.column_sums(resp + 0.01 * H, data.row_total.astype(H.dtype))
        words += reg.prior * len(self.groups.group_of)
        squares = self.squares(data, -H)
        # The gradient's kernel computes words * probability + penalty_factor / C - squares.
        table = replace(params.table, group_sizes=params.table.penalty_factor)
        out = np.empty_like(squares)
        table.gradient(squares, words, 0, -reg.ridge, out, params.log_norm)
        return out.ravel()

    def shared_hessian_diag(
        self, params: TableParams, data: TableRows, resp: Array, reg: Regularizer
    ) -> Array:
        words = passes.column_sums(resp, data.row_total.astype(resp.dtype))
        words += reg.prior * len(self.groups.group_of)
        logs = params.table.theta + params.table.pooled[:, None]
        logs -= params.log_norm.astype(logs.dtype)
        return passes.exp(logs) @ words.astype(logs.dtype)

    def maximize(self, stats: Statistics, alpha: float) -> Array:
        counts, weight_sum = stats
        alpha = max(alpha, MIN_PSEUDO_COUNT)
        theta = passes.log(counts + alpha * self.group_sizes[:, None])
        theta -= self.pooled[:, None]
        theta -= np.log(weight_sum + alpha * len(self.groups.group_of)).astype(theta.dtype)
        return theta.ravel()

    def mean(self, params: TableParams) -> Array:
        return self._probabilities(params).T

    def expect(self, params: TableParams, data: TableRows, R: Array) -> CooEntries:
        if data.missing_mask is None:
            return no_entries()
        rows, columns = data.missing_mask.entries()
        lengths = R * data.row_total[:, None] / self._observed(params, data)
        return CooEntries(rows, columns, self._mixed(params, lengths, rows, columns))

    def _mixed(self, params: TableParams, R: Array, rows: Array, columns: Array) -> Array:
        """`(R @ mean)[rows, columns]`."""
        return product_at(R, self._probabilities(params), rows, columns)

    def _component_theta(self, params: TableParams, component: int) -> Array:
        return params.table.theta[:, component]

    def component_mean(self, params: TableParams, component: int) -> Array:
        """One row of `mean`."""
        theta = self._component_theta(params, component)
        return self.groups.expand(np.exp(self.column_pooled() + theta - params.log_norm[component]))

    def _sampled_weights(self, params: TableParams, data: TableRows, D: Array) -> Array:
        return self.sampled_product(data, D, params.table.theta - params.log_norm)

    def speaks_for(self, params: TableParams, data: TableRows, components: Array) -> Array:
        """Whether each entry of `data.original` weighs more in its row's component (n_samples,)
        than in the mean component."""
        D = (components[:, None] == np.arange(self.n_components)) - 1 / self.n_components
        return self._sampled_weights(params, data, D) > 0

    def sample(
        self, params: TableParams, component: int, n: int, rng: np.random.Generator
    ) -> Array:
        p = self.component_mean(params, component)
        return rng.multinomial(rng.choice(self.lengths, n), p / p.sum()).astype(np.float64)

    def contributions(self, params: TableParams, data: TableRows, D: Array) -> Matrix:
        X = data.original
        assert X is not None
        per_entry = self._sampled_weights(params, data, D)
        if data.missing_mask is not None:
            by_row = (D * np.log(self._observed(params, data))).sum(axis=1, keepdims=True)
            per_entry -= X.sampled_product(by_row, np.ones((X.shape[1], 1)))
        return X.with_values(X.values * per_entry)

    def kmeans_features(self, data: TableRows) -> KMeansFeatures:
        weight = 1 / self.groups.group_sizes
        squares = data.matrix.product(weight[:, None], squared=True)[:, 0]
        return KMeansFeatures(data.matrix, 1 / np.sqrt(np.where(squares > 0, squares, 1)), weight)

    def _expected_total(self, mixing: Array) -> Array:
        """The expected number of words in a row from each component: (n_components, 1)."""
        return mixing[:, None] * max(self.lengths.mean(), 1)

    def gradients(
        self, params: TableParams, rows: Matrix, data: TableRows, R: Array, mixing: Array | None
    ) -> LazyMatrix:
        p, row_total = np.ascontiguousarray(self.mean(params)), data.row_total[:, None]
        if data.missing_mask is not None:
            row_total = row_total / self._observed(params, data)
        # On scores, which sum to zero, diag(1 / p) acts as the inverse of diag(p) - p p'.
        scale = np.ones(1) if mixing is None else whitening(self._expected_total(mixing) * p)
        return linalg.SparseMinusRankOne(as_sparse(rows), R, row_total, p, scale)

    def information(self, params: TableParams, mixing: Array) -> Array:
        p = self.mean(params)
        return (self._expected_total(mixing) * p * (1 - p)).ravel()
