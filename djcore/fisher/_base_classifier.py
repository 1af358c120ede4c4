"""What the kernel classifiers share: fitting within `memory`, and predicting from scores."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from .._data import Labels
from .._inference import log_softmax, top_indices
from .._kernels import Array
from .._linalg import DenseMatrix, LazyDense, fixed_slices
from .._settings import check_count, check_number, is_auto
from .._solvers import Monitor, Problem, Result, minimize
from ..models import Threaded
from ..training import GramOperator, KernelObjective
from ._kernel import Kernel, KernelExpansion
from ._vectors import FeatureBlocks, inverse_root

# A linear model with more weights than this keeps its training samples instead.
_MAX_PRIMAL_WEIGHTS = 1 << 23
_MAX_LANDMARKS = 4096


class BaseKernelClassifier(ClassifierMixin, Threaded):
    """The base of `KernelLogisticRegression` and `FisherKernelClassifier`."""

    C: Any
    degree: int
    tol: Any
    max_iter: int
    memory: float
    classes_: Array

    def _scores(self, X: Any) -> Array:
        """Of shape (n_samples, n_classes); for two classes, one column of log-odds."""
        raise NotImplementedError

    def _check_solver_settings(self, *, auto: bool = False) -> None:
        check_number("C", self.C, "(0, inf)", auto=auto)
        check_number("tol", self.tol, "[0, inf)", auto=auto)
        check_number("memory", self.memory, "(0, inf]")
        check_count("degree", self.degree)
        check_count("max_iter", self.max_iter)

    def _costs(self, labels: Labels) -> Array:
        """Each row's factor in the log loss."""
        return (1.0 if is_auto(self.C) else self.C) * labels.weights

    def _minimize(self, gram: GramOperator, labels: Labels, intercept: bool) -> Result:
        costs, tol = self._costs(labels), 1e-6 if is_auto(self.tol) else self.tol
        objective = KernelObjective(gram, labels.codes, costs, len(labels.classes), intercept)
        return minimize(Problem(objective), lambda: None, Monitor(tol, self.max_iter))

    def _fit_expansion(
        self, X: FeatureBlocks, kernel: Kernel, labels: Labels, intercept: bool
    ) -> dict[str, Any]:
        """Fit to X (n_samples, n_features) within `memory`, and return the fitted attributes."""
        n_samples, max_entries, rank = len(X), self.memory * 2**20 / 8, None
        support: Array | None = np.arange(n_samples)
        if kernel.name == "linear":
            scale = np.sqrt(kernel.gamma)
            gram = _linear_gram(X, kernel.gamma)
            gram = gram._replace(features=lambda: scale * X.dense(), n_features=X.shape[1])
            result = self._minimize(gram, labels, intercept)
            weights = result.theta.dual_coef
            if result.theta.weights is not None:
                support, weights = None, scale * result.theta.weights
            elif X.shape[1] * weights.shape[1] <= _MAX_PRIMAL_WEIGHTS:
                support, weights = None, kernel.gamma * X.transposed_product(weights)
        elif n_samples**2 <= max_entries:
            result = self._minimize(dense_gram(kernel.matrix(X, X)), labels, intercept)
            weights = result.theta.dual_coef
        else:
            # Nystrom's method. Both (n_samples, rank) and a few (rank, rank) arrays must fit.
            max_rank = min(0.7 * max_entries / n_samples, np.sqrt(0.06 * max_entries))
            rank = int(np.clip(max_rank, 1, _MAX_LANDMARKS))
            warnings.warn(
                f"The kernel of {n_samples:,} rows is past memory={self.memory:g} MiB, so it is "
                f"approximated with rank {rank}.",
                stacklevel=3,
            )
            support = _landmarks(labels, rank)
            landmarks = X.take(support)
            whitener = inverse_root(kernel.matrix(landmarks, landmarks))[0]
            embedded = np.empty((n_samples, len(support)))
            for rows in fixed_slices(n_samples, int(min(1 << 22, 0.05 * max_entries)) // rank):
                block = DenseMatrix(kernel.matrix(X.take(rows), landmarks))
                block.product(whitener, out=embedded[rows])
            gram = _linear_gram(FeatureBlocks([LazyDense.of(embedded)]), 1)
            result = self._minimize(gram, labels, intercept)
            weights = whitener @ (embedded.T @ result.theta.dual_coef)
        expansion = KernelExpansion(kernel, support, weights, result.theta.intercept)
        return self._fitted_attributes(result, labels, expansion, rank)

    def _fitted_attributes(
        self, result: Result, labels: Labels, expansion: KernelExpansion, rank: int | None = None
    ) -> dict[str, Any]:
        return {
            "_expansion": expansion,
            "rank_": rank,
            "classes_": labels.classes,
            "dual_coef_": result.theta.dual_coef.T,
            "intercept_": result.theta.intercept,
            **self._convergence(result.monitor),
        }

    def _convergence(self, monitor: Monitor) -> dict[str, Any]:
        converged = monitor.reason in ("tolerance", "precision")
        if not converged:
            warnings.warn(
                f"{type(self).__name__} did not converge in {monitor.n_iter} of "
                f"max_iter={self.max_iter} iterations. Scale X, lower C, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=5,
            )
        return {"n_iter_": monitor.n_iter, "converged_": converged}

    def decision_function(self, X: Any) -> Array:
        """Each class's score; for two classes, the second's log-odds."""
        with self._thread_pool():
            scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_log_proba(self, X: Any) -> Array:
        """log p(class | row), with a column for each of `classes_`."""
        with self._thread_pool():
            scores = self._scores(X)
            if scores.shape[1] == 1:
                scores = np.hstack([np.zeros_like(scores), scores])
            return log_softmax(scores)

    def predict_proba(self, X: Any) -> Array:
        """p(class | row), with a column for each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict_top(self, X: Any, k: int = 5) -> tuple[Array, Array]:
        """Each row's k likeliest classes, best first, and their probabilities.

        Returns
        -------
        labels, probabilities : ndarray of shape (rows, k)
            With fewer than k classes, they have a column for each class.
        """
        k, probabilities = check_count("k", k), self.predict_proba(X)
        best = top_indices(probabilities, k)
        return self.classes_[best], np.take_along_axis(probabilities, best, axis=1)

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        scores = self.decision_function(X)
        best = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[best]


def _landmarks(labels: Labels, n_landmarks: int) -> Array:
    """Indices of a seeded sample that favours small classes, so that none is left out."""
    totals = np.bincount(labels.codes, labels.weights)
    p = labels.weights / np.sqrt(np.where(totals > 0, totals, 1))[labels.codes]
    n_landmarks = min(n_landmarks, int(np.count_nonzero(p)))
    rng = np.random.default_rng(0)
    return np.sort(rng.choice(len(p), n_landmarks, replace=False, p=p / p.sum()))


def dense_gram(K: Array) -> GramOperator:
    """Wrap a kernel matrix of shape (n_samples, n_samples)."""
    matrix = DenseMatrix(K)
    return GramOperator(lambda dual: matrix.product(dual), np.maximum(K.diagonal(), 0))


def _linear_gram(X: FeatureBlocks, gamma: float) -> GramOperator:
    """`gamma X X'`, which is never built."""
    diagonal = gamma * X.squared_norms()
    grams = [block.gram_operator() for block in X.blocks]

    def multiply(dual: Array) -> Array:
        return gamma * np.sum([gram(np.ascontiguousarray(dual)) for gram in grams], axis=0)

    return GramOperator(multiply, diagonal)
