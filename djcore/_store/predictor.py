"""A stored model, opened to predict and nothing else."""

import os
from typing import Any

import numpy as np

from .._errors import DataError
from .._inference import FittedModel, top_indices
from .._kernels import Array, check_jobs
from .._settings import check_count
from ..sequences import encode
from .archive import Archive, open_archive
from .kinds import pipeline_steps
from .model_file import read_for_prediction


class Predictor:
    """Opens a model file to predict, with the answers of the estimator that `load` gives.

    It starts quickly: a model of text needs NumPy alone, and others import what they need. Any
    number of threads may share one, and it works in a forked child. Its pickle holds the whole
    model, not the path. See docs/guide/serving.md.

    Parameters
    ----------
    path : str or path
        A file from `save` or `djcore train`. It is read at once, and not needed afterwards.
    n_jobs : int or None, default=1
        Threads for one call with many rows; -1 is every core. The result does not depend on it.
    max_memory : int or str, optional
        As for `load`.

    Raises
    ------
    DataError
        If the file is damaged, or its model is not fitted or has no classes or components.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        n_jobs: int | None = 1,
        max_memory: int | str | None = None,
    ) -> None:
        self._n_jobs = check_jobs(n_jobs)
        with open_archive(path, max_memory) as file:
            self._parts, self._metadata = _Parts(file.model(), {}, file), file.metadata
            self._stored = read_for_prediction(self._parts.root, self._parts)
        self._parts.file = None
        try:
            self._prepare()
        except ValueError as error:
            raise DataError(f"{os.fsdecode(path)}: {error}") from None

    def _prepare(self) -> None:
        model = self._stored
        self._alphabet = self._metadata.get("alphabet") if "schema" in self._metadata else None
        if isinstance(model, FittedModel):
            # Made now: a cached property takes a lock, which a fork could copy while it is held.
            model.few_texts  # noqa: B018
        self._model = model if isinstance(model, FittedModel) else _Steps(model, self._n_jobs)

    def __getstate__(self) -> dict[str, Any]:
        root, arrays = self._parts.root, self._parts.arrays
        return {"model": root, "arrays": arrays, "metadata": self._metadata, "n_jobs": self._n_jobs}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._parts = _Parts(state["model"], state["arrays"])
        self._metadata, self._n_jobs = state["metadata"], state["n_jobs"]
        self._stored = read_for_prediction(self._parts.root, self._parts)
        self._prepare()

    def _rows(self, X: Any) -> Any:
        """`djcore train` gives aligned sequences to the estimator as codes, so do the same."""
        return encode(X, self._alphabet) if self._alphabet and np.ndim(X) == 1 else X

    @property
    def classes_(self) -> Array:
        """The labels, in the order of `predict_proba`. For a mixture, its components' numbers."""
        classes = self._model.classes
        return np.arange(len(self._model.intercepts)) if classes is None else classes

    def predict(self, X: Any) -> Any:
        """Each row's class, by any stored threshold, or None where the model abstains.

        X is what the estimator takes, such as a list of strings. With several labels a row, the
        result has the form that y had in training.
        """
        return self._model.predict(self._rows(X), self._n_jobs)

    def predict_proba(self, X: Any) -> Array:
        """The probabilities, with a column for each of `classes_`."""
        return self._model.predict_proba(self._rows(X), self._n_jobs)

    def predict_top(self, X: Any, k: int = 5) -> tuple[Array, Array]:
        """Each row's k likeliest classes, best first, and their probabilities: each (rows, k)."""
        return self._model.predict_top(self._rows(X), k, self._n_jobs)


class _Parts:
    """The file's JSON and arrays, kept for a pickle. The model shares the largest of them."""

    def __init__(self, root: Any, arrays: dict[int, Array], file: Archive | None = None) -> None:
        self.root, self.arrays, self.file = root, arrays, file

    def array(self, number: int) -> Array:
        if self.file is not None:
            self.arrays[number] = self.file.array(number)
        return self.arrays[number]

    def reserve(self, n_bytes: float, what: str) -> None:
        if self.file is not None:
            self.file.reserve(n_bytes, what)


class _Steps:
    """The methods of a `FittedModel`, for a pipeline or an estimator that has none."""

    def __init__(self, estimator: Any, n_jobs: int | None) -> None:
        *self._transformers, self._last = steps = pipeline_steps(estimator)
        name = type(self._last).__name__
        # scikit-learn is loaded by now, as the estimator is.
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(self._last)
        except NotFittedError:
            raise ValueError(f"The model's {name} was saved before it was fitted.") from None
        if not hasattr(self._last, "predict"):
            raise ValueError(f"The model ({name}) has no classes to predict.")
        self.classes = getattr(self._last, "classes_", None)
        self.intercepts: Any = getattr(self._last, "weights_", None)
        for step in steps:
            if "n_jobs" in vars(step):
                step.n_jobs = n_jobs

    def _input(self, X: Any) -> Any:
        for step in self._transformers:
            X = step.transform(X)
        return X

    def predict(self, X: Any, _: Any) -> Any:
        return self._last.predict(self._input(X))

    def predict_proba(self, X: Any, _: Any) -> Array:
        method = "component_proba" if self.classes is None else "predict_proba"
        return getattr(self._last, method)(self._input(X))

    def predict_top(self, X: Any, k: int, _: Any) -> tuple[Array, Array]:
        if self.classes is not None:
            return self._last.predict_top(self._input(X), k)
        k, proba = check_count("k", k), self.predict_proba(X, None)
        best = top_indices(proba, k)
        return best, np.take_along_axis(proba, best, axis=1)
