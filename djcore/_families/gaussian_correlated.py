"""Gaussians with a covariance matrix: one for each component, one for all, or a fixed one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._kernels import Array, ThreadPool
from .._linalg import DenseMatrix, LazyMatrix, Matrix
from .base import Regularization, Regularizer, Statistics
from .gaussian import (
    FITTED_EXCESS,
    FLOOR,
    LEAST_EXCESS,
    MIN_PSEUDO_ROWS,
    NormalFamily,
    StandardizedRows,
    Standardizer,
    as_array,
)

# Keeps the whitening from stretching the penalty much, where columns are almost dependent.
_WHITENING_RIDGE = 0.02


class Correlated(NamedTuple):
    #: (components, columns)
    linear: Array
    mean: Array
    #: (matrices, columns, columns), with one matrix if it is shared.
    precision: Array
    covariance: Array
    log_det: Array
    #: The triangular factor, and what carries a slope in the precision back past the floor.
    factor: Array
    unfloor: Array


class _Completed(NamedTuple):
    """Rows given one component."""

    component: int
    #: z - mean, with the conditional mean in the gaps.
    residual: Array
    #: The log determinant of the observed columns' covariance.
    log_det: Array
    #: For each batch of patterns, each set's conditional covariance.
    doubts: list[Array]


def _power(matrix: Array, exponent: float, least: float = 0) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, least)[..., None, :] ** exponent) @ _t(vectors)


def _diag(matrices: Array) -> Array:
    """A writable view of each matrix's diagonal."""
    return np.einsum("...ii->...i", matrices)


def _t(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


class CorrelatedFamily(NormalFamily[StandardizedRows, Correlated]):
    """theta holds b, with precision @ mean = W b; then the lower triangles of matrices U.

    W whitens the pooled data. U has the log of its diagonal stored, and gives the covariance
    FLOOR I + inverse(W U U' W).
    """

    #: The prior, which only `fit` sets: its covariance, and its relative weight on the means.
    pooled_covariance: Array
    pull: float

    def __init__(
        self,
        units: Standardizer,
        n_components: int,
        shared: bool,
        whitener: Array,
        colourer: Array,
        fixed: Array | None,
    ) -> None:
        super().__init__(units, n_components)
        self.shared, self.fixed = shared, fixed
        self.whitener, self.colourer = whitener, colourer
        self.n_learned = 0 if fixed is not None else 1 if shared else n_components
        self._lower = np.tril_indices(self.width)
        self.size = n_components * self.width + self.n_learned * len(self._lower[0])
        self.n_shared = 0 if shared else self.size // n_components

    @classmethod
    def fit(
        cls,
        units: Standardizer,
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
            covariance = fixed = fixed / np.outer(units.spread, units.spread)
        whitener, colourer = _power(covariance, -0.5), _power(covariance, 0.5)
        family = cls(units, n_components, shared, whitener, colourer, fixed)
        family.pooled_covariance, family.pull = pooled, 1 - 0.99 * shrinkage
        return family

    def _pack(self, linear: Array, matrices: Array) -> Array:
        """A table with a column for each component; a shared matrix comes after it."""
        triangles = self._triangles(matrices[: self.n_learned])
        return np.concatenate([linear.T.ravel(), triangles.T.ravel()])

    def _each(self, matrices: Array) -> Array:
        return np.broadcast_to(matrices, (self.n_components, *matrices.shape[1:]))

    def prepare(self, rows: Matrix, pool: ThreadPool) -> StandardizedRows:
        return self.units.apply(as_array(rows), pool)

    def unpack(self, theta: Array, pool: ThreadPool) -> Correlated:
        eye = np.eye(self.width)
        b, triangles = np.split(theta, [self.n_components * self.width])
        linear = b.reshape(self.width, self.n_components).T @ self.whitener
        if self.fixed is None:
            U = np.zeros((self.n_learned, self.width, self.width))
            U[:, self._lower[0], self._lower[1]] = triangles.reshape(-1, len(U)).T
            _diag(U)[:] = np.exp(_diag(U).clip(-100, 100))
            root = self.colourer @ _t(np.linalg.inv(U))
            covariance = root @ _t(root) + FLOOR * eye
        else:
            U, covariance = eye[None], self.fixed[None]
        lower = np.linalg.cholesky(covariance)
        inverse = np.linalg.inv(lower)
        precision, log_det = (
            _t(inverse) @ inverse,
            2 * np.log(np.asfortranarray(_diag(lower))).sum(1),
        )
        mean = np.einsum("lij,lj->li", self._each(covariance), linear)
        return Correlated(linear, mean, precision, covariance, log_det, U, eye - FLOOR * precision)

    def _theta(self, mean: Array, covariance: Array, least: float = FITTED_EXCESS) -> Array:
        factors = np.zeros((0, self.width, self.width))
        if self.fixed is None:
            unfloored = covariance - FLOOR * np.eye(self.width)
            covariance = _power(unfloored, 1, least) + FLOOR * np.eye(self.width)
            # The QR of a square root gives the Cholesky factor without squaring the condition.
            root = _power(unfloored, -0.5, least) @ self.colourer
            factors = _t(np.asarray(np.linalg.qr(root, mode="r")))
            factors = factors * np.sign(_diag(factors)[:, None])
            _diag(factors)[:] = np.log(_diag(factors))
        else:
            covariance = self.fixed[None]
        linear = np.einsum("lij,lj->li", self._each(np.linalg.inv(covariance)), mean)
        return self._pack(linear @ self.colourer, factors)

    def _complete(
        self, params: Correlated, data: StandardizedRows, components: Any = None
    ) -> Iterator[_Completed]:
        """Each set of missing columns is factorised once for each covariance matrix."""
        doubts: list[Array] = []
        current, log_det = -1, np.zeros(0)
        for k in range(self.n_components) if components is None else components:
            matrix = 0 if self.shared else k
            precision = params.precision[matrix]
            if matrix != current:
                current, doubts = matrix, []
                log_det = np.full(len(data.z), params.log_det[matrix])
                for rows, sets, which in data.patterns:
                    blocks = precision[sets[:, :, None], sets[:, None, :]]
                    doubts.append(np.linalg.inv(blocks))
                    log_det[rows] += np.linalg.slogdet(blocks)[1][which]
            residual = data.z - params.mean[k]
            if data.seen is not None:
                residual *= data.seen
                for (rows, sets, which), doubt in zip(data.patterns, doubts, strict=True):
                    pull = np.take_along_axis(residual[rows] @ precision, sets[which], axis=1)
                    residual[rows[:, None], sets[which]] = -np.einsum(
                        "rij,rj->ri", doubt[which], pull
                    )
            yield _Completed(k, residual, log_det, doubts)

    def log_prob(
        self, params: Correlated, data: StandardizedRows, pool: ThreadPool, out: Array, add: bool
    ) -> None:
        if self.shared and data.seen is None:
            common = np.einsum("ij,ij->i", data.z @ params.precision[0], data.z) + params.log_det[0]
            offsets = np.einsum("lj,lj->l", params.linear, params.mean)
            outer = np.ones(len(out)), -offsets / 2
            DenseMatrix(data.z).product(params.linear.T, pool, out=out, add=add, outer=outer)
            out -= common[:, None] / 2
            return
        for k, residual, log_det, _ in self._complete(params, data):
            squares = np.einsum("ij,ij->i", residual @ self._each(params.precision)[k], residual)
            out[:, k] = (out[:, k] if add else 0) - (squares + log_det) / 2

    def statistics(
        self, params: Correlated, data: StandardizedRows, R: Array, pool: ThreadPool
    ) -> Statistics:
        """The expected sums of z, of z z' for each covariance matrix, and of 1."""
        weight_sum, width = R.sum(axis=0), self.width
        if self.shared and data.seen is None:
            return R.T @ data.z, ((data.z.T * R.sum(axis=1)) @ data.z)[None], weight_sum
        first, second = np.empty_like(params.mean), np.zeros_like(params.precision)
        for k, residual, _, doubts in self._complete(params, data):
            z, total = residual + params.mean[k], second[0 if self.shared else k]
            first[k] = R[:, k] @ z
            total += (z.T * R[:, k]) @ z
            for (rows, sets, which), doubt in zip(data.patterns, doubts, strict=True):
                weighted = doubt * np.bincount(which, R[rows, k])[:, None, None]
                cells = sets[:, :, None] * width + sets[:, None, :]
                total += np.bincount(cells.ravel(), weighted.ravel(), width**2).reshape(width, -1)
        return first, second, weight_sum

    def _by_matrix(self, values: Array) -> Array:
        return values.sum(axis=0, keepdims=True) if self.shared else values

    def _scatter(self, weight_sum: Array, mean: Array) -> Array:
        if self.shared:
            return ((mean.T * weight_sum) @ mean)[None]
        return weight_sum[:, None, None] * mean[:, :, None] * mean[:, None, :]

    def _with_prior(self, statistics: Statistics, rows: float) -> Statistics:
        """With the mass of each mean, and then of each covariance matrix."""
        first, second, weight_sum = statistics
        copies = self.n_components if self.shared else 1
        return (
            first,
            second + copies * rows * self.pooled_covariance,
            weight_sum + self.pull * rows,
            self._by_matrix(weight_sum + rows)[:, None, None],
        )

    def gradient(
        self,
        params: Correlated,
        statistics: Statistics,
        reg: Regularizer,
        pool: ThreadPool,
        out: Array,
    ) -> Regularization:
        prior = reg.g * max(reg.alpha, MIN_PSEUDO_ROWS)
        first, second, weight_sum, matrix_mass = self._with_prior(statistics, prior)
        linear = params.linear - params.linear.mean(axis=0)
        quadratic = (params.precision - params.precision.mean(axis=0)) / 2
        of_linear = reg.ridge * linear - first + weight_sum[:, None] * params.mean
        expected = self._scatter(weight_sum, params.mean) + matrix_mass * params.covariance
        of_precision = (reg.ridge * quadratic + second - expected) / 2
        carry = self.whitener @ params.unfloor
        of_factor = 2 * carry @ of_precision @ _t(carry) @ params.factor
        _diag(of_factor)[:] *= _diag(params.factor)
        out[:] = self._pack(of_linear @ self.whitener, of_factor)

        by_matrix = (
            np.einsum("mij,ij->m", params.precision, self.pooled_covariance) + params.log_det
        )
        cost = self._each(by_matrix).sum() + self.pull * np.vdot(params.linear, params.mean)
        squares = np.vdot(linear, linear) + np.vdot(quadratic, quadratic)
        return Regularization(prior * cost / 2, reg.ridge * squares / 2)

    def hessian_diag(
        self,
        params: Correlated,
        data: StandardizedRows,
        H: Array,
        weight_sum: Array,
        reg: Regularizer,
        pool: ThreadPool,
    ) -> Array:
        W, U = self.whitener, params.factor
        white, centres, total = data.z @ W, params.mean @ W, H.sum(axis=0)[:, None]
        rows = (weight_sum + 0.01 * H).sum(axis=0)[:, None] + reg.prior
        variance = self._each(np.einsum("mij,ji->mi", W @ params.covariance, W))
        stretch = (W**2).sum(axis=0)
        spread = np.maximum(H.T @ white**2 - 2 * centres * (H.T @ white) + total * centres**2, 0)
        of_linear = spread + rows * variance + reg.ridge * stretch

        # U[i, j] multiplies white[i] * (white @ U)[j].
        turned = np.einsum("li,lij->lj", centres, self._each(U)) ** 2
        along = variance + centres**2
        if self.shared:
            of_factor = ((rows * along).T @ (1 + turned) + (total * centres**2).T @ turned)[None]
        else:
            of_factor = (rows * along)[:, :, None] * (1 + turned)[:, None, :]
            for k in range(self.n_components):
                of_factor[k] += (white.T**2 * H[:, k]) @ (white @ U[k]) ** 2
            of_factor += reg.ridge / 2 * stretch[:, None] * ((W @ U) ** 2).sum(axis=1)[:, None, :]
        _diag(of_factor)[:] *= _diag(U) ** 2
        _diag(of_factor)[:] += self._by_matrix(rows)
        return self._pack(of_linear, of_factor)

    def shared_hessian_diag(
        self,
        params: Correlated,
        data: StandardizedRows,
        weight_sum: Array,
        reg: Regularizer,
        pool: ThreadPool,
    ) -> Array:
        if self.shared:
            return np.zeros(0)
        prior_only = replace(reg, C=np.inf)
        diagonal = self.hessian_diag(params, data, 0 * weight_sum, weight_sum, prior_only, pool)
        return diagonal.reshape(-1, self.n_components).sum(axis=1)

    def maximize(self, statistics: Statistics, alpha: float, pool: ThreadPool) -> Array:
        alpha = max(alpha, MIN_PSEUDO_ROWS)
        first, second, weight_sum, matrix_mass = self._with_prior(statistics, alpha)
        mean = first / weight_sum[:, None]
        scatter = second - self._scatter(weight_sum, mean)
        return self._theta(mean, scatter / matrix_mass)

    def covariance(self, params: Correlated) -> Array:
        spread, varying = self.units.spread, self.units.varying
        matrices = np.tile(np.eye(len(spread)), (len(params.covariance), 1, 1))
        matrices[:, varying[:, None], varying] = params.covariance
        matrices *= np.outer(spread, spread)
        return matrices[0] if self.shared else matrices

    def adopt(self, other: Any, params: Correlated) -> Array | None:
        same_form = type(other) is type(self) and other.size == self.size
        if not (same_form and self.units.is_like(other.units)):
            return None
        factor, shift = self.units.conversion(other.units)
        return self._theta(
            params.mean * factor + shift, params.covariance * np.outer(factor, factor)
        )

    def _triangles(self, matrices: Array) -> Array:
        return matrices[..., self._lower[0], self._lower[1]]

    def _flat(self, means: Array, matrices: Array) -> Array:
        return np.concatenate([means.ravel(), self._triangles(matrices[: self.n_learned]).ravel()])

    def parameters(self, theta: Array, params: Correlated) -> Array:
        """The means, and then the precisions' Cholesky factors, with the log of the diagonal."""
        factors = np.linalg.cholesky(params.precision)
        _diag(factors)[:] = np.log(_diag(factors))
        return self._flat(params.mean, factors)

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        mean, triangles = np.split(parameters, [self.n_components * self.width])
        factors, (i, j) = np.zeros((self.n_learned, self.width, self.width)), self._lower
        factors[:, i, j] = triangles.reshape(self.n_learned, len(i))
        _diag(factors)[:] = np.exp(_diag(factors))
        root = np.linalg.inv(factors)
        mean = mean.reshape(self.n_components, self.width)
        return self, self._theta(mean, _t(root) @ root, LEAST_EXCESS)

    def gradients(
        self,
        params: Correlated,
        rows: Matrix,
        data: StandardizedRows,
        R: Array,
        weight_sum: Array | None,
        pool: ThreadPool,
    ) -> LazyMatrix:
        factors, (i, j) = self._each(np.linalg.cholesky(params.precision)), self._lower
        own = np.ones(self.n_components) if weight_sum is None else weight_sum**-0.5

        def fill(data: StandardizedRows, R: Array, out: Array) -> None:
            means, matrices = np.split(out, [self.n_components * self.width], axis=1)
            matrices[:] = 0
            for k, residual, _, doubts in self._complete(params, data):
                L, weight = factors[k], R[:, k, None] * own[k]
                white = residual @ L
                np.split(means, len(own), 1)[k][:] = weight * (
                    white @ L.T if weight_sum is None else white
                )
                if not self.n_learned:
                    continue
                # The slope in L is inverse(L)' - E[r r'] L. Whitening multiplies it by L'.
                left, turn = (residual, np.eye(self.width)) if weight_sum is None else (white, L)
                slopes = left[:, i] * white[:, j]
                for (batch, sets, which), doubt in zip(data.patterns, doubts, strict=True):
                    slopes[batch] += self._triangles(_t(turn[sets]) @ doubt @ L[sets])[which]
                slopes[:, i == j] *= L.diagonal() if weight_sum is None else 1
                slopes[:, i == j] -= 1
                slopes[:, i == j] *= 1 if weight_sum is None else np.sqrt(0.5)
                if self.shared:
                    matrices -= R[:, k, None] * slopes
                else:
                    np.split(matrices, len(own), 1)[k][:] = -weight * slopes

        return self._dense_gradients(rows, R, fill)

    def information(self, params: Correlated, weight_sum: Array) -> Array:
        of_factor = _diag(params.covariance)[:, :, None].repeat(self.width, axis=2)
        _diag(of_factor)[:] *= _diag(np.linalg.cholesky(params.precision)) ** 2
        _diag(of_factor)[:] += 1
        of_mean = weight_sum[:, None] * _diag(params.precision)
        return self._flat(of_mean, self._by_matrix(weight_sum)[:, None, None] * of_factor)

    def _expected(self, params: Correlated, data: StandardizedRows, R: Array) -> Array:
        z = R @ params.mean
        for k, residual, _, _ in self._complete(params, data):
            z += R[:, k, None] * residual
        return z

    def _noise(self, params: Correlated, component: int, draws: Array) -> Array:
        return draws @ np.linalg.cholesky(self._each(params.covariance)[component]).T

    def _log_terms(self, params: Correlated, data: StandardizedRows, component: int) -> Array:
        ((_, residual, log_det, _),) = self._complete(params, data, [component])
        seen = np.ones(data.z.shape, bool) if data.seen is None else data.seen
        # The determinant belongs to no one column, so the observed ones share it.
        share = log_det / np.maximum(seen.sum(axis=1), 1)
        terms = residual * (residual @ self._each(params.precision)[component]) + share[:, None]
        return -terms * seen / 2
