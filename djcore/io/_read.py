"""The two ways to read: all at once, or in batches."""

import copy
from collections.abc import Iterator
from numbers import Integral
from typing import Any

from ._chunks import BLOCK
from ._converting import ConvertedChunk, Converter
from ._data import Data, Schema
from ._infer_schema import infer_schema
from ._inputs import all_chunks, as_list
from ._joining import assemble, in_batches
from ._options import Options

_BATCH_BYTES = 32 * BLOCK


def read(paths: Any, **options: Any) -> Data:
    """Read one file or several as one set of rows.

    Each keyword is also a flag of the command line, and messages name it in that form. None means
    the default. docs/guide/files.md has the rules by which the defaults are chosen.

    Parameters
    ----------
    paths : path, "-" for standard input, binary file, or a list of those
        A folder holds a folder of documents for each class, or the parts of a table.
    like : dict
        The `schema` of the training data, to read these files the same way.
    format : str
        "csv", "tsv", "jsonl", "parquet", "excel", "arff", "fasttext", "label-text", "lines",
        "svmlight", "mtx", "npz", "npy" or "fasta".
    label, id : a column's name, or its position from 1
        ``label=False`` reads no labels. Several label columns are a list, "a,b,c" or "a..c".
    label_separator : str
        What parts several labels in one cell, such as "|" or "space". "none" keeps cells whole.
    text, categories, ignore : a column or a list of them
        Columns to take as free text, to take as categories, and to leave out.
    labels : path or binary file
        The labels, one a line or as .npy.
    split : str
        Keep the rows with this value in the column `split`, or take this part of an .npz file.
    encoding, delimiter : str
    decimal : "." or ","
    date_order : "dmy", "mdy" or "ymd"
        For dates like 01/02/2024.
    sheet : a workbook's sheet, by its name or its position from 1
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
    chunks, schema, notes = _convert(Options.of(**options), as_list(paths), streaming=False)
    return assemble(list(chunks), schema, notes)


def read_batches(paths: Any, *, batch_size: int = 10_000, **options: Any) -> Iterator[Data]:
    """The rows that `read` gives, with the same schema, at most `batch_size` at a time.

    A batch is shorter if its rows are large, or if a pipe has nothing more for now. Without
    `like`, the first batch waits for the rows from which the schema is learnt; and if only a later
    row has several labels, the batches before it are not `multilabel`.
    """
    if not isinstance(batch_size, Integral) or batch_size < 1:
        raise ValueError(f"--batch-size must be a whole number, 1 or more; got {batch_size!r}.")
    return sized_batches(paths, options, batch_size, _BATCH_BYTES)


def sized_batches(paths: Any, options: dict[str, Any], n_rows: int, n_bytes: int) -> Iterator[Data]:
    """A batch ends at this many rows, or once it has about this many of the file's bytes."""
    # Bad arguments raise at once, but nothing is read until the first batch is asked for.
    parsed, sources = Options.of(**options), as_list(paths)

    def batches() -> Iterator[Data]:
        yield from in_batches(*_convert(parsed, sources, streaming=True), n_rows, n_bytes)

    return batches()


def _convert(
    options: Options, sources: list[Any], streaming: bool
) -> tuple[Iterator[ConvertedChunk], Schema, list[str]]:
    chunks = all_chunks(sources, options)
    if options.like is None:
        schema, notes, chunks = infer_schema(chunks, streaming)
    else:
        schema, notes = copy.deepcopy(options.like), []
    return Converter(schema).convert(chunks, check_labels=options.like is None), schema, notes
