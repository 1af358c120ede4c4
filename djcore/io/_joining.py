"""Builds batches of rows from converted chunks, joins batches, and measures them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from .._kernels import Array
from .._lazy import issparse, pd, sparse
from ._converting import ConvertedChunk
from ._data import Data, Schema, as_tuples
from ._values import factorize

# The memory for a row's label and line number, and for its id.
_ROW_BYTES, _ID_BYTES = 24, 64


def text_bytes(data: Data) -> int:
    """The memory that the strings of text or sequences take."""
    if data.kind == "matrix":
        return 0
    columns = (
        [data.X[name].tolist() for name in data.text_columns] if data.kind == "table" else [data.X]
    )
    return sum(map(str.__sizeof__, chain.from_iterable(columns)))


def data_bytes(data: Data) -> int:
    """About the memory that the rows take, whatever file they came from."""
    if data.kind != "matrix":
        cells = 8 * len(data) * data.schema["width"] + text_bytes(data)
    else:
        cells = 12 * data.X.nnz if issparse(data.X) else 8 * data.X.size
    return int(cells + len(data) * (_ROW_BYTES + _ID_BYTES * (data.ids is not None)))


def in_batches(
    chunks: Iterable[ConvertedChunk], schema: Schema, notes: list[str], n_rows: int, n_bytes: int
) -> Iterator[Data]:
    """A batch ends at `n_rows`, at about `n_bytes` of the file, or when a pipe is empty."""
    parts: list[ConvertedChunk] = []
    n_taken = size = 0
    for chunk in chunks:
        start = 0
        while start < len(chunk.rows):
            parts.append(part := chunk.part(start, start + n_rows - n_taken))
            start += len(part.rows)
            n_taken, size = n_taken + len(part.rows), size + part.n_bytes
            if n_taken == n_rows or size >= n_bytes or chunk.file.pipe_empty:
                yield assemble(parts, schema, notes)
                parts, n_taken, size = [], 0, 0
    if parts:
        yield assemble(parts, schema, notes)


def assemble(chunks: list[ConvertedChunk], schema: Schema, notes: list[str]) -> Data:
    """One batch with the chunks' rows. `notes` go into its description."""
    files = dict.fromkeys(chunk.file for chunk in chunks)
    notes = notes + [note for file in files for note in file.notes]
    if any(file.decimal == "," for file in files):
        notes.append("Numbers have decimal commas.")
    X: Any = [chunk.X for chunk in chunks]
    if schema["kind"] == "matrix":
        X = _stack(X)
    elif schema["kind"] == "table":
        columns = zip(schema["columns"], map(np.concatenate, zip(*X, strict=True)), strict=True)
        X = pd.DataFrame({name: _series(cells, kind) for (name, kind), cells in columns})
    else:
        X = np.concatenate([texts for [texts] in X]).tolist()
    y, ids, splits = _join_row_fields(chunks, [len(chunk.rows) for chunk in chunks])
    places = [(chunk.file.name, chunk.file.unit, chunk.rows) for chunk in chunks]
    formats = {file.name: "tsv" if file.delimiter == "\t" else file.format for file in files}
    data = Data(X, y, ids, schema, splits, places, formats, list(dict.fromkeys(notes)))
    return data.as_multilabel() if any(chunk.multilabel for chunk in chunks) else data


def _series(cells: Array, kind: str) -> Any:
    if kind != "category":
        return pd.Series(cells, dtype=object, copy=False) if kind == "text" else cells
    codes, values = factorize(cells)
    ranks = {value: k for k, value in enumerate(sorted(filter(None, values)))}
    positions = np.array([ranks.get(value, -1) for value in values], np.int32)
    return pd.Categorical.from_codes(positions[codes], list(ranks), validate=False)


def concat_batches(batches: Sequence[Data]) -> Data:
    """The rows of batches that have one schema, as `read` would have given them."""
    if len(batches) == 1:
        return batches[0]
    X = _stack([batch.X for batch in batches])
    y, ids, splits = _join_row_fields(batches, list(map(len, batches)))
    places = [place for batch in batches for place in batch._places if len(place[2])]
    formats = {name: format for batch in batches for name, format in batch._files.items()}
    notes = list(dict.fromkeys(note for batch in batches for note in batch._notes))
    data = Data(X, y, ids, batches[0].schema, splits, places, formats, notes)
    return data.as_multilabel() if any(batch.multilabel for batch in batches) else data


def _join_row_fields(parts: Sequence[Data | ConvertedChunk], lengths: list[int]) -> list[Any]:
    """y, ids and splits. Each is None if no part has it, and is padded if only some do."""
    fields = []
    for name, missing in (("y", None), ("ids", ""), ("splits", None)):
        values = [getattr(part, name) for part in parts]
        sized = zip(values, lengths, strict=True)
        padded = (np.asarray([missing] * n if v is None else v, object) for v, n in sized)
        fields.append(None if all(v is None for v in values) else np.concatenate([*padded]))
    y, ids, splits = fields
    if y is not None and any(part.multilabel for part in parts):
        y = as_tuples(y)
    return [y, None if ids is None else ids.tolist(), splits]


def _stack(parts: list[Any]) -> Any:
    if isinstance(parts[0], list):
        return list(chain.from_iterable(parts))
    if issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    columns = {}
    for name, dtype in parts[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            cells = np.concatenate([part[name].to_numpy(object, na_value=None) for part in parts])
            columns[name] = _series(cells, "category")
        else:
            columns[name] = pd.Series(np.concatenate([part[name] for part in parts]), dtype=dtype)
    return pd.DataFrame(columns)
