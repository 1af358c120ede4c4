from .arrays import Array

def search_terms(
    blob: Array, offsets: Array, wanted: Array, wanted_offsets: Array, places: Array, found: Array
) -> None:
    """`np.searchsorted` of sorted strings among sorted strings, and whether each is there."""

def sums_by_feature(
    indptr: Array,
    indices: Array,
    values: Array,
    weights: Array,
    label_indptr: Array,
    label_rows: Array,
    n_features: int,
) -> tuple[Array, Array, Array]:
    """The weighted sum of each label's CSR rows, as canonical CSR (n_features, n_labels)."""

def merge(
    dense_row: Array,
    offsets: Array,
    outputs: Array,
    weights: Array,
    counts: Array,
    old_feature: Array,
    new_output: Array,
    added_offsets: Array,
    added: Array,
    sums: Array,
    always_common: Array,
    width: int,
    max_sparse: float,
    decay: float,
) -> tuple[Array, Array, Array, Array, Array]:
    """The first five arguments anew, times `decay`, with the CSR `sums` added to the counts.

    New feature u was `old_feature[u]`, or -1; old output k becomes `new_output[k]`, which rises.
    A feature with over `max_sparse` entries gets a dense row.
    """

def copy_block(
    dense_row: Array,
    offsets: Array,
    outputs: Array,
    dense: Array,
    sparse: Array,
    features: Array,
    scales: Array,
    first: int,
    stop: int,
    row_of_column: Array,
    table: Array,
    back: bool,
) -> None:
    """Copy these features' weights for a range of outputs, over their `scales`, into the table
    (len(features) + 1, lanes) and `row_of_column` of `hinge.epoch`; or copy them `back`."""

def draw_features(
    dense_row: Array,
    offsets: Array,
    outputs: Array,
    dense: Array,
    sparse: Array,
    first: int,
    stop: int,
    steps: Array,
    left: Array,
    cursors: Array,
    ends: Array,
    out: Array,
) -> None:
    """Systematic sampling from a range of the features. Output k draws one after `left[k]` of its
    counts, and then after each `steps[k]`, into `out[cursors[k] : ends[k]]`."""
