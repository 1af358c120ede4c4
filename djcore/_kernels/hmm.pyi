from .arrays import Array

BLOCK_BYTES: int

class HMMKernel:
    def __init__(self, start: Array, transitions: Array, emissions: Array) -> None:
        """Probabilities: (n_states,), (n_states, n_states) and (n_states, n_letters)."""
    def log_prob(self, letters: Array, indptr: Array, out: Array) -> None:
        """out (n_sequences,) = log p(sequence), by the forward algorithm."""
    def expected_counts(
        self,
        letters: Array,
        indptr: Array,
        sample_weight: Array,
        log_probs: Array,
        counts: Array,
        posteriors: Array | None = None,
    ) -> None:
        """Add the weighted counts of starts, transitions and emissions to counts (n_sequences or 1,
        n_params). Write log_probs (n_sequences,) and posteriors (len(letters), n_states)."""
    def viterbi(self, letters: Array, indptr: Array, log_probs: Array, states: Array) -> None:
        """Write each likeliest path to states (len(letters),), and its joint log_probs."""

def sample(
    transitions: Array,
    emissions: Array,
    indptr: Array,
    uniforms: Array,
    states: Array,
    letters: Array,
) -> None:
    """Draw `states` and `letters` (n,) from cumulative probabilities, with uniforms (n, 2). The
    last row of transitions (n_states + 1, n_states) is the start."""

def counts_to_gradients(counts: Array, p: Array, offsets: Array, scale: Array) -> None:
    """counts (n, n_params) = scale * (counts - p * their sum), within each distribution between two
    `offsets`. `p` and `scale` are (n_params,)."""
