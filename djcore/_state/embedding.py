"""The fitted state of an `Embedding`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _families as families
from .. import _inference as inference
from .. import text
from .._fields import Fields, downcast
from .._inference import Columns
from .._kernels import Array


def write_vector_encoder(encoder: inference.VectorEncoder) -> dict[str, Any]:
    function, version = (None, None) if (e := encoder.embedder) is None else (e.function, e.version)
    pretrained = None if version is None else version._asdict()
    return {"width": encoder.width, "function": function, "pretrained": pretrained}


def read_vector_encoder(
    fields: Fields, _: Any, columns: Columns
) -> tuple[inference.VectorEncoder, int]:
    width, embedder = fields.count("width") if fields.has("width") else None, None
    if fields.has("function"):
        # Only a pickle can hold one.
        fields.require(False, "function", "is not null")
        embedder = text.Embedder(fields.get("function"))
    if fields.has("pretrained"):
        part = fields.child("pretrained")
        revision, folder = (part.get(name, str | None) for name in ("revision", "folder"))
        part.require((revision is None) != (folder is None) and width, "revision")
        version = text.ModelVersion(
            part.get("name", str), revision, folder, part.get("fingerprint", str)
        )
        embedder = text.Embedder(None, version)
    fields.reserve(8 * (width or 0))
    return inference.VectorEncoder(columns, embedder, width), width or columns.size


def write_vector_features(features: families.VectorFeatures) -> dict[str, Any]:
    return {"center": features.center, "scale": features.scale}


def read_vector_features(
    fields: Fields, encoder: inference.VectorEncoder
) -> families.VectorFeatures:
    columns = encoder.dimension_columns
    center, scale = fields.floats("center", columns.shape), fields.number("scale", 1e-31)
    fields.require(scale < 1e30 and abs(center).max() < 1e30, "scale", "is out of range")
    return families.VectorFeatures(center, scale, columns, encoder.columns.size)


def write_embedding(source: Any) -> dict[str, Any]:
    family = source.family
    axes, variances, rest = family.covariance
    return {
        **write_vector_features(family.features),
        "covariance": {"axes": downcast(axes), "variances": variances, "rest": rest},
        "theta": downcast(source.theta).reshape(family.n_components, -1),
    }


def read_embedding(
    fields: Fields, encoder: inference.VectorEncoder, n_dimensions: int, n_components: int
) -> tuple[families.EmbeddingFamily, Array]:
    features, part = read_vector_features(fields, encoder), fields.child("covariance")
    axes = part.floats("axes", (n_dimensions, None))
    part.require(axes.shape[1] <= n_dimensions, "axes", "are too many")
    with np.errstate(all="ignore"):
        error = abs(axes.T @ axes - np.eye(axes.shape[1])).max(initial=0)
    part.require(error < 1e-4, "axes", "are not orthonormal")
    variances = part.floats("variances", axes.shape[1:])
    part.require((variances > 1e-30).all(), "variances", "are not positive")
    covariance = families.LowRankCovariance(axes, variances, part.number("rest", 1e-30))
    theta = fields.floats("theta", (n_components, n_dimensions))
    fields.reserve(2 * theta.nbytes)
    return families.EmbeddingFamily(features, covariance, n_components), theta.ravel()
