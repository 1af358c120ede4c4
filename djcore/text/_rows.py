"""Reads documents into rows of counts, chunk by chunk."""

from queue import LifoQueue
from typing import Any, TypeAlias

import numpy as np

from .._kernels import Array, current_pool, ngrams, parallel_map, tfidf
from . import _unicode
from ._input import batches
from ._settings import Settings
from ._vocabulary import PackedStrings

# For each group of columns, the `indptr` and the entries of some documents.
CountChunk: TypeAlias = list[tuple[Array, Array]]

# Each tokenizer that adds terms has its own tables, so their number bounds the memory.
_MAX_TOKENIZERS = 16


class Tokenizer:
    """A table of terms for each group of columns, and the rules for finding terms."""

    def __init__(self, settings: Settings, tables: list[ngrams.TermTable]) -> None:
        self.settings = settings
        self.tables = tables
        words = settings.stop_words
        self.stop_words = PackedStrings.of(words).table(0, len(words)) if words else None

    def count(self, texts: list[str], add_terms: bool) -> CountChunk:
        """Unsorted counts. Unknown terms are skipped, or with `add_terms` added to the tables."""
        buffer, ends = _unicode.pack(texts, self.settings.lowercase)
        return [
            table.read(
                buffer,
                ends,
                _unicode.CHAR_CLASSES,
                analyzer,
                low,
                high,
                self.stop_words,
                add_terms,
            )
            for table, (analyzer, low, high) in zip(self.tables, self.settings.groups, strict=True)
        ]

    def read(self, texts: list[str]) -> CountChunk:
        """The known terms of the documents, sorted."""
        chunk = []
        for table, (indptr, entries) in zip(self.tables, self.count(texts, False), strict=True):
            tfidf.sort_rows(indptr, entries, table.n_terms)
            chunk.append((indptr, entries[: indptr[-1]].copy()))
        return chunk

    def known_share(self, texts: list[str]) -> Array:
        """The share (n_texts,) of each text's terms in the first group that the table has, or 0."""
        first = self.settings._replace(groups=self.settings.groups[:1])
        totals = []
        for table, add_terms in ((self.tables[0], False), (ngrams.TermTable(), True)):
            ((indptr, entries),) = Tokenizer(first, [table]).count(texts, add_terms)
            totals.append(np.diff(np.append(0, np.cumsum(entries.astype(np.uint32)))[indptr]))
        return totals[0] / np.maximum(totals[1], 1)

    def spans(self, text: str) -> Array:
        edges, parts = _unicode.clusters(text, self.settings.lowercase)
        buffer, ends = _unicode.pack(["".join(parts)], False)
        words = ngrams.word_spans(buffer, ends[0], _unicode.CHAR_CLASSES)
        part_ends = np.cumsum([len(part.encode()) for part in parts])
        first, last = (np.searchsorted(part_ends, words - [0, 1], side="right")).T
        columns = [self.tables[0].find(buffer[start:stop]) for start, stop in words.tolist()]
        return np.array([columns, np.take(edges, first), np.take(edges, last + 1)], np.int64).T


class TermCounter:
    """One pass over the documents. Terms are numbered as they are met, until they are sorted."""

    def __init__(self, texts: Any, settings: Settings, keep_rows: bool, occurrences: bool) -> None:
        tokenizers = [
            Tokenizer(settings, [ngrams.TermTable(occurrences) for _ in settings.groups])
            for _ in range(min(current_pool().size, _MAX_TOKENIZERS))
        ]
        idle: LifoQueue[int] = LifoQueue()
        for k in range(len(tokenizers)):
            idle.put(k)

        def count_chunk(chunk: list[str]) -> tuple[int, CountChunk] | None:
            k = idle.get()
            try:
                rows = tokenizers[k].count(chunk, True)
            finally:
                idle.put(k)
            return (k, rows) if keep_rows else None

        self.n_documents = 0
        self._chunks: list[tuple[int, CountChunk]] = []
        for batch in batches(texts):
            self._chunks += filter(None, parallel_map(count_chunk, batch))
            self.n_documents += sum(map(len, batch))
            batch.clear()
        self.groups = [list(group) for group in zip(*(r.tables for r in tokenizers), strict=True)]

    def chunks(self, columns: list[list[Array]], sizes: list[int]) -> list[CountChunk]:
        """Release the chunks, renumbered by each table's `columns`. `sizes` are the groups'."""

        def renumber(found: tuple[int, CountChunk]) -> CountChunk:
            k, chunk = found
            for (indptr, entries), group, size in zip(chunk, columns, sizes, strict=True):
                tfidf.renumber(indptr, entries, group[k])
                tfidf.sort_rows(indptr, entries, size)
            return chunk

        found, self._chunks = self._chunks, []
        return parallel_map(renumber, found)
