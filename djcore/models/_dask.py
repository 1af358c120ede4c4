"""Lets a method that maps rows to rows take a Dask collection, and return a lazy one."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._data import is_marked, row_weights
from .._inference import rule_of
from .._kernels import Array, ThreadPool
from .._linalg import float_type
from .._settings import check_count
from .._shards import Batch, is_dask

Method = TypeVar("Method", bound=Callable[..., Any])


def blockwise(empty: Callable[[Any, Any], Any]) -> Callable[[Method], Method]:
    """`empty(model, rows)` is the result for no rows, which gives Dask its type and width."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def dispatch(self: Any, X: Any) -> Any:
            return (
                _lazily(self, getattr(type(self), method.__name__), empty, X)
                if is_dask(X)
                else method(self, X)
            )

        return cast(Method, dispatch)

    return decorate


def _lazily(
    model: Any, method: Callable[..., Any], empty: Callable[[Any, Any], Any], X: Any
) -> Any:
    from .._shards import map_rows

    check_is_fitted(model)
    shape: Any = X.shape if hasattr(X, "numblocks") else ()
    expected = getattr(model, "n_features_in_", None)
    if expected and len(shape) == 2 and shape[1] != expected and not np.isnan(shape[1]):
        raise ValueError(
            f"X has {shape[1]} features, but {type(model).__name__} is expecting {expected} "
            "features as input."
        )
    model = _on_one_thread(model)
    return map_rows(functools.partial(method, model), functools.partial(empty, model), X)


def _on_one_thread(model: Any) -> Any:
    """Dask already runs a block on each of its threads."""
    model = copy.copy(model)
    model.n_jobs = 1
    return model


def top(model: Any, X: Any, k: int) -> tuple[Any, Any]:
    """`predict_top` as two lazy arrays, which share their work if they are computed together."""
    check_is_fitted(model)
    k = min(check_count("k", k), len(model.classes_))
    dtype = np.dtype([("label", model.classes_.dtype), ("probability", np.float64)])
    found = _lazily(
        model, functools.partial(_top_records, k, dtype), lambda *_: np.empty((0, k), dtype), X
    )
    return found["label"], found["probability"]


def _top_records(k: int, dtype: Any, model: Any, X: Any) -> Array:
    labels, probabilities = model.predict_top(X, k)
    records = np.empty(labels.shape, dtype)
    records["label"], records["probability"] = labels, probabilities
    return records


def numbers(model: Any, rows: Any) -> Array:
    return np.empty(0)


def labels(model: Any, rows: Any) -> Array:
    return rule_of(model).labels(model.classes_, np.zeros(0, np.intp))


def label_sets(model: Any, rows: Any) -> Any:
    label_format = model._fitted.label_format
    if not label_format.is_matrix:
        return np.empty(0, object)
    return label_format.build(np.zeros(1, int), np.zeros(0, int), model.classes_)


def components(model: Any, rows: Any) -> Array:
    return np.empty(0, np.intp)


def by_class(model: Any, rows: Any) -> Array:
    return np.empty((0, len(model.classes_)))


def by_component(model: Any, rows: Any) -> Array:
    return np.empty((0, len(model.weights_)))


def decisions(model: Any, rows: Any) -> Array:
    return (numbers if len(model.classes_) == 2 else by_class)(model, rows)


def filled(model: Any, rows: Any) -> Any:
    if hasattr(rows, "columns"):
        return rows.iloc[:0]
    if np.ndim(rows) == 1:
        return np.empty(0, object)
    dtype = float_type(rows.dtype) if rows.dtype.kind in "biuf" else object
    kind = sparse.csr_matrix if isinstance(rows, sparse.spmatrix) else sparse.csr_array
    return (kind if sparse.issparse(rows) else np.empty)((0, model.n_features_in_), dtype=dtype)


def summed(on_dask: Callable[..., Any]) -> Callable[[Method], Method]:
    """For a method that sums over the rows: `on_dask` takes its place when X is Dask's."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def dispatch(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
            return (on_dask if is_dask(X) else method)(self, X, *args, **kwargs)

        return cast(Method, dispatch)

    return decorate


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    if y is None:
        raise ValueError("The accuracy requires y to be passed, but the target y is None.")
    marker = getattr(model, "unlabeled", None)
    n_correct, weight = _total(model.predict(X), y, sample_weight, _n_correct, marker)
    return n_correct / weight


def subset_accuracy(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    n_correct, weight = _total(X, y, sample_weight, _n_same_labels, model._model())
    return n_correct / weight


def _n_same_labels(batch: Batch, model: Any) -> tuple[float, float]:
    weights = _weights(batch)
    right = model.is_right(batch.X, batch.y, 1) if len(weights) else 0
    return (weights * right).sum(), weights.sum()


def likelihood(model: Any, X: Any, sample_weight: Any) -> tuple[float, float]:
    return _total(model.score_samples(X), None, sample_weight, _likelihood)


def _total(
    results: Any, y: Any, sample_weight: Any, function: Callable[..., Any], *args: Any
) -> tuple[float, float]:
    from .._shards import dask_batches

    with ThreadPool():
        total, weight = dask_batches(results, y, sample_weight).total(function, *args)
    if not weight:
        raise ValueError("No row counts: there is none, or each is unlabelled or has no weight.")
    return float(total), float(weight)


def _weights(batch: Batch) -> Array:
    """A block may have no rows, or no weight."""
    given, n = batch.sample_weight, batch.X.shape[0] if sparse.issparse(batch.X) else len(batch.X)
    return row_weights(given, n) if n and (given is None or np.any(given)) else np.zeros(n)


def _n_correct(batch: Batch, marker: Any) -> tuple[float, float]:
    from sklearn.metrics import accuracy_score

    y, weights = batch.y, _weights(batch)
    y = np.ravel(np.asarray(y, object) if isinstance(y, list) and marker is not None else y)
    if marker is not None:
        weights[is_marked(y, marker)] = 0
    # A row that the model abstains on is not right.
    total, kept = weights.sum(), (weights > 0) & ~pd.isna(batch.X)
    if not kept.any():
        return 0.0, total
    truth, found = y[kept].tolist(), batch.X[kept].tolist()
    return accuracy_score(truth, found, normalize=False, sample_weight=weights[kept]), total


def _likelihood(batch: Batch) -> tuple[float, float]:
    weights = _weights(batch)
    return (weights * batch.X).sum(), weights.sum()
