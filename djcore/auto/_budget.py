"""How `--memory` is divided. It ignores the number of threads, so the model does too."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._errors import DataError, TooLargeError, format_size, plural
from .._fitting import JointSettings, listed_sources, prefers_sparse_weights
from .._limits import limit_memory, memory_limit
from ..io import Data, data_bytes, text_bytes
from ..models import JointDensityClassifier, MultiLabelClassifier
from ..sources import CHARACTER_FEATURES, Multinomial, Text, adds_characters
from ..text import TooManyTermsError, Vectorizer, term_limits
from ._model import Model

# Python, the libraries and a reader's buffers.
_BASE_BYTES = 224 << 20
# A fit in memory takes up to this many times the bytes of its rows; tuning, this many times more.
_FIT_FACTOR, _TUNING_FACTOR = 6, 5
# Larger shards save no time, and let fewer threads work.
_MAX_SHARD_BYTES = 256 << 20
_MAX_SAMPLE_BYTES = 64 << 20
# The solver's vectors, the sums of shards, and the fitted attributes.
_BYTES_PER_PARAMETER = 100
_BYTES_PER_SCORE = 32
# The squared hinge keeps a few duals for each row, which take as much as this many scores.
_HINGE_SCORES = 12
# While vocabularies are being merged.
_BYTES_PER_TERM = 200
# Tuning costs some ten fits, which is slow past both of these.
_MAX_TUNED_CLASSES, _MAX_TUNED_SCORES = 100, 5_000_000


class VocabularyTooLarge(DataError):
    """The terms of a text, or their weights, exceed the memory budget."""


class MemoryBudget:
    """The bytes, parameters and terms that each stage of training may use."""

    def __init__(self, memory: Any) -> None:
        self.memory = memory_limit(memory)
        self.available = max(self.memory - _BASE_BYTES, self.memory // 4)
        #: The file's bytes to read at a time.
        self.batch_bytes = min(self.available // 64, 8 << 20)
        self.sample_bytes = min(self.available // 16, _MAX_SAMPLE_BYTES)
        #: For all the shards in memory at once. The rest is for the model.
        self.cache_bytes = self.available // 3
        # Each shard costs some passes over the model, so a few large ones are fastest.
        self.shard_bytes = min(self.cache_bytes, _MAX_SHARD_BYTES)
        self.model_bytes = self.available - self.cache_bytes
        self.max_parameters = self.model_bytes // _BYTES_PER_PARAMETER
        self.max_terms = self.available // _BYTES_PER_TERM

    def max_text_features(self, model: Model, data: Data, labels: Iterable[str | None]) -> int:
        """The most terms that each text source may keep. Raises if even none would not fit."""
        n, n_features = weights_per_column(model.estimator, labels), model.schema["width"]
        # A column's own statistics and its name cost as much as two more components.
        limit = self.max_parameters // (n + 2) - n_features
        if limit < 0:
            n = n_components(model.estimator, labels)
            needed = f"{plural(n, 'component')} over {plural(n_features, 'column')}"
            raise self.error(data, f"a model of {needed} needs more. Use fewer of either")
        return limit // max(len(text_sources(model.estimator)), 1)

    @contextlib.contextmanager
    def limit_vocabulary(
        self, model: Model, data: Data, labels: Iterable[str | None]
    ) -> Iterator[None]:
        """Within it, a fit stops as soon as its terms or weights are known to be too many."""
        limit = self.max_text_features(model, data, labels)
        try:
            with term_limits(self.max_terms, limit), limit_memory(self.model_bytes):
                yield
        except TooManyTermsError as error:
            cause = (
                f"the model has room for {limit:,} terms, not {error.n_terms:,}. Keep fewer with "
                "--max-features or --min-df"
                if error.kept
                else f"the text has {error.n_terms:,} distinct terms or more, which are counted "
                "before --max-features or --min-df can choose. Try shorter --ngrams or --kmers"
            )
            raise self.error(data, cause, VocabularyTooLarge) from None
        except DataError as error:
            if not isinstance(error.__cause__, TooLargeError):
                raise
            raise VocabularyTooLarge(
                f"{error} That memory is the model's share of {format_size(self.memory)}; see "
                "--memory, --min-df and --max-features."
            ) from None

    def error(self, data: Data, cause: str, kind: type[DataError] = DataError) -> DataError:
        return kind(
            f"{', '.join(data._files)}: there is {format_size(self.memory)} of memory, and "
            f"{cause}. --memory lifts the limit."
        )


def is_slow_to_tune(n_samples: int, n_classes: int) -> bool:
    return n_classes > _MAX_TUNED_CLASSES and n_samples * n_classes > _MAX_TUNED_SCORES


def text_sources(estimator: Any) -> list[Text]:
    sources = getattr(estimator, "sources", [])
    sources = sources if isinstance(sources, list | tuple) else [sources]
    return [source for source in sources if isinstance(source, Text)]


def vectorizers(estimator: Any, default: Vectorizer | None = None) -> list[Vectorizer]:
    return [source.vectorizer or default or Vectorizer() for source in text_sources(estimator)]


def default_vectorizer(sample: Data, n_samples: int, n_labels: int) -> Vectorizer:
    """What default settings would give `n_samples` texts that are like these."""
    n_texts = len(sample) * max(len(sample.text_columns), 1)
    length = text_bytes(sample) / n_texts - "".__sizeof__()
    rich = adds_characters(n_samples, length * n_samples, n_labels)
    settings: dict[str, Any] = CHARACTER_FEATURES if rich else {}
    return Vectorizer(**settings)


def n_components(estimator: Any, labels: Iterable[str | None]) -> int:
    """The number of components over all classes."""
    classes = set(labels) - {None} if is_classifier(estimator) else {None}
    setting = getattr(estimator, "n_components", 1)
    if isinstance(setting, Mapping):
        return sum(setting.get(label, 1) for label in classes)
    return max(len(classes), 1) * (setting if isinstance(setting, int) and setting > 0 else 1)


def _many_multinomial_classes(estimator: Any, classes: set[str | None]) -> bool:
    return (
        isinstance(estimator, JointDensityClassifier)
        and prefers_sparse_weights(len(classes))
        and estimator.sources != "infer"
        and all(isinstance(source, Multinomial) for source in listed_sources(estimator.sources))
    )


def weights_per_column(estimator: Any, labels: Iterable[str | None]) -> int:
    """The least that a column has. Sparse weights are counted by the fit, once it has the rows."""
    n = n_components(estimator, classes := set(labels) - {None})
    is_sparse = _many_multinomial_classes(estimator, classes) and estimator.sparse_weights
    return (
        1 if isinstance(estimator, MultiLabelClassifier) or (is_sparse and n == len(classes)) else n
    )


def takes_hinge(estimator: Any, labels: Iterable[str | None]) -> bool:
    """Whether it is sure to, for having many classes or several labels a row. It does not tune."""
    classes = set(labels) - {None}
    return isinstance(estimator, MultiLabelClassifier) or (
        _many_multinomial_classes(estimator, classes)
        and JointSettings.of(estimator).takes_hinge(
            listed_sources(estimator.sources), np.array(list(classes), object)
        )
    )


def scores_per_row(estimator: Any, labels: Collection[str | None]) -> int:
    """What a fit that does not tune holds for each row of a shard."""
    return _HINGE_SCORES if takes_hinge(estimator, labels) else n_components(estimator, labels)


def scores_in_memory(n_classes: int, is_joint: bool) -> int:
    """As `scores_per_row`, for all the rows at once and before the sources are chosen.

    With many classes, a joint model takes the squared hinge or scores a block of rows at a time.
    """
    return _HINGE_SCORES if is_joint and prefers_sparse_weights(n_classes) else n_classes


def score_bytes(n_samples: int, n_scores: int) -> int:
    return _BYTES_PER_SCORE * n_samples * n_scores


def tuning_bytes(fit_bytes: int) -> int:
    return _TUNING_FACTOR * fit_bytes


def fit_bytes(data: Data, vectorizers: list[Vectorizer], n_scores: int) -> int:
    """The approximate memory of a fit to these rows, apart from the model's parameters."""
    ngram_bytes = max(map(_extra_terms_per_byte, vectorizers), default=0) * 32 * text_bytes(data)
    return int(_FIT_FACTOR * data_bytes(data) + ngram_bytes + score_bytes(len(data), n_scores))


def _extra_terms_per_byte(vectorizer: Vectorizer) -> float:
    """The terms that a text gives for each of its bytes, beyond its words."""

    def n_lengths(lengths: Any) -> int:
        return max(1, min(lengths[1] - lengths[0] + 1, 20))

    analyzer, n = vectorizer.analyzer, n_lengths(vectorizer.ngram_range)
    if not analyzer.startswith("word"):
        return n
    return (n - 1) / 4 + (n_lengths(vectorizer.char_range) if analyzer == "word+char" else 0)
