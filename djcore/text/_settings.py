"""The vectoriser's arguments, checked and reduced to plain values."""

import warnings
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from ._unicode import normalize

_ANALYZERS = ("word", "char", "char_wb", "word+char")
#: The kernels know a norm by its place here.
NORMS = (None, "l1", "l2")
_SWITCHES = ("lowercase", "binary", "sublinear_tf", "use_idf", "smooth_idf", "counts")


class Settings(NamedTuple):
    """All that `transform` needs of the arguments."""

    # For each group of columns: an analyzer, and its shortest and longest n-gram.
    groups: list[list[Any]]
    lowercase: bool
    stop_words: list[str]
    binary: bool
    sublinear: bool
    norm: int
    dtype: str


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _ngram_range(arguments: dict[str, Any], name: str) -> list[int]:
    value = arguments[name]
    pair = list(value) if isinstance(value, tuple | list | np.ndarray) else []
    if len(pair) != 2 or not all(map(_is_integer, pair)) or not 1 <= pair[0] <= pair[1]:
        raise ValueError(
            f"{name} must be whole numbers (low, high) with 1 <= low <= high; got {value!r}."
        )
    return [min(int(n), 2**31 - 1) for n in pair]


def _stop_words(value: Any, lowercase: bool) -> list[str]:
    if value is None:
        return []
    if isinstance(value, str) and value == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return sorted(ENGLISH_STOP_WORDS)
    is_list = (
        isinstance(value, Iterable) and not isinstance(value, str) and iter(value) is not value
    )
    if not is_list or not all(isinstance(word, str) for word in value):
        raise ValueError(f'stop_words must be "english", a list of strings or None; got {value!r}.')
    # As in scikit-learn, a stop word in ASCII is taken as it is written.
    words = sorted({str(w) if w.isascii() else normalize(w, lowercase) for w in value})
    if lowercase and (cased := [word for word in words if word.isascii() and word != word.lower()]):
        warnings.warn(
            f"Stop words with capitals, such as {cased[0]!r}, match nothing when lowercase=True.",
            stacklevel=2,
        )
    return words


def _dtype(value: Any, counts: bool) -> str:
    try:
        name = None if value is None else np.dtype(value).name
    except TypeError:
        name = None
    if name in ("float32", "float64") or (counts and name in ("int32", "int64")):
        return str(name)
    raise ValueError(
        f"dtype must be float32 or float64, or int32 or int64 with counts=True; got {value!r}."
    )


def check_settings(arguments: dict[str, Any]) -> Settings:
    analyzer, norm = arguments["analyzer"], arguments["norm"]
    max_features = arguments["max_features"]
    if not isinstance(analyzer, str) or analyzer not in _ANALYZERS:
        raise ValueError(f"analyzer must be one of {_ANALYZERS}; got {analyzer!r}.")
    if not isinstance(norm, str | None) or norm not in NORMS:
        raise ValueError(f'norm must be "l2", "l1" or None; got {norm!r}.')
    if max_features is not None and not (_is_integer(max_features) and max_features >= 1):
        raise ValueError(
            f"max_features must be a whole number, 1 or more, or None; got {max_features!r}."
        )
    for name in _SWITCHES:
        if not isinstance(arguments[name], bool | np.bool_):
            raise ValueError(f"{name} must be True or False; got {arguments[name]!r}.")
    for name in ("min_df", "max_df"):
        value = arguments[name]
        is_fraction = isinstance(value, Real) and not isinstance(value, Integral)
        if not (0 <= value <= 1 if is_fraction else _is_integer(value) and value >= 0):
            raise ValueError(
                f"{name} must be a number of documents, or a share from 0.0 to 1.0; got {value!r}."
            )
    groups = [[analyzer.removesuffix("+char"), *_ngram_range(arguments, "ngram_range")]]
    characters = _ngram_range(arguments, "char_range")
    if analyzer == "word+char":
        groups.append(["char_wb", *characters])
    lowercase, counts = bool(arguments["lowercase"]), bool(arguments["counts"])
    stop_words = _stop_words(arguments["stop_words"], lowercase)
    if stop_words and not analyzer.startswith("word"):
        warnings.warn(f"stop_words has no effect with analyzer={analyzer!r}.", stacklevel=2)
    return Settings(
        groups=groups,
        lowercase=lowercase,
        stop_words=stop_words,
        binary=bool(arguments["binary"]),
        sublinear=bool(arguments["sublinear_tf"]) and not counts,
        norm=0 if counts else NORMS.index(norm),
        dtype=_dtype(arguments["dtype"], counts),
    )
