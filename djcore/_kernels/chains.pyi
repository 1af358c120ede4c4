from .arrays import Array

BLOCK_BYTES: int

class Chain:
    def __init__(self, start: Array, transitions: Array, emissions: Array) -> None: ...
    def log_prob(self, letters: Array, ends: Array, out: Array) -> None: ...
    def count(
        self,
        letters: Array,
        ends: Array,
        weights: Array,
        log_probs: Array,
        counts: Array,
        posteriors: Array | None = None,
    ) -> None: ...
    def viterbi(self, letters: Array, ends: Array, log_probs: Array, states: Array) -> None: ...

def walk(
    moves: Array, emissions: Array, ends: Array, chances: Array, states: Array, letters: Array
) -> None: ...
