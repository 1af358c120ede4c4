"""Spells labels, categories, ids and text the same way, whatever format held them."""

import functools
import re
import unicodedata
from typing import Any

import numpy as np

from .._kernels import Array
from ._chunks import Chunk

# Not 007, 1.10 or 2E101: those are codes.
_INTEGER = re.compile(r"([+-]?)(0|[1-9][0-9]*)(\.0*)?")
_SCIENTIFIC = re.compile(r"[+-]?[0-9](\.[0-9]+[eE][+-]?|[eE][+-])[0-9]{1,2}")
_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+")
_NO_BREAK = re.compile("[\xa0\u202f]")
#: A number with either decimal mark, and perhaps marks between its thousands.
NUMBER = re.compile(
    r"[+\-\u2212]?(\d++[.,]?\d*+|[.,]\d+|[1-9]\d{0,2}([.,' \xa0\u202f])\d{3}(\2\d{3})*([.,]\d+)?)"
    r"([eE][+-]?\d+)?"
)


def _string(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list):
        return " ".join(map(_string, value))
    return str(value)


def strings(cells: Array) -> list[str]:
    """Without the spaces round them, and empty for a missing value."""
    try:
        return list(map(str.strip, cells.tolist()))
    except TypeError:
        return [_string(cell).strip() for cell in cells.tolist()]


def _string_set(cells: Array) -> set[str] | None:
    """The distinct cells, if all are strings."""
    try:
        found = set(cells.tolist())
    except TypeError:
        return None
    return found if set(map(type, found)) == {str} else None


def distinct(cells: Array) -> set[str]:
    """The set of `strings`."""
    found = _string_set(cells)
    return set(strings(cells) if found is None else map(str.strip, found))


def is_stripped(cells: Array) -> bool:
    """Whether every cell is a string with no spaces round it."""
    found = _string_set(cells)
    return found is not None and found == set(map(str.strip, found))


def texts(cells: Array) -> list[str]:
    """As `strings`, with every line end as LF."""
    return [t.replace("\r\n", "\n").replace("\r", "\n") if "\r" in t else t for t in strings(cells)]


# Thousands of classes come again in every chunk.
@functools.lru_cache(1 << 15)
def canonical(text: str, comma: bool = False) -> str | None:
    """One spelling for a label or category: "1" for +1 and 1.0. `comma`: 1,0 is 1.0."""
    if comma and _COMMA.fullmatch(text):
        text = text.replace(",", ".")
    if integer := _INTEGER.fullmatch(text):
        return "-" + integer[2] if integer[1] == "-" and integer[2] != "0" else integer[2]
    if _SCIENTIFIC.fullmatch(text):
        return _string(float(text))
    if len(text) <= 5 and text.lower() in ("true", "false"):
        return text.lower()
    if not text.isascii():
        # JSON can hold half of a surrogate pair, which could not be written out again.
        text = unicodedata.normalize("NFC", text.encode("utf-8", "replace").decode())
        text = _NO_BREAK.sub(" ", text)
    return text.replace("\r\n", "\n") or None


def categories(chunk: Chunk, cells: Array) -> Array:
    """The `canonical` spelling of each cell, as an object array with None for missing values."""
    comma, found = chunk.file.has_decimal_commas, _string_set(cells)
    raw = strings(cells) if found is None else cells.tolist()
    spelling = {text: canonical(text.strip(), comma) for text in found or set(raw)}
    return np.fromiter(map(spelling.__getitem__, raw), object, len(raw))
