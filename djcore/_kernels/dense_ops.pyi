from .arrays import Array

LINK_CONSTANT: int
LINK_EXP: int
LINK_SIGMOID: int

def exp(x: Array, out: Array) -> None:
    """out = exp(x), both (n,)."""

def log(x: Array, out: Array) -> None:
    """out = log(x), both (n,)."""

def expm1(x: Array, out: Array) -> None:
    """out = exp(x) - 1 in double precision, both (n,)."""

def logsumexp(scores: Array, out: Array) -> None:
    """out (n,) = the logsumexp of each row of scores (n, k)."""

def residuals(
    scores: Array,
    bias: Array,
    first: Array,
    last: Array,
    sample_weight: Array,
    g: float,
    sums: Array,
) -> None:
    """Replace scores (n, k) by the softmax residuals, and add the log-likelihoods and the column
    sums to sums (2 + k,). `bias` is (k,); `first`, `last` and `sample_weight` are (n,)."""

def column_sums(block: Array, sample_weight: Array, sums: Array) -> None:
    """sums (k,) += sample_weight (n,) @ block (n, k)."""

def add_to_rows(block: Array, terms: Array, out: Array) -> None:
    """out (n, k) = block (n, k) + terms[:, None]."""

def row_sums(block: Array, out: Array) -> None:
    """out (n,) = the sum of each row of block (n, k)."""

def table_partition(
    theta: Array, link: int, pooled: Array, group_sizes: Array, penalty_factor: Array, out: Array
) -> None:
    """Add the log-partition's terms for theta (n, k) to out (4, k), whose rows are the offset, the
    total and two sums. The other arrays are (n,)."""

def table_gradient(
    theta: Array,
    link: int,
    pooled: Array,
    group_sizes: Array,
    penalty_factor: Array,
    counts: Array,
    per_component: Array,
    ridge: float,
    prior: float,
    out: Array,
) -> float:
    """Write the gradient for theta and counts (n, k) to `out`, and return the penalty's squares.
    The rows of per_component (3, k) are weight_sum, shift and log_norm; the rest are (n,)."""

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
) -> None:
    """Write the next step to `pairs[slot, 0]`, and x + step to `trial`, from `start` to `stop`.
    `pairs` is (m, 2, n): steps and gradient differences. `coefficients` is (2, m)."""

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
) -> None:
    """Write gradient - previous to `pairs[slot, 1]`, from `start` to `stop`, and add the two-loop
    recursion's dot products to dots (4 * n_pairs + 1,)."""

def top_indices(scores: Array, out: Array) -> None:
    """out (n, k) = the columns of each row's k highest scores (n, width >= k), highest first."""
