from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data import InputFormat, as_dataset, read_labels
from .._kernels import Array
from .._linalg import (
    DenseMatrix,
    LazyDense,
    Matrix,
    SparseMatrix,
    SparseMinusRankOne,
    as_sparse,
    fixed_slices,
)
from .._settings import check_choice, check_number, check_switch
from ._base_classifier import BaseKernelClassifier, dense_gram
from ._kernel import Kernel, KernelExpansion
from ._state import KERNEL_LOGISTIC_STATE
from ._vectors import FeatureBlocks


class KernelLogisticRegression(BaseKernelClassifier):
    """Logistic regression in a kernel's space, solved in the dual.

    Scores are ``K(X, training rows) @ dual_coef_.T + intercept_``. More than two classes share
    one softmax.

    Parameters
    ----------
    kernel : {"linear", "poly", "rbf", "precomputed"}, default="linear"
        ``x.y``, ``(1 + gamma x.y) ** degree`` or ``exp(-gamma |x - y|^2)``. The linear one never
        builds its matrix. With "precomputed", X is the kernel against the training rows.
    C : float, default=1.0
        The inverse strength of the penalty, as in `LogisticRegression`.
    degree : int, default=2
    gamma : float, "scale" or "auto", default="scale"
        As in `SVC`: "scale" is ``1 / (n_features * X.var())``, and "auto" ``1 / n_features``.
    fit_intercept : bool or "auto", default="auto"
        Add an intercept with no penalty. The dual of Jaakkola and Haussler has none, so "auto"
        adds one only with `class_weight`, which works by moving the border. Set it for a linear
        kernel on data that is not centred.
    class_weight : dict, "balanced" or None, default=None
    tol : float, default=1e-10
        Stop when the duality gap is below this share of the objective.
    max_iter : int, default=100
        Newton steps.
    memory : float, default=1024
        In MiB. A kernel matrix larger than this is replaced by a low-rank one, with a warning.
    n_jobs : int or None, default=-1

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    dual_coef_ : ndarray of shape (classes, rows), or (1, rows) for two classes
        ``C * weight * (y - p)``. For two classes that is ``C * weight * S * lambda``, with S the
        label's sign and lambda in [0, 1].
    intercept_ : ndarray of shape (classes,), or (1,) for two classes
    rank_ : int or None
        The rank of the approximation, if there was one.
    n_iter_ : int
    converged_ : bool
    """

    _codec = KERNEL_LOGISTIC_STATE
    _input_format: InputFormat
    _expansion: KernelExpansion
    _support: Matrix | None

    def __init__(
        self,
        kernel: str = "linear",
        *,
        C: float = 1.0,
        degree: int = 2,
        gamma: float | str = "scale",
        fit_intercept: bool | str = "auto",
        class_weight: Any = None,
        tol: float = 1e-10,
        max_iter: int = 100,
        memory: float = 1024,
        n_jobs: int | None = -1,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.degree = degree
        self.gamma = gamma
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.memory = memory
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X, a sparse matrix, an array or a data frame of numbers."""
        check_choice("kernel", self.kernel, ("linear", "poly", "rbf", "precomputed"))
        if not (isinstance(self.gamma, str) and self.gamma in ("scale", "auto")):
            check_number('gamma, unless "scale" or "auto",', self.gamma, "(0, inf)")
        self._check_solver_settings()
        intercept = check_switch("fit_intercept", self.fit_intercept, self.class_weight is not None)
        with self._thread_pool():
            dataset = as_dataset(X)
            rows = dataset.numbers(None, type(self).__name__, allow_missing=False)
            labels = read_labels(y, dataset.n_rows, sample_weight, self.class_weight)
            if self.kernel == "precomputed":
                result = self._minimize(dense_gram(_checked_kernel(rows)), labels, intercept)
                expansion = KernelExpansion(Kernel("linear", 1, 1), None, *result.theta[:2])
                fitted = self._fitted_attributes(result, labels, expansion)
            else:
                kernel = Kernel(self.kernel, self._gamma(rows, labels.weights), self.degree)
                features = _features(rows, rows, kernel)
                fitted = self._fit_expansion(features, kernel, labels, intercept)
            support = fitted["_expansion"].support
        input_format = InputFormat(dataset.n_columns, dataset.labels)
        fitted |= {"_input_format": input_format, **input_format.attributes()}
        self._set(_support=None if support is None else rows.take(rows=support), **fitted)
        return self

    @property
    def coef_(self) -> Array:
        """For the linear kernel, of shape (classes, features), or (1, features) for two classes."""
        check_is_fitted(self)
        kernel, weights = self._expansion.kernel, self._expansion.weights
        if kernel.name != "linear" or self.kernel == "precomputed":
            raise AttributeError('coef_ needs kernel="linear".')
        rows = self._support
        return (weights if rows is None else rows.transposed_product(weights)).T.copy()

    def _gamma(self, rows: Matrix, weights: Array) -> float:
        if self.kernel == "linear":
            return 1
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        fractions = weights / (weights.sum() * rows.shape[1])
        mean = fractions @ rows.row_sums()
        if isinstance(rows, DenseMatrix):
            rows, mean = DenseMatrix(rows.values - mean), 0
        variance = fractions @ rows.row_sums(squared=True) - mean**2
        return 1 / (rows.shape[1] * (variance if self.gamma == "scale" and variance > 0 else 1))

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        name = type(self).__name__
        rows = self._input_format.read(X, name).numbers(None, name, allow_missing=False)
        if self._support is None:
            return rows.product(self._expansion.weights) + self._expansion.intercept
        features = _features(rows, self._support, self._expansion.kernel)
        support = _features(self._support, self._support, self._expansion.kernel)
        return self._expansion.scores(features, support)


def _features(rows: Matrix, train: Matrix, kernel: Kernel) -> FeatureBlocks:
    if isinstance(train, SparseMatrix):
        return FeatureBlocks([SparseMinusRankOne.of(as_sparse(rows))])
    # Shift by a training sample: distances far from the origin would lose precision.
    values = rows.dense() - train.values[0] if kernel.name == "rbf" else rows.dense()
    return FeatureBlocks([LazyDense.of(values)])


def _checked_kernel(rows: Matrix) -> Array:
    if rows.shape[0] != rows.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix; got shape {rows.shape}.")
    K = rows.dense()
    tolerance = 1e-4 * max(K.max(), -K.min())
    if any(np.abs(K[part] - K[:, part].T).max() > tolerance for part in fixed_slices(len(K), 256)):
        raise ValueError("A precomputed kernel must be symmetric.")
    return K
