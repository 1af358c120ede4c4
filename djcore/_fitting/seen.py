"""What a fit keeps of its rows, so that `partial_fit` can go on without them."""

import numpy as np

from .._data import ClassCounts
from .._families import MultinomialFamily
from .._kernels import Array
from .._linalg import CountedWeights
from .._state import DensityState, HingeState, RowsSeen, shortened
from ..training import HingeRows, LinearSolution, Objective, ObjectiveParams, ShardObjective
from .hinge import HingeProblem


def rows_seen(counts: ClassCounts) -> RowsSeen:
    by_class = counts.counts[:-1].astype(np.float64), counts.weight_sum[:-1]
    return RowsSeen(float(counts.n_rows), float(counts.weight_sum.sum()), *by_class)


def hinge_state(
    problem: HingeProblem, solution: LinearSolution, C: float, calibration: Array
) -> HingeState:
    sums, values = problem.sums, (solution.weights.values, problem.sums.counts.values)
    n_rows, label_rows = problem.shards.total(_row_counts)
    return HingeState(
        RowsSeen(n_rows, float(sums.weight), label_rows, problem.frequencies * sums.weight),
        CountedWeights.of(sums.counts.pattern, *map(shortened, values)),
        solution.intercepts,
        np.array([features.stop - features.start for features in problem.ranges]),
        np.array(problem.factors),
        np.array(problem.n_entries, np.float64),
        problem.row_norm,
        C,
        calibration,
        float(problem.held_out_weights().sum()),
    )


def _row_counts(shard: HingeRows) -> tuple[float, Array]:
    return float(len(shard.weights)), np.diff(shard.labels.indptr).astype(np.float64)


def density_state(objective: Objective, theta: Array) -> DensityState:
    """A class's weight is shared among its components as their mixing weights are."""
    counts, sizes = objective.class_counts, objective.class_counts.sizes
    seen, shares = rows_seen(counts), np.exp(objective.log_weights(theta)) + 1e-300
    shares /= np.add.reduceat(shares, counts.component_offsets[:-1]).repeat(sizes)
    weights = shares * seen.class_weights.repeat(sizes) * (seen.weight / seen.class_weights.sum())
    totals = np.tile(weights, (len(objective.terms), 1))
    is_counted = [isinstance(term.family, MultinomialFamily) for term in objective.terms]
    if any(is_counted) and (objective.is_generative or sizes.max() == 1):
        # Only a mixture needs the parameters to tell which component a row belongs to.
        params = objective.unpack(theta) if sizes.max() > 1 else None
        totals = objective.shards.total(component_sums, params)[1]
    elif any(is_counted):
        totals = np.outer(
            objective.shards.total(component_sums, None)[1].sum(1), weights / seen.weight
        )
    return DensityState(seen, weights, totals)


def component_sums(shard: ShardObjective, params: ObjectiveParams | None) -> tuple[Array, Array]:
    """The weight of each component's rows, and for each term the weighted sum of their
    `row_total`. Without `params`, a labelled row belongs to its class's first component."""
    targets, n = shard.targets, shard.n_components
    sums = [1, *(getattr(data, "row_total", 1) for data in shard.data)]
    weighted = targets.weights * np.array(np.broadcast_arrays(*sums, targets.weights)[:-1])
    if params is not None:
        found = weighted @ shard.posterior(params)
    else:
        first = np.append(targets.component_offsets[:-1], n)[targets.classes]
        found = np.array([np.bincount(first, values, n + 1)[:n] for values in weighted])
    return found[0], found[1:]
