"""Strings to numbers."""

from ._prose import TEXTS, is_prose
from ._settings import NORMS, Settings
from ._sharded import TooManyTerms, fit_transform_shards, limited
from ._vectorizer import Vectorizer
from ._vocabulary import NoTerms, Strings

__all__ = ["Vectorizer"]
