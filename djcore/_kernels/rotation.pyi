from .arrays import Array

def build(weights: Array, leaves: Array, up: Array, sums: Array) -> None: ...
def angles(up: Array, lengths: Array, turns: Array) -> None: ...
def count(indptr: Array, leaves: Array, up: Array, ring: Array, out: Array) -> None: ...
def turn(
    indptr: Array,
    leaves: Array,
    values: Array,
    up: Array,
    scale: Array,
    lengths: Array,
    turns: Array,
    weight: Array,
    exposure: Array,
    ring: Array,
    carried: Array,
    first_column: int,
    cursors: Array,
    out_indices: Array,
    out_values: Array,
) -> None: ...
