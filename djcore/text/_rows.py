"""Reads documents into rows of counts, piece by piece."""

from queue import LifoQueue
from typing import Any, TypeAlias

import numpy as np

from .._kernels import Array, ThreadPool, ngrams, tfidf
from . import _unicode
from ._input import batches
from ._settings import Settings
from ._vocabulary import Strings

# For each group of columns, the `indptr` and the entries of some documents.
Piece: TypeAlias = list[tuple[Array, Array]]

# Each thread that learns has tables of its own, so their number bounds the memory.
_MOST_LEARNERS = 16


class Tokenizer:
    """A table of terms for each group of columns, and the rules for finding terms."""

    def __init__(self, settings: Settings, tables: list[ngrams.TermTable]) -> None:
        self.settings = settings
        self.tables = tables
        words = settings.stop_words
        self._stop_words = Strings.of(words).table(0, len(words)) if words else None

    def count(self, texts: list[str], learning: bool) -> Piece:
        blob, ends = _unicode.pack(texts, self.settings.lowercase)
        return [
            table.read(
                blob, ends, _unicode.KIND_OF, analyzer, low, high, self._stop_words, learning
            )
            for table, (analyzer, low, high) in zip(self.tables, self.settings.groups, strict=True)
        ]

    def read(self, texts: list[str]) -> Piece:
        """The known terms of the documents, sorted."""
        piece = []
        for table, (indptr, entries) in zip(self.tables, self.count(texts, False), strict=True):
            tfidf.sort_rows(indptr, entries, table.n_terms)
            piece.append((indptr, entries[: indptr[-1]].copy()))
        return piece

    def spans(self, text: str) -> Array:
        edges, parts = _unicode.clusters(text, self.settings.lowercase)
        blob, ends = _unicode.pack(["".join(parts)], False)
        words = ngrams.word_spans(blob, ends[0], _unicode.KIND_OF)
        part_ends = np.cumsum([len(part.encode()) for part in parts])
        first, last = (np.searchsorted(part_ends, words - [0, 1], side="right")).T
        columns = [self.tables[0].find(blob[start:stop]) for start, stop in words.tolist()]
        return np.array([columns, np.take(edges, first), np.take(edges, last + 1)], np.int64).T


class TermCounter:
    """One pass over the documents. Terms get their numbers by chance, until they are sorted."""

    def __init__(
        self, texts: Any, settings: Settings, pool: ThreadPool, keep_rows: bool, occurrences: bool
    ) -> None:
        readers = [
            Tokenizer(settings, [ngrams.TermTable(occurrences) for _ in settings.groups])
            for _ in range(min(pool.size, _MOST_LEARNERS))
        ]
        idle: LifoQueue[int] = LifoQueue()
        for k in range(len(readers)):
            idle.put(k)

        def learn(piece: list[str]) -> tuple[int, Piece] | None:
            k = idle.get()
            try:
                rows = readers[k].count(piece, True)
            finally:
                idle.put(k)
            return (k, rows) if keep_rows else None

        self.n_documents = 0
        self._found: list[tuple[int, Piece]] = []
        for batch in batches(texts):
            self._found += filter(None, pool.map(learn, batch))
            self.n_documents += sum(map(len, batch))
            batch.clear()
        self.groups = [list(group) for group in zip(*(r.tables for r in readers), strict=True)]

    def pieces(self, columns: list[list[Array]], sizes: list[int], pool: ThreadPool) -> list[Piece]:
        """Hand over the rows, sorted, given each table's columns and each group's width."""

        def renumber(found: tuple[int, Piece]) -> Piece:
            k, piece = found
            for (indptr, entries), group, size in zip(piece, columns, sizes, strict=True):
                tfidf.renumber(indptr, entries, group[k])
                tfidf.sort_rows(indptr, entries, size)
            return piece

        found, self._found = self._found, []
        return pool.map(renumber, found)
