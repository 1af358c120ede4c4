"""Reads the input format and classes of an estimator, a pipeline or a bare `FittedModel`."""

from collections.abc import Iterator
from typing import Any

from .._data import InputFormat
from .._fields import unwrapped
from .._inference import CategoryEncoder, DocumentEncoder, Encoder, FittedModel, SequenceEncoder
from .._kernels import Array
from .._store import pipeline_steps
from ..io import Schema, blank_schema, canonical, objects, strings


def first_estimator(estimator: Any) -> Any:
    """The first step of a pipeline, or the density inside a Fisher model."""
    first = pipeline_steps(estimator)[0]
    return first_estimator(first.models_[0]) if hasattr(first, "models_") else first


def as_strings(values: Any) -> list[str]:
    """Labels or categories as the readers would give them."""
    return [canonical(text) or "" for text in strings(objects(list(values)))]


def input_format_of(estimator: Any) -> InputFormat | None:
    """None if it takes no columns, as for an HMM or a `Vectorizer`."""
    if isinstance(model := unwrapped(estimator), FittedModel):
        return model.input_format
    return getattr(estimator, "_input_format", None)


def classes_of(estimator: Any) -> Array | None:
    """The labels, of shape (n_classes,), or None if it is not a classifier."""
    if isinstance(estimator, FittedModel):
        return estimator.classes
    return getattr(estimator, "classes_", None)


def thresholds_of(estimator: Any) -> Array | None:
    """Of shape (n_labels,), or None unless it gives a row several labels."""
    if isinstance(estimator, FittedModel):
        return estimator.thresholds
    return getattr(estimator, "thresholds_", None)


def _encoders(estimator: Any) -> list[Encoder]:
    model = unwrapped(estimator)
    return [source.encoder for source in model.sources] if isinstance(model, FittedModel) else []


def string_categories(estimator: Any) -> Iterator[tuple[int, list[Any]]]:
    """The position and the values of each categorical column that does not hold numbers."""
    for encoder in _encoders(estimator):
        if isinstance(encoder, CategoryEncoder):
            positions = encoder.columns.positions.tolist()
            for position, values in zip(positions, encoder.categories, strict=True):
                if values.dtype.kind not in "iufM":
                    yield position, values.tolist()


def _column_types(estimator: Any, columns: InputFormat) -> dict[int, str]:
    if not (encoders := _encoders(estimator)):
        return dict.fromkeys(range(columns.n_features), "number")
    types = {}
    for encoder in encoders:
        for position in encoder.columns.positions.tolist():
            dated = bool(columns.dtypes) and getattr(columns.dtypes[position], "kind", "") == "M"
            is_text = encoder.shares_columns or isinstance(
                encoder, DocumentEncoder | SequenceEncoder
            )
            types[position] = "text" if is_text else "date" if dated else "number"
    return types | {position: "category" for position, _ in string_categories(estimator)}


def infer_schema(estimator: Any) -> Schema:
    """A schema for a model that was fitted in Python, and so was saved without one."""
    if not isinstance(estimator, FittedModel):
        from sklearn.utils.validation import check_is_fitted

        for step in pipeline_steps(estimator):
            check_is_fitted(step, msg="The model's %(name)s was saved before it was fitted.")
    first = first_estimator(estimator)
    columns = input_format_of(first)
    schema = blank_schema()
    if thresholds_of(pipeline_steps(estimator)[-1]) is not None:
        schema["multilabel"] = True
    is_flat = getattr(columns, "is_flat", False)
    if hasattr(first, "letters_") or (is_flat and isinstance(_encoders(first)[0], SequenceEncoder)):
        schema["kind"], schema["columns"] = "sequences", [["sequence", "sequence"]]
    elif hasattr(first, "analyzer") or is_flat:
        schema["kind"], schema["columns"] = "text", [["text", "text"]]
    elif columns is None:
        raise ValueError(
            f"This {type(estimator).__name__} is not fitted to rows that a file holds."
        )
    elif columns.names is None and (
        columns.is_sparse or set(_column_types(first, columns).values()) <= {"number"}
    ):
        schema["width"], schema["sparse"] = int(columns.n_features), columns.is_sparse
    else:
        types = _column_types(first, columns)
        names: Any = columns.names
        if names is None:
            # Columns go by position, so the unused ones must be read too.
            types = dict.fromkeys(range(columns.n_features), "category") | types
            names, schema["header"] = [str(k + 1) for k in range(len(types))], False
        schema["kind"], schema["width"] = "table", len(types)
        schema["columns"] = [[str(names[k]), types[k]] for k in sorted(types)]
    # A file without a header is taken to have its label last.
    schema["names"] = [name for name, _ in schema["columns"]]
    if schema["kind"] == "table":
        schema["label"], schema["names"] = "label", [*schema["names"], "label"]
    return schema
