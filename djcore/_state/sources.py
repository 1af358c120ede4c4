"""The sources. Each family is made again from the arrays that prediction reads."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np

from .. import _families as families
from .. import _inference as inference
from .._families import MultinomialFamily, RoundedFamily, SparseMultinomialFamily, TableFamily
from .._fields import Fields, StateCodec, downcast, unwrapped
from .._inference import (
    BinaryEncoder,
    CategoryEncoder,
    Columns,
    DocumentEncoder,
    Encoder,
    FittedSource,
    NumberEncoder,
    ProportionEncoder,
)
from .._kernels import Array, ThreadPool
from .._linalg import ColumnGroups
from ..text import TextEncoder
from .embedding import read_embedding, read_vector_encoder, write_embedding, write_vector_encoder
from .hidden_markov import read_hidden_markov, read_sequence_encoder, write_hidden_markov
from .sparse import read_label_scorer, read_sparse_weights, write_label_scorer, write_sparse_weights

#: From the fields, the source's settings and its columns: its encoder, and the number of columns
#: that this gives, if that is known.
EncoderReader = Callable[[Fields, dict[str, Any], Columns], tuple[Any, int | None]]
#: From the fields, those two results and the number of components: the family and theta.
FamilyReader = Callable[[Fields, Any, Any, int], tuple[Any, Array]]


def _codec(
    read_encoder: EncoderReader,
    write_family: Callable[[Any], dict[str, Any]],
    read_family: FamilyReader,
    *,
    damped: bool = False,
) -> StateCodec:
    def write_source(source: Any) -> dict[str, Any]:
        encoder, family, theta, _ = fitted = source._fitted
        n_features, selected = encoder.columns
        is_density = not isinstance(family, families.LabelScorer)
        return {
            "n_features": int(n_features),
            "columns": None if selected is None else downcast(selected),
            "n_components": int(family.n_components),
            "C": float(source.C_),
            "alpha": float(source.alpha_),
            **({"damping": source.damping_} if hasattr(source, "damping_") else {}),
            **({} if source.weight_ == 1 else {"weight": float(source.weight_)}),
            **_write_encoder(encoder),
            **(
                write_family(fitted)
                if is_density
                else {"labels": write_label_scorer(family, theta)}
            ),
        }

    def read_source(fields: Fields, settings: dict[str, Any]) -> dict[str, Any]:
        n_features, selected = fields.count("n_features"), None
        if fields.has("columns"):
            selected = fields.integers("columns", (None,), high=n_features - 1, dtype=np.intp)
            fields.require(len(fields.distinct("columns", selected)), "columns", "is empty")
        encoder, n_columns = read_encoder(fields, settings, Columns(n_features, selected))
        n_components = fields.count("n_components")
        if "labels" in fields:
            parts = read_label_scorer(fields.child("labels"), encoder, n_columns, n_components)
        else:
            parts = read_family(fields, encoder, n_columns, n_components)
        # The pool holds BLAS to one thread. Text needs no BLAS, and finding it is slow.
        with nullcontext() if isinstance(encoder, DocumentEncoder) else ThreadPool():
            fitted = FittedSource.of(encoder, *parts)
        params = fitted.params
        derived = params if isinstance(params, tuple) else [getattr(params, "log_norm", params)]
        finite = (np.isfinite(part).all() for part in derived if isinstance(part, np.ndarray))
        fields.require(all(finite), "theta", "gives no density")
        return {
            "_fitted": fitted,
            "C_": fields.number("C", 0, finite=False),
            "alpha_": fields.number("alpha", 0),
            "weight_": fields.number("weight", 0) if "weight" in fields else 1.0,
            **({"damping_": fields.number("damping", 0)} if damped and "damping" in fields else {}),
        }

    return StateCodec("_fitted", write_source, read_source, ("_fitted",))


def _write_encoder(encoder: Encoder) -> dict[str, Any]:
    if isinstance(encoder, CategoryEncoder):
        pairs = zip(encoder.categories, encoder.bin_edges, strict=True)
        return {
            "variables": [{"categories": values, "bin_edges": edges} for values, edges in pairs]
        }
    if isinstance(encoder, DocumentEncoder):
        return {"vectorizer": encoder.vectorizer}
    return write_vector_encoder(encoder) if isinstance(encoder, inference.VectorEncoder) else {}


def _read_numbers(user: str, signed: bool, fields: Fields, _: Any, columns: Columns) -> Any:
    return NumberEncoder(columns, user, signed), columns.size


def _read_flags(fields: Fields, settings: Any, columns: Columns) -> Any:
    return BinaryEncoder(columns, settings.get("binarize", 0.0)), columns.size


def _read_proportions(fields: Fields, _: Any, columns: Columns) -> Any:
    return ProportionEncoder(columns), columns.size


def _read_documents(fields: Fields, _: Any, columns: Columns) -> Any:
    vectorizer = fields.get("vectorizer")
    if isinstance(text_encoder := unwrapped(vectorizer), TextEncoder):
        return DocumentEncoder(columns, vectorizer), sum(text_encoder.group_sizes)
    # Only a pickle can hold another library's vectoriser, and its weights tell its width.
    fields.require(False, "vectorizer", "is not fitted")
    return DocumentEncoder(columns, vectorizer), None


def _read_categories(fields: Fields, _: Any, columns: Columns) -> Any:
    categories, bin_edges = [], []
    for variable in fields.children("variables"):
        edges, binned = None, variable.has("bin_edges")
        values = variable.floats("categories", (None,)) if binned else variable.labels("categories")
        if binned:
            edges = variable.floats("bin_edges", (max(len(values) - 1, 0),))
            variable.require((edges[1:] >= edges[:-1]).all(), "bin_edges", "do not rise")
        categories.append(values)
        bin_edges.append(edges)
    fields.require(len(categories) == columns.size, "variables")
    return CategoryEncoder(columns, categories, bin_edges), columns.size


def _write_table(source: Any) -> dict[str, Any]:
    family, groups = source.family, source.family.groups
    merged = downcast(groups.group_of) if groups.merges else None
    if isinstance(family, RoundedFamily):
        rounded = {"levels": family.levels, "steps": family.steps, "codes": family.codes}
        return {"row_of_column": merged, "rounded": rounded}
    lengths = {"lengths": downcast(family.lengths)} if hasattr(family, "lengths") else {}
    fields = {"row_of_column": merged, "base": family.pooled, **lengths}
    if isinstance(family, SparseMultinomialFamily):
        return {**fields, "sparse": write_sparse_weights(family.pattern, source.theta, family.step)}
    # Most fits are in single precision, though their results are kept in double.
    return {**fields, "theta": downcast(source.theta).reshape(-1, family.n_components)}


def read_groups(fields: Fields, n_columns: int | None, n_rows: int) -> ColumnGroups:
    """The field "row_of_column", for a table of `n_rows` that stands for `n_columns`."""
    fields.reserve(64 * n_rows)
    if not fields.has("row_of_column"):
        fields.require(n_rows == n_columns, "theta", "has no row for each column")
        return ColumnGroups.singletons(n_rows)
    group_of = fields.integers("row_of_column", (n_columns,), high=n_rows - 1, dtype=np.int32)
    group_sizes = np.bincount(group_of, minlength=n_rows).astype(np.float64)
    fields.require(group_sizes.all(), "row_of_column", "leaves a row out")
    representatives = np.full(n_rows, len(group_of))
    np.minimum.at(representatives, group_of, np.arange(len(group_of)))
    return ColumnGroups(group_of, representatives, group_sizes)


def _read_table(
    family_name: str, fields: Fields, _: Any, n_columns: int | None, n_components: int
) -> tuple[Any, Array]:
    family_type = getattr(families, family_name)
    if family_type is MultinomialFamily and "rounded" in fields:
        rounded = fields.child("rounded")
        codes = rounded.integers("codes", (n_components, None), -127, 127, np.int8)
        # `explain` and `top_features` make the table in floats.
        rounded.reserve(8 * codes.size)
        steps = rounded.integers("steps", codes.shape[1:], -127, 127, np.int8)
        levels = rounded.integers("levels", codes.shape[1:], -8000, 8, np.int16)
        groups = read_groups(fields, n_columns, len(steps))
        return RoundedFamily(groups, levels, steps, codes), np.zeros(0)
    pooled = fields.floats("base", (None,), None)
    groups = read_groups(fields, n_columns, len(pooled))
    family: TableFamily
    if family_type is MultinomialFamily and "sparse" in fields:
        weights, step = read_sparse_weights(fields.child("sparse"), len(pooled), n_components)
        family = SparseMultinomialFamily(groups, pooled, weights.pattern, pooled.dtype)
        family.step, theta = step, weights.values
    else:
        theta = fields.floats("theta", (len(pooled), n_components))
        family = family_type(groups, pooled, n_components, pooled.dtype)
    if isinstance(family, MultinomialFamily):
        family.lengths = fields.integers("lengths", (None,), high=2**53)
        fields.require(len(family.lengths), "lengths", "is empty")
    return family, theta.ravel()


def _write_categorical(source: Any) -> dict[str, Any]:
    family = source.family
    fields = {"base": family.pooled, "theta": source.theta.reshape(-1, family.n_components)}
    if family.median_shares is not None:
        fields["median_shares"] = family.median_shares
    return fields


def _read_categorical(fields: Fields, encoder: Any, _: Any, n_components: int) -> Any:
    family = families.CategoricalFamily(
        np.array([len(values) for values in encoder.categories]), n_components
    )
    family.pooled = fields.floats("base", family.pooled.shape)
    theta = fields.floats("theta", (len(family.pooled), n_components))
    fields.reserve(5 * theta.nbytes)
    if "median_shares" in fields:
        family.median_shares = fields.floats("median_shares", family.pooled.shape)
    return family, theta.ravel()


def _write_gaussian(source: Any) -> dict[str, Any]:
    family, scaler = source.family, source.family.scaler
    fields = {
        "centre": scaler.center,
        "spread": scaler.scale,
        "empty": scaler.empty,
        "varying": np.isin(np.arange(len(scaler.center)), scaler.varying),
        "theta": source.theta,
    }
    if isinstance(family, families.DiagonalFamily):
        return {"covariance": "diag", **fields}
    fields |= {"whitener": family.whitener, "colourer": family.inv_whitener}
    if family.fixed is not None:
        return {"covariance": "fixed", **fields, "fixed": family.fixed}
    return {"covariance": "tied" if family.shared else "full", **fields}


def _read_gaussian(fields: Fields, _: Any, n_columns: int, n_components: int) -> Any:
    center, scale = (fields.floats(name, (n_columns,)) for name in ("centre", "spread"))
    fields.require((scale > 0).all(), "spread", "is not positive")
    empty, varying = (fields.array(name, (n_columns,), "b") for name in ("empty", "varying"))
    scaler = families.Standardizer(center, scale, empty, varying)
    form = fields.choice("covariance", ("diag", "tied", "full", "fixed"))
    n_features, shared = len(scaler.varying), form != "full"
    family: Any = families.DiagonalFamily(scaler, n_components)
    if form != "diag":
        whitener = fields.floats("whitener", (n_features, n_features))
        inv_whitener = fields.floats("colourer", (n_features, n_features))
        fixed = fields.floats("fixed", (n_features, n_features)) if form == "fixed" else None
        fields.reserve(80 * n_features**2 * (1 if shared else n_components))
        family = families.CorrelatedFamily(
            scaler, n_components, shared, whitener, inv_whitener, fixed
        )
    fields.reserve(32 * n_components * (n_features + 1))
    theta = fields.floats("theta", (family.size,))
    return family, theta


def _write_dirichlet(source: Any) -> dict[str, Any]:
    family = source.family
    return {"base": family.pooled, "theta": source.theta.reshape(family.n_components, -1)}


def _read_dirichlet(fields: Fields, _: Any, n_columns: int, n_components: int) -> Any:
    pooled = fields.floats("base", (n_columns,))
    fields.require((pooled > 0).all(), "base", "is not positive")
    theta = fields.floats("theta", (n_components, n_columns))
    fields.reserve(3 * theta.nbytes)
    return families.DirichletFamily(pooled, n_components), theta.ravel()


#: By the model file's name for each source.
SOURCE_STATES: dict[str, StateCodec] = {
    "multinomial": _codec(
        partial(_read_numbers, "Multinomial", False),
        _write_table,
        partial(_read_table, "MultinomialFamily"),
        damped=True,
    ),
    "bernoulli": _codec(
        _read_flags, _write_table, partial(_read_table, "BernoulliFamily"), damped=True
    ),
    "poisson": _codec(
        partial(_read_numbers, "Poisson", False),
        _write_table,
        partial(_read_table, "PoissonFamily"),
    ),
    "text": _codec(
        _read_documents, _write_table, partial(_read_table, "MultinomialFamily"), damped=True
    ),
    "embedding": _codec(read_vector_encoder, write_embedding, read_embedding),
    "categorical": _codec(_read_categories, _write_categorical, _read_categorical),
    "gaussian": _codec(partial(_read_numbers, "Gaussian", True), _write_gaussian, _read_gaussian),
    "dirichlet": _codec(_read_proportions, _write_dirichlet, _read_dirichlet),
    "hidden_markov": _codec(read_sequence_encoder, write_hidden_markov, read_hidden_markov),
}
