"""Strings to numbers."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from ._encoder import EncodedTexts, TextEncoder
from ._fragments import sum_into_words
from ._free_text import TEXT_COLUMN_NAMES, is_free_text
from ._growth import grow_vocabulary, with_terms
from ._sharded import TooManyTermsError, fit_transform_shards, term_limits
from ._state import VECTORIZER_STATE
from ._vocabulary import EmptyVocabularyError

__all__ = ["Vectorizer"]

if TYPE_CHECKING:
    from ._vectorizer import Vectorizer
else:
    # It imports scikit-learn.
    __getattr__ = lazy_exports(__name__, Vectorizer="._vectorizer")
