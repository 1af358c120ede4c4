"""Reads columns of numbers and dates, and decides which columns are such."""

import itertools
import re
from collections.abc import Iterable

import numpy as np

from .._data import BLANKS, ISO_DATE, is_identifier, is_numeric, parse_number
from .._errors import quoted
from .._kernels import Array
from .._lazy import pd
from ._chunks import Chunk, FileState
from ._values import NUMBER, distinct, strings

_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}([,' \xa0\u202f]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([.' \xa0\u202f]\d{3})+(,\d*)?"),
}
_AMBIGUOUS = re.compile(r"[+\-\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_PLAIN = re.compile(r"-?(?:0|[1-9]\d*+)(?:\.\d++)?(?:[eE][+-]\d++)?")
_ZERO_PADDED = re.compile(r"0\d+")
_DATE = re.compile(ISO_DATE)
_YEAR_FIRST = re.compile(r"^(\d{4})/(\d\d)/(?=\d\d)")
_OTHER_DATE = re.compile(r"\d{1,4}[./ -](\d\d?|[A-Za-z]{3,9})[./ -]\d{2,4}([ T]\d.*)?")
_WITH_UNIT = re.compile(r"[(+\-$€£]*\s?\d[\d.,]*\s?([%€$)\-]|\s[^\W\d]{1,3})")
_ERRORS = ("inf", "-inf", "+inf", "infinity", "-infinity", "#div/0!", "#value!", "#ref!", "#num!")


def _is_blank(text: str) -> bool:
    return text.lower() in BLANKS


def _string_cells(cells: Array) -> list[str]:
    return [cell for cell in cells.tolist() if type(cell) is str] if cells.dtype == object else []


def _concatenated(cells: Array) -> str:
    try:
        return "".join(cells.tolist())
    except TypeError:
        return "".join(_string_cells(cells))


def infer_decimal_mark(chunks: Iterable[tuple[Chunk, list[Array]]]) -> None:
    """Takes each file's decimal mark from the first of its numbers that is unambiguous."""
    ambiguous: dict[FileState, tuple[Chunk, int, str]] = {}
    for chunk, columns in chunks:
        file, like = chunk.file, chunk.file.options.like
        file.decimal = file.decimal or file.options.decimal
        # With commas as the delimiter, or in a typed format, 1.234 has a decimal point.
        point_groups = file.delimiter == ";" or (
            like and like["decimal"] == "," and file.delimiter == "\t"
        )
        for cells in columns:
            if file.decimal is not None:
                break
            all_text = _concatenated(cells)
            if "," not in all_text and "." not in all_text:
                continue
            for position, cell in enumerate(cells.tolist()):
                cell = cell.strip() if type(cell) is str else ""
                marks = re.findall("[.,]", cell) if NUMBER.fullmatch(cell) else []
                if marks and _AMBIGUOUS.fullmatch(cell):
                    if point_groups or marks == [","]:
                        ambiguous.setdefault(file, (chunk, position, cell))
                elif marks:
                    repeated = marks.count(marks[-1]) > 1
                    file.decimal = ",."[marks[-1] == ","] if repeated else marks[-1]
                    break
    for file, (chunk, position, cell) in ambiguous.items():
        like = file.options.like
        if file.decimal is None and like and like["delimiter"] == file.delimiter:
            file.decimal = like["decimal"]
        if file.decimal is None:
            raise chunk.error(
                f"{quoted(cell)} may have three decimals, or be in the thousands. Name the decimal "
                "mark with --decimal ',' or --decimal '.'.",
                position,
            )


def _parse_cell(text: str, decimal: str) -> float:
    text = text.replace("\u2212", "-")
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^\d+\-{decimal}]", "", text)
    if decimal == ",":
        text = "" if "." in text else text.replace(",", ".")
    return parse_number(text)


def _cast_to_float(cells: Array) -> Array | None:
    """The fast path: None unless NumPy can parse every cell."""
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64)
    try:
        return None if "_" in _concatenated(cells) else cells.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        return None


def parse_numbers(chunk: Chunk, cells: Array, name: str) -> Array:
    """A column as float64, with NaN for missing values. Any other cell is an error."""
    decimal = chunk.file.decimal or "."
    values = _cast_to_float(cells) if decimal == "." or not _string_cells(cells) else None
    if values is not None and not np.isinf(values).any():
        return values
    texts = strings(cells)
    table = {text: _parse_cell(text, decimal) for text in set(texts)}
    values = np.array([table[text] for text in texts])
    for position in np.flatnonzero(~np.isfinite(values)):
        if type(cells[position]) is float and np.isfinite(cells[position]):
            values[position] = cells[position]
        elif not _is_blank(text := texts[position]):
            advice = _advice(chunk, name)
            if NUMBER.fullmatch(text) and np.isnan(values[position]):
                advice = f"The decimal mark was taken to be '{decimal}'; --decimal sets it"
            cause = f"{quoted(text)} is no finite number, in the column {quoted(name)}. {advice}."
            raise chunk.error(cause, int(position))
    return values


def _advice(chunk: Chunk, name: str) -> str:
    if chunk.file.options.like:
        return "Correct it"
    return f"Correct it, or pass --categories {quoted(name)} or --ignore {quoted(name)}"


def parse_dates(chunk: Chunk, cells: Array, name: str) -> Array:
    """A column as datetime64 in UTC, with NaT for missing values."""
    texts = [_YEAR_FIRST.sub(r"\1-\2-", text) for text in strings(cells)]
    column = pd.Series([text if _DATE.fullmatch(text) else None for text in texts], dtype=object)
    timestamps = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce")
    values = np.asarray(timestamps.dt.tz_localize(None).to_numpy("M8[us]"))
    for position in np.flatnonzero(np.isnat(values)):
        if not _is_blank(texts[position]):
            cause = f"{quoted(texts[position])} is no date like 2024-01-31, in the column"
            raise chunk.error(f"{cause} {quoted(name)}. {_advice(chunk, name)}.", int(position))
    return values


def infer_numeric_type(cells: Array) -> str | None:
    """Whether the column is meant as "number" or "date", even if some cells must be refused."""
    if cells.dtype.kind in "iuf":
        return "number"
    texts = distinct(cells)
    irregular = list(itertools.filterfalse(_PLAIN.fullmatch, texts))
    if all(map(_is_blank, irregular)):
        return None if len(irregular) == len(texts) and any(texts) else "number"
    values = [text for text in texts if not _is_blank(text)]
    n_iso = sum(bool(_DATE.fullmatch(v) or _YEAR_FIRST.match(v)) for v in values)
    n_other = sum(bool(_OTHER_DATE.fullmatch(v) and not NUMBER.fullmatch(v)) for v in values)
    if 2 * max(n_iso, n_other) > len(values) and (n_iso or n_other > 10):
        return "date"
    numerals = [v for v in values if NUMBER.fullmatch(v) or v.lower() in _ERRORS]
    if any(_ZERO_PADDED.fullmatch(v) or re.fullmatch(r"\d+E\d{3,}", v) for v in numerals):
        return None
    if len(numerals) == len(values):
        return "number"
    n_with_unit = sum(bool(_WITH_UNIT.fullmatch(v)) for v in values)
    if len(values) > 10 and len(numerals) + n_with_unit >= 0.9 * len(values):
        return "number"
    # A word among measurements is a typo. Among a few integers it is one more category.
    continuous = len(numerals) >= 3 * (len(values) - len(numerals)) and not all(
        re.fullmatch(r"[+-]?\d+(\.0)?", v) for v in numerals
    )
    if continuous or (len(numerals) > 10 and is_numeric(pd.Series(strings(cells), dtype=object))):
        return "number"
    return None


def is_id_column(cells: Array, name: str, kind: str) -> bool:
    """Whether the column is a serial number or a name for each row."""
    if kind in ("text", "sequence"):
        return False
    if name in ("Unnamed: 0", "__index_level_0__"):
        return True
    if kind == "date":
        return False
    texts = cells.tolist()
    found = set(texts)
    if 2 * len(found) < len(texts) - (texts.count("") if "" in found else 0):
        return False  # The fast path, for most columns.
    if kind == "number" and (values := _cast_to_float(cells)) is not None:
        return bool(np.isfinite(values).all()) and is_identifier(pd.Series(values), values, name)
    column = pd.Series([text or None for text in strings(cells)], dtype=object)
    return kind != "number" and is_identifier(column, None, name)
