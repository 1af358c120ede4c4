"""Weka's ARFF, through liac-arff. SciPy's reader takes neither strings nor sparse rows."""

import csv
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._errors import DataError, quoted
from ._chunks import BLOCK, Chunk, FileState, objects
from ._delimited import BYTES_PER_COLUMN
from ._lines import LineReader

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(
    rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|(\w+)(.*?))\s*(%.*)?"
)
_VALUE = re.compile(rf"{_QUOTED}|[^,\s][^,]*")
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[^,\s]+")
_TYPES = {"numeric": "number", "real": "number", "integer": "number", "date": "date", "string": ""}


def read_arff(lines: LineReader) -> Iterator[Chunk]:
    """Columns have their declared types. Sparse rows are made dense."""
    import arff

    file, lineno, n_read, is_last = lines.file, 0, 0, False
    names: list[str] = []

    def normalised() -> Iterator[str]:
        nonlocal lineno, n_read, is_last
        in_data, n_bytes = False, 0
        yield "@relation any"
        for start, block in lines:
            last = max((k for k, line in enumerate(block, start) if line.strip()), default=0)
            n_bytes, n_lines = n_bytes + sum(map(len, block)), start + len(block)
            for lineno, line in enumerate(block, start):
                line, n_read, is_last = line.strip(), n_read + len(line) + 1, lineno == last
                if in_data or line.lower().startswith("@data"):
                    # A sparse row of a few bytes gives a cell in every column.
                    file.check_expansion(n_bytes, 16 * len(names) * (n_lines - len(names)))
                    in_data = True
                    yield _row(line, file, lineno)
                elif line and not line.lower().startswith(("%", "@relation")):
                    yield _declaration(line, names, file, lineno)

    rows: list[Any] = []
    linenos: list[int] = []
    n_before = 0

    def chunk() -> Chunk:
        columns = dict(zip(names, map(objects, zip(*rows, strict=True)), strict=False))
        return Chunk(file, np.array(linenos), columns, None, n_read - n_before)

    file.decimal = "."
    try:
        for row in arff.load(normalised(), return_type=arff.DENSE_GEN)["data"]:
            rows.append(row)
            linenos.append(lineno)
            if is_last or len(rows) * len(names) >= BLOCK:
                yield chunk()
                rows, linenos, n_before = [], [], n_read
    except (arff.ArffException, csv.Error, OverflowError, ValueError) as error:
        if isinstance(error, DataError):
            raise
        causes = {
            arff.BadDataFormat: f"the row does not have {len(names):,} values",
            arff.BadNominalValue: "a value is not among those that its attribute declares",
        }
        cause = causes.get(type(error), "this is not valid ARFF")
        raise file.error(f"{cause}, or the file is cut off.", lineno) from None
    yield chunk()


def _row(line: str, file: FileState, lineno: int) -> str:
    """Weka also takes spaces between values, and a comment or a comma after them."""
    if re.search(r",\s*\{[\d.]+\}$", line):
        raise file.error("rows with weights are not read. Delete the weights.", lineno)
    if line.startswith(("{", "%")) or ",," in line or not re.search(r"\s|,$", line):
        return line
    return ",".join(token for token in _TOKEN.findall(line) if token[0] != "%")


def _declaration(line: str, names: list[str], file: FileState, lineno: int) -> str:
    """In the plainest form. The library knows no dates, and can hang on a faulty list of values."""
    found = _ATTRIBUTE.fullmatch(line)
    kind = found and (_TYPES.get(found[3].lower()) if found[3] else "category")
    if found is None or kind is None:
        expected = "@data, or an @attribute that is numeric, nominal, a string or a date"
        raise file.error(f"expected {expected}, not {quoted(line)}.", lineno)
    name = re.sub(r"\\(.)", r"\1", found[1][1:-1]) if found[1][0] in "'\"" else found[1]
    if name in file.types:
        raise file.error(f"two attributes are named {quoted(name)}.", lineno)
    names.append(name)
    file.types[name] = kind
    if kind == "date" and (order := re.match(r"\W*(?:(d)+\W+M|M+\W+d)", found[4])):
        file.formats[name] = "dmy" if order[1] else "mdy"
    file.check_memory(BYTES_PER_COLUMN * len(names), f"a table of {len(names):,} columns", lineno)
    values = [value.strip() for value in _VALUE.findall(found[2] or "")]
    # Other characters are escaped, as the library's patterns backtrack on quotes and commas.
    values = [v[1:-1] if re.fullmatch(_QUOTED, v) else v.replace("\\", "\\\\") for v in values]
    values = [re.sub(r"\\?(['\",\s{}])|(\\.)", _octal, value) for value in values]
    listed = "{'" + "','".join(values) + "'}" if values else "string"
    return f"@attribute a{len(names)} {listed}"


def _octal(found: re.Match[str]) -> str:
    return f"\\{ord(found[1]):03o}" if found[1] and found[1].isascii() else found[0]
