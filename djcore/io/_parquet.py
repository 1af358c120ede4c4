"""Parquet, through pyarrow."""

import contextlib
import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._kernels import Array
from ._chunks import BLOCK, Chunk, FileState, objects
from ._json import records_to_chunk
from ._names import LABELS, fold
from ._streams import ByteStream


def read_parquet(stream: ByteStream) -> Iterator[Chunk]:
    """Reads a batch at a time. Nested columns are flattened as in JSON."""
    file = stream.file
    file.unit = "row"
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise file.error("Parquet needs an extra: pip install 'djcore[parquet]'.") from None
    with stream.as_seekable() as handle:
        compressed = handle.seek(0, io.SEEK_END)
        try:
            # Without a buffer, a whole row group would be read at once.
            table = parquet.ParquetFile(handle, buffer_size=BLOCK // 16, pre_buffer=False)
            metadata = table.metadata
            n_bytes = sum(
                metadata.row_group(k).total_byte_size for k in range(metadata.num_row_groups)
            )
            n_bytes = max(n_bytes, 8 * metadata.num_rows * metadata.num_columns, 1)
            file.check_expansion(compressed, n_bytes)
            step = min(10_000, max(1, 4 * BLOCK * metadata.num_rows // n_bytes))
            start, uncompressed, classes = 1, 0, _declared(table.schema_arrow, file)
            for batch in table.iter_batches(step, use_threads=False):
                uncompressed += batch.nbytes
                file.check_expansion(compressed, uncompressed)
                yield _chunk(batch, np.arange(len(batch)) + start, classes, file)
                start += len(batch)
        except (pyarrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
            raise file.error(f"the Parquet file is cut off or damaged ({error!s:.100}).") from None


def _declared(schema: Any, file: FileState) -> dict[str, list[str]]:
    """Notes the categorical columns, and returns the names of each Hugging Face `ClassLabel`."""
    from pyarrow import types

    file.types = {field.name: "category" for field in schema if types.is_dictionary(field.type)}
    classes, like = {}, file.options.like
    # Metadata is optional, and any program may have written it.
    errors = AttributeError, KeyError, RecursionError, TypeError, ValueError
    with contextlib.suppress(*errors):
        columns = schema.pandas_metadata["columns"]
        file.types |= {c["name"]: "category" for c in columns if c["pandas_type"] == "categorical"}
    with contextlib.suppress(*errors):
        for name, kind in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            kind = kind[0] if type(kind) is list else kind.get("feature", kind)
            if kind.get("_type") == "ClassLabel" and not (
                like and [name, "number"] in like["columns"]
            ):
                classes[name], file.types[name] = list(map(str, kind["names"])), "category"
                if len(classes) == 1 or fold(name) in LABELS:
                    file.layout["class_names"] = classes[name]
    return classes


def _class_name(code: Any, names: list[str]) -> Any:
    """-1 marks a row with no label."""
    if type(code) is list:
        return [_class_name(item, names) for item in code]
    return (
        code if type(code) is not int or code >= len(names) else names[code] if code >= 0 else None
    )


def _chunk(batch: Any, rows: Array, classes: dict[str, list[str]], file: FileState) -> Chunk:
    from pyarrow import types

    names = batch.schema.names
    columns = {name: _cells(column) for name, column in zip(names, batch.columns, strict=True)}
    if len(columns) < len(names):
        raise file.error("two of its columns have the same name.")
    for name in classes.keys() & columns:
        columns[name] = objects([_class_name(c, classes[name]) for c in columns[name].tolist()])
    if batch.nbytes > file.options.max_record_size:
        texts = (cells for cells in columns.values() if cells.dtype == object)
        sizes = np.zeros(len(rows), np.int64)
        for cells in texts:
            sizes += [len(cell) if isinstance(cell, str) else 0 for cell in cells]
        file.check_record(int(sizes.max()), rows[np.argmax(sizes)])
    if any(
        types.is_nested(getattr(field.type, "storage_type", field.type)) for field in batch.schema
    ):
        file.ragged = True
        values = zip(*(cells.tolist() for cells in columns.values()), strict=True)
        records = [dict(zip(names, row, strict=True)) for row in values]
        return records_to_chunk(records, rows, file, batch.nbytes)
    return Chunk(file, rows, columns, n_bytes=batch.nbytes)


def _cells(column: Any) -> Array:
    from pyarrow import types

    if types.is_nested(getattr(column.type, "storage_type", column.type)):
        column = getattr(column, "storage", column)
    if types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if types.is_floating(kind) or (types.is_integer(kind) and not column.null_count):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    if types.is_duration(kind):
        return np.asarray(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "D"))
    if types.is_temporal(kind) or types.is_decimal(kind):
        column = column.cast("string")
    values = column.to_pylist()
    return objects(
        [v.decode("utf-8", "backslashreplace") if type(v) is bytes else v for v in values]
    )
