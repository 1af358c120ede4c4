"""Densities over sequences whose parameters are a list of discrete distributions."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import numpy as np

from .._kernels import Array, hmm, parallel_map, split
from ..sequences import _Sequences

#: No probability is lower, which keeps the recursions clear of underflow and every score finite.
MIN_PROBABILITY = 1e-100
# Whitening divides by the root of an expected count, which is taken to be at least this.
_MIN_EXPECTED_COUNT = 1e-12
_CHUNKS_PER_BATCH = 64


def floored_log(p: Array) -> Array:
    """log(p), kept finite."""
    return np.log(np.maximum(p, MIN_PROBABILITY))


class SequenceDensity(ABC):
    """theta holds the logits of distributions of the given sizes, end to end."""

    def __init__(self, theta: Array, sizes: Array) -> None:
        self.theta, self.sizes = theta, sizes
        self.offsets = np.append(0, np.cumsum(sizes)).astype(np.int64)
        with np.errstate(over="ignore"):
            shifted = theta - np.repeat(np.maximum.reduceat(theta, self.offsets[:-1]), sizes)
        self.p = np.maximum(self.normalize(np.exp(shifted)), MIN_PROBABILITY)

    @abstractmethod
    def unpack(self, theta: Array) -> Self:
        """The same structure with other parameters."""

    @abstractmethod
    def log_prob(self, data: _Sequences) -> Array:
        """Of shape (n_samples,)."""

    @abstractmethod
    def _chunks(self, data: _Sequences, passes: float) -> list[slice]:
        """Chunks for the threads, given the work in forward passes."""

    @abstractmethod
    def _count(
        self, data: _Sequences, rows: slice, sample_weight: Array, out: Array, training: bool
    ) -> Array:
        """Add expected counts to `out`, by sequence or into one row. Returns the log densities."""

    @abstractmethod
    def expected_visits(self) -> Array:
        """How often a sequence from this density draws from each distribution, on average."""

    def counts(self, data: _Sequences, sample_weight: Array) -> tuple[Array, Array]:
        """The E-step: each log density up to a constant, and the expected counts (size,)."""
        log_probs, total, chunks = np.empty(len(data)), np.zeros(()), self._chunks(data, 3)

        def count(rows: slice) -> Array:
            sums = np.zeros((1, len(self.p)))
            log_probs[rows] = self._count(data, rows, sample_weight[rows], sums, training=True)
            return sums[0]

        # In batches, so that few of the sums are in memory at a time.
        for first in range(0, len(chunks), _CHUNKS_PER_BATCH):
            total = sum(parallel_map(count, chunks[first : first + _CHUNKS_PER_BATCH]), total)
        return log_probs, total

    def totals(self, values: Array) -> Array:
        """For values (..., size), each one's sum over its distribution."""
        return np.add.reduceat(values, self.offsets[:-1], axis=-1).repeat(self.sizes, axis=-1)

    def normalize(self, counts: Array) -> Array:
        """Counts (size,), normalised within each distribution; uniform where all are 0."""
        totals, uniform = self.totals(counts), np.repeat(1 / self.sizes, self.sizes)
        return np.divide(counts, totals, out=uniform, where=totals > 0)

    @cached_property
    def expected_counts(self) -> Array:
        """Of one sequence drawn from this density: (size,)."""
        return np.repeat(self.expected_visits(), self.sizes) * self.p

    def information(self) -> Array:
        """The diagonal (size,) of the information that a sequence would carry with its path."""
        return self.expected_counts * (1 - self.p)

    def row_counts(self, data: _Sequences) -> Array:
        """Each sequence's expected counts, of shape (n_samples, size)."""
        out, ones = np.zeros((len(data), len(self.p))), np.ones(len(data))
        parallel_map(
            lambda at: self._count(data, at, ones[at], out[at], False), self._chunks(data, 3)
        )
        return out

    def scores(self, data: _Sequences, whitened: bool) -> Array:
        """Fisher scores, the gradients of `log_prob` in theta: (n_samples, size)."""
        out, scale = self.row_counts(data), np.ones(len(self.p))
        if whitened:
            scale /= np.sqrt(np.maximum(self.expected_counts, _MIN_EXPECTED_COUNT))
        parallel_map(
            lambda rows: hmm.counts_to_gradients(out[rows], self.p, self.offsets, scale),
            split(len(out), 2.0 * len(self.p)),
        )
        return out
