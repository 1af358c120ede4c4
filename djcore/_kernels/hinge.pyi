from .arrays import Array

MAX_LABELS: int
N_PREFETCHED: int

def epoch(
    order: Array,
    run_length: int,
    indptr: Array,
    indices: Array,
    values: Array,
    costs: Array,
    row_of_column: Array | None,
    table: Array,
    intercepts: Array,
    intercept_gram: float,
    records: Array,
    starts: Array,
    dual: Array,
    new_dual: Array,
    n_written: int,
    table_rows: Array,
    run_values: Array,
    sums: Array,
) -> tuple[int, int]:
    """Visit the runs in `order`, as `dj_hinge` describes. `costs` and `records` are (n_rows, 2).

    Returns the number of runs done, and the numbers now in `new_dual`. No array may be empty, but
    for `indices` and `values`.
    """
