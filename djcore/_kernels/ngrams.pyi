from .arrays import Array

class TermTable:
    n_counts: int
    def __init__(self, occurrences: bool = False) -> None:
        """Numbered terms, with counts of their documents and, if asked, their occurrences. Threads
        may share a table while none adds to it."""
    @property
    def n_terms(self) -> int:
        """The number of terms."""
    @property
    def n_bytes(self) -> int:
        """Their total length in UTF-8."""
    def extend(self, blob: Array | bytes, offsets: Array) -> None:
        """Add the new terms between the offsets (n + 1,). `blob` is padded."""
    def find(self, term: bytes) -> int:
        """A term's number, or -1."""
    def read(
        self,
        blob: bytes,
        ends: Array,
        kinds: Array,
        analyzer: str,
        min_n: int,
        max_n: int,
        stop_words: TermTable | None,
        add_new: bool,
    ) -> tuple[Array, Array]:
        """The `indptr` and the unsorted entries of packed documents. With `add_new`, terms are
        added and counted; without, new ones are skipped and each occurrence has an entry."""
    def move_to(self, blob: Array, start: int, ends: Array, counts: Array) -> None:
        """Empty the table into `blob[start:]`, ends (n_terms,) and counts (n_terms, n_counts)."""

def word_spans(blob: bytes, size: int, kinds: Array) -> Array:
    """The start and stop of each word in one packed document, (n_words, 2)."""
