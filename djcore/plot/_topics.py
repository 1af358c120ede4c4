"""The names and the most distinctive features of a model's components."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._kernels import Array
from ..sources import Categorical, Gaussian, Source
from ._strings import format_number, shortened


def check_has(model: Any, attribute: str, expected: str) -> None:
    """Raise unless the model is fitted and has the attribute. `expected` names such a model."""
    check_is_fitted(model)
    if not hasattr(model, attribute):
        raise TypeError(f"Expected {expected}; this {type(model).__name__} has no {attribute}.")


def component_weights(model: Any) -> Array:
    """For a `MultiLabelClassifier`, its labels stand for components, with their frequencies."""
    return model.label_frequencies_ if _is_multilabel(model) else model.weights_


def _is_multilabel(model: Any) -> bool:
    return hasattr(model, "thresholds_")


def component_titles(model: Any, width: int | None) -> list[str]:
    """Each component's class, with a number where the class has several. None is any width."""
    if not hasattr(model, "classes_"):
        return [f"Component {k}" for k in range(len(model.weights_))]
    classes = getattr(model, "component_class_", model.classes_).tolist()
    sizes, seen, result = Counter(classes), Counter[Any](), []
    for label in classes:
        seen[label] += 1
        suffix = f" ({seen[label]})" if sizes[label] > 1 else ""
        result.append((shortened(label, width - len(suffix)) if width else str(label)) + suffix)
    return result


def largest_components(model: Any, limit: int) -> Array:
    """The numbers of the components with the most weight, in rising order."""
    return np.sort(np.argsort(-component_weights(model), kind="stable")[:limit])


def _values(source: Categorical, columns: Array) -> list[str]:
    names = []
    for column, values, edges in zip(columns, source.categories_, source.bin_edges_, strict=True):
        sign = "=" if edges is None else "≈"
        shown = (format_number(v) if isinstance(v, float) else v for v in values.tolist())
        names += [f"{column} {sign} {value}" for value in shown]
    return names


def component_features(
    model: Any, components: Array, n: int, feature_names: Sequence[str] | None = None
) -> list[list[tuple[str, float]]]:
    """For each of these components, up to n names and their strengths, strongest first.

    The ranking is that of `top_features`, but each value of a categorical column stands alone.
    """
    input_names = getattr(model, "feature_names_in_", None)
    if feature_names is not None:
        input_names = np.asarray(feature_names, object)
        if input_names.shape != (model.n_features_in_,):
            raise ValueError(
                f"Got {input_names.size} feature_names for {model.n_features_in_} features."
            )
    found: list[list[tuple[str, float]]] = [[] for _ in components]
    for source in model.sources_:
        names = source._fitted.encoder.feature_names(input_names)
        prefix = "column " if names.dtype.kind == "i" else ""
        deviations = None
        if _is_multilabel(model):
            _, scorer, _, weights = source._fitted
            columns, strengths = scorer.salience(weights).largest(n, source._shown())
        elif isinstance(source, Categorical):
            names, salience = _values(source, names), Source._salience(source)
            columns = np.argsort(-salience, axis=1, kind="stable")[:, :n]
            strengths = np.take_along_axis(salience, columns, axis=1)
        else:
            columns, strengths = source._top(n)
            if isinstance(source, Gaussian):
                deviations = source.mean_ - source.mean_.mean(axis=0)
        for component, features in zip(components, found, strict=True):
            for k, strength in zip(columns[component], strengths[component].tolist(), strict=True):
                side = ""
                if deviations is not None:
                    side = " high" if deviations[component, k] > 0 else " low"
                if strength > 0:
                    features.append((f"{prefix}{names[k]}{side}", strength))
    return [sorted(features, key=lambda pair: -pair[1])[:n] for features in found]
