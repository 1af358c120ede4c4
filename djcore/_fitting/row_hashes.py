"""Holds rows out by their hash, so that neither their order, the shards nor the weights matter."""

from typing import Any

import numpy as np

from .._kernels import Array, csr_structure, parallel_map
from .._linalg import SparseMatrix
from .._shards import Shards

_HELD_OUT_FRACTION = 0.2
# Fewer distinct rows than this would mislead the calibration, so then none is held out.
_MIN_HELD_OUT = 10


def row_hashes(X: SparseMatrix) -> Array:
    """uint64 (n_samples,): equal for equal rows, in any shard; 0 for an empty one."""
    out = np.zeros(X.shape[0], np.uint64)
    parallel_map(
        lambda rows: csr_structure.hash_rows(X.indptr_of(rows), X.indices, X.values, out[rows]),
        X.row_chunks(20),
    )
    return out


def highest_held_out(hashes: Shards[Array], max_held_out: int) -> Any:
    """The hash up to which rows are held out: a fifth of the distinct ones, or `max_held_out`."""
    n_wanted = int(max_held_out / _HELD_OUT_FRACTION)
    lowest = _lowest(np.concatenate(hashes.collect(_lowest, n_wanted)), n_wanted)
    n_held_out = int(len(lowest) * _HELD_OUT_FRACTION)
    return lowest[n_held_out - 1] if n_held_out >= _MIN_HELD_OUT else np.uint64(0)


def is_held_out(hashes: Array, highest: Any) -> Array:
    return (hashes > 0) & (hashes <= highest)


def capped_weights(hashes: Array, weights: Array) -> Array:
    """At most 1 a distinct row on average: copies of a row say no more of new rows than it."""
    return weights / max(weights.sum() / (len(_lowest(hashes, len(hashes))) or 1), 1)


def distinct_rows(hashes: Array, codes: Array, weights: Array) -> tuple[Array, Array]:
    """The first position of each row with its class, and the `capped_weights` of all its copies."""
    keys = hashes + codes.astype(np.uint64)
    _, first, copy_of = np.unique(keys, return_index=True, return_inverse=True)
    return first, np.bincount(copy_of, capped_weights(hashes, weights), len(first))


def _lowest(hashes: Array, n: int) -> Array:
    """The n lowest distinct ones above 0. `np.unique` takes ten times as long."""
    hashes = np.sort(hashes)
    return hashes[np.diff(hashes, prepend=np.uint64(0)) > 0][:n]
