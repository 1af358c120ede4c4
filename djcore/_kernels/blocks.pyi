from .arrays import Array

LINK_CONSTANT: int
LINK_EXP: int
LINK_SIGMOID: int

def exp(x: Array, out: Array) -> None: ...
def log(x: Array, out: Array) -> None: ...
def logsumexp(scores: Array, out: Array) -> None: ...
def residuals(
    scores: Array, bias: Array, first: Array, last: Array, weights: Array, g: float, sums: Array
) -> None: ...
def column_sums(block: Array, weights: Array, sums: Array) -> None: ...
def add_to_rows(block: Array, terms: Array, out: Array) -> None: ...
def row_sums(block: Array, out: Array) -> None: ...
def table_partition(
    theta: Array, link: int, base: Array, copies: Array, stiffness: Array, out: Array
) -> None: ...
def table_gradient(
    theta: Array,
    link: int,
    base: Array,
    copies: Array,
    stiffness: Array,
    counts: Array,
    per_component: Array,
    ridge: float,
    prior: float,
    out: Array,
) -> float: ...
def lbfgs_step(
    pairs: Array,
    n_pairs: int,
    slot: int,
    scaling: Array,
    gradient: Array,
    coefficients: Array,
    c: float,
    x: Array,
    trial: Array,
    start: int,
    stop: int,
) -> None: ...
def lbfgs_update(
    pairs: Array,
    n_pairs: int,
    slot: int,
    scaling: Array,
    gradient: Array,
    previous: Array,
    dots: Array,
    start: int,
    stop: int,
) -> None: ...
