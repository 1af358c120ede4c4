"""What one pass over many batches learns: the classes, and a sample by which to choose a model."""

from __future__ import annotations

import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._kernels import Array
from .._lazy import issparse, pd
from ..io import Data, concat_batches, data_bytes
from ._splits import split_mask

# A rare one can change a sequence's alphabet.
_LETTERS = string.ascii_uppercase + "*.-"
_SPAWN_KEY = 0x5A3B1E


def sampling_rng(seed: int, part: int = 0) -> np.random.Generator:
    """Not the seed's own stream: rows that were made or shuffled by it would bias the sample."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[_SPAWN_KEY, part]))


@dataclass(frozen=True)
class ReservoirSample:
    """Make one of each batch, wherever it is, and add them in the rows' order.

    Each row draws a key, and the sample is the rows with the least keys. It also has a row of
    each class, and of each other kind that `choose` must know of, however rare.
    """

    #: The most bytes of the sample.
    capacity: int
    #: Whether some rows are marked "train", so that only those count.
    has_train_split: bool
    #: All the rows, and those that count.
    n_read: int
    n_samples: int
    labels: Counter[str | None]
    _n_bytes: int
    _parts: list[tuple[Data, Array]]
    _n_stored: int
    #: Of all the rows, as in `Data`.
    _files: dict[str, str]
    _notes: list[str]

    @classmethod
    def of(cls, batch: Data, rng: np.random.Generator, capacity: int, all_splits: bool) -> Self:
        """Each batch needs fresh numbers from `rng`. `all_splits` ignores a `split` column."""
        train = split_mask(batch, "train")
        has_train_split = not all_splits and bool(train.any())
        data = batch.subset(train) if has_train_split else batch
        labels = Counter([None] * len(data) if data.y is None else data.y.tolist())
        parts = [(data, rng.random(len(data)))]
        held = data_bytes(data), parts, len(data)
        return cls(
            capacity,
            has_train_split,
            len(batch),
            len(data),
            labels,
            *held,
            batch._files,
            batch._notes,
        )

    def __add__(self, other: ReservoirSample) -> ReservoirSample:
        read = replace(
            other if other.has_train_split and not self.has_train_split else self,
            n_read=self.n_read + other.n_read,
            _files=self._files | other._files,
            _notes=list(dict.fromkeys(self._notes + other._notes)),
        )
        if self.has_train_split != other.has_train_split:
            return read
        both = replace(
            read,
            n_samples=self.n_samples + other.n_samples,
            labels=self.labels + other.labels,
            _n_bytes=self._n_bytes + other._n_bytes,
            _parts=self._parts + other._parts,
            _n_stored=self._n_stored + other._n_stored,
        )
        if both._n_stored <= 2 * (both._max_rows(self.capacity) + len(both.labels)):
            return both
        data, keys = both._downsample(self.capacity)
        return replace(both, _parts=[(data, keys)], _n_stored=len(data))

    @property
    def description(self) -> str:
        """As `Data.description`."""
        data = self.sample(0)
        return data._described(self.n_samples, None if data.y is None else self.labels)

    def sample(self, capacity: int | None = None) -> Data:
        """In the files' order. It may be asked to be smaller."""
        data, _ = self._downsample(
            self.capacity if capacity is None else min(capacity, self.capacity)
        )
        return replace(data, _files=self._files, _notes=self._notes, _drawn_from=self.n_samples)

    def _max_rows(self, capacity: int) -> int:
        return capacity * self.n_samples // self._n_bytes

    def _downsample(self, capacity: int) -> tuple[Data, Array]:
        keys = np.concatenate([keys for _, keys in self._parts])
        order = np.argsort(keys)
        kept = np.zeros(len(keys), bool)
        kept[order[: self._max_rows(capacity)]] = True
        for parts in zip(*(_strata(data) for data, _ in self._parts), strict=True):
            kept[order[~pd.Series(np.concatenate(parts)[order]).duplicated().to_numpy()]] = True
        masks = np.split(kept, np.cumsum([len(data) for data, _ in self._parts])[:-1])
        cut = [data.subset(mask) for (data, _), mask in zip(self._parts, masks, strict=True)]
        return concat_batches(cut), keys[kept]


def _strata(data: Data) -> Iterator[Array]:
    """Columns, for each of whose values the sample needs a row."""
    yield np.full(len(data), None) if data.y is None else data.y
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
