"""The fitted state of an `Embedding`."""

from typing import Any

import numpy as np

from .._families import EmbeddingFamily, LowRankCovariance, VectorFeatures
from .._fields import Fields, downcast
from .._inference import Columns, VectorEncoder
from .._kernels import Array
from ..text import Embedder, ModelVersion


def write_vector_encoder(encoder: VectorEncoder) -> dict[str, Any]:
    function, version = (None, None) if (e := encoder.embedder) is None else (e.function, e.version)
    pretrained = None if version is None else version._asdict()
    return {"width": encoder.width, "function": function, "pretrained": pretrained}


def read_vector_encoder(fields: Fields, _: Any, columns: Columns) -> tuple[VectorEncoder, int]:
    width, embedder = fields.count("width") if fields.has("width") else None, None
    if fields.has("function"):
        # Only a pickle can hold one.
        fields.require(False, "function", "is not null")
        embedder = Embedder(fields.get("function"))
    if fields.has("pretrained"):
        part = fields.child("pretrained")
        revision, folder = (part.get(name, str | None) for name in ("revision", "folder"))
        part.require((revision is None) != (folder is None) and width, "revision")
        version = ModelVersion(
            part.get("name", str), revision, folder, part.get("fingerprint", str)
        )
        embedder = Embedder(None, version)
    fields.reserve(8 * (width or 0))
    return VectorEncoder(columns, embedder, width), width or columns.size


def write_vector_features(features: VectorFeatures) -> dict[str, Any]:
    return {"center": features.center, "scale": features.scale}


def read_vector_features(fields: Fields, encoder: VectorEncoder) -> VectorFeatures:
    columns = encoder.dimension_columns
    center, scale = fields.floats("center", columns.shape), fields.number("scale", 1e-31)
    fields.require(scale < 1e30 and abs(center).max() < 1e30, "scale", "is out of range")
    return VectorFeatures(center, scale, columns, encoder.columns.size)


def write_embedding(source: Any) -> dict[str, Any]:
    family = source.family
    axes, variances, rest = family.covariance
    return {
        **write_vector_features(family.features),
        "covariance": {"axes": downcast(axes), "variances": variances, "rest": rest},
        "theta": downcast(source.theta).reshape(family.n_components, -1),
    }


def read_embedding(
    fields: Fields, encoder: VectorEncoder, n_dimensions: int, n_components: int
) -> tuple[EmbeddingFamily, Array]:
    features, part = read_vector_features(fields, encoder), fields.child("covariance")
    axes = part.floats("axes", (n_dimensions, None))
    part.require(axes.shape[1] <= n_dimensions, "axes", "are too many")
    with np.errstate(all="ignore"):
        error = abs(axes.T @ axes - np.eye(axes.shape[1])).max(initial=0)
    part.require(error < 1e-4, "axes", "are not orthonormal")
    variances = part.floats("variances", axes.shape[1:])
    part.require((variances > 1e-30).all(), "variances", "are not positive")
    covariance = LowRankCovariance(axes, variances, part.number("rest", 1e-30))
    theta = fields.floats("theta", (n_components, n_dimensions))
    fields.reserve(2 * theta.nbytes)
    return EmbeddingFamily(features, covariance, n_components), theta.ravel()
