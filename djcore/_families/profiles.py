"""A mixture of profile HMMs, each aligned from end to end.

A profile of n columns has nodes 0 to n, each with a match, an insert and a delete state. Node 0's
match is the beginning, and node n's move to a match is the end, so the inserts of those two nodes
are the flanks. Inserts emit a fixed background, and the arithmetic is in odds against it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .._kernels import Array, ThreadPool, profile_hmm
from .._lazy import special
from ..sequences import _Sequences
from .sequence import SequenceDensity

MATCH, INSERT, DELETE = range(3)
MOST_COLUMNS = 10_000
# A sequence is not counted in a profile that has less than this share of it.
_NEGLIGIBLE = 1e-20
_CELL_NS = 1.5


def allowed(length: int) -> Array:
    """Which transitions exist, by node, state left and state entered."""
    mask = np.ones((length + 1, 3, 3), bool)
    mask[0, DELETE, :] = mask[-1, :, DELETE] = False
    return mask


class Tables(NamedTuple):
    """One profile's probabilities, or counts of the same shapes."""

    emissions: Array
    transitions: Array


def flatten_profiles(weights: Array, parts: Sequence[Tables]) -> Array:
    """In the order of the parameters."""
    flat = [weights]
    for emissions, transitions in parts:
        flat += [emissions.ravel(), transitions[allowed(len(emissions))]]
    return np.concatenate(flat)


def _occupancy(transitions: Array) -> Array:
    """The expected visits to each state."""
    out, (match, delete) = np.empty((len(transitions), 3)), (1.0, 0.0)
    for k, (m, i, d) in enumerate(transitions.tolist()):
        insert = (match * m[INSERT] + delete * d[INSERT]) / (i[MATCH] + i[DELETE])
        out[k] = match, insert, delete
        match, delete = (match * m[t] + insert * i[t] + delete * d[t] for t in (MATCH, DELETE))
    return out


class Profiles(SequenceDensity):
    """With `sharing` s, `counts` is for (1 - s) log p(x) + s sum over profiles of log p(x | k)."""

    def __init__(self, theta: Array, lengths: Array, background: Array, sharing: float = 0) -> None:
        masks = [allowed(length) for length in lengths]
        sizes = [np.array([len(lengths)])]
        for mask in masks:
            ways = mask.sum(axis=2)
            sizes += [np.full(len(mask) - 1, len(background)), ways[ways > 0]]
        super().__init__(theta, np.concatenate(sizes))
        self.lengths, self.background, self.sharing = lengths, background, sharing
        self.weights = self.p[: len(lengths)]
        self.parts: list[Tables] = []
        self._spans: list[slice] = []
        stop = len(lengths)
        for length, mask in zip(lengths, masks, strict=True):
            first, middle = stop, stop + length * len(background)
            stop, transitions = middle + mask.sum(), np.zeros(mask.shape)
            transitions[mask] = self.p[middle:stop]
            self.parts.append(Tables(self.p[first:middle].reshape(length, -1), transitions))
            self._spans.append(slice(first, stop))
        self._kernels = [profile_hmm.ProfileKernel(t, e / background) for e, t in self.parts]

    def unpack(self, theta: Array) -> Self:
        return type(self)(theta, self.lengths, self.background, self.sharing)

    def apart(self) -> list[Profiles]:
        """Each profile as a density of its own."""
        return [
            Profiles(np.append(0, self.theta[span]), self.lengths[[k]], self.background)
            for k, span in enumerate(self._spans)
        ]

    def _pieces(self, data: _Sequences, passes: float) -> list[slice]:
        # A third of the true cost, since a piece has a table to set up.
        letter_ns = passes * _CELL_NS * float(self.lengths.sum() + 16 * len(self.lengths)) / 3
        return data.pieces(letter_ns, 16 * letter_ns)

    def _joint(self, data: _Sequences, rows: slice) -> Array:
        out = np.empty((rows.stop - rows.start, len(self.parts)))
        for k, kernel in enumerate(self._kernels):
            kernel.log_odds(data.letters, data.ends_of(rows), out[:, k])
        return out + np.log(self.weights)

    def joint(self, data: _Sequences, pool: ThreadPool) -> Array:
        """log p(profile, sequence), less `log_background`."""
        return np.vstack(pool.map(lambda rows: self._joint(data, rows), self._pieces(data, 1)))

    def log_background(self, data: _Sequences) -> Array:
        terms = np.append(np.log(self.background), 0)[data.letters]
        out, filled = np.zeros(len(data)), data.lengths > 0
        out[filled] = np.add.reduceat(terms, data.ends[:-1][filled])
        return out

    def log_prob(self, data: _Sequences, pool: ThreadPool) -> Array:
        return special.logsumexp(self.joint(data, pool), axis=1) + self.log_background(data)

    def _count(
        self, data: _Sequences, rows: slice, sample_weight: Array, out: Array, training: bool
    ) -> Array:
        sharing = self.sharing if training else 0
        own = np.zeros((len(self.parts), len(sample_weight)))
        total, shares = None, np.ones(own.T.shape)
        # Only the profiles' shares of a sequence need a forward pass beforehand.
        if len(self.parts) > 1 and sharing < 1:
            joint = self._joint(data, rows)
            total = np.logaddexp.reduce(joint, axis=1)
            total += sharing * ((joint - np.log(self.weights)).sum(axis=1) - total)
            shares = np.exp(joint - joint.max(axis=1, keepdims=True))
            shares /= shares.sum(axis=1, keepdims=True)
            shares[shares < _NEGLIGIBLE] = 0
        shares *= (1 - sharing) * sample_weight[:, None]
        out[:, : len(self.parts)] = shares if len(out) > 1 else shares.sum(axis=0)
        shares += sharing * sample_weight[:, None]
        for k, (kernel, span) in enumerate(zip(self._kernels, self._spans, strict=True)):
            kernel.expected_counts(
                data.letters, data.ends_of(rows), shares[:, k], own[k], out[:, span]
            )
        return own.sum(axis=0) if total is None else total

    def visits(self) -> Array:
        visits = [np.ones(1)]
        for weight, (emissions, transitions) in zip(self.weights, self.parts, strict=True):
            states = weight * _occupancy(transitions)
            visits += [states[1:, MATCH], states[allowed(len(emissions)).any(axis=2)]]
        return np.concatenate(visits)

    def viterbi(self, data: _Sequences, pool: ThreadPool) -> list[tuple[str, float, int]]:
        """The likeliest path and profile together, with their odds."""
        tables = []
        for emissions, transitions in self.parts:
            odds = np.vstack([(emissions / self.background).T, np.ones(len(emissions))])
            with np.errstate(divide="ignore"):
                tables.append((np.log(transitions), np.ascontiguousarray(np.log(odds))))

        def best(letters: Array) -> tuple[str, float, int]:
            paths, scores = zip(*(profile_hmm.align(*t, letters) for t in tables), strict=True)
            joint = np.log(self.weights) + scores
            return paths[joint.argmax()], joint.max(), int(joint.argmax())

        found = pool.map(
            lambda rows: [best(data[i]) for i in range(rows.start, rows.stop)],
            self._pieces(data, 4),
        )
        return [row for piece in found for row in piece]

    def sample(self, n: int, rng: np.random.Generator) -> tuple[_Sequences, Array]:
        components = rng.choice(len(self.parts), n, p=self.weights)
        owners, letters = [], []

        def emit(rows: Array, p: Array) -> None:
            owners.append(rows)
            letters.append(rng.choice(len(p), len(rows), p=p))

        for k, (emissions, transitions) in enumerate(self.parts):
            rows = np.flatnonzero(components == k)
            states = np.full(len(rows), MATCH)
            for node, moves in enumerate(transitions):
                if node:
                    emit(rows[states == MATCH], emissions[node - 1])
                states[rng.random(len(rows)) < moves[states, INSERT]] = INSERT
                leaving, inserting = moves[:, MATCH] + moves[:, DELETE], rows[states == INSERT]
                runs = rng.geometric(min(leaving[INSERT], 1), len(inserting))
                emit(np.repeat(inserting, runs), self.background)
                deleted = rng.random(len(rows)) * leaving[states] < moves[states, DELETE]
                states = np.where(deleted, DELETE, MATCH)
        owner = np.concatenate(owners)
        ordered = np.concatenate(letters)[np.argsort(owner, kind="stable")]
        return _Sequences.of(ordered, np.bincount(owner, minlength=n)), components
