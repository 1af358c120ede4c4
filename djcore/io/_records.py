"""Splits delimited lines into cells, and finds the delimiter."""

import collections
import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from ._lines import LineReader, utf8_size
from ._numbers import is_blank, is_quantity

#: The records of one block, and the line on which each starts.
Records = tuple[list[list[str]], list[int]]

# In a tie the earlier wins: commas are also decimal marks, and common in text.
DELIMITERS = "\t;|,"
WIDE_GAP = re.compile(r"\s{2,}")
_QUOTES_HINT = "If quotes are ordinary characters in this file, pass --no-quotes."


class QuotedEmpty(list[str]):
    """The record `""`, which is how a table of one column writes an empty cell."""


def _reader(lines: Iterable[str], delimiter: str, strict: bool = True) -> Iterator[list[str]]:
    # The module's limit is global, and only ever raised here. Ours is checked on the lines.
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)


def sample_rows(sample: list[str], delimiter: str) -> list[list[str]]:
    """The sample's first records that are not empty, parsed leniently."""
    lines = (line.replace("\r", " ") for line in sample)
    if has_single_quotes(sample, delimiter):
        lines = (requoted(line, delimiter) for line in lines)
    rows = (row for row in _reader(lines, delimiter, strict=False) if "".join(row).strip())
    return list(itertools.islice(rows, 200))


def requoted(line: str, delimiter: str) -> str:
    """The line with double quotes round each cell that has single ones."""

    def doubled(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        return '"' + re.sub(r"['\\](')", r"\1", found[1]).replace('"', '""') + '"'

    mark = re.escape(delimiter)
    cell = rf"(?<![^{mark}]) *+'((?:\\'|''|[^']|'(?! *(?:{mark}|$)))*+)' *(?={mark}|$)"
    # Other cells are passed over, so that a match starts only where a cell does.
    cell += rf'| *+"(?:[^"]|"")*+"|[^{mark}]+'
    return re.sub(cell, doubled, line) if "'" in line and len(line) < 1 << 16 else line


def has_single_quotes(sample: list[str], delimiter: str) -> bool:
    """Whether single quotes enclose a cell in most lines, or else give the lines one width."""
    lines = [line for line in sample[:200] if line.strip()]
    starts = "\n".join(["", *lines]).replace(delimiter, "\n").replace(" ", "")
    # Python's repr gives double quotes to the strings that hold an apostrophe.
    if starts.count("\n'") <= starts.count('\n"'):
        return False
    if not (changed := [line for line in lines if requoted(line, delimiter) != line]):
        return False
    if 2 * len(changed) >= len(lines):
        return True
    rows = _reader(
        (requoted(line, delimiter).replace("\r", " ") for line in lines), delimiter, False
    )
    return len(set(map(len, rows))) == 1 < len({line.count(delimiter) for line in lines})


def modal_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of cells, of two or more, and the fraction of rows that have it."""
    counts = collections.Counter(len(row) for row in rows if len(row) > 1)
    if not counts:
        return 1, 0.0
    width = max(counts, key=lambda width: (counts[width], width))
    return width, counts[width] / len(rows)


def find_delimiter(sample: list[str], min_fraction: float, likely: str | None = None) -> str | None:
    """The delimiter that gives most rows one width, if at least this fraction of them."""
    scores: dict[str, tuple[float, bool]] = {}
    tables: dict[str, list[list[str]]] = {}
    nonblank = [line for line in sample[:200] if line.strip()]
    for delimiter in DELIMITERS:
        if delimiter in "".join(sample):
            rows = sample_rows(sample, delimiter)
            # Skip a title's lines.
            width = modal_width(rows)[0]
            title = next((k for k, row in enumerate(rows[:20]) if len(row) == width), 0)
            tables[delimiter] = rows[title if 2 * title <= len(rows) + 1 else 0 :]
            # Under the header `text,labels`, every row may have a cell like `a|b`.
            scores[delimiter] = modal_width(tables[delimiter])[1], not title
    if "\t" in scores and nonblank:
        with_tabs = sum("\t" in line for line in nonblank) / len(nonblank)
        scores["\t"] = max(scores["\t"][0], with_tabs), True
    may_be_spaced = "\t" not in scores or re.search(r"\d  +[-\d]", nonblank[-1] if nonblank else "")
    if may_be_spaced and (rows := _spaced_rows(nonblank[3 * (len(nonblank) > 10) :])):
        scores[" "], tables[" "] = (1, True), rows
    top = max(scores.values(), default=(-1, False))
    tied = [delimiter for delimiter, score in scores.items() if score == top]
    if len(tied) > 1:
        # A mark that a space always follows is more likely the text's own.
        in_prose = {d: all(d + " " in line for line in nonblank[-20:]) for d in tied}
        tidiness = {d: (_tidiness(tables[d], tied), not in_prose[d]) for d in tied}
        tied.sort(key=tidiness.__getitem__, reverse=True)
        decimal = "," * (not re.search(r"(?<!\d),|,(?!\d)", "\n".join(nonblank[-20:])))
        tied.sort(key=lambda d: (d != likely, not has_single_quotes(sample, d), d == decimal))
    return tied[0] if top[0] >= min_fraction else None


def wide_gaps(lines: list[str]) -> bool:
    """Whether only two spaces or more part the cells, so that `New York` is one."""
    lines = [line.strip() for line in lines[:200] if line.strip()]
    widths = {len(WIDE_GAP.split(line)) if "  " in line else 1 for line in lines}
    return len(widths) == 1 < min(widths) and len({len(line.split()) for line in lines}) > 1


def _spaced_rows(lines: list[str]) -> list[list[str]]:
    """Empty, unless the lines are a table of mostly numbers, or one with aligned columns."""
    split = WIDE_GAP.split if wide_gaps(lines) else str.split
    if modal_width(rows := [split(line.strip()) for line in lines])[1] < 1:
        return []
    # A line such as `1, 2, a` has another delimiter.
    last = rows[len(rows) > 1 :][-10:]
    columns = [
        {cell for cell in column if not is_blank(cell)} for column in zip(*last, strict=True)
    ]
    n_numeric = sum(all(is_quantity(c) and c[-1] != "," for c in column) for column in columns)
    aligned = len(lines) > 2 and 2 * sum("  " in line.strip() for line in lines) > len(lines)
    return rows if n_numeric >= (1 if aligned else max(2, len(columns) / 2)) else []


def _tidiness(rows: list[list[str]], delimiters: list[str]) -> tuple[float, float]:
    """Greater if some column has very few values, as labels do; and then by the fraction of the
    columns that hold numbers or few values. A wrong delimiter merges such columns with others."""
    width = modal_width(rows)[0]
    columns = list(zip(*(row for row in rows[1:50] if len(row) == width), strict=True))
    values = [{cell.strip() for cell in column} for column in columns]
    merged = re.compile("|".join(re.escape(mark.replace(" ", "  ")) for mark in delimiters))
    few = [v for v in values if 2 * len(v) <= len(columns[0]) and not all(map(merged.search, v))]
    n_tidy = sum(
        cells in few or all(is_blank(c) or is_quantity(c) or c.isalpha() for c in cells)
        for cells in values
    )
    return max((1 / len(cells) for cells in few if len(cells) > 1), default=0), n_tidy / width


def split_records(lines: LineReader, delimiter: str) -> Iterator[Records]:
    """Blocks of records. It keeps no line between blocks, so the caller may read `lines` too."""
    file = lines.file
    file.quotes = file.options.quotes
    if file.quotes is None and delimiter != "\t":
        file.quotes = True
    quote_start = re.compile(rf'(^|{re.escape(delimiter)}) *"')
    for lineno, block in lines:
        if delimiter == " ":
            block = [line.strip() for line in block]
        n_plain = len(block)
        if file.quotes is not False:
            found = (k for k, line in enumerate(block) if '"' in line and quote_start.search(line))
            n_plain = next(found, n_plain)
        lines.put_back(lineno + n_plain, block[n_plain:])
        if n_plain:
            rows = [line.split(None if delimiter == " " else delimiter) for line in block[:n_plain]]
            yield rows, list(range(lineno, lineno + n_plain))
        else:
            if file.quotes is None:
                file.quotes = _tabs_have_quotes(lines, lineno)
            if file.quotes:
                yield _QuotedReader(lines, delimiter).block()


def _tabs_have_quotes(lines: LineReader, lineno: int) -> bool:
    """Whether the quotes from here on are a CSV writer's, or just part of the text.

    Tab-separated files come both ways. Only a writer's quotes all close at the end of a cell.
    """
    sample = lines.sample()
    # On a pipe, wait for a quote to close only while the lines that come are no rows.
    while lines.interactive and sum(line.count('"') for line in sample) % 2:
        if len(sample) > 1 and "\t" in sample[-1]:
            break
        if len(longer := lines.sample(sum(map(bool, sample)) + 1)) == len(sample):
            break
        sample = longer
    rows: list[list[str]] = []
    try:
        rows.extend(_reader((re.sub(r'" +(?=\t|$)', '"', line) for line in sample), "\t"))
    except csv.Error as error:
        if "end of data" not in str(error) or (
            len(sample) < 1000 and len("".join(sample)) < 1 << 22
        ):
            return False
    plain = [line.split("\t") for line in sample if line.strip()]
    if not rows:  # The first cell outlasts the sample.
        return modal_width(plain)[1] < 0.99
    cells = [cell.strip() for row in plain for cell in row]
    if any(cell.startswith('"') and '""' in cell[1:-1] for cell in cells):
        return True
    width = modal_width(rows)[0]
    if width == 1 or any(len(row) < width for row in plain):
        return True
    if any("\n" in cell for row in rows for cell in row):
        # Every line looks like a row, yet quotes would join some of them.
        if {row[0] for row in plain} <= {row[0] for row in rows if row}:
            return False
        raise lines.file.error(
            "a quote opens here and closes on a later line. Pass --quotes if they hold one cell, "
            "or --no-quotes if each line is a row.",
            lineno,
        )
    # A writer that quotes without need does so from the first row on, and for a whole column.
    all_quoted = (
        all(cell.lstrip()[:1] in '"' for cell in column) for column in zip(*plain, strict=False)
    )
    in_header = lineno == 1 and all(cell.lstrip()[:1] in '"' for cell in plain[0])
    return (
        any("\t" in cell for row in rows for cell in row)
        or in_header
        or (lineno <= 20 and len(plain) > 1 and any(all_quoted))
    )


class _QuotedReader:
    """Reads one block's records, and as many more lines as the last of them needs."""

    def __init__(self, lines: LineReader, delimiter: str) -> None:
        self._lines, self._delimiter = lines, delimiter
        self._lineno, self._buffer = next(lines)
        self._start = self._n_read = 0
        #: The current record's size with its line ends, counted up to line `_n_sized`.
        self._n_bytes = self._n_sized = 0

    def _feed(self) -> Iterator[str]:
        while True:
            for line in self._buffer[self._n_read :]:
                self._n_read += 1
                yield line
            self._check_size()
            if (block := next(self._lines, None)) is None:
                return
            self._buffer += block[1]

    def _check_size(self) -> None:
        added, self._n_sized = (self._buffer[self._n_sized : self._n_read], self._n_read)
        self._n_bytes += sum(map(utf8_size, added)) + len(added)
        advice = "A quote may have been left open; if not, "
        self._lines.file.check_record(self._n_bytes - 1, self._lineno + self._start, advice)

    def block(self) -> Records:
        rows, linenos, end, feed = [], [], len(self._buffer), self._feed()
        reader = _reader(feed, self._delimiter)
        while self._n_read < end:
            self._start, self._n_sized, self._n_bytes = self._n_read, self._n_read, 0
            try:
                rows.append(next(reader))
            except csv.Error:
                rows.append(self._repair(feed))
            if self._n_read - self._start > 1:
                self._check_size()
            elif self._buffer[self._start] == '""':
                rows[-1] = QuotedEmpty([""])
            linenos.append(self._lineno + self._start)
        self._lines.put_back(self._lineno + self._n_read, self._buffer[self._n_read :])
        return rows, linenos

    def _repair(self, feed: Iterator[str]) -> list[str]:
        """A record with spaces after a closing quote, or with a cell like `"Yes" she said`."""
        text = "\n".join(self._buffer[self._start : self._n_read])
        delimiter = re.escape(self._delimiter)
        inside = re.compile(r' *"([^"]*+(?:""[^"]*+)*)')
        closing, unquoted = re.compile(rf'" *(?={delimiter}|\Z)'), re.compile(rf"[^{delimiter}]*")
        cells, position = [], 0
        while position <= len(text):
            opened = inside.match(text, position)
            if opened and opened.end() == len(text):
                more = [text]
                with contextlib.suppress(StopIteration):
                    while len(more) == 1 or '"' not in more[-1].replace('""', ""):
                        more.append(next(feed))
                    text = "\n".join(more)
                    continue
                cause = f"a quote is never closed, so the file may be cut off. {_QUOTES_HINT}"
                raise self._lines.file.error(cause, self._lineno + self._start)
            if opened and (end := closing.match(text, opened.end())):
                cells.append(opened[1].replace('""', '"'))
            else:
                end = unquoted.match(text, position)
                assert end is not None
                if opened and ("\n" in opened[0] or end.end() <= opened.end()):
                    cause = f"a quoted cell goes on after its closing quote. {_QUOTES_HINT}"
                    raise self._lines.file.error(cause, self._lineno + self._start)
                cells.append(end[0])
            position = end.end() + 1
        return cells
