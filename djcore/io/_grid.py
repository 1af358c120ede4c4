"""The quick way through a block of a table: one that needs none of the reader's repairs."""

from __future__ import annotations

import csv
import io
import itertools
import re

import numpy as np

from .._kernels import Array
from .._lazy import pd
from ._chunks import Chunk, FileState

# Below these sizes, starting a compiled parser takes longer than it saves.
_FEWEST_COLUMNS, _FEWEST_ROWS = 4, 100


def grid(
    number: int, block: list[str], names: list[str], header: list[str] | None, origin: FileState
) -> Chunk | None:
    """The lines from `number` on, if each is a full row without quotes, and otherwise None."""
    mark = origin.delimiter or " "
    if len(names) < _FEWEST_COLUMNS or len(block) < _FEWEST_ROWS or mark not in ",;|\t":
        return None
    text = "\n".join(["", *block, ""])
    if (
        any(odd in text for odd in '"\0\r\ufeff')
        or set(map(str.count, block, itertools.repeat(mark))) != {len(names) - 1}
        or re.search(rf"\n(?:[^\S\n]|[{mark}])*+\n", text)
        or (header is not None and f"\n{mark.join(header)}\n" in text)
    ):
        return None
    # Until the decimal mark is known to be a point, a point must be seen in its cell.
    settled = origin.decimal == "." or "." not in text
    numeric = [k for k, name in enumerate(names) if settled and name in origin.numeric]
    columns = _numbers(block, numeric, mark) if numeric else {}
    if others := [k for k in range(len(names)) if k not in columns]:
        try:
            content = io.BytesIO(text[1:].encode())
        except UnicodeError:
            return None
        frame = pd.read_csv(
            content,
            sep=mark,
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
    return Chunk(origin, np.arange(number, number + len(block)), cells, n_bytes=len(text) - 1)


def _numbers(block: list[str], positions: list[int], mark: str) -> dict[int, Array]:
    """Nothing, unless every cell is a finite number."""
    try:
        values = np.loadtxt(block, np.float64, None, mark, usecols=positions, ndmin=2)
    except ValueError:
        return {}
    return dict(zip(positions, values.T, strict=True)) if np.isfinite(values).all() else {}
