"""A kernel classifier on vectors: which route fits in memory, and what prediction must keep."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from .._compat import released_classes
from .._data import Labels
from .._inference import log_softmax
from .._kernels import Array, ThreadPool
from .._linalg import DenseMatrix, LazyDense, fixed_slices
from .._settings import check_count, check_number
from .._solvers import Monitor, Problem, Result, minimize
from ..models import Threaded
from ..training import KernelObjective
from ._kernel import Kernel, KernelExpansion
from ._vectors import Vectors, inverse_root

# A linear rule of up to this many numbers is kept as it is; a larger one, as the training rows.
_MOST_WEIGHTS = 1 << 23
_MOST_LANDMARKS = 4096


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

    def _minimize(self, gram: dict[str, Any], labels: Labels, intercept: bool) -> Result:
        """`gram` holds the `KernelObjective`'s fields that describe the kernel."""
        objective = KernelObjective(
            **gram,
            codes=labels.codes,
            costs=self.C * labels.weights,
            n_classes=len(labels.classes),
            fit_intercept=intercept,
        )
        return minimize(Problem(objective), lambda: None, Monitor(self.tol, self.max_iter))

    def _solve(
        self, X: Vectors, kernel: Kernel, labels: Labels, intercept: bool, pool: ThreadPool
    ) -> dict[str, Any]:
        """The fitted attributes."""
        n, room, rank = len(X), self.memory * 2**20 / 8, None
        support: Array | None = np.arange(n)
        if kernel.name == "linear":
            root = np.sqrt(kernel.gamma)
            features = {"features": lambda: root * X.dense(pool), "n_features": X.shape[1]}
            result = self._minimize(
                gram_of_vectors(X, kernel.gamma, pool) | features, labels, intercept
            )
            weights = result.theta.dual_coef
            if result.theta.weights is not None:
                support, weights = None, root * result.theta.weights
            elif X.shape[1] * weights.shape[1] <= _MOST_WEIGHTS:
                support, weights = None, kernel.gamma * X.transposed_product(weights, pool)
        elif n * n <= room:
            result = self._minimize(
                gram_of_matrix(kernel.matrix(X, X, pool), pool), labels, intercept
            )
            weights = result.theta.dual_coef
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
            embedded = np.empty((n, len(support)))
            for rows in fixed_slices(n, int(min(1 << 22, 0.05 * room)) // rank):
                block = DenseMatrix(kernel.matrix(X.take(rows), marks, pool))
                block.product(root, pool, out=embedded[rows])
            result = self._minimize(
                gram_of_vectors(Vectors([LazyDense.of(embedded)]), 1, pool), labels, intercept
            )
            weights = root @ (embedded.T @ result.theta.dual_coef)
        rule = KernelExpansion(kernel, support, weights, result.theta.intercept)
        return {"_rule": rule, "rank_": rank, **self._named(result, labels)}

    def _named(self, result: Result, labels: Labels) -> dict[str, Any]:
        converged = result.monitor.reason in ("tolerance", "precision")
        if not converged:
            warnings.warn(
                f"{type(self).__name__} did not converge in {result.monitor.n_iter} of "
                f"max_iter={self.max_iter} iterations. Scale X, lower C, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return {
            "classes_": labels.classes,
            "dual_coef_": result.theta.dual_coef.T,
            "intercept_": result.theta.intercept,
            "n_iter_": result.monitor.n_iter,
            "converged_": converged,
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
            return log_softmax(scores, pool)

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


def gram_of_matrix(K: Array, pool: ThreadPool) -> dict[str, Any]:
    """For `Machine._minimize`, from the kernel matrix (n_samples, n_samples)."""
    matrix = DenseMatrix(K)
    return {"multiply": lambda a: matrix.product(a, pool), "gram_diag": np.maximum(K.diagonal(), 0)}


def gram_of_vectors(X: Vectors, gamma: float, pool: ThreadPool) -> dict[str, Any]:
    """The same for `gamma X X'`, which is never built."""
    gram_diag = gamma * X.squared_norms(pool)
    grams = [part.gram_operator(pool) for part in X.parts]

    def multiply(block: Array) -> Array:
        return gamma * np.sum([gram(np.ascontiguousarray(block)) for gram in grams], axis=0)

    return {"multiply": multiply, "gram_diag": gram_diag}


__getattr__ = released_classes(__name__)
