from .arrays import Array

class Pattern:
    def __init__(
        self, dense_row: Array, offsets: Array, outputs: Array, n_dense: int, width: int
    ) -> None: ...

def feature_sums(
    pattern: Pattern, first: int, stop: int, values: Array, by_output: Array, out: Array
) -> None:
    """out (n_features,) = weights @ by_output."""

def output_sums(
    pattern: Pattern, first: int, stop: int, values: Array, by_feature: Array, out: Array
) -> None:
    """out (n_outputs,) += by_feature @ weights."""

def totals(
    pattern: Pattern, first: int, stop: int, values: Array, by_feature: Array, out: Array
) -> None:
    """Set each feature's sum. out (2, n_outputs) gains each output's sum, and that of squares."""

def scale_outputs(pattern: Pattern, values: Array, by_output: Array, out: Array) -> None:
    """out (size,) = the values, each times its output's factor."""

def log_ratios(
    pattern: Pattern,
    first: int,
    stop: int,
    counts: Array,
    by_feature: Array,
    slope: float,
    floor: float,
    by_output: Array,
    out: Array,
    sums: Array,
) -> None:
    """out (size,) = log(1 + counts * by_output / (slope * by_feature + floor)).

    sums (2,) = the sum of `out` times `counts`, and that of `out` times `by_feature`.
    """

def normalizer_sums(
    pattern: Pattern,
    first: int,
    stop: int,
    ratios: Array,
    counts: Array,
    multipliers: Array,
    q: Array,
    out: Array,
) -> None:
    """q (n_features,) = counts / (ratios @ multipliers), where a ratio that is not stored is 1.

    out (2, n_outputs) gains q @ ratios, and (q**2 / counts) @ ratios**2. The multipliers sum to 1.
    """

def list_outputs(indptr: Array, features: Array, cursors: Array, outputs: Array) -> None:
    """From each output's features: list each feature's outputs at its cursor, unless that is -1."""

def scatter(
    pattern: Pattern, first_output: int, indptr: Array, features: Array, entries: Array, out: Array
) -> None:
    """Copy some outputs' entries into out (size,), where the pattern has their pairs."""
