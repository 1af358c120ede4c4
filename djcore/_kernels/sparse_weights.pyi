from .arrays import Array

def product(
    indptr: Array,
    indices: Array,
    values: Array,
    dense_row: Array,
    offsets: Array,
    outputs: Array,
    dense: Array,
    sparse: Array,
    out: Array,
) -> None:
    """out (n_rows, n_outputs) += rows @ weights. `indices` and `values` start at `indptr[0]`."""

def transposed_product(
    indptr: Array,
    indices: Array,
    values: Array,
    dense_row: Array,
    offsets: Array,
    outputs: Array,
    R: Array,
    dense: Array,
    sparse: Array,
) -> None:
    """Add rows.T @ R (n_rows, n_outputs), at the stored pairs, to `dense` and `sparse`."""

def look_up(
    features: Array,
    wanted: Array,
    dense_row: Array,
    offsets: Array,
    outputs: Array,
    n_dense: int,
    width: int,
    out: Array,
) -> None:
    """Each (feature, wanted output) pair's position among the `n_dense` numbers of the dense rows
    and then the sparse ones, or -1. A feature's outputs must rise."""
