from .arrays import Array

def check_indices(indptr: Array, indices: Array, width: int) -> tuple[bool, bool]:
    """Whether every index is below `width`, and whether each row's strictly increase. `indptr` must
    already be known to rise, within `indices`."""

def has_duplicates(indptr: Array, indices: Array, seen: Array) -> bool:
    """Whether a row names a column twice. `seen` is (n_columns,) zeros."""

def hash_columns(
    indptr: Array, indices: Array, values: Array, first_row: int, hashes: Array
) -> None:
    """Add each column's (row, value) entries, in any order, to hashes (n_columns, 2)."""

def first_equal_columns(hashes: Array, slots: Array, out: Array) -> None:
    """out (n_columns,) = the first column with the same hash. `slots` is 2^k > n_columns zeros."""

def count_columns(indices: Array, counts: Array) -> None:
    """Add each column's number of entries to counts (n_columns,)."""

def remap_columns(
    indptr: Array,
    indices: Array,
    values: Array,
    new_columns: Array,
    factors: Array,
    span: Array,
    out_ends: Array,
    out_indices: Array,
    out_values: Array,
) -> None:
    """Copy the entries to new_columns (n_columns,), times factors (n_columns,), less those whose
    factor is 0. They go from `span[0]`, which moves on, up to `span[1]`; `out_ends` is
    (n_rows,)."""

def transpose(
    indptr: Array,
    indices: Array,
    values: Array,
    first_row: int,
    cursors: Array,
    out_indices: Array,
    out_values: Array,
) -> None:
    """Write each entry at its column's place in cursors (n_columns,), which moves on."""

def from_dense(dense: Array, indptr: Array, indices: Array, values: Array) -> None:
    """Fill in the CSR form of dense (n_rows, n_columns). The outputs need one spare entry."""

def hash_rows(indptr: Array, indices: Array, values: Array, out: Array) -> None:
    """Add a hash of each row's non-zeros, in any order and either precision, to out (n_rows,)."""
