"""How `--memory` is shared out. Nothing here depends on the threads, so neither does the model."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sklearn.base import is_classifier

from .._errors import DataError, counted, size
from .._limits import memory_limit
from ..io import Data, data_bytes, text_bytes
from ..sources import Text
from ..text import TooManyTerms, Vectorizer, limited
from ._model import Model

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


class NoRoomForTerms(DataError):
    pass


class MemoryBudget:
    def __init__(self, memory: Any) -> None:
        self.memory = memory_limit(memory)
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

    def most_columns(self, model: Model, data: Data, labels: Iterable[str | None]) -> int:
        """The terms that each source of text has room for, beside the files' own columns."""
        n, width = n_components(model.estimator, labels), model.schema["width"]
        # A column's own statistics and its name cost as much as two more components.
        most = self.most_parameters // (n + 2) - width
        if most < 0:
            needed = f"{counted(n, 'component')} over {counted(width, 'column')}"
            raise self.refusal(data, f"a model of {needed} needs more. Use fewer of either")
        return most // max(len(text_sources(model.estimator)), 1)

    @contextlib.contextmanager
    def for_model(self, model: Model, data: Data, labels: Iterable[str | None]) -> Iterator[None]:
        """Within it, a fit is refused as soon as its vocabulary is known to be too large."""
        most = self.most_columns(model, data, labels)
        try:
            with limited(self.most_terms, most):
                yield
        except TooManyTerms as error:
            cause = (
                f"the model has room for {most:,} terms, not {error.n_terms:,}. Keep fewer with "
                "--max-features or --min-df"
                if error.kept
                else f"the text has {error.n_terms:,} distinct terms or more, which are counted "
                "before --max-features or --min-df can choose. Try shorter --ngrams or --kmers"
            )
            raise self.refusal(data, cause, NoRoomForTerms) from None

    def refusal(self, data: Data, cause: str, kind: type[DataError] = DataError) -> DataError:
        return kind(
            f"{', '.join(data._files)}: there is {size(self.memory)} of memory, and {cause}. "
            "--memory lifts the limit."
        )


def text_sources(estimator: Any) -> list[Text]:
    sources = getattr(estimator, "sources", [])
    listed = sources if isinstance(sources, list | tuple) else [sources]
    return [source for source in listed if isinstance(source, Text)]


def vectorizers(estimator: Any) -> list[Vectorizer]:
    return [source.vectorizer or Vectorizer() for source in text_sources(estimator)]


def n_components(estimator: Any, labels: Iterable[str | None]) -> int:
    classes = set(labels) - {None} if is_classifier(estimator) else {None}
    given = getattr(estimator, "n_components", 1)
    if isinstance(given, Mapping):
        return sum(given.get(label, 1) for label in classes)
    return max(len(classes), 1) * (given if isinstance(given, int) and given > 0 else 1)


def work(data: Data, vectorizers: list[Vectorizer], n_components: int, tuned: bool = False) -> int:
    """About the memory that a fit to these rows takes, apart from the model."""
    more = max(map(_entries_a_byte, vectorizers), default=0) * 32 * text_bytes(data)
    fit = _FIT * data_bytes(data) + more + _BYTES_A_SCORE * n_components * len(data)
    return int(fit * (_TUNING if tuned else 1))


def _entries_a_byte(vectorizer: Vectorizer) -> float:
    """The terms that a text gives for each of its bytes, beyond its words."""

    def n_lengths(lengths: Any) -> int:
        return max(1, min(lengths[1] - lengths[0] + 1, 20))

    analyzer, n = vectorizer.analyzer, n_lengths(vectorizer.ngram_range)
    if not analyzer.startswith("word"):
        return n
    return (n - 1) / 4 + (n_lengths(vectorizer.char_range) if analyzer == "word+char" else 0)
