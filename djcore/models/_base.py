"""What the estimators share: reading X, running a solver, and naming its results."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._data import ColumnInfo, Dataset, as_dataset, reorder
from .._inference import log_normalized
from .._kernels import Array, ThreadPool, check_jobs, passes, slices
from .._settings import check_count, check_number
from .._solvers import Checkpoint, Monitor
from . import _lazy

# Prediction holds about this many scores on each thread at a time.
_SCORES_A_BLOCK = 1 << 20


class Threaded(BaseEstimator):
    n_jobs: int | None

    def _thread_pool(self) -> ThreadPool:
        return ThreadPool(check_jobs(self.n_jobs))


class OnColumns(Threaded):
    """`fit` works on local values and sets its attributes last, so an error changes nothing."""

    n_features_in_: int
    feature_names_in_: Array
    _labels: Array | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _columns_used(self) -> Array:
        return np.arange(self.n_features_in_)

    def _dataset(self, X: Any, pool: ThreadPool) -> Dataset:
        """New rows, with their columns in the order of the training rows."""
        if isinstance(X, Dataset):
            return X
        if "n_features_in_" not in self.__dict__:
            check_is_fitted(self)
        dataset = as_dataset(X, pool)
        ours, theirs = self._labels, dataset.labels
        if ours is not None and theirs is not None and ours.tolist() != theirs.tolist():
            named = hasattr(self, "feature_names_in_") and dataset.names is not None
            if named or set(ours) == set(theirs):
                reorder(dataset, ours, self._columns_used())
        if dataset.n_columns != self.n_features_in_:
            raise ValueError(
                f"X has {dataset.n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return dataset

    def _n_scores(self) -> int:
        return 1

    def _blockwise(self, X: Any, function: Callable[[Dataset, ThreadPool], Array]) -> Array:
        """Stack `function` of a few rows at a time, so that only its result is held for all."""
        with self._thread_pool() as pool:
            dataset = self._dataset(X, pool)
            n, stored = dataset.n_rows, dataset.stored
            entries = dataset.n_columns if stored is None else stored.values.size // n
            step = max(_SCORES_A_BLOCK // max(self._n_scores(), entries // 4, 16), 1 << 12)
            if n < 4 * step:
                return function(dataset, pool)
            first = function(dataset.take_rows(slice(0, 1)), pool)
            out = np.empty((n, *first.shape[1:]), first.dtype)

            def fill(rows: slice) -> None:
                out[rows] = function(dataset.take_rows(rows), ThreadPool())

            pool.map(fill, slices([*range(0, n, step), n]))
            return out

    def _set(self, dataset: ColumnInfo, **fitted: Any) -> None:
        self.__dict__.pop("feature_names_in_", None)
        if dataset.names is not None:
            fitted["feature_names_in_"] = dataset.names
        self.__dict__.update(fitted, n_features_in_=dataset.n_columns, _labels=dataset.labels)


class Estimator(OnColumns):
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

            with tqdm(total=max_iter, desc=type(self).__name__) as bar:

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

    def _finish(self, dataset: ColumnInfo, monitor: Monitor, **fitted: Any) -> None:
        if monitor.reason == "max_iter":
            warnings.warn(
                f"{type(self).__name__} did not converge in max_iter={self.max_iter} iterations. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._set(
            dataset,
            **fitted,
            n_iter_=monitor.n_iter,
            converged_=monitor.reason != "max_iter",
            history_=np.array(monitor.history),
        )


class Classifier(ClassifierMixin, Estimator):
    classes_: Array

    def _class_scores(self, X: Any, pool: ThreadPool) -> Array:
        """log p(class | row) in float64, up to a constant for each row."""
        raise NotImplementedError

    def _n_scores(self) -> int:
        return len(getattr(self, "weights_", self.classes_))

    def _log_proba(self, X: Any, pool: ThreadPool) -> Array:
        return log_normalized(self._class_scores(X, pool), pool)

    @_lazy.blockwise(_lazy.labels)
    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        best = self._blockwise(X, lambda rows, pool: self._class_scores(rows, pool).argmax(axis=1))
        return self.classes_[best]

    @_lazy.blockwise(_lazy.by_class)
    def predict_log_proba(self, X: Any) -> Array:
        """log p(class | row), with a column for each of `classes_`."""
        return self._blockwise(X, self._log_proba)

    @_lazy.blockwise(_lazy.by_class)
    def predict_proba(self, X: Any) -> Array:
        """p(class | row), with a column for each of `classes_`."""
        return self._blockwise(X, lambda rows, pool: passes.exp(self._log_proba(rows, pool), pool))

    @_lazy.summed(_lazy.accuracy)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        return float(super().score(X, y, sample_weight))
