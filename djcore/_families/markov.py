"""A hidden Markov chain in which any state may follow any other."""

from __future__ import annotations

from typing import Self

import numpy as np

from .._kernels import Array, ThreadPool, hmm
from ..sequences import _Sequences
from .sequence import SequenceDensity, floored_log

MOST_STATES = 4096


def markov_logits(start: Array, transitions: Array, emissions: Array) -> Array:
    return floored_log(np.concatenate([start, transitions.ravel(), emissions.ravel()]))


def random_markov_logits(n_states: int, composition: Array, rng: np.random.Generator) -> Array:
    """States that persist, each with its own tilt of the letters' frequencies."""
    emissions = (composition + 1) * rng.gamma(4.0, size=(n_states, len(composition)))
    transitions = (rng.dirichlet(np.ones(n_states), n_states) + np.eye(n_states)) / 2
    return markov_logits(np.ones(n_states), transitions, emissions)


class Markov(SequenceDensity):
    """The density is given the length. `lengths` and their `shares` say what is typical."""

    def __init__(
        self, theta: Array, n_states: int, n_letters: int, lengths: Array, length_shares: Array
    ) -> None:
        super().__init__(theta, np.repeat([n_states, n_letters], [n_states + 1, n_states]))
        self.lengths, self.length_shares = lengths, length_shares
        self.start, moves, emitted = np.split(self.p, [n_states, n_states * (n_states + 1)])
        self.transitions = moves.reshape(n_states, n_states)
        self.emissions = emitted.reshape(n_states, n_letters)
        self._chain = hmm.HMMKernel(self.start, self.transitions, self.emissions)

    def unpack(self, theta: Array) -> Self:
        n_states, n_letters = self.emissions.shape
        return type(self)(theta, n_states, n_letters, self.lengths, self.length_shares)

    def _pieces(self, data: _Sequences, passes: float) -> list[slice]:
        # A third of the true cost, since a piece has buffers to set up.
        return data.pieces(passes * (8 + self.transitions.size / 20) / 3, 20)

    def log_prob(self, data: _Sequences, pool: ThreadPool) -> Array:
        out = np.empty(len(data))
        pool.map(
            lambda rows: self._chain.log_prob(data.letters, data.ends_of(rows), out[rows]),
            self._pieces(data, 1),
        )
        return out

    def _count(
        self, data: _Sequences, rows: slice, sample_weight: Array, out: Array, training: bool
    ) -> Array:
        log_probs = np.empty(len(sample_weight))
        self._chain.expected_counts(data.letters, data.ends_of(rows), sample_weight, log_probs, out)
        return log_probs

    def posteriors(self, data: _Sequences, pool: ThreadPool) -> Array:
        """p(state | sequence) at each letter, of shape (len(data.letters), n_states)."""
        out = np.empty((len(data.letters), len(self.start)))

        def run(rows: slice) -> None:
            n, ends, sums = rows.stop - rows.start, data.ends_of(rows), np.zeros((1, len(self.p)))
            self._chain.expected_counts(data.letters, ends, np.ones(n), np.empty(n), sums, out)

        pool.map(run, self._pieces(data, 3))
        return out

    def viterbi(self, data: _Sequences, pool: ThreadPool) -> tuple[Array, Array]:
        states, log_probs = np.empty_like(data.letters), np.empty(len(data))
        pool.map(
            lambda at: self._chain.viterbi(data.letters, data.ends_of(at), log_probs[at], states),
            self._pieces(data, 15),
        )
        return states, log_probs

    def visits(self) -> Array:
        # A sequence of n letters leaves a state n - 1 times. Those steps are summed by doubling.
        begun = self.length_shares * (self.lengths > 0)
        steps, here = np.maximum(self.lengths - 1, 0), np.outer(begun, self.start)
        leap, passed = self.transitions, np.eye(len(self.start))
        left = np.zeros(len(self.start))
        while steps.any():
            odd = steps % 2 == 1
            left += here[odd].sum(axis=0) @ passed
            here[odd] = here[odd] @ leap
            steps, passed, leap = steps // 2, passed + passed @ leap, leap @ leap
        return np.concatenate([[begun.sum()], left, left + here.sum(axis=0)])

    def sample(self, lengths: Array, rng: np.random.Generator) -> tuple[_Sequences, Array]:
        data = _Sequences.of(np.empty(lengths.sum(), np.int32), lengths)
        states, chances = np.empty_like(data.letters), rng.random((len(data.letters), 2))
        moves = np.vstack([self.transitions, self.start]).cumsum(axis=1)
        hmm.sample(moves, self.emissions.cumsum(axis=1), data.ends, chances, states, data.letters)
        return data, states
