"""Arrow columns, other libraries' frames and lists of dicts, in pandas' own types.

The rest of djcore then knows one type for each kind of column. A list or a tensor becomes an
object cell that holds an array.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from .._lazy import pd


def is_converted(dtype: Any) -> bool:
    """Arrow's integers and booleans stay, since NumPy's cannot be missing."""
    return hasattr(dtype, "pyarrow_dtype") and dtype.kind not in "biu"


def native_column(column: pd.Series) -> pd.Series:
    """An Arrow column in the pandas type of its kind. Any other is returned as it is."""
    if not is_converted(column.dtype):
        return column
    native = column.array.__arrow_array__().to_pandas(date_as_object=False)
    return native.set_axis(column.index).rename(column.name)


def native_dtype(dtype: Any) -> Any:
    """The type of `native_column`'s result; for a dictionary, which lists no values, object."""
    if not is_converted(dtype):
        return dtype
    import pyarrow as pa

    # pyarrow cannot make every type from an empty list, but can from no chunks.
    empty = dtype.__from_arrow__(pa.chunked_array([], dtype.pyarrow_dtype))
    native = native_column(pd.Series(empty)).dtype
    return np.dtype(object) if isinstance(native, pd.CategoricalDtype) else native


def native_frame(frame: pd.DataFrame) -> pd.DataFrame:
    if not any(map(is_converted, set(frame.dtypes))):
        return frame
    columns = {k: native_column(frame.iloc[:, k]).array for k in range(frame.shape[1])}
    return pd.DataFrame(columns, frame.index).set_axis(frame.columns, axis=1)


def restored_column(column: pd.Series, dtype: Any) -> pd.Series:
    """Undo `native_column`, if the Arrow type can hold the values."""
    if not is_converted(dtype):
        return column
    cells = column.astype(object).where(column.notna(), None).tolist()
    if (scale := getattr(dtype.pyarrow_dtype, "scale", None)) is not None:
        cells = [Decimal(f"{x:.{max(scale, 0)}f}") if isinstance(x, float) else x for x in cells]
    try:
        return pd.Series(cells, column.index, dtype, column.name)
    except (TypeError, ValueError, NotImplementedError):
        return column


def foreign_column(column: Any) -> Any:
    """The values of a pyarrow array, a Polars series or any other array, for a pandas column."""
    if hasattr(column, "to_pylist"):
        # NumPy would make floats of integers that have a missing value, and drop a dictionary.
        values = pd.arrays.ArrowExtensionArray(column)
        is_plain = values.dtype.kind in "biuf" and not column.null_count
        return np.asarray(column) if is_plain else values
    values = np.asarray(column)
    if not hasattr(getattr(column, "dtype", None), "base_type"):
        return values
    # Polars' own `to_pandas` needs pyarrow.
    dtype, kind = column.dtype, column.dtype.base_type().__name__
    if kind in ("Categorical", "Enum"):
        return pd.Categorical(values, dtype.categories if kind == "Enum" else None)
    if kind in ("Array", "Struct"):
        cells = np.fromiter(values if kind == "Array" else column, object, len(values))
        cells[np.asarray(column.is_null())] = None
        return cells
    if zone := getattr(dtype, "time_zone", None):
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(zone).array
    if column.null_count() and kind.startswith(("Int", "UInt", "Boolean")):
        return pd.array(column.to_list(), "boolean" if kind == "Boolean" else kind)
    return values


def as_frame(X: Any) -> pd.DataFrame:
    """From any library's data frame."""
    if isinstance(X, pd.DataFrame):
        return X
    names = getattr(X, "column_names", X.columns)
    return pd.DataFrame({name: foreign_column(X[name]) for name in names})


def records_frame(rows: Sequence[Any]) -> pd.DataFrame:
    """A column for each key of these dicts. An absent key is a missing value."""
    for position, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise ValueError(f"X's first row is a dict, but row {position} is {row!r:.40}.")
    if sum(map(len, rows)) < 0.25 * len(rows) * len(set().union(*rows)):
        warnings.warn(
            "X's dicts lack most of each other's keys, and an absent key is a missing value, not "
            "a zero. For counts, use scikit-learn's DictVectorizer.",
            stacklevel=2,
        )
    return pd.DataFrame(list(rows))
