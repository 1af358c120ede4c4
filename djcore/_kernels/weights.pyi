from .arrays import Array

def renumber(indptr: Array, entries: Array, columns: Array) -> None: ...
def sort(indptr: Array, entries: Array, n_columns: int) -> None: ...
def weigh(
    rows: list[tuple[Array, Array]],
    boundary: int,
    indptr: Array,
    indices: Array,
    values: Array,
    start: int,
    idf: Array | None,
    binary: bool,
    sublinear: bool,
    norm: int,
) -> None: ...
