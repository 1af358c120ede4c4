"""What the estimators share: running a solver, and naming its results."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._data import numpy_labels
from .._fields import PicklesByFields
from .._inference import FittedModel, coef_of, intercept_of
from .._kernels import Array, ThreadPool, check_jobs
from .._progress import showing_progress
from .._settings import check_count, check_number
from .._shards import is_dask
from .._solvers import Checkpoint, Monitor
from . import _dask


class Threaded(PicklesByFields, BaseEstimator):
    """The base of all: `fit` works on local values and sets its attributes last, so an error
    changes nothing."""

    n_jobs: int | None

    def _thread_pool(self) -> ThreadPool:
        return ThreadPool(check_jobs(self.n_jobs))

    def _set(self, **fitted: Any) -> None:
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        self.__dict__.update(fitted)


class IterativeEstimator(Threaded):
    """One that is fitted by a solver, under a `Monitor`."""

    tol: float
    max_iter: int
    verbose: int
    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_every: float = 60.0

    @contextmanager
    def _monitors(self) -> Iterator[Callable[[], Monitor]]:
        """A maker of monitors, one for each run, that share a progress bar and a checkpoint."""
        check_number("tol", self.tol, "[0, inf)")
        max_iter = check_count("max_iter", self.max_iter)
        with self._checkpoint() as checkpoint:
            if not self.verbose:
                yield lambda: Monitor(self.tol, max_iter, None, checkpoint)
                return
            from tqdm.auto import tqdm

            with showing_progress(True), tqdm(total=max_iter, desc=type(self).__name__) as bar:

                def report(loss: float) -> None:
                    bar.set_postfix_str(f"loss={loss:.6g}", refresh=False)
                    bar.update()

                def start() -> Monitor:
                    bar.reset()
                    return Monitor(self.tol, max_iter, report, checkpoint)

                yield start
                bar.total = bar.n

    @contextmanager
    def _checkpoint(self) -> Iterator[Checkpoint | None]:
        check_number("checkpoint_every", self.checkpoint_every, "[0, inf)")
        if self.checkpoint is None:
            yield None
            return
        if not isinstance(self.checkpoint, str | os.PathLike):
            raise ValueError(f"checkpoint must be a path or None; got {self.checkpoint!r}.")
        checkpoint, done = Checkpoint(self.checkpoint, self.checkpoint_every), False
        try:
            yield checkpoint
            done = True
        finally:
            checkpoint.close(done=done)

    def _warn_unless_converged(self, monitor: Monitor) -> None:
        if monitor.reason == "max_iter":
            warnings.warn(
                f"{type(self).__name__} did not converge in max_iter={self.max_iter} iterations. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _finish(self, monitor: Monitor, **fitted: Any) -> None:
        self._warn_unless_converged(monitor)
        self._set(
            **fitted,
            n_iter_=monitor.n_iter,
            converged_=monitor.reason != "max_iter",
            history_=np.array(monitor.history),
        )


class ColumnEstimator(IterativeEstimator):
    """An estimator of columns, which leaves prediction to its `FittedModel`."""

    _fitted: FittedModel
    n_features_in_: int
    feature_names_in_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _model(self) -> FittedModel:
        # scikit-learn's check is slow beside one prediction.
        if "n_features_in_" not in self.__dict__:
            check_is_fitted(self)
        return self._fitted


class BaseClassifier(ClassifierMixin, ColumnEstimator):
    """With one label a row, or several."""

    classes_: Array

    def predict_top(self, X: Any, k: int = 5) -> tuple[Array, Array]:
        """Each row's k likeliest classes, best first, and their probabilities.

        Returns
        -------
        labels, probabilities : ndarray of shape (rows, k)
            With fewer than k classes, they have a column for each class.
        """
        if is_dask(X):
            return _dask.top(self, X, k)
        return self._model().predict_top(X, k, self.n_jobs)


class CoefficientsMixin(BaseClassifier):
    """Has scikit-learn's attributes of a linear model, if its sources make it one."""

    @property
    def coef_(self) -> Any:
        """Of shape (classes, features), or (1, features) for two classes and one label a row.

        ``X @ coef_.T + intercept_`` is `decision_function`; for one of three or more classes, its
        log-softmax is. It is computed at each use. Where the decision is not linear, an
        AttributeError says why. docs/guide/serving.md says what the features of texts are.
        """
        return coef_of(self._model())

    @property
    def intercept_(self) -> Array:
        """One for each row of `coef_`."""
        return intercept_of(self._model())


class Classifier(BaseClassifier):
    @_dask.blockwise(_dask.labels)
    def predict(self, X: Any) -> Array:
        """The most probable class of each row, unless a threshold or abstention has been set."""
        model = self._model()
        return model.rule.labels(self.classes_, model.predict_index(X, self.n_jobs))

    @_dask.blockwise(_dask.by_class)
    def predict_log_proba(self, X: Any) -> Array:
        """log p(class | row), with a column for each of `classes_`."""
        return self._model().predict_log_proba(X, self.n_jobs)

    @_dask.blockwise(_dask.by_class)
    def predict_proba(self, X: Any) -> Array:
        """p(class | row), with a column for each of `classes_`."""
        return self._model().predict_proba(X, self.n_jobs)

    @_dask.summed(_dask.accuracy)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return float(super().score(X, numpy_labels(y), sample_weight))
