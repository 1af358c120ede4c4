from .arrays import Array

def renumber(indptr: Array, entries: Array, columns: Array) -> None:
    """Give each entry its term's place in columns (n_terms,), or drop it if that is negative."""

def sort_rows(indptr: Array, entries: Array, n_columns: int) -> None:
    """Sort each row by column and merge its repeats, in place."""

def write_csr(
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
) -> None:
    """Write one or two groups' sorted rows side by side from `start`, and their ends to indptr
    (n_rows,). The second group's columns begin at `boundary`. `norm` is 0, 1 or 2."""
