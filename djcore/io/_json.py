"""JSON Lines, arrays of objects, indented objects, and a whole table in one object."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from .._errors import quoted, warn
from .._kernels import Array
from ..text import TEXT_COLUMN_NAMES
from ._chunks import Chunk, FileState, objects
from ._data import Schema
from ._lines import LineReader, utf8_size
from ._names import LABEL_LISTS, LABELS, LIKELY_LABELS, SEQUENCES, fold
from ._options import Options

#: Records, their lines, and their bytes.
_Block = tuple[list[Any], list[int], int]

_DECODER = json.JSONDecoder(strict=False)
_WHITESPACE = re.compile(r"\s*")
_WRAPPERS = ("data", "dataset", "result", "results", "response")
_MAX_CELLS = 1 << 21


def read_json(lines: LineReader) -> Iterator[Chunk]:
    """Each object or array is a row. The first line shows whether they span lines."""
    file = lines.file
    file.ragged = True
    first = next((line.strip() for line in lines.sample() if line.strip()), "")
    in_array = bool(re.match(r"\[\s*([\[{\]]|$)", first))
    parse = _multiline if in_array or _is_unfinished(first) else _json_lines
    names: list[str] = []
    blocks = (block for block in parse(lines) if block[0])
    for records, linenos, n_bytes in blocks if in_array else _unwrap_table(blocks, file):
        if type(records[0]) is list and not names:
            names = [str(k + 1) for k in range(len(records[0]))]
            file.header = any(fold(str(cell)) in LABELS[:-1] for cell in records[0])
            if file.header:
                names, records, linenos = list(map(str, records[0])), records[1:], linenos[1:]
        if names:
            records = [_named(names, *pair, file) for pair in zip(records, linenos, strict=True)]
        yield records_to_chunk(records, np.array(linenos), file, n_bytes)


def _is_unfinished(line: str) -> bool:
    """Whether an array or an object stays open, which in JSON Lines would be an error."""
    outside = re.sub(r'"(?:[^"\\]|\\.)*+"?', "", line)
    return outside.endswith(("{", ",", ":")) or outside.count("[") > outside.count("]")


def _named(names: list[str], row: Any, lineno: int, file: FileState) -> dict[str, Any]:
    if type(row) is not list or len(row) != len(names):
        raise file.error(f"expected an array of {len(names):,} values, as the first is.", lineno)
    return dict(zip(names, row, strict=True))


def _unwrap_table(blocks: Iterator[_Block], file: FileState) -> Iterator[_Block]:
    """A file's only object may hold all its rows."""
    head = list(islice(blocks, 1))
    single = head[0][0][0] if head and len(head[0][0]) == 1 else None
    # Only then must a pipe's first row wait for a second.
    if rows := _all_rows(single, file):
        head += islice(blocks, 1)
        if len(head) == 1:
            file.unit, file.pipe_empty = "row", False
            head, single = [(rows, list(range(1, len(rows) + 1)), head[0][2])], None
    for k, block in enumerate(chain(head, blocks)):
        single = None if k else single
        yield block
    for name, value in (single or {}).items():
        if type(value) is list and sum(type(v) is str and " " in v for v in value) > 1:
            warn(
                f"{file.name} is read as one row, with the strings of {quoted(name)} joined. "
                "For several rows, write an object for each."
            )


def _json_lines(lines: LineReader) -> Iterator[_Block]:
    for start, block in lines:
        records, linenos = [], []
        for lineno, line in enumerate(block, start):
            if line := line.strip():
                try:
                    record, end = _DECODER.raw_decode(line)
                    if end < len(line):
                        raise json.JSONDecodeError("Extra data", line, end)
                except (ValueError, RecursionError) as error:
                    raise _parse_error(error, lines.file, lineno) from None
                records.append(record)
                linenos.append(lineno)
        yield records, linenos, sum(map(len, block))


def _multiline(lines: LineReader) -> Iterator[_Block]:
    """Not ijson, which gives no line numbers, and refuses NaN, long integers and raw tabs."""
    file, text, lineno, in_array, n_pending = lines.file, "", 0, False, 0
    while True:
        start, block = next(lines, (0, []))
        lineno, text = lineno or start, text + "\n".join([*block, ""])
        # A long record is tried again only when it has doubled.
        retry_at = min(2 * n_pending, file.options.max_record_size)
        if block and len(text) < retry_at and not file.pipe_empty:
            continue
        records, linenos, pos = [], [], 0
        while True:
            space = _WHITESPACE.match(text, pos)
            assert space is not None
            lineno, pos = lineno + space[0].count("\n"), space.end()
            if pos == len(text):
                break
            if text[pos] in (",]" if in_array else "["):
                in_array, pos = text[pos] != "]", pos + 1
                continue
            try:
                record, end = _DECODER.raw_decode(text, pos)
            except (ValueError, RecursionError) as error:
                if not isinstance(error, json.JSONDecodeError):
                    raise _parse_error(error, file, lineno) from None
                if block and (error.pos == len(text) or error.msg.startswith("Unterminated")):
                    break
                raise _parse_error(error, file, lineno + text.count("\n", pos, error.pos)) from None
            file.check_record(end - pos, lineno)
            records.append(record)
            linenos.append(lineno)
            lineno, pos = lineno + text.count("\n", pos, end), end
        yield records, linenos, pos
        text, n_pending = text[pos:], len(text) - pos
        file.check_record(utf8_size(text), lineno)
        if not block:
            if in_array:
                raise file.error("the array never ends, so the file may be cut off.", lineno - 1)
            return


def _parse_error(error: Exception, file: FileState, lineno: int) -> Exception:
    if isinstance(error, RecursionError):
        return _too_deep(file, lineno)
    if not isinstance(error, json.JSONDecodeError):
        return file.error("a number is too long to read.", lineno)
    cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
    cause = "the record is cut off" if cut else f"{error.msg} at character {error.colno}"
    return file.error(f"this is not valid JSON ({cause}).", lineno)


def _too_deep(file: FileState, lineno: int) -> Exception:
    return file.error(
        f"the record is nested over {file.options.max_depth} deep, or deeper than Python can "
        "follow. --max-depth lifts the limit.",
        lineno,
    )


def records_to_chunk(records: list[Any], rows: Array, file: FileState, n_bytes: int) -> Chunk:
    """Objects as columns. The key `b` within `a` becomes the column `a.b`."""
    if set(map(type, records)) - {dict}:
        k = next(k for k, record in enumerate(records) if type(record) is not dict)
        raise file.error('expected an object with named fields, like {"text": ...}.', rows[k])
    if {dict, list} & set(map(type, chain.from_iterable(map(dict.values, records)))):
        for k, record in enumerate(records):
            _check_depth(record, file, rows[k])
            try:
                records[k] = dict(_flatten(record, "", file))
            except RecursionError:
                raise _too_deep(file, rows[k]) from None
    keys = dict.fromkeys(chain.from_iterable(records))
    # Rows that each bring new keys would make a table that grows as their square.
    n_cells = len(keys) * len(records)
    if n_cells > _MAX_CELLS and n_cells > 200 * sum(map(len, records)):
        what = f"a column for each of {len(keys):,} keys, such as {quoted(max(keys))},"
        file.check_memory(64 * n_cells, what)
    columns = {key: objects([record.get(key) for record in records]) for key in keys}
    return Chunk(file, rows, _merge_spellings(columns), n_bytes=n_bytes)


def _merge_spellings(columns: dict[str, Array]) -> dict[str, Array]:
    """`Label` in some records and `label` in the others are one column."""
    first: dict[str, str] = {}
    for key in list(columns):
        if (original := first.setdefault(fold(key), key)) != key:
            missing, absent = (np.array([c is None for c in columns[k]]) for k in (original, key))
            if (missing | absent).all():
                columns[original] = np.where(missing, columns.pop(key), columns[original])
    return columns


def _check_depth(record: dict[str, Any], file: FileState, lineno: int) -> None:
    level: list[Any] = [record]
    for _ in range(file.options.max_depth):
        inner = (value.values() if type(value) is dict else value for value in level)
        level = [value for values in inner for value in values if type(value) in (dict, list)]
        if not level:
            return
    raise _too_deep(file, lineno)


def _flatten(record: dict[str, Any], prefix: str, file: FileState) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        name = prefix + key
        if type(value) is dict:
            yield from _flatten(value, name + ".", file)
        elif type(value) is not list:
            yield name, value
        elif _may_be_labels(name, value, file.options):
            yield name, [str(v) if type(v) in (dict, list) else v for v in value]
        elif value and all(v is None or type(v) in (int, float) for v in value):
            yield from ((f"{name}.{k}", v) for k, v in enumerate(value, 1))
        elif _is_tensor(value):
            yield from _flatten({str(k): v for k, v in enumerate(value, 1)}, name + ".", file)
        else:
            yield name, [v if type(v) is str else json.dumps(v, default=str) for v in value]


def _is_tensor(value: list[Any]) -> bool:
    """Lists of floats of one length. Pairs of integers are more often offsets into a text."""
    if not _all(list, value) or len(set(map(len, value))) > 1:
        return False
    inner = list(chain.from_iterable(value))
    kinds = set(map(type, inner))
    return _is_tensor(inner) or (float in kinds and kinds <= {int, float, type(None)})


def _may_be_labels(name: str, value: list[Any], options: Options) -> bool:
    like, folded = options.like, fold(name)
    if folded in (*LABELS, *LIKELY_LABELS) or folded == fold(options.label or "label"):
        return True
    if like is not None and (like["label"] == name or f"{name}.1" in like["names"]):
        return like["label"] == name
    return folded in LABEL_LISTS and all(type(v) is int for v in value)


def _all_rows(record: Any, file: FileState, depth: int = 0) -> list[Any] | None:
    """As `_embedded_rows`, also by split or within a wrapper such as {"result": {...}}."""
    rows = _rows_by_split(record, file) or _embedded_rows(record, file.options.like)
    if not rows and type(record) is dict and depth < 3:
        inner = [value for key, value in record.items() if fold(key) in _WRAPPERS]
        return _all_rows(inner[0], file, depth + 1) if inner and "text" not in record else None
    return rows


def _rows_by_split(record: Any, file: FileState) -> list[Any] | None:
    """The rows of an object such as {"train": [...], "test": [...]}, with the column `split`."""
    items = record.items() if type(record) is dict else ()
    parts = [(key, _embedded_rows(rows, None) or rows) for key, rows in items]
    parts = [(key, rows) for key, rows in parts if _all(dict, rows) or _all(list, rows)]
    if not any(fold(key) in ("train", "test", "training", "testing") for key, _ in parts):
        return None
    file.header = type(parts[0][1][0]) is dict
    return [
        (row if type(row) is dict else {str(k): v for k, v in enumerate(row, 1)}) | {"split": key}
        for key, rows in parts
        for row in rows
    ]


def _embedded_rows(record: Any, like: Schema | None) -> list[Any] | None:
    """The rows of a table in one object, as pandas' `to_json` writes; None if it is one row."""
    if type(record) is not dict or not record:
        return None
    features = {fold(name) for name, _ in like["columns"]} if like else set()
    if any(fold(name) in features for name in _inner_names(record)):
        return None
    if record.keys() - {"index"} == {"columns", "data"}:
        return _by_position(record["columns"], record["data"])
    values, wanted = list(record.values()), {name.partition(".")[0] for name in features}
    if _all(dict, values):
        if all(map(str.isdecimal, record)) and not all(map(str.isdecimal, values[0])):
            return values
        if len(values) > 3 and all(set(map(fold, row)) & set(LABELS) for row in values):
            return values  # Rows under their ids.
        if all(map(str.isdecimal, index := values[0])) and all(
            column.keys() == index.keys() for column in values
        ):
            return [{name: column[k] for name, column in record.items()} for k in index] or None
    if len(record) > 1 and _all(list, values) and len(set(map(len, values))) == 1:
        words = (type(cell) is str and " " not in cell for column in values for cell in column)
        if like and like["kind"] == "text" and all(words):
            return None  # One document's tokens, and their tags.
        return [dict(zip(record, row, strict=True)) for row in zip(*values, strict=True)] or None
    rows: Any = record.get("data", record.get("rows"))
    if _all(list, rows) and not wanted & {"data", "rows"}:
        return list(rows)
    if len(values) == 1 and _all(list, values[0]) and str in map(type, values[0][0]):
        return list(values[0])
    lists = [value for value in values if _all(dict, value)]
    if len(lists) != 1 or (wanted | {"text"}) & set(map(fold, record)):
        return None
    inner = {fold(name) for row in lists[0] for name in row}
    return lists[0] if like is None or inner & {*wanted, *TEXT_COLUMN_NAMES, *SEQUENCES} else None


def _all(kind: type, values: Any) -> bool:
    return type(values) is list and set(map(type, values)) == {kind}


def _inner_names(record: dict[str, Any]) -> list[str]:
    """The first column that each nested value would give, were the object a row."""
    return [
        f"{name}.{next(iter(value)) if type(value) is dict else 1}"
        for name, value in record.items()
        if type(value) in (dict, list) and value
    ]


def _by_position(names: Any, rows: Any) -> list[Any] | None:
    if not (type(names) is list and _all(list, rows) and set(map(len, rows)) == {len(names)}):
        return None
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]
