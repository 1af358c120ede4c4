"""Fits a vectoriser to documents that are kept in shards, reading each document once.

A shard counts against its own vocabulary. Those are merged, and its rows are renumbered.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array, parallel_map, tfidf
from .._kernels.ngrams import TermTable
from .._shards import Shards, single_shard
from ._encoder import EncodedTexts, TextEncoder, build_encoder, fit_encoder, needs_occurrences
from ._rows import CountChunk, TermCounter
from ._settings import Settings, check_settings
from ._vocabulary import PackedStrings, SortedTerms, TermCounts


class TooManyTermsError(MemoryError):
    """`kept` says whether they are the chosen terms, or all that were found."""

    def __init__(self, n_terms: int, kept: bool) -> None:
        super().__init__(n_terms, kept)
        self.n_terms, self.kept = n_terms, kept


def _check_size(n_terms: int, limit: float, *, kept: bool) -> None:
    if n_terms > limit:
        raise TooManyTermsError(n_terms, kept)


_limits: ContextVar[tuple[float, float]] = ContextVar("limits", default=(np.inf, np.inf))


@contextlib.contextmanager
def term_limits(found: int, kept: int) -> Iterator[None]:
    """Within it, a fit raises `TooManyTermsError` before the terms can fill the memory.

    `found` bounds each vectoriser's terms before they are chosen, and `kept` its columns.
    """
    token = _limits.set((found, kept))
    try:
        yield
    finally:
        _limits.reset(token)


class _CountedShard(NamedTuple):
    """A shard's rows of counts. A column is an index in its group's `TermCounts`."""

    n_documents: int
    groups: list[TermCounts]
    chunks: list[CountChunk]


class _VocabularySum:
    """A sum of shards' vocabularies.

    They are merged only when that may halve them, so the memory stays within a few times the
    vocabulary, and a long sum does not sort the first terms again at every step.
    """

    def __init__(self, parts: list[list[TermCounts]], max_terms: float) -> None:
        self._parts, self._max_terms = parts, max_terms
        self._sizes = [sum(counts.n_terms for counts in part) for part in parts]
        _check_size(max(self._sizes), max_terms, kept=False)

    def sorted_terms(self) -> SortedTerms:
        return SortedTerms(list(zip(*self._parts, strict=True)))

    def __add__(self, other: _VocabularySum) -> _VocabularySum:
        both = _VocabularySum(self._parts + other._parts, self._max_terms)
        if sum(both._sizes) < 2 * max(both._sizes):
            return both
        return _VocabularySum([both.sorted_terms().merged()], self._max_terms)


def fit_transform_shards(
    arguments: dict[str, Any], documents: Shards[list[str]]
) -> tuple[TextEncoder, Shards[EncodedTexts]]:
    """With `Vectorizer`'s arguments. The results do not depend on the sharding."""
    max_found, max_kept = _limits.get()
    if documents.single_item is not None:
        encoder, chunks = fit_encoder(documents.single_item, arguments, keep_rows=True)
        _check_size(sum(encoder.group_sizes), max_kept, kept=True)
        return encoder, single_shard(encoder.assemble(chunks))
    settings = check_settings(arguments)
    counted = documents.map(_count, settings, needs_occurrences(arguments))
    n_documents, counts = counted.total(_vocabulary_sum, max_found)
    sorted_terms = counts.sorted_terms()
    del counts
    encoder, _ = build_encoder(sorted_terms, n_documents, arguments, settings)
    del sorted_terms
    _check_size(sum(encoder.group_sizes), max_kept, kept=True)
    return encoder, counted.map(_encode_shard, encoder)


def _count(texts: list[str], settings: Settings, occurrences: bool) -> _CountedShard:
    counter = TermCounter(texts, settings, True, occurrences)
    sorted_terms = SortedTerms(counter.groups)
    columns = sorted_terms.columns(np.ones(sum(sorted_terms.sizes), bool))
    chunks = counter.chunks(columns, sorted_terms.sizes)
    return _CountedShard(counter.n_documents, sorted_terms.merged(), chunks)


def _vocabulary_sum(counted: _CountedShard, max_terms: float) -> tuple[int, _VocabularySum]:
    return counted.n_documents, _VocabularySum([counted.groups], max_terms)


def _columns(table: TermTable, strings: PackedStrings) -> Array:
    buffer = strings.buffer.tobytes()
    terms = (buffer[start:stop] for start, stop in pairwise(strings.offsets.tolist()))
    return np.fromiter(map(table.find, terms), np.int32)


def _encode_shard(counted: _CountedShard, encoder: TextEncoder) -> EncodedTexts:
    columns = [
        _columns(table, counts.strings)
        for table, counts in zip(encoder.tokenizer.tables, counted.groups, strict=True)
    ]

    def renumber(chunk: CountChunk) -> CountChunk:
        # Both vocabularies are sorted, so the rows stay so.
        chunk = [(indptr.copy(), entries.copy()) for indptr, entries in chunk]
        for (indptr, entries), group in zip(chunk, columns, strict=True):
            tfidf.renumber(indptr, entries, group)
        return chunk

    return encoder.assemble(parallel_map(renumber, counted.chunks))
