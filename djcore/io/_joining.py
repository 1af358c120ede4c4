"""Measures batches of rows, and joins them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from .._lazy import issparse, pd, sparse
from ._data import Data

# A row's label and its place, and an id.
_ROW_BYTES, _ID_BYTES = 24, 64


def text_bytes(data: Data) -> int:
    """The memory that the strings of text or sequences take."""
    if data.kind == "matrix":
        return 0
    columns = (
        [data.X[name].tolist() for name in data.text_columns] if data.kind == "table" else [data.X]
    )
    return sum(map(str.__sizeof__, chain.from_iterable(columns)))


def n_bytes(data: Data) -> int:
    """About the memory that the rows take, whatever file they came from."""
    if data.kind != "matrix":
        cells = 8 * len(data) * data.schema["width"] + text_bytes(data)
    else:
        cells = 12 * data.X.nnz if issparse(data.X) else 8 * data.X.size
    return int(cells + len(data) * (_ROW_BYTES + _ID_BYTES * (data.ids is not None)))


def joined(batches: Sequence[Data]) -> Data:
    """The rows of batches that have one schema, as `read` would have given them."""
    if len(batches) == 1:
        return batches[0]

    def column(name: str, gap: str | None) -> Any:
        parts = [getattr(batch, name) for batch in batches]
        if all(part is None for part in parts):
            return None
        sized = zip(parts, map(len, batches), strict=True)
        return np.concatenate(
            [np.full(n, gap, object) if p is None else np.asarray(p, object) for p, n in sized]
        )

    ids = column("ids", "")
    return Data(
        _stacked([batch.X for batch in batches]),
        column("y", None),
        None if ids is None else ids.tolist(),
        batches[0].schema,
        column("splits", None),
        [place for batch in batches for place in batch._places if len(place[2])],
        {name: form for batch in batches for name, form in batch._files.items()},
        list(dict.fromkeys(note for batch in batches for note in batch._notes)),
    )


def _stacked(parts: list[Any]) -> Any:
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
            columns[name] = pd.Series(cells, dtype="category")
        else:
            columns[name] = pd.Series(np.concatenate([part[name] for part in parts]), dtype=dtype)
    return pd.DataFrame(columns)
