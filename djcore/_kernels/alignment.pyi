from .arrays import Array

BLOCK_BYTES: int

def align(moves: Array, odds: Array, letters: Array) -> tuple[str, float]: ...
