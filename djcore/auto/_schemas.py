"""How to read files for an estimator that was fitted in Python, and so has no schema."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sklearn.utils.validation import check_is_fitted

from ..io import Schema, blank_schema, canonical, objects, strings
from ..sources import Categorical, Text


def steps(estimator: Any) -> list[Any]:
    """Those that do something, through any pipelines within; or else the estimator alone."""
    given = [step for _, step in getattr(estimator, "steps", ())]
    inner = [one for step in given if step not in (None, "passthrough") for one in steps(step)]
    return inner or [estimator]


def innermost(estimator: Any) -> Any:
    """The estimator that meets the rows first."""
    first = steps(estimator)[0]
    return innermost(first.models_[0]) if hasattr(first, "models_") else first


def spelled(values: Any) -> list[str]:
    """Labels or categories as the readers would give them."""
    return [canonical(text) or "" for text in strings(objects(list(values)))]


def word_columns(estimator: Any) -> Iterator[tuple[int, list[Any]]]:
    """The position and the values of each categorical column that does not hold numbers."""
    for source in getattr(estimator, "sources_", ()):
        if isinstance(source, Categorical):
            for position, values in zip(source.columns_.tolist(), source.categories_, strict=True):
                if values.dtype.kind not in "iufM":
                    yield position, values.tolist()


def _column_types(estimator: Any) -> dict[int, str]:
    if not hasattr(estimator, "sources_"):
        return dict.fromkeys(range(estimator.n_features_in_), "number")
    types, kinds = {}, estimator._layout.kinds
    for source in estimator.sources_:
        for position in source.columns_.tolist():
            dated = bool(kinds) and getattr(kinds[position], "kind", "") == "M"
            types[position] = "text" if isinstance(source, Text) else "date" if dated else "number"
    return types | {position: "category" for position, _ in word_columns(estimator)}


def schema_of(estimator: Any) -> Schema:
    for step in steps(estimator):
        check_is_fitted(step, msg="The model's %(name)s was saved before it was fitted.")
    first = innermost(estimator)
    names = getattr(first, "feature_names_in_", None)
    layout = getattr(first, "_layout", None)
    # With no layout to go by, sparse rows are the ones that always fit in memory.
    is_sparse = getattr(layout, "is_sparse", True)
    schema = blank_schema()
    if hasattr(first, "letters_"):
        schema["kind"], schema["columns"] = "sequences", [["sequence", "sequence"]]
    elif hasattr(first, "analyzer") or getattr(layout, "is_flat", False):
        schema["kind"], schema["columns"] = "text", [["text", "text"]]
    elif not hasattr(first, "n_features_in_"):
        raise ValueError(
            f"This {type(estimator).__name__} is not fitted to rows that a file holds."
        )
    elif names is None and (is_sparse or set(_column_types(first).values()) <= {"number"}):
        schema["width"], schema["sparse"] = int(first.n_features_in_), is_sparse
    else:
        types = _column_types(first)
        if names is None:
            # Columns go by position, so the unused ones must be read too.
            types = dict.fromkeys(range(first.n_features_in_), "category") | types
            names, schema["header"] = [str(k + 1) for k in range(len(types))], False
        schema["kind"], schema["width"] = "table", len(types)
        schema["columns"] = [[str(names[k]), types[k]] for k in sorted(types)]
    # A file without a header is taken to have its label last.
    schema["names"] = [name for name, _ in schema["columns"]]
    if schema["kind"] == "table":
        schema["label"], schema["names"] = "label", [*schema["names"], "label"]
    return schema
