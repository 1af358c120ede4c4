"""CSV, TSV and other delimited tables."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from .._errors import plural, quoted, warn
from .._kernels.cells import split_cells
from ._chunks import Chunk, FileState, objects
from ._extra_rows import count_subheaders, without_totals
from ._header import find_header, trimmed_length
from ._lines import LineReader
from ._names import fold
from ._records import (
    DELIMITERS,
    WIDE_GAP,
    QuotedEmpty,
    Records,
    find_delimiter,
    has_single_quotes,
    modal_width,
    requoted,
    split_records,
    wide_gaps,
)

_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 1 << 11
BYTES_PER_COLUMN = 2000


def read_delimited(lines: LineReader, known: set[str]) -> Iterator[Chunk]:
    """Detects the delimiter and the header. `known` are folded column names to expect."""
    return without_totals(_read(lines, known))


def _read(lines: LineReader, known: set[str]) -> Iterator[Chunk]:
    file = lines.file
    file.delimiter = delimiter = file.delimiter or _delimiter(lines)
    if file.options.quotes is not False and has_single_quotes(lines.sample(), delimiter):
        lines.rewrite(lambda line: requoted(line, delimiter))
    elif delimiter == " " and wide_gaps(lines.sample()) and '"' not in "".join(lines.sample()):
        lines.rewrite(lambda line: WIDE_GAP.sub('" "', f'"{line.strip()}"') if line.strip() else "")
    blocks = _without_empty(split_records(lines, delimiter), file)
    rows: list[list[str]] = []
    linenos: list[int] = []
    lines.shorten(50)
    for block in blocks:
        rows += block[0]
        linenos += block[1]
        n_sampled = max(50, min(_SAMPLE_ROWS, _SAMPLE_CELLS // modal_width(rows[:100])[0]))
        waiting = lines.interactive and file.pipe_empty and len(linenos) and not lines.has_more()
        if len(rows) >= n_sampled or (len(rows) >= 100 and linenos[-1] > 5 * _SAMPLE_ROWS):
            break
        if waiting and (len(rows[-1]) > 1 or not _expects_columns(file)):
            break
        lines.shorten(n_sampled - len(rows) + 10)
    if not rows:
        return
    width = max(map(len, rows))
    file.check_memory(BYTES_PER_COLUMN * width, f"a table of {width:,} columns")
    position = find_header(rows[:n_sampled], linenos, file, known)
    file.header = position is not None
    header = None
    if position is None:
        width, fraction = modal_width(rows[:_SAMPLE_ROWS])
        if file.delimiter == "\t" and len(rows[0]) == 2:
            width = 2
        names = [str(k + 1) for k in range(width if fraction > 0.1 else 1)]
        file.notes.append("No header: the columns are numbered from 1.")
    else:
        if position:
            file.notes.append(f"The header is on line {linenos[position]}, under a title.")
        header, rows, linenos = rows[position], rows[position + 1 :], linenos[position + 1 :]
        n_skipped = count_subheaders(rows[:n_sampled], linenos, file)
        rows, linenos = rows[n_skipped:], linenos[n_skipped:]
        names = _names(header, rows[:_SAMPLE_ROWS], file)
    n_needed = len(names)
    if header and len(header) == len(names):  # Rows may omit unnamed columns at the end.
        n_needed = max(1, trimmed_length([name.strip() for name in header]))
    # In label TAB text, later tabs belong to the text.
    tabs_in_text = file.delimiter == "\t" and len(names) == 2 and _ends_in_text(rows[:200])
    pending: Records | None = rows, linenos
    while pending is not None:
        rows, linenos = _without_header(pending, header, file)
        if set(map(len, rows)) - {len(names)}:
            for k, row in enumerate(rows):
                if tabs_in_text and len(row) > 2:
                    row = [row[0], "\t".join(row[1:])]
                elif len(row) < n_needed or "".join(row[len(names) :]).strip():
                    raise _wrong_width(len(row), len(names), file, linenos[k])
                rows[k] = (row + [""] * len(names))[: len(names)]
        if rows:
            flat = list(itertools.chain.from_iterable(rows))
            columns = dict(zip(names, objects(flat).reshape(len(rows), -1).T, strict=True))
            yield Chunk(file, np.array(linenos), columns, None, len("".join(flat)) + len(flat))
        yield from _regular_rows(lines, names, header)
        pending = next(blocks, None)


def _regular_rows(lines: LineReader, names: list[str], header: list[str] | None) -> Iterator[Chunk]:
    """The compiled path. It stops before the first record that needs a repair or a message."""
    file, delimiter = lines.file, lines.file.delimiter or " "
    for lineno, block in lines.texts() if len(names) > 1 and delimiter in DELIMITERS else ():
        text = (block + "\n").encode("utf-8", "surrogatepass")
        if len(text) > min(file.options.max_record_size, 1 << 30):
            lines.put_back(lineno, block.split("\n"))
            return
        cells, starts, n_lines, n_bytes = split_cells(text, ord(delimiter), file.quotes, len(names))
        repeats = np.arange(len(starts) if header and len(header) == len(names) else 0)
        for name, column in zip(header or (), cells, strict=False):
            name = name.lstrip(" ")
            as_stored = name.encode("utf-8", "surrogatepass") if column.dtype.kind == "S" else name
            if not len(repeats := repeats[column[repeats] == as_stored]):
                break
        n_rows, n_lines = (repeats[0], int(starts[repeats[0]])) if len(repeats) else (None, n_lines)
        if stopped := len(repeats) or n_bytes < len(text):
            lines.put_back(lineno + n_lines, block.split("\n")[n_lines:])
        columns = {name: column[:n_rows] for name, column in zip(names, cells, strict=True)}
        yield Chunk(file, lineno + starts[:n_rows], columns, None, n_bytes)
        if stopped:
            return


def _expects_columns(file: FileState) -> bool:
    return file.options.like is not None and file.options.like["width"] > 1


def _delimiter(lines: LineReader) -> str:
    file, sample = lines.file, lines.sample()
    if hint := re.fullmatch(r'"?sep=(.)"?', sample[0].rstrip(" ")):  # Excel's first line.
        lineno, block = next(lines)
        lines.put_back(lineno + 1, block[1:])
    if given := file.options.delimiter or (hint and hint[1]):
        return given
    like = file.options.like
    if like and [fold(sample[0].strip('" '))] == [fold(name) for name, _ in like["columns"]]:
        return "\t" if file.format == "tsv" else ","  # One column, whatever its cells hold.
    for n_lines in range(2, 20 if lines.interactive and _expects_columns(file) else 0):
        if find_delimiter(sample, 0.5):
            break
        sample = lines.sample(n_lines)
    default = "\t" if file.format == "tsv" else ","
    if default == "\t" and any("\t" in line for line in sample):
        return default
    trained = like["delimiter"] if like else None
    found = find_delimiter(sample, 0.5 if default == "," else 1.0, trained)
    if found is None and default == "," and not any("," in line for line in sample):
        found = next((char for char in DELIMITERS if char in sample[0]), None)
        found = found or (" " if trained == " " and _expects_columns(file) else None)
    return found or default


def _without_empty(blocks: Iterator[Records], file: FileState) -> Iterator[Records]:
    reported = False
    for rows, linenos in blocks:
        # Testing the first cell is enough for most rows.
        blank = (k for k, row in enumerate(rows) if not (row and row[0].strip()))
        empty = {k for k in blank if not "".join(rows[k]).strip()}
        empty = {k for k in empty if not isinstance(rows[k], QuotedEmpty)}
        # These might be rows of missing values, which would then lack a prediction.
        one_column = empty and max(map(len, rows)) == 1
        last = max(set(range(len(rows))) - empty, default=0) if one_column else 0
        suspect = [k for k in empty if len(rows[k]) > 1 or k < last]
        if suspect and file.options.like is not None and not reported:
            reported = True
            warn(f"{file.name}, line {linenos[min(suspect)]}: rows of empty cells are skipped.")
        if empty:
            linenos = [lineno for k, lineno in enumerate(linenos) if k not in empty]
            rows = [row for k, row in enumerate(rows) if k not in empty]
        yield rows, linenos


def _without_header(block: Records, header: list[str] | None, file: FileState) -> Records:
    """Drops repeats of the header, which concatenated files have."""
    rows, linenos = block
    if header is None or len(header) == 1 or header not in rows:
        return block
    kept = [k for k, row in enumerate(rows) if row != header]
    first = linenos[rows.index(header)]
    warn(f"{file.name}, line {first}: the header comes again, and is skipped.")
    return [rows[k] for k in kept], [linenos[k] for k in kept]


def _names(header: list[str], rows: list[list[str]], file: FileState) -> list[str]:
    names = [name.strip() for name in header]
    if file.delimiter == " " and names[0] == "#" and all(len(row) < len(names) for row in rows):
        del names[0]  # NumPy writes the header as a comment.
    # R leaves the column of row names out of the header.
    wider = all(len(row) == len(names) + 1 and row[0].isdigit() and row[-1] for row in rows)
    if wider and len({row[0] for row in rows}) == len(rows) > 1:
        names.insert(0, "")
    unique: dict[str, None] = {}
    for position, name in enumerate(names):
        name = name or f"Unnamed: {position}"
        if name in unique:
            warn(f"{file.name} has two columns named {quoted(name)}.")
        while name in unique:
            name = f"{name}.{position + 1}"
        unique[name] = None
    return list(unique)


def _ends_in_text(rows: list[list[str]]) -> bool:
    return 2 * sum(len(row) > 1 and " " in row[1].strip() for row in rows) > len(rows)


def _wrong_width(found: int, expected: int, file: FileState, lineno: int) -> Exception:
    cause = "The file may be cut off" if found < expected else "A cell may lack its quotes"
    if lineno == file.options.skip_lines + 1:
        cause = "It may be a title"
    elif found == 1:
        cause = "It may be a note, which must be deleted, or the file may be cut off"
    return file.error(
        f"the row has {plural(found, 'cell')}, not {expected:,}. {cause}; see --delimiter "
        f"(now {quoted(file.delimiter)}), --quotes and --skip-lines.",
        lineno,
    )
