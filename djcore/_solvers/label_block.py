"""The state of dual coordinate descent on the squared hinge, for one block of labels."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array, hinge, split
from ..training import HingeObjective, HingeRows, LinearSolution
from .checkpoint import restore_rng, rng_state

# Rows are shuffled in runs of consecutive ones, so that memory is read in whole cache lines.
_MAX_RUN_LENGTH, _MIN_RUNS = 128, 1 << 14
_LANE_MULTIPLE = 16


class SolverRows(NamedTuple):
    rows: HingeRows
    #: float32 (n_samples, 2): each row's C, and its squared norm with the intercept's feature.
    costs: Array

    @classmethod
    def of(cls, rows: HingeRows, C: float, intercept_gram: float) -> SolverRows:
        costs = np.empty((len(rows.weights), 2), np.float32)
        costs[:, 0], costs[:, 1] = C * rows.weights, rows.X.row_sums(squared=True) + intercept_gram
        return cls(rows, costs)


@dataclass
class Duals:
    """A block's non-zero dual variables in one shard's rows, as `dj_hinge` describes them."""

    run_length: int
    records: Array
    starts: Array
    values: Array

    @classmethod
    def zeros(cls, rows: HingeRows, labels: Array) -> Duals:
        n_samples, (indptr, indices) = len(rows.weights), (rows.labels.indptr, rows.labels.indices)
        records = np.zeros((n_samples, 2), np.uint64)
        for lane, label in enumerate(labels.tolist()):
            records[indices[indptr[label] : indptr[label + 1]], 0] |= np.uint64(1 << lane)
        run_length = min(max(n_samples // _MIN_RUNS, 1), _MAX_RUN_LENGTH)
        starts = np.zeros(-(-n_samples // run_length), np.int64)
        return cls(run_length, records, starts, np.zeros(1, np.float32))

    def copy(self) -> Duals:
        return Duals(self.run_length, self.records.copy(), self.starts.copy(), self.values)


class BlockWeights(NamedTuple):
    #: (n_common, n_labels), the other stored pairs, and (n_labels,).
    dense: Array
    entries: Array
    intercepts: Array


class Lanes(NamedTuple):
    """The weights that an epoch changes, as `dj_hinge` describes them."""

    row_of_column: Array
    table: Array
    intercepts: Array
    intercept_gram: float

    @classmethod
    def empty(cls, n_columns: int, n_rows: int, intercepts: Array, intercept_gram: float) -> Lanes:
        """For labels with these intercepts. The table is not filled."""
        width = -(-len(intercepts) // _LANE_MULTIPLE) * _LANE_MULTIPLE
        # A lane with no label is far on the right side of every row, so it never moves.
        padded = np.full(width, -2, np.float32)
        padded[: len(intercepts)] = intercepts
        return cls(np.zeros(n_columns, np.int32), _aligned((n_rows, width)), padded, intercept_gram)

    def visit(
        self, shard: SolverRows, duals: Duals, rng: np.random.Generator, check: Callable[[], None]
    ) -> Array:
        """As `LabelBlock.visit`."""
        X, sums, n_written = shard.rows.X, np.zeros(2), 0
        order = rng.permutation(len(duals.starts)).astype(np.int32)
        run_size = duals.run_length * self.table.shape[1]
        new = np.empty(max(2 * len(duals.values), 4 * X.shape[0]) + run_size, np.float32)
        run_ns = duals.run_length * (30 + 4 * X.values.size / max(X.shape[0], 1))
        for piece in split(len(order), run_ns, max_chunks=1):
            check()
            first = piece.start
            while first < piece.stop:
                n_done, n_written = hinge.epoch(
                    order[first : piece.stop],
                    duals.run_length,
                    X.indptr,
                    X.indices,
                    X.values,
                    shard.costs,
                    self.row_of_column,
                    self.table,
                    self.intercepts,
                    self.intercept_gram,
                    duals.records,
                    duals.starts,
                    duals.values,
                    new,
                    n_written,
                    sums,
                )
                if (first := first + n_done) < piece.stop:
                    new, full = np.empty(2 * len(new), np.float32), new
                    new[:n_written] = full[:n_written]
        duals.values = new[: n_written + 1]
        return sums


class LabelBlock:
    """Up to 64 labels, whose weights are a dense table over the features that any of them has.

    The table exists only between the first `visit` and `close`.
    """

    def __init__(self, objective: HingeObjective, labels: Array, seed: list[int]) -> None:
        self.labels, pattern = labels, objective.pattern
        self._common, self._n_features = pattern.common, pattern.n_features
        self._intercept_gram = objective.intercept_gram
        self._width = -(-len(labels) // _LANE_MULTIPLE) * _LANE_MULTIPLE
        self._rng = np.random.default_rng(seed)
        seen = objective.label_sums[labels].tocoo()
        is_rare = pattern.dense_row[seen.col] < 0
        self._features, self._lanes = seen.col[is_rare], seen.row[is_rare]
        self._packed: BlockWeights | None = None
        self._table: Array | None = None
        # A lane with no label is far on the right side of every row, so it never moves.
        self._intercepts = np.full(self._width, -2, np.float32)
        self._intercepts[: len(labels)] = 2 * objective.frequencies[labels] - 1

    def _open(self) -> Array:
        # Row 0 stands for all the features that the block lacks.
        n_common, has_row = len(self._common), np.zeros(self._n_features, bool)
        has_row[self._features] = True
        rare = np.flatnonzero(has_row)
        self._row_of_column = np.zeros(self._n_features, np.int32)
        self._row_of_column[np.append(self._common, rare)] = 1 + np.arange(n_common + len(rare))
        self._table = table = _aligned((1 + n_common + len(rare), self._width))
        table[:] = -0.0
        dense, entries = (0, 0) if self._packed is None else self._packed[:2]
        table[1 : 1 + n_common, : len(self.labels)] = dense
        table[self._row_of_column[self._features], self._lanes] = entries
        return table

    def weights(self) -> BlockWeights:
        """A copy of the present ones."""
        intercepts = self._intercepts[: len(self.labels)].copy()
        if self._table is None and self._packed is not None:
            return self._packed._replace(intercepts=intercepts)
        table = self._open() if self._table is None else self._table
        dense = table[1 : 1 + len(self._common), : len(self.labels)].copy()
        entries = table[self._row_of_column[self._features], self._lanes]
        return BlockWeights(dense, entries, intercepts)

    def close(self) -> None:
        """Free the table, and keep the weights."""
        self._packed, self._table, self._row_of_column = self.weights(), None, np.zeros(0, np.int32)

    def copy(self) -> LabelBlock:
        """Of a closed block."""
        other = copy.copy(self)
        other._rng, other._intercepts = copy.deepcopy(self._rng), self._intercepts.copy()
        return other

    def state(self) -> tuple[Any, ...]:
        """A copy of all that visits have changed."""
        return rng_state(self._rng), *self.weights()

    def restore(self, rng: Any, *weights: Array) -> None:
        """Give a new block another's `state`."""
        restore_rng(self._rng, rng)
        self._packed = BlockWeights(*weights)
        self._intercepts[: len(self.labels)] = self._packed.intercepts

    def write(self, *pairs: tuple[BlockWeights, LinearSolution]) -> None:
        """Copy each of these weights of the block into a solution for all the labels."""
        positions = pairs[0][1].weights.pattern.positions(self._features, self.labels[self._lanes])
        for (dense, entries, intercepts), solution in pairs:
            solution.weights.dense[:, self.labels] = dense
            solution.weights.values[positions] = entries
            solution.intercepts[self.labels] = intercepts

    def visit(
        self, shard: SolverRows, duals: Duals, check: Callable[[], None] = lambda: None
    ) -> Array:
        """One epoch over these rows, which changes `duals`. `check` may raise to interrupt it.

        Returns the sums of the loss and of the duality gap that each row had when it was visited.
        """
        table = self._open() if self._table is None else self._table
        lanes = Lanes(self._row_of_column, table, self._intercepts, self._intercept_gram)
        return lanes.visit(shard, duals, self._rng, check)


def _aligned(shape: tuple[int, int]) -> Array:
    """An empty float32 table whose rows start on cache lines."""
    size = shape[0] * shape[1]
    buffer = np.empty(size + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + size].reshape(shape)
