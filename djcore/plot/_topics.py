"""What marks each component of a mixture of sources."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._kernels import Array
from ..sources import Categorical, Gaussian, Source
from ._strings import number, shortened


def check_has(model: Any, attribute: str, wanted: str) -> None:
    check_is_fitted(model)
    if not hasattr(model, attribute):
        raise TypeError(f"Expected {wanted}; this {type(model).__name__} has no {attribute}.")


def titles(model: Any, width: int) -> list[str]:
    """Each component's class, with a number where the class has several."""
    if not hasattr(model, "component_class_"):
        return [f"Component {k}" for k in range(len(model.weights_))]
    owners = model.component_class_.tolist()
    sizes, seen, result = Counter(owners), Counter[Any](), []
    for owner in owners:
        seen[owner] += 1
        suffix = f" ({seen[owner]})" if sizes[owner] > 1 else ""
        result.append(shortened(owner, width - len(suffix)) + suffix)
    return result


def heaviest(model: Any, most: int) -> Array:
    """The numbers of the components with the most weight, in rising order."""
    return np.sort(np.argsort(-model.weights_, kind="stable")[:most])


def _values(source: Categorical, columns: Array) -> list[str]:
    names = []
    for column, values, edges in zip(columns, source.categories_, source.bin_edges_, strict=True):
        sign = "=" if edges is None else "≈"
        shown = (number(v) if isinstance(v, float) else v for v in values.tolist())
        names += [f"{column} {sign} {value}" for value in shown]
    return names


def markers(
    model: Any, components: Array, n: int, feature_names: Sequence[str] | None = None
) -> list[list[tuple[str, float]]]:
    """For each of these components, up to n names and their strengths, strongest first.

    The ranking is that of `top_features`, but each value of a categorical column stands alone.
    """
    given = getattr(model, "feature_names_in_", None)
    if feature_names is not None:
        given = np.asarray(feature_names, object)
        if given.shape != (model.n_features_in_,):
            raise ValueError(f"Got {given.size} feature_names for {model.n_features_in_} features.")
    found: list[list[tuple[str, float]]] = [[] for _ in components]
    for source in model.sources_:
        names = source._fitted.encoder.feature_names(given)
        prefix = "column " if names.dtype.kind == "i" else ""
        if isinstance(source, Categorical):
            names, salience = _values(source, names), Source._salience(source)
        else:
            salience = source._salience()
        lifts = source.mean_ - source.mean_.mean(axis=0) if isinstance(source, Gaussian) else None
        for component, listed in zip(components, found, strict=True):
            row = salience[component]
            above = np.flatnonzero(row > 0)
            for k in above[np.argsort(-row[above], kind="stable")[:n]]:
                side = "" if lifts is None else " high" if lifts[component, k] > 0 else " low"
                listed.append((f"{prefix}{names[k]}{side}", float(row[k])))
    return [sorted(listed, key=lambda pair: -pair[1])[:n] for listed in found]
