from .arrays import Array

def build_tree(weights: Array, leaves: Array, parents: Array, sums: Array) -> None:
    """Number the leaves (n,), whose `weights` must rise, and parents (n - 1,). `sums` is
    scratch."""

def compute_rotations(parents: Array, norms: Array, rotations: Array) -> None:
    """Fill in norms (2n - 1,) from the leaves', and each pair's cosine and sine (n - 1, 2)."""

def count_entries(indptr: Array, leaves: Array, parents: Array, ring: Array, out: Array) -> None:
    """out (n_rows,) = each rotated row's entries. `ring` has 2^k places, more than a row's
    leaves."""

def rotate_rows(
    indptr: Array,
    leaves: Array,
    values: Array,
    parents: Array,
    scale: Array,
    norms: Array,
    rotations: Array,
    weight: Array,
    row_total: Array,
    ring: Array,
    ring_values: Array,
    first_column: int,
    cursors: Array,
    out_indices: Array,
    out_values: Array,
) -> None:
    """Write `weight * (values * scale - row_total * norms)`, rotated, at cursors (n_rows,). A NaN
    stands for a difference of zero. Rows of weight zero are skipped."""
