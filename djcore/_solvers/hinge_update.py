"""Dual coordinate descent on one batch of a stream, from the weights that the others left.

It minimises `HingeObjective` with the penalty centred on those weights. That is the whole
stream's objective with the dual variables of the earlier rows held fixed.
"""

from collections.abc import Sequence

import numpy as np

from .._kernels import Array, hinge, parallel_map, slices, sparse_update
from .._linalg import SparseMatrix
from ..training import HingeRows, LinearSolution
from .label_block import Duals, Lanes, SolverRows


def update_hinge(
    solution: LinearSolution,
    rows: HingeRows,
    C: float,
    scales: Array,
    intercept_gram: float,
    n_epochs: int,
    seed: Sequence[int],
) -> Array:
    """Change the solution in place, and return the loss that each epoch met.

    A feature's penalty is divided by the square of its `scales` (n_features,).
    """
    (weights, intercepts), (X, labels, _) = solution, rows
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = True
    features, columns = np.flatnonzero(is_used), np.cumsum(is_used, dtype=np.int32) - 1
    scales, columns = scales[features].astype(np.float32), columns[X.indices]
    X = SparseMatrix(X.indptr, columns, X.values * scales[columns], (X.shape[0], len(features)))
    shard = SolverRows.of(rows._replace(X=X), C, intercept_gram)
    stored = *weights.pattern.arrays, weights.dense, weights.entries, features, scales

    def solve(block: slice) -> Array:
        # The kernel reads a first column even where there is none.
        lanes = Lanes.empty(len(features) + 1, len(features) + 1, intercepts[block], intercept_gram)
        assert lanes.row_of_column is not None
        place = block.start, block.stop, lanes.row_of_column, lanes.table
        sparse_update.copy_block(*stored, *place, back=False)
        duals = Duals.zeros(shard.rows, np.arange(block.start, block.stop))
        rng = np.random.default_rng([*seed, block.start])
        losses = [lanes.visit(shard, duals, rng, lambda: None)[0] for _ in range(n_epochs)]
        sparse_update.copy_block(*stored, *place, back=True)
        intercepts[block] = lanes.intercepts[: block.stop - block.start]
        return np.array(losses)

    n_labels = labels.shape[0]
    blocks = slices([*range(0, n_labels, hinge.MAX_LABELS), n_labels])
    losses = np.sum(parallel_map(solve, blocks), axis=0)
    if not np.isfinite(losses).all():
        raise ValueError("The loss overflows. Bring the weights, C and X nearer to 1.")
    return losses
