"""CSV, TSV and their kin."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

import numpy as np

from .._errors import counted, quoted, warn
from .._kernels import Array
from ._chunks import Chunk, FileState
from ._grid import grid
from ._header import find_header
from ._lines import Lines
from ._records import DELIMITERS, Gap, Records, find_delimiter, records, usual_width

_SAMPLE_ROWS = 1000
_BYTES_A_COLUMN = 2000


def read_delimited(lines: Lines, known: set[str]) -> Iterator[Chunk]:
    origin = lines.origin
    origin.delimiter = _delimiter(lines)
    blocks = _without_empty(records(lines, origin.delimiter), origin)
    rows: list[list[str]] = []
    numbers: list[int] = []
    for block in blocks:
        rows += block[0]
        numbers += block[1]
        waiting = lines.hurried and origin.idle and len(numbers) and not lines.has_more()
        if len(rows) >= _SAMPLE_ROWS or len(rows) * usual_width(rows)[0] > 1 << 18:
            break
        if waiting and (len(rows[-1]) > 1 or not _expects_columns(origin)):
            break
    if not rows:
        return
    width = max(map(len, rows))
    origin.check_memory(_BYTES_A_COLUMN * width, f"a table of {width:,} columns")
    n_sampled = max(25, min(_SAMPLE_ROWS, (1 << 17) // len(rows[-1])))
    position = find_header(rows[:n_sampled], numbers, origin, known)
    origin.header = position is not None
    header = None
    if position is None:
        width, share = usual_width(rows[:_SAMPLE_ROWS])
        if origin.delimiter == "\t" and len(rows[0]) == 2:
            width = 2
        names = [str(k + 1) for k in range(width if share > 0.1 else 1)]
        origin.notes.append("No header: the columns are numbered from 1.")
    else:
        if position:
            origin.notes.append(f"The header is on line {numbers[position]}, under a title.")
        header, rows, numbers = rows[position], rows[position + 1 :], numbers[position + 1 :]
        names = _names(header, rows[:_SAMPLE_ROWS], origin)
    n_needed = len(names)
    while (
        header and n_needed > 1 and len(header) == len(names) and not header[n_needed - 1].strip()
    ):
        n_needed -= 1
    # In label TAB text, later tabs belong to the text.
    open_ended = origin.delimiter == "\t" and len(names) == 2 and _ends_in_text(rows[:200])
    held: Records | None = rows, numbers
    while held is not None:
        rows, numbers = _without_header(held, header, origin)
        if set(map(len, rows)) - {len(names)}:
            for k, row in enumerate(rows):
                if open_ended and len(row) > 2:
                    row = [row[0], "\t".join(row[1:])]
                elif len(row) < n_needed or "".join(row[len(names) :]).strip():
                    raise _wrong_width(len(row), len(names), origin, numbers[k])
                rows[k] = (row + [""] * len(names))[: len(names)]
        if rows:
            cells, n_bytes = _by_column(rows)
            columns = dict(zip(names, cells, strict=True))
            yield Chunk(origin, np.array(numbers), columns, n_bytes=n_bytes)
        for ahead in lines:
            if (chunk := grid(*ahead, names, header, origin)) is None:
                lines.put_back(*ahead)
                break
            yield chunk
        held = next(blocks, None)


def _by_column(rows: list[list[str]]) -> tuple[Array, int]:
    """Where cells repeat they share one object, which keeps every later pass in the cache."""
    flat = list(itertools.chain.from_iterable(rows))
    start, n_bytes = flat[:5000], len("".join(flat)) + len(flat)
    repeats = 4 * len(set(start)) < 3 * len(start)
    shared = map(dict[str, str]().setdefault, flat, flat) if repeats else flat
    return np.fromiter(shared, object, len(flat)).reshape(len(rows), -1).T.copy(), n_bytes


def _expects_columns(origin: FileState) -> bool:
    return origin.options.like is not None and origin.options.like["width"] > 1


def _delimiter(lines: Lines) -> str:
    origin, sample = lines.origin, lines.sample()
    if hint := re.fullmatch(r'"?sep=(.)"?', sample[0].rstrip(" ")):  # Excel's way to say it.
        number, block = next(lines)
        lines.put_back(number + 1, block[1:])
    if given := origin.options.delimiter or (hint and hint[1]):
        return given
    for n_lines in range(2, 20 if lines.hurried and _expects_columns(origin) else 0):
        if find_delimiter(sample, 0.5):
            break
        sample = lines.sample(n_lines)
    usual = "\t" if origin.format == "tsv" else ","
    if usual == "\t" and any("\t" in line for line in sample):
        return usual
    found = find_delimiter(sample, 0.5 if usual == "," else 1.0)
    if found is None and not any(usual in line for line in sample):
        found = next((mark for mark in DELIMITERS if usual == "," and mark in sample[0]), None)
    return found or usual


def _without_empty(blocks: Iterator[Records], origin: FileState) -> Iterator[Records]:
    reported = False
    for rows, numbers in blocks:
        empty = {
            k
            for k, row in enumerate(rows)
            if not (row and (row[0].strip() or "".join(row).strip()))
        }
        empty = {k for k in empty if not isinstance(rows[k], Gap)}
        # These might be rows of gaps, which would then lack a prediction.
        narrow = empty and max(map(len, rows)) == 1
        last = max(set(range(len(rows))) - empty, default=0) if narrow else 0
        doubtful = [k for k in empty if len(rows[k]) > 1 or k < last]
        if doubtful and origin.options.like is not None and not reported:
            reported = True
            warn(f"{origin.name}, line {numbers[min(doubtful)]}: rows of empty cells are skipped.")
        if empty:
            numbers = [number for k, number in enumerate(numbers) if k not in empty]
            rows = [row for k, row in enumerate(rows) if k not in empty]
        yield rows, numbers


def _without_header(block: Records, header: list[str] | None, origin: FileState) -> Records:
    """Files that were joined end to end repeat it."""
    rows, numbers = block
    if header is None or len(header) == 1:
        return block
    repeats = (header, ["\ufeff" + header[0], *header[1:]])
    if not any(repeat in rows for repeat in repeats):
        return block
    kept = [k for k, row in enumerate(rows) if row not in repeats]
    first = next(n for n, row in zip(numbers, rows, strict=True) if row in repeats)
    warn(f"{origin.name}, line {first}: the header comes again, and is skipped.")
    return [rows[k] for k in kept], [numbers[k] for k in kept]


def _names(header: list[str], rows: list[list[str]], origin: FileState) -> list[str]:
    names = [name.strip() for name in header]
    # R leaves the column of row names out of the header.
    wider = all(len(row) == len(names) + 1 and row[0].isdigit() and row[-1] for row in rows)
    if wider and len({row[0] for row in rows}) == len(rows) > 1:
        names.insert(0, "")
    unique: dict[str, None] = {}
    for position, name in enumerate(names):
        name = name or f"Unnamed: {position}"
        if name in unique:
            warn(f"{origin.name} has two columns named {quoted(name)}.")
        while name in unique:
            name = f"{name}.{position + 1}"
        unique[name] = None
    return list(unique)


def _ends_in_text(rows: list[list[str]]) -> bool:
    return 2 * sum(len(row) > 1 and " " in row[1].strip() for row in rows) > len(rows)


def _wrong_width(found: int, expected: int, origin: FileState, number: int) -> Exception:
    cause = "The file may be cut off" if found < expected else "A cell may lack its quotes"
    if number == origin.options.skip_lines + 1:
        cause = "It may be a title"
    return origin.error(
        f"the row has {counted(found, 'cell')}, not {expected:,}. {cause}; see --delimiter "
        f"(now {quoted(origin.delimiter)}), --quotes and --skip-lines.",
        number,
    )
