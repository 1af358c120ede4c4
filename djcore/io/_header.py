"""Finds the header among the first rows of a delimited file, if there is one."""

import contextlib
import itertools
import re
from collections import Counter

from .._data import BLANKS
from .._errors import listed, warn
from ._chunks import FileState
from ._names import COMMON_NAMES, LABELS, fold
from ._numbers import is_quantity
from ._records import modal_width
from ._values import NUMBER

_MAX_TITLE_ROWS = 20
_MAX_WIDE_TITLE_ROWS = 3
_MIN_TO_COMPARE = 5
# These give a column no role, but are far likelier as its name than as a class or a document.
_OTHER_NAMES = {"post", "title", "description", "feedback", "words", "tag", "tags", "kind", "type"}
_NAME_WORDS = COMMON_NAMES | _OTHER_NAMES
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*")


class _Quantity(str):
    """An amount, a time or a date in a column of such. A name like `1/2/20` over counts is none."""


def find_header(
    rows: list[list[str]], linenos: list[int], file: FileState, known: set[str]
) -> int | None:
    """The header's position in `rows`, none of which is empty. `known` are names to expect."""
    if file.options.header is False:
        return None
    rows = [list(map(str.strip, row)) for row in rows]
    _mark_quantities(rows)
    filled = [len(row) - row.count("") for row in rows[: 2 * _MAX_TITLE_ROWS]]
    width = modal_width([row[: trimmed_length(row)] for row in rows])[0]
    first = next((k for k, n in enumerate(filled[:_MAX_TITLE_ROWS]) if n > width / 2), 0)
    for k in range(first + 1, min(len(rows) - 1, first + 1 + _MAX_WIDE_TITLE_ROWS)):
        if filled[k] > width / 2 and _is_under_title(rows[:k], rows[k], rows[k + 1 :], known):
            return k
    # Other notes as wide as the table need an empty line after them.
    for k in range(min(len(rows), _MAX_TITLE_ROWS)):
        after_blank = k > 0 and linenos[k] > linenos[k - 1] + 1 and "\n" not in "".join(rows[k - 1])
        full = k == first or (
            filled[k] > width / 2 and (after_blank or max(filled[:k], default=0) < filled[k])
        )
        if full and _has_names(rows[k], rows[k + 1 :], known, certain=k == first):
            return k
    for k in range(first + 1, min(len(rows) - 1, _MAX_TITLE_ROWS)):
        if linenos[k] > linenos[k - 1] + 1 and "\n" not in "".join(rows[k - 1]):
            tops = _over_numbers(rows[k], rows[k + 1 :])
            if len(tops) > 1 and not any(map(_is_number, tops)):
                return k
            if max(map(len, rows[:k])) < width <= len(rows[k]) and k > 1:
                first = k
                break
    if file.options.header or _is_header(rows[first], rows[first + 1 :], file, linenos[first]):
        return first
    top, *rest = rows[0]
    alone = first and rest and not any(rest) and all(row[0] != top for row in rows[1:])
    if alone and not (_is_number(top) or _is_prose(top)):
        warn(f"{file.name}, line {linenos[0]} is read as a row. For a title, see --skip-lines.")
    return None


def trimmed_length(row: list[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    return next((k for k in range(len(row), 0, -1) if row[k - 1]), 0)


def _columns(row: list[str], below: list[list[str]]) -> list[tuple[str, list[str]]]:
    """Each cell of the row, with the cells under it that are not empty."""
    body = [other for other in below if other != row]
    columns = itertools.zip_longest(row, *body, fillvalue="")
    return [(top, list(filter(None, cells))) for top, *cells in columns][: len(row)]


def _is_number(cell: str) -> bool:
    return bool(type(cell) is _Quantity or NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def _mark_quantities(rows: list[list[str]]) -> None:
    for k, cells in enumerate(itertools.zip_longest(*rows[-5:], fillvalue="")):
        if 2 * sum(is_quantity(cell) and not _is_number(cell) for cell in cells) >= len(cells):
            for row in rows:
                row[k : k + 1] = [_Quantity(c) if is_quantity(c) else c for c in row[k : k + 1]]


def _is_prose(cell: str) -> bool:
    return len(cell) > 60 or len(cell.split()) > 5


def _is_categorical(cells: list[str]) -> bool:
    return len(cells) > 1 and len(cells) >= 2 * len(set(cells))


def _is_under_title(
    above: list[list[str]], row: list[str], below: list[list[str]], known: set[str]
) -> bool:
    """Whether the row has more names than any above it, none of which looks like data."""
    names = known | ({"text"} if len(row) == 1 else _NAME_WORDS)

    def n_names(cells: list[str], among: set[str]) -> int:
        return sum(fold(cell) in among and not _is_number(cell) for cell in cells)

    n_named = n_names(row, names)
    if n_named <= max(n_names(other, known | _NAME_WORDS) for other in above):
        return False
    if any(map(_is_prose, row)):
        return False
    for other in (*above, row):
        if any(top in cells for top, cells in _columns(other, below)):
            return False
    numeric = (_over_numbers(other, below) for other in above)
    if any(tops and all(map(_is_number, tops)) for tops in numeric):
        return False
    titled = any(" " in cell or _is_number(cell) for other in above for cell in other)
    return 2 * n_named > len(row) or (titled and len(below) >= _MIN_TO_COMPARE)


def _has_known_names(row: list[str], below: list[list[str]], known: set[str]) -> bool:
    named = [fold(cell) for cell in row if cell]
    found = [name for name in named if name in known]
    digits = [int(name) for name in found if name.isdecimal() and len(name) < 3]
    if digits and len(digits) == len(found):
        # Where columns are numbered, `1,0,yes` is still a row of data.
        words = ((top, cells) for top, cells in _columns(row, below) if not _is_number(top))
        if digits != sorted(set(digits)) or any(top in cells for top, cells in words):
            return False
    return len(found) > len(named) / 2


def _has_names(row: list[str], below: list[list[str]], known: set[str], certain: bool) -> bool:
    """Whether the row has names that were expected, or usual ones that are not also values."""
    named = [fold(cell) for cell in row if cell]
    if _has_known_names(row, below, known):
        return True
    if any(_is_prose(cell) or (_is_number(cell) and not certain) for cell in row):
        return False
    columns = _columns(row, below)
    if any(top in cells for top, cells in columns if not _is_number(top)):
        return False
    # `review,4.5` is a row of data whose class happens to be a usual name.
    has_decimal = any(_is_number(cell) and not cell.isdigit() for cell in row)
    names = known | ({*LABELS[:-1]} if has_decimal else COMMON_NAMES)
    return any(name in names and not _is_number(name) for name in named)


def _over_numbers(row: list[str], below: list[list[str]]) -> list[str]:
    """The row's cells, missing values aside, that stand over columns of numbers."""
    columns = _columns(row, below[:50])
    if not any(_is_number(cell) for _, cells in columns for cell in cells[:5]):
        return []
    tops = []
    for top, cells in columns:
        cells = [cell for cell in cells if cell.lower() not in BLANKS]
        numeric = cells and sum(map(_is_number, cells)) >= 0.9 * len(cells)
        if numeric and top.lower() not in BLANKS:
            tops.append(top)
    return tops


def _is_outlier(top: str, cells: list[str]) -> bool:
    """Whether a number lies well outside the range of those under it."""
    values = []
    for cell in (top, *cells):
        with contextlib.suppress(ValueError):
            values.append(float(cell))
        if not values:
            return False
    value, *values = values
    if len(values) < _MIN_TO_COMPARE:
        return False
    low, high = min(values), max(values)
    return not 2 * low - high <= value <= 2 * high - low


def _is_range_header(row: list[str], below: list[list[str]]) -> bool:
    """Whether the row is pandas' 0, 1, 2..., with a number that would be odd in its column."""
    columns = [(top, cells) for top, cells in _columns(row, below) if top]
    is_range = [top for top, _ in columns] == [str(k) for k in range(len(columns))]
    if not is_range or len(columns) < 2 or row in below:
        return False
    for top, cells in columns:
        if len(cells) >= _MIN_TO_COMPARE and top not in {c.removesuffix(".0") for c in cells}:
            integers = sum(cell.removesuffix(".0").lstrip("-").isdecimal() for cell in cells)
            unlike = integers <= 0.1 * len(cells) and (len(row) > 2 or not _is_number(cells[0]))
            if unlike or _is_categorical(cells) or (len(row) > 2 and _is_outlier(top, cells)):
                return True
    return False


def _look_like_names(row: list[str]) -> bool:
    """As `v1,v2` and `tweet_text` do."""
    cells = [cell.lower() for cell in row if cell]
    stems = {cell.rstrip("0123456789") for cell in cells if cell[-1].isdigit()}
    if len(cells) > 1 and len(stems) == 1 and all(cell[-1].isdigit() for cell in cells):
        return True
    if any(cell.startswith("unnamed: ") for cell in cells):
        return True
    return any(" " not in cell and _NAME_WORDS & {*re.split(r"[_\d]+", cell)} for cell in cells)


def _warn_of_guess(header: bool, row: list[str], file: FileState, lineno: int) -> bool:
    taken = "the names of the columns" if header else "a row of data"
    warn(
        f"{file.name}, line {lineno}: {listed(row, 4)} was taken as {taken}. "
        "--header or --no-header settles it."
    )
    return header


def _is_header(row: list[str], below: list[list[str]], file: FileState, lineno: int) -> bool:
    like, tops = file.options.like, _over_numbers(row, below)
    columns = [(top, cells) for top, cells in _columns(row, below) if top and not _is_number(top)]
    recurs = any(top in cells for top, cells in columns)
    # After training without a header, it takes a lone word over a column of prose to make one.
    over_prose = (top for top, cells in columns if len(cells) >= 5 and all(map(_is_prose, cells)))
    headless = like is not None and not like["header"]
    unnamed = headless and not any(len(top.split()) == 1 for top in over_prose)
    numerals = [top for top in tops if _is_number(top)]
    n_categorical = sum(_is_categorical(cells) for _, cells in columns)
    if (tops and not numerals) or _is_range_header(row, below):
        return True
    if numerals:
        # Columns are often numbered, or named for years.
        integers = [int(top) for top in numerals if top.isdecimal() and len(top) < 6]
        consecutive = all(b == a + 1 for a, b in itertools.pairwise(integers))
        in_order = len(integers) == len(numerals) and consecutive
        if in_order and len(integers) >= (3 if columns else 5) and not recurs:
            return True
        if recurs:
            return False
        if 2 * len(numerals) > len(tops):
            if not n_categorical or any(_is_prose(top) for top, _ in columns):
                return False
            # Its word is a name, or else a class that comes only once.
            numeric = (pair for pair in _columns(row, below) if pair[0] in numerals)
            years = in_order and len(integers) > 1 and integers[0] >= 1900
            if years or all(itertools.starmap(_is_outlier, numeric)):
                return True
            rare = any(1 in Counter(cells).values() for _, cells in columns)
            return not rare and _warn_of_guess(False, row, file, lineno)
    elif recurs or unnamed or any(_is_prose(cell) or _is_number(cell) for cell in row):
        return False
    else:
        n_words, tabs = max(len(cell.split()) for cell in row), file.delimiter == "\t"
        bodies = [cells for _, cells in columns if len(cells) > 1]
        over_text = any(len(" ".join(cells).split()) >= 3 * len(cells) for cells in bodies)
        if (n_categorical and n_words <= 3) or (over_text and n_words == 1):
            # One odd cell may be a rare class or a short text, which must not lack a prediction.
            certain = n_categorical > 1 or _look_like_names(row)
            return certain or _warn_of_guess(like is None, row, file, lineno)
        if n_words > (1 if tabs else 2) or (tabs and like is not None and like["kind"] == "text"):
            return False
    raise file.error(
        f"it is not clear whether {listed(row, 4)} are the names of the columns. "
        "Pass --header if they are, or --no-header.",
        lineno,
    )
