"""A mixture of profile HMMs, each aligned from end to end.

A profile of n columns has nodes 0 to n, each with a match, an insert and a delete state. Node 0's
match is the beginning, and node n's move to a match is the end, so the inserts of those two nodes
are the flanks. Inserts emit a fixed background, and the arithmetic is in odds against it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .._kernels import Array, parallel_map, profile_hmm
from .._lazy import special
from ..sequences import _Sequences
from .sequence import SequenceDensity

MATCH, INSERT, DELETE = range(3)
MAX_PROFILE_COLUMNS = 10_000
# A sequence is not counted in a profile whose responsibility for it is below this.
_MIN_RESPONSIBILITY = 1e-20
_CELL_NS = 1.5


def transition_mask(length: int) -> Array:
    """Which transitions exist, by node, state left and state entered."""
    mask = np.ones((length + 1, 3, 3), bool)
    mask[0, DELETE, :] = mask[-1, :, DELETE] = False
    return mask


class Tables(NamedTuple):
    """One profile's probabilities, or counts of the same shapes."""

    emissions: Array
    transitions: Array


def flatten_profiles(weights: Array, parts: Sequence[Tables]) -> Array:
    """The weights (n_components,) and each profile's tables, flat, in theta's order."""
    flat = [weights]
    for emissions, transitions in parts:
        flat += [emissions.ravel(), transitions[transition_mask(len(emissions))]]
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
    """p(x) = sum over k of weights[k] p(x | profile k). `lengths` counts their columns.

    theta holds the logits of the weights, then of each profile's emissions and transitions.
    With `sharing` s, `counts` is for (1 - s) log p(x) + s sum over k of log p(x | k).
    """

    def __init__(self, theta: Array, lengths: Array, background: Array, sharing: float = 0) -> None:
        masks = [transition_mask(length) for length in lengths]
        sizes = [np.array([len(lengths)])]
        for mask in masks:
            n_exits = mask.sum(axis=2)
            sizes += [np.full(len(mask) - 1, len(background)), n_exits[n_exits > 0]]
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

    def components(self) -> list[Profiles]:
        """Each profile as a separate density."""
        return [
            Profiles(np.append(0, self.theta[span]), self.lengths[[k]], self.background)
            for k, span in enumerate(self._spans)
        ]

    def _chunks(self, data: _Sequences, passes: float) -> list[slice]:
        # A third of the true cost, since a chunk has a table to set up.
        letter_ns = passes * _CELL_NS * float(self.lengths.sum() + 16 * len(self.lengths)) / 3
        return data.chunks(letter_ns, 16 * letter_ns)

    def _joint(self, data: _Sequences, rows: slice) -> Array:
        out = np.empty((rows.stop - rows.start, len(self.parts)))
        for k, kernel in enumerate(self._kernels):
            kernel.log_odds(data.letters, data.offsets_of(rows), out[:, k])
        return out + np.log(self.weights)

    def joint(self, data: _Sequences) -> Array:
        """log p(profile, sequence) less `log_background`: (n_samples, n_components)."""
        return np.vstack(parallel_map(lambda rows: self._joint(data, rows), self._chunks(data, 1)))

    def log_background(self, data: _Sequences) -> Array:
        terms = np.append(np.log(self.background), 0)[data.letters]
        out, filled = np.zeros(len(data)), data.lengths > 0
        out[filled] = np.add.reduceat(terms, data.offsets[:-1][filled])
        return out

    def log_prob(self, data: _Sequences) -> Array:
        return special.logsumexp(self.joint(data), axis=1) + self.log_background(data)

    def _count(
        self, data: _Sequences, rows: slice, sample_weight: Array, out: Array, training: bool
    ) -> Array:
        sharing = self.sharing if training else 0
        log_odds = np.zeros((len(self.parts), len(sample_weight)))
        total, resp = None, np.ones(log_odds.T.shape)
        # Only the responsibilities need a forward pass beforehand.
        if len(self.parts) > 1 and sharing < 1:
            joint = self._joint(data, rows)
            total = np.logaddexp.reduce(joint, axis=1)
            total += sharing * ((joint - np.log(self.weights)).sum(axis=1) - total)
            resp = np.exp(joint - joint.max(axis=1, keepdims=True))
            resp /= resp.sum(axis=1, keepdims=True)
            resp[resp < _MIN_RESPONSIBILITY] = 0
        resp *= (1 - sharing) * sample_weight[:, None]
        out[:, : len(self.parts)] = resp if len(out) > 1 else resp.sum(axis=0)
        resp += sharing * sample_weight[:, None]
        for k, (kernel, span) in enumerate(zip(self._kernels, self._spans, strict=True)):
            kernel.expected_counts(
                data.letters, data.offsets_of(rows), resp[:, k], log_odds[k], out[:, span]
            )
        return log_odds.sum(axis=0) if total is None else total

    def expected_visits(self) -> Array:
        visits = [np.ones(1)]
        for weight, (emissions, transitions) in zip(self.weights, self.parts, strict=True):
            states = weight * _occupancy(transitions)
            visits += [states[1:, MATCH], states[transition_mask(len(emissions)).any(axis=2)]]
        return np.concatenate(visits)

    def viterbi(self, data: _Sequences) -> list[tuple[str, float, int]]:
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

        found = parallel_map(
            lambda rows: [best(data[i]) for i in range(rows.start, rows.stop)],
            self._chunks(data, 4),
        )
        return [row for piece in found for row in piece]

    def sample(self, n: int, rng: np.random.Generator) -> tuple[_Sequences, Array]:
        """n sequences, and the profile that each came from."""
        components = rng.choice(len(self.parts), n, p=self.weights)
        sequence_ids, letters = [], []

        def emit(rows: Array, p: Array) -> None:
            sequence_ids.append(rows)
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
        sequence_id = np.concatenate(sequence_ids)
        ordered = np.concatenate(letters)[np.argsort(sequence_id, kind="stable")]
        return _Sequences.of(ordered, np.bincount(sequence_id, minlength=n)), components
