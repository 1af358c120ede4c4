"""Parquet, through pyarrow."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._kernels import Array
from ._chunks import BLOCK, Chunk, FileState, objects
from ._json import as_chunk
from ._streams import Stream


def read_parquet(stream: Stream) -> Iterator[Chunk]:
    origin = stream.origin
    origin.unit = "row"
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise origin.error("Parquet needs an extra: pip install 'djcore[parquet]'.") from None
    with stream.whole() as file:
        packed = file.seek(0, io.SEEK_END)
        try:
            # Without a buffer, a whole row group would be read at once.
            table = parquet.ParquetFile(file, buffer_size=BLOCK // 16, pre_buffer=False)
            about = table.metadata
            n_bytes = sum(about.row_group(k).total_byte_size for k in range(about.num_row_groups))
            n_bytes = max(n_bytes, 8 * about.num_rows * about.num_columns, 1)
            origin.check_expansion(packed, n_bytes)
            step = min(10_000, max(1, 4 * BLOCK * about.num_rows // n_bytes))
            start, unpacked = 1, 0
            for batch in table.iter_batches(step, use_threads=False):
                unpacked += batch.nbytes
                origin.check_expansion(packed, unpacked)
                yield _chunk(batch, np.arange(len(batch)) + start, origin)
                start += len(batch)
        except (pyarrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
            raise origin.error(
                f"the Parquet file is cut off or damaged ({error!s:.100})."
            ) from None


def _chunk(batch: Any, rows: Array, origin: FileState) -> Chunk:
    from pyarrow import types

    names = batch.schema.names
    columns = {name: _cells(column) for name, column in zip(names, batch.columns, strict=True)}
    if len(columns) < len(names):
        raise origin.error("two of its columns have the same name.")
    if batch.nbytes > origin.options.max_record_size:
        texts = (cells for cells in columns.values() if cells.dtype == object)
        sizes = np.zeros(len(rows), np.int64)
        for cells in texts:
            sizes += [len(cell) if isinstance(cell, str) else 0 for cell in cells]
        origin.check_record(int(sizes.max()), rows[np.argmax(sizes)])
    if any(types.is_nested(field.type) for field in batch.schema):
        origin.ragged = True
        values = zip(*(cells.tolist() for cells in columns.values()), strict=True)
        records = [dict(zip(names, row, strict=True)) for row in values]
        return as_chunk(records, rows, origin, batch.nbytes)
    return Chunk(origin, rows, columns, n_bytes=batch.nbytes)


def _cells(column: Any) -> Array:
    from pyarrow import types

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
