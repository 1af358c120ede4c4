from collections.abc import Callable, Sequence
from typing import Any

from .arrays import Array
from .ngrams import TermTable

class TextScorer:
    def __init__(
        self,
        settings: Any,
        tables: list[TermTable],
        stop_words: TermTable | None,
        kinds: Array,
        classify: Callable[[int], int],
        normalize: Callable[[str, bool, bool], str],
        idf: Array | None,
        intercepts: Array,
        log_norm: Array | None,
        row_of_column: Array | None,
        dense: Array,
        steps: Array | None,
        sparse: tuple[Array, Array, Array, Array] | None,
        scale: float,
        offsets: Array | None,
    ) -> None:
        """For a text's row x: `intercepts + x @ weights - x.sum() * log_norm`. With `offsets`,
        that times `scale`, plus them. No shape is checked.

        The weights have a row for each column, or for each value of `row_of_column`. They are
        `dense` (n_rows, width); or with `steps` (n_rows,), int8 times those; or with `sparse`, as
        `sparse_weights.product` takes them: its dense_row, offsets, outputs and sparse.
        """
    def scores(self, texts: Sequence[Any], max_characters: int) -> Array | None:
        """Of shape (len(texts), width). None and NaN are empty texts. It gives None if another item
        is no string, or if several texts have over `max_characters` together."""
