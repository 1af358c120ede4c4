from .arrays import Array

def standardize(
    raw: Array, columns: Array, centre: Array, spread: Array, farthest: float, out: Array
) -> bool: ...
def slopes(
    z: Array,
    seen: Array | None,
    mean: Array,
    inverse_spread: Array,
    scale: Array,
    R: Array,
    out: Array,
) -> None: ...
