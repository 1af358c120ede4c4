"""Shortens and escapes users' text for display."""

import html
import re
import unicodedata
from typing import Any

# Controls, overrides of the writing direction, lone surrogates and the two non-characters.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_BREAKS = re.compile("[\t\n\v\f\r\x85\u2028\u2029]")


def sanitize(text: str) -> str:
    """Replace line breaks and unprintable characters, and keep the length."""
    return _UNPRINTABLE.sub("\ufffd", _BREAKS.sub(" ", text))


def shortened(value: Any, width: int) -> str:
    """At most this many letters wide. Long labels often differ at the end, so the middle goes."""
    text = sanitize(str(value))
    if any(unicodedata.east_asian_width(letter) in "WF" for letter in text[:width]):
        width = width * 5 // 9
    if len(text) <= width:
        return text
    tail = width // 3
    return f"{text[: width - tail - 1]}…{text[len(text) - tail :]}"


def escaped(value: Any, width: int = 60) -> str:
    """For an HTML element or a quoted attribute."""
    return html.escape(shortened(value, width))


def escaped_whole(value: Any) -> str:
    """As `escaped`, however long. Two long labels may differ anywhere."""
    return html.escape(sanitize(str(value)))


def format_number(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
