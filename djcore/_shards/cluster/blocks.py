"""A Dask array, data frame, series or bag, as blocks of whole rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._linalg import checked_csr


def is_array(X: Any) -> bool:
    return hasattr(X, "numblocks")


def row_blocks(X: Any, name: str = "X") -> list[list[Any]]:
    """For each block of rows, its delayed chunks from left to right."""
    if not hasattr(X, "npartitions") or getattr(X, "ndim", 1) not in (1, 2):
        shape = f" of shape {X.shape}" if is_array(X) else ""
        raise TypeError(
            f"{name} must be a Dask array of one or two dimensions, a data frame, a series or a "
            f"bag; got a {type(X).__name__}{shape}."
        )
    # If X and y were optimised separately, a shuffle might order their rows differently.
    chunks = X.to_delayed(optimize_graph=False)
    return chunks.reshape(len(chunks), -1).tolist() if is_array(X) else [[p] for p in chunks]


def join_chunks(*chunks: Any) -> Any:
    """One block from its chunks, joined side by side."""
    if len(chunks) == 1:
        return list(chunks[0]) if isinstance(chunks[0], Iterator) else chunks[0]
    if any(map(sparse.issparse, chunks)):
        kind = sparse.csr_matrix if isinstance(chunks[0], sparse.spmatrix) else sparse.csr_array
        # SciPy would trust a corrupt chunk's indices.
        checked = [checked_csr(p).unwrap() if sparse.issparse(p) else p for p in chunks]
        return kind(sparse.hstack(list(map(sparse.csr_array, checked)), format="csr"))
    masked = any(isinstance(chunk, np.ma.MaskedArray) for chunk in chunks)
    return (np.ma.hstack if masked else np.hstack)(chunks)


def count_rows(block: Any) -> int:
    return int(block.shape[0] if hasattr(block, "shape") else len(block))


def slice_rows(column: Any, start: int, stop: int) -> Any:
    column = column.tocsr() if sparse.issparse(column) else column
    return getattr(column, "iloc", column)[start:stop]


def concatenate(parts: Sequence[Any]) -> Any:
    """Parts of a column, end to end. An empty part's dtype is ignored."""
    parts = [part for part in parts if count_rows(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], list):
        return [value for part in parts for value in part]
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, "csr")
    return pd.concat(parts) if hasattr(parts[0], "iloc") else np.concatenate(parts)
