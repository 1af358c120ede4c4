from .arrays import Array

class MissingBlocks:
    def __init__(
        self, z: Array, rows: Array, patterns: Array, index: Array, precision: Array, linear: Array
    ) -> None:
        """Row `rows[i]` of z (n, d) lacks the columns `patterns[index[i]]`, and is 0 there. Equal
        indices should be adjacent. `precision` is (d, d, k), and `linear` (d, k) is its product
        with the means. An instance serves one thread."""
    def add_scores(self, out: Array) -> None:
        """Turn the log densities of those rows of z, in out (n, k), into the marginal ones."""
    def add_sums(self, R: Array, first: Array, half: Array) -> None:
        """Add what the missing values are expected to add to the sums, weighted by R (n, k), of z
        and of z z': the first to `first` (d, k), and the second to `half` (d, d, k) plus its
        transpose."""
