"""Reads dates. pandas parses them, once the order of their parts and the century are settled."""

import functools
import re
import warnings
from collections.abc import Iterable

import numpy as np

from .._data import ISO_DATE
from .._kernels import Array
from .._lazy import pd
from ._chunks import objects
from ._units import plain_clock

MAX_DATE_LENGTH = 80
# No two of these give one name to different months, as Croatian and Polish would.
_LANGUAGES = "en de de_AT fr es it pt nl ca sv da nb fi pl cs sk ro hu tr id el bg ru uk"
_NAME = r"[^\W\d]{3,13}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|er|º)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |[^\W\d]{2,13}\.?, )?"
_CLOCK = (
    r"(?: ?[\u0433r\u0440]?\.)?"
    r"((?:(?:[T:_-]|,? +(?:\w{1,3}\.? |a las |- )?)\d\d?(?:[:.h]\d\d| ?[ap]\.?m).*)?)"
)
_CLOCK_FIRST = re.compile(r"(?i)(\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?),? (?:- )?(\S.*)")
_YEAR_MONTH = re.compile(r"((?:19|20)\d\d)[/-](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])/((?:19|20)\d\d)")
_YEAR_FIRST = re.compile(
    rf"(\d{{4}})(?:[.:/年년-] ?| (?=\D))(\d\d?|{_NAME})(?:[.:/月월-] ?|(?<=\D) )"
    rf"(\d\d?)[日일]?{_CLOCK}"
)
_UNSEPARATED = re.compile(r"^((?:19|20)\d\d)(\d\d)(\d\d)(?= \d\d?:\d\d)")
# A zone's full name in brackets, as JavaScript writes it, or a weekday's.
_BRACKETED = re.compile(r"(?<=[+-]\d{4}) \([^\d()]+\)| ?\([^\W\d]{1,3}\)")
_DIGITS = re.compile(r"\d{1,4}[./-][\d./-]+( [\d:]+( [AP]M)?)?")
_WORD = re.compile(r"(?:^|,? |(?<=日))((?:[^\W\d日]|-(?=f)|日(?=曜)|(?<=[曜期])日){3,}+),?")
_NUMERIC = re.compile(
    rf"(?i){_WEEKDAY}(\d\d?)(?:([./-]) ?| )(\d\d?)(?:\2 ?| )(\d{{4}}|\d\d){_CLOCK}"
)
_NAMED = re.compile(
    rf"(?i){_WEEKDAY}(?:({_DAY})(?: of | de )?[./ -]*({_NAME})|({_NAME})[/ -]+({_DAY})(?=[ ,/-]))"
    rf"[,/ -]*(?:del? |')?(\d{{4}}|\d\d(?!:)){_CLOCK}"
)
# As a spreadsheet writes a month. Names in capitals are more often a project's, as in DEC-19.
_MONTH_NAMED = re.compile(r"(Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)(?:-| ?')(\d\d)")
# pandas takes these as they are: January 2024, and C's Wed Jan 31 12:00:00 2024.
_PLAIN = re.compile(
    rf"(?i){ISO_DATE}|\d{{8}}T\d{{4}}.*"
    r"|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\.?,?[ /-]\d{4}"
    rf"|{_WEEKDAY}{_NAME} +\d\d? \d\d:\d\d.* \d{{4}}"
)
# Such names are ambiguous, so the clock is taken as it stands. dateutil reads GMT+2 as -2.
_ZONE_NAME = re.compile(r"(?i)(?:(?<=:\d\d)|(?<=[AP]M)) (?:GMT|UTC|(?:[A-Z]{2,4}T|Uhr|h)\b)")


@functools.cache
def _months(language: str) -> dict[str, int]:
    from babel.dates import get_month_names

    return {
        name.upper().casefold().rstrip(".").removeprefix("de "): number
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for number, name in get_month_names(width, context, language).items()
    }


@functools.lru_cache(1 << 10)
def _month(word: str) -> int | None:
    """From 1, for a month's name or for a start that only one month's name has in a language."""
    word = word.upper().casefold().rstrip(".")
    for language in _LANGUAGES.split():
        found = {number for name, number in _months(language).items() if name.startswith(word)}
        if len(found) == 1:
            return found.pop()
    return None


@functools.cache
def _weekdays() -> set[str]:
    from babel.dates import get_day_names

    return {
        name.casefold()
        for language in [*_LANGUAGES.split(), "ja", "ko", "zh"]
        for context in ("format", "stand-alone")
        for name in get_day_names("wide", context, language).values()
    }


def _normalised(text: str) -> str:
    """With plain spaces, a day, no weekday's full name, and the clock last."""
    if _DIGITS.fullmatch(text):
        return text  # The fast path.
    text = _UNSEPARATED.sub(r"\1-\2-\3", _BRACKETED.sub("", " ".join(text.split())))
    if re.search(r"\d{4}", text):
        text = _WORD.sub(lambda m: "" if m[1].casefold() in _weekdays() else m[0], text).strip()
    if found := _MONTH_NAMED.fullmatch(text := plain_clock(text)):
        return f"1 {found[1]} {found[2]}"
    return f"{found[2]} {found[1]}" if (found := _CLOCK_FIRST.fullmatch(text)) else text


def looks_like_date(text: str) -> bool:
    """By its shape alone."""
    text = _normalised(text) if len(text) < MAX_DATE_LENGTH else ""
    if found := _YEAR_FIRST.fullmatch(text):  # Not a code such as 2024-INV-17.
        return found[2].isdecimal() or _month(found[2]) is not None
    return any(shape.fullmatch(text) for shape in (_PLAIN, _NUMERIC, _NAMED, _YEAR_MONTH))


@functools.lru_cache(1 << 15)
def _rewritten(text: str, order: str | None) -> str | None:
    """With the whole year first, as far as its shape allows. None if it is no date."""
    if found := _YEAR_FIRST.fullmatch(text := _normalised(text)):
        year, month, day, clock = found.groups()
        month = month if month.isdecimal() else str(_month(month) or 0)
    elif order and (found := _NUMERIC.fullmatch(text)):
        parts = dict(zip(order, found.group(1, 3, 4), strict=True))
        year, month, day, clock = parts["y"], parts["m"], parts["d"], found[5]
    elif (found := _NAMED.fullmatch(text)) and (number := _month(found[2] or found[3])):
        day = re.sub(r"\D", "", found[1] or found[4])
        year, month, clock = found[5], str(number), found[6]
    elif found := _YEAR_MONTH.fullmatch(text):
        year, month, day, clock = found[1] or found[4], found[2] or found[3], "1", ""
    else:
        return _ZONE_NAME.sub(" ", text) if _PLAIN.fullmatch(text) else None
    if not 0 < int(month) <= 12 or int(day) > 31:
        return None  # dateutil would swap them.
    if len(year) < 4:  # As strptime does. dateutil's century depends on today's date.
        year = ("19" if int(year) >= 69 else "20") + year
    clock = re.sub(r"(?i)(?<=^\d\d)[.h]|(?<=^\d)[.h]", ":", re.sub(r"^\D+", "", clock))
    clock = re.sub(r"^(\d+:\d\d)\.(?=\d)", r"\1:", clock)
    return f"{year}-{month:0>2}-{day:0>2} {_ZONE_NAME.sub(' ', clock)}".rstrip()


def to_dates(texts: list[str], order: str | None) -> Array:
    """(n,) datetime64 in UTC, with NaT for what is no date. `order` is such as "dmy"."""
    values = _parse([text if text[4:8:3] == "--" else None for text in texts], "ISO8601")
    rest = np.flatnonzero(np.isnat(values))
    cells = (texts[k] for k in rest.tolist())
    rewritten = objects([len(text) < MAX_DATE_LENGTH and _rewritten(text, order) for text in cells])
    rest, rewritten = (array[rewritten.astype(bool)] for array in (rest, rewritten))
    # From the quickest to the most lenient. None takes the first cell's format for all.
    for form in ("ISO8601", None, "mixed"):
        if len(rest):
            values[rest] = _parse(rewritten, form)
            failed = np.isnat(values[rest])
            rest, rewritten = rest[failed], rewritten[failed]
    return values


def _parse(texts: Iterable[str | None], form: str | None) -> Array:
    with warnings.catch_warnings(action="ignore"):
        dates = pd.to_datetime(
            pd.Index(texts, object), format=form, utc=True, errors="coerce", cache=False
        )
    return np.array(dates.tz_localize(None), "M8[us]")


def possible_orders(texts: Iterable[str]) -> list[str]:
    """Of "dmy", "mdy" and "ymd", those that the cells leave open; none if no cell needs one."""
    matches = (_NUMERIC.fullmatch(_normalised(t)) for t in texts if len(t) < MAX_DATE_LENGTH)
    rows = {found.group(1, 3, 4) for found in matches if found}
    if not rows:
        return []
    first, second, third = np.array([list(map(int, row)) for row in rows]).T
    n_invalid = {
        "dmy": np.sum((first > 31) | (second > 12)),
        "mdy": np.sum((first > 12) | (second > 31)),
    }
    # A year of two digits is last, unless that part varies more than the first, as days do.
    if first.max() > 31 or len(set(third)) > len(set(first)):
        n_invalid["ymd"] = np.sum((second > 12) | (third > 31) | (third == 0))
    # If no order fits every cell, the misfits are refused under the best one.
    valid = [order for order, n in n_invalid.items() if not n]
    return valid or [min(n_invalid, key=n_invalid.__getitem__)]
