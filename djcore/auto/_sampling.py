"""Counts the labels of a stream of batches, and samples rows by which to choose a model."""

import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from .._kernels import Array
from .._lazy import issparse, pd
from ..io import Data, concat_batches, data_bytes
from ._splits import label_counts, label_sets, split_mask

# One rare letter can change the inferred alphabet, so the sample keeps a row with each.
_LETTERS = string.ascii_uppercase + "*.-"
_SPAWN_KEY = 0x5A3B1E


def sampling_rng(seed: int, part: int = 0) -> np.random.Generator:
    """A stream apart from the seed's own, which may have made or shuffled the rows."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[_SPAWN_KEY, part]))


@dataclass(frozen=True)
class ReservoirSample:
    """A sample that can be merged: make one of each batch, and add them in the rows' order.

    Each row draws a random key, and the sample is the rows with the smallest keys. It also has a
    row of each label, and of each value of `_strata`, however rare.
    """

    #: The most bytes of the sample.
    capacity: int
    #: Whether some rows are marked "train", so that only those are sampled.
    has_train_split: bool
    #: All the rows read, and the training rows among them.
    n_read: int
    n_samples: int
    #: As `label_counts`, of the training rows.
    labels: Counter[str | None]
    _n_bytes: int
    #: The candidates for the sample, with their keys.
    _parts: list[tuple[Data, Array]]
    #: Of all the rows, as in `Data`.
    _files: dict[str, str]
    _notes: list[str]
    _multilabel: bool

    @classmethod
    def of(cls, batch: Data, rng: np.random.Generator, capacity: int, all_splits: bool) -> Self:
        """Each batch needs fresh numbers from `rng`. `all_splits` ignores a `split` column."""
        train = split_mask(batch, "train")
        is_split = not all_splits and bool(train.any())
        data = batch.subset(train) if is_split else batch
        parts = [(data, rng.random(len(data)))]
        counts, stored = (len(batch), len(data), label_counts(data)), (data_bytes(data), parts)
        return cls(
            capacity, is_split, *counts, *stored, batch._files, batch._notes, batch.multilabel
        )

    def __add__(self, other: Self) -> Self:
        read = replace(
            other if other.has_train_split and not self.has_train_split else self,
            n_read=self.n_read + other.n_read,
            _files=self._files | other._files,
            _notes=list(dict.fromkeys(self._notes + other._notes)),
            _multilabel=self._multilabel or other._multilabel,
        )
        if self.has_train_split != other.has_train_split:
            return read
        both = replace(
            read,
            n_samples=self.n_samples + other.n_samples,
            labels=self.labels + other.labels,
            _n_bytes=self._n_bytes + other._n_bytes,
            _parts=self._parts + other._parts,
        )
        n_stored = sum(len(keys) for _, keys in both._parts)
        if n_stored <= 2 * (both._max_rows(self.capacity) + len(both.labels)):
            return both
        return replace(both, _parts=[both._downsample(self.capacity)])

    @property
    def description(self) -> str:
        """As `Data.description`."""
        data = self.sample(0)
        return data._described(self.n_samples, None if data.y is None else self.labels)

    def sample(self, capacity: int | None = None) -> Data:
        """The sampled rows, in the files' order. `capacity` lowers the limit in bytes."""
        capacity = self.capacity if capacity is None else min(capacity, self.capacity)
        data, _ = self._downsample(capacity)
        data = data.as_multilabel() if self._multilabel else data
        return replace(data, _files=self._files, _notes=self._notes, _drawn_from=self.n_samples)

    def _max_rows(self, capacity: int) -> int:
        return capacity * self.n_samples // self._n_bytes

    def _downsample(self, capacity: int) -> tuple[Data, Array]:
        keys = np.concatenate([keys for _, keys in self._parts])
        order = np.argsort(keys)
        kept = np.zeros(len(keys), bool)
        kept[order[: self._max_rows(capacity)]] = True
        sets = [row or (None,) for data, _ in self._parts for row in label_sets(data)]
        sets = [sets[row] for row in order.tolist()]
        is_first = ~pd.Series(chain.from_iterable(sets), dtype=object).duplicated().to_numpy()
        kept[np.repeat(order, list(map(len, sets)))[is_first]] = True
        for parts in zip(*(_strata(data) for data, _ in self._parts), strict=True):
            kept[order[~pd.Series(np.concatenate(parts)[order]).duplicated().to_numpy()]] = True
        masks = np.split(kept, np.cumsum([len(data) for data, _ in self._parts])[:-1])
        cut = [data.subset(mask) for (data, _), mask in zip(self._parts, masks, strict=True)]
        return concat_batches(cut), keys[kept]


def _strata(data: Data) -> Iterator[Array]:
    """Arrays of shape (n_samples,) that affect `choose`. The sample needs each of their values."""
    if data.kind == "sequences":
        # One sequence of another length shows that they are not aligned.
        lengths = np.array([len(sequence.removesuffix("*")) for sequence in data.X])
        yield lengths % 251
        for letter in _LETTERS:
            yield np.array([letter in sequence for sequence in data.X], bool)
    elif all(kind == "number" for _, kind in data.schema["columns"]):
        X = data.X.to_numpy() if data.kind == "table" else data.X
        values = X.data if issparse(X) else X
        for flagged in (values < 0, values != values):
            if issparse(X):
                rows = np.searchsorted(X.indptr, np.flatnonzero(flagged), "right") - 1
                yield np.bincount(rows, minlength=len(data)) > 0
            else:
                yield flagged.any(axis=1)
