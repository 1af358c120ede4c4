"""Opens each input, decides its format, and calls that format's reader."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..text import TEXTS
from ._chunks import Chunk, FileState
from ._delimited import read_delimited
from ._documents import FASTTEXT_LABEL, read_fasta, read_fasttext, read_folder, read_lines
from ._json import read_json
from ._lines import Lines
from ._names import LABELS, SEQUENCES, fold
from ._options import Options
from ._records import DELIMITERS, find_delimiter, leniently, usual_width
from ._streams import Stream
from ._svmlight import looks_like_svmlight, read_svmlight

_BY_MAGIC = {b"PK\x03\x04": "npz", b"PK\x05\x06": "npz", b"\x93NUMPY": "npy"}
_BY_SUFFIX = {
    **{name: name for name in ("csv", "tsv", "jsonl", "mtx", "fasta", "svmlight", "fasttext")},
    **{"tab": "tsv", "ndjson": "jsonl", "json": "jsonl", "svm": "svmlight", "libsvm": "svmlight"},
    **dict.fromkeys(("fa", "fna", "faa", "fas"), "fasta"),
}
_FOREIGN = {
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded, since that could run code",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard. Unpack it first",
    rb"\xd0\xcf\x11\xe0": "an Excel or Word file. Save it as CSV",
    rb"(?s:.{257})ustar[\0 ]": "a tar archive. Unpack it first",
    rb"%PDF-|\x89PNG|\xff\xd8\xff|\x89HDF|SQLite format|ARROW1": "in no format that djcore reads",
}


def origin_of(source: Any, options: Options) -> FileState:
    if hasattr(source, "read"):
        name = getattr(source, "name", None)
        return FileState(name if isinstance(name, str) else "the input", options)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"Expected a path or a binary file, not {type(source).__name__}.")
    return FileState("standard input" if source == "-" else os.fspath(source), options)


@contextlib.contextmanager
def _reported(origin: FileState) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename not in (None, origin.name) else ""
        raise origin.error(f"{error.strerror or error}{where}.") from error


@contextlib.contextmanager
def opened(source: Any, origin: FileState) -> Iterator[Stream]:
    with _reported(origin), contextlib.ExitStack() as stack:
        if not hasattr(source, "read"):
            source = sys.stdin if source == "-" else stack.enter_context(open(source, "rb"))
        yield Stream(getattr(source, "buffer", source), origin)


def read_chunks(source: Any, origin: FileState, known: set[str]) -> Iterator[Chunk]:
    """The input's rows, of which there must be some. `known` are the column names to expect."""
    n_rows = 0
    for chunk in _read(source, origin, known):
        n_rows += len(chunk)
        if len(chunk):
            yield chunk
    if not n_rows:
        raise origin.error("it has no rows of data.")


def _read(source: Any, origin: FileState, known: set[str]) -> Iterator[Chunk]:
    if not hasattr(source, "read") and source != "-" and os.path.isdir(source):
        with _reported(origin):
            yield from read_folder(Path(source), origin)
        return
    with opened(source, origin) as stream:
        if not stream.head:
            raise origin.error("the file is empty.")
        origin.format = origin.options.format or _binary_format(stream)
        if origin.format == "parquet":
            from ._parquet import read_parquet

            yield from read_parquet(stream)
        elif origin.format in ("npz", "npy"):
            from ._arrays import read_npy, read_npz

            yield from (read_npz if origin.format == "npz" else read_npy)(stream)
        else:
            yield from _read_text(Lines(stream, origin.options.skip_lines), known)


def _read_text(lines: Lines, known: set[str]) -> Iterator[Chunk]:
    origin, sample = lines.origin, lines.sample()
    filled = [line for line in sample if line.strip()]
    if not sample or (not filled and len(sample) < 1000 and origin.format != "lines"):
        raise origin.error("the file is empty.")
    start = "".join(line[:1000] for line in filled[:20])
    if not origin.format and len(re.findall("[\0-\x08]", start)) > max(2, len(start) / 10):
        raise origin.error("this is no text, nor any known format. See --format and --encoding.")
    origin.format = origin.format or _text_format(sample, filled or [""], origin, known)
    if origin.format in ("csv", "tsv"):
        return read_delimited(lines, known)
    if origin.format == "mtx":
        from ._arrays import read_matrix_market

        return read_matrix_market(lines)
    readers = {
        "jsonl": read_json,
        "fasttext": read_fasttext,
        "lines": read_lines,
        "fasta": read_fasta,
        "svmlight": read_svmlight,
    }
    return readers[origin.format](lines)


def _suffix(origin: FileState) -> str:
    return os.path.splitext(re.sub(r"\.(gz|bz2|xz)$", "", origin.name.lower()))[1][1:]


def _binary_format(stream: Stream) -> str:
    for magic, name in _BY_MAGIC.items():
        if stream.head.startswith(magic):
            return name
    # A table's first column could be named PAR1.
    if re.match(rb"PAR1[\0-\x08\x10-\x1f]", stream.head):
        return "parquet"
    for magic, what in _FOREIGN.items():
        if re.match(magic, stream.head):
            raise stream.origin.error(f"this is {what}.")
    suffix = _suffix(stream.origin)
    return suffix if suffix in ("parquet", "npz", "npy") else ""


def _is_json(filled: list[str]) -> bool:
    start = "".join(line[:200] for line in filled[:3])
    return bool(re.match(r'\s*(\[\s*)?\{\s*("[^"]*"\s*:|\}\s*(\{|,|$))|\s*[\[{]\s*$', start))


def _text_format(sample: list[str], filled: list[str], origin: FileState, known: set[str]) -> str:
    options, first = origin.options, filled[0].lstrip()
    kind = options.like["kind"] if options.like else None
    named = _BY_SUFFIX.get(_suffix(origin))
    if first.lower().startswith("%%matrixmarket"):
        return "mtx"
    if _is_json(filled):
        return "jsonl"
    if named not in (None, "csv", "tsv"):
        return str(named)
    if options.delimiter:
        return named or "csv"
    if first.startswith("__label__") and (named != "csv" or "," not in first.split()[0]):
        return "fasttext"
    if named:
        return named
    if any(FASTTEXT_LABEL.search(line) for line in filled if "__label__" in line):
        return "fasttext"
    letters = [line for line in filled[:20] if not line.lstrip().startswith((">", ";"))]
    residues = not letters or re.fullmatch(r"[A-Za-z*.\-\s]+", letters[0])
    if first.startswith((">", ";")) and residues and kind in (None, "sequences"):
        return "fasta"
    if kind not in ("text", "sequences") and looks_like_svmlight(sample):
        return "svmlight"
    if kind in ("text", "sequences"):
        return _table_or_lines(sample, filled, origin, known)
    delimiter = find_delimiter(sample, 0.8)
    if kind == "matrix" and delimiter is None and len(first.partition("#")[0].split()) <= 1:
        return "svmlight"  # A comment, or a row of zeros.
    if delimiter == "\t":
        return "tsv"
    columns_named = options.header or options.label or options.text or options.id
    return "csv" if delimiter or kind or columns_named or fold(first) in TEXTS else "lines"


def _table_or_lines(
    sample: list[str], filled: list[str], origin: FileState, known: set[str]
) -> str:
    """For a model of text. Prose has commas too, so a table must show more than those."""
    options, names = origin.options, known | {*TEXTS, *SEQUENCES, *LABELS[:-1]}
    assert options.like is not None
    for delimiter in DELIMITERS:
        rows = leniently(sample, delimiter)
        width, share = usual_width(rows)
        tops = (row for row in rows[:20] if len(row) == width and share >= 0.5)
        n_named = [
            sum(fold(cell) in names for cell in row) * all(len(cell.split()) <= 3 for cell in row)
            for row in tops
        ]
        # One name is enough only at the very top, and "Nice, review" is a sentence.
        if any(n > (k > 0 or delimiter + " " in filled[0]) for k, n in enumerate(n_named)):
            return "tsv" if delimiter == "\t" else "csv"
    if all(re.match(r"[^\t]{0,60}\t", line) for line in filled) or (
        all("\t" in line for line in filled) and options.like["delimiter"] == "\t"
    ):
        return "tsv"
    if options.header or options.label or options.text or options.id:
        return "csv"
    if not options.like["header"] and (mark := options.like["delimiter"]):
        rows = leniently(sample, mark)
        if usual_width(rows) == (len(options.like["names"]), 1) and all(
            min(len(cell.split()) for cell in row) <= 1 for row in rows
        ):
            raise origin.error(
                "this may be a table without a header, or one document a line. "
                "Pass --format csv or --format lines."
            )
    top, own = filled[0].strip('" '), options.like["columns"][0][0]
    if options.like["header"] and top == own:
        return "csv"
    # Under another name, the rest must be one column too.
    usual = {*TEXTS, *SEQUENCES, *([fold(own)] if options.like["header"] else [])}
    named = fold(top) in usual and options.header is None and filled[0] not in filled[1:]
    return "csv" if named and usual_width(leniently(sample, ","))[0] == 1 else "lines"
