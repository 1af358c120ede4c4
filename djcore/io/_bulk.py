"""The fast path for a block of a delimited table that needs no repairs."""

import csv
import io
import itertools
import re

import numpy as np

from .._kernels import Array
from .._lazy import pd
from ._chunks import Chunk, FileState, objects

# Below these sizes, starting a compiled parser takes longer than it saves.
_MIN_COLUMNS, _MIN_ROWS = 4, 100


def parse_in_bulk(
    lineno: int, block: list[str], names: list[str], header: list[str] | None, file: FileState
) -> Chunk | None:
    """The lines from `lineno` on, if each is a full row with no quoted cell, and otherwise None."""
    delimiter = file.delimiter or " "
    if len(names) < 2 or len(block) < _MIN_ROWS or delimiter not in ",;|\t":
        return None
    text = "\n".join(["", *block, ""])
    if (
        (file.quotes is not False and '"' in text)
        or set(map(str.count, block, itertools.repeat(delimiter))) != {len(names) - 1}
        or re.search(rf"\n(?:[^\S\n]|[{delimiter}])*+\n", text)
        or (header is not None and f"{delimiter.join(header)}\n" in text)
    ):
        return None
    rows = np.arange(lineno, lineno + len(block))
    if len(names) < _MIN_COLUMNS:
        flat = delimiter.join(block).split(delimiter)
        cells = {name: objects(flat[k :: len(names)]) for k, name in enumerate(names)}
        return Chunk(file, rows, cells, n_bytes=len(text) - 1)
    if any(char in text for char in "\0\r\ufeff"):
        return None
    # Until the decimal mark is known to be a point, cells with a point stay strings.
    point_is_decimal = file.decimal == "." or "." not in text
    numeric = [k for k, name in enumerate(names) if point_is_decimal and name in file.numeric]
    columns = _parse_floats(block, numeric, delimiter) if numeric else {}
    if others := [k for k in range(len(names)) if k not in columns]:
        try:
            content = io.BytesIO(text[1:].encode())
        except UnicodeError:
            return None
        frame = pd.read_csv(
            content,
            sep=delimiter,
            header=None,
            usecols=others,
            dtype=object,
            na_filter=False,
            quoting=csv.QUOTE_NONE,
            skip_blank_lines=False,
            low_memory=False,
        )
        columns |= zip(others, frame.to_numpy().T.copy(), strict=True)
    cells = {name: columns[k] for k, name in enumerate(names)}
    return Chunk(file, rows, cells, n_bytes=len(text) - 1)


def _parse_floats(block: list[str], positions: list[int], delimiter: str) -> dict[int, Array]:
    """Empty, unless every cell is a finite number."""
    try:
        values = np.loadtxt(block, np.float64, None, delimiter, usecols=positions, ndmin=2)
    except ValueError:
        return {}
    return dict(zip(positions, values.T, strict=True)) if np.isfinite(values).all() else {}
