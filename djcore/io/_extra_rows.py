"""Rows of a table that are no data: more headers under the first, and totals at the end."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from .._errors import warn
from .._kernels import Array
from ._chunks import Chunk, FileState
from ._numbers import is_blank, is_quantity, parse_numeral
from ._units import split_unit
from ._values import factorize, plain_floats, strings

_MAX_EXTRA_ROWS = 3
_MIN_TO_COMPARE = 4
_MAX_COMPARED_COLUMNS = 50
# Sums are checked over about this many of the cells above.
_MAX_SUMMED_CELLS = 1 << 18
_TOTAL = re.compile(
    r"(?i)\b(sub)?tot(als?|ale|aal|alt|aux)\b|\b(sum|summe|suma|somme|gesamt\w*|average|avg|mean"
    r"|overall|razem|итого|всего)\b|合计|合計|总计|総計|합계"
)


def count_subheaders(rows: list[list[str]], linenos: list[int], file: FileState) -> int:
    """How many of the rows under the header hold a survey's questions, units or the like."""
    like, skipped = file.options.like, list[list[str]]()
    rows = [list(map(str.strip, row)) for row in rows]
    for row, lineno in zip(rows[:_MAX_EXTRA_ROWS], linenos, strict=False):
        seen = like and any(set(row) <= set(other) for other in like.get("subheaders", ()))
        if not (seen or _is_subheader(row, rows[_MAX_EXTRA_ROWS:])):
            break
        skipped.append(row)
        message = f"line {lineno} describes the columns, and is skipped."
        if like is None or seen:
            file.notes.append(message.capitalize())
        else:
            warn(f"{file.name}, {message}")
    if skipped:
        file.layout["subheaders"] = skipped
    return len(skipped)


def _is_subheader(row: list[str], below: list[list[str]]) -> bool:
    """No cell is like those under it, and two are clearly unlike them."""
    n_unlike = 0.0
    for top, *cells in itertools.zip_longest(row, *below, fillvalue=""):
        cells = [cell for cell in cells if not is_blank(cell)]
        if is_blank(top) or len(cells) < _MIN_TO_COMPARE:
            continue
        if top in cells or is_quantity(top):
            return False
        counts = Counter(cells)
        if all(map(is_quantity, cells[:10])):
            n_unlike += 1 + (top[0] in "([" or top[-1] == "?")
        elif 2 * len(counts) <= len(cells):
            is_long = len(top.split()) > 2 and len(top) > max(map(len, counts))
            n_unlike += (is_long or 1 not in counts.values()) + (is_long and top[-1] == "?")
    # A row of units leaves the other columns empty.
    return n_unlike >= 2 or n_unlike == sum(not is_blank(top) for top in row) == 1 < len(row) - 1


def without_totals(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Looks at the end of each chunk, so that no row of a pipe waits for the next."""
    earlier: list[Chunk] = []
    for chunk in filter(len, chunks):
        end = len(chunk)
        for k in reversed(range(max(0, end - _MAX_EXTRA_ROWS), end)):
            if end - k <= 2 and _is_total(chunk, k, earlier):
                warn(f"{chunk.file.name}, line {chunk.rows[k]} sums up the others, and is skipped.")
                chunk, end = chunk.take(np.delete(np.arange(len(chunk)), k)), k
        yield chunk
        earlier.append(chunk)
        while len(earlier) > 1 and len(chunk.columns) * sum(map(len, earlier[1:])) > _MAX_SUMMED_CELLS:
            del earlier[0]
        del earlier[:-100]


def _is_total(chunk: Chunk, k: int, earlier: list[Chunk]) -> bool:
    """Its numbers are the sums of those above; or it says so, and one of them bears that out."""

    def above(name: str) -> list[Array]:
        return [*(other.columns[name] for other in earlier), chunk.columns[name][:k]]

    row, words, matches = {}, [], []
    # From the right, where the label most often is.
    for name in list(chunk.columns)[_MAX_COMPARED_COLUMNS - 1 :: -1]:
        [text] = strings(chunk.columns[name][k : k + 1])
        if split_unit(text):
            row[name] = text
        elif not is_blank(text):
            words.append(text)
            if words[2:] or len(text) > 30 or any(text in strings(c[-100:]) for c in above(name)[-2:]):
                return False
    is_named = any(map(_TOTAL.search, words))
    for name, text in row.items():
        found = False
        for decimal in ".," if "," in text or chunk.file.delimiter == ";" else ".":
            value = _amount(text, decimal)
            values = np.concatenate([_amounts(cells, decimal) for cells in above(name)])
            if np.count_nonzero(values) >= (2 if is_named else _MIN_TO_COMPARE):
                # Without the word, a sum must stand out: small numbers of both signs add up to any.
                is_largest = abs(value) > 1.5 * abs(values).max()
                found |= bool(np.isclose(value, values.sum(), 2e-3) and (is_named or is_largest))
                is_mean = is_named and np.isclose(value, values.mean(), 0.01)
                found |= bool(is_mean or (is_named and is_largest))
        if not (found or is_named):
            return False
        matches.append(found)
    return any(matches)


def _amount(text: str, decimal: str) -> float:
    return parse_numeral((split_unit(text) or ("", ""))[0], decimal)


def _amounts(cells: Array, decimal: str) -> Array:
    values = plain_floats(cells, decimal)
    codes, texts = factorize(cells[np.isnan(values)])
    values[np.isnan(values)] = np.array([_amount(text, decimal) for text in texts])[codes]
    return np.asarray(values[abs(values) < 1e100])
