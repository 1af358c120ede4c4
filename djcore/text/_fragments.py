"""Sums a value for each character n-gram of a text into the words that hold it."""

from bisect import bisect_left, bisect_right
from collections import Counter
from typing import Any

import numpy as np

from .._kernels import Array, ngrams
from .._lazy import sparse
from . import _unicode
from ._encoder import TextEncoder

# Texts are taken about this many characters at a time.
_CHUNK_CHARACTERS = 1 << 17


def sum_into_words(encoder: TextEncoder, texts: list[str], values: Any) -> tuple[Any, Array]:
    """From CSR values (n_texts, n_terms) to (n_texts, n_names) with the same row sums; and names.

    The names are the encoder's words and runs of words, and then the texts' other words. Values
    come back as they are unless the encoder has n-grams of characters within words.
    """
    names = encoder.feature_names()
    if not encoder.n_fragments:
        return values, names
    n_words = len(names) - encoder.n_fragments
    index, fragments = _FragmentIndex(encoder, n_words), values[:, n_words:]
    fragments.sort_indices()
    chunk = np.cumsum([len(text) + 1 for text in texts]) // _CHUNK_CHARACTERS
    chunks = np.split(np.arange(len(texts)), np.flatnonzero(np.diff(chunk)) + 1)
    parts = [index.sums([texts[row] for row in rows], fragments[rows]) for rows in chunks]
    words, width = values[:, :n_words], n_words + len(index.new_words)
    for part in (words, *parts):
        part.resize(part.shape[0], width)
    names = np.append(names[:n_words], np.array(list(index.new_words), object))
    return words + sparse.vstack(parts, "csr"), names


class _FragmentIndex:
    """Which word each n-gram of a token belongs to. A token is what stands between spaces."""

    def __init__(self, encoder: TextEncoder, n_words: int) -> None:
        self._encoder, self._n_words = encoder, n_words
        #: The column of each word that the vocabulary lacks.
        self.new_words: dict[str, int] = {}
        self._links: dict[str, Array] = {}

    def sums(self, texts: list[str], values: Any) -> Any:
        """From sorted CSR values (n_texts, n_fragments) to CSR (n_texts, n_words so far)."""
        buffer, ends = _unicode.pack(texts, self._encoder.settings.lowercase)
        rows, counts, links = [], [], [np.zeros((0, 2), np.int64)]
        for row, (start, stop) in enumerate(zip([0, *ends.tolist()], ends.tolist(), strict=False)):
            for token, count in Counter(buffer[start:stop].decode().split()).items():
                if token not in self._links:
                    self._links[token] = self._link(token)
                links.append(self._links[token])
                rows.append(row)
                counts.append(count)
        sizes = [len(part) for part in links[1:]]
        row_of, count_of = (np.repeat(np.array(a, np.int64), sizes) for a in (rows, counts))
        (fragment, word), stored = np.concatenate(links).T, values.tocoo()
        keys = np.append(stored.row.astype(np.int64) * values.shape[1] + stored.col, 2**62)
        entry = np.searchsorted(keys, wanted := row_of * values.shape[1] + fragment)
        # A value of zero is not stored.
        found = keys[entry] == wanted
        entry, count_of = entry[found], count_of[found]
        parts = stored.data[entry] * count_of / np.bincount(entry, count_of)[entry]
        shape = len(texts), self._n_words + len(self.new_words)
        return sparse.csr_array((parts, (row_of[found], word[found])), shape)

    def _link(self, token: str) -> Array:
        """A row (n-gram, word) for each known n-gram, and each word that it overlaps or is next to.

        A token with no word, such as "?" or "I", stands for one.
        """
        text, find = f" {token} ".encode(), self._encoder.tokenizer.tables[-1].find
        spans = ngrams.word_spans(text + bytes(8), len(text), _unicode.CHAR_CLASSES).tolist()
        spans = spans or [[1, len(text) - 1]]
        columns = [self._column(text[start:stop]) for start, stop in spans]
        if len(columns) == 1:
            indptr, entries = self._encoder.tokenizer.count([token], False)[-1]
            fragments = (entries[: indptr[-1]] >> np.uint64(32)).astype(np.int64)
            return np.column_stack([fragments, np.full(len(fragments), columns[0])])
        starts, stops = zip(*spans, strict=True)
        edges = [k for k, byte in enumerate(text) if byte & 0xC0 != 0x80] + [len(text)]
        (_, low, high), length, links = self._encoder.settings.groups[-1], len(edges) - 1, []
        for n in range(min(low, length), min(high, length) + 1):
            for start, stop in zip(edges, edges[n:], strict=False):
                if (fragment := find(text[start:stop])) >= 0:
                    first = min(bisect_right(stops, start), len(spans) - 1)
                    last = max(bisect_left(starts, stop), first + 1)
                    links += [(fragment, column) for column in columns[first:last]]
        return np.array(links, np.int64).reshape(-1, 2)

    def _column(self, word: bytes) -> int:
        if self._n_words and (column := self._encoder.tokenizer.tables[0].find(word)) >= 0:
            return int(column)
        return self.new_words.setdefault(word.decode(), self._n_words + len(self.new_words))
