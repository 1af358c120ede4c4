"""Strings to numbers."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from ._encoder import EncodedTexts, TextEncoder
from ._prose import TEXTS, is_prose
from ._sharded import TooManyTerms, fit_transform_shards, limited
from ._state import VECTORIZER_STATE
from ._vocabulary import NoTerms

__all__ = ["Vectorizer"]

if TYPE_CHECKING:
    from ._vectorizer import Vectorizer
else:
    # It imports scikit-learn.
    __getattr__ = lazy_exports(__name__, Vectorizer="._vectorizer")
