"""Fits a chosen model, and measures it on held-out rows."""

import os
import time
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from .._data import as_dataset, read_labels
from .._errors import plural
from .._kernels import Array, ThreadPool
from .._lazy import issparse
from .._settings import is_auto
from .._tuning import make_folds, search_penalty
from ..fisher import take_rows
from ..io import Data
from ..models import JointDensityClassifierCV, MultiLabelClassifier
from ._model import Model, locate_errors
from ._selection import UNLABELED
from ._splits import labelled_mask

# If `_fit_cost` times the number of classes is below this, even `fast` makes a validation fit.
_MAX_QUICK_FIT_COST = 1_000_000
_MEASURE_THEMSELVES = JointDensityClassifierCV, MultiLabelClassifier


def fit(
    model: Model,
    data: Data,
    *,
    fast: bool = False,
    time_budget: float | None = None,
    keep_C: bool = False,
    verbose: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Model:
    """Fit a `Model` from `choose` in place, and set its `held_out_accuracy`.

    `JointDensityClassifierCV`, `MultiLabelClassifier` and a fit of sparse weights measure
    themselves. Another classifier is first fitted to two thirds of the rows; a log-linear or Fisher
    one has its C chosen that way too, unless `keep_C` or `fast`. `fast` measures only where that
    costs next to nothing. `time_budget` bounds tuning, in seconds.
    `checkpoint` is the estimator's argument for the last fit alone; any tuning is done again.
    """
    deadline = np.inf if time_budget is None else time.perf_counter() + time_budget
    estimator = model.estimator
    params = estimator.get_params()
    if checkpoint is not None and "checkpoint" not in params:
        raise ValueError(f"{type(estimator).__name__} takes no --checkpoint.")
    if needs_labels(estimator) and data.y is not None and not (kept := labelled_mask(data)).all():
        model.notes.append(f"Left out: {plural(int((~kept).sum()), 'row')} with no label.")
        data = data.subset(kept)
    y = targets(estimator, data)
    if "time_budget" in params and time_budget is not None:
        estimator.set_params(time_budget=time_budget)
    with locate_errors(data):
        X = model.rows(data)
        if y is not None and not isinstance(estimator, _MEASURE_THEMSELVES):
            single_fit = fast or "unlabeled" in params
            if not single_fit or _fit_cost(X) * len(set(y.tolist())) <= _MAX_QUICK_FIT_COST:
                _validate(model, X, y, not (single_fit or keep_C), deadline)
        fit_once(model, X, y, verbose, checkpoint)
    if getattr(estimator, "best_index_", None) is not None:
        results = estimator.cv_results_
        model.held_out_accuracy = float(results["mean_test_accuracy"][estimator.best_index_])
        model.notes.append(
            f"Tried {plural(len(results['params']), 'setting')}: {_describe_best(estimator)}."
        )
    return model


def needs_labels(estimator: Any) -> bool:
    """Whether it has no use for a row with no label."""
    if isinstance(estimator, MultiLabelClassifier):
        return False
    return bool(is_classifier(estimator)) and "unlabeled" not in estimator.get_params()


def targets(estimator: Any, data: Data) -> Array | None:
    """The estimator's y, of shape (n_samples,), with `UNLABELED` for None. None for a density."""
    if data.y is None or not is_classifier(estimator):
        return None
    if isinstance(estimator, MultiLabelClassifier):
        return data.as_multilabel().y
    return np.array([label or UNLABELED for label in data.y.tolist()], object)


def fit_once(model: Model, X: Any, y: Array | None, verbose: bool, checkpoint: Any) -> None:
    """`verbose` and `checkpoint` hold for this fit alone, so they are not saved with the model."""
    estimator = model.estimator
    params = estimator.get_params()
    changed: dict[str, Any] = {
        name: 1 for name in ("verbose", "model__verbose") if verbose and name in params
    }
    if checkpoint is not None:
        changed["checkpoint"] = checkpoint
    try:
        estimator.set_params(**changed).fit(X, y)
    finally:
        estimator.set_params(**{name: params[name] for name in changed})
    if (accuracy := getattr(estimator, "_held_out_accuracy", None)) is not None:
        model.held_out_accuracy = accuracy


def _fit_cost(X: Any) -> int:
    """A rough cost in characters of text. A number counts as ten."""
    if isinstance(X, list):
        return sum(map(len, X))
    if hasattr(X, "select_dtypes"):
        texts = (X[name].tolist() for name in X if X[name].dtype == object)
        return X.size * 10 + sum(len(text or "") for column in texts for text in column)
    return 10 * int(X.nnz if issparse(X) else X.size)


def _validate(model: Model, X: Any, y: Array, tune_C: bool, deadline: float) -> None:
    """Set `held_out_accuracy` from one fold. With `tune_C`, also set the estimator's best C."""
    labels = read_labels(y, len(y), None, None, UNLABELED)
    with ThreadPool(1):
        splits = make_folds(None, as_dataset(X), labels, None, np.random.default_rng(0))
    if not splits:
        return
    train, test = splits[0]
    X_train, X_test, estimator = take_rows(X, train), take_rows(X, test), model.estimator

    def fitted(C: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return clone(estimator).set_params(C=C).fit(X_train, y[train])

    def accuracy(trained: Any) -> float:
        with warnings.catch_warnings(action="ignore"):
            return float(np.mean(trained.predict(X_test) == y[test]))

    try:
        start = estimator.C
        if is_auto(start):
            # A number for C would turn off the squared hinge, and all else that is automatic.
            if (first := fitted("auto")).loss_ == "squared_hinge" or not tune_C:
                model.held_out_accuracy = accuracy(first)
                return
            start = 1.0
        deadline = deadline if tune_C else -np.inf
        scores = search_penalty(lambda C: accuracy(fitted(C)), start, deadline)
    except ValueError:
        return  # If the data is at fault, the fit to all the rows will name the row.
    estimator.set_params(C=max(scores, key=scores.__getitem__))
    model.held_out_accuracy = scores[estimator.C]
    if len(scores) > 1:
        model.notes.append(f"Tried {len(scores)} settings: took C={estimator.C:g}.")


def _describe_best(estimator: Any) -> str:
    def format_values(values: Any) -> str:
        return "/".join(dict.fromkeys(f"{value:.3g}" for value in values))

    sources = estimator.sources_
    penalty = f"C={format_values(source.C_ for source in sources)}"
    parts = [f"took the squared hinge, {penalty}"]
    if estimator.loss_ == "log":
        parts = [
            f"took generative_weight={estimator.generative_weight_:.3g}",
            penalty,
            f"alpha={format_values(source.alpha_ for source in sources)}",
            describe_components(estimator),
        ]
    if estimator.best_params_["class_weight"] is not None:
        parts.append("class weights")
    return ", ".join(parts + describe_ngrams(estimator))


def describe_components(classifier: Any) -> str:
    """Such as "1 to 3 components a class"."""
    sizes = np.diff(classifier._fitted.component_offsets)
    prefix = f"{sizes.min()} to " if sizes.min() < sizes.max() else ""
    return f"{prefix}{plural(int(sizes.max()), 'component')} a class"


def describe_ngrams(tuned: Any) -> list[str]:
    """The text features beyond single words that tuning chose, if any."""
    index = tuned.best_index_
    features = "words" if index is None else tuned.cv_results_["param_features"][index]
    return {"pairs": ["pairs of words"], "characters": ["n-grams of characters"]}.get(features, [])
