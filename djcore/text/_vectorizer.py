"""The transformer from strings to a sparse matrix."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from .._kernels import Array, ThreadPool, check_jobs, documents
from .._lazy import sparse
from ._input import batches
from ._rows import Piece, TermCounter, Tokenizer, assemble
from ._settings import Settings, checked
from ._vocabulary import Strings, TermPool, choose

# No word or run of words holds a colon.
_CHARACTER_PREFIX = "char:"
_CACHES = ("vocabulary_", "_tokenizer")
# A team of one starts no thread, so it needs no `with` block.
_ALONE = ThreadPool(1)


class Vectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns strings into a CSR matrix of sublinear tf-idf weights, or of counts.

    On ASCII text the result is that of scikit-learn's `TfidfVectorizer(sublinear_tf=True)`.
    Other text is normalised, and cut into tokens by rules that suit its script: see docs/text.md.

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

    idf_: Array
    _settings: dict[str, Any]
    _terms: Array
    _offsets: Array
    _sizes: list[int]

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
        with ThreadPool(check_jobs(self.n_jobs)) as pool:
            return self._fit(X, pool)

    def fit_transform(self, X: Iterable[Any], y: Any = None) -> Any:
        """Fit, and return the documents' matrix, in one pass."""
        with ThreadPool(check_jobs(self.n_jobs)) as pool:
            return self._fit_transform(X, pool, _configured_form())

    def transform(self, X: Iterable[Any]) -> Any:
        """The documents' matrix. Unknown terms are left out."""
        if isinstance(X, (list, tuple)) and len(X) == 1:
            return self._transform(X, _ALONE, _configured_form())
        with ThreadPool(check_jobs(self.n_jobs)) as pool:
            return self._transform(X, pool, _configured_form())

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Each column's term. With "word+char", the character n-grams start with "char:"."""
        strings = self._strings()
        names = np.empty(sum(self._sizes), object)
        names[:] = documents.unpack(*strings)
        names[self._sizes[0] :] = _CHARACTER_PREFIX + names[self._sizes[0] :]
        return names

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
        return hasattr(self, "_terms")

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k not in _CACHES}

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This Vectorizer is not fitted yet. Call fit first.")

    def _strings(self) -> Strings:
        self._check_fitted()
        strings = Strings(self._terms, self._offsets)
        strings.check(self._sizes)
        return strings

    def _fit(self, texts: Any, pool: ThreadPool) -> Self:
        self._learn(texts, pool, keep_rows=False)
        return self

    def _fit_transform(self, texts: Any, pool: ThreadPool, form: type = sparse.csr_array) -> Any:
        pieces = self._learn(texts, pool, keep_rows=True)
        return assemble(pieces, Settings(**self._settings), self._sizes, self._idf, pool, form)

    def _transform(self, texts: Any, pool: ThreadPool, form: type = sparse.csr_array) -> Any:
        reader = self._tokenizer
        pieces = [piece for batch in batches(texts) for piece in pool.map(reader.read, batch)]
        return assemble(pieces, reader.settings, self._sizes, self._idf, pool, form)

    def _learn(self, texts: Any, pool: ThreadPool, keep_rows: bool) -> list[Piece]:
        settings = checked(self.__dict__)
        counter = TermCounter(texts, settings, pool, keep_rows, self._needs_occurrences)
        term_pool = TermPool(counter.groups, pool)
        kept, sizes, idf = self._choose(term_pool, counter.n_documents, settings)
        pieces = counter.pieces(term_pool.columns(kept, pool), sizes, pool) if keep_rows else []
        self._adopt(settings._asdict(), term_pool.strings(kept, pool), sizes, idf)
        return pieces

    @property
    def _needs_occurrences(self) -> bool:
        return self.max_features is not None and not self.binary

    def _choose(
        self, term_pool: TermPool, n: int, settings: Settings
    ) -> tuple[Array, list[int], Array | None]:
        """A mask of the terms to keep from n documents, their number in each group, and the idf."""
        kept = choose(term_pool, n, self.min_df, self.max_df, self.max_features)
        sizes = [int(np.count_nonzero(mask)) for mask in term_pool.by_group(kept)]
        idf = None
        if self.use_idf and not self.counts:
            extra = float(self.smooth_idf)
            idf = term_pool.tallies[:, 0][kept] + extra
            np.log(np.divide(n + extra, idf, out=idf), out=idf)
            idf = np.add(idf, 1, out=idf).astype(settings.dtype, copy=False)
        return kept, sizes, idf

    def _adopt(
        self, settings: dict[str, Any], strings: Strings, sizes: list[int], idf: Array | None
    ) -> Self:
        for name in (*_CACHES, "idf_"):
            self.__dict__.pop(name, None)
        self._settings, (self._terms, self._offsets), self._sizes = settings, strings, sizes
        if idf is not None:
            self.idf_ = idf
        return self

    @property
    def _idf(self) -> Array | None:
        return self.__dict__.get("idf_")

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        strings = self._strings()
        edges = np.cumsum([0, *self._sizes])
        tables = [strings.table(start, stop) for start, stop in pairwise(edges)]
        if [table.n_terms for table in tables] != self._sizes:
            raise ValueError("The vocabulary is corrupt: a term is repeated.")
        return Tokenizer(Settings(**self._settings), tables)

    def _spans(self, text: str) -> Array:
        """A row (column, start, stop) for each word, which is `text[start:stop]`.

        The column is -1 where the word has none. Pairs of characters overlap.
        """
        spans = self._tokenizer.spans(text)
        if self._tokenizer.settings.groups[0][0] != "word":
            spans[:, 0] = -1
        return spans


def _configured_form() -> type:
    """A sparse matrix, or an array if scikit-learn is set to give those."""
    arrays = get_config().get("sparse_interface") == "sparray"
    return sparse.csr_array if arrays else sparse.csr_matrix
