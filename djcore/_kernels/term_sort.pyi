from .arrays import Array

def prefix_keys(blob: Array, offsets: Array, terms: Array) -> Array:
    """Numbers (len(terms),) that order the terms by their first seven bytes."""

def partition(
    blob: Array, offsets: Array, start: int, stop: int, splitters: Array
) -> tuple[Array, Array]:
    """Bucket the terms from `start` to `stop` by their keys among 2^k - 1 splitters, k <= 8.
    Returns the terms and the buckets' bounds (2^k + 1,)."""

def sort_unique(blob: Array, offsets: Array, counts: Array, terms: Array) -> Array:
    """Sort `terms` in place, and complement the bits of each that repeats the one before. Returns
    the rows of counts (n_terms, n_counts), summed for each distinct term."""

def scatter_by_rank(terms: Array, by_rank: Array, by_term: Array) -> None:
    """by_term[term] = by_rank[its rank], for terms that `sort_unique` has sorted."""

def term_lengths(offsets: Array, terms: Array, lengths: Array) -> None:
    """lengths (len(terms),) = each term's number of bytes."""

def gather(blob: Array, offsets: Array, terms: Array, out: Array, starts: Array) -> None:
    """Copy each term's bytes to `out`, at its place in starts (len(terms),)."""
