"""The least time that a kernel could take: its roofline. docs/benchmarks.md states the model."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .limits import FLOPS, MEMORY

LINE = 64


class Work(NamedTuple):
    flops: float
    #: The bytes that are read or written in order, each once.
    streamed: float
    #: For a kernel that gathers rows of a table: how often it takes each, and a row's bytes.
    uses: Any = ()
    row_bytes: int = 0


def traffic(work: Work, caches: dict[str, int]) -> dict[str, float]:
    """The bytes that pass through each level, which are those that no nearer level holds."""
    uses = np.sort(work.uses)[::-1]
    footprint = work.streamed + len(uses) * work.row_bytes
    row_lines = -(-work.row_bytes // LINE) * LINE
    levels = [*caches, MEMORY]
    passing = {levels[0]: float(work.streamed + uses.sum() * work.row_bytes)}
    for nearer, level in zip(caches.values(), levels[1:], strict=True):
        missed = uses[nearer // max(work.row_bytes, 1) :].sum()
        passing[level] = float(work.streamed + missed * row_lines) if footprint > nearer else 0.0
    return passing


def floor(work: Work, caches: dict[str, int], rates: dict[str, float]) -> tuple[float, str]:
    """The seconds, if everything overlaps perfectly, and the limit that sets them."""
    needs = traffic(work, caches) | {FLOPS: work.flops}
    return max((amount / rates[limit], limit) for limit, amount in needs.items())
