"""Adds a batch of documents to a fitted vocabulary and its document frequencies."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array, sparse_update
from ._encoder import EncodedTexts, TextEncoder
from ._rows import TermCounter
from ._vocabulary import PackedStrings, SortedTerms


class GrownVocabulary(NamedTuple):
    encoder: TextEncoder
    #: For each of its columns, the term's column in the old encoder, or -1.
    old_columns: Array
    #: The batch, by the new encoder.
    rows: EncodedTexts


def grow_vocabulary(
    old: TextEncoder, texts: list[str], arguments: dict[str, Any], n_seen: float, decay: float
) -> GrownVocabulary:
    """`old` counted `n_seen` documents, which now count `decay` times as much.

    `arguments` are the `Vectorizer`'s. A new term must pass `min_df` and `max_df` in this batch.
    """
    counter = TermCounter(texts, old.settings, True, False)
    found = SortedTerms(counter.groups)
    strings, df = found.strings(np.ones(sum(found.sizes), bool)), found.counts[:, 0]
    old_ends, ends = np.cumsum([0, *old.group_sizes]), np.cumsum([0, *found.sizes])
    places, is_known = np.empty(len(df), np.int64), np.empty(len(df), bool)
    for k in range(len(found.sizes)):
        part = slice(ends[k], ends[k + 1])
        sparse_update.search_terms(
            old.terms.buffer,
            old.terms.offsets[old_ends[k] : old_ends[k + 1] + 1],
            strings.buffer,
            strings.offsets[part.start : part.stop + 1],
            places[part],
            is_known[part].view(np.uint8),
        )
        places[part] += old_ends[k]
    limits = arguments["min_df"], arguments["max_df"]
    low, high = (n if isinstance(n, Integral) else n * len(texts) for n in limits)
    is_new = ~is_known & (df >= low) & (df <= high)
    kept, n_added = is_known | is_new, np.append(0, np.cumsum(is_new))
    columns, new_ends = places + n_added[:-1], old_ends + n_added[ends]

    is_old = np.ones(new_ends[-1], bool)
    is_old[columns[is_new]] = False
    order = np.empty(len(is_old), np.int64)
    order[is_old], order[columns[is_new]] = np.arange(old_ends[-1]), np.flatnonzero(is_new)
    terms = _joined(old.terms, strings).take((order + old_ends[-1] * ~is_old).astype(np.int32))
    idf = None
    if old.idf is not None:
        smoothing, counts = float(arguments["smooth_idf"]), np.zeros(len(is_old))
        known = (n_seen + smoothing) * np.exp(1 - np.asarray(old.idf, np.float64)) - smoothing
        counts[is_old] = decay * known.clip(0)
        counts[columns[kept]] += df[kept]
        # Without smoothing, a term that has faded away counts as seen once.
        ratios = (decay * n_seen + len(texts) + smoothing) / (counts + smoothing).clip(1)
        idf = (np.log(ratios.clip(1)) + 1).astype(old.settings.dtype)
    sizes = np.diff(new_ends).tolist()
    encoder = TextEncoder(old.settings, terms, sizes, idf)

    within_group = found.by_group(np.where(kept, columns, -1) - new_ends[:-1].repeat(found.sizes))
    by_table = [
        [group.astype(np.int32)[ranks] for ranks in tables]
        for group, tables in zip(within_group, found.columns(np.ones_like(kept)), strict=True)
    ]
    rows = encoder.assemble(counter.chunks(by_table, sizes))
    return GrownVocabulary(encoder, np.where(is_old, order, -1), rows)


def _joined(first: PackedStrings, second: PackedStrings) -> PackedStrings:
    offsets = np.append(first.offsets, second.offsets[1:] + len(first.buffer))
    return PackedStrings(np.append(first.buffer, second.buffer), offsets)


def with_terms(encoder: TextEncoder, kept: Array) -> TextEncoder:
    """With only the terms of a mask (n_terms,)."""
    parts = np.split(kept, np.cumsum(encoder.group_sizes)[:-1])
    terms = encoder.terms.take(np.flatnonzero(kept).astype(np.int32))
    idf = None if encoder.idf is None else encoder.idf[kept]
    return TextEncoder(encoder.settings, terms, [int(part.sum()) for part in parts], idf)
