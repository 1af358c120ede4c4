"""EM for densities over sequences."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from .._families import SequenceDensity, floored_log
from .._kernels import Array, ThreadPool
from ..sequences import _Sequences
from ..training import ObjectiveValue
from .monitor import Monitor

D = TypeVar("D", bound=SequenceDensity)


def run_baum_welch(
    density: D, data: _Sequences, weights: Array, prior: Array, monitor: Monitor, pool: ThreadPool
) -> D:
    """`prior` holds pseudo-counts. The tolerance is in nats a letter."""
    scale = float(weights @ np.maximum(data.lengths, 1))
    while True:
        log_probs, counts = density.counts(data, weights, pool)
        monitor.record(
            ObjectiveValue(-float(weights @ log_probs + prior @ np.log(density.p)), scale)
        )
        if monitor.reason:
            return density
        density = density.unpack(floored_log(density.shares(counts + prior)))
