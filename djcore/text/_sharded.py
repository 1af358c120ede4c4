"""Fits a vectoriser to documents that are kept in shards, reading each document once.

A shard counts against a vocabulary of its own. Those are merged, and its rows are renumbered.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array, ThreadPool, tfidf
from .._kernels.ngrams import TermTable
from .._shards import Shards, single_shard
from ._encoder import EncodedTexts, TextEncoder, choose_terms, fit_encoder, needs_occurrences
from ._rows import Piece, TermCounter
from ._settings import Settings, checked
from ._vocabulary import Strings, TermCounts, TermPool


class TooManyTerms(MemoryError):
    """`kept` says whether they are the chosen terms, or all that were found."""

    def __init__(self, n_terms: int, kept: bool) -> None:
        super().__init__(n_terms, kept)
        self.n_terms, self.kept = n_terms, kept


def _check_size(n_terms: int, limit: float, *, kept: bool) -> None:
    if n_terms > limit:
        raise TooManyTerms(n_terms, kept)


_limits: ContextVar[tuple[float, float]] = ContextVar("limits", default=(np.inf, np.inf))


@contextlib.contextmanager
def limited(found: int, kept: int) -> Iterator[None]:
    """Within it, a fit raises `TooManyTerms` before the terms can fill the memory.

    `found` bounds each vectoriser's terms before they are chosen, and `kept` its columns.
    """
    token = _limits.set((found, kept))
    try:
        yield
    finally:
        _limits.reset(token)


class _CountedShard(NamedTuple):
    """A shard's rows of counts. A column is a place in its group's tally."""

    n_documents: int
    groups: list[TermCounts]
    pieces: list[Piece]


class _Tallies:
    """A sum of shards' vocabularies.

    They are merged only when that may halve them, so the memory stays within a few times the
    vocabulary, and a long sum does not sort the first terms again at every step.
    """

    def __init__(self, parts: list[list[TermCounts]], most: float) -> None:
        self._parts, self._most = parts, most
        self._sizes = [sum(tally.n_terms for tally in part) for part in parts]
        _check_size(max(self._sizes), most, kept=False)

    def term_pool(self, pool: ThreadPool) -> TermPool:
        return TermPool(list(zip(*self._parts, strict=True)), pool)

    def __add__(self, other: _Tallies) -> _Tallies:
        both, pool = _Tallies(self._parts + other._parts, self._most), ThreadPool(1)
        if sum(both._sizes) < 2 * max(both._sizes):
            return both
        return _Tallies([both.term_pool(pool).merged(pool)], self._most)


def fit_transform_shards(
    arguments: dict[str, Any], documents: Shards[list[str]], pool: ThreadPool
) -> tuple[TextEncoder, Shards[EncodedTexts]]:
    """With `Vectorizer`'s arguments. The results do not depend on how the documents are cut."""
    max_found, max_kept = _limits.get()
    if documents.single_item is not None:
        encoder, pieces = fit_encoder(documents.single_item, arguments, pool, keep_rows=True)
        _check_size(sum(encoder.group_sizes), max_kept, kept=True)
        return encoder, single_shard(encoder.assemble(pieces, pool), pool)
    settings = checked(arguments)
    counted = documents.map(_count, settings, needs_occurrences(arguments))
    n_documents, tallies = counted.total(_tallies, max_found)
    term_pool = tallies.term_pool(pool)
    del tallies
    encoder, _ = choose_terms(term_pool, n_documents, arguments, settings, pool)
    del term_pool
    _check_size(sum(encoder.group_sizes), max_kept, kept=True)
    return encoder, counted.map(_weigh, encoder)


def _count(
    texts: list[str], pool: ThreadPool, settings: Settings, occurrences: bool
) -> _CountedShard:
    counter = TermCounter(texts, settings, pool, True, occurrences)
    term_pool = TermPool(counter.groups, pool)
    columns = term_pool.columns(np.ones(sum(term_pool.sizes), bool), pool)
    pieces = counter.pieces(columns, term_pool.sizes, pool)
    return _CountedShard(counter.n_documents, term_pool.merged(pool), pieces)


def _tallies(counted: _CountedShard, pool: ThreadPool, most: float) -> tuple[int, _Tallies]:
    return counted.n_documents, _Tallies([counted.groups], most)


def _columns(table: TermTable, strings: Strings) -> Array:
    blob = strings.blob.tobytes()
    terms = (blob[start:stop] for start, stop in pairwise(strings.offsets.tolist()))
    return np.fromiter(map(table.find, terms), np.int32)


def _weigh(counted: _CountedShard, pool: ThreadPool, encoder: TextEncoder) -> EncodedTexts:
    columns = [
        _columns(table, tally.strings)
        for table, tally in zip(encoder.tokenizer.tables, counted.groups, strict=True)
    ]

    def renumber(piece: Piece) -> Piece:
        # Both vocabularies are sorted, so the rows stay so.
        piece = [(indptr.copy(), entries.copy()) for indptr, entries in piece]
        for (indptr, entries), group in zip(piece, columns, strict=True):
            tfidf.renumber(indptr, entries, group)
        return piece

    return encoder.assemble(pool.map(renumber, counted.pieces), pool)
