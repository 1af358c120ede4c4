"""The state of dual coordinate descent on the squared hinge, for one block of labels."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array, hinge, parallel_map, split
from ..training import HingeObjective, HingeRows, LinearSolution
from .checkpoint import restore_rng, rng_state

# Rows are shuffled in runs of consecutive ones, so that memory is read in whole cache lines.
_MAX_RUN_LENGTH, _MIN_RUNS = 128, 1 << 14
# The numbers of lanes that the kernel has loops for.
_WIDTHS = 1, 4, 8, 16, 32, 48, 64


class SolverRows(NamedTuple):
    rows: HingeRows
    #: float32 (n_samples, 2): each row's C, and its squared norm with the intercept's feature.
    costs: Array

    @classmethod
    def of(cls, rows: HingeRows, C: float, intercept_gram: float) -> SolverRows:
        costs = np.empty((len(rows.weights), 2), np.float32)
        costs[:, 0], costs[:, 1] = C * rows.weights, rows.X.squared_norms + intercept_gram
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

    row_of_column: Array | None
    table: Array
    intercepts: Array
    intercept_gram: float

    @classmethod
    def empty(cls, n_columns: int, n_rows: int, intercepts: Array, intercept_gram: float) -> Lanes:
        """For labels with these intercepts. The table is not filled."""
        table = _aligned((n_rows, _width_for(len(intercepts))))
        return cls(np.zeros(n_columns, np.int32), table, _padded(intercepts), intercept_gram)

    def visit(
        self, shard: SolverRows, duals: Duals, rng: np.random.Generator, check: Callable[[], None]
    ) -> Array:
        """As `LabelBlock.visit`."""
        order = rng.permutation(len(duals.starts)).astype(np.int32)
        sums, duals.values = self._visit_runs(shard, duals, order, check)
        return sums

    def visit_in_parts(
        self,
        shard: SolverRows,
        duals: Duals,
        rng: np.random.Generator,
        check: Callable[[], None],
        n_parts: int,
    ) -> Array:
        """As `visit`, by one round of CoCoA+ (Ma and others 2015), on random parts of the rows.

        Each part is solved on a copy of the weights, with C and its dual variables multiplied by
        `n_parts`. Then the mean of the copies is the weights of all the new dual variables.
        """
        orders = np.array_split(rng.permutation(len(duals.starts)).astype(np.int32), n_parts)
        shard = shard._replace(costs=shard.costs * np.array([n_parts, 1], np.float32))
        duals.values, stopped = duals.values * np.float32(n_parts), threading.Event()

        def check_part() -> None:
            check()
            if stopped.is_set():
                raise InterruptedError

        def visit(order: Array) -> tuple[Lanes, Array, Array]:
            lanes = self._replace(
                table=_aligned(self.table.shape), intercepts=self.intercepts.copy()
            )
            lanes.table[:] = self.table
            return lanes, *lanes._visit_runs(shard, duals, order, check_part)

        try:
            copies, sums, values = zip(*parallel_map(visit, orders), strict=True)
        finally:
            stopped.set()
        for order, offset in zip(orders[1:], np.cumsum([*map(len, values[:-1])]), strict=True):
            duals.starts[order] += offset
        duals.values = np.concatenate(values)
        duals.values /= n_parts
        # A sum that started from 0 would lose the sign of the -0 that marks a fixed weight.
        np.divide(reduce(iadd, (lanes.table for lanes in copies)), n_parts, out=self.table)
        self.intercepts[:] = np.mean([lanes.intercepts for lanes in copies], axis=0)
        return np.mean(sums, axis=0)

    def _visit_runs(
        self, shard: SolverRows, duals: Duals, order: Array, check: Callable[[], None]
    ) -> tuple[Array, Array]:
        """Returns the sums, and the new dual variables that these runs' `starts` now point into."""
        X, sums, n_written = shard.rows.X, np.zeros(2), 0
        run_size = duals.run_length * self.table.shape[1]
        room = max(2 * len(duals.values), 4 * X.shape[0]) * len(order) // max(len(duals.starts), 1)
        new = np.empty(room + run_size, np.float32)
        run_ns = duals.run_length * (30 + 4 * X.values.size / max(X.shape[0], 1))
        longest = np.diff(X.indptr[:: duals.run_length], append=X.indptr[-1]).max()
        table_rows, run_values = [
            np.empty(longest + hinge.N_PREFETCHED, dtype) for dtype in (np.int32, np.float32)
        ]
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
                    table_rows,
                    run_values,
                    sums,
                )
                if (first := first + n_done) < piece.stop:
                    new, full = np.empty(2 * len(new), np.float32), new
                    new[:n_written] = full[:n_written]
        # The kernel takes the address of a first value, even where there is none.
        new[n_written : n_written + 1] = 0
        return sums, new[: n_written + 1]


class _OpenTable(NamedTuple):
    lanes: Lanes
    #: A view of the common features' weights, and the flat positions of the other pairs.
    dense: Array
    places: Array


class LabelBlock:
    """Up to 64 labels, whose weights are a dense table over the features that any of them has.

    The table exists only between the first `visit` and `close`.
    """

    def __init__(self, objective: HingeObjective, labels: Array, seed: list[int]) -> None:
        self.labels, pattern = labels, objective.pattern
        self._common, self._n_features = pattern.common, pattern.n_features
        self._intercept_gram = objective.intercept_gram
        self._rng = np.random.default_rng(seed)
        sums, features = objective.label_sums, [np.zeros(0, np.int32)] * len(labels)
        for lane, label in enumerate(labels.tolist() if len(pattern.outputs) else []):
            seen = sums.indices[sums.indptr[label] : sums.indptr[label + 1]]
            features[lane] = seen.compress(pattern.dense_row.take(seen) < 0)
        self._features = np.concatenate(features)
        self._lanes = np.arange(len(labels), dtype=np.int8).repeat(list(map(len, features)))
        self._packed: BlockWeights | None = None
        self._opened: _OpenTable | None = None
        self._intercepts = _padded(2 * objective.frequencies[labels] - 1)

    def _open(self) -> _OpenTable:
        if self._opened is not None:
            return self._opened
        n_common, n_rows, width = len(self._common), self._n_features, _width_for(len(self.labels))
        row_of_column, common, rows = None, slice(0, n_common), self._features
        if n_common < n_rows:
            has_row = np.zeros(n_rows, bool)
            has_row[self._features] = True
            kept = np.append(self._common, np.flatnonzero(has_row))
            # Row 0 stands for all the features that the block lacks.
            row_of_column, common = np.zeros(n_rows, np.int32), slice(1, 1 + n_common)
            row_of_column[kept], n_rows = np.arange(1, 1 + len(kept)), 1 + len(kept)
            rows = row_of_column.take(self._features)
        table, places = _aligned((n_rows, width)), rows * np.intp(width) + self._lanes
        table.fill(-0.0)
        dense = table[common, : len(self.labels)]
        dense[:], table.ravel()[places] = (0, 0) if self._packed is None else self._packed[:2]
        lanes = Lanes(row_of_column, table, self._intercepts, self._intercept_gram)
        self._opened = _OpenTable(lanes, dense, places)
        return self._opened

    @property
    def table_size(self) -> int:
        return self._open().lanes.table.size

    def weights(self) -> BlockWeights:
        """A copy of the present ones."""
        intercepts = self._intercepts[: len(self.labels)].copy()
        if self._opened is None and self._packed is not None:
            return self._packed._replace(intercepts=intercepts)
        lanes, dense, places = self._open()
        return BlockWeights(dense.copy(), lanes.table.take(places), intercepts)

    def close(self) -> None:
        """Free the table, and keep the weights."""
        self._packed, self._opened = self.weights(), None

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
            # Quicker than one assignment with a list of columns.
            for lane, label in enumerate(self.labels.tolist()):
                solution.weights.dense[:, label] = dense[:, lane]
            solution.weights.values[positions] = entries
            solution.intercepts[self.labels] = intercepts

    def visit(
        self,
        shard: SolverRows,
        duals: Duals,
        check: Callable[[], None] = lambda: None,
        n_parts: int = 1,
    ) -> Array:
        """One epoch over these rows, which changes `duals`. `check` may raise to interrupt it.

        `n_parts` is as for `Lanes.visit_in_parts`.
        Returns the sums of the loss and of the duality gap that each row had when it was visited.
        """
        if n_parts > 1:
            return self._open().lanes.visit_in_parts(shard, duals, self._rng, check, n_parts)
        return self._open().lanes.visit(shard, duals, self._rng, check)


def _width_for(n_labels: int) -> int:
    return next(width for width in _WIDTHS if width >= n_labels)


def _padded(intercepts: Array) -> Array:
    """A lane with no label is far on the right side of every row, so it never moves."""
    padded = np.full(max(_width_for(len(intercepts)), 16), -2, np.float32)
    padded[: len(intercepts)] = intercepts
    return padded


def _aligned(shape: tuple[int, int]) -> Array:
    """An empty float32 table whose rows start on cache lines."""
    size = shape[0] * shape[1]
    buffer = np.empty(size + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + size].reshape(shape)
