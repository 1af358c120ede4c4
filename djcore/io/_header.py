"""Finds the header among the first rows of a delimited file, if there is one."""

from __future__ import annotations

import itertools
import re

from ._chunks import Origin
from ._errors import listed, warn
from ._names import USUAL, fold
from ._records import usual_width
from ._values import NUMBER

_MOST_TITLE_ROWS = 20
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")


def find_header(
    rows: list[list[str]], numbers: list[int], origin: Origin, known: set[str]
) -> int | None:
    """The header's position in `rows`, none of which is empty. `known` are names to expect."""
    if origin.options.header is False:
        return None
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    width = usual_width([row[: _length(row)] for row in rows])[0]
    first = next((k for k, n in enumerate(filled[:_MOST_TITLE_ROWS]) if n > width / 2), 0)
    # Notes above a table may be as wide as it is, but then an empty line follows them.
    for k in range(min(len(rows), _MOST_TITLE_ROWS)):
        apart = k > 0 and numbers[k] > numbers[k - 1] + 1 and "\n" not in "".join(rows[k - 1])
        full = k == first or (
            filled[k] > width / 2 and (apart or max(filled[:k], default=0) < filled[k])
        )
        if full and _names_columns(rows[k], rows[k + 1 :], known, sure=k == first):
            return k
    for k in range(first + 1, min(len(rows) - 1, _MOST_TITLE_ROWS)):
        if numbers[k] > numbers[k - 1] + 1 and "\n" not in "".join(rows[k - 1]):
            if _heads_numbers(rows[k], rows[k + 1 :]) > 1:
                return k
            if max(map(len, rows[:k])) < width <= len(rows[k]) and k > 1:
                first = k
                break
    if origin.options.header or _is_header(rows[first], rows[first + 1 :], origin, numbers[first]):
        return first
    top, *rest = rows[0]
    alone = first and rest and not any(rest) and all(row[0] != top for row in rows[1:])
    if alone and not (_is_number(top) or _is_prose(top)):
        warn(f"{origin.name}, line {numbers[0]} is read as a row. For a title, see --skip-lines.")
    return None


def _length(row: list[str]) -> int:
    return max((k + 1 for k, cell in enumerate(row) if cell), default=0)


def _columns(row: list[str], below: list[list[str]]) -> list[tuple[str, list[str]]]:
    body = [other for other in below if other != row]
    columns = itertools.chain(itertools.zip_longest(*body, fillvalue=""), itertools.repeat(()))
    return [
        (top, [cell for cell in cells if cell]) for top, cells in zip(row, columns, strict=False)
    ]


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def _is_prose(cell: str) -> bool:
    return len(cell) > 60 or len(cell.split()) > 5


def _names_columns(row: list[str], below: list[list[str]], known: set[str], sure: bool) -> bool:
    """Whether the row has names that were expected, or usual ones that are not also values."""
    named = [fold(cell) for cell in row if cell]
    if sum(name in known for name in named) > len(named) / 2:
        return True
    if any(_is_prose(cell) or (_is_number(cell) and not sure) for cell in row):
        return False
    columns = _columns(row, below)
    if any(top in cells for top, cells in columns if not _is_number(top)):
        return False
    # `review,4.5` is a row of data whose class happens to be a usual name.
    measured = any(_is_number(cell) and not cell.isdigit() for cell in row)
    return not measured and any(name in known or name in USUAL for name in named)


def _numeric_tops(row: list[str], below: list[list[str]]) -> list[str]:
    """The row's cells, gaps aside, that stand over columns of numbers."""
    columns = _columns(row, below[:50])
    if not any(_is_number(cell) for _, cells in columns for cell in cells[:5]):
        return []
    from ..sources._cells import _BLANKS

    tops = []
    for top, cells in columns:
        cells = [cell for cell in cells if cell.lower() not in _BLANKS]
        numeric = cells and sum(map(_is_number, cells)) >= 0.9 * len(cells)
        if numeric and top.lower() not in _BLANKS:
            tops.append(top)
    return tops


def _heads_numbers(row: list[str], below: list[list[str]]) -> int:
    tops = _numeric_tops(row, below)
    return 0 if any(map(_is_number, tops)) else len(tops)


def _is_header(row: list[str], below: list[list[str]], origin: Origin, number: int) -> bool:
    like, tops = origin.options.like, _numeric_tops(row, below)
    columns = [(top, cells) for top, cells in _columns(row, below) if top and not _is_number(top)]
    recurs = any(top in cells for top, cells in columns)
    # After training without a header, it takes a lone word over a column of prose to make one.
    unnamed = (
        like is not None
        and not like["header"]
        and not any(
            len(top.split()) == 1 and len(cells) >= 5 and all(map(_is_prose, cells))
            for top, cells in columns
        )
    )
    figures = [top for top in tops if _is_number(top)]
    if tops and not figures:
        return True
    if figures:
        # Columns are often numbered, or named for years.
        whole = [int(top) for top in figures if top.isdecimal() and len(top) < 6]
        in_order = len(whole) == len(figures) and whole == list(
            range(whole[0], whole[0] + len(whole))
        )
        if in_order and len(whole) >= (3 if columns else 5) and not recurs:
            return True
        if recurs or 2 * len(figures) > len(tops):
            return False
    elif recurs or unnamed or any(_is_prose(cell) or _is_number(cell) for cell in row):
        return False
    else:
        n_words, tabs = max(len(cell.split()) for cell in row), origin.delimiter == "\t"
        bodies = [cells for _, cells in columns if len(cells) > 1]
        over_classes = any(len(cells) >= 2 * len(set(cells)) for cells in bodies)
        over_text = any(len(" ".join(cells).split()) >= 3 * len(cells) for cells in bodies)
        if (over_classes and n_words <= 3) or (over_text and n_words == 1):
            return True
        if n_words > (1 if tabs else 2) or (tabs and like is not None and like["kind"] == "text"):
            return False
    raise origin.error(
        f"it is not clear whether {listed(row, 4)} are the names of the columns. "
        "Pass --header if they are, or --no-header.",
        number,
    )
