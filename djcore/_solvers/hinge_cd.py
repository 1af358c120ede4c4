"""Dual coordinate descent on the squared hinge, as LIBLINEAR's `-s 1`, for 64 labels at a time.

Blocks of labels are independent, so they are the unit of work. With the rows in memory a thread
solves one block after another. Otherwise the blocks go round the shards, and their dual variables
stay with the rows.
"""

from __future__ import annotations

import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._kernels import Array, hinge, parallel_map
from .._linalg import SparseWeights
from .._shards import Shards
from ..training import HingeObjective, HingeSolution, LinearSolution
from .base import Problem, Result
from .label_block import BlockWeights, Duals, LabelBlock, SolverRows
from .monitor import Monitor


@dataclass(frozen=True)
class HingeCD:
    #: At the default `tol`, a block stops when its duality gap is below this share of its loss.
    default_gap: float = 0.16
    #: The share goes with this power of `tol`, so that 1e-7 settles probabilities to 0.001.
    tol_power: float = 2.5
    #: The held-out rows are let in at this many times that gap, which is about an epoch sooner.
    held_out_factor: float = 4
    #: Single precision gives no smaller ratio of the gap to the loss.
    min_relative_gap: float = 1e-11
    #: This many blocks visit a shard together. Their dual variables take a few times its memory.
    blocks_per_visit: int = 8
    seed: int = 0x5EED_417E

    def supports(self, problem: Problem) -> bool:
        return isinstance(problem.objective, HingeObjective)

    def solve(self, problem: Problem, start: Callable[[], Any], monitor: Monitor) -> Result:
        run = _Run(self, problem.objective, monitor)
        if (rows := run.shards.single_item) is not None:
            try:
                parallel_map(lambda position: run.solve_in_memory(position, rows), run.waiting)
            finally:
                run.stopped.set()
        else:
            n_groups = len(run.shards) if run.shards.is_remote else 1
            step = n_groups * self.blocks_per_visit
            for first in range(0, len(run.waiting), step):
                run.solve_on_shards(run.waiting[first : first + step], n_groups)
        return Result(run.finish(), monitor, self)


@dataclass
class _Progress:
    """When a block lets the held-out rows in, and when it stops."""

    block: LabelBlock
    position: int
    losses: list[float] = field(default_factory=list)
    without_held_out: BlockWeights | None = None
    held_out_duals: Duals | None = None
    done: bool = False
    converged: bool = False


class _Run:
    def __init__(self, settings: HingeCD, objective: HingeObjective, monitor: Monitor) -> None:
        self._settings, self._objective, self._monitor = settings, objective, monitor
        gap = settings.default_gap * (monitor.tol / 1e-4) ** settings.tol_power
        self._max_gap = max(gap, settings.min_relative_gap)
        self.shards = objective.shards.map(SolverRows.of, objective.C, objective.intercept_gram)
        self._held_out = SolverRows.of(objective.held_out, objective.C, objective.intercept_gram)
        self._blocks = _label_blocks(objective.frequencies)
        self.stopped, self._lock = threading.Event(), threading.Lock()
        pattern, n_blocks = objective.pattern, len(self._blocks)
        identity = _identity(objective, self._blocks, monitor) if monitor.checkpoint else []
        #: All that a checkpoint holds. A block with no iterations is not solved yet.
        self._state = {
            "identity": np.array(identity),
            "values": np.zeros((2, pattern.size), np.float32),
            "intercepts": np.zeros((2, pattern.n_outputs)),
            "converged": np.zeros(n_blocks, bool),
        }
        if (saved := monitor.saved) is not None:
            assert monitor.checkpoint is not None
            same_size = "identity" in saved and saved["values"].shape == (2, pattern.size)
            if not (same_size and np.allclose(saved["identity"], identity, 1e-5, 0)):
                raise monitor.checkpoint.error(
                    "is the checkpoint of a fit to other data or settings"
                )
            self._state = saved
        pairs = zip(self._state["values"], self._state["intercepts"], strict=True)
        self._solution = HingeSolution(
            *(LinearSolution(SparseWeights(pattern, values), b) for values, b in pairs)
        )
        self.waiting = [k for k in range(n_blocks) if f"losses{k}" not in self._state]

    def _check_stopped(self) -> None:
        if self.stopped.is_set():
            raise InterruptedError

    def _begin(self, position: int) -> _Progress:
        seed = [self._settings.seed, position]
        return _Progress(LabelBlock(self._objective, self._blocks[position], seed), position)

    def _begin_epoch(self, progress: _Progress) -> Array:
        """Visit the held-out rows, once they are let in. Returns their loss and their gap."""
        if progress.held_out_duals is None:
            return np.zeros(2)
        return progress.block.visit(self._held_out, progress.held_out_duals)

    def _end_epoch(self, progress: _Progress, sums: Array) -> None:
        loss, gap = sums.tolist()
        if not np.isfinite(sums).all():
            raise ValueError("The loss overflows. Bring the weights, C and X nearer to 1.")
        progress.losses.append(loss)
        epochs_left = self._monitor.max_iter - len(progress.losses)
        progress.converged = gap <= self._max_gap * loss
        progress.done = not epochs_left or (progress.converged and bool(progress.held_out_duals))
        nearly = gap <= self._settings.held_out_factor * self._max_gap * loss
        if progress.without_held_out is None and (nearly or epochs_left <= 1):
            progress.without_held_out = progress.block.weights()
            progress.held_out_duals = Duals.zeros(self._held_out.rows, progress.block.labels)
            if progress.done:
                self._begin_epoch(progress)
        if progress.done:
            self._keep(progress)

    def _keep(self, progress: _Progress) -> None:
        block, before = progress.block, progress.without_held_out
        assert before is not None
        block.write(*zip((block.weights(), before), self._solution, strict=True))
        with self._lock:
            self._state["converged"][progress.position] = progress.converged
            self._state[f"losses{progress.position}"] = np.array(progress.losses)
            if self._monitor.checkpoint:
                self._monitor.checkpoint.save_if_due(lambda: self._state)
            if self._monitor.report:
                self._monitor.report(progress.losses[-1])

    def solve_in_memory(self, position: int, shard: SolverRows) -> None:
        progress = self._begin(position)
        duals = Duals.zeros(shard.rows, progress.block.labels)
        while not progress.done:
            sums = self._begin_epoch(progress)
            sums += progress.block.visit(shard, duals, self._check_stopped)
            self._end_epoch(progress, sums)

    def solve_on_shards(self, positions: list[int], n_groups: int) -> None:
        """In round r of an epoch, group g of the blocks visits shard g + r, so all work at once."""
        n_shards, n_groups = len(self.shards), min(n_groups, len(positions))
        groups = [[self._begin(k) for k in positions[g::n_groups]] for g in range(n_groups)]
        offsets = np.arange(n_groups) * n_shards // n_groups
        rounds = [self.shards.select((offsets + r) % n_shards) for r in range(n_shards)]
        duals: list[Shards[Any]] = [shards.map(_no_duals) for shards in rounds]
        rng = np.random.default_rng(self._settings.seed)
        while active := [p for group in groups for p in group if not p.done]:
            sums = {}
            for progress in active:
                sums[progress.position] = self._begin_epoch(progress)
                progress.block.close()
            for r in rng.permutation(n_shards):
                blocks = [{p.position: p.block for p in group if not p.done} for group in groups]
                visited = rounds[r].zip(duals[r]).map(_visit, per_shard=blocks)
                duals[r] = visited.map(_duals_of)
                found = {k: v for part in visited.collect(_blocks_of) for k, v in part.items()}
                for progress in active:
                    progress.block, part = found[progress.position]
                    sums[progress.position] += part
            for progress in active:
                self._end_epoch(progress, sums[progress.position])
                progress.block.close()

    def finish(self) -> HingeSolution:
        """The history is the loss that each epoch met, or a block's last once it has ended."""
        losses = [self._state[f"losses{k}"] for k in range(len(self._blocks))]
        n_epochs = max(map(len, losses))
        history = sum(np.pad(part, (0, n_epochs + 1 - len(part)), "edge") for part in losses)
        self._monitor.history = np.asarray(history).tolist()
        self._monitor.reason = "tolerance" if self._state["converged"].all() else "max_iter"
        return self._solution


def _label_blocks(frequencies: Array) -> list[Array]:
    """Labels of like frequency converge together. The commonest take longest, so they go first."""
    order, n_labels = np.argsort(-frequencies, kind="stable"), len(frequencies)
    # A few labels make two narrower blocks, so that two threads have work.
    width = min(hinge.MAX_LABELS, n_labels if n_labels <= 16 else -(-n_labels // 2))
    return [np.sort(order[first : first + width]) for first in range(0, n_labels, width)]


def _identity(objective: HingeObjective, blocks: list[Array], monitor: Monitor) -> list[float]:
    """Numbers that tell one fit from another, and that other shards change only by rounding."""
    sums, rng = objective.label_sums, np.random.default_rng(0)
    # Squares, since signed features may sum to nothing but their rounding.
    projections = sums.power(2) @ rng.lognormal(size=(sums.shape[1], 2))
    by_label = np.column_stack([projections, objective.frequencies])
    layout = zlib.crc32(np.concatenate([*blocks, objective.pattern.common]).tobytes())
    summary = rng.lognormal(size=len(by_label)) @ by_label
    return [objective.C, monitor.tol, *divmod(layout, 1 << 16), *summary]


def _no_duals(shard: SolverRows) -> dict[int, Duals]:
    return {}


def _visit(
    item: tuple[SolverRows, dict[int, Duals]], blocks: dict[int, LabelBlock]
) -> tuple[dict[int, Duals], dict[int, tuple[LabelBlock, Array]]]:
    shard, old_duals = item

    def visit(position: int) -> tuple[Duals, tuple[LabelBlock, Array]]:
        block, old = blocks[position].copy(), old_duals.get(position)
        duals = Duals.zeros(shard.rows, block.labels) if old is None else old.copy()
        sums = block.visit(shard, duals)
        block.close()
        duals.values = duals.values.copy()
        return duals, (block, sums)

    results = dict(zip(blocks, parallel_map(visit, list(blocks)), strict=True))
    return {k: r[0] for k, r in results.items()}, {k: r[1] for k, r in results.items()}


def _duals_of(visited: tuple[Any, Any]) -> Any:
    return visited[0]


def _blocks_of(visited: tuple[Any, Any]) -> Any:
    return {position: (block.copy(), sums.copy()) for position, (block, sums) in visited[1].items()}
