"""Encoders that take in a batch's new words and categories, and that give up their rarest."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data import Dataset
from .._fields import unwrapped
from .._inference import CategoryEncoder, DocumentEncoder, Encoder, column_categories
from .._kernels import Array
from .._settings import is_auto
from ..sources import Source
from ..text import TextEncoder, grow_vocabulary, with_terms


class GrownEncoder(NamedTuple):
    encoder: Encoder
    #: The batch, as it gives it.
    rows: Any
    #: For each term, or each category column after column, its old position or -1. None if the
    #: encoder has neither.
    old_positions: Array | None = None


def grown_encoder(
    source: Source, encoder: Encoder, dataset: Dataset, n_seen: float, decay: float
) -> GrownEncoder:
    """The encoder has met `n_seen` rows, which now count `decay` times as much."""
    if (old := _text_encoder(encoder)) is not None:
        assert isinstance(encoder, DocumentEncoder)
        texts, arguments = encoder.documents(dataset), vars(encoder.vectorizer)
        new, old_columns, rows = grow_vocabulary(old, texts, arguments, n_seen, decay)
        return GrownEncoder(_with_text_encoder(encoder, new), rows.to_matrix(), old_columns)
    if isinstance(encoder, CategoryEncoder):
        return _grown_categories(encoder, dataset, is_auto(getattr(source, "categories", "auto")))
    return GrownEncoder(encoder, encoder.encode(dataset))


def _text_encoder(encoder: Encoder) -> TextEncoder | None:
    found = unwrapped(encoder.vectorizer) if isinstance(encoder, DocumentEncoder) else None
    return found if isinstance(found, TextEncoder) else None


def _with_text_encoder(encoder: DocumentEncoder, new: TextEncoder) -> DocumentEncoder:
    return replace(encoder, vectorizer=copy.copy(encoder.vectorizer)._set(new))


def _grown_categories(encoder: CategoryEncoder, dataset: Dataset, may_grow: bool) -> GrownEncoder:
    """New values come after a column's old ones. Bins stay as they are."""
    codes, categories = encoder.encode(dataset), list(encoder.categories)
    for k, position in enumerate(encoder.columns.positions):
        if may_grow and encoder.bin_edges[k] is None and codes[:, k].min() < 0:
            cells, values = column_categories(dataset, position)
            is_new = (codes[:, k] < 0) & (cells >= 0)
            new, ranks = np.unique(cells[is_new], return_inverse=True)
            codes[is_new, k] = len(categories[k]) + ranks
            categories[k] = _appended(categories[k], values[new])
    old_positions, first = [], 0
    for old, new in zip(encoder.categories, categories, strict=True):
        old_positions += [first + np.arange(len(old)), np.full(len(new) - len(old), -1)]
        first += len(old)
    grown = replace(encoder, categories=categories)
    return GrownEncoder(grown, codes, np.concatenate(old_positions))


def _appended(old: Array, new: Array) -> Array:
    if not (len(old) and len(new)):
        return old if len(old) else new
    kinds = {old.dtype.kind, new.dtype.kind}
    return np.concatenate(
        [old, new], dtype=None if len(kinds) == 1 or kinds <= set("iuf") else object
    )


def commonest(
    source: Source, encoder: Encoder, count: Callable[[], Array], cap: int | None
) -> Array | None:
    """A mask of the terms or categories to keep, given a way to `count` them; None for them all.

    A text keeps `cap` terms, or fewer if its vectoriser says so, and a column `cap` categories.
    """
    if (text_encoder := _text_encoder(encoder)) is not None:
        sizes, is_free = [sum(text_encoder.group_sizes)], [True]
        cap = min(filter(None, (cap, vars(encoder)["vectorizer"].max_features)), default=None)
    elif isinstance(encoder, CategoryEncoder) and is_auto(getattr(source, "categories", "auto")):
        sizes, is_free = list(map(len, encoder.categories)), [e is None for e in encoder.bin_edges]
    else:
        return None
    if cap is None or max(sizes) <= cap:
        return None
    totals, kept, first = count(), np.ones(sum(sizes), bool), 0
    for size, may_shrink in zip(sizes, is_free, strict=True):
        if may_shrink and size > cap:
            ranks = np.argsort(-totals[first : first + size], kind="stable")
            kept[first + ranks[cap:]] = False
        first += size
    return None if kept.all() else kept


def shrunk_encoder(encoder: Encoder, kept: Array) -> Encoder:
    """With only the terms or categories of a mask from `commonest`."""
    if (text_encoder := _text_encoder(encoder)) is not None:
        assert isinstance(encoder, DocumentEncoder)
        return _with_text_encoder(encoder, with_terms(text_encoder, kept))
    assert isinstance(encoder, CategoryEncoder)
    masks = np.split(kept, np.cumsum([len(values) for values in encoder.categories])[:-1])
    pairs = zip(encoder.categories, masks, strict=True)
    return replace(encoder, categories=[values[mask] for values, mask in pairs])
