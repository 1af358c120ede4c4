from .arrays import Array

BLOCK_BYTES: int
PLAIN_BITS: int

class Profile:
    def __init__(self, transitions: Array, odds: Array) -> None: ...
    def log_odds(self, letters: Array, ends: Array, out: Array) -> None: ...
    def count(
        self, letters: Array, ends: Array, weights: Array, log_odds: Array, counts: Array
    ) -> None: ...
