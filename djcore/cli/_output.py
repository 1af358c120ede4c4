"""Writes output, with users' text escaped for terminals and spreadsheets."""

import errno
import functools
import os
import re
import sys
from collections.abc import Iterable, Sequence

import click

# Control characters, the marks that reorder a line, and halves of surrogate pairs.
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_FORMULA_AFTER_SEMICOLON = re.compile(rf';(?=["\s]*{_FORMULA.pattern})')
_SIGNED_NUMBER = re.compile(r"[+-]((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)?")


def escape_controls(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


@functools.lru_cache(1 << 12)
def csv_cell(text: str) -> str:
    """Escape a formula: a spreadsheet takes a cell that starts with an apostrophe as text."""
    is_formula = _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text)
    return ("'" if is_formula else "") + escape_controls(text)


def log(*lines: str) -> None:
    """Write to standard error."""
    for line in lines:
        click.echo(escape_controls(line), err=True)


def _csv_line(row: Sequence[str]) -> str:
    """In much of the world a spreadsheet splits at semicolons, and `csv` would not quote them."""
    line = ",".join(row)
    if ";" in line or '"' in line or line.count(",") >= len(row):
        # To such a spreadsheet, only the first cell's quote opens a field.
        cells = [row[0], *(_FORMULA_AFTER_SEMICOLON.sub(";'", cell) for cell in row[1:])]
        line = ",".join(
            '"' + cell.replace('"', '""') + '"' if re.search('[",;]', cell) else cell
            for cell in cells
        )
    return (line or '""') + "\n"


def write_csv(rows: Iterable[Sequence[str]]) -> None:
    """Users' text must have been through `csv_cell`."""
    sys.stdout.write("".join(map(_csv_line, rows)))
    sys.stdout.flush()


def write_aligned(rows: Sequence[Sequence[str]], align: str) -> None:
    """Write a table. `align` has "<" or ">" for each column."""
    cells = [[escape_controls(text) for text in row] for row in rows]
    widths = [min(40, max(map(len, column))) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (f"{text:{a}{w}}" for text, a, w in zip(row, align, widths, strict=True))
        click.echo("  ".join(padded).rstrip())


def check_writable(path: str, inputs: Iterable[str | None]) -> None:
    """Fail before the work starts if `path` cannot be written, or is one of the inputs."""
    if path == "-":
        raise click.UsageError("The output must be a file, not standard output.")
    folder, code = os.path.dirname(os.path.realpath(path)), 0
    if os.path.isdir(path) or not os.path.basename(path):
        code = errno.EISDIR
    elif not os.path.isdir(folder):
        code = errno.ENOENT
    elif os.path.exists(path) and not os.path.isfile(path):
        return
    elif not all(os.access(p, os.W_OK) for p in (folder, path) if os.path.exists(p)):
        code = errno.EACCES
    if code:
        raise OSError(code, f"cannot be written ({os.strerror(code)})", path)
    if os.path.exists(path) and any(
        name and os.path.exists(name) and os.path.samefile(name, path) for name in inputs
    ):
        raise click.UsageError(f"{path} is an input, which the output would replace.")
