"""Reads columns of numbers and dates, and decides which columns are such."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from .._data import BLANKS, ISO_DATE, is_identifier, is_numeric, parse_number
from .._errors import quoted, warn
from .._kernels import Array
from .._lazy import pd
from ._chunks import Chunk, FileState, objects
from ._dates import MAX_DATE_LENGTH, looks_like_date, possible_orders, to_dates
from ._units import HOURS, MINUTES, infer_unit, is_currency, parse_time, split_unit
from ._values import NUMBER, distinct, factorize, plain_floats, spread, strings

_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d\d)*([,' \xa0\u202f]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([.' \xa0\u202f]\d{3})+(,\d*)?"),
}
_AMBIGUOUS = re.compile(r"[+\-\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_CODE = re.compile(r"0\d+|\d+E\d{3,}")
_VERSION = re.compile(r"\d\d?\.\d\.\d\d|\d\.\d\d\.\d\d|[\d ]+")
_DIGIT = re.compile(r"\d")
_ERRORS = ("inf", "-inf", "+inf", "infinity", "-infinity", "#div/0!", "#value!", "#ref!", "#num!")


def is_blank(text: str) -> bool:
    """Whether it is what people type for "no value"."""
    return text.lower() in BLANKS


def is_quantity(text: str) -> bool:
    """Whether one cell is a number, perhaps with a unit, a time or a date."""
    if len(text) >= MAX_DATE_LENGTH or not _DIGIT.search(text):
        return False
    if NUMBER.fullmatch(text) or looks_like_date(text) or not np.isnan(parse_time(text)):
        return True
    # Not `1st` or `2020 sales`, which are names as often.
    numeral, unit = split_unit(text) or ("", "")
    return bool(numeral) and (unit in ("", "%") or is_currency(unit) or not numeral.isdigit())


def _marks(cells: Array) -> str:
    """Which of the point and the comma the column's strings have."""
    if cells.dtype.kind == "S":
        content = cells.tobytes()
        return "".join(mark for mark in ".," if mark.encode() in content)
    text = "".join(cell for cell in cells.tolist() if type(cell) is str)
    return "".join(mark for mark in ".," if mark in text)


def _cells_with_marks(cells: Array) -> Iterator[tuple[int, str]]:
    for position, cell in enumerate(cells):
        cell = cell.decode("utf-8", "replace") if isinstance(cell, bytes) else cell
        if type(cell) is str and ("." in cell or "," in cell):
            yield position, cell.strip()


def infer_decimal_mark(chunks: Iterable[tuple[Chunk, list[Array]]]) -> None:
    """Takes each file's decimal mark from the first of its numbers that is unambiguous."""
    ambiguous: dict[FileState, tuple[Chunk, Array, int, str]] = {}
    for chunk, columns in chunks:
        file, like = chunk.file, chunk.file.options.like
        file.decimal = file.decimal or file.options.decimal
        # With commas as the delimiter, or in a typed format, 1.234 has a decimal point.
        point_groups = file.delimiter == ";" or (like and like["decimal"] == ",")
        for cells in columns:
            if file.decimal is not None:
                break
            if cells.dtype.kind not in "OS" or not (present := _marks(cells)):
                continue
            if not point_groups and "," not in present:
                cells = cells[:500]
            for position, cell in _cells_with_marks(cells):
                numeral, unit = split_unit(cell) or ("", "")
                marks = re.findall("[.,]", numeral)
                if marks and _AMBIGUOUS.fullmatch(numeral):
                    grouped = point_groups and file.delimiter in (";", "\t")
                    if grouped or marks == [","] or (unit not in "$£" and is_currency(unit)):
                        ambiguous.setdefault(file, (chunk, cells, position, cell))
                    continue
                if marks:
                    repeated = marks.count(marks[-1]) > 1
                    file.decimal = ",."[marks[-1] == ","] if repeated else marks[-1]
                    break
    for file, (chunk, cells, position, cell) in ambiguous.items():
        like = file.options.like
        if file.decimal is None and like and like["delimiter"] == file.delimiter:
            file.decimal = like["decimal"]
        file.decimal = file.decimal or _mark_of_money(cell, cells)
        if file.decimal is None:
            raise chunk.error(
                f"{quoted(cell)} may have three decimals, or be in the thousands. Name the decimal "
                "mark with --decimal ',' or --decimal '.'.",
                position,
            )


def _mark_of_money(cell: str, cells: Array) -> str | None:
    """Only prices under ten, as of fuel, have three decimals; and then every one of them has."""
    numeral, unit = split_unit(cell) or ("", "")
    amounts = [found[0] for text in distinct(cells[:500]) if (found := split_unit(text))]
    is_small = all(re.fullmatch(r"-?\d[.,]\d{3}", amount) for amount in amounts)
    if not is_currency(unit) or (is_small and not (unit in "$£¥₹₩" and "," in numeral)):
        return None
    return "." if "," in numeral else ","


def parse_numeral(text: str, decimal: str) -> float:
    """A number without a unit, as `split_unit` gives it. NaN if it is none."""
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^\d+\-{decimal}]", "", text)
    if decimal == ",":
        text = "" if "." in text else text.replace(",", ".")
    return parse_number(text)


def parse_numbers(chunk: Chunk, cells: Array, name: str, unit: str) -> Array:
    """A column as float64, with NaN for missing values. Any other cell is an error."""
    file, decimal, is_time = chunk.file, chunk.file.decimal or ".", unit in (HOURS, MINUTES)
    values = np.full(len(cells), np.nan) if is_time else plain_floats(cells, decimal)
    if unit == "%" and ((abs(values) < 1) & (values != 0)).any():
        warn(f"{file.name}: in {quoted(name)}, a number like 0.5 with no % is taken as 0.5%.")
    if not len(rest := np.flatnonzero(~np.isfinite(values))):
        return values
    codes, texts = factorize(cells[rest])
    parsed = _without_unit(texts, unit, decimal)
    for k in np.flatnonzero(~np.isfinite(parsed)).tolist():
        if is_blank(text := texts[k]):
            continue
        numeral, found = ("", "") if is_time else split_unit(text) or (text, "")
        if found and not unit and is_currency(found):
            unit = file.formats.setdefault(name, found)
        parsed[k] = parse_time(text, unit) if is_time else parse_numeral(numeral, decimal)
        if found not in ("", unit) or not np.isfinite(parsed[k]):
            expected, advice = "finite number", _advice(chunk, name)
            if is_time or (found and unit not in ("", found)):
                expected = "time like 21:30" if is_time else f"amount in {quoted(unit)}"
            elif NUMBER.fullmatch(numeral) and np.isnan(parsed[k]):
                advice = f"The decimal mark was taken to be '{decimal}'; --decimal sets it"
            cause = f"{quoted(text)} is no {expected}, in the column {quoted(name)}. {advice}."
            raise chunk.error(cause, int(rest[np.argmax(codes == k)]))
    values[rest] = parsed[codes]
    return values


def _without_unit(texts: list[str], unit: str, decimal: str) -> Array:
    """The fast path, for numbers with the same text round them. NaN for the others."""
    mark, is_grouped = ",."[decimal == ","], _GROUPED[decimal].fullmatch
    for text in texts[:5]:
        found = re.fullmatch(r"([^\d(.,-]*)([\d.,]+)([^\d).,-]*)", text)
        if found and split_unit(text) == (found[2], unit):
            before, _, after = found.groups()
            bare = [text.removeprefix(before).removesuffix(after) for text in texts]
            numerals = [n.replace(mark, "") if mark in n and is_grouped(n) else n for n in bare]
            return plain_floats(objects(numerals), decimal)
    return np.full(len(texts), np.nan)


def _advice(chunk: Chunk, name: str) -> str:
    if chunk.file.options.like:
        return "Correct it"
    return f"Correct it, or pass --categories {quoted(name)} or --ignore {quoted(name)}"


def parse_dates(chunk: Chunk, cells: Array, name: str, order: str) -> Array:
    """A column as datetime64 in UTC, with NaT for missing values. `order` may be empty."""
    file, repeats = chunk.file, len(distinct(spread(cells))) < 0.98 * len(spread(cells))
    codes, texts = factorize(cells) if repeats else (np.arange(len(cells)), strings(cells))
    order = file.options.date_order or order or file.formats.get(name, "")
    values = to_dates(texts, order)
    orders = [] if order else possible_orders(texts[k] for k in np.flatnonzero(np.isnat(values)))
    if len(orders) == 1:
        order = file.formats[name] = orders[0]
        values = to_dates(texts, order)
    for k in np.flatnonzero(np.isnat(values)):
        if not is_blank(text := texts[k]):
            problem, advice = "is no date like 2024-01-31", _advice(chunk, name)
            if possible_orders([text]) and order:
                problem, advice = f"is no date in the order {order}", advice + "; see --date-order"
            elif possible_orders([text]):
                problem = "does not show which part is the day"
                advice = "Pass " + " or ".join(f"--date-order {order}" for order in orders)
            cause = f"{quoted(text)} {problem}, in the column {quoted(name)}. {advice}."
            raise chunk.error(cause, int(np.argmax(codes == k)))
    # Dates of birth are the usual case.
    late = np.flatnonzero((values >= np.datetime64("2050")) & (values < np.datetime64("2069")))
    if len(late) and (year := str(values[late[0]])[:4]) not in texts[late[0]]:
        warn(
            f"{file.name}: in {quoted(name)}, {quoted(texts[late[0]])} is taken to be in {year}. "
            "For years before 1969, write all four digits."
        )
    return np.asarray(values[codes])


def _are_iso(cells: Array) -> bool:
    """The fast path for dates, which looks at some of the cells."""
    return all(map(re.compile(ISO_DATE).fullmatch, strings(spread(cells)[::5])))


def _irregular(cells: Array) -> Array:
    """The cells that are no plain number under either decimal mark."""
    for decimal in ".,":
        if not len(cells):
            break
        is_plain = ~np.isnan(plain_floats(cells, decimal))
        cells = cells[~is_plain] if is_plain.any() else cells
    return cells


def infer_numeric_type(cells: Array) -> str | None:
    """Whether the column is meant as "number" or "date", even if some cells must be refused."""
    if cells.dtype.kind in "iuf":
        return "number"
    # The fast paths, for measurements and for other plain numbers.
    values = plain_floats(spread(cells))
    if not np.isnan(values).any():
        if len(set((values % 1).tolist())) > 100 or not np.isnan(plain_floats(cells)).any():
            return "number"
    elif _are_iso(cells):
        return "date"
    some = [text for text in distinct(spread(cells)) if not is_blank(text)]
    if some and not _DIGIT.search("".join(some)) and len(cells) > 1000:
        return None  # The fast path, for most categories.
    irregular = _irregular(cells)
    if all(map(is_blank, texts := factorize(irregular)[1])):
        return None if len(irregular) == len(cells) and any(texts) else "number"
    texts = texts if len(irregular) == len(cells) else factorize(cells)[1]
    some = [text for text in spread(texts) if not is_blank(text)]
    if 4 * sum(len(t) < MAX_DATE_LENGTH and bool(_DIGIT.search(t)) for t in some) < len(some):
        return None
    dated = [text for text in some if looks_like_date(text) and not NUMBER.fullmatch(text)]
    if 2 * len(dated) > len(some):
        # A few cells that are not all valid may be versions or codes.
        if len(dated) > 10 or all(re.match(r"\d{4}[/-]\d\d[/-]\d\d", text) for text in dated):
            return "date"
        invalid = np.isnat(to_dates(some, next(iter(possible_orders(dated)), None)))
        return None if invalid.any() or any(map(_VERSION.fullmatch, dated)) else "date"
    if sum(map(is_quantity, some)) < len(some) / 4 and not any(text[0].isdigit() for text in some):
        return None
    filled = [text for text in texts if not is_blank(text)]
    numerals = [v for v in filled if NUMBER.fullmatch(v) or v.lower() in _ERRORS]
    if any(map(_CODE.fullmatch, numerals)):
        return None
    if len(numerals) == len(filled) or infer_unit(some) is not None:
        return "number"
    # A word among measurements is a typo. Among a few integers it is one more category.
    continuous = len(numerals) >= 3 * (len(filled) - len(numerals)) and not all(
        re.fullmatch(r"[+-]?\d+(\.0)?", v) for v in numerals
    )
    if continuous or (len(numerals) > 10 and is_numeric(pd.Series(strings(cells), dtype=object))):
        return "number"
    return None


def infer_formats(
    sample: dict[str, Array], types: dict[str, str], file: FileState
) -> dict[str, str]:
    """The unit of each column of numbers that has one, and the order of each of dates."""
    formats, orders = {}, {}
    for name, kind in types.items():
        cells = sample[name]
        if kind == "date" and not _are_iso(cells):
            texts = factorize(cells)[1]
            orders[name] = possible_orders(text for text in texts if not text[:4].isdigit())
        elif kind == "number" and len(_irregular(some := spread(cells))) > len(some) / 10:
            values = [text for text in spread(factorize(cells)[1]) if not is_blank(text)]
            formats[name] = infer_unit(values) if len(_irregular(objects(values))) else None
    # A column that leaves its order open has that of the others.
    shown = {found[0] for found in orders.values() if len(found) == 1}
    for name, found in orders.items():
        settled = found if len(found) == 1 else list(shown.intersection(found))
        formats[name] = file.options.date_order or (settled[0] if len(settled) == 1 else None)
        formats[name] = formats[name] or file.formats.get(name)
    return {name: form for name, form in formats.items() if form}


def is_id_column(cells: Array, name: str, kind: str) -> bool:
    """Whether the column is a serial number or a name for each row."""
    if kind in ("text", "sequence"):
        return False
    if name in ("Unnamed: 0", "__index_level_0__"):
        return True
    if kind == "date" or (kind == "number" and (plain_floats(cells[:100]) % 1 > 0).any()):
        return False
    codes, some = factorize(spread(cells))
    if 3 * len(some) < np.count_nonzero(codes != [*some, ""].index("")):
        return False  # The fast path, for most columns.
    if kind == "number":
        values = plain_floats(cells)
        return bool(np.isfinite(values).all()) and is_identifier(pd.Series(values), values, name)
    column = pd.Series([text or None for text in strings(cells)], dtype=object)
    return is_identifier(column, None, name)
