"""Dual coordinate descent on the squared hinge, as LIBLINEAR's `-s 1`, for 64 labels at a time.

Blocks of labels are independent, so they are the unit of work. With the rows in memory a thread
solves one block after another, and threads share a lone block by parts of the rows. Otherwise the
blocks go round the shards, and their dual variables stay with the rows.
"""

from __future__ import annotations

import threading
import zlib
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from .._kernels import Array, hinge, parallel_map
from .._linalg import SparseWeights
from .._shards import Shards
from ..training import HingeObjective, HingeSolution, LinearSolution
from .base import Problem, Result
from .checkpoint import State, checksum
from .label_block import BlockWeights, Duals, LabelBlock, SolverRows
from .monitor import Monitor


@dataclass(frozen=True)
class HingeCD:
    #: At the default `tol`, a block stops when its duality gap is below this share of its loss.
    default_gap: float = 0.16
    #: The share goes with this power of `tol`, so that 1e-7 settles probabilities to 0.001.
    tol_power: float = 2.5
    #: The held-out rows are let in at this many times that gap, which is about an epoch sooner.
    held_out_factor: float = 5
    #: And after this many epochs, unless any gap will do. With fewer, noisy labels cost accuracy.
    min_epochs_without_held_out: int = 2
    #: Single precision gives no smaller ratio of the gap to the loss.
    min_relative_gap: float = 1e-11
    #: A lone block's rows are solved in up to this many parts at once, in its first epochs only:
    #: parts converge slowly near the optimum.
    max_parts: int = 16
    max_epochs_in_parts: int = 4
    #: A part has this many entries, and this many for each weight that it copies.
    min_part_entries: int = 1 << 19
    entries_per_weight: int = 8
    #: The most for a part's C times a row's squared norm. Above it, parts need more epochs.
    max_part_cost: float = 0.25
    #: This many blocks visit a shard together. Their dual variables take a few times its memory.
    blocks_per_visit: int = 8
    #: From shards, a checkpoint gathers unfinished blocks' dual variables up to this size.
    max_gathered_bytes: int = 1 << 30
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
            for _, positions in groupby(run.waiting, lambda position: position // step):
                run.solve_on_shards(list(positions), n_groups)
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
    #: The checkpoint's `n_saves` when the block last entered its state there.
    n_saves: int = 0

    def state(self, duals: list[Duals]) -> State:
        """A copy, with the dual variables of each shard. The keys start with `_running`'s."""
        parts = {"block": self.block.state(), "losses": [np.array(self.losses)]}
        parts |= {f"duals{k}": astuple(part) for k, part in enumerate(duals)}
        if self.without_held_out and self.held_out_duals:
            parts |= {"before": self.without_held_out, "held": astuple(self.held_out_duals)}
        return {
            f"{_running(self.position)}{name}_{k}": value
            for name, values in parts.items()
            for k, value in enumerate(values)
        }

    def restore(self, state: State, n_shards: int) -> list[Duals]:
        """Undo `state`. If it has none of this block, there are no dual variables to return."""

        def part(name: str) -> list[Any]:
            keys = (f"{_running(self.position)}{name}_{k}" for k in range(4))
            return [np.array(state[key]) for key in keys if key in state]

        def duals(name: str) -> Duals:
            run_length, *arrays = part(name)
            return Duals(int(run_length), *arrays)

        if not part("losses"):
            return []
        self.block.restore(*part("block"))
        self.losses = part("losses")[0].tolist()
        if before := part("before"):
            self.without_held_out, self.held_out_duals = BlockWeights(*before), duals("held")
        return [duals(f"duals{k}") for k in range(n_shards)]


def _running(position: int) -> str:
    return f"running{position}_"


class _Run:
    def __init__(self, settings: HingeCD, objective: HingeObjective, monitor: Monitor) -> None:
        self._settings, self._objective, self._monitor = settings, objective, monitor
        gap = settings.default_gap * (monitor.tol / 1e-4) ** settings.tol_power
        self._max_gap = max(gap * objective.gap_factor, settings.min_relative_gap)
        self.shards = objective.shards.map(SolverRows.of, objective.C, objective.intercept_gram)
        self._held_out = SolverRows.of(objective.held_out, objective.C, objective.intercept_gram)
        self._blocks = (
            [np.array([1])] if objective.is_binary else _label_blocks(objective.frequencies)
        )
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
        if monitor.checkpoint:
            # Dual variables are for rows in one order, and in the same shards.
            rows = np.array([monitor.max_iter, *self.shards.collect(_row_checksum)])
            if not np.array_equal(self._state.get("rows", rows), rows):
                self._drop_state("running")
            self._state["rows"] = rows
        pairs = zip(self._state["values"], self._state["intercepts"], strict=True)
        self._solution = HingeSolution(
            *(LinearSolution(SparseWeights(pattern, values), b) for values, b in pairs)
        )
        self.waiting = [k for k in range(n_blocks) if f"losses{k}" not in self._state]

    def _drop_state(self, prefix: str) -> None:
        self._state = {k: v for k, v in self._state.items() if not k.startswith(prefix)}

    def _save_unfinished(self, states: Iterable[State]) -> None:
        assert self._monitor.checkpoint is not None
        with self._lock:
            for state in states:
                self._state = self._state | state
            self._monitor.checkpoint.save_if_due(lambda: self._state)

    def _check_stopped(self) -> None:
        if self.stopped.is_set():
            raise InterruptedError

    def _begin(self, position: int) -> _Progress:
        seed = [self._settings.seed, position]
        block, checkpoint = (
            LabelBlock(self._objective, self._blocks[position], seed),
            self._monitor.checkpoint,
        )
        return _Progress(block, position, n_saves=checkpoint.n_saves if checkpoint else 0)

    def _begin_epoch(self, progress: _Progress) -> Array:
        """Visit the held-out rows, once they are let in. Returns their loss and their gap."""
        if progress.held_out_duals is None:
            return np.zeros(2)
        is_first = not progress.held_out_duals.records[:, 1].any()
        sums = progress.block.visit(self._held_out, progress.held_out_duals)
        # A row's gap is its whole loss at its first visit. What it disturbs shows in the others'.
        return sums * [1, not is_first]

    def _end_epoch(self, progress: _Progress, sums: Array) -> None:
        loss, gap = sums.tolist()
        if not np.isfinite(sums).all():
            raise ValueError("The loss overflows. Bring the weights, C and X nearer to 1.")
        progress.losses.append(loss)
        epochs_left = self._monitor.max_iter - len(progress.losses)
        progress.converged = gap <= self._max_gap * loss
        progress.done = not epochs_left or (progress.converged and bool(progress.held_out_duals))
        nearly = gap <= self._settings.held_out_factor * self._max_gap * loss
        min_epochs = self._settings.min_epochs_without_held_out if self._max_gap < 1 else 1
        nearly &= len(progress.losses) >= min_epochs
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
                self._drop_state(_running(progress.position))
                self._monitor.checkpoint.save_if_due(lambda: self._state)
            if self._monitor.report:
                self._monitor.report(progress.losses[-1])

    def _n_parts(self, shard: SolverRows, block: LabelBlock) -> int:
        """The number of row partitions for CoCoA+: a power of two, set by the data alone."""
        if len(self._blocks) > 1:
            return 1
        settings, (costs, gram_diag) = self._settings, shard.costs.T
        min_entries = max(settings.min_part_entries, settings.entries_per_weight * block.table_size)
        by_size = min(shard.rows.X.values.size // min_entries, settings.max_parts)
        mean_cost = float(np.mean(costs * gram_diag, dtype=np.float64))
        n_parts = int(min(by_size, settings.max_part_cost / max(mean_cost, 1e-30)))
        return 1 << max(n_parts.bit_length() - 1, 0)

    def solve_in_memory(self, position: int, shard: SolverRows) -> None:
        progress, checkpoint = self._begin(position), self._monitor.checkpoint
        [duals] = progress.restore(self._state, 1) or [
            Duals.zeros(shard.rows, progress.block.labels)
        ]
        n_parts = self._n_parts(shard, progress.block)
        while not progress.done:
            sums = self._begin_epoch(progress)
            is_early = len(progress.losses) < self._settings.max_epochs_in_parts
            sums += progress.block.visit(
                shard, duals, self._check_stopped, n_parts if is_early else 1
            )
            self._end_epoch(progress, sums)
            # After another thread's save, this block's state is entered for the next one.
            is_stale = checkpoint and (checkpoint.is_due or checkpoint.n_saves > progress.n_saves)
            if checkpoint and is_stale and not progress.done:
                self._save_unfinished([progress.state([duals])])
                progress.n_saves = checkpoint.n_saves

    def solve_on_shards(self, positions: list[int], n_groups: int) -> None:
        """In round r of an epoch, group g of the blocks visits shard g + r, so all work at once."""
        n_shards, n_groups = len(self.shards), min(n_groups, len(positions))
        groups = [[self._begin(k) for k in positions[g::n_groups]] for g in range(n_groups)]
        offsets = np.arange(n_groups) * n_shards // n_groups
        rounds = [self.shards.select((offsets + r) % n_shards) for r in range(n_shards)]
        saved = {p.position: p.restore(self._state, n_shards) for group in groups for p in group}
        duals: list[Shards[Any]] = []
        for r, shards in enumerate(rounds):
            pairs = zip(groups, (offsets + r) % n_shards, strict=True)
            given = [
                {p.position: saved[p.position][k] for p in group if p.losses} for group, k in pairs
            ]
            duals.append(shards.map(_given_duals, per_shard=given))
        rng = np.random.default_rng(self._settings.seed)
        for _ in range(max(len(p.losses) for group in groups for p in group)):
            rng.permutation(n_shards)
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
            if self._monitor.checkpoint and self._monitor.checkpoint.is_due:
                self._gather_and_save(groups, offsets, duals)

    def _gather_and_save(
        self, groups: list[list[_Progress]], offsets: Array, duals: list[Shards[Any]]
    ) -> None:
        if sum(part.total(_duals_bytes) for part in duals) > self._settings.max_gathered_bytes:
            return
        by_round: list[Any] = [part.collect(dict) for part in duals]
        self._save_unfinished(
            p.state([by_round[k - offsets[g]][g][p.position] for k in range(len(duals))])
            for g, group in enumerate(groups)
            for p in group
            if not p.done
        )

    def finish(self) -> HingeSolution:
        """The history is the loss that each epoch met, or a block's last once it has ended."""
        losses = [self._state[f"losses{k}"] for k in range(len(self._blocks))]
        n_epochs = max(map(len, losses))
        history = np.sum([np.pad(p, (0, n_epochs + 1 - len(p)), "edge") for p in losses], axis=0)
        if self._objective.is_binary:
            history *= 2
            for weights, intercepts in self._solution:
                weights.dense[:, 0], intercepts[0] = -weights.dense[:, 1], -intercepts[1]
        self._monitor.history = history.tolist()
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


def _row_checksum(shard: SolverRows) -> int:
    X, labels = shard.rows.X, shard.rows.labels
    return checksum(X.indptr, X.indices[X.indptr[0] : X.indptr[-1]], labels.indices)


def _given_duals(shard: SolverRows, duals: dict[int, Duals]) -> dict[int, Duals]:
    return duals


def _duals_bytes(duals: dict[int, Duals]) -> int:
    return sum(part.records.nbytes + part.values.nbytes for part in duals.values())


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
