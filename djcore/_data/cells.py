"""Reads one column of a table as numbers, and writes numbers back in the column's own type.

Dates and durations count as days, dates from 1970 in UTC.
"""

from __future__ import annotations

import datetime
import re
from itertools import islice
from typing import Any

import numpy as np

from .._kernels import Array
from .._lazy import pd
from .frames import native_column, native_dtype, restored_column

# What people type for "no value" among numbers.
BLANKS = {
    "unknown",
    "missing",
    "",
    "?",
    "-",
    ".",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "nat",
    "none",
    "null",
    "<na>",
}
ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?"
_EPOCH = np.datetime64(0, "s")
_DAY = np.timedelta64(86_400, "s")


def is_dated(column: pd.Series) -> bool:
    return column.dtype.kind in "Mm"


def _days(column: pd.Series) -> Array:
    if column.dtype.kind == "m":
        return np.asarray(column.to_numpy("m8[us]", na_value=np.timedelta64("NaT", "us")) / _DAY)
    timestamps = pd.to_datetime(column, utc=True).dt.tz_localize(None)
    return np.asarray((timestamps.to_numpy("M8[us]") - _EPOCH) / _DAY)


def distinct_values(column: pd.Series) -> tuple[Array, Array]:
    """Each cell's position among the distinct values, or -1 if it is missing; and the values."""
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise TypeError(f"a cell's argument must be a string or a number ({error})") from None
    return codes, np.asarray(values, dtype=object if column.dtype.kind not in "biuf" else None)


def is_vector(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def holds_vectors(column: pd.Series) -> bool:
    """Whether its first cells that are not missing or empty hold lists or arrays of numbers."""
    if column.dtype != object:
        return False
    filled = (cell for cell in column.dropna() if not is_vector(cell) or len(cell))
    cells = list(filter(is_vector, islice(filled, 10)))
    return bool(cells) and not any(isinstance(cell[0], str | bytes | dict) for cell in cells)


def equal_cell_codes(column: pd.Series) -> Array:
    """Whole numbers, from -1, that are equal for equal cells. The cells may be vectors."""
    if holds_vectors(column):
        column = pd.Series([np.asarray(cell, float).tobytes() for cell in column.fillna(np.nan)])
    return distinct_values(column)[0]


def _as_strings(values: Any) -> pd.Series:
    # pandas' own string type can refuse a lone surrogate.
    return pd.Series([str(value) for value in values], dtype=object)


def parse_number(value: Any) -> float:
    """NaN for what is no number."""
    if isinstance(value, str) and "_" in value:
        return np.nan  # Python would read the code 1_2 as 12.
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def parse(column: pd.Series) -> tuple[Array, Array]:
    """The column as floats with NaN for missing cells, and a mask of those that did not parse."""
    none_bad = np.zeros(len(column), bool)
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if is_dated(column):
        return _days(column), none_bad
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan), none_bad
    codes, values = distinct_values(column)
    text = pd.Series([str(value).strip() for value in values], dtype=object)
    blank = text.str.lower().isin(BLANKS).to_numpy()
    dated = text.str.fullmatch(ISO_DATE).to_numpy(bool)
    if pd.api.types.infer_dtype(values) == "timedelta":
        numbers = _days(pd.to_timedelta(pd.Series(values)))
    elif dated.any() and dated.sum() >= (~blank).sum() / 2:
        dates = pd.to_datetime(text.where(dated), format="ISO8601", utc=True, errors="coerce")
        numbers = _days(dates)
    else:
        numbers = np.array([parse_number(value) for value in values], np.float64)
    # Position -1 is the missing cell.
    return np.append(numbers, np.nan)[codes], np.append(np.isnan(numbers) & ~blank, False)[codes]


def number_dtype(column: pd.Series) -> Any:
    """The type that a column's numbers should be written back in."""
    if is_dated(column) or column.dtype.kind in "biuf":
        return column.dtype
    if holds_vectors(column):
        return np.dtype(float)
    known = _as_strings(column.dropna().head(100)).str.strip()
    return np.dtype("M8[us]") if known.str.fullmatch(ISO_DATE).any() else np.dtype(float)


def from_numbers(numbers: Array, dtype: Any) -> pd.Series:
    """Dates and durations for those kinds; otherwise the numbers as they are."""
    if dtype.kind not in "Mm":
        return pd.Series(numbers)
    spans = pd.Series(np.round(numbers * 86_400e6).astype("m8[us]"))
    unit = getattr(dtype, "unit", None) or np.datetime_data(dtype)[0]
    if dtype.kind == "m":
        return spans.dt.as_unit(unit)
    timestamps = (spans + _EPOCH).dt.as_unit(unit)
    return timestamps.dt.tz_localize("UTC").dt.tz_convert(getattr(dtype, "tz", None))


def _rounded(numbers: Array, dtype: Any) -> Array:
    """Round to what a column of flags or integers can hold."""
    if dtype.kind not in "biu":
        return numbers
    if dtype.kind == "b":
        return numbers >= 0.5
    limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return np.round(numbers).clip(limits.min, limits.max)


def _formatted_like(timestamps: Array, example: Any) -> Array:
    """Timestamps as text or as plain dates, if the column's own are."""
    if isinstance(example, str):
        form = "%Y-%m-%d" if len(example.strip()) <= 10 else "%Y-%m-%d %H:%M:%S"
        return np.array([timestamp.strftime(form) for timestamp in timestamps], object)
    if type(example) is datetime.date:
        return np.array([timestamp.date() for timestamp in timestamps], object)
    return timestamps


def filled(column: pd.Series, rows: Array, values: Array, train_dtype: Any = None) -> pd.Series:
    """A copy with these cells set, in the column's type if that can hold them.

    An empty column's type means nothing, so it takes `train_dtype`.
    """
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    given, column = column.dtype, native_column(column)
    known, dtype = column.dropna(), column.dtype
    if known.empty and train_dtype is not None and not isinstance(train_dtype, pd.SparseDtype):
        given, dtype = train_dtype, native_dtype(train_dtype)
    if values.dtype.kind == "f":
        numeric = dtype if dtype.kind in "biufMm" else number_dtype(column)
        values = from_numbers(_rounded(values, numeric), numeric).to_numpy(object)
        if numeric.kind == "M" and len(known):
            values = _formatted_like(values, known.iloc[0])
    cells = column.to_numpy(object, copy=True)
    cells[rows] = values
    result = pd.Series(cells, index=column.index, name=column.name, dtype=object)
    if isinstance(dtype, pd.CategoricalDtype):
        new = pd.Index(values).unique().difference(dtype.categories, sort=False)
        if len(new):
            dtype = pd.CategoricalDtype(dtype.categories.append(new), dtype.ordered)
    try:
        result = result.astype(dtype)
    except (TypeError, ValueError):
        result = result.infer_objects()
    return restored_column(result, given)


def is_numeric(column: pd.Series) -> bool:
    """Whether it holds quantities: numbers or dates, even as text, but not categories or flags."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind == "b":
        return False
    if column.dtype.kind in "iufMm":
        return True
    if holds_vectors(column):
        return False
    numbers, bad = parse(column)
    numbers = numbers[~np.isnan(numbers)]
    inferred = pd.api.types.infer_dtype(pd.Series(distinct_values(column)[1], dtype=object))
    if not len(numbers) or inferred == "boolean":
        return False
    # A code such as 2E101 reads as a number too large to be one.
    if inferred == "string" and abs(numbers).max() > 1e100:
        return False
    n_distinct = len(np.unique(numbers))
    if bad.any():
        # A stray word among many numbers is a typo to report, not a sign of categories.
        return bool(bad.sum() <= 0.02 * len(numbers)) and n_distinct > 10
    # A few numbers kept as text are codes, and more rows may bring a word among them.
    return inferred != "string" or n_distinct > 10


def stray_word(column: pd.Series) -> Any:
    """What keeps a column of text that is mostly varied numbers from being read as numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind != "O":
        return None
    values = _as_strings(distinct_values(column)[1])
    numeric = values.str.fullmatch(r"\s*[-+$€£]?[\d.,]+\s*%?")
    if numeric.sum() <= 10 or numeric.mean() < 0.9:
        return None
    bad = parse(column)[1]
    return column.iloc[int(np.argmax(bad))] if bad.any() else None


def spelling(value: Any) -> Any:
    """A canonical form, equal for a value and for its text in a file."""
    text = str(value).strip().lower()
    if text in ("true", "false"):
        return float(text == "true")
    if re.fullmatch(ISO_DATE, text.upper()):
        return pd.to_datetime(text.upper(), utc=True, errors="coerce")
    number = parse_number(text)
    return text if np.isnan(number) else number


def cast_lossless(values: Array, dtype: Any) -> pd.Series:
    """Sampled values as a column of this type, if it can hold them without loss."""
    return restored_column(_cast_native(values, native_dtype(dtype)), dtype)


def _cast_native(values: Array, dtype: Any) -> pd.Series:
    column = pd.Series(values).infer_objects()
    if dtype == np.dtype(object):
        return column.astype(object)
    if dtype.kind in "Mm" and column.dtype.kind == "f":
        return from_numbers(column.to_numpy(), dtype)
    if dtype.kind in "iu" and column.dtype.kind == "f":
        column = pd.Series(_rounded(column.to_numpy(), dtype))
    try:
        converted = column.astype(dtype)
    except (TypeError, ValueError):
        return column
    same = converted.to_numpy(object, na_value=None) == column.to_numpy(object, na_value=None)
    return converted if same.all() or dtype.kind == "f" else column


_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|idx|index|row|rownames?|key|no|unnamed: \d+))|.*[a-z]I[dD]"
)
_MIN_ROWS_FOR_ID = 8


def is_identifier(column: pd.Series, numbers: Array | None, label: Any) -> bool:
    """Whether a column holds a serial number or a name for each row, and nothing else."""
    known = column.dropna()
    n_distinct = len(distinct_values(known)[1])
    named = isinstance(label, str) and bool(_ID_NAME.fullmatch(label))
    # Rows are often repeated, by accident or by oversampling.
    if n_distinct < max(_MIN_ROWS_FOR_ID, (0.5 if named else 0.9) * len(known)):
        return False
    if numbers is None:
        return True
    values = np.unique(numbers[~np.isnan(numbers)])
    if len(values) < _MIN_ROWS_FOR_ID or (values != np.round(values)).any():
        return False
    steps = np.diff(values)
    if named or (steps == steps[0]).all():
        return True
    # Measurements this close together would all but surely have repeated more values.
    expected_repeats = len(known) ** 2 / (2 * (np.ptp(values) + 1))
    too_few_repeats = expected_repeats >= 8 + 4 * (len(known) - n_distinct)
    return bool(too_few_repeats and number_dtype(column).kind not in "Mm")
