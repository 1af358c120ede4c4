from .arrays import Array

def product(
    indptr: Array,
    indices: Array,
    values: Array,
    block: Array,
    out: Array,
    add: bool,
    scale: Array | None,
    offset: Array | None,
) -> None:
    """out (n_rows, k) = rows @ block (n_columns, k) + outer(scale, offset), or += with `add`."""

def add_outer(out: Array, scale: Array, offset: Array) -> None:
    """out (n, k) += outer(scale, offset), with no temporary array."""

def transposed_product(
    indptr: Array, indices: Array, values: Array, block: Array, out: Array
) -> None:
    """out (n_columns, k) += rows.T @ block (n_rows, k)."""

def row_sums(indptr: Array, values: Array, squared: bool, out: Array) -> None:
    """out (n_rows,) = the sum of each row's values, or of their squares."""

def column_sums(
    indptr: Array, indices: Array, values: Array, sample_weight: Array, squared: bool, out: Array
) -> None:
    """out (n_columns,) += sample_weight (n_rows,) @ rows, or their squares."""

def class_sums(
    indptr: Array, indices: Array, values: Array, classes: Array, sample_weight: Array, out: Array
) -> None:
    """Add each weighted row to its class's column of out (n_columns, n_classes)."""

def mark_columns(indices: Array, used: Array) -> None:
    """used[indices] = 1, for used (n_columns,)."""

def keep_columns(indptr: Array, indices: Array, values: Array, is_kept: Array, out: Array) -> None:
    """out = the values within a uint8 mask of columns, scaled to keep each row's length."""

def label_sums(
    indptr: Array,
    indices: Array,
    values: Array,
    weights: Array,
    label_rows: Array,
    spans: Array,
    room: Array,
    sums: Array,
    out_lengths: Array,
    out_indices: Array,
    out_values: Array,
) -> None:
    """The non-zeros of each label's weighted sum of rows, end to end and in no order.

    A label's rows are `label_rows` within its span (n_labels, 2). It has at most `room` non-zeros,
    and the outputs hold 1 more than all of those. `sums` (n_columns,) is zero before and after.
    """
