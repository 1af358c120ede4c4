"""The sources. Each family is made again from the arrays that prediction reads."""

from __future__ import annotations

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
from .._kernels import Array, ThreadPool
from .._linalg import ColumnGroups
from ..sources import Bernoulli, Categorical, Dirichlet, Gaussian, Multinomial, Poisson, Text
from ..text import Vectorizer
from .fields import Fields, Kind, Unstorable, narrowed

#: Given the source's numbers of columns and components: its family, theta and other attributes.
FamilyReader = Callable[[Fields, int, int], tuple[Any, Array, dict[str, Any]]]


def _kind(source: type, write: Callable[[Any], dict[str, Any]], read: FamilyReader) -> Kind:
    def write_all(model: Any) -> dict[str, Any]:
        return {
            "n_features": int(model._width),
            "columns": None if model._positions is None else narrowed(model._positions),
            "n_components": int(model._family.n_components),
            "C": float(model.C_),
            "alpha": float(model.alpha_),
            **({"damping": model.damping_} if hasattr(model, "damping_") else {}),
            **write(model),
        }

    def read_all(fields: Fields, model: Any) -> dict[str, Any]:
        width, positions = fields.count("n_features"), None
        if fields.has("columns"):
            positions = fields.whole("columns", (None,), most=width - 1, dtype=np.intp)
            fields.require(len(fields.distinct("columns", positions)), "columns", "is empty")
        n_columns = width if positions is None else len(positions)
        family, theta, fitted = read(fields, n_columns, fields.count("n_components"))
        if hasattr(model, "damping") and "damping" in fields:
            fitted["damping_"] = fields.number("damping", 0)
        with ThreadPool() as pool:
            params = family.unpack(theta, pool)
        derived = [params] if isinstance(params, np.ndarray) else params
        finite = (np.isfinite(part).all() for part in derived if isinstance(part, np.ndarray))
        fields.require(all(finite), "theta", "gives no density")
        return {
            **fitted,
            "C_": fields.number("C", 0, finite=False),
            "alpha_": fields.number("alpha", 0),
            "_width": width,
            "_positions": positions,
            "_family": family,
            "_theta": theta,
            "_params": params,
        }

    return Kind(source, "_family", write_all, read_all)


def _write_table(source: Any) -> dict[str, Any]:
    family, groups = source._family, source._family.groups
    merged = None if groups.group_of is groups.representatives else narrowed(groups.group_of)
    if isinstance(family, RoundedFamily):
        return {"row_of_column": merged, "rounded": family.stored()}
    # Most fits are in single precision, though their results are kept in double.
    theta = narrowed(source._theta).reshape(-1, family.n_components)
    lengths = {"lengths": narrowed(family.lengths)} if hasattr(family, "lengths") else {}
    return {"row_of_column": merged, "base": family.pooled, "theta": theta, **lengths}


def read_groups(fields: Fields, n_columns: int, n_rows: int) -> ColumnGroups:
    fields.reserve(64 * n_rows)
    if not fields.has("row_of_column"):
        fields.require(n_rows == n_columns, "theta", "has no row for each column")
        return ColumnGroups.singletons(n_columns)
    group_of = fields.whole("row_of_column", (n_columns,), most=n_rows - 1, dtype=np.int32)
    group_sizes = np.bincount(group_of, minlength=n_rows).astype(np.float64)
    fields.require(group_sizes.all(), "row_of_column", "leaves a row out")
    firsts = np.full(n_rows, n_columns)
    np.minimum.at(firsts, group_of, np.arange(n_columns))
    return ColumnGroups(group_of, firsts, group_sizes)


def _table_reader(kind: type[TableFamily]) -> FamilyReader:
    def read(fields: Fields, n_columns: int, n_components: int) -> Any:
        if kind is MultinomialFamily and "rounded" in fields:
            rounded = fields.part("rounded")
            codes = rounded.whole("codes", (n_components, None), -127, 127, np.int8)
            rounded.reserve(8 * codes.size)
            steps = rounded.whole("steps", codes.shape[1:], -127, 127, np.int8)
            levels = rounded.whole("levels", codes.shape[1:], -8000, 8, np.int16)
            groups = read_groups(fields, n_columns, len(steps))
            compact = RoundedFamily(groups, levels, steps, codes)
            return compact, compact.theta(), {}
        pooled = fields.reals("base", (None,), None)
        theta = fields.reals("theta", (len(pooled), n_components))
        family = kind(
            read_groups(fields, n_columns, len(pooled)), pooled, n_components, pooled.dtype
        )
        if isinstance(family, MultinomialFamily):
            family.lengths = fields.whole("lengths", (None,), most=2**53)
            fields.require(len(family.lengths), "lengths", "is empty")
        return family, theta.ravel(), {}

    return read


def _write_text(source: Text) -> dict[str, Any]:
    if type(vectorizer := source.vectorizer_) is not Vectorizer:
        raise Unstorable(f"a Text source with a {type(vectorizer).__name__}")
    return {"vectorizer": vectorizer, **_write_table(source)}


def _read_text(fields: Fields, n_columns: int, n_components: int) -> Any:
    vectorizer = fields.get("vectorizer", Vectorizer)
    fields.require(vectorizer.__sklearn_is_fitted__(), "vectorizer", "is not fitted")
    read = _table_reader(MultinomialFamily)
    family, theta, _ = read(fields, sum(vectorizer._sizes), n_components)
    return family, theta, {"vectorizer_": vectorizer}


def _write_categorical(source: Any) -> dict[str, Any]:
    pairs = zip(source.categories_, source.bin_edges_, strict=True)
    return {
        "variables": [{"categories": values, "bin_edges": edges} for values, edges in pairs],
        "base": source._family.pooled,
        "theta": source._theta.reshape(-1, source._family.n_components),
    }


def _read_categorical(fields: Fields, n_columns: int, n_components: int) -> Any:
    categories, bin_edges = [], []
    for variable in fields.parts("variables"):
        edges, binned = None, variable.has("bin_edges")
        values = variable.reals("categories", (None,)) if binned else variable.labels("categories")
        if binned:
            edges = variable.reals("bin_edges", (max(len(values) - 1, 0),))
            variable.require((edges[1:] >= edges[:-1]).all(), "bin_edges", "do not rise")
        categories.append(values)
        bin_edges.append(edges)
    fields.require(len(categories) == n_columns, "variables")
    family = CategoricalFamily(np.array([len(values) for values in categories]), n_components)
    family.pooled = fields.reals("base", family.pooled.shape)
    theta = fields.reals("theta", (len(family.pooled), n_components))
    fields.reserve(5 * theta.nbytes)
    return family, theta.ravel(), {"categories_": categories, "bin_edges_": bin_edges}


def _write_gaussian(source: Any) -> dict[str, Any]:
    family, units = source._family, source._family.units
    fields = {
        "centre": units.centre,
        "spread": units.spread,
        "empty": units.empty,
        "varying": np.isin(np.arange(len(units.centre)), units.varying),
        "theta": source._theta,
    }
    if isinstance(family, DiagonalFamily):
        return {"covariance": "diag", **fields}
    fields |= {"whitener": family.whitener, "colourer": family.colourer}
    if family.fixed is not None:
        return {"covariance": "fixed", **fields, "fixed": family.fixed}
    return {"covariance": "tied" if family.shared else "full", **fields}


def _read_gaussian(fields: Fields, n_columns: int, n_components: int) -> Any:
    # The constructors of the units, and of a correlated family, would want training rows.
    units = Standardizer.__new__(Standardizer)
    units.centre, units.spread = (fields.reals(name, (n_columns,)) for name in ("centre", "spread"))
    fields.require((units.spread > 0).all(), "spread", "is not positive")
    units.empty, varying = (fields.array(name, (n_columns,), "b") for name in ("empty", "varying"))
    units.varying, units.constant = np.flatnonzero(varying), np.flatnonzero(~varying & ~units.empty)
    form, width = fields.choice("covariance", ("diag", "tied", "full", "fixed")), len(units.varying)
    family: Any = DiagonalFamily(units, n_components)
    if form != "diag":
        family = CorrelatedFamily.__new__(CorrelatedFamily)
        family.units, family.n_components, family.width = units, n_components, width
        family.whitener = fields.reals("whitener", (width, width))
        family.colourer = fields.reals("colourer", (width, width))
        family.fixed = fields.reals("fixed", (width, width)) if form == "fixed" else None
        family.shared = form != "full"
        family.n_learned = {"fixed": 0, "tied": 1, "full": n_components}[form]
        fields.reserve(80 * width**2 * max(family.n_learned, 1))
        family._lower = np.tril_indices(width)
        family.size = n_components * width + family.n_learned * len(family._lower[0])
        family.n_free = family.size
        family.n_shared = 0 if family.shared else family.size // n_components
    fields.reserve(32 * n_components * (width + 1))
    return family, fields.reals("theta", (family.size,)), {}


def _write_dirichlet(source: Any) -> dict[str, Any]:
    family = source._family
    return {"base": family.pooled, "theta": source._theta.reshape(family.n_components, -1)}


def _read_dirichlet(fields: Fields, n_columns: int, n_components: int) -> Any:
    pooled = fields.reals("base", (n_columns,))
    fields.require((pooled > 0).all(), "base", "is not positive")
    theta = fields.reals("theta", (n_components, n_columns))
    fields.reserve(3 * theta.nbytes)
    return DirichletFamily(pooled, n_components), theta.ravel(), {}


KINDS = {
    "multinomial": _kind(Multinomial, _write_table, _table_reader(MultinomialFamily)),
    "bernoulli": _kind(Bernoulli, _write_table, _table_reader(BernoulliFamily)),
    "poisson": _kind(Poisson, _write_table, _table_reader(PoissonFamily)),
    "text": _kind(Text, _write_text, _read_text),
    "categorical": _kind(Categorical, _write_categorical, _read_categorical),
    "gaussian": _kind(Gaussian, _write_gaussian, _read_gaussian),
    "dirichlet": _kind(Dirichlet, _write_dirichlet, _read_dirichlet),
}
