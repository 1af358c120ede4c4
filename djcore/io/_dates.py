"""Reads dates. pandas parses them, once the order of day and month and the century are settled."""

import re
import warnings
from collections.abc import Iterable

import numpy as np

from .._data import ISO_DATE
from .._kernels import Array
from .._lazy import pd

_NAME = r"[^\W\d]{3,10}\.?"
# How the months start in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = (
    *("j[aä]n|ene|gen", "f[eé][bv]", "m[aä]r|maa|mr[tz]", "a[bpv]r", "ma[giy]|mei", "jui?n|giu"),
    *("jui?l|lug", "a[ug][go]|ao[uû]", "se[pt]", "o[cktu]t", "nov", "d[eéi][cz]"),
)
_MONTH = re.compile(r"(?i)(?<![^\W\d])(?:" + "|".join(f"({start})" for start in _MONTHS) + ")")
_YEAR_MONTH = re.compile(r"((?:19|20)\d\d)[/-](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])/((?:19|20)\d\d)")
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_CLOCK = r"(?:(?:[T:_]|,? +(?:at |- )?)\d\d?(?:[:.]\d\d| ?[ap]\.?m).*)?"
_ISO = re.compile(ISO_DATE)
_YEAR_FIRST = re.compile(r"(\d{4})[./年년-] ?(\d\d?)[./月월-] ?(\d\d?)[日일.]?(" + _CLOCK + ")")
_NUMERIC = re.compile(
    rf"{_WEEKDAY}(\d\d?)(?:([./-]) ?| )(\d\d?)(?:\2 ?| )(\d{{4}}|\d\d)({_CLOCK})", re.IGNORECASE
)
_NAMED = re.compile(
    rf"{_WEEKDAY}((?:{_DAY}(?: of| de)?[./ -]*{_NAME}|{_NAME}[/ -]+{_DAY}(?= |,|/|-))[,/ -]*)"
    rf"(?:de )?(\d{{4}}|\d\d(?!:))({_CLOCK})",
    re.IGNORECASE,
)
# 2024-Jan-31, January 2024, and C's Wed Jan 31 12:00:00 2024.
_OTHER = re.compile(
    rf"\d{{4}}[/ -]{_NAME}[/ -]\d\d?{_CLOCK}|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)"
    rf"[a-z]*[ -]\d{{4}}|{_WEEKDAY}{_NAME} +\d\d? \d\d:\d\d.* \d{{4}}",
    re.IGNORECASE,
)
# Such names are ambiguous, so the clock is taken as it stands. dateutil reads GMT+2 as -2.
_ZONE_NAME = re.compile(r"(?:(?<=:\d\d)|(?<=[AP]M)) (?:GMT|UTC|[A-Z]{2,4}T\b)")


def looks_like_date(text: str) -> bool:
    """By its shape alone."""
    shapes = (_ISO, _YEAR_FIRST, _NUMERIC, _NAMED, _YEAR_MONTH, _OTHER)
    return len(text) < 60 and any(shape.fullmatch(text) for shape in shapes)


def _rewritten(text: str, order: str | None) -> str | None:
    """With the whole year first, as far as its shape allows. None if it is no date."""
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day, clock = found.groups()
    elif order and (found := _NUMERIC.fullmatch(text)):
        parts = dict(zip(order, found.group(1, 3, 4), strict=True))
        year, month, day, clock = parts["y"], parts["m"], parts["d"], found[5]
    elif (found := _NAMED.fullmatch(text)) and (named := _MONTH.search(found[1])):
        day = re.sub(r"\D", "", found[1])
        year, month, clock = found[2], str(named.lastindex), found[3]
    elif found := _YEAR_MONTH.fullmatch(text):
        year, month, day, clock = found[1] or found[4], found[2] or found[3], "1", ""
    else:
        return text if _ISO.fullmatch(text) or _OTHER.fullmatch(text) else None
    if int(month) > 12 or int(day) > 31:
        return None  # dateutil would swap them.
    if len(year) < 4:  # As strptime does. dateutil's century depends on today's date.
        year = ("19" if int(year) >= 69 else "20") + year
    clock = re.sub(
        r"^(\d\d?)\.(\d\d)(?:\.(?=\d))?", lambda m: m[0].replace(".", ":"), clock.lstrip("T:_, -")
    )
    return f"{year}-{month:0>2}-{day:0>2} {clock.removeprefix('at ')}".rstrip()


def to_dates(texts: list[str], order: str | None) -> Array:
    """(n,) datetime64 in UTC, with NaT for what is no date. `order` is such as "dmy"."""
    values = _parse([text if text[4:8:3] == "--" else None for text in texts], "ISO8601")
    rest = np.flatnonzero(np.isnat(values))
    rewritten = (_rewritten(texts[k], order) if len(texts[k]) < 60 else None for k in rest)
    pending = {k: _ZONE_NAME.sub(" ", t) for k, t in zip(rest, rewritten, strict=True) if t}
    # From the quickest to the most lenient. None takes the first cell's format for all.
    for form in ("ISO8601", None, "mixed"):
        if pending:
            values[list(pending)] = _parse(list(pending.values()), form)
            pending = {k: text for k, text in pending.items() if np.isnat(values[k])}
    return values


def _parse(texts: Iterable[str | None], form: str | None) -> Array:
    with warnings.catch_warnings(action="ignore"):
        dates = pd.to_datetime(pd.Index(texts, object), format=form, utc=True, errors="coerce")
    return np.array(dates.tz_localize(None), "M8[us]")


def possible_orders(texts: Iterable[str]) -> list[str]:
    """Of "dmy", "mdy" and "ymd", those that the cells leave open; none if no cell needs one."""
    rows = {found.group(1, 3, 4) for text in texts if (found := _NUMERIC.fullmatch(text))}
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
    return [order for order, n in n_invalid.items() if n == min(n_invalid.values())]
