"""Sparse weights, and the features of a model with several labels a row, as fields."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _families as families
from .. import _inference as inference
from .._fields import Fields, downcast
from .._inference import CategoryEncoder, Encoder
from .._kernels import Array
from .._linalg import SparseWeights, SparsityPattern, indptr_from_lengths
from .embedding import read_vector_features, write_vector_features


def write_pattern(pattern: SparsityPattern) -> dict[str, Any]:
    return {
        "common": downcast(pattern.common),
        "row_lengths": downcast(np.diff(pattern.offsets)),
        "outputs": downcast(pattern.outputs),
    }


def read_pattern(fields: Fields, n_features: int | None, n_outputs: int) -> SparsityPattern:
    lengths = fields.integers("row_lengths", (n_features,), high=n_outputs)
    common = fields.integers("common", (None,), high=len(lengths) - 1)
    fields.require((np.diff(common) > 0).all() and not lengths[common].any(), "common")
    offsets = indptr_from_lengths(lengths)
    outputs = fields.integers("outputs", (int(offsets[-1]),), high=n_outputs - 1, dtype=np.int32)
    falls = np.flatnonzero(np.diff(outputs) <= 0) + 1
    fields.require(np.isin(falls, offsets).all(), "outputs", "do not rise")
    return SparsityPattern(n_outputs, common, offsets, outputs)


def write_sparse_weights(
    pattern: SparsityPattern, values: Array, step: float | None
) -> dict[str, Any]:
    """With a `step` the values are whole multiples of it, and those are stored."""
    return {
        **write_pattern(pattern),
        "values": downcast(values if step is None else np.round(values / step).astype(np.int64)),
        "step": step,
    }


def read_sparse_weights(
    fields: Fields, n_features: int | None, n_outputs: int
) -> tuple[SparseWeights, float | None]:
    """The weights, and their step."""
    pattern = read_pattern(fields, n_features, n_outputs)
    if not fields.has("step"):
        values = fields.floats("values", (pattern.size,), None)
        fields.require(values.itemsize <= 8, "values", f"holds {values.dtype}")
        fields.reserve(values.nbytes)
        values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
        return SparseWeights(pattern, values), None
    step = fields.number("step", 1e-300)
    codes = fields.integers("values", (pattern.size,), -(2**23), 2**23, np.float32)
    values = codes * np.float32(step)
    fields.require(np.isfinite(values).all(), "step", "is out of range")
    return SparseWeights(pattern, values), step


def write_label_scorer(scorer: families.LabelScorer, theta: Array) -> dict[str, Any]:
    features = (
        {} if isinstance(scorer.features, families.OneHotFeatures) else dict(vars(scorer.features))
    )
    if isinstance(scorer.features, families.VectorFeatures):
        features = write_vector_features(scorer.features)
    return {"features": features, **write_sparse_weights(scorer.pattern, theta, scorer.step)}


def read_label_scorer(
    fields: Fields, encoder: Encoder, n_columns: int | None, n_labels: int
) -> tuple[families.LabelScorer, Array]:
    """The scorer and its theta. `n_columns` is None where only the fields can tell."""
    given = fields.child("features")
    features: families.Features
    if isinstance(encoder, CategoryEncoder):
        features = families.OneHotFeatures(np.array([len(values) for values in encoder.categories]))
    elif isinstance(encoder, inference.VectorEncoder):
        features, n_columns = read_vector_features(given, encoder), encoder.columns.size
    elif "means" in given:
        features = families.CountFeatures(given.floats("means", (n_columns,), np.float32))
        n_columns = len(features.means)
    else:
        center, scale = (given.floats(name, (n_columns,)) for name in ("center", "scale"))
        given.require((scale > 0).all(), "scale", "is not positive")
        features = families.StandardFeatures(
            center, scale, given.get("logs", bool), given.get("squares", bool)
        )
    assert n_columns is not None
    weights, step = read_sparse_weights(fields, len(features.columns), n_labels)
    return families.LabelScorer(features, weights.pattern, n_columns, step), weights.values
