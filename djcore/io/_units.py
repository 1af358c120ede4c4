"""Numbers as people write them: with a currency or another unit, or as a time."""

import functools
import math
import re
import unicodedata
from collections import Counter

from .._lazy import pd
from ._values import NUMBER

#: The units of times, which are read as hours. Under `MINUTES`, 59:30 is under an hour.
HOURS, MINUTES = "h:mm", "m:ss"

_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_ASCII |= str.maketrans("\u2212\u2013\u2019\uffe5\uffe1", "--'¥£")
_AMOUNT = re.compile(
    r"(?P<open>\()?(?P<sign>[+-]?)\s?(?P<prefix>[^\d\s.,()+-]{1,4}+(?:(?<=[\w/])\.)?)?"
    r"\s*+(?P<bracket>\()?"
    rf"(?P<numeral>{NUMBER.pattern}|-(?=\s*+(?:$|\w*+[^\w\s]|[^\W\d])))(?:[.,]?(?<=[.,])-+|(?P<minus>-))?\)?"
    r"\s{0,3}(?P<suffix>(?![_(+,.:-])"
    r"(?:[^\d\s(),]{1,12}+(?:[23]|(?<=[a-z]-)1|(?<=/)\d+\w+)?(?: (?=\w))?){1,3}+)?\)?"
)
_TIME = re.compile(
    r"(\d{1,4})(?::| ?h(?:rs?|ours?)? ?|[時时]|(?=\s?[ap])|\.(?=\d\d\s?(?:[ap]|uhr)))"
    r"(\d\d|\d(?= ?m))?(?<!:)(?::([0-5]\d))?([.,]\d+)?\s?"
    r"(?:([ap])\.?m\.?|h|hrs|uhr|m(?:in(?:ute)?s?)?|分|z|(?:(?<=:\d\d:\d\d)-|\+)\d\d(?::?\d\d)?)?"
    r"(?: ?(?:UTC|[A-Z]{2,3}T))?",
    re.IGNORECASE,
)
# As pandas, Python and ISO 8601 write one.
_DURATION = re.compile(r"-?\d+ days?,? \+?\d\d?:\d\d:\d\d(\.\d+)?|P(\d+D)?T(\d+[HMS]){1,3}")
_CJK_CLOCK = re.compile(r"(\d\d?)[時时시] ?(\d\d?)[分분](?: ?(\d\d?)[秒초])?")
_HALF_FIRST = re.compile(r"(?:(上午|午前|오전|\bAM)|下午|午後|오후|\bPM) ?(\d\d?:[\d:]+)")
_HALF_LAST = re.compile(r"(?i)(?<=\d)\s?(?:([ap])\.\s?m\b\.?|(π)\.?μ\.?|μ\.?μ\.?)")
_SYMBOLS = {"usd": "$", "us$": "$", "eur": "€", "euro": "€", "gbp": "£", "jpy": "¥", "inr": "₹"}
_SYMBOLS |= {"円": "¥", "元": "¥", "원": "₩"}


@functools.lru_cache(1 << 10)
def is_currency(text: str) -> bool:
    """Whether it has a currency's symbol, or is a code such as `CHF` or `kr`."""
    if any(unicodedata.category(char) == "Sc" for char in text):
        return True
    if not 2 <= len(text) <= 4:
        return False
    # Its amounts are not used: it drops signs, and guesses the decimal mark cell by cell.
    from price_parser import Price

    names = (text, text.upper(), text.title(), text.rstrip("."), text + ".")
    return any(Price.fromstring(f"{name} 1").currency == name for name in names)


def split_unit(text: str) -> tuple[str, str] | None:
    """`-1,200` and `$` for `($1,200)`. The unit may be empty. None if the text is no amount."""
    found = _AMOUNT.fullmatch(text.translate(_ASCII)) if len(text) < 60 else None
    if not found or text.count("(") != text.count(")"):
        return None
    prefix, numeral, suffix = found["prefix"] or "", found["numeral"], found["suffix"] or ""
    if prefix not in ("", "%", "R") and not is_currency(prefix):
        return None
    if prefix == "R" and "R " not in text and not re.search(r"[.,]\d\d$", text):
        return None  # Not rand, but a name such as R12.
    if numeral == "-":  # A spreadsheet's accounting format writes zero so.
        if not is_currency(prefix or suffix):
            return None
        numeral = "0"
    is_negative = found["open"] or found["bracket"] or found["minus"] or found["sign"] == "-"
    names = (part.casefold().rstrip(".") for part in (prefix, suffix))
    # `1 year` and `2 years` have one unit, but `m` and `ms` are two.
    names = (name.removesuffix("s") if len(name) > 2 else name for name in names)
    unit = "".join(dict.fromkeys(_SYMBOLS.get(name, name) for name in names))
    return "-" * bool(is_negative) + numeral, unit


def plain_clock(text: str) -> str:
    """With a clock such as `9:30 p. m.` or `下午9時30分` written as `9:30 PM`."""
    if text.isascii() and "." not in text and "M " not in text:
        return text
    text = _CJK_CLOCK.sub(lambda m: f"{m[1]}:{m[2]:0>2}:{m[3] or '':0>2}", text)
    text = _HALF_FIRST.sub(lambda m: m[2] + (" AM" if m[1] else " PM"), text)
    return _HALF_LAST.sub(lambda m: " AM" if m[2] or m[1] in ("a", "A") else " PM", text)


def parse_time(text: str, unit: str = HOURS) -> float:
    """The hours in `21:30`, `9:30 PM` or `1:02:03.5`, and otherwise NaN."""
    if _DURATION.fullmatch(text):
        duration = pd.to_timedelta(text, errors="coerce")
        return float(duration.total_seconds() / 3600)
    found = _TIME.fullmatch(plain_clock(text.translate(_ASCII)))
    if not found or not (found[2] or found[5]) or int(found[2] or 0) > 59:
        return math.nan
    hours, minutes, seconds = (int(part or 0) for part in found.groups()[:3])
    if found[5] and hours <= 12:
        hours = hours % 12 + 12 * (found[5] in "pP")
    elif not found[3] and (unit == MINUTES or found[4]):
        hours, minutes, seconds = 0, hours, minutes
    fraction = float("0." + found[4][1:]) if found[4] else 0
    return hours + minutes / 60 + (seconds + fraction) / 3600


def infer_unit(values: list[str]) -> str | None:
    """The commonest unit, if these distinct cells are quantities. Some may then be refused."""
    times = [text for text in values if not math.isnan(parse_time(text))]
    if len(times) >= 0.9 * len(values):
        short = [int(text[:-3]) for text in times if re.fullmatch(r"\d+:\d\d", text)]
        return MINUTES if max(short, default=0) > 24 and len(short) < len(times) else HOURS
    amounts = [(*found, text) for text in values if (found := split_unit(text))]
    units = Counter(unit for _, unit, _ in amounts)
    unit = max(units, key=lambda unit: (bool(unit), units[unit]), default="")
    n_bare = units.pop("", 0)
    is_money = unit == "%" or any(unicodedata.category(char) == "Sc" for char in unit)
    if len(amounts) < (0.75 if is_money else 0.9) * len(values):
        return None
    if not units:
        return "" if len(values) > 10 or any(map(NUMBER.fullmatch, values)) else None
    if is_money:
        return unit if len(units) == 1 or len(values) > 10 else None
    has_decimals = any(not numeral.lstrip("-").isdecimal() for numeral, _, _ in amounts)
    is_spaced = all(" " in text.replace("\xa0", " ") for _, unit, text in amounts if unit)
    if len(units) > 1 or 2 * n_bare > len(values):
        # Seats such as 12A and 14C are categories.
        mixed = (is_spaced and max(map(len, units)) <= 3) or (has_decimals and len(units) <= 3)
        return (unit if len(units) > 1 else "") if mixed and len(values) > 10 else None
    # So are 3G and 4G, or two terms in months.
    is_named = len(values) > 2 and (is_spaced or len(unit) > 1) and unit != "th"
    return unit if len(values) > 10 or has_decimals or is_named else None
