"""JSON Lines, and JSON objects in an array or laid out over several lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from .._errors import quoted, warn
from .._kernels import Array
from ._chunks import Chunk, FileState, objects
from ._json_tables import rows_within
from ._lines import Lines, n_encoded
from ._names import LABELS, LIKELY_LABELS, fold

#: Records, their lines, and their bytes.
_Block = tuple[list[Any], list[int], int]

_DECODER = json.JSONDecoder(strict=False)
_BETWEEN = re.compile(r"[\s\ufeff]*")
_MOST_CELLS = 1 << 21


def read_json(lines: Lines) -> Iterator[Chunk]:
    origin = lines.origin
    origin.ragged = True
    first = next((line.strip() for line in lines.sample() if line.strip()), "")
    laid_out = first == "{" or first.startswith("[")
    blocks = (block for block in (_laid_out if laid_out else _one_a_line)(lines) if block[0])
    for records, numbers, n_bytes in blocks if first.startswith("[") else _opened(blocks, origin):
        yield as_chunk(records, np.array(numbers), origin, n_bytes)


def _opened(blocks: Iterator[_Block], origin: FileState) -> Iterator[_Block]:
    """A file's only object may hold all its rows."""
    held = list(islice(blocks, 1))
    lone = held[0][0][0] if held and len(held[0][0]) == 1 else None
    # Only then must a pipe's first row wait for a second.
    if rows := rows_within(lone, origin.options.like):
        held += islice(blocks, 1)
        if len(held) == 1:
            origin.unit, origin.idle = "row", False
            held, lone = [(rows, list(range(1, len(rows) + 1)), held[0][2])], None
    for k, block in enumerate(chain(held, blocks)):
        lone = None if k else lone
        yield block
    for name, value in (lone or {}).items():
        if type(value) is list and sum(type(v) is str and " " in v for v in value) > 1:
            warn(
                f"{origin.name} is read as one row, with the strings of {quoted(name)} joined. "
                "For several rows, write an object for each."
            )


def _one_a_line(lines: Lines) -> Iterator[_Block]:
    for start, block in lines:
        records, numbers = [], []
        for number, line in enumerate(block, start):
            if line := line.strip().removeprefix("\ufeff"):
                try:
                    record, end = _DECODER.raw_decode(line)
                    if end < len(line):
                        raise json.JSONDecodeError("Extra data", line, end)
                except (ValueError, RecursionError) as error:
                    raise _refusal(error, lines.origin, number) from None
                records.append(record)
                numbers.append(number)
        yield records, numbers, sum(map(len, block))


def _laid_out(lines: Lines) -> Iterator[_Block]:
    origin, text, number, in_array, tried = lines.origin, "", 0, False, 0
    while True:
        start, block = next(lines, (0, []))
        number, text = number or start, text + "\n".join([*block, ""])
        # A long record is tried again only when it has doubled.
        if block and len(text) < min(2 * tried, origin.options.max_record_size) and not origin.idle:
            continue
        records, numbers, at = [], [], 0
        while True:
            gap = _BETWEEN.match(text, at)
            assert gap is not None
            number, at = number + gap[0].count("\n"), gap.end()
            if at == len(text):
                break
            if text[at] in (",]" if in_array else "["):
                in_array, at = text[at] != "]", at + 1
                continue
            try:
                record, end = _DECODER.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                if not isinstance(error, json.JSONDecodeError):
                    raise _refusal(error, origin, number) from None
                if block and (error.pos == len(text) or error.msg.startswith("Unterminated")):
                    break
                raise _refusal(error, origin, number + text.count("\n", at, error.pos)) from None
            origin.check_record(end - at, number)
            records.append(record)
            numbers.append(number)
            number, at = number + text.count("\n", at, end), end
        yield records, numbers, at
        text, tried = text[at:], len(text) - at
        origin.check_record(n_encoded(text), number)
        if not block:
            if in_array:
                raise origin.error("the array never ends, so the file may be cut off.", number - 1)
            return


def _refusal(error: Exception, origin: FileState, number: int) -> Exception:
    if isinstance(error, RecursionError):
        return _too_deep(origin, number)
    if not isinstance(error, json.JSONDecodeError):
        return origin.error("a number is too long to read.", number)
    cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
    cause = "the record is cut off" if cut else f"{error.msg} at character {error.colno}"
    return origin.error(f"this is not valid JSON ({cause}).", number)


def _too_deep(origin: FileState, number: int) -> Exception:
    return origin.error(
        f"the record is nested over {origin.options.max_depth} deep, or deeper than Python can "
        "follow. --max-depth lifts the limit.",
        number,
    )


def as_chunk(records: list[Any], rows: Array, origin: FileState, n_bytes: int) -> Chunk:
    """Objects as columns. The key `b` within `a` becomes the column `a.b`."""
    if set(map(type, records)) - {dict}:
        k = next(k for k, record in enumerate(records) if type(record) is not dict)
        raise origin.error('expected an object with named fields, like {"text": ...}.', rows[k])
    if {dict, list} & set(map(type, chain.from_iterable(map(dict.values, records)))):
        for k, record in enumerate(records):
            _check_depth(record, origin, rows[k])
            try:
                records[k] = dict(_flat(record, "", origin))
            except RecursionError:
                raise _too_deep(origin, rows[k]) from None
    keys = dict.fromkeys(chain.from_iterable(records))
    # Rows that each bring new keys would make a table that grows as their square.
    n_cells = len(keys) * len(records)
    if n_cells > _MOST_CELLS and n_cells > 200 * sum(map(len, records)):
        origin.check_memory(
            64 * n_cells, f"a column for each of {len(keys):,} keys, such as {quoted(max(keys))},"
        )
    columns = {key: objects([record.get(key) for record in records]) for key in keys}
    return Chunk(origin, rows, _merged(columns), n_bytes=n_bytes)


def _merged(columns: dict[str, Array]) -> dict[str, Array]:
    """`Label` in some records and `label` in the others are one column."""
    first: dict[str, str] = {}
    for key in list(columns):
        if (twin := first.setdefault(fold(key), key)) != key:
            gaps, own_gaps = (np.array([c is None for c in columns[k]]) for k in (twin, key))
            if (gaps | own_gaps).all():
                columns[twin] = np.where(gaps, columns.pop(key), columns[twin])
    return columns


def _check_depth(record: dict[str, Any], origin: FileState, number: int) -> None:
    level: list[Any] = [record]
    for _ in range(origin.options.max_depth):
        inner = (value.values() if type(value) is dict else value for value in level)
        level = [value for values in inner for value in values if type(value) in (dict, list)]
        if not level:
            return
    raise _too_deep(origin, number)


def _flat(record: dict[str, Any], prefix: str, origin: FileState) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        name = prefix + key
        if type(value) is dict:
            yield from _flat(value, name + ".", origin)
        elif type(value) is not list:
            yield name, value
        elif fold(name) in (*LABELS, *LIKELY_LABELS, fold(origin.options.label or "label")):
            yield name, [str(v) if type(v) in (dict, list) else v for v in value]
        elif value and all(v is None or type(v) in (int, float) for v in value):
            yield from ((f"{name}.{k}", v) for k, v in enumerate(value, 1))
        else:
            yield name, [v if type(v) is str else json.dumps(v, default=str) for v in value]
