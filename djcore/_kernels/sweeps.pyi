from .arrays import Array

LEAST_HELD: float

def sweep(
    order: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    classes: Array,
    weights: Array,
    reach: Array,
    held: Array,
    gains: Array,
    theta: Array,
    response: Array,
    intercepts: Array,
    intercept_response: Array,
    margins: Array,
) -> None: ...
def words(
    log_masses: Array,
    ridge: float,
    sums: Array | None,
    theta: Array,
    response: Array,
    counts: Array,
    totals: Array,
    base: Array,
    copies: Array,
    stiffness: Array,
) -> None: ...
