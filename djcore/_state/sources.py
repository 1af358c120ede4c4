"""The sources. Each family is made again from the arrays that prediction reads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._families import (
    BernoulliFamily,
    CategoricalFamily,
    CorrelatedFamily,
    DiagonalFamily,
    DirichletFamily,
    MultinomialFamily,
    PoissonFamily,
    RoundedFamily,
    Standardizer,
    TableFamily,
)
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

#: From the fields, the source's settings and columns, and its number of components: its encoder,
#: its family and theta.
SourceReader = Callable[[Fields, dict[str, Any], Columns, int], tuple[Encoder, Any, Array]]


def _codec(
    write: Callable[[Any], dict[str, Any]], read: SourceReader, *, damped: bool = False
) -> StateCodec:
    def write_source(source: Any) -> dict[str, Any]:
        n_features, selected = source._fitted.encoder.columns
        return {
            "n_features": int(n_features),
            "columns": None if selected is None else downcast(selected),
            "n_components": int(source._fitted.family.n_components),
            "C": float(source.C_),
            "alpha": float(source.alpha_),
            **({"damping": source.damping_} if hasattr(source, "damping_") else {}),
            **write(source._fitted),
        }

    def read_source(fields: Fields, settings: dict[str, Any]) -> dict[str, Any]:
        n_features, selected = fields.count("n_features"), None
        if fields.has("columns"):
            selected = fields.integers("columns", (None,), high=n_features - 1, dtype=np.intp)
            fields.require(len(fields.distinct("columns", selected)), "columns", "is empty")
        parts = read(fields, settings, Columns(n_features, selected), fields.count("n_components"))
        with ThreadPool():
            fitted = FittedSource.of(*parts)
        derived = fitted.params if isinstance(fitted.params, tuple) else [fitted.params]
        finite = (np.isfinite(part).all() for part in derived if isinstance(part, np.ndarray))
        fields.require(all(finite), "theta", "gives no density")
        return {
            "_fitted": fitted,
            "C_": fields.number("C", 0, finite=False),
            "alpha_": fields.number("alpha", 0),
            **({"damping_": fields.number("damping", 0)} if damped and "damping" in fields else {}),
        }

    return StateCodec("_fitted", write_source, read_source, ("_fitted",))


def _write_table(source: Any) -> dict[str, Any]:
    family, groups = source.family, source.family.groups
    merged = downcast(groups.group_of) if groups.merges else None
    if isinstance(family, RoundedFamily):
        rounded = {"levels": family.levels, "steps": family.steps, "codes": family.codes}
        return {"row_of_column": merged, "rounded": rounded}
    # Most fits are in single precision, though their results are kept in double.
    theta = downcast(source.theta).reshape(-1, family.n_components)
    lengths = {"lengths": downcast(family.lengths)} if hasattr(family, "lengths") else {}
    return {"row_of_column": merged, "base": family.pooled, "theta": theta, **lengths}


def read_groups(fields: Fields, n_columns: int, n_rows: int) -> ColumnGroups:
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
    fields: Fields, family_type: type[TableFamily], n_columns: int, n_components: int
) -> tuple[Any, Array]:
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
    theta = fields.floats("theta", (len(pooled), n_components))
    groups = read_groups(fields, n_columns, len(pooled))
    family = family_type(groups, pooled, n_components, pooled.dtype)
    if isinstance(family, MultinomialFamily):
        family.lengths = fields.integers("lengths", (None,), high=2**53)
        fields.require(len(family.lengths), "lengths", "is empty")
    return family, theta.ravel()


def _read_multinomial(fields: Fields, _: Any, columns: Columns, n_components: int) -> Any:
    encoder = NumberEncoder(columns, "Multinomial")
    return encoder, *_read_table(fields, MultinomialFamily, columns.size, n_components)


def _read_poisson(fields: Fields, _: Any, columns: Columns, n_components: int) -> Any:
    encoder = NumberEncoder(columns, "Poisson")
    return encoder, *_read_table(fields, PoissonFamily, columns.size, n_components)


def _read_bernoulli(fields: Fields, settings: Any, columns: Columns, n_components: int) -> Any:
    encoder = BinaryEncoder(columns, settings.get("binarize", 0.0))
    return encoder, *_read_table(fields, BernoulliFamily, columns.size, n_components)


def _write_text(source: Any) -> dict[str, Any]:
    return {"vectorizer": source.encoder.vectorizer, **_write_table(source)}


def _read_text(fields: Fields, _: Any, columns: Columns, n_components: int) -> Any:
    vectorizer = fields.get("vectorizer")
    if isinstance(text_encoder := unwrapped(vectorizer), TextEncoder):
        n_terms = sum(text_encoder.group_sizes)
    else:
        # Only a pickle can hold another library's vectoriser, and its table tells its width.
        fields.require(False, "vectorizer", "is not fitted")
        n_terms = 0
    encoder = DocumentEncoder(columns, vectorizer)
    return encoder, *_read_table(fields, MultinomialFamily, n_terms, n_components)


def _write_categorical(source: Any) -> dict[str, Any]:
    pairs = zip(source.encoder.categories, source.encoder.bin_edges, strict=True)
    return {
        "variables": [{"categories": values, "bin_edges": edges} for values, edges in pairs],
        "base": source.family.pooled,
        "theta": source.theta.reshape(-1, source.family.n_components),
    }


def _read_categorical(fields: Fields, _: Any, columns: Columns, n_components: int) -> Any:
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
    family = CategoricalFamily(np.array([len(values) for values in categories]), n_components)
    family.pooled = fields.floats("base", family.pooled.shape)
    theta = fields.floats("theta", (len(family.pooled), n_components))
    fields.reserve(5 * theta.nbytes)
    return CategoryEncoder(columns, categories, bin_edges), family, theta.ravel()


def _write_gaussian(source: Any) -> dict[str, Any]:
    family, scaler = source.family, source.family.scaler
    fields = {
        "centre": scaler.center,
        "spread": scaler.scale,
        "empty": scaler.empty,
        "varying": np.isin(np.arange(len(scaler.center)), scaler.varying),
        "theta": source.theta,
    }
    if isinstance(family, DiagonalFamily):
        return {"covariance": "diag", **fields}
    fields |= {"whitener": family.whitener, "colourer": family.inv_whitener}
    if family.fixed is not None:
        return {"covariance": "fixed", **fields, "fixed": family.fixed}
    return {"covariance": "tied" if family.shared else "full", **fields}


def _read_gaussian(fields: Fields, _: Any, columns: Columns, n_components: int) -> Any:
    center, scale = (fields.floats(name, (columns.size,)) for name in ("centre", "spread"))
    fields.require((scale > 0).all(), "spread", "is not positive")
    empty, varying = (fields.array(name, (columns.size,), "b") for name in ("empty", "varying"))
    scaler = Standardizer(center, scale, empty, varying)
    form = fields.choice("covariance", ("diag", "tied", "full", "fixed"))
    n_features, shared = len(scaler.varying), form != "full"
    family: Any = DiagonalFamily(scaler, n_components)
    if form != "diag":
        whitener = fields.floats("whitener", (n_features, n_features))
        inv_whitener = fields.floats("colourer", (n_features, n_features))
        fixed = fields.floats("fixed", (n_features, n_features)) if form == "fixed" else None
        fields.reserve(80 * n_features**2 * (1 if shared else n_components))
        family = CorrelatedFamily(scaler, n_components, shared, whitener, inv_whitener, fixed)
    fields.reserve(32 * n_components * (n_features + 1))
    theta = fields.floats("theta", (family.size,))
    return NumberEncoder(columns, "Gaussian", signed=True), family, theta


def _write_dirichlet(source: Any) -> dict[str, Any]:
    family = source.family
    return {"base": family.pooled, "theta": source.theta.reshape(family.n_components, -1)}


def _read_dirichlet(fields: Fields, _: Any, columns: Columns, n_components: int) -> Any:
    pooled = fields.floats("base", (columns.size,))
    fields.require((pooled > 0).all(), "base", "is not positive")
    theta = fields.floats("theta", (n_components, columns.size))
    fields.reserve(3 * theta.nbytes)
    return ProportionEncoder(columns), DirichletFamily(pooled, n_components), theta.ravel()


#: By the model file's name for each source.
SOURCE_STATES: dict[str, StateCodec] = {
    "multinomial": _codec(_write_table, _read_multinomial, damped=True),
    "bernoulli": _codec(_write_table, _read_bernoulli, damped=True),
    "poisson": _codec(_write_table, _read_poisson),
    "text": _codec(_write_text, _read_text, damped=True),
    "categorical": _codec(_write_categorical, _read_categorical),
    "gaussian": _codec(_write_gaussian, _read_gaussian),
    "dirichlet": _codec(_write_dirichlet, _read_dirichlet),
}
