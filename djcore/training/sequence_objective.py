"""The likelihood of a hidden Markov model. EM on it is the Baum-Welch algorithm."""

from dataclasses import dataclass

import numpy as np

from .._families import SequenceDensity, floored_log
from .._kernels import Array
from ..sequences import _Sequences
from .objective import ObjectiveValue


@dataclass(frozen=True)
class SequenceObjective:
    """theta is `density.theta`: logits. `pseudo_counts` has its shape, and is the prior."""

    density: SequenceDensity
    data: _Sequences
    sample_weight: Array
    pseudo_counts: Array
    is_generative = True

    def e_step(self, theta: Array) -> tuple[ObjectiveValue, Array]:
        """Minus the log-likelihood and the log prior, and the expected counts."""
        density = self.density.unpack(theta)
        log_probs, counts = density.counts(self.data, self.sample_weight)
        value = -float(self.sample_weight @ log_probs + self.pseudo_counts @ np.log(density.p))
        # `tol` is in nats a letter.
        n_letters = float(self.sample_weight @ np.maximum(self.data.lengths, 1))
        return ObjectiveValue(value, n_letters), counts

    def m_step(self, expected: Array) -> Array:
        return floored_log(self.density.normalize(expected + self.pseudo_counts))
