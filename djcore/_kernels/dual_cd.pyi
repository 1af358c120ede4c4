from .arrays import Array

MIN_DUAL: float

def dual_cd_epoch(
    order: Array,
    indptr: Array,
    indices: Array,
    values: Array,
    classes: Array,
    sample_weight: Array,
    dual_curvature: Array,
    dual: Array,
    progress: Array,
    theta: Array,
    inv_hessian_diag: Array,
    intercepts: Array,
    intercept_inv_hessian: Array,
    margins: Array,
) -> None:
    """Update the rows in `order`: their dual (n, k) and progress (n,), and with them theta
    (n_features, k) and intercepts (k,). `dj_dual_cd` in primitives.h has the equations."""

def multinomial_pass(
    log_multipliers: Array,
    ridge: float,
    sums: Array | None,
    theta: Array,
    inv_hessian_diag: Array,
    counts: Array,
    totals: Array,
    pooled: Array,
    group_sizes: Array,
    penalty_factor: Array,
) -> None:
    """Normalise theta (n, k) and add to sums (5, k), or take a Newton step if that is None.
    `inv_hessian_diag` and `counts` are (n, k), `log_multipliers` is (k,), and the rest (n,)."""
