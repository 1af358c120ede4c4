"""Spells labels, categories, ids and text the same way, whatever format held them."""

import functools
import re
import unicodedata
from typing import Any

import numpy as np

from .._kernels import Array
from .._kernels import cells as kernels
from ._chunks import Chunk, objects

# Not 007, 1.10 or 2E101: those are codes.
_INTEGER = re.compile(r"([+-]?)(0|[1-9][0-9]*)(\.0*)?")
_SCIENTIFIC = re.compile(r"[+-]?[0-9](\.[0-9]+[eE][+-]?|[eE][+-])[0-9]{1,2}")
_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+")
_NO_BREAK = re.compile("[\xa0\u202f]")
#: A number with either decimal mark, and perhaps marks between its thousands.
NUMBER = re.compile(
    r"[+\-\u2212]?(?:[1-9]\d{0,2}(?P<mark>[.,' \xa0\u202f])(?:(?<=,)(?:\d\d,)+)?\d{3}"
    r"(?:(?P=mark)\d{3})*(?:[.,]\d+)?(?!\d)|\d++[.,]?\d*+|[.,]\d+)(?:[eE][+-]?\d+)?"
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
    if cells.dtype.kind == "S":
        return list(map(str.strip, kernels.decode_bytes(_words(cells))))
    try:
        return list(map(str.strip, cells.tolist()))
    except TypeError:
        return [_string(cell).strip() for cell in cells.tolist()]


def factorize(cells: Array) -> tuple[Array, list[str]]:
    """Each cell's position among the distinct `strings`, and those in their first order."""
    codes = np.empty(len(cells), np.int64)
    found = kernels.factorize_objects(cells, codes) if cells.dtype == object else None
    if cells.dtype.kind == "S":
        found = kernels.factorize_bytes(_words(cells), codes)
    if found is None:
        return factorize(objects(strings(cells)))
    if (stripped := strings(objects(found))) == found:
        return codes, stripped
    merged, values = factorize(objects(stripped))
    return merged[codes], values


def distinct(cells: Array) -> set[str]:
    """The set of `strings`."""
    return set(factorize(cells)[1])


def plain_floats(cells: Array, decimal: str = ".") -> Array:
    """(n,) float64, with NaN for each string that is not written like 7, -0.5 or 1.5e+10."""
    if cells.dtype.kind in "biuf":
        return cells.astype(np.float64)
    values = np.empty(len(cells))
    if cells.dtype.kind == "S":
        kernels.parse_bytes(_words(cells), ord(decimal), values)
    else:
        kernels.parse_objects(cells.astype(object, copy=False), ord(decimal), values)
    return values


def _words(cells: Array) -> Array:
    return np.ascontiguousarray(cells).view(np.uint64).reshape(-1, cells.itemsize // 8)


def spread(cells: Any) -> Any:
    """Up to 500 items of an array or a list, from all over it."""
    return cells[:: 1 + len(cells) // 500]


def list_cells(cells: Array) -> Array:
    """(n,) Whether each cell is a list."""
    if cells.dtype != object or list not in set(map(type, cells.tolist())):
        return np.zeros(len(cells), bool)
    return np.array([type(cell) is list for cell in cells.tolist()])


def concatenate(parts: list[Array]) -> Array:
    """Parts of a column as one array, which is of bytes if some of them are and the rest can be."""
    fixed = [part for part in parts if part.dtype.kind == "S"]
    if not fixed:
        return np.concatenate(parts, dtype=None if len({p.dtype for p in parts}) == 1 else object)
    others = [cell for part in parts if part.dtype.kind != "S" for cell in part.tolist()]
    is_short = set(map(type, others)) <= {str} and max(map(len, others), default=0) <= 40
    if is_short and "\0" not in "".join(others):
        return np.concatenate([part if part.dtype.kind == "S" else _fixed(part) for part in parts])
    return concatenate([objects(strings(p)) if p.dtype.kind == "S" else p for p in parts])


def _fixed(cells: Array) -> Array:
    encoded = [cell.encode("utf-8", "surrogatepass") for cell in cells.tolist()]
    return np.array(encoded, f"S{max(map(len, encoded), default=0) // 8 * 8 + 8}")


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
        text = _NO_BREAK.sub(" ", text).lstrip("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") or None


def loose_spelling(label: str) -> str:
    """Without case, width or a final point. Single letters may well differ in those alone."""
    key = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
    return key if len(key) > 1 else label


def categories(chunk: Chunk, cells: Array) -> Array:
    """The `canonical` spelling of each cell, as an object array with None for missing values."""
    codes, values = factorize(cells)
    comma = chunk.file.has_decimal_commas
    return np.asarray(objects([canonical(text, comma) for text in values])[codes])
