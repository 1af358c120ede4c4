"""Gaussians with a covariance matrix: one for each component, one for all, or a fixed one."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Array, marginals, parallel_map, slices, split
from .._linalg import DenseMatrix, LazyMatrix, Matrix
from .base import Regularization, Regularizer, Statistics
from .gaussian import (
    FLOOR,
    MIN_EXCESS,
    MIN_FITTED_EXCESS,
    MIN_PSEUDO_ROWS,
    GaussianFamily,
    StandardizedRows,
    Standardizer,
    as_array,
)

# Keeps the whitening from stretching the penalty much, where columns are almost dependent.
_WHITENING_RIDGE = 0.02
# The products of columns are made for this many numbers at a time, which stay in the cache.
_BLOCK_SIZE = 1 << 16
# Making them takes as long as a pass for each component, at this many columns to a component.
_MAX_COLUMNS_PER_COMPONENT = 4
# Up to this many columns they are the quicker way to take missing values, for any components.
_MAX_COLUMNS_WITH_MISSING = 64
# Each chunk of rows has its own sums, as large as the precision matrices.
_MAX_CHUNKS = 8


class CorrelatedParams(NamedTuple):
    #: precision @ mean, and the mean: (n_components, n_features).
    linear: Array
    mean: Array
    #: (n_matrices, n_features, n_features), with one matrix if it is shared.
    precision: Array
    covariance: Array
    log_det: Array
    #: U, and I - FLOOR * precision, which carries a gradient back through the floor.
    factor: Array
    floor_jacobian: Array


class _Imputed(NamedTuple):
    """Rows given one component."""

    component: int
    #: z - mean, with the conditional mean where z is missing.
    residual: Array
    #: The log determinant of the observed columns' covariance.
    log_det: Array
    #: For each batch of patterns, each set's conditional covariance.
    covariances: list[Array]


def _power(matrix: Array, exponent: float, min_eigenvalue: float = 0) -> Array:
    """A matrix power of symmetric matrices."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, min_eigenvalue)[..., None, :] ** exponent) @ _t(vectors)


def _diag(matrices: Array) -> Array:
    """A writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


def _t(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


class CorrelatedFamily(GaussianFamily[StandardizedRows, CorrelatedParams]):
    """z ~ N(mean, covariance), with covariance = FLOOR I + inverse(W U U' W).

    W whitens the pooled data. theta holds b, where precision @ mean = W b; then the lower
    triangles of the matrices U, with the logs of their diagonals.
    """

    #: The prior, which only `fit` sets: its covariance, and its relative weight on the means.
    pooled_covariance: Array
    mean_prior: float

    def __init__(
        self,
        scaler: Standardizer,
        n_components: int,
        shared: bool,
        whitener: Array,
        inv_whitener: Array,
        fixed: Array | None,
    ) -> None:
        super().__init__(scaler, n_components)
        self.shared, self.fixed = shared, fixed
        self.whitener, self.inv_whitener = whitener, inv_whitener
        self.n_learned = 0 if fixed is not None else 1 if shared else n_components
        self._lower = np.tril_indices(self.n_features)
        self.size = n_components * self.n_features + self.n_learned * len(self._lower[0])
        self.n_shared = 0 if shared else self.size // n_components

    @classmethod
    def fit(
        cls,
        scaler: Standardizer,
        scatter: Array,
        weight_sum: float,
        n_components: int,
        shared: bool,
        fixed: Array | None,
    ) -> Self:
        """From the weighted sum of z z' over the rows. `fixed` is in the units of the data."""
        eye, pooled = np.eye(len(scatter)), scatter / weight_sum
        np.fill_diagonal(pooled, 1)
        # With few rows per column the pooled matrix is too noisy for a prior, so it is shrunk.
        # So is the prior on the means, which would inflate the variance between the classes.
        ratio = min(len(scatter) / weight_sum, 1)
        shrinkage = max(1.25 * ratio - 0.25, 0)
        pooled = _power(pooled + shrinkage * (eye - pooled), 1, ratio**2)
        covariance = pooled + _WHITENING_RIDGE * eye
        if fixed is not None:
            covariance = fixed = fixed / np.outer(scaler.scale, scaler.scale)
        whitener, inv_whitener = _power(covariance, -0.5), _power(covariance, 0.5)
        family = cls(scaler, n_components, shared, whitener, inv_whitener, fixed)
        family.pooled_covariance, family.mean_prior = pooled, 1 - 0.99 * shrinkage
        return family

    def _pack(self, linear: Array, matrices: Array) -> Array:
        """A table with a column for each component; a shared matrix comes after it."""
        triangles = self._triangles(matrices[: self.n_learned])
        return np.concatenate([linear.T.ravel(), triangles.T.ravel()])

    def _broadcast(self, matrices: Array) -> Array:
        return np.broadcast_to(matrices, (self.n_components, *matrices.shape[1:]))

    def prepare(self, rows: Matrix) -> StandardizedRows:
        return self.scaler.apply(as_array(rows))

    def unpack(self, theta: Array) -> CorrelatedParams:
        eye = np.eye(self.n_features)
        b, triangles = np.split(theta, [self.n_components * self.n_features])
        linear = b.reshape(self.n_features, self.n_components).T @ self.whitener
        if self.fixed is None:
            U = np.zeros((self.n_learned, self.n_features, self.n_features))
            U[:, self._lower[0], self._lower[1]] = triangles.reshape(-1, len(U)).T
            _diag(U)[:] = np.exp(_diag(U).clip(-100, 100))
            root = self.inv_whitener @ _t(np.linalg.inv(U))
            covariance = root @ _t(root) + FLOOR * eye
        else:
            U, covariance = eye[None], self.fixed[None]
        lower = np.linalg.cholesky(covariance)
        inverse = np.linalg.inv(lower)
        precision = _t(inverse) @ inverse
        log_det = 2 * np.log(_diag(lower), order="F").sum(axis=1)
        mean = np.einsum("lij,lj->li", self._broadcast(covariance), linear)
        jacobian = eye - FLOOR * precision
        return CorrelatedParams(linear, mean, precision, covariance, log_det, U, jacobian)

    def _theta(
        self, mean: Array, covariance: Array, min_excess: float = MIN_FITTED_EXCESS
    ) -> Array:
        """theta for means and covariances in standardised units."""
        factors = np.zeros((0, self.n_features, self.n_features))
        if self.fixed is None:
            unfloored = covariance - FLOOR * np.eye(self.n_features)
            covariance = _power(unfloored, 1, min_excess) + FLOOR * np.eye(self.n_features)
            # The QR of a square root gives the Cholesky factor without squaring the condition.
            root = _power(unfloored, -0.5, min_excess) @ self.inv_whitener
            factors = _t(np.asarray(np.linalg.qr(root, mode="r")))
            factors = factors * np.sign(_diag(factors)[:, None])
            _diag(factors)[:] = np.log(_diag(factors))
        else:
            covariance = self.fixed[None]
        linear = np.einsum("lij,lj->li", self._broadcast(np.linalg.inv(covariance)), mean)
        return self._pack(linear @ self.inv_whitener, factors)

    def _impute(
        self, params: CorrelatedParams, data: StandardizedRows, components: Any = None
    ) -> Iterator[_Imputed]:
        """Each set of missing columns is factorised once for each covariance matrix."""
        covariances: list[Array] = []
        current, log_det = -1, np.zeros(0)
        for k in range(self.n_components) if components is None else components:
            matrix = 0 if self.shared else k
            precision = params.precision[matrix]
            if matrix != current:
                current, covariances = matrix, []
                log_det = np.full(len(data.z), params.log_det[matrix])
                for rows, patterns, index in data.patterns:
                    blocks = precision[patterns[:, :, None], patterns[:, None, :]]
                    covariances.append(np.linalg.inv(blocks))
                    log_det[rows] += np.linalg.slogdet(blocks)[1][index]
            residual = data.z - params.mean[k]
            if data.observed is not None:
                residual *= data.observed
                for (rows, patterns, index), cov in zip(data.patterns, covariances, strict=True):
                    missing = patterns[index]
                    coupling = np.take_along_axis(residual[rows] @ precision, missing, axis=1)
                    shift = np.einsum("rij,rj->ri", cov[index], coupling)
                    residual[rows[:, None], missing] = -shift
            yield _Imputed(k, residual, log_det, covariances)

    def _takes_products(self, data: StandardizedRows) -> bool:
        """Whether one matrix product over the rows' `_products` serves all the components."""
        limit = _MAX_COLUMNS_PER_COMPONENT * self.n_components
        limit = max(limit, _MAX_COLUMNS_WITH_MISSING * data.has_missing)
        return not self.shared and 0 < self.n_features <= limit

    def _chunks(self, n_samples: int) -> list[slice]:
        row_ns = 0.04 * self.n_features**2 * (self.n_components + 20)
        return split(n_samples, row_ns, _MAX_CHUNKS)

    def _missing_blocks(
        self, params: CorrelatedParams, data: StandardizedRows
    ) -> list[marginals.MissingBlocks]:
        """For the incomplete rows, in batches that share none."""
        if not data.has_missing:
            return []
        precision = np.ascontiguousarray(params.precision.transpose(1, 2, 0))
        linear = np.ascontiguousarray(params.linear.T)
        batches = ([np.ascontiguousarray(a, np.int64) for a in batch] for batch in data.patterns)
        return [
            marginals.MissingBlocks(data.z, rows, patterns, index, precision, linear)
            for rows, patterns, index in batches
        ]

    def _products(self, z: Array) -> Iterator[tuple[slice, Array]]:
        """For each block of rows, the lower triangle of z z', then z, then 1: a row each."""
        n, n_pairs = self.n_features, len(self._lower[0])
        step = max(_BLOCK_SIZE // (n_pairs + n + 1), 256)
        for rows in slices([*range(0, len(z), step), len(z)]):
            out = np.empty((n_pairs + n + 1, rows.stop - rows.start))
            columns = out[n_pairs:-1]
            columns[:], out[-1] = z[rows].T, 1
            for i in range(n):
                np.multiply(columns[: i + 1], columns[i], out=out[i * (i + 1) // 2 :][: i + 1])
            yield rows, out

    def _score_by_products(
        self, params: CorrelatedParams, data: StandardizedRows, out: Array, add: bool
    ) -> None:
        offsets = np.einsum("lj,lj->l", params.linear, params.mean) + params.log_det
        quadratic = self._triangles(params.precision * (np.eye(self.n_features) / 2 - 1))
        coefficients = np.column_stack([quadratic, params.linear, -offsets / 2]).T

        def score(chunk: slice) -> None:
            for rows, products in self._products(data.z[chunk]):
                # BLAS would round a lone row otherwise than one among many.
                n_rows = products.shape[1]
                scores = (products if n_rows > 1 else products.repeat(2, 1)).T @ coefficients
                out[chunk][rows] = scores[:n_rows] + out[chunk][rows] if add else scores[:n_rows]

        parallel_map(score, self._chunks(len(out)))
        parallel_map(lambda blocks: blocks.add_scores(out), self._missing_blocks(params, data))

    def _sum_by_products(
        self, params: CorrelatedParams, data: StandardizedRows, R: Array
    ) -> tuple[Array, Array]:
        R, (i, j), n = np.ascontiguousarray(R, np.float64), self._lower, self.n_features

        def zero_filled_sums(chunk: slice) -> Array:
            parts = (block @ R[chunk][rows] for rows, block in self._products(data.z[chunk]))
            return reduce(np.add, parts)

        def missing_sums(batches: list[marginals.MissingBlocks]) -> Array:
            first, half = np.zeros((n, self.n_components)), np.zeros((n, n, self.n_components))
            for blocks in batches:
                blocks.add_sums(R, first, half)
            return np.vstack([half[i, j] + half[j, i], first, np.zeros(self.n_components)])

        batches = self._missing_blocks(params, data)
        groups = [batches[k::_MAX_CHUNKS] for k in range(min(len(batches), _MAX_CHUNKS))]
        parts = parallel_map(zero_filled_sums, self._chunks(len(R)))
        sums = np.zeros((len(i) + n + 1, self.n_components))
        for part in (*parts, *parallel_map(missing_sums, groups)):
            sums += part
        second = np.empty_like(params.precision)
        second[:, i, j] = second[:, j, i] = sums[: len(i)].T
        return sums[len(i) : -1].T, second

    def log_prob(
        self, params: CorrelatedParams, data: StandardizedRows, out: Array, add: bool
    ) -> None:
        if self.shared and data.observed is None:
            common = np.einsum("ij,ij->i", data.z @ params.precision[0], data.z) + params.log_det[0]
            offsets = np.einsum("lj,lj->l", params.linear, params.mean)
            outer = np.ones(len(out)), -offsets / 2
            DenseMatrix(data.z).product(params.linear.T, out=out, add=add, outer=outer)
            out -= common[:, None] / 2
            return
        if self._takes_products(data):
            self._score_by_products(params, data, out, add)
            return
        for k, residual, log_det, _ in self._impute(params, data):
            precision = self._broadcast(params.precision)[k]
            squares = np.einsum("ij,ij->i", residual @ precision, residual)
            out[:, k] = (out[:, k] if add else 0) - (squares + log_det) / 2

    def statistics(self, params: CorrelatedParams, data: StandardizedRows, R: Array) -> Statistics:
        """The expected sums of z, of z z' for each covariance matrix, and of 1."""
        weight_sum = R.sum(axis=0)
        if self.shared and data.observed is None:
            return R.T @ data.z, ((data.z.T * R.sum(axis=1)) @ data.z)[None], weight_sum
        if self._takes_products(data):
            return *self._sum_by_products(params, data, R), weight_sum
        first, second = np.empty_like(params.mean), np.zeros_like(params.precision)
        for k, residual, _, covariances in self._impute(params, data):
            z, total = residual + params.mean[k], second[0 if self.shared else k]
            first[k] = R[:, k] @ z
            total += (z.T * R[:, k]) @ z
            for (rows, patterns, index), cov in zip(data.patterns, covariances, strict=True):
                weighted = cov * np.bincount(index, R[rows, k])[:, None, None]
                cells = patterns[:, :, None] * self.n_features + patterns[:, None, :]
                sums = np.bincount(cells.ravel(), weighted.ravel(), total.size)
                total += sums.reshape(total.shape)
        return first, second, weight_sum

    def _by_matrix(self, values: Array) -> Array:
        return values.sum(axis=0, keepdims=True) if self.shared else values

    def _scatter(self, weight_sum: Array, mean: Array) -> Array:
        if self.shared:
            return ((mean.T * weight_sum) @ mean)[None]
        return weight_sum[:, None, None] * mean[:, :, None] * mean[:, None, :]

    def _with_prior(self, stats: Statistics, alpha: float) -> Statistics:
        """The sums with `alpha` pseudo-rows, then the weights of the means and of the matrices."""
        first, second, weight_sum = stats
        copies = self.n_components if self.shared else 1
        return (
            first,
            second + copies * alpha * self.pooled_covariance,
            weight_sum + self.mean_prior * alpha,
            self._by_matrix(weight_sum + alpha)[:, None, None],
        )

    def gradient(
        self, params: CorrelatedParams, stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        prior = reg.g * max(reg.alpha, MIN_PSEUDO_ROWS)
        first, second, weight_sum, matrix_weight = self._with_prior(stats, prior)
        linear = params.linear - params.linear.mean(axis=0)
        quadratic = (params.precision - params.precision.mean(axis=0)) / 2
        grad_linear = reg.ridge * linear - first + weight_sum[:, None] * params.mean
        expected = self._scatter(weight_sum, params.mean) + matrix_weight * params.covariance
        grad_precision = (reg.ridge * quadratic + second - expected) / 2
        jacobian = self.whitener @ params.floor_jacobian
        grad_factor = 2 * jacobian @ grad_precision @ _t(jacobian) @ params.factor
        _diag(grad_factor)[:] *= _diag(params.factor)
        out[:] = self._pack(grad_linear @ self.whitener, grad_factor)

        traces = np.einsum("mij,ij->m", params.precision, self.pooled_covariance)
        cost = self._broadcast(traces + params.log_det).sum()
        cost += self.mean_prior * np.vdot(params.linear, params.mean)
        squares = np.vdot(linear, linear) + np.vdot(quadratic, quadratic)
        return Regularization(prior * cost / 2, reg.ridge * squares / 2)

    def hessian_diag(
        self,
        params: CorrelatedParams,
        data: StandardizedRows,
        H: Array,
        resp: Array,
        reg: Regularizer,
    ) -> Array:
        W, U = self.whitener, params.factor
        white, means, total = data.z @ W, params.mean @ W, H.sum(axis=0)[:, None]
        n_eff = (resp + 0.01 * H).sum(axis=0)[:, None] + reg.prior
        variance = self._broadcast(np.einsum("mij,ji->mi", W @ params.covariance, W))
        norms = (W**2).sum(axis=0)
        scatter = np.maximum(H.T @ white**2 - 2 * means * (H.T @ white) + total * means**2, 0)
        h_linear = scatter + n_eff * variance + reg.ridge * norms

        # U[i, j] multiplies white[i] * (white @ U)[j].
        projected = np.einsum("li,lij->lj", means, self._broadcast(U)) ** 2
        moment = variance + means**2
        if self.shared:
            h_factor = (n_eff * moment).T @ (1 + projected) + (total * means**2).T @ projected
            h_factor = h_factor[None]
        else:
            h_factor = (n_eff * moment)[:, :, None] * (1 + projected)[:, None, :]
            squares = white.T**2

            def add_conditional(k: int) -> None:
                h_factor[k] += (squares * H[:, k]) @ (white @ U[k]) ** 2

            parallel_map(add_conditional, np.flatnonzero(total).tolist())
            h_factor += reg.ridge / 2 * norms[:, None] * ((W @ U) ** 2).sum(axis=1)[:, None, :]
        _diag(h_factor)[:] *= _diag(U) ** 2
        _diag(h_factor)[:] += self._by_matrix(n_eff)
        return self._pack(h_linear, h_factor)

    def shared_hessian_diag(
        self, params: CorrelatedParams, data: StandardizedRows, resp: Array, reg: Regularizer
    ) -> Array:
        if self.shared:
            return np.zeros(0)
        prior_only = replace(reg, C=np.inf)
        diagonal = self.hessian_diag(params, data, 0 * resp, resp, prior_only)
        return diagonal.reshape(-1, self.n_components).sum(axis=1)

    def maximize(self, stats: Statistics, alpha: float) -> Array:
        alpha = max(alpha, MIN_PSEUDO_ROWS)
        first, second, weight_sum, matrix_weight = self._with_prior(stats, alpha)
        mean = first / weight_sum[:, None]
        scatter = second - self._scatter(weight_sum, mean)
        return self._theta(mean, scatter / matrix_weight)

    def covariance(self, params: CorrelatedParams) -> Array:
        """In the data's units: (n_features, n_features), for each component unless shared."""
        scale, varying = self.scaler.scale, self.scaler.varying
        matrices = np.tile(np.eye(len(scale)), (len(params.covariance), 1, 1))
        matrices[:, varying[:, None], varying] = params.covariance
        matrices *= np.outer(scale, scale)
        return matrices[0] if self.shared else matrices

    def adopt(self, other: Any, params: CorrelatedParams) -> Array | None:
        same_form = type(other) is type(self) and other.size == self.size
        if not (same_form and self.scaler.has_same_columns(other.scaler)):
            return None
        factor, shift = self.scaler.conversion(other.scaler)
        covariance = params.covariance * np.outer(factor, factor)
        return self._theta(params.mean * factor + shift, covariance)

    def _triangles(self, matrices: Array) -> Array:
        return matrices[..., self._lower[0], self._lower[1]]

    def _flat(self, means: Array, matrices: Array) -> Array:
        return np.concatenate([means.ravel(), self._triangles(matrices[: self.n_learned]).ravel()])

    def parameters(self, theta: Array, params: CorrelatedParams) -> Array:
        """The means, and then the precisions' Cholesky factors, with the log of the diagonal."""
        factors = np.linalg.cholesky(params.precision)
        _diag(factors)[:] = np.log(_diag(factors))
        return self._flat(params.mean, factors)

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        mean, triangles = np.split(parameters, [self.n_components * self.n_features])
        factors, (i, j) = np.zeros((self.n_learned, self.n_features, self.n_features)), self._lower
        factors[:, i, j] = triangles.reshape(self.n_learned, len(i))
        _diag(factors)[:] = np.exp(_diag(factors))
        root = np.linalg.inv(factors)
        mean = mean.reshape(self.n_components, self.n_features)
        return self, self._theta(mean, _t(root) @ root, MIN_EXCESS)

    def gradients(
        self,
        params: CorrelatedParams,
        rows: Matrix,
        data: StandardizedRows,
        R: Array,
        mixing: Array | None,
    ) -> LazyMatrix:
        factors, (i, j) = self._broadcast(np.linalg.cholesky(params.precision)), self._lower
        scale = np.ones(self.n_components) if mixing is None else mixing**-0.5

        def fill(data: StandardizedRows, R: Array, out: Array) -> None:
            means, matrices = np.split(out, [self.n_components * self.n_features], axis=1)
            matrices[:] = 0
            for k, residual, _, covariances in self._impute(params, data):
                L, weight = factors[k], R[:, k, None] * scale[k]
                white = residual @ L
                grad_mean = white @ L.T if mixing is None else white
                np.split(means, len(scale), 1)[k][:] = weight * grad_mean
                if not self.n_learned:
                    continue
                # The gradient in L is inverse(L)' - E[r r'] L. Whitening multiplies it by L'.
                left, basis = (residual, np.eye(self.n_features)) if mixing is None else (white, L)
                grad = left[:, i] * white[:, j]
                for (batch, patterns, index), cov in zip(data.patterns, covariances, strict=True):
                    grad[batch] += self._triangles(_t(basis[patterns]) @ cov @ L[patterns])[index]
                grad[:, i == j] *= L.diagonal() if mixing is None else 1
                grad[:, i == j] -= 1
                grad[:, i == j] *= 1 if mixing is None else np.sqrt(0.5)
                if self.shared:
                    matrices -= R[:, k, None] * grad
                else:
                    np.split(matrices, len(scale), 1)[k][:] = -weight * grad

        return self._dense_gradients(rows, R, fill)

    def information(self, params: CorrelatedParams, mixing: Array) -> Array:
        info_factor = _diag(params.covariance)[:, :, None].repeat(self.n_features, axis=2)
        _diag(info_factor)[:] *= _diag(np.linalg.cholesky(params.precision)) ** 2
        _diag(info_factor)[:] += 1
        info_mean = mixing[:, None] * _diag(params.precision)
        return self._flat(info_mean, self._by_matrix(mixing)[:, None, None] * info_factor)

    def _conditional_mean(
        self, params: CorrelatedParams, data: StandardizedRows, R: Array
    ) -> Array:
        z = R @ params.mean
        for k, residual, _, _ in self._impute(params, data):
            z += R[:, k, None] * residual
        return z

    def _scale_noise(self, params: CorrelatedParams, component: int, draws: Array) -> Array:
        return draws @ np.linalg.cholesky(self._broadcast(params.covariance)[component]).T

    def _log_prob_by_column(
        self, params: CorrelatedParams, data: StandardizedRows, component: int
    ) -> Array:
        ((_, residual, log_det, _),) = self._impute(params, data, [component])
        observed = np.ones(data.z.shape, bool) if data.observed is None else data.observed
        # The determinant belongs to no one column, so it is split among the observed ones.
        per_column = log_det / np.maximum(observed.sum(axis=1), 1)
        precision = self._broadcast(params.precision)[component]
        terms = residual * (residual @ precision) + per_column[:, None]
        return -terms * observed / 2
