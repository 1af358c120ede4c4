"""Opens each input, decides its format, and calls that format's reader."""

import contextlib
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from .._errors import quoted
from ..text import TEXT_COLUMN_NAMES
from ._arff import read_arff
from ._arrays import read_matrix_market, read_npy, read_npz, report_damage
from ._chunks import Chunk, FileState
from ._delimited import read_delimited
from ._documents import (
    FASTTEXT_LABEL,
    read_fasta,
    read_fasttext,
    read_folder,
    read_label_text,
    read_lines,
    unquoted_fasttext,
    visible_files,
)
from ._excel import WORKBOOK_MEMBERS, read_excel
from ._json import read_json
from ._lines import LineReader
from ._names import LABELS, SEQUENCES, fold
from ._options import Options
from ._parquet import read_parquet
from ._records import DELIMITERS, find_delimiter, modal_width, sample_rows
from ._streams import ByteStream
from ._svmlight import looks_like_svmlight, read_svmlight

_BY_MAGIC = {
    rb"PK(\x03\x04|\x05\x06)": "zip",
    rb"\x93NUMPY": "npy",
    # A table's first column could be named PAR1.
    rb"PAR1[\0-\x08\x10-\x1f]": "parquet",
    rb"\xd0\xcf\x11\xe0": "excel",
}
_BY_SUFFIX = {
    **{n: n for n in ("csv", "tsv", "jsonl", "mtx", "fasta", "svmlight", "fasttext", "arff")},
    **{"tab": "tsv", "ndjson": "jsonl", "json": "jsonl", "svm": "svmlight", "libsvm": "svmlight"},
    **dict.fromkeys(("fa", "fna", "faa", "fas"), "fasta"),
}
_UNSUPPORTED = {
    rb"\x80[\x02-\x05]": "a pickle, which is never loaded, since that could run code",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard. Unpack it first",
    rb"(?s:.{257})ustar[\0 ]": "a tar archive. Unpack it first",
    rb"%PDF-|\x89PNG|\xff\xd8\xff|\x89HDF|SQLite format|ARROW1": "in no format that djcore reads",
}
# A label, perhaps a weight and a tag, and then a namespace or a feature with a value.
_VOWPAL_WABBIT = re.compile(
    r"[-+.,:\d]++(?: [.:\d]++(?= |\|))*+(?:(?: '\S++)? [^\s|]*+\|([A-Za-z]\w*)[ :].*"
    r"| '[^\s|]*+\|.*| ?[^\s|]*+ ?\|(?:.* )?"
    r"(?:[^\s:]*[A-Za-z_][^\s:]*|\d++:[-.\d]++ \d++):-?[.\d]+\s*)"
    r"|(?:\w++ )?\|[A-Za-z]\w*+ [^|]*+\|[A-Za-z]\w*+ [^|]*:-?[.\d]++\s*"
)
_JSON_START = r"""\s*((\[\s*)?\{\s*("[^"]*"\s*:|\}\s*(\{|,|$))|\[\s*\[\s*["\d-].*,|[\[{]\s*$)"""
_PART_NAME = re.compile(r"((.*/)?part-\d+\b|.*=.*/).*\.(csv|tsv|jsonl?)\b.*|.*\.parquet")
_SPLIT_NAME = re.compile(r"(?:^|/)(train|test|validation|valid|val|dev)(?:[-./]|_\d)")


def file_state_of(source: Any, options: Options) -> FileState:
    """The initial state for a path, "-" or a binary file."""
    if hasattr(source, "read"):
        name = getattr(source, "name", None)
        return FileState(name if isinstance(name, str) else "the input", options)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"Expected a path or a binary file, not {type(source).__name__}.")
    return FileState("standard input" if source == "-" else os.fspath(source), options)


@contextlib.contextmanager
def _report_os_errors(file: FileState) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f" ({error.filename})" if error.filename not in (None, file.name) else ""
        raise file.error(f"{error.strerror or error}{where}.") from error


@contextlib.contextmanager
def open_stream(source: Any, file: FileState) -> Iterator[ByteStream]:
    """Opens a source. An OSError within the block becomes a DataError."""
    with _report_os_errors(file), contextlib.ExitStack() as stack:
        if not hasattr(source, "read"):
            source = sys.stdin if source == "-" else stack.enter_context(open(source, "rb"))
        yield ByteStream(getattr(source, "buffer", source), file)


def read_chunks(source: Any, file: FileState, known: set[str]) -> Iterator[Chunk]:
    """The input's rows, of which there must be some. `known` are the column names to expect."""
    n_rows = 0
    for chunk in _read(source, file, known):
        n_rows += len(chunk)
        if len(chunk):
            yield chunk
    if not n_rows:
        raise file.error("it has no rows of data.")


def _read(source: Any, file: FileState, known: set[str]) -> Iterator[Chunk]:
    if not hasattr(source, "read") and source != "-" and os.path.isdir(source):
        with _report_os_errors(file):
            parts = _table_parts(Path(source), file)
            yield from _read_parts(parts, file, known) if parts else read_folder(Path(source), file)
        return
    with open_stream(source, file) as stream:
        if not stream.head:
            raise file.error("the file is empty.")
        file.format = file.options.format or _binary_format(stream)
        if file.format == "zip":
            with stream.as_seekable() as handle:
                with report_damage(file), zipfile.ZipFile(handle) as archive:
                    is_workbook = not set(archive.namelist()).isdisjoint(WORKBOOK_MEMBERS)
                file.format = "excel" if is_workbook else "npz"
                handle.seek(0)
                yield from _read_stream(ByteStream(handle, file), known)
        else:
            yield from _read_stream(stream, known)


def _read_stream(stream: ByteStream, known: set[str]) -> Iterator[Chunk]:
    file, readers = stream.file, {"parquet": read_parquet, "npz": read_npz, "npy": read_npy}
    if file.format in readers:
        return readers[file.format](stream)
    if file.format == "excel":
        return read_excel(stream, known)
    return _read_text(LineReader(stream, file.options.skip_lines), known)


def _table_parts(folder: Path, file: FileState) -> dict[Path, str]:
    """The files and their relative names, if the folder is one table, as Spark writes it."""
    parts: dict[Path, str] = {}
    for path in visible_files(folder):
        name = path.relative_to(folder).as_posix()
        if name.startswith("_delta_log/"):
            raise file.error(
                "this is a Delta table, whose files include old rows. Export it first."
            )
        if not re.search(r"(^|/)_[^=/]*(/|$)|^(README.md|\w*(info|state)s?.json)$", name):
            with path.open("rb") as handle:
                is_parquet = handle.read(4) == b"PAR1"
            if not (is_parquet or _PART_NAME.fullmatch(name)):
                if parts:
                    raise file.error(f"it holds the parts of a table, but also {quoted(name)}.")
                return {}
            parts[path] = name
    return parts


def _read_parts(parts: dict[Path, str], file: FileState, known: set[str]) -> Iterator[Chunk]:
    """A folder named `key=value` gives a column, and a name such as `train-0` the split."""
    for path, name in parts.items():
        keys = {unquote(k): unquote(v) for k, v in re.findall(r"([^=/]*)=([^/]*)/", name)}
        if split := _SPLIT_NAME.search(name):
            keys.setdefault("split", split[1])
        # Spark writes empty parts.
        part = FileState(str(path), file.options)
        for chunk in _read(path, part, known) if path.stat().st_size else ():
            for key, value in keys.items():
                cell = None if value == "__HIVE_DEFAULT_PARTITION__" else value
                chunk.columns.setdefault(key, np.full(len(chunk), cell, object))
            yield chunk


def _read_text(lines: LineReader, known: set[str]) -> Iterator[Chunk]:
    file, sample = lines.file, lines.sample()
    nonblank = [line for line in sample if line.strip()]
    if not sample or (not nonblank and len(sample) < 1000 and file.format != "lines"):
        raise file.error("the file is empty.")
    start = "".join(line[:1000] for line in nonblank[:20])
    if not file.format and len(re.findall("[\0-\x08]", start)) > max(2, len(start) / 10):
        raise file.error("this is no text, nor any known format. See --format and --encoding.")
    file.format = file.format or _text_format(sample, nonblank or [""], file, known)
    if file.format in ("csv", "tsv"):
        return read_delimited(lines, known)
    readers = {
        "mtx": read_matrix_market,
        "jsonl": read_json,
        "fasttext": read_fasttext,
        "arff": read_arff,
        "label-text": read_label_text,
        "lines": read_lines,
        "fasta": read_fasta,
        "svmlight": read_svmlight,
    }
    return readers[file.format](lines)


def _suffix(file: FileState) -> str:
    return os.path.splitext(re.sub(r"\.(gz|bz2|xz)$", "", file.name.lower()))[1][1:]


def _binary_format(stream: ByteStream) -> str:
    for magic, name in _BY_MAGIC.items():
        if re.match(magic, stream.head):
            return name
    for magic, what in _UNSUPPORTED.items():
        if re.match(magic, stream.head):
            raise stream.file.error(f"this is {what}.")
    suffix = _suffix(stream.file)
    return suffix if suffix in ("parquet", "npz", "npy") else ""


def _is_json(nonblank: list[str]) -> bool:
    start = "".join(line[:200] for line in nonblank[:3])
    return bool(re.match(_JSON_START, start))


def _text_format(sample: list[str], nonblank: list[str], file: FileState, known: set[str]) -> str:
    options, first = file.options, nonblank[0].lstrip()
    kind = options.like["kind"] if options.like else None
    named = _BY_SUFFIX.get(_suffix(file))
    if first.lower().startswith("%%matrixmarket"):
        return "mtx"
    if _is_json(nonblank):
        return "jsonl"
    code = (line.lstrip() for line in nonblank if not line.lstrip().startswith("%"))
    if re.match(r"(?i)@relation\s", next(code, "")) and any("@attr" in s.lower() for s in sample):
        return "arff"
    if named not in (None, "csv", "tsv"):
        return str(named)
    if options.delimiter:
        return named or "csv"
    examples = [_VOWPAL_WABBIT.fullmatch(line[:2000]) for line in nonblank[:20]]
    namespaces = {found[1] if found else "|" for found in examples}
    if _suffix(file) == "vw" or ("|" not in namespaces and len(examples) > 2 * len(namespaces)):
        raise file.error(
            "this is Vowpal Wabbit's format, which djcore does not read. Save it as CSV or "
            "svmlight; or, if bars part its cells, pass --delimiter '|'."
        )
    if (bare := unquoted_fasttext(first)).startswith("__label__"):
        # In `__label__a,text`, a CSV file's first cell only happens to start so.
        is_cell = named == "csv" and re.match(r"\S*,(?! [^\W\d]+ )", bare)
        if not is_cell or any(line.count("__label__") > 1 for line in nonblank):
            return "fasttext"
    if named:
        return named
    if any(FASTTEXT_LABEL.search(line) for line in nonblank if "__label__" in line):
        return "fasttext"
    letters = [line for line in nonblank[:20] if not line.lstrip().startswith((">", ";"))]
    residues = not letters or re.fullmatch(r"[A-Za-z*.\-\s]+", letters[0])
    if first.startswith((">", ";")) and residues and kind in (None, "sequences"):
        return "fasta"
    words = set(options.like.get("first_words", ()) if options.like else ())
    if words and 2 * sum(line.split()[0] in words for line in nonblank if line) > len(nonblank):
        return "label-text"
    if kind not in ("text", "sequences") and looks_like_svmlight(sample):
        return "svmlight"
    if kind in ("text", "sequences"):
        return _table_or_lines(sample, nonblank, file, known)
    delimiter = find_delimiter(sample, 0.8)
    if kind == "matrix" and delimiter is None and len(first.partition("#")[0].split()) <= 1:
        return "svmlight"  # A comment, or a row of zeros.
    if delimiter == "\t":
        return "tsv"
    columns_named = options.header or options.label or options.text or options.id
    return (
        "csv" if delimiter or kind or columns_named or fold(first) in TEXT_COLUMN_NAMES else "lines"
    )


def _table_or_lines(
    sample: list[str], nonblank: list[str], file: FileState, known: set[str]
) -> str:
    """For a model of text. Prose has commas too, so a table must show more than those."""
    options, names = file.options, known | {*TEXT_COLUMN_NAMES, *SEQUENCES, *LABELS[:-1]}
    assert options.like is not None
    for delimiter in DELIMITERS:
        rows = sample_rows(sample, delimiter)
        width, fraction = modal_width(rows)
        first_rows = (row for row in rows[:20] if len(row) == width and fraction >= 0.5)
        n_named = [
            sum(fold(cell) in names for cell in row) * all(len(cell.split()) <= 3 for cell in row)
            for row in first_rows
        ]
        # One name is enough only at the very top, and "Nice, review" is a sentence.
        if any(n > (k > 0 or delimiter + " " in nonblank[0]) for k, n in enumerate(n_named)):
            return "tsv" if delimiter == "\t" else "csv"
    if all(re.match(r"[^\t]{0,60}\t", line) for line in nonblank) or (
        all("\t" in line for line in nonblank) and options.like["delimiter"] == "\t"
    ):
        return "tsv"
    if options.header or options.label or options.text or options.id:
        return "csv"
    if not options.like["header"] and (separator := options.like["delimiter"]):
        rows = sample_rows(sample, separator)
        if modal_width(rows) == (len(options.like["names"]), 1) and all(
            min(len(cell.split()) for cell in row) <= 1 for row in rows
        ):
            raise file.error(
                "this may be a table without a header, or one document a line. "
                "Pass --format csv or --format lines."
            )
    first, column = nonblank[0].strip('" '), options.like["columns"][0][0]
    if options.like["header"] and first == column:
        return "csv"
    # Under another name, the rest must be one column too.
    titles = {*TEXT_COLUMN_NAMES, *SEQUENCES, *([fold(column)] if options.like["header"] else [])}
    named = fold(first) in titles and options.header is None and nonblank[0] not in nonblank[1:]
    return "csv" if named and modal_width(sample_rows(sample, ","))[0] == 1 else "lines"
