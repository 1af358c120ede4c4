"""The transformer from strings to a sparse matrix."""

import functools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from .._fields import PicklesByFields
from .._kernels import Array, ThreadPool, check_jobs
from .._lazy import sparse
from ._encoder import TextEncoder, fit_encoder
from ._state import VECTORIZER_STATE


class Vectorizer(PicklesByFields, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns strings into a CSR matrix of sublinear tf-idf weights, or of counts.

    On ASCII text the result is that of scikit-learn's `TfidfVectorizer(sublinear_tf=True)`.
    Other text is normalised, and tokenised by rules that suit its script: see docs/guide/text.md.

    Parameters
    ----------
    analyzer : {"word", "char", "char_wb", "word+char"}
        The units of the n-grams. "char_wb" keeps them within words, padded with a space.
        "word+char" gives the columns of "word" and then those of "char_wb", with equal weight.
    ngram_range : (int, int)
        The shortest and the longest n-gram. With "word+char", that of the words.
    char_range : (int, int)
        The same for the characters of "word+char".
    min_df, max_df : int or float
        Keep the terms in at least, and at most, this many documents. A float is a share.
    max_features : int or None
        Keep only this many of the most frequent terms.
    stop_words : "english", list of str or None
        Words to remove before n-grams of words are formed.
    lowercase : bool
        Ignore letter case.
    counts : bool
        Give raw counts, whatever `sublinear_tf`, `use_idf` and `norm` say.
    binary : bool
        Count a term at most once in a document.
    sublinear_tf : bool
        Replace a count by 1 + log(count).
    use_idf, smooth_idf : bool
        Multiply by 1 + log(documents / documents with the term). Smoothing adds 1 to both.
    norm : {"l2", "l1"} or None
        Scale each row to unit length.
    dtype : float32 or float64
        With `counts=True`, also int32 or int64.
    n_jobs : int or None
        Threads; -1 is all the cores. The result does not depend on it.

    Attributes
    ----------
    vocabulary_ : dict
        Each term's column. It is built on first use.
    idf_ : array of shape (n_terms,)
        Each column's weight, if `use_idf` is in effect.
    """

    _codec = VECTORIZER_STATE
    _fitted: TextEncoder

    def __init__(
        self,
        *,
        analyzer: str = "word",
        ngram_range: tuple[int, int] = (1, 1),
        char_range: tuple[int, int] = (2, 5),
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        stop_words: str | Iterable[str] | None = None,
        lowercase: bool = True,
        counts: bool = False,
        binary: bool = False,
        sublinear_tf: bool = True,
        use_idf: bool = True,
        smooth_idf: bool = True,
        norm: str | None = "l2",
        dtype: Any = np.float32,
        n_jobs: int | None = -1,
    ) -> None:
        self.analyzer = analyzer
        self.ngram_range = ngram_range
        self.char_range = char_range
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.stop_words = stop_words
        self.lowercase = lowercase
        self.counts = counts
        self.binary = binary
        self.sublinear_tf = sublinear_tf
        self.use_idf = use_idf
        self.smooth_idf = smooth_idf
        self.norm = norm
        self.dtype = dtype
        self.n_jobs = n_jobs

    def fit(self, X: Iterable[Any], y: Any = None) -> Self:
        """Learn the terms and their weights in one pass, keeping no document and no row."""
        with ThreadPool(check_jobs(self.n_jobs)):
            return self._set(fit_encoder(X, self.__dict__, keep_rows=False)[0])

    def fit_transform(self, X: Iterable[Any], y: Any = None) -> Any:
        """Fit, and return the documents' matrix, in one pass."""
        with ThreadPool(check_jobs(self.n_jobs)):
            encoder, chunks = fit_encoder(X, self.__dict__, keep_rows=True)
            self._set(encoder)
            return encoder.assemble(chunks).to_scipy(_csr_class())

    def transform(self, X: Iterable[Any]) -> Any:
        """The documents' matrix. Unknown terms are left out."""
        if isinstance(X, (list, tuple)) and len(X) == 1:
            return self._encoder().encode(X).to_scipy(_csr_class())
        with ThreadPool(check_jobs(self.n_jobs)):
            return self._encoder().encode(X).to_scipy(_csr_class())

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Each column's term. With "word+char", the character n-grams start with "char:"."""
        return self._encoder().feature_names()

    @property
    def idf_(self) -> Array:
        if (idf := self._encoder().idf) is None:
            raise AttributeError("This Vectorizer has no idf_, since use_idf is not in effect.")
        return idf

    @idf_.setter
    def idf_(self, idf: Any) -> None:
        self._fitted = replace(self._encoder(), idf=idf)

    @functools.cached_property
    def vocabulary_(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.get_feature_names_out().tolist())}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def _encoder(self) -> TextEncoder:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This Vectorizer is not fitted yet. Call fit first.")
        return self._fitted

    def _set(self, encoder: TextEncoder) -> Self:
        self.__dict__.pop("vocabulary_", None)
        self._fitted = encoder
        return self


def _csr_class() -> type:
    """A sparse matrix, or an array if scikit-learn is set to give those."""
    arrays = get_config().get("sparse_interface") == "sparray"
    return sparse.csr_array if arrays else sparse.csr_matrix
