"""Strings to numbers."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from ._encoder import EncodedTexts, TextEncoder
from ._fragments import sum_into_words
from ._free_text import TEXT_COLUMN_NAMES, is_free_text
from ._state import VECTORIZER_STATE
from ._vocabulary import EmptyVocabularyError

__all__ = ["Vectorizer"]

if TYPE_CHECKING:
    from ._embedder import Embedder, ModelVersion
    from ._growth import grow_vocabulary, with_terms
    from ._sharded import TooManyTermsError, fit_transform_shards, term_limits
    from ._vectorizer import Vectorizer
else:
    # A prediction needs none of these, and `Vectorizer` imports scikit-learn.
    __getattr__ = lazy_exports(
        __name__,
        "._embedder",
        grow_vocabulary="._growth",
        with_terms="._growth",
        TooManyTermsError="._sharded",
        fit_transform_shards="._sharded",
        term_limits="._sharded",
        Vectorizer="._vectorizer",
    )
