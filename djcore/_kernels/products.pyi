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
) -> None: ...
def add_outer(out: Array, scale: Array, offset: Array) -> None: ...
def transposed_product(
    indptr: Array, indices: Array, values: Array, block: Array, out: Array
) -> None: ...
