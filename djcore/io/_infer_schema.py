"""Infers the schema from the first rows."""

import itertools
import pickle
from collections.abc import Iterator
from typing import IO, cast

import numpy as np

from .._kernels import Array
from ._chunks import Chunk, FileState, drained
from ._data import Schema, blank_schema
from ._labels import infer_label_columns, infer_label_format
from ._names import ColumnNames
from ._numbers import infer_decimal_mark, infer_formats
from ._roles import choose_roles
from ._values import concatenate

# The same rows decide, however the data is read and whatever its format.
_HEAD_ROWS = 50_000
_HEAD_CELLS = 1_000_000
_HEAD_BYTES = 64 << 20


#: The schema, notes for the user, and all the chunks again, from the first.
_Inferred = tuple[Schema, list[str], Iterator[Chunk]]


def infer_schema(chunks: Iterator[Chunk], streaming: bool) -> _Inferred:
    """With `streaming`, svmlight rows wait on disk until the width is known."""
    first = next(chunks)
    chunks = itertools.chain([first], chunks)
    file = first.file
    schema = blank_schema()
    schema["header"], schema["delimiter"] = file.header, file.delimiter
    if first.matrix is None:
        return _of_table(chunks, schema)
    schema["width"] = first.matrix.shape[1]
    schema["sparse"] = not isinstance(first.matrix, np.ndarray)
    notes = _infer_labels(first, first.columns.get("label"), schema)
    if file.format != "svmlight":
        return schema, notes, chunks
    # Its width, and whether it counts from 0, are known only at its end.
    chunks = with_svmlight_shape(chunks, schema)
    chunks = _spill(chunks, file) if streaming else iter(list(chunks))
    chunks = itertools.chain([next(chunks)], chunks)
    return schema, [*notes, index_note(schema)], chunks


def index_note(schema: Schema) -> str:
    """The line on svmlight's indices, for the description."""
    return f"Indices count from {schema['index_base']}; see --index-base."


def _infer_labels(first: Chunk, cells: Array | None, schema: Schema) -> list[str]:
    file = first.file
    cells = cells if file.labels is None else file.labels
    if cells is None or file.options.label is False:
        return []
    return infer_label_format(cells, schema, first)


def _of_table(chunks: Iterator[Chunk], schema: Schema) -> _Inferred:
    head, n_rows, n_bytes, limit, complete = [], 0, 0, _HEAD_ROWS, True
    for chunk in chunks:
        head.append(chunk)
        n_rows, n_bytes = n_rows + len(chunk), n_bytes + chunk.n_bytes
        limit = min(limit, max(1000, _HEAD_CELLS // max(1, len(chunk.columns))))
        if n_rows > limit or n_bytes > _HEAD_BYTES:
            complete = False
            break
    file, sample = head[0].file, _sample(head, limit)
    roles = choose_roles(sample, file, complete)
    kinds = list(roles.types.values())
    schema["kind"] = (
        "text" if kinds == ["text"] else "sequences" if "sequence" in kinds else "table"
    )
    schema["label"], schema["id"], schema["names"] = roles.label, roles.id, list(sample)
    schema["columns"] = [[name, kind] for name, kind in roles.types.items()]
    schema["width"] = len(kinds)
    schema.update(cast(Schema, file.layout))
    if formats := infer_formats(sample, roles.types, file):
        schema["formats"] = formats
    if numeric := [name for name, kind in roles.types.items() if kind == "number"]:
        infer_decimal_mark(
            (chunk, [chunk.columns[name] for name in numeric if name in chunk.columns])
            for chunk in head
        )
        schema["decimal"] = file.decimal or "."
    if roles.label_columns and file.labels is None:
        notes = infer_label_columns(head, roles.label_columns, schema)
    else:
        notes = _infer_labels(head[0], sample.get(roles.label or ""), schema)
    return schema, notes + roles.notes, itertools.chain(drained(head), chunks)


def _sample(head: list[Chunk], limit: int) -> dict[str, Array]:
    """The first file's columns, with the cells that the other files have for them."""
    parts: dict[str, list[Array]] = {}
    for chunk in head:
        if limit <= 0:
            break
        earlier = ColumnNames(parts)
        for name, cells in chunk.columns.items():
            if (found := earlier.find(name)) is not None or chunk.file is head[0].file:
                parts.setdefault(found or name, []).append(cells[:limit])
        limit -= len(chunk)
    return {name: concatenate(cells) for name, cells in parts.items()}


def with_svmlight_shape(chunks: Iterator[Chunk], schema: Schema) -> Iterator[Chunk]:
    """Yields the chunks, and after the last sets the schema's width and index base."""
    n_columns, base = 0, 1
    for chunk in chunks:
        file = chunk.file
        if file.format != "svmlight":
            raise file.error("it is not svmlight, as the first file is. Read them one by one.")
        n_columns = max(n_columns, chunk.matrix.shape[1])
        if file.index_base == 0 or not chunk.matrix.indices.all():
            base = 0
        yield chunk
    base = base if file.options.index_base is None else file.options.index_base
    schema["index_base"], schema["width"] = base, max(1, n_columns - base)


def _spill(chunks: Iterator[Chunk], first: FileState) -> Iterator[Chunk]:
    """Reads all the chunks into an unnamed temporary file, and then yields them from it."""
    files = []

    def fill(handle: IO[bytes]) -> None:
        for chunk in chunks:
            files.append(chunk.file)
            fields = chunk.rows, chunk.columns, chunk.matrix, chunk.n_bytes, chunk.labels
            pickle.dump(fields, handle)

    with first.temporary_file(fill) as handle:
        for file in files:
            yield Chunk(file, *pickle.load(handle))
