"""A fitted vocabulary and its weighting. It needs NumPy alone; `Vectorizer` wraps it."""

import copy
import functools
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array, documents, parallel_map, text_scores, tfidf
from .._linalg import SparseMatrix
from ._input import batches
from ._rows import CountChunk, TermCounter, Tokenizer
from ._settings import Settings, check_settings
from ._unicode import CHAR_CLASSES, classify, normalize
from ._vocabulary import PackedStrings, SortedTerms, select_terms

# No word or run of words holds a colon.
_CHARACTER_PREFIX = "char:"
_INT32_MAX = 2**31 - 1


class EncodedTexts(NamedTuple):
    """CSR arrays with sorted indices, of `shape` (n_documents, n_terms)."""

    values: Array
    indices: Array
    indptr: Array
    shape: tuple[int, int]

    def to_matrix(self) -> SparseMatrix:
        values = self.values if self.values.dtype.kind == "f" else self.values.astype(np.float32)
        return SparseMatrix(self.indptr.astype(np.int64), self.indices, values, self.shape)

    def to_scipy(self, cls: type) -> Any:
        """As an instance of `cls`, one of SciPy's CSR classes."""
        # SciPy's checks on new arrays would take longer than all the rest for one short document.
        shape = self.shape
        X = copy.copy(_empty_row(cls, shape[1])) if shape[0] == 1 else _empty(cls, shape)
        X.data, X.indices, X.indptr = self.values, self.indices, self.indptr
        return X


def _empty(cls: type, shape: tuple[int, int]) -> Any:
    X = cls(shape)
    X.has_canonical_format = True
    return X


@functools.lru_cache(maxsize=32)
def _empty_row(cls: type, width: int) -> Any:
    return _empty(cls, (1, width))


@dataclass(eq=False)
class TextEncoder:
    settings: Settings
    #: Sorted within each group of columns: words, and then perhaps character n-grams.
    terms: PackedStrings
    group_sizes: list[int]
    #: Of shape (n_terms,).
    idf: Array | None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "tokenizer"}

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        self.terms.check(self.group_sizes)
        ends = np.cumsum([0, *self.group_sizes])
        tables = [self.terms.table(start, stop) for start, stop in pairwise(ends)]
        if [table.n_terms for table in tables] != self.group_sizes:
            raise ValueError("The vocabulary is corrupt: a term is repeated.")
        return Tokenizer(self.settings, tables)

    def encode(self, texts: Any) -> EncodedTexts:
        """The tf-idf weights or counts, (n_documents, n_terms). Unknown terms are left out."""
        read = self.tokenizer.read
        chunks = [chunk for batch in batches(texts) for chunk in parallel_map(read, batch)]
        return self.assemble(chunks)

    def known_share(self, texts: Any) -> Array:
        """The share (n_documents,) of each one's words and runs of words that are known, or 0."""
        share = self.tokenizer.known_share
        return np.concatenate(
            [part for batch in batches(texts) for part in parallel_map(share, batch)]
        )

    def assemble(self, chunks: list[CountChunk]) -> EncodedTexts:
        """Weight chunks of counts, and join them. They are emptied as the matrix fills."""
        first_rows, first_entries, n_entries = [0], [0], 0
        for chunk in chunks:
            for indptr, _ in chunk:
                n_entries += indptr.item(-1)
            first_rows.append(first_rows[-1] + len(indptr) - 1)
            first_entries.append(n_entries)
        settings, shape = self.settings, (first_rows[-1], sum(self.group_sizes))
        index = np.int32 if max(n_entries, *shape) <= _INT32_MAX else np.int64
        indptr, indices = np.zeros(shape[0] + 1, index), np.empty(n_entries, index)
        values = np.empty(n_entries, self._float_dtype)
        weighting = self._checked_idf(), settings.binary, settings.sublinear, settings.norm

        def fill(k: int) -> None:
            ends, start = indptr[first_rows[k] + 1 : first_rows[k + 1] + 1], first_entries[k]
            tfidf.write_csr(
                chunks[k], self.group_sizes[0], ends, indices, values, start, *weighting
            )
            chunks[k].clear()

        parallel_map(fill, range(len(chunks)))
        if settings.dtype.startswith("int"):
            values = values.astype(settings.dtype)
        return EncodedTexts(values, indices, indptr, shape)

    @property
    def _float_dtype(self) -> Any:
        return np.float32 if self.settings.dtype == "float32" else np.float64

    def _checked_idf(self) -> Array | None:
        if self.idf is None:
            return None
        idf, n_terms = np.ascontiguousarray(self.idf, self._float_dtype), sum(self.group_sizes)
        if idf.shape != (n_terms,):
            raise ValueError(f"idf_ has shape {idf.shape}, but there are {n_terms} terms.")
        return idf

    def scorer(self, *weights: Any) -> text_scores.TextScorer:
        """What encodes and scores in one call. `weights` are its arguments after `idf`."""
        tables = self.tokenizer.tables, self.tokenizer.stop_words
        return text_scores.TextScorer(
            self.settings, *tables, CHAR_CLASSES, classify, normalize, self._checked_idf(), *weights
        )

    def feature_names(self) -> Array:
        """Each column's term, as objects."""
        self.terms.check(self.group_sizes)
        names, n_words = np.empty(sum(self.group_sizes), object), self.group_sizes[0]
        names[:] = documents.unpack(*self.terms)
        names[n_words:] = _CHARACTER_PREFIX + names[n_words:]
        return names

    @property
    def n_fragments(self) -> int:
        """The number of n-grams of characters within words, which are the last columns."""
        return self.group_sizes[-1] if self.settings.groups[-1][0] == "char_wb" else 0

    def normalized(self, text: str) -> str:
        """As the terms are spelled."""
        return normalize(text, self.settings.lowercase)

    def spans(self, text: str) -> Array:
        """A row (column, start, stop) for each word, which is `text[start:stop]`.

        The column is -1 where the word has none. Pairs of characters overlap.
        """
        spans = self.tokenizer.spans(text)
        if self.settings.groups[0][0] != "word":
            spans[:, 0] = -1
        return spans


def fit_encoder(
    texts: Any, arguments: dict[str, Any], *, keep_rows: bool
) -> tuple[TextEncoder, list[CountChunk]]:
    """Fit in one pass, with `Vectorizer`'s arguments. `keep_rows` also returns the counts."""
    settings = check_settings(arguments)
    counter = TermCounter(texts, settings, keep_rows, needs_occurrences(arguments))
    sorted_terms = SortedTerms(counter.groups)
    encoder, kept = build_encoder(sorted_terms, counter.n_documents, arguments, settings)
    if not keep_rows:
        return encoder, []
    return encoder, counter.chunks(sorted_terms.columns(kept), encoder.group_sizes)


def needs_occurrences(arguments: dict[str, Any]) -> bool:
    """Whether the choice of terms needs their totals, and not only their document frequencies."""
    return arguments["max_features"] is not None and not arguments["binary"]


def build_encoder(
    sorted_terms: SortedTerms, n_documents: int, arguments: dict[str, Any], settings: Settings
) -> tuple[TextEncoder, Array]:
    """The encoder, and a mask of the terms that it keeps."""
    limits = (arguments[name] for name in ("min_df", "max_df", "max_features"))
    kept = select_terms(sorted_terms, n_documents, *limits)
    sizes = [int(np.count_nonzero(mask)) for mask in sorted_terms.by_group(kept)]
    idf = None
    if arguments["use_idf"] and not arguments["counts"]:
        smoothing = float(arguments["smooth_idf"])
        idf = sorted_terms.counts[:, 0][kept] + smoothing
        np.log(np.divide(n_documents + smoothing, idf, out=idf), out=idf)
        idf = np.add(idf, 1, out=idf).astype(settings.dtype, copy=False)
    return TextEncoder(settings, sorted_terms.strings(kept), sizes, idf), kept
