"""A kernel classifier on vectors: which route fits in memory, and what prediction must keep."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from .._data import Labels
from .._inference import log_normalized
from .._kernels import Array, ThreadPool, passes
from .._linalg import DenseMatrix, LazyDense, fixed_slices
from .._settings import check_count, check_number
from .._solvers import MOST_WEIGHTS, Dual, LogisticLoss, solve, solve_primal
from ..models import Threaded
from ._vectors import Vectors, inverse_root

# A linear rule of up to this many numbers is kept as it is; a larger one, as the training rows.
_MOST_WEIGHTS = 1 << 23
_BLOCK = 1 << 22
_MOST_LANDMARKS = 4096


@dataclass(frozen=True)
class Kernel:
    """Of s = gamma x.y: "linear" is s, "poly" (1 + s)^degree, and "rbf" exp(-gamma |x - y|^2)."""

    name: str
    gamma: float
    degree: int

    def matrix(self, X: Vectors, Y: Vectors, pool: ThreadPool) -> Array:
        K = X.gram(Y, pool)
        norms = [Z.squared_norms(pool) for Z in (X, Y)] if self.name == "rbf" else []

        def run(rows: slice) -> None:
            block = K[rows]
            if self.name == "rbf":
                distances = np.maximum(norms[0][rows, None] + norms[1] - 2 * block, 0)
                block[:] = passes.exp(-self.gamma * distances, ThreadPool())
            else:
                block *= self.gamma
                if self.name == "poly":
                    with np.errstate(over="ignore"):
                        block[:] = (block + 1) ** self.degree

        pool.map(run, fixed_slices(len(K), (1 << 16) // K.shape[1]))
        return K


class KernelExpansion(NamedTuple):
    """Scores are `kernel(x, support) @ weights + intercept`, or `x @ weights + intercept`."""

    kernel: Kernel
    #: Which training rows, or None.
    support: Array | None
    weights: Array
    intercept: Array

    def scores(self, X: Vectors, support: Vectors | None, pool: ThreadPool) -> Array:
        if support is None:
            return X.product(self.weights, pool) + self.intercept
        if self.kernel.name == "linear":
            return self.kernel.gamma * X.gram_product(support, self.weights, pool) + self.intercept
        blocks = (X.take(rows) for rows in fixed_slices(len(X), _BLOCK // len(support)))
        parts = [self.kernel.matrix(block, support, pool) @ self.weights for block in blocks]
        return np.vstack(parts) + self.intercept


class Machine(ClassifierMixin, Threaded):
    """The base of the two classifiers."""

    C: float
    degree: int
    tol: float
    max_iter: int
    memory: float
    classes_: Array

    def _scores(self, X: Any, pool: ThreadPool) -> Array:
        """A column for each class, or one of log-odds."""
        raise NotImplementedError

    def _check_solver_settings(self) -> None:
        check_number("C", self.C, "(0, inf)")
        check_number("tol", self.tol, "[0, inf)")
        check_number("memory", self.memory, "(0, inf]")
        check_count("degree", self.degree)
        check_count("max_iter", self.max_iter)

    def _dual(self, multiply: Any, diagonal: Array, labels: Labels, intercept: bool) -> Dual:
        problem = labels.codes, len(labels.classes), self.C * labels.weights
        return solve(multiply, diagonal, *problem, intercept, self.tol, self.max_iter)

    def _on_matrix(self, K: Array, labels: Labels, intercept: bool, pool: ThreadPool) -> Dual:
        matrix = DenseMatrix(K)
        diagonal = np.maximum(K.diagonal(), 0)
        return self._dual(lambda a: matrix.product(a, pool), diagonal, labels, intercept)

    def _on_vectors(
        self, X: Vectors, gamma: float, labels: Labels, intercept: bool, pool: ThreadPool
    ) -> Dual:
        diagonal = gamma * X.squared_norms(pool)
        grams = [part.own_gram(pool) for part in X.parts]

        def multiply(block: Array) -> Array:
            return gamma * np.sum([gram(np.ascontiguousarray(block)) for gram in grams], axis=0)

        return self._dual(multiply, diagonal, labels, intercept)

    def _solve(
        self, X: Vectors, kernel: Kernel, labels: Labels, intercept: bool, pool: ThreadPool
    ) -> dict[str, Any]:
        """The fitted attributes."""
        n, room, rank = len(X), self.memory * 2**20 / 8, None
        support: Array | None = np.arange(n)
        if kernel.name == "linear":
            dual = self._on_vectors(X, kernel.gamma, labels, intercept, pool)
            weights = dual.coefficients
            size, stalled = X.shape[1] * weights.shape[1], dual.n_iter < self.max_iter
            if stalled and not dual.converged and size <= MOST_WEIGHTS:
                loss = LogisticLoss(labels.codes, len(labels.classes), self.C * labels.weights)
                root = np.sqrt(kernel.gamma)
                limits = self.tol, self.max_iter
                dual, weights = solve_primal(root * X.dense(pool), loss, intercept, *limits)
                support, weights = None, root * weights
            elif size <= _MOST_WEIGHTS:
                support, weights = None, kernel.gamma * X.transposed_product(weights, pool)
        elif n * n <= room:
            dual = self._on_matrix(kernel.matrix(X, X, pool), labels, intercept, pool)
            weights = dual.coefficients
        else:
            # Nystrom's method. The square matrices of its landmarks take room too.
            rank = int(np.clip(min(0.7 * room / n, np.sqrt(0.06 * room)), 1, _MOST_LANDMARKS))
            warnings.warn(
                f"The kernel of {n:,} rows is past memory={self.memory:g} MiB, so it is "
                f"approximated with rank {rank}.",
                stacklevel=3,
            )
            support = _landmarks(labels, rank)
            marks = X.take(support)
            root = inverse_root(kernel.matrix(marks, marks, pool))[0]
            features = np.empty((n, len(support)))
            for rows in fixed_slices(n, int(min(_BLOCK, 0.05 * room)) // rank):
                block = DenseMatrix(kernel.matrix(X.take(rows), marks, pool))
                block.product(root, pool, out=features[rows])
            dual = self._on_vectors(Vectors([LazyDense.of(features)]), 1, labels, intercept, pool)
            weights = root @ (features.T @ dual.coefficients)
        rule = KernelExpansion(kernel, support, weights, dual.intercept)
        return {"_rule": rule, "rank_": rank, **self._named(dual, labels)}

    def _named(self, dual: Dual, labels: Labels) -> dict[str, Any]:
        if not dual.converged:
            warnings.warn(
                f"{type(self).__name__} did not converge in {dual.n_iter} of "
                f"max_iter={self.max_iter} iterations. Scale X, lower C, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return {
            "classes_": labels.classes,
            "dual_coef_": dual.coefficients.T,
            "intercept_": dual.intercept,
            "n_iter_": dual.n_iter,
            "converged_": dual.converged,
        }

    def decision_function(self, X: Any) -> Array:
        """Each class's score; for two classes, the second's log-odds."""
        with self._thread_pool() as pool:
            scores = self._scores(X, pool)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_log_proba(self, X: Any) -> Array:
        """log p(class | row), with a column for each of `classes_`."""
        with self._thread_pool() as pool:
            scores = self._scores(X, pool)
            if scores.shape[1] == 1:
                scores = np.hstack([np.zeros_like(scores), scores])
            return log_normalized(scores, pool)

    def predict_proba(self, X: Any) -> Array:
        """p(class | row), with a column for each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]


def _landmarks(labels: Labels, count: int) -> Array:
    """A seeded draw in which a small class is not left out."""
    totals = np.bincount(labels.codes, labels.weights)
    chances = labels.weights / np.sqrt(np.where(totals > 0, totals, 1))[labels.codes]
    count = min(count, int(np.count_nonzero(chances)))
    rng = np.random.default_rng(0)
    return np.sort(rng.choice(len(chances), count, replace=False, p=chances / chances.sum()))
