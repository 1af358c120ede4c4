from .arrays import Array

def scan(indptr: Array, indices: Array, width: int) -> tuple[bool, bool]: ...
def has_duplicates(indptr: Array, indices: Array, seen: Array) -> bool: ...
def fingerprint(
    indptr: Array, indices: Array, values: Array, first_row: int, prints: Array
) -> None: ...
def first_equal(prints: Array, slots: Array, out: Array) -> None: ...
def count_columns(indices: Array, counts: Array) -> None: ...
def relabel(
    indptr: Array,
    indices: Array,
    values: Array,
    labels: Array,
    factors: Array,
    span: Array,
    out_ends: Array,
    out_indices: Array,
    out_values: Array,
) -> None: ...
def transpose(
    indptr: Array,
    indices: Array,
    values: Array,
    first_row: int,
    cursors: Array,
    out_indices: Array,
    out_values: Array,
) -> None: ...
def compress(dense: Array, indptr: Array, indices: Array, values: Array) -> None: ...
