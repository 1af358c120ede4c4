"""Errors about bad input, in one line that is safe to print."""

import warnings
from collections.abc import Iterable
from typing import Any


class DataError(ValueError):
    """A file cannot be read, or not without a guess. The message names the file and the row."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class DataWarning(UserWarning):
    """A file was read, but perhaps not as its owner meant."""


class TooLargeError(MemoryError, ValueError):
    """A problem would not fit in memory. The message has its size, and what to do."""


class RowError(ValueError):
    """A fault in one row of X, counted from 0. `cause` is the message without that number."""

    def __init__(self, message: str, row: int, cause: str) -> None:
        super().__init__(message)
        self.row, self.cause = row, cause

    def __reduce__(self) -> tuple[Any, ...]:
        # Dask workers pickle their errors, and the default would pass only the message.
        return type(self), (str(self), self.row, self.cause)


def warn(message: str) -> None:
    """Issue a `DataWarning`."""
    warnings.warn(printable(message), DataWarning, stacklevel=2)


def printable(text: str) -> str:
    """The text with unprintable characters escaped."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(value: Any) -> str:
    """The value in quotes, cut to 40 characters."""
    text = str(value)
    return f"'{printable(text[:40])}{'...' if len(text) > 40 else ''}'"


def listed(names: Iterable[Any], most: int = 8) -> str:
    """The first few names, quoted, and the number of the rest."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def plural(n: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def format_size(n_bytes: float) -> str:
    """Such as "1.5 GiB"."""
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if n_bytes < 1024:
            return f"{n_bytes:.4g} {unit}"
        n_bytes /= 1024
    return f"{n_bytes:.4g} TiB"
