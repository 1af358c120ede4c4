"""Errors about bad input, in one line that is safe to print."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any


class DataError(ValueError):
    """A file cannot be read, or not without a guess. The message names the file and the row."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class DataWarning(UserWarning):
    """A file was read, but perhaps not as its owner meant."""


class RowError(ValueError):
    """A fault in one row of X, counted from 0. `cause` is the message without that number."""

    def __init__(self, message: str, row: int, cause: str) -> None:
        super().__init__(message)
        self.row, self.cause = row, cause

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.row, self.cause)


def warn(message: str) -> None:
    warnings.warn(printable(message), DataWarning, stacklevel=2)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(value: Any) -> str:
    text = str(value)
    return f"'{printable(text[:40])}{'...' if len(text) > 40 else ''}'"


def listed(names: Iterable[Any], most: int = 8) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def size(n_bytes: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if n_bytes < 1024:
            return f"{n_bytes:.4g} {unit}"
        n_bytes /= 1024
    return f"{n_bytes:.4g} TiB"
