"""The two ways to read: all at once, or in batches."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from .._kernels import Array
from .._lazy import pd, sparse
from ._chunks import BLOCK
from ._converting import ConvertedChunk, Converter
from ._data import Data, Schema
from ._infer_schema import infer_schema
from ._inputs import all_chunks, as_list
from ._options import Options

_BATCH_BYTES = 32 * BLOCK


def read(paths: Any, **options: Any) -> Data:
    """Read one file or several as one set of rows.

    Each keyword is also a flag of the command line, and messages name it in that form. None means
    the default. docs/files.md has the rules by which the defaults are chosen.

    Parameters
    ----------
    paths : path, "-" for standard input, binary file, or a list of those
        A folder holds a folder of documents for each class.
    like : dict
        The `schema` of the training data, to read these files the same way.
    format : str
        "csv", "tsv", "jsonl", "parquet", "fasttext", "lines", "svmlight", "mtx", "npz", "npy" or
        "fasta".
    label, id : a column's name, or its position from 1
        ``label=False`` reads no labels.
    text, categories, ignore : a column or a list of them
        Columns to take as free text, to take as categories, and to leave out.
    labels : path or binary file
        The labels, one a line or as .npy.
    split : str
        Keep the rows with this value in the column `split`, or take this part of an .npz file.
    encoding, delimiter : str
    decimal : "." or ","
    header, quotes : bool
        Whether the columns are named, and whether quotes enclose cells.
    skip_lines : int
    index_base : 0 or 1
        The first column's index in svmlight.
    max_record_size : bytes, or a size such as "1G", default=64 MiB
    max_depth : int, default=64
    max_classes : int, default=100_000
    max_expansion : int, default=200
        How many times its size a file may unpack to, past 1 GiB.
    max_memory : bytes, or a size such as "64G", default=the machine's
        Its flag is `--memory`.
    temp_dir : path, default=the system's

    Raises
    ------
    DataError
        If a file is bad, ambiguous or over a limit.
    """
    reading = _Reading(paths, options)
    return reading.joined(list(reading.pieces(streaming=False)))


def read_batches(paths: Any, *, batch_size: int = 10_000, **options: Any) -> Iterator[Data]:
    """The rows that `read` gives, with the same schema, at most `batch_size` at a time.

    A batch is shorter if its rows are large, or if a pipe has nothing more for now. Without
    `like`, the first batch waits for the rows from which the schema is learnt.
    """
    if not isinstance(batch_size, Integral) or batch_size < 1:
        raise ValueError(f"--batch-size must be a whole number, 1 or more; got {batch_size!r}.")
    return sized_batches(paths, options, batch_size, _BATCH_BYTES)


def sized_batches(paths: Any, options: dict[str, Any], n_rows: int, n_bytes: int) -> Iterator[Data]:
    """A batch ends at this many rows, or once it has about this many of the file's bytes."""
    return _batches(_Reading(paths, options), n_rows, n_bytes)


def _batches(reading: _Reading, batch_size: int, batch_bytes: int) -> Iterator[Data]:
    held: list[ConvertedChunk] = []
    n_rows = n_bytes = 0
    for piece in reading.pieces(streaming=True):
        start = 0
        while start < len(piece.rows):
            held.append(piece.part(start, start + batch_size - n_rows))
            start += len(held[-1].rows)
            n_rows, n_bytes = n_rows + len(held[-1].rows), n_bytes + held[-1].n_bytes
            interactive = piece.file.pipe_empty and reading.options.like is not None
            if n_rows == batch_size or n_bytes >= batch_bytes or interactive:
                yield reading.joined(held)
                held, n_rows, n_bytes = [], 0, 0
    if held:
        yield reading.joined(held)


class _Reading:
    def __init__(self, paths: Any, options: dict[str, Any]) -> None:
        self.options = Options.of(**options)
        self._sources = as_list(paths)
        self._notes: list[str] = []
        self._schema: Schema

    def pieces(self, streaming: bool) -> Iterator[ConvertedChunk]:
        chunks = all_chunks(self._sources, self.options)
        if self.options.like is None:
            self._schema, self._notes, chunks = infer_schema(chunks, streaming)
        else:
            self._schema = copy.deepcopy(self.options.like)
        convert = Converter(self._schema)
        yield from map(convert, chunks)
        convert.finish()

    def joined(self, pieces: list[ConvertedChunk]) -> Data:
        files = dict.fromkeys(piece.file for piece in pieces)
        notes = [note for file in files for note in file.notes]
        if any(file.decimal == "," for file in files):
            notes.append("Numbers have decimal commas.")
        ids = _filled([piece.ids for piece in pieces], pieces, "")
        return Data(
            _features([piece.X for piece in pieces], self._schema),
            _filled([piece.y for piece in pieces], pieces, None),
            None if ids is None else ids.tolist(),
            self._schema,
            _filled([piece.splits for piece in pieces], pieces, None),
            [(piece.file.name, piece.file.unit, piece.rows) for piece in pieces],
            {o.name: "tsv" if o.delimiter == "\t" else o.format for o in files},
            list(dict.fromkeys(self._notes + notes)),
        )


def _filled(
    parts: list[Array | None], pieces: list[ConvertedChunk], gap: str | None
) -> Array | None:
    if all(part is None for part in parts):
        return None
    sized = zip(parts, pieces, strict=True)
    return np.concatenate([np.full(len(p.rows), gap, object) if a is None else a for a, p in sized])


def _features(parts: list[Any], schema: Schema) -> Any:
    if schema["sparse"]:
        return sparse.vstack(parts, format="csr")
    if schema["kind"] == "matrix":
        return np.concatenate(parts)
    columns = (np.concatenate(column) for column in zip(*parts, strict=True))
    if schema["kind"] != "table":
        return next(columns).tolist()

    dtypes = {"category": "category", "text": object}
    described = zip(schema["columns"], columns, strict=True)
    series = {name: pd.Series(cells, dtype=dtypes.get(kind)) for (name, kind), cells in described}
    return pd.DataFrame(series)
