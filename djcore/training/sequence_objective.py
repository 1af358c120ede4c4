"""The likelihood of a hidden Markov model. EM on it is the Baum-Welch algorithm."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import WeightedRows
from .._families import SequenceDensity, floored_log
from .._kernels import Array
from .._shards import Shards
from .objective import ObjectiveValue


@dataclass(frozen=True)
class SequenceObjective:
    """theta is `density.theta`: logits. `pseudo_counts` has its shape, and is the prior."""

    density: SequenceDensity
    #: Their rows are encoded sequences.
    shards: Shards[WeightedRows]
    pseudo_counts: Array
    is_generative = True

    def e_step(self, theta: Array) -> tuple[ObjectiveValue, Array]:
        """Minus the log-likelihood and the log prior, and the expected counts."""
        density = self.density.unpack(theta)
        likelihood, n_letters, counts = self.shards.total(_sums, density)
        value = -float(likelihood + self.pseudo_counts @ np.log(density.p))
        # `tol` is in nats a letter.
        return ObjectiveValue(value, float(n_letters)), counts

    def m_step(self, expected: Array) -> Array:
        return floored_log(self.density.normalize(expected + self.pseudo_counts))


def _sums(shard: WeightedRows, density: SequenceDensity) -> tuple[Any, Any, Array]:
    data, weights = shard
    log_probs, counts = density.counts(data, weights)
    return weights @ log_probs, weights @ np.maximum(data.lengths, 1), counts
