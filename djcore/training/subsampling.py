"""A sample of tall data, on which the start and the curvature cost a fraction of a pass."""

import numpy as np

from .._families import MANY_ROWS
from .._kernels import Array
from .objective import Objective
from .shard_objective import ShardObjective

# With fewer rows for each of a component's parameters, a sample says little about the rest.
_ROWS_PER_PARAMETER = 4
_FRACTION, _MAX_ROWS = 1 / 8, 1 << 19
_ROWS_PER_COMPONENT = 500
# A small seed could be the one that made the caller's labels.
_SEED = 0x5EED_7417


def subsample(objective: Objective) -> tuple[Objective, float]:
    """An estimate of the objective from a fraction of each shard's rows, and that fraction.

    The rows stay with their shard. Where sampling would save no time, the fraction is 1.
    """
    class_counts, per_component = objective.class_counts, objective.size // objective.n_components
    if class_counts.n_rows < max(MANY_ROWS, _ROWS_PER_PARAMETER * per_component):
        return objective, 1
    # With no regulariser, nothing holds a parameter that the sample lacks.
    if not (objective.g or all(term.reg.ridge for term in objective.terms)):
        return objective, 1
    fraction = min(_FRACTION, max(_MAX_ROWS, 2 * per_component) / class_counts.n_rows)
    wanted = _ROWS_PER_COMPONENT * np.append(class_counts.sizes, 1)
    probabilities = np.clip(wanted / class_counts.counts.clip(1), fraction, 1)
    if probabilities @ class_counts.counts > 2 * _FRACTION * class_counts.n_rows:
        return objective, 1
    mean_weights = class_counts.weight_sum / class_counts.counts.clip(1)
    return objective.on(
        objective.shards.map(_sample_rows, probabilities / mean_weights.clip(1e-300))
    ), fraction


def _sample_rows(shard: ShardObjective, rates: Array) -> ShardObjective:
    """A row's chance is in proportion to its weight. The same rows are drawn on every run."""
    targets, rng = shard.targets, np.random.default_rng([_SEED, shard.position])
    probabilities = np.minimum(rates[targets.classes] * targets.weights, 1)
    probabilities[0] = 1  # No shard may be empty.
    rows = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
    return shard.take(rows, 1 / probabilities[rows])
