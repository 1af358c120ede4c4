"""Densities over sequences whose parameters are a list of distributions, and EM for them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from .._kernels import Array, ThreadPool, hmm, threads
from ..sequences import _Sequences

#: No probability is lower, which keeps the recursions clear of underflow and every score finite.
LEAST = 1e-100
# Whitening divides by the root of an expected count, which is taken to be at least this.
_LEAST_EXPECTED = 1e-12
_PIECES_AT_ONCE = 64


def floored_log(p: Array) -> Array:
    return np.log(np.maximum(p, LEAST))


def add_up(count: Callable[[slice], Array], pieces: list[slice], pool: ThreadPool) -> Array:
    """The pieces' sum in their order, with few of them in memory at a time."""
    total = np.zeros(())
    for first in range(0, len(pieces), _PIECES_AT_ONCE):
        total = sum(pool.map(count, pieces[first : first + _PIECES_AT_ONCE]), total)
    return total


class SequenceDensity(ABC):
    """theta holds the logits of distributions of the given sizes, end to end."""

    def __init__(self, theta: Array, sizes: Array) -> None:
        self.theta, self.sizes = theta, sizes
        self.edges = np.append(0, np.cumsum(sizes)).astype(np.int64)
        with np.errstate(over="ignore"):
            shifted = theta - np.repeat(np.maximum.reduceat(theta, self.edges[:-1]), sizes)
        self.p = np.maximum(self.shares(np.exp(shifted)), LEAST)

    @abstractmethod
    def unpack(self, theta: Array) -> Self:
        """The same structure with other parameters."""

    @abstractmethod
    def log_prob(self, data: _Sequences, pool: ThreadPool) -> Array: ...

    @abstractmethod
    def counts(self, data: _Sequences, weights: Array, pool: ThreadPool) -> tuple[Array, Array]:
        """Each sequence's log-probability up to a constant, and the expected counts' sum."""

    @abstractmethod
    def row_counts(self, data: _Sequences, pool: ThreadPool) -> Array:
        """Each sequence's expected counts."""

    @abstractmethod
    def visits(self) -> Array:
        """How often a sequence from this density draws from each distribution, on average."""

    def shares(self, counts: Array) -> Array:
        totals = np.repeat(np.add.reduceat(counts, self.edges[:-1]), self.sizes)
        uniform = np.repeat(1 / self.sizes, self.sizes)
        return np.divide(counts, totals, out=uniform, where=totals > 0)

    @cached_property
    def expected_counts(self) -> Array:
        return np.repeat(self.visits(), self.sizes) * self.p

    def scores(self, data: _Sequences, pool: ThreadPool, whitened: bool) -> Array:
        out, scale = self.row_counts(data, pool), np.ones(len(self.p))
        if whitened:
            scale /= np.sqrt(np.maximum(self.expected_counts, _LEAST_EXPECTED))
        pool.map(
            lambda rows: hmm.counts_to_gradients(out[rows], self.p, self.edges, scale),
            threads.split(len(out), 2.0 * len(self.p)),
        )
        return out
