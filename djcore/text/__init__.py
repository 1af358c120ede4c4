"""Strings to numbers."""

from ._vectorizer import Vectorizer

__all__ = ["Vectorizer"]
