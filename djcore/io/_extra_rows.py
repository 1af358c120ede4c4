"""Rows of a table that are no data: more headers under the first, and totals at the end."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from .._errors import plural, warn
from .._kernels import Array
from ._chunks import Chunk, FileState
from ._numbers import is_blank, is_quantity, parse_numeral
from ._units import split_unit
from ._values import NUMBER, factorize, plain_floats, strings

_MAX_EXTRA_ROWS = 3
_MAX_SUMMARY_ROWS = 6
_MIN_TO_COMPARE = 4
_MAX_COMPARED_COLUMNS = 50
# Sums are checked over about this many of the cells above.
_MAX_SUMMED_CELLS = 1 << 18
_TOTAL = re.compile(
    r"(?i)\b(sub)?tot(als?|ale|aal|alt|aux)\b|\b(sum|summe|suma|somme|gesamt\w*|average|avg|mean"
    r"|overall|razem|итого|всего)\b|合计|合計|总计|総計|합계"
)
_STATISTIC = re.compile(r"(?i)(min(imum)?|max(imum)?|median|count|anzahl|sd|std?\.? ?(dev\w*)?):?")


def count_subheaders(rows: list[list[str]], linenos: list[int], file: FileState) -> int:
    """How many of the rows under the header hold a survey's questions, units or the like."""
    like, skipped = file.options.like, list[list[str]]()
    rows = [list(map(str.strip, row)) for row in rows]
    for row, lineno in zip(rows[:_MAX_EXTRA_ROWS], linenos, strict=False):
        seen = like and any(set(row) <= set(other) for other in like.get("subheaders", ()))
        n_unlike = _n_unlike(row, rows[_MAX_EXTRA_ROWS:])
        if not (seen or n_unlike or (like is None and set(row) <= {"", "-"})):
            break
        skipped += [row]
        message = f"{file.unit} {lineno} describes the columns, and is skipped."
        if seen or (like is None and n_unlike != 1):
            file.notes.append(message.capitalize())
        else:
            warn(f"{file.name}, {message}")
    if described := [row for row in skipped if set(row) - {"", "-"}]:
        file.layout["subheaders"] = described
    return len(skipped)


def _n_unlike(row: list[str], below: list[list[str]]) -> int:
    """The cells that are unlike those under them. 0 if one is alike, or may be a typo."""
    unlike, is_clear = [], False
    for k, top in enumerate(row):
        cells = [other[k] for other in below if len(other) > k and not is_blank(other[k])]
        if is_blank(top) or len(cells) < _MIN_TO_COMPARE:
            continue
        if top in cells or is_quantity(top):
            return 0
        counts, is_phrase = Counter(cells), len(top.split()) > 2
        if all(map(is_quantity, cells[:10])):
            unlike.append(top)
            # A row of units leaves the other columns empty.
            is_alone = sum(map(is_blank, row)) == len(row) - 1 > 1
            is_clear |= is_phrase or top[0] in "([" or is_alone
        elif 2 * len(counts) <= len(cells):
            is_long = is_phrase and len(top) > max(map(len, counts))
            all_recur = 1 not in counts.values()
            unlike += [top] * (is_long or all_recur)
            is_clear |= is_long and (top[-1] == "?" or (all_recur and len(counts) <= 10))
            is_clear |= all_recur and top[-1] in "?:" and all(c[-1] != top[-1] for c in counts)
    return len(unlike) if is_clear or len(unlike) > 1 else 0


def without_totals(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Looks at the end of each chunk, so that no row of a pipe waits for the next."""
    earlier: list[Chunk] = []
    for chunk in filter(len, chunks):
        last = range(max(0, len(chunk) - _MAX_SUMMARY_ROWS), len(chunk))
        if (first := next((k for k in last if _is_total(chunk, k, earlier)), None)) is not None:
            # An average or a footnote may follow.
            rows = zip(*(strings(c[first + 1 :]) for c in chunk.columns.values()), strict=True)
            after = enumerate(rows, first + 1)
            extra = [k for k, row in after if not any(row[1:]) or any(map(_is_statistic, row))]
            also = f", with {plural(len(extra), 'line')} after it" * bool(extra)
            where = f"{chunk.file.name}, {chunk.file.unit} {chunk.rows[first]}"
            warn(f"{where} sums up the others, and is skipped{also}.")
            chunk = chunk.take(np.delete(np.arange(len(chunk)), [first, *extra]))
        yield chunk
        earlier.append(chunk)
        while earlier[100:] or len(chunk.columns) * sum(map(len, earlier[1:])) > _MAX_SUMMED_CELLS:
            del earlier[0]


def _is_statistic(text: str) -> bool:
    return bool(_TOTAL.match(text) or _STATISTIC.fullmatch(text))


def _is_total(chunk: Chunk, k: int, earlier: list[Chunk]) -> bool:
    """Its numbers are the sums of those above; or it says so, and one of them bears that out."""

    def above(name: str) -> list[Array]:
        return [*(other.columns[name] for other in earlier), chunk.columns[name][:k]]

    row, words, matches = {}, [], []
    # From the right, where the label most often is.
    for name in list(chunk.columns)[_MAX_COMPARED_COLUMNS - 1 :: -1]:
        [text] = strings(chunk.columns[name][k : k + 1])
        if NUMBER.fullmatch(text) or split_unit(text):
            row[name] = text
        elif not is_blank(text):
            words.append(text)
            recurs = any(text in strings(cells[-100:]) for cells in above(name)[-2:])
            if words[2:] or len(text) > 30 or recurs:
                return False
    is_named = any(map(_TOTAL.search, words))
    n_above = k + sum(map(len, earlier))
    for name, text in row.items():
        # A count of the rows, under a column of words.
        if text == str(n_above) and not any(map(is_quantity, strings(above(name)[-1][-99:]))):
            matches.append(n_above >= _MIN_TO_COMPARE and any(map(_is_statistic, words)))
            continue
        found = False
        for decimal in ".," if "," in text or chunk.file.delimiter == ";" else ".":
            value = _amount(text, decimal)
            recent = plain_floats(above(name)[-1][-99:], decimal)
            if not is_named and (abs(recent) > abs(value)).any():
                continue  # The fast path, for most rows.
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
