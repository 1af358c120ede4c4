"""Merges the terms that each thread found, sorts them, and chooses those to keep."""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from numbers import Integral
from typing import NamedTuple, Self

import numpy as np

from .._kernels import Array, parallel_map, split, term_sort
from .._kernels.ngrams import TermTable

# The kernels read eight bytes at a time.
_PADDING = 8
# This many terms are sorted within a core's cache.
_BUCKET_SIZE = 8192


class EmptyVocabularyError(ValueError):
    """The documents left no vocabulary."""


class PackedStrings(NamedTuple):
    """String k is `buffer[offsets[k] : offsets[k + 1]]`, in UTF-8."""

    buffer: Array
    offsets: Array

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        encoded = [string.encode() for string in strings]
        offsets = _offsets(map(len, encoded))
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    def check(self, sizes: list[int]) -> None:
        """The kernels trust the offsets, which may have come from a file."""
        buffer, offsets = self
        if not (
            (buffer.dtype, offsets.dtype) == (np.uint8, np.int64)
            and all(isinstance(size, int) and size >= 0 for size in sizes)
            and offsets.shape == (sum(sizes) + 1,)
            and offsets[0] == 0
            and buffer.shape == (offsets[-1],)
            and (offsets[1:] > offsets[:-1]).all()
        ):
            raise ValueError("The vocabulary is corrupt: its offsets do not match its terms.")

    def table(self, start: int, stop: int) -> TermTable:
        """A hash table of strings `start` to `stop`, numbered from 0."""
        terms = TermTable()
        padded = np.concatenate([self.buffer, np.zeros(_PADDING, np.uint8)])
        terms.extend(padded, self.offsets[start : stop + 1])
        return terms

    def take(self, indices: Array) -> "PackedStrings":
        parts, offsets = split(len(indices), 10), np.zeros(len(indices) + 1, np.int64)
        parallel_map(
            lambda i: term_sort.term_lengths(self.offsets, indices[i], offsets[1:][i]), parts
        )
        buffer = np.empty(offsets.cumsum(out=offsets)[-1], np.uint8)
        parallel_map(lambda i: term_sort.gather(*self, indices[i], buffer, offsets[i]), parts)
        return PackedStrings(buffer, offsets)


def _offsets(sizes: Iterable[int]) -> Array:
    return np.cumsum([0, *sizes], dtype=np.int64)


class TermCounts:
    """Distinct terms and their counts as arrays, which `SortedTerms` takes like a `TermTable`."""

    def __init__(self, strings: PackedStrings, counts: Array) -> None:
        self.strings, self.counts = strings, counts
        self.n_terms, self.n_counts = counts.shape
        self.n_bytes = len(strings.buffer)

    def move_to(self, buffer: Array, start: int, ends: Array, counts: Array) -> None:
        buffer[start : start + self.n_bytes] = self.strings.buffer
        ends[: self.n_terms] = self.strings.offsets[1:] + start
        counts[: self.n_terms] = self.counts


class SortedTerms:
    """The terms of many tables, which it empties. Each group of tables is sorted on its own.

    `counts` is (n_terms, 1 or 2): the document frequency, and perhaps the total count. Like a mask
    of terms, it runs through the groups in turn.
    """

    def __init__(self, groups: Sequence[Sequence[TermTable | TermCounts]]) -> None:
        tables = [table for group in groups for table in group]
        self._first_tables = _offsets(map(len, groups))
        self._starts = starts = _offsets(table.n_terms for table in tables)
        if starts[-1] >= 2**31:
            raise ValueError("There are more than 2**31 terms.")
        byte_offsets = _offsets(table.n_bytes for table in tables)
        buffer = np.zeros(byte_offsets[-1] + _PADDING, np.uint8)
        offsets = np.zeros(starts[-1] + 1, np.int64)
        counts = np.empty((starts[-1], tables[0].n_counts), np.int64)
        parallel_map(
            lambda k: tables[k].move_to(
                buffer, byte_offsets[k], offsets[starts[k] + 1 :], counts[starts[k] :]
            ),
            range(len(tables)),
        )
        self._strings = PackedStrings(buffer, offsets)
        ranges = pairwise(starts[self._first_tables])
        found = [self._sort(start, stop, counts) for start, stop in ranges]
        self.sizes = [sum(len(sums) for _, sums in group) for group in found]
        self._buckets, sums = zip(*chain.from_iterable(found), strict=True)
        self._first_ranks = _offsets(map(len, sums))
        self.counts = np.concatenate(sums, out=counts[: sum(self.sizes)])

    def _sort(self, start: int, stop: int, counts: Array) -> list[tuple[Array, Array]]:
        """A sample sort. Equal terms fall into one bucket, where they are merged."""
        n_buckets = 1 << min(int((stop - start) // _BUCKET_SIZE).bit_length(), 8)
        sample = np.linspace(start, stop - 1, 16 * n_buckets * (n_buckets > 1), dtype=np.int64)
        splitters = np.sort(term_sort.prefix_keys(*self._strings, sample))[16::16].copy()
        partitions = parallel_map(
            lambda part: term_sort.partition(
                *self._strings, start + part.start, start + part.stop, splitters
            ),
            split(stop - start, 1) or [slice(0, 0)],
        )

        def sort(k: int) -> tuple[Array, Array]:
            bucket = np.concatenate([terms[edges[k] : edges[k + 1]] for terms, edges in partitions])
            return bucket, term_sort.sort_unique(*self._strings, counts, bucket)

        return parallel_map(sort, range(n_buckets))

    def strings(self, kept: Array) -> PackedStrings:
        terms = np.concatenate([bucket[bucket >= 0] for bucket in self._buckets])
        return self._strings.take(terms[kept])

    def merged(self) -> list[TermCounts]:
        """Each group's terms, sorted."""
        group_of = np.repeat(np.arange(len(self.sizes), dtype=np.int8), self.sizes)
        return [
            TermCounts(self.strings(group_of == k), counts.copy())
            for k, counts in enumerate(self.by_group(self.counts))
        ]

    def columns(self, kept: Array) -> list[list[Array]]:
        """For each table, the column within its group of each of its terms, or -1."""
        by_rank = np.concatenate([part.cumsum(dtype=np.int32) for part in self.by_group(kept)])
        by_rank *= kept
        by_rank -= 1
        columns = np.empty(self._starts[-1], np.int32)
        parallel_map(
            lambda k: term_sort.scatter_by_rank(
                self._buckets[k], by_rank[self._first_ranks[k] :], columns
            ),
            range(len(self._buckets)),
        )
        tables = np.split(columns, self._starts[1:-1])
        return [tables[start:stop] for start, stop in pairwise(self._first_tables)]

    def by_group(self, values: Array) -> list[Array]:
        return np.split(values, np.cumsum(self.sizes)[:-1])


def select_terms(
    terms: SortedTerms, n_documents: int, min_df: float, max_df: float, max_features: int | None
) -> Array:
    """A mask (n_terms,) of the terms to keep. `max_features` ranks them by their last count."""
    if not sum(terms.sizes):
        raise EmptyVocabularyError(
            f"The vocabulary is empty: the {n_documents} documents hold no term. A word has two or "
            "more characters and is not a stop word."
        )
    low, high = (df if isinstance(df, Integral) else df * n_documents for df in (min_df, max_df))
    if high < low:
        raise EmptyVocabularyError(
            f"max_df allows {high:g} documents, but min_df asks for {low:g}."
        )
    kept = (terms.counts[:, 0] >= low) & (terms.counts[:, 0] <= high)
    if not kept.any():
        raise EmptyVocabularyError("No terms remain. Lower min_df or raise max_df.")
    if max_features is not None and kept.sum() > max_features:
        masks = terms.by_group(kept)
        totals = terms.by_group(terms.counts[:, -1])
        # Character n-grams are far commoner than words, so the groups get equal quotas.
        first = max_features
        if len(masks) == 2:
            first = max((max_features + 1) // 2, max_features - masks[1].sum())
        quotas = first, max_features - min(first, masks[0].sum())
        for mask, total, quota in zip(masks, totals, quotas, strict=False):
            # The sort that scikit-learn uses, so that ties fall as they do there.
            mask[np.flatnonzero(mask)[np.argsort(-total[mask].astype(float))[quota:]]] = False
    return kept
