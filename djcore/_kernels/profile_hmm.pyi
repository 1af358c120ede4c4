from .arrays import Array

BLOCK_BYTES: int
UNSCALED_BITS: int

class ProfileKernel:
    def __init__(self, transitions: Array, odds: Array) -> None:
        """`transitions` is (length + 1, 3, 3), and `odds` is (length, n_letters)."""
    def log_odds(self, letters: Array, indptr: Array, out: Array) -> None:
        """out (n_sequences,) = each sequence's log-odds, by the forward algorithm."""
    def expected_counts(
        self, letters: Array, indptr: Array, sample_weight: Array, log_odds: Array, counts: Array
    ) -> None:
        """Add the weighted counts of matched letters, then of non-zero transitions, to counts
        (n_sequences or 1, n_params), and write `log_odds`. Sequences of weight 0 are skipped."""

def align(log_a: Array, odds: Array, letters: Array) -> tuple[str, float]:
    """One sequence's Viterbi path, as a string of M, I and D, and its log-odds. The tables are
    logs, (length + 1, 3, 3) and (n_letters + 1, length), whose last row is a missing letter."""
