"""What kind of character each code point is, and the normal form of a text."""

import re
import sys
import unicodedata
from itertools import groupby, pairwise

import numpy as np

from .._kernels import Array, documents
from .._lazy import lazy_pattern

_KINDS = documents.KINDS

# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, the Tai scripts, Han, kana, Bopomofo
# and Yi. Only their letters count.
_UNSPACED = lazy_pattern(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u1950-\u19df\u1a20-\u1aaf\u3005-\u312f\u31a0-\u31ff"
    "\u3400-\u9fff\ua000-\ua48f\ua9e0-\ua9ff\uaa60-\uaadf\uf900-\ufaff\uff66-\uff9f"
    "\U0001aff0-\U0001b16f\U00020000-\U0003ffff]"
)
# Whole blocks where possible, so that emoji newer than Python's tables are found too.
_EMOJI = lazy_pattern(
    "[\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u2199\u21a9\u21aa\u231a\u231b\u2328\u23cf"
    "\u23e9-\u23f3\u23f8-\u23fa\u24c2\u24dc\u25aa\u25ab\u25b6\u25c0\u25fb-\u25fe\u2600-\u2767"
    "\u2795-\u2797\u27a1\u27b0\u27bf\u2934\u2935\u2b05-\u2b07\u2b1b\u2b1c\u2b50\u2b55\u3030\u303d"
    "\u3297\u3299\U0001f000-\U0001f0ff\U0001f170\U0001f171\U0001f17e\U0001f17f\U0001f18e"
    "\U0001f191-\U0001f19a\U0001f200-\U0001f64f\U0001f680-\U0001f6ff\U0001f7e0-\U0001f7ff"
    "\U0001f90c-\U0001f9ff\U0001fa70-\U0001faff]"
)
# The soft hyphen, marks of direction, word joiners and variation selectors.
_INVISIBLE = (
    "\xad\u034f\u061c\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff"
    "\U000e0100-\U000e01ef"
)
# Full-width digits and letters, and half-width kana.
_RESIZED = "\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\uff66-\uff9f"
_VARIANT = lazy_pattern(f"[{_INVISIBLE}{_RESIZED}\ud800-\udfff]")
_LONG_RUN = lazy_pattern(r"[^\w\s]{256,}")


def _replace_variant(match: re.Match[str]) -> str:
    if "\uff10" <= match[0] <= "\uff9f":
        return unicodedata.normalize("NFKC", match[0])
    return "\ufffd" if "\ud800" <= match[0] <= "\udfff" else ""


def _order_marks(match: re.Match[str]) -> str:
    decomposed = "".join(unicodedata.normalize("NFD", character) for character in match[0])
    runs = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)


def normalize(text: str, lowercase: bool, has_variants: bool = True) -> str:
    """NFC, without invisible characters or width variants, and case-folded if `lowercase`."""
    if has_variants:
        text = _VARIANT.sub(_replace_variant, text)
    # Python orders a run of marks in quadratic time, so long runs are ordered here first.
    if len(text) > 1024 and b"\1\1\1\1" in bytes(map(combines, text[::256])):
        text = _LONG_RUN.sub(_order_marks, text)
    text = unicodedata.normalize("NFC", text)
    if not lowercase:
        return text
    # The Turkish dotted capital would otherwise fold to an i with a second dot.
    folded = text.casefold().replace("i\u0307", "i")
    return text if folded == text else unicodedata.normalize("NFC", folded)


def combines(character: str) -> bool:
    """Whether normalising may merge this character with the one before."""
    return (
        unicodedata.category(character)[0] == "M"
        or "\u1160" <= character <= "\u11ff"  # Korean vowels and final consonants
        or character in "\uff9e\uff9f\U00016d67\U00016d68"
    )


def _plain_class(character: str) -> str:
    if character.isalnum() or character == "_":
        return "letter"
    return "space" if character.isspace() else "other"


def _char_class(character: str) -> str:
    if character in "\u200c\u200d":
        return "joiner"
    if character == "\u20e3":
        return "keycap"
    if "\U0001f1e6" <= character <= "\U0001f1ff":
        return "flag"
    # Skin tones, and the tags that spell the flags of regions.
    if "\U0001f3fb" <= character <= "\U0001f3ff" or "\U000e0020" <= character <= "\U000e007f":
        return "modifier"
    if _EMOJI.match(character):
        return "emoji"
    category = unicodedata.category(character)
    if category[0] == "M":
        return "mark"
    if (category[0] == "L" or category in ("Nl", "Cn")) and _UNSPACED.match(character):
        return "unspaced"
    if "\uac00" <= character <= "\ud7a3":
        return "syllable"
    return _plain_class(character)


def classify(code: int) -> int:
    character = chr(code)
    entry = _KINDS[_char_class(character)]
    if _VARIANT.match(character):
        entry |= _KINDS["variant"]
    composed = unicodedata.is_normalized("NFC", character)
    if combines(character) or not composed or character.casefold() != character:
        entry |= _KINDS["unstable"]
    return entry


# Filled as characters are met, since classifying them all would take seconds.
CHAR_CLASSES = np.zeros(sys.maxunicode + 1, np.uint8)
CHAR_CLASSES[:128] = [_KINDS[_plain_class(chr(code))] for code in range(128)]


def pack(texts: list[str], lowercase: bool) -> tuple[bytes, Array]:
    """The normalised texts as one padded buffer of UTF-8, and where each ends."""
    return documents.pack(texts, lowercase, CHAR_CLASSES, classify, normalize)


def clusters(text: str, lowercase: bool) -> tuple[list[int], list[str]]:
    """Cut a text where normalising keeps its parts apart.

    Returns the edges in the original text, and the normal form of each part.
    """

    def joins_previous(char: str) -> bool:
        return char > "\x7f" and (combines(char) or not _VARIANT.sub(_replace_variant, char))

    edges = [i for i, character in enumerate(text) if not (i and joins_previous(character))]
    edges.append(len(text))
    return edges, [normalize(text[a:b], lowercase) for a, b in pairwise(edges)]
