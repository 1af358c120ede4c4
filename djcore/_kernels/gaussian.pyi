from .arrays import Array

class FeatureProducts:
    def __init__(
        self,
        X: Array,
        scaling: Array,
        max_z: float,
        has_missing: bool,
        n_components: int,
        use_float32: bool = False,
    ) -> None:
        """Products with the `gaussian_features` of C-contiguous X (n, d), made a batch at a time.
        `scaling` (2, d) is the centers and scales. An instance serves one call, and only `e_step`
        may `use_float32`."""
    def product(self, table: Array, out: Array, add: bool) -> None:
        """out (n, k) = features @ table (n_features, k), or += with `add`."""
    def transposed_product(self, R: Array, sums: Array) -> None:
        """sums (n_features, k) = features.T @ R (n, k)."""
    def e_step(self, table: Array, sample_weight: Array, sums: Array) -> float:
        """Both products, with the first's weighted softmax as R. Returns the log-likelihood."""

def column_moments(X: Array, sample_weight: Array, out: Array) -> None:
    """Write to out (5, d) each column's minimum, maximum, weight sum, mean less the minimum, and
    weighted sum of squares about the mean. NaN in X (n, d) is missing."""

def standardize(
    X: Array, columns: Array, center: Array, std: Array, max_z: float, out: Array
) -> bool:
    """out (n, d) = (X[:, columns] - center) / std, clipped. Returns whether any is NaN."""

def pack(mean: Array, variance: Array, floor: float, min_excess: float, theta: Array) -> None:
    """From mean and variance (k, d), write theta (2 * k * d,): mean / variance, then t, where
    variance = floor + (1 - floor) exp(-t) is at least `min_excess` above the floor."""

def unpack(theta: Array, floor: float, out: Array, terms: Array) -> float:
    """From theta (2, k, d), write variances and means to out (2, k, d), and to terms (3d + 1, k)
    the coefficients of z, z^2 and 1 in each log density, then the sum of those last. Returns the
    loss of one pseudo-row in every component."""

def gradients(
    z: Array,
    observed: Array | None,
    mean: Array,
    inverse_std: Array,
    scale: Array,
    R: Array,
    out: Array,
) -> None:
    """With z (n, d) and u = (z - mean) / std, out (n, k * 2 * d) = R * scale * (u, u^2 - 1), and 0
    where not `observed`. `mean` is (k, d), `scale` (k, 2, d) and `R` (n, k)."""
