"""A hidden Markov chain in which any state may follow any other."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from .._kernels import Array, hmm, parallel_map
from .._settings import check_count
from ..sequences import _Sequences
from .sequence import SequenceDensity, floored_log

MAX_STATES = 4096


def check_states(n_states: Any) -> int:
    if check_count("n_states", n_states) > MAX_STATES:
        raise ValueError(f"n_states may be {MAX_STATES} at most; got {n_states}.")
    return int(n_states)


def length_shares(lengths: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct lengths, and each one's share of the weight."""
    distinct, which = np.unique(lengths, return_inverse=True)
    return distinct, np.bincount(which, weights) / weights.sum()


def markov_logits(start: Array, transitions: Array, emissions: Array) -> Array:
    """The theta of a `Markov` with these probabilities."""
    return floored_log(np.concatenate([start, transitions.ravel(), emissions.ravel()]))


def random_markov_logits(n_states: int, composition: Array, rng: np.random.Generator) -> Array:
    """A random start, with sticky states whose emissions are perturbed letter frequencies."""
    emissions = (composition + 1) * rng.gamma(4.0, size=(n_states, len(composition)))
    transitions = (rng.dirichlet(np.ones(n_states), n_states) + np.eye(n_states)) / 2
    return markov_logits(np.ones(n_states), transitions, emissions)


class Markov(SequenceDensity):
    """p(x | length) = sum over paths of start * transitions * emissions.

    theta holds the logits of those three. `lengths` and their weights describe the training set.
    """

    def __init__(
        self, theta: Array, n_states: int, n_letters: int, lengths: Array, length_weights: Array
    ) -> None:
        super().__init__(theta, np.repeat([n_states, n_letters], [n_states + 1, n_states]))
        self.lengths, self.length_weights = lengths, length_weights
        self.start, transitions, emitted = np.split(self.p, [n_states, n_states * (n_states + 1)])
        self.transitions = transitions.reshape(n_states, n_states)
        self.emissions = emitted.reshape(n_states, n_letters)
        self._chain = hmm.HMMKernel(self.start, self.transitions, self.emissions)

    def unpack(self, theta: Array) -> Self:
        n_states, n_letters = self.emissions.shape
        return type(self)(theta, n_states, n_letters, self.lengths, self.length_weights)

    def __reduce__(self) -> tuple[Any, ...]:
        # Shards send it to other processes, and the kernel cannot be pickled.
        return type(self), (self.theta, *self.emissions.shape, self.lengths, self.length_weights)

    def _chunks(self, data: _Sequences, passes: float) -> list[slice]:
        # A third of the true cost, since a chunk has buffers to set up.
        return data.chunks(passes * (8 + self.transitions.size / 20) / 3, 20)

    def log_prob(self, data: _Sequences) -> Array:
        out = np.empty(len(data))
        parallel_map(
            lambda rows: self._chain.log_prob(data.letters, data.offsets_of(rows), out[rows]),
            self._chunks(data, 1),
        )
        return out

    def _count(
        self, data: _Sequences, rows: slice, sample_weight: Array, out: Array, training: bool
    ) -> Array:
        log_probs = np.empty(len(sample_weight))
        self._chain.expected_counts(
            data.letters, data.offsets_of(rows), sample_weight, log_probs, out
        )
        return log_probs

    def posteriors(self, data: _Sequences) -> Array:
        """p(state | sequence) at each letter, of shape (len(data.letters), n_states)."""
        out = np.empty((len(data.letters), len(self.start)))

        def run(rows: slice) -> None:
            n, ends, sums = (
                rows.stop - rows.start,
                data.offsets_of(rows),
                np.zeros((1, len(self.p))),
            )
            self._chain.expected_counts(data.letters, ends, np.ones(n), np.empty(n), sums, out)

        parallel_map(run, self._chunks(data, 3))
        return out

    def viterbi(self, data: _Sequences) -> tuple[Array, Array]:
        """The likeliest state at each letter, and each path's log probability."""
        states, log_probs = np.empty_like(data.letters), np.empty(len(data))
        parallel_map(
            lambda at: self._chain.viterbi(
                data.letters, data.offsets_of(at), log_probs[at], states
            ),
            self._chunks(data, 15),
        )
        return states, log_probs

    def expected_visits(self) -> Array:
        # A sequence of n letters leaves a state n - 1 times. Those steps are summed by doubling.
        nonempty = self.length_weights * (self.lengths > 0)
        steps, occupancy = np.maximum(self.lengths - 1, 0), np.outer(nonempty, self.start)
        power, power_sum = self.transitions, np.eye(len(self.start))
        departures = np.zeros(len(self.start))
        while steps.any():
            odd = steps % 2 == 1
            departures += occupancy[odd].sum(axis=0) @ power_sum
            occupancy[odd] = occupancy[odd] @ power
            steps, power_sum, power = steps // 2, power_sum + power_sum @ power, power @ power
        return np.concatenate([[nonempty.sum()], departures, departures + occupancy.sum(axis=0)])

    def letter_frequencies(self) -> Array:
        """Of the letters that it emits, over the training set's lengths: (n_letters,)."""
        # The start stands in where every sequence is empty.
        visits = self.expected_visits()[-len(self.start) :]
        return (visits / visits.sum() if visits.any() else self.start) @ self.emissions

    def scores(self, data: _Sequences, whitened: bool) -> Array:
        out = super().scores(data, whitened)
        # Unknown letters alone have probability 1, so their scores are only rounding.
        out[data.n_known(self.emissions.shape[1]) == 0] = 0
        return out

    def sample(self, lengths: Array, rng: np.random.Generator) -> tuple[_Sequences, Array]:
        """Sequences of these lengths, and the state at each letter."""
        data = _Sequences.of(np.empty(lengths.sum(), np.int32), lengths)
        states, uniforms = np.empty_like(data.letters), rng.random((len(data.letters), 2))
        transitions = np.vstack([self.transitions, self.start]).cumsum(axis=1)
        emissions = self.emissions.cumsum(axis=1)
        hmm.sample(transitions, emissions, data.offsets, uniforms, states, data.letters)
        return data, states
