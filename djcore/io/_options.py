"""The keywords of `read`, each of which is also a flag."""

from __future__ import annotations

import codecs
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

from .._choices import FORMATS
from .._limits import MAX_EXPANSION, memory_limit, parse_size
from ._data import Schema, is_schema

_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
_CHOICES: dict[str, Sequence[Any]] = {
    "format": FORMATS,
    "decimal": (".", ","),
    "date_order": ("dmy", "mdy", "ymd"),
    "index_base": (0, 1),
    **dict.fromkeys(("header", "quotes"), (True, False)),
}


@dataclass
class Options:
    """Validated and normalised. `read` documents each field."""

    format: str | None = None
    label: str | Literal[False] | None = None
    label_separator: str | None = None
    text: Sequence[str] = ()
    id: str | None = None
    categories: Sequence[str] = ()
    ignore: Sequence[str] = ()
    labels: Any = None
    split: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    skip_lines: int = 0
    index_base: int | None = None
    like: Schema | None = None
    max_record_size: int = 64 << 20
    max_depth: int = 64
    max_classes: int = 100_000
    max_expansion: int = MAX_EXPANSION
    max_memory: int = 0
    temp_dir: Any = None
    date_order: str | None = None
    sheet: str | None = None

    @classmethod
    def of(cls, **given: Any) -> Options:
        """None means the default."""
        if unknown := given.keys() - cls.__dataclass_fields__.keys():
            raise TypeError(f"There is no reading option named {min(unknown)!r}.")
        return cls(**{key: value for key, value in given.items() if value is not None})

    def __post_init__(self) -> None:
        for name in ("text", "categories", "ignore"):
            given = getattr(self, name)
            setattr(self, name, [str(v) for v in ([given] if _is_name(given) else given)])
        given = [self.label] if _is_name(self.label) else self.label or ()
        #: Each value of `--label`. `label` has them joined.
        self.label_names = [str(name) for name in given]
        if self.label is not False:
            self.label = ",".join(self.label_names) or None
        if (separator := self.label_separator) is not None:
            separator = _DELIMITERS.get(separator, str(separator or "none"))
            self.label_separator = separator.strip() or separator
            if separator != "none" and any(map(str.isalnum, separator)):
                raise ValueError(
                    "--label-separator must be punctuation such as '|', or 'space' or 'none'; "
                    f"got {separator!r}."
                )
        self.id, self.sheet = (None if v is None else str(v) for v in (self.id, self.sheet))
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None and value not in choices:
                allowed = ", ".join(map(repr, choices))
                raise ValueError(f"{_flag(name)} must be one of {allowed}; got {value!r}.")
        if self.delimiter is not None:
            self.delimiter = _DELIMITERS.get(self.delimiter, self.delimiter)
            if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
                raise ValueError(f"--delimiter must be one character; got {self.delimiter!r}.")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
                self.encoding = codecs.lookup(self.encoding).name
            except LookupError:
                raise ValueError(f"--encoding {self.encoding!r} is no known encoding.") from None
        self.max_record_size = parse_size(self.max_record_size)
        self.max_memory = memory_limit(self.max_memory)
        for name in vars(self):
            value, least = getattr(self, name), int(name != "skip_lines")
            is_count = name.startswith(("max_", "skip_"))
            if is_count and not (isinstance(value, Integral) and int(value) >= least):
                unit = ", or a size such as 512M" * (name == "max_record_size")
                raise ValueError(
                    f"{_flag(name)} must be a whole number, {least} or more{unit}; got {value!r}."
                )
        if self.temp_dir is not None and not os.path.isdir(self.temp_dir):
            raise ValueError(f"--temp-dir must be a folder; got {os.fspath(self.temp_dir)!r}.")
        if self.like is not None and not is_schema(self.like):
            raise TypeError("like must be the `schema` of data that was read before.")


def _is_name(value: Any) -> bool:
    return isinstance(value, str | Integral) and not isinstance(value, bool)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
