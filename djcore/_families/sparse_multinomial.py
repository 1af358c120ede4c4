"""A multinomial for many components: each departs from the pooled density in few of the words."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from .._kernels import Array, passes, sparse_pattern
from .._lazy import special
from .._limits import check_memory
from .._linalg import (
    ColumnGroups,
    Matrix,
    SparseMatrix,
    SparseWeights,
    SparsityPattern,
    as_sparse,
    fixed_slices,
)
from .base import Regularization, Regularizer, Statistics
from .multinomial import MultinomialFamily
from .table import MIN_PSEUDO_COUNT, TableRows

# `equal_normalizers` takes up to this many steps, each this fraction of Newton's for one
# multiplier. It takes none once the log-normalisers are this near to 0.
_N_STEPS, _STEP_FRACTION, _LOG_NORM_TOL = 3, 0.7, 0.01
_WEIGHTS_AT_A_TIME = 1 << 20


class SparseParams:
    """As `TableParams`. The whole table is made only for what has a number for every pair."""

    def __init__(self, family: "SparseMultinomialFamily", theta: Array) -> None:
        self._family, self.weights = family, SparseWeights(family.pattern, theta)
        pooled = passes.exp(family.pooled.astype(np.float64))
        self.log_norm = np.log(pooled.sum() + self.excess().output_sums(pooled))

    def excess(self) -> SparseWeights:
        """exp(theta) - 1, which is as sparse as theta."""
        return self.weights.with_values(passes.expm1(self.weights.values))

    @cached_property
    def means(self) -> Array:
        """Of theta over the components: (n_groups,)."""
        n_components = self.weights.shape[1]
        return self.weights.feature_sums(np.ones(n_components)) / n_components

    @cached_property
    def table(self) -> passes.Table:
        n_groups, n_components = self.weights.shape
        check_memory(
            24 * n_groups * n_components,
            f"A number for each of {n_groups:,} columns in each of {n_components:,} components",
            "The model holds only some of them; top_features and explain need no more",
        )
        return self._family.table(self.weights.rows(slice(None)).astype(np.float64))


class SparseMultinomialFamily(MultinomialFamily):
    """theta has only the entries of `pattern` (n_groups, n_components); the others are zero."""

    def __init__(
        self, groups: ColumnGroups, pooled: Array, pattern: SparsityPattern, dtype: Any
    ) -> None:
        super().__init__(groups, pooled, pattern.n_outputs, dtype)
        self.pattern, self.size, self.n_shared = pattern, pattern.size, 0
        #: In a compact model, every weight is a whole multiple of this.
        self.step: float | None = None

    @property
    def n_free(self) -> int:
        return self.size

    def unpack(self, theta: Array) -> Any:
        return SparseParams(self, theta)

    def _observed(self, params: Any, data: TableRows) -> Array:
        assert data.missing_mask is not None
        (rows, columns), n_samples = data.missing_mask.entries(), len(data.row_total)
        order = np.argsort(rows, kind="stable")
        groups, shape = self.groups.group_of[columns[order]], (n_samples, len(self.pooled))
        indptr = np.searchsorted(rows[order], np.arange(n_samples + 1)).astype(np.int64)
        missing = SparseMatrix(indptr, groups, np.exp(self.column_pooled()[groups]), shape)
        lost = np.repeat(missing.row_sums()[:, None], self.n_components, axis=1)
        params.excess().add_scores(missing, lost)
        return np.maximum(1 - lost * np.exp(-params.log_norm), 1e-14)

    def _mixed(self, params: Any, R: Array, rows: Array, columns: Array) -> Array:
        groups, scaled = self.groups.group_of[columns], R * np.exp(-params.log_norm)
        out = np.exp(self.column_pooled())[groups]
        for part in fixed_slices(len(rows), _WEIGHTS_AT_A_TIME // self.n_components):
            ratios = np.exp(params.weights.rows(groups[part]))
            out[part] *= np.einsum("el,el->e", scaled[rows[part]], ratios)
        return out

    def _by_output(self, by_group: Array, by_output: Array) -> Array:
        return self.pattern.expand(by_group.astype(self.dtype), by_output.astype(self.dtype))

    def _expected(self, params: Any, totals: Array) -> Array:
        """The expected counts at the stored pairs, given each component's total."""
        scale = self._by_output(np.exp(self.pooled), totals * np.exp(-params.log_norm))
        return scale * passes.exp(params.weights.values)

    def statistics(self, params: Any, data: TableRows, R: Array) -> Statistics:
        """The rows must be complete."""
        totals = passes.column_sums(R, data.row_total.astype(R.dtype, copy=False))
        return self.pattern.transposed_product(data.matrix, R), totals

    def gradient(
        self, params: Any, stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        (counts, totals), weights, n_words = stats, params.weights, len(self.groups.group_of)
        prior, ones = reg.g * max(reg.alpha, MIN_PSEUDO_COUNT), np.ones(self.n_components)
        factors = self.penalty_factor.astype(np.float64)
        # The penalty is on theta less its mean over the components, and less `shift`.
        means, shift = (
            weights.feature_sums(ones) / len(ones),
            params.log_norm - params.log_norm.mean(),
        )
        sums = weights.output_sums(factors) - factors @ means
        weighted = self._by_output(factors, ones) * weights.values
        squares = np.einsum("i,i->", weighted, weights.values, dtype=np.float64)
        squares += factors.sum() * shift @ shift - 2 * shift @ sums - len(ones) * factors @ means**2
        weighted -= self._by_output(factors * means, ones) + self._by_output(factors, shift)
        totals = totals + prior * n_words - reg.ridge * (sums - factors.sum() * shift)
        out[:] = self._expected(params, totals) - counts + reg.ridge * weighted
        out -= self._by_output(prior * self.group_sizes, ones)
        log_sum = weights.output_sums(self.group_sizes).sum() - n_words * params.log_norm.sum()
        return Regularization(-prior * log_sum, reg.ridge * squares / 2)

    def hessian_diag(
        self, params: Any, data: TableRows, H: Array, resp: Array, reg: Regularizer
    ) -> Array:
        totals = passes.column_sums(resp + 0.01 * H, data.row_total.astype(H.dtype))
        squares = data.matrix.with_values(data.matrix.values**2)
        out = self.pattern.transposed_product(squares, H)
        out += self._expected(params, totals + reg.prior * len(self.groups.group_of))
        return out + self._by_output(reg.ridge * self.penalty_factor, np.ones(self.n_components))

    def shared_hessian_diag(
        self, params: Any, data: TableRows, resp: Array, reg: Regularizer
    ) -> Array:
        return np.zeros(0, resp.dtype)

    def maximize(self, stats: Statistics, alpha: float) -> Array:
        """The pairs that are not stored share what is left, in the pooled density's proportions."""
        (counts, totals), alpha = stats, max(alpha, MIN_PSEUDO_COUNT)
        ones, pooled = np.ones(self.n_components), np.exp(self.pooled.astype(np.float64))
        stored = SparseWeights(self.pattern, np.ones_like(counts))
        n_left = len(self.groups.group_of) - stored.output_sums(self.group_sizes)
        counts_left = totals - stored.with_values(counts).output_sums(np.ones(len(pooled)))
        # Under the true classes no count is left, but for rounding.
        counts_left = np.where(counts_left > 1e-4 * totals, counts_left, 0) + alpha * n_left
        pooled_left = np.maximum(pooled.sum() - stored.output_sums(pooled), pooled.min())
        factors = np.where(n_left > 0, counts_left / pooled_left, totals + alpha)
        theta = passes.log(counts + self._by_output(alpha * self.group_sizes, ones))
        return theta - passes.log(self._by_output(pooled, factors))

    def adopt(self, other: Any, params: Any) -> Array | None:
        """Its departures from the pooled density, at the pairs that both store."""
        if type(other) is not type(self) or len(other.groups.group_of) != len(self.groups.group_of):
            return None
        groups = other.groups.group_of[self.groups.representatives]
        outputs = np.arange(self.n_components)
        return params.weights.at(
            self.pattern.expand(groups, np.ones_like(outputs)),
            self.pattern.expand(np.ones_like(groups), outputs),
        )

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        dense: Any = MultinomialFamily(self.groups, self.pooled, self.n_components, self.dtype)
        dense.lengths = self.lengths
        return dense.with_parameters(parameters)

    def _component_theta(self, params: Any, component: int) -> Array:
        return params.weights.column(component)

    def _sampled_weights(self, params: Any, data: TableRows, D: Array) -> Array:
        X = as_sparse(data.matrix)
        shifts = (D @ params.log_norm).repeat(np.diff(X.indptr))
        return params.weights.sampled_product(X, D) - shifts

    def speaks_for(self, params: Any, data: TableRows, components: Array) -> Array:
        X = as_sparse(data.matrix)
        weights = params.weights.at(X.indices, components.repeat(np.diff(X.indptr)))
        return weights > params.means[X.indices]

    def prepare(self, rows: Matrix) -> TableRows:
        return super().prepare(as_sparse(rows))

    def salience(self, params: Any) -> SparseWeights:
        """At the stored pairs: a column's share of the divergence from the average component."""
        n_components, pooled = self.n_components, np.exp(self.column_pooled())
        scale = np.exp(-params.log_norm)
        average = pooled * (scale.sum() + params.excess().feature_sums(scale)) / n_components
        mean = self._by_output(pooled, scale) * np.exp(params.weights.values)
        averages = self._by_output(average, np.ones(n_components))
        return params.weights.with_values(np.sign(mean - averages) * special.kl_div(mean, averages))


def equal_normalizers(weights: SparseWeights, counts: Array, totals: Array) -> Array:
    """Log probabilities q (n_features,) that nearly normalise each column of q + weights.

    Adding one vector to every class changes no decision, so the words' likelihood chooses it:
    exp(q) = counts / (exp(weights) @ multipliers), with a Lagrange multiplier for each class. They
    start from the classes' `totals` of words.
    """
    ratios, q = passes.exp(weights.values), counts / counts.sum()
    counts, multipliers = q.copy(), np.maximum(totals / totals.sum(), 1e-12)
    for step in range(_N_STEPS + 1):
        arguments = sparse_pattern.normalizer_sums, ratios, counts, multipliers, q
        norms, squares = weights.pattern.total(*arguments, shape=(2, len(totals)))
        if step == _N_STEPS or not weights.values.size or abs(norms - 1).max() < _LOG_NORM_TOL:
            break
        change = _STEP_FRACTION * np.log(norms) / np.maximum(multipliers * squares / norms, 1e-3)
        multipliers *= np.exp(change.clip(-1, 1))
        multipliers /= multipliers.sum()
    return passes.log(q / q.sum())
