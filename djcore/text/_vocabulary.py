"""Pools the terms that each thread found, sorts them, and chooses those to keep."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, pairwise
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._kernels import Array, ThreadPool, split, term_sort
from .._kernels.ngrams import TermTable
from .._linalg import indptr_from_lengths

# The kernels read eight bytes at a time.
_PADDING = 8
# This many terms are sorted within a core's cache.
_BUCKET = 8192


class NoTerms(ValueError):
    """The documents left no vocabulary."""


class Strings(NamedTuple):
    """String k is `blob[offsets[k] : offsets[k + 1]]`, in UTF-8."""

    blob: Array
    offsets: Array

    @classmethod
    def of(cls, strings: Sequence[str]) -> Strings:
        encoded = [string.encode() for string in strings]
        offsets = indptr_from_lengths([*map(len, encoded)])
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    def check(self, sizes: list[int]) -> None:
        """The kernels trust the offsets, which may have come from a file."""
        blob, offsets = self
        if not (
            (blob.dtype, offsets.dtype) == (np.uint8, np.int64)
            and all(isinstance(size, int) and size >= 0 for size in sizes)
            and offsets.shape == (sum(sizes) + 1,)
            and offsets[0] == 0
            and blob.shape == (offsets[-1],)
            and (offsets[1:] > offsets[:-1]).all()
        ):
            raise ValueError("The vocabulary is corrupt: its offsets do not match its terms.")

    def table(self, start: int, stop: int) -> TermTable:
        """A table that numbers these of the strings from 0."""
        terms = TermTable()
        padded = np.concatenate([self.blob, np.zeros(_PADDING, np.uint8)])
        terms.extend(padded, self.offsets[start : stop + 1])
        return terms

    def take(self, which: Array, pool: ThreadPool) -> Strings:
        parts, offsets = split(len(which), 10), np.zeros(len(which) + 1, np.int64)
        pool.map(
            lambda part: term_sort.term_lengths(self.offsets, which[part], offsets[1:][part]), parts
        )
        blob = np.empty(offsets.cumsum(out=offsets)[-1], np.uint8)
        pool.map(lambda part: term_sort.gather(*self, which[part], blob, offsets[part]), parts)
        return Strings(blob, offsets)


class TermCounts:
    """Distinct terms and their tallies, in plain arrays. A pool takes it as it takes a table."""

    def __init__(self, strings: Strings, tallies: Array) -> None:
        self.strings, self.tallies = strings, tallies
        self.n_terms, self.n_counts = tallies.shape
        self.n_bytes = len(strings.blob)

    def move_to(self, blob: Array, start: int, ends: Array, tallies: Array) -> None:
        blob[start : start + self.n_bytes] = self.strings.blob
        ends[: self.n_terms] = self.strings.offsets[1:] + start
        tallies[: self.n_terms] = self.tallies


class TermPool:
    """The terms of many tables, which it empties. Each group of tables is sorted on its own.

    `tallies` has a row for each distinct term, through the groups in turn, and so has a mask.
    """

    def __init__(
        self, groups: Sequence[Sequence[TermTable | TermCounts]], pool: ThreadPool
    ) -> None:
        tables = [table for group in groups for table in group]
        self._first_tables = indptr_from_lengths([*map(len, groups)])
        self._starts = starts = indptr_from_lengths([table.n_terms for table in tables])
        if starts[-1] >= 2**31:
            raise ValueError("There are more than 2**31 terms.")
        places = indptr_from_lengths([table.n_bytes for table in tables])
        blob = np.zeros(places[-1] + _PADDING, np.uint8)
        offsets = np.zeros(starts[-1] + 1, np.int64)
        tallies = np.empty((starts[-1], tables[0].n_counts), np.int64)
        pool.map(
            lambda k: tables[k].move_to(
                blob, places[k], offsets[starts[k] + 1 :], tallies[starts[k] :]
            ),
            range(len(tables)),
        )
        self._strings = Strings(blob, offsets)
        ranges = pairwise(starts[self._first_tables])
        found = [self._sort(start, stop, tallies, pool) for start, stop in ranges]
        self.sizes = [sum(len(sums) for _, sums in group) for group in found]
        self._buckets, sums = zip(*chain.from_iterable(found), strict=True)
        self._first_ranks = indptr_from_lengths([*map(len, sums)])
        self.tallies = np.concatenate(sums, out=tallies[: sum(self.sizes)])

    def _sort(
        self, start: int, stop: int, tallies: Array, pool: ThreadPool
    ) -> list[tuple[Array, Array]]:
        """A sample sort. Equal terms fall into one bucket, where they are merged."""
        n_buckets = 1 << min(int((stop - start) // _BUCKET).bit_length(), 8)
        sample = np.linspace(start, stop - 1, 16 * n_buckets * (n_buckets > 1), dtype=np.int64)
        splitters = np.sort(term_sort.prefix_keys(*self._strings, sample))[16::16].copy()
        dealt = pool.map(
            lambda part: term_sort.partition(
                *self._strings, start + part.start, start + part.stop, splitters
            ),
            split(stop - start, 1) or [slice(0, 0)],
        )

        def sort(k: int) -> tuple[Array, Array]:
            bucket = np.concatenate([terms[edges[k] : edges[k + 1]] for terms, edges in dealt])
            return bucket, term_sort.sort_unique(*self._strings, tallies, bucket)

        return pool.map(sort, range(n_buckets))

    def strings(self, kept: Array, pool: ThreadPool) -> Strings:
        terms = np.concatenate([bucket[bucket >= 0] for bucket in self._buckets])
        return self._strings.take(terms[kept], pool)

    def merged(self, pool: ThreadPool) -> list[TermCounts]:
        """Each group's terms, sorted."""
        group_of = np.repeat(np.arange(len(self.sizes), dtype=np.int8), self.sizes)
        return [
            TermCounts(self.strings(group_of == k, pool), tallies.copy())
            for k, tallies in enumerate(self.by_group(self.tallies))
        ]

    def columns(self, kept: Array, pool: ThreadPool) -> list[list[Array]]:
        """For each table, the column within its group of each of its terms, or -1."""
        by_rank = np.concatenate([part.cumsum(dtype=np.int32) for part in self.by_group(kept)])
        by_rank *= kept
        by_rank -= 1
        columns = np.empty(self._starts[-1], np.int32)
        pool.map(
            lambda k: term_sort.scatter_by_rank(
                self._buckets[k], by_rank[self._first_ranks[k] :], columns
            ),
            range(len(self._buckets)),
        )
        tables = np.split(columns, self._starts[1:-1])
        return [tables[start:stop] for start, stop in pairwise(self._first_tables)]

    def by_group(self, values: Array) -> list[Array]:
        return np.split(values, np.cumsum(self.sizes)[:-1])


def choose(
    term_pool: TermPool, n_documents: int, min_df: float, max_df: float, most: int | None
) -> Array:
    """A mask of the terms to keep. The last tally decides which are the most frequent."""
    if not sum(term_pool.sizes):
        raise NoTerms(
            f"The vocabulary is empty: the {n_documents} documents hold no term. A word has two or "
            "more characters and is not a stop word."
        )
    low, high = (df if isinstance(df, Integral) else df * n_documents for df in (min_df, max_df))
    if high < low:
        raise NoTerms(f"max_df allows {high:g} documents, but min_df asks for {low:g}.")
    kept = (term_pool.tallies[:, 0] >= low) & (term_pool.tallies[:, 0] <= high)
    if not kept.any():
        raise NoTerms("No terms remain. Lower min_df or raise max_df.")
    if most is not None and kept.sum() > most:
        masks = term_pool.by_group(kept)
        totals = term_pool.by_group(term_pool.tallies[:, -1])
        # Character n-grams are far commoner than words, so the groups share the room equally.
        first = max((most + 1) // 2, most - masks[1].sum()) if len(masks) == 2 else most
        shares = first, most - min(first, masks[0].sum())
        for mask, total, share in zip(masks, totals, shares, strict=False):
            # The sort that scikit-learn uses, so that ties fall as they do there.
            mask[np.flatnonzero(mask)[np.argsort(-total[mask].astype(float))[share:]]] = False
    return kept
