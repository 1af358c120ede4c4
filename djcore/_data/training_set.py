"""What `fit` is given, as shards of checked rows with their classes and weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array, slices
from .._linalg import Matrix, SparseMatrix, is_tall, used_columns
from .._shards import LocalShards, Shards
from .dataset import ColumnInfo, Dataset
from .labels import Labels
from .targets import Targets

# Converted copies of a tall matrix's blocks are kept up to this fraction of its size, plus a
# fixed allowance and one for each row's weights and labels.
_COPIED_FRACTION, _ALLOWANCE, _ALLOWANCE_PER_ROW = 0.35, 1 << 27, 64
# A mapped file may be far larger than memory.
_MAX_COPIED_BYTES = 1 << 31
_ENTRIES_PER_BLOCK, _CELLS_PER_BLOCK = 1 << 22, 1 << 21


class LabeledRows(NamedTuple):
    dataset: Dataset
    #: Each row's class; or with several labels a row, a CSR matrix (n_samples, n_labels).
    codes: Any
    weights: Array


class TrainingSet(NamedTuple):
    """Only the rows whose weight is above zero. No shard is empty."""

    header: ColumnInfo
    classes: Array
    shards: Shards[LabeledRows]
    #: Gives a representative sample of the rows, from which sources are inferred.
    sample: Callable[[], WeightedRows]
    #: If the shards are views of one matrix, that and its labels.
    uncut: tuple[Dataset, Labels] | None = None

    @classmethod
    def whole(cls, dataset: Dataset, labels: Labels) -> TrainingSet:
        """As one shard."""
        shard = without_zero_weights(LabeledRows(dataset, labels.codes, labels.weights))
        shards = LocalShards([shard])
        return cls(dataset, labels.classes, shards, lambda: _weighted(shard))

    @classmethod
    def of(cls, dataset: Dataset, labels: Labels) -> TrainingSet:
        """A tall matrix is cut into blocks, which are views of it."""
        X, (classes, codes, weights) = dataset.stored, labels
        ranges = [] if X is None else _row_blocks(X)
        if X is None or len(ranges) < 2:
            return cls.whole(dataset, labels)
        size = X.values.nbytes + (X.indices.nbytes if isinstance(X, SparseMatrix) else 0)
        budget = min(_COPIED_FRACTION * size, _MAX_COPIED_BYTES) + _ALLOWANCE
        budget += _ALLOWANCE_PER_ROW * dataset.n_rows
        blocks = [LabeledRows(dataset.take_rows(r), codes[r], weights[r]) for r in ranges]
        shards = LocalShards([block for block in blocks if block.weights.any()], budget)
        nonzero = shards.map(without_zero_weights)
        return cls(
            dataset, classes, nonzero, lambda: WeightedRows(dataset, weights), (dataset, labels)
        )

    def joined(self) -> TrainingSet:
        """As one shard, if these are views of one matrix."""
        return self if self.uncut is None else self.whole(*self.uncut)

    def labelled(self) -> TrainingSet:
        """Without the unlabelled rows of a single shard."""
        shard = self.shards.single_item
        assert shard is not None
        labels = Labels(self.classes, shard.codes, shard.weights * (shard.codes >= 0))
        return self.whole(shard.dataset, labels)._replace(header=self.header)

    def without(self, numbers: Array) -> TrainingSet:
        """Without the rows that have these numbers in X."""
        if not len(numbers):
            return self
        if self.uncut is not None:
            dataset, labels = self.uncut
            return self.of(
                dataset, labels._replace(weights=zeroed(dataset, labels.weights, numbers))
            )
        shards = self.shards.map(_zeroed_shard, numbers)
        shards = shards.select(np.flatnonzero(shards.collect(_has_weight)).tolist())

        def sample() -> WeightedRows:
            dataset, weights = self.sample()
            kept = np.flatnonzero(zeroed(dataset, weights, numbers))
            return WeightedRows(dataset.take_rows(kept), weights[kept])

        return self._replace(shards=shards.map(without_zero_weights), sample=sample)

    def rows(self) -> Shards[WeightedRows]:
        return self.shards.map(_weighted)

    def targets(self, component_offsets: Array) -> Shards[Targets]:
        return self.shards.map(_targets, component_offsets)


def without_zero_weights(shard: LabeledRows) -> LabeledRows:
    dataset, codes, weights = shard
    if weights.all():
        return shard
    rows = np.flatnonzero(weights)
    return LabeledRows(dataset.take_rows(rows), codes[rows], weights[rows])


def zeroed(dataset: Dataset, weights: Array, numbers: Array) -> Array:
    """The weights (n_samples,), with 0 for the rows that have these numbers in X."""
    return np.where(np.isin(dataset.row_numbers, numbers), 0, weights)


def _zeroed_shard(shard: LabeledRows, numbers: Array) -> LabeledRows:
    return shard._replace(weights=zeroed(shard.dataset, shard.weights, numbers))


def _has_weight(shard: LabeledRows) -> bool:
    return bool(shard.weights.any())


def _weighted(shard: LabeledRows) -> WeightedRows:
    return WeightedRows(shard.dataset, shard.weights)


def _targets(shard: LabeledRows, component_offsets: Array) -> Targets:
    return Targets(shard.codes, shard.weights, component_offsets)


def _row_blocks(X: Matrix) -> list[slice]:
    """Each block has its own table of statistics, so it needs many entries for each column."""
    (n_rows, width), size = X.shape, X.values.size
    if size < 4 * _ENTRIES_PER_BLOCK:
        return []
    if not isinstance(X, SparseMatrix):
        count = size // max(_CELLS_PER_BLOCK, 256 * width) // 4 * 4 if n_rows >= 8 * width else 0
        return slices([n_rows * k // max(count, 1) for k in range(count + 1)])
    if not is_tall(size, width) and (used := used_columns(X)) is not None:
        width = int(np.count_nonzero(used))
    count = size // max(_ENTRIES_PER_BLOCK, 16 * width) // 4 * 4
    inner = np.searchsorted(X.indptr, np.linspace(0, size, count + 1)[1:-1])
    return slices([0, *inner.tolist(), n_rows])


class WeightedRows(NamedTuple):
    """One shard's rows, in any form, and their weights."""

    rows: Any
    weights: Array


def rows_of(shard: WeightedRows) -> Any:
    return shard.rows


def weights_of(shard: Any) -> Any:
    return shard.weights
