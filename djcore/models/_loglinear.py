import os
from typing import Any, Self

import numpy as np

from .._compat import released_classes
from .._data import InputFormat, read_training_set
from .._fitting import LastFit, fit_linear
from .._inference import FittedModel, LinearCoefficients
from .._kernels import Array
from .._settings import check_choice, check_number
from .._state import LINEAR_STATE, linear_attributes, linear_coefficients, linear_model
from .._updating import StreamLimits, labelled_batch, update_linear
from . import _dask
from ._base import Classifier
from ._streaming import StreamingEstimator


class LogLinearClassifier(Classifier, StreamingEstimator):
    """Multinomial logistic regression with an L2 penalty: scikit-learn's model, fitted faster.

    Parameters
    ----------
    C : float, default=1.0
        The inverse strength of the penalty, as in `LogisticRegression`. It may be infinite.
    solver : {"auto", "scipy", "native"}, default="auto"
        "auto" takes SciPy's L-BFGS for small problems and the native one for the rest. On sparse
        rows it first tries dual coordinate ascent.
    tol : float, default=1e-4
        Stop when four iterations together lower the loss by less than this share of it, or when
        the duality gap is less than that.
    max_iter : int, default=500
    class_weight : dict, "balanced" or None, default=None
    warm_start : bool, default=False
        Start from the last fit, if it had the same classes and width.
    half_life : float or None, default=None
        For `partial_fit`: a row counts half as much once this many more have come.
    n_jobs : int or None, default=-1
        Threads; -1 is every core. The result does not depend on it.
    random_state : object, default=None
        Accepted so that the estimator can stand in for scikit-learn's. Nothing here is random.
    verbose : int, default=0
        Above 0, show a progress bar.
    checkpoint : path or None, default=None
        A file for the solver's state. A fit that finds it there goes on from it, and a fit that
        ends removes it.
    checkpoint_every : float, default=60.0
        Seconds between writes of that file.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    coef_ : ndarray of shape (classes, features), or (1, features) for two classes
    intercept_ : ndarray of shape (classes,), or (1,) for two classes
    n_samples_seen_ : float
    n_iter_ : int
    converged_ : bool
    history_ : ndarray of shape (n_iter_ + 1,)
        The summed log-loss plus ``||coef_||^2 / (2 C)``, at the start and after each iteration.
    """

    coef_: Array
    intercept_: Array
    _input_format: InputFormat
    #: Stands for `coef_` until that is asked for, where it would be vast and nearly all zeros.
    _merged: LinearCoefficients | None = None
    _codec = LINEAR_STATE

    def __init__(
        self,
        C: float = 1.0,
        *,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 500,
        class_weight: Any = None,
        warm_start: bool = False,
        half_life: float | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float = 60.0,
    ) -> None:
        self.C = C
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.half_life = half_life
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.checkpoint = checkpoint
        self.checkpoint_every = checkpoint_every

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X, a sparse matrix, an array or a data frame of numbers."""
        check_number("C", self.C, "(0, inf]")
        check_choice("solver", self.solver, ("auto", "scipy", "native"))
        with self._thread_pool(), self._monitors() as new_monitor:
            rows = read_training_set(X, y, sample_weight, class_weight=self.class_weight)
            alike = (
                np.array_equal(getattr(self, "classes_", ()), rows.classes)
                and self.n_features_in_ == rows.header.n_columns
            )
            last, C = None, float(self.C)
            if self.warm_start and alike:
                n_rows = getattr(self, "n_samples_seen_", np.inf)
                last = LastFit(linear_coefficients(self.__dict__), n_rows, self._must_resume)
            coefficients, state, monitor = fit_linear(rows, C, self.solver, last, new_monitor)
        input_format = InputFormat(rows.header.n_columns, rows.header.labels)
        self._finish(monitor, **linear_attributes(coefficients, input_format, rows.classes, state))
        if coefficients.groups is not None:
            self.__dict__.pop("coef_", None)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows, as `JointDensityClassifier.partial_fit` does."""
        check_number("C", self.C, "(0, inf]")
        check_choice("solver", self.solver, ("auto", "scipy", "native"))
        limits, seen, known = StreamLimits.of(self), self._seen(), vars(self).get("classes_")
        with self._thread_pool():
            dataset, C = self._read_batch(X), float(self.C)
            batch = labelled_batch(
                dataset, y, sample_weight, classes, known, seen, self.class_weight
            )
            if self._has_begun:
                old, monitor = linear_coefficients(self.__dict__), self._new_monitor()
                new, state = update_linear(old, self._stream, batch, limits, C, monitor)
                input_format = self._input_format
            else:
                rows, input_format = (
                    batch.training_set(),
                    InputFormat(dataset.n_columns, dataset.labels),
                )
                new, state, monitor = fit_linear(rows, C, self.solver, None, self._new_monitor)
        attributes = linear_attributes(new, input_format, batch.classes, state)
        self._replace_fitted(monitor, attributes, dropped=("coef_",))
        return self

    @property
    def _fitted(self) -> FittedModel:  # type: ignore[override]
        # Made at each use, since `coef_` and `intercept_` may be assigned to.
        if "intercept_" not in self.__dict__:
            raise AttributeError("_fitted")
        return linear_model(self.__dict__)

    def __getattr__(self, name: str) -> Any:
        if name != "coef_" or (merged := self._merged) is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self.coef_, self._merged = merged.rows(slice(None)).T, None
        return self.coef_

    @_dask.blockwise(_dask.decisions)
    def decision_function(self, X: Any) -> Array:
        """``X @ coef_.T + intercept_``; for two classes, the second's log-odds."""
        return self._model().decision_function(X, self.n_jobs)


__getattr__ = released_classes(__name__)
