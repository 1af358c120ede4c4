"""Reads any iterable of strings once, a bounded amount at a time."""

import reprlib
import sys
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from .._kernels import documents
from .._shards import refuse_dask

# A chunk of this many characters takes a thread a millisecond or more.
_CHUNK_CHARS = 1 << 17
_CHUNKS_PER_BATCH = 128
_ROWS_PER_SLICE = 1024


def _as_text(item: object, position: int) -> str:
    if item is None or (isinstance(item, float | np.floating) and item != item):
        return ""
    pandas = sys.modules.get("pandas")
    if pandas is not None and item is pandas.NA:
        return ""
    advice = " Decode it first." if isinstance(item, bytes | bytearray) else ""
    raise TypeError(
        f"Each document must be a string or a missing value, but document {position} is of type "
        f"{type(item).__name__}: {reprlib.repr(item)}.{advice}"
    )


def _items(texts: Any) -> Iterator[object]:
    if type(texts) is list:
        return iter(texts)
    refuse_dask(texts)
    if isinstance(texts, str | bytes | bytearray):
        raise ValueError(
            f"Expected an iterable of documents, but got one {type(texts).__name__} object. "
            "Pass a single document as [text]."
        )
    if isinstance(texts, Mapping):
        raise TypeError("Expected an iterable of documents, but got a mapping. Pass its values().")
    shape = getattr(texts, "shape", None)
    if isinstance(shape, tuple) and len(shape) != 1:
        raise ValueError(
            f"Expected one column of documents, but got a {type(texts).__name__} of shape {shape}. "
            'Select the column, as in frame["text"] or array[:, 0].'
        )
    # Series and arrays give up their strings much faster by the block.
    for method in ("to_pylist", "tolist"):
        if hasattr(texts, method):
            rows = getattr(texts, "iloc", texts)
            return chain.from_iterable(
                getattr(rows[start : start + _ROWS_PER_SLICE], method)()
                for start in range(0, len(texts), _ROWS_PER_SLICE)
            )
    try:
        return iter(texts)
    except TypeError:
        raise TypeError(f"Expected an iterable of documents; got {reprlib.repr(texts)}.") from None


def batches(texts: Any) -> Iterator[list[list[str]]]:
    """Lists of chunks to work on side by side. There is at least one chunk, perhaps empty."""
    items, position, more = _items(texts), 0, True
    while more:
        batch: list[list[str]] = []
        end = _CHUNKS_PER_BATCH * _CHUNK_CHARS
        while more and end > 0:
            chunk, more = documents.take(items, _CHUNK_CHARS, position, _as_text)
            batch.append(chunk)
            position += len(chunk)
            # Only its last document can make a chunk oversized.
            end -= max(_CHUNK_CHARS, len(chunk[-1])) if more else 0
        yield batch
