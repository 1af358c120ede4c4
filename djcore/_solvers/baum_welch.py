"""EM for densities over sequences."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from .._families import SequenceDensity, floored_log
from .._kernels import Array, Team
from ..sequences import _Sequences
from .kernel_newton import Loss
from .monitor import Monitor

D = TypeVar("D", bound=SequenceDensity)


def minimize(
    density: D, data: _Sequences, weights: Array, prior: Array, monitor: Monitor, team: Team
) -> D:
    """`prior` holds pseudo-counts. The tolerance is in nats a letter."""
    scale = float(weights @ np.maximum(data.lengths, 1))
    while True:
        log_probs, counts = density.counts(data, weights, team)
        monitor.record(Loss(-float(weights @ log_probs + prior @ np.log(density.p)), scale))
        if monitor.reason:
            return density
        density = density.at(floored_log(density.shares(counts + prior)))
