"""How `--memory` is shared out. Nothing here depends on the threads, so neither does the model."""

from __future__ import annotations

from typing import Any

from ..io import Data, DataError
from ..io._errors import size
from ..io._joining import n_bytes, text_bytes
from ..io._options import Options
from ..text import Vectorizer

#: Python, the libraries and a reader at work.
BASE = 224 << 20
# A fit in memory takes up to this many times the bytes of its rows; tuning, this many times more.
_FIT, _TUNING = 6, 5
# Larger shards save no time, and let fewer threads work.
_LARGEST_SHARD = 256 << 20
_LARGEST_SAMPLE = 64 << 20
# The solver's vectors, the sums of shards, and the fitted attributes.
_BYTES_A_PARAMETER = 100
_BYTES_A_SCORE = 32
# While vocabularies are being merged.
_BYTES_A_TERM = 200


class Budget:
    def __init__(self, memory: Any) -> None:
        self.memory = Options(max_memory=memory or 0).max_memory
        self.spare = max(self.memory - BASE, self.memory // 4)
        #: The file's bytes to read at a time.
        self.batch = min(self.spare // 64, 8 << 20)
        self.sample = min(self.spare // 16, _LARGEST_SAMPLE)
        #: What all the shards at work may take, and one of them. The rest is for the model.
        self.shards = self.spare // 3
        # Each shard costs some passes over the model, so fewer are better than more side by side.
        self.shard = min(self.shards, _LARGEST_SHARD)
        self.most_parameters = (self.spare - self.shards) // _BYTES_A_PARAMETER
        self.most_terms = self.spare // _BYTES_A_TERM

    def refusal(self, data: Data, cause: str) -> DataError:
        return DataError(
            f"{', '.join(data._files)}: there is {size(self.memory)} of memory, and {cause}. "
            "--memory lifts the limit."
        )


def work(data: Data, vectorizers: list[Vectorizer], n_components: int, tuned: bool = False) -> int:
    """About the memory that a fit to these rows takes, apart from the model."""
    more = max(map(_entries_a_byte, vectorizers), default=0) * 32 * text_bytes(data)
    fit = _FIT * n_bytes(data) + more + _BYTES_A_SCORE * n_components * len(data)
    return int(fit * (_TUNING if tuned else 1))


def _entries_a_byte(vectorizer: Vectorizer) -> float:
    """The terms that a text gives for each of its bytes, beyond its words."""

    def n_lengths(lengths: Any) -> int:
        return max(1, min(lengths[1] - lengths[0] + 1, 20))

    analyzer, n = vectorizer.analyzer, n_lengths(vectorizer.ngram_range)
    if not analyzer.startswith("word"):
        return n
    return (n - 1) / 4 + (n_lengths(vectorizer.char_range) if analyzer == "word+char" else 0)
