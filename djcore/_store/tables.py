"""The values that need pandas or SciPy: types of column, dates, frames and sparse matrices."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._fields import Fields, downcast
from .._linalg import checked_csr
from .scalars import read_zone, write_zone
from .tags import Tag, dtype_name, read_dtype_name, tag_of_parts

DTYPES = (np.dtype, pd.api.extensions.ExtensionDtype)
_NULLABLE = (
    *(f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)),
    *("Float32", "Float64", "boolean"),
)
UNITS = ("s", "ms", "us", "ns")


def _write_ticks(value: Any) -> dict[str, Any]:
    return {"ticks": int(value.asm8.view("i8")), "unit": value.unit}


def _read_ticks(kind: Any, fields: Fields) -> Any:
    return kind(fields.get("ticks", int), fields.choice("unit", UNITS))


def _read_timestamp(fields: Fields) -> Any:
    moment, zone = pd.Timestamp(_read_ticks(np.datetime64, fields)), read_zone(fields)
    return moment if zone is None else moment.tz_localize("UTC").tz_convert(zone)


def read_frequency(fields: Fields) -> str:
    frequency = fields.get("frequency", str)
    fields.require(re.fullmatch(r"\d{0,9}[A-Za-z]{1,3}(-[A-Z]{3})?", frequency), "frequency")
    return str(frequency)


def _write_dtype(dtype: Any) -> dict[str, Any]:
    if isinstance(dtype, np.dtype):
        return {"family": "numpy", "dtype": dtype_name(dtype)}
    if isinstance(dtype, pd.CategoricalDtype):
        ordered = bool(dtype.ordered)
        return {"family": "category", "categories": dtype.categories, "ordered": ordered}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"family": "zoned", "unit": dtype.unit, "zone": write_zone(dtype.tz)}
    if isinstance(dtype, pd.SparseDtype):
        return {"family": "sparse", "dtype": dtype_name(dtype.subtype), "fill": dtype.fill_value}
    if isinstance(dtype, pd.StringDtype):
        return {"family": "string" if dtype.na_value is pd.NA else "str"}
    if isinstance(dtype, pd.PeriodDtype):
        return {"family": "period", "frequency": dtype.name[len("period[") : -1]}
    if isinstance(dtype, pd.IntervalDtype):
        return {"family": "interval", "of": dtype.subtype, "closed": dtype.closed}
    if isinstance(dtype, pd.ArrowDtype):
        arrow = dtype.pyarrow_dtype
        if getattr(arrow, "tz", None):
            return _write_dtype(pd.DatetimeTZDtype(arrow.unit, arrow.tz))
        plain = dtype.numpy_dtype if dtype.numpy_dtype.kind in "biufMm" else np.dtype(object)
        return {"family": "arrow", "name": str(arrow), "dtype": dtype_name(plain)}
    if dtype.name in _NULLABLE:
        return {"family": "nullable", "name": dtype.name}
    return _write_dtype(np.dtype(object))


def _read_arrow(fields: Fields) -> Any:
    """Without pyarrow, or for a nested type, NumPy's nearest type stands in."""
    name, plain = fields.get("name", str), read_dtype_name(fields)
    try:
        import pyarrow

        if found := re.fullmatch(r"decimal128\((\d\d?), (\d\d?)\)", name):
            return pd.ArrowDtype(pyarrow.decimal128(int(found[1]), int(found[2])))
        if found := re.fullmatch(r"dictionary<values=(\w+), indices=(\w+), ordered=(\d)>", name):
            return pd.ArrowDtype(pyarrow.dictionary(found[2], found[1], found[3] == "1"))
        return pd.ArrowDtype(pyarrow.type_for_alias(re.sub(r"^(date\d\d)\[.*", r"\1", name)))
    except (ImportError, TypeError, ValueError):
        return plain


def _inferred_strings(fields: Fields) -> Any:
    """pandas 3's type of text. Earlier releases keep it as objects."""
    dtype = pd.api.types.pandas_dtype("str")
    return np.dtype(object) if isinstance(dtype, np.dtype) else dtype


_FAMILIES: dict[str, Any] = {
    "numpy": read_dtype_name,
    "category": lambda f: pd.CategoricalDtype(
        f.get("categories", pd.Index | None), f.get("ordered", bool)
    ),
    "zoned": lambda f: pd.DatetimeTZDtype(f.choice("unit", UNITS), read_zone(f)),
    "sparse": lambda f: pd.SparseDtype(read_dtype_name(f), f.get("fill")),
    "string": lambda f: pd.StringDtype(),
    "str": _inferred_strings,
    "period": lambda f: pd.PeriodDtype(read_frequency(f)),
    "interval": lambda f: pd.IntervalDtype(f.get("of", DTYPES), f.get("closed", str | None)),
    "arrow": _read_arrow,
    "nullable": lambda f: pd.api.types.pandas_dtype(f.choice("name", _NULLABLE)),
}


def _write_column(column: Any) -> dict[str, Any]:
    plain = isinstance(column.dtype, np.dtype | pd.SparseDtype)
    return {"dtype": column.dtype, "values": np.asarray(column, None if plain else object)}


def _read_column(fields: Fields) -> pd.Series:
    dtype, values = fields.get("dtype", DTYPES), fields.array("values", (None,))
    fields.require(not isinstance(dtype, np.dtype) or dtype == values.dtype, "dtype")
    if isinstance(dtype, np.dtype):
        return pd.Series(values, dtype=dtype)
    return pd.Series(values, dtype=values.dtype).astype(dtype)


def _read_index(fields: Fields) -> pd.Index:
    column = _read_column(fields)
    return pd.Index(column, dtype=column.dtype, tupleize_cols=False)


def _write_frame(frame: pd.DataFrame) -> dict[str, Any]:
    columns = [_write_column(frame.iloc[:, k]) for k in range(frame.shape[1])]
    return {"labels": frame.columns, "columns": columns}


def _read_frame(fields: Fields) -> pd.DataFrame:
    columns = [_read_column(part) for part in fields.children("columns")]
    fields.require(len(set(map(len, columns))) <= 1, "columns", "differ in length")
    return pd.DataFrame(dict(enumerate(columns))).set_axis(fields.get("labels", pd.Index), axis=1)


def _write_sparse(X: Any) -> dict[str, Any]:
    X = checked_csr(X)
    parts = {"row_lengths": downcast(np.diff(X.indptr)), "indices": downcast(X.indices)}
    return {"width": int(X.shape[1]), **parts, "values": X.values}


def _read_sparse(fields: Fields) -> sparse.csr_array:
    width, values = fields.count("width"), fields.array("values", (None,), "f")
    lengths = fields.integers("row_lengths", (None,), high=width)
    fields.require(lengths.sum() == len(values), "row_lengths")
    fields.reserve(width)
    index = np.int32 if len(values) < 2**31 else np.int64
    indices = fields.integers("indices", values.shape, high=width - 1, dtype=index)
    indptr = np.append(0, lengths.cumsum()).astype(index)
    X = sparse.csr_array((values, indices, indptr), shape=(len(lengths), width))
    return checked_csr(X).unwrap()


#: These take subclasses too.
TAGS = [
    tag_of_parts("interval", pd.Interval, "left", "right", "closed", types=object),
    Tag(
        "timestamp",
        pd.Timestamp,
        lambda value: {**_write_ticks(value), "zone": write_zone(value.tzinfo)},
        _read_timestamp,
    ),
    Tag(
        "timespan",
        pd.Timedelta,
        _write_ticks,
        lambda fields: pd.Timedelta(_read_ticks(np.timedelta64, fields)),
    ),
    Tag(
        "period",
        pd.Period,
        lambda value: {"ordinal": value.ordinal, "frequency": value.freqstr},
        lambda fields: pd.Period(ordinal=fields.get("ordinal", int), freq=read_frequency(fields)),
    ),
    Tag("missing", type(pd.NA), lambda _: {}, lambda _: pd.NA),
    Tag("missing_time", type(pd.NaT), lambda _: {}, lambda _: pd.NaT),
    Tag("dtype", DTYPES, _write_dtype, lambda f: _FAMILIES[f.choice("family", _FAMILIES)](f)),
    Tag("index", pd.Index, lambda index: _write_column(index.to_flat_index()), _read_index),
    Tag("series", (pd.Series, pd.api.extensions.ExtensionArray), _write_column, _read_column),
    Tag("frame", pd.DataFrame, _write_frame, _read_frame),
    Tag("sparse", (sparse.sparray, sparse.spmatrix), _write_sparse, _read_sparse),
]
