from .arrays import Array

def softmax(scores: Array, columns: Array | None) -> Array:
    """Along each row of float64 scores (n, width): all of it, or at int64 columns (n, k) that lie
    within it, with k <= width."""
