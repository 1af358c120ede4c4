"""Where a mixture of profiles starts, and its prior."""

from __future__ import annotations

import numpy as np

from .._kernels import Array
from ..sequences import _Sequences
from .profiles import (
    INSERT,
    MATCH,
    MAX_PROFILE_COLUMNS,
    Profiles,
    Tables,
    flatten_profiles,
    transition_mask,
)
from .sequence import floored_log

# From a match, an insert and a delete, to each of them.
_DEFAULT_TRANSITIONS = np.array([[0.94, 0.03, 0.03], [0.38, 0.6, 0.02], [0.38, 0.02, 0.6]])
# The probabilities of entering a flank, and of staying in it.
_FLANK = np.array([0.5, 0.95, 0.5])


def default_transitions(length: int) -> Array:
    transitions = np.tile(_DEFAULT_TRANSITIONS, (length + 1, 1, 1))
    transitions[0] = np.outer(1 - _FLANK, [0.8, 0, 0.2])
    transitions[-1, :, MATCH] = 1 - _FLANK
    transitions[[0, -1], :, INSERT] = _FLANK
    return transitions * transition_mask(length)


def _seeds(
    data: _Sequences, sample_weight: Array, count: int, rng: np.random.Generator
) -> list[Array]:
    """The sequences at evenly spaced quantiles of length, with ties broken at random."""
    order = np.lexsort((rng.random(len(data)), data.lengths))
    cumulative = np.cumsum((sample_weight * (data.lengths > 0))[order])
    positions = np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])
    return [data[i] for i in order[positions]]


def _resized(seed: Array, length: int, missing: int, rng: np.random.Generator) -> Array:
    if length <= len(seed):
        first = rng.integers(len(seed) - length + 1)
        return seed[first : first + length]
    extra = length - len(seed)
    return np.pad(seed, (extra // 2, extra - extra // 2), constant_values=missing)


def seed_profiles(
    data: _Sequences,
    sample_weight: Array,
    n_components: int,
    length: int | None,
    background: Array,
    odds: Array,
    rng: np.random.Generator,
) -> Profiles:
    """Each profile starts as one sequence, smoothed by the substitution `odds`."""
    seeds = _seeds(data, sample_weight, n_components, rng)
    if length is not None:
        seeds = [_resized(seed, length, len(background), rng) for seed in seeds]
    lengths = np.array([len(seed) for seed in seeds])
    if lengths.max() > MAX_PROFILE_COLUMNS:
        raise ValueError(
            f"A profile may have {MAX_PROFILE_COLUMNS:,} columns, not {lengths.max():,}. "
            "Set length to that of the part that the sequences share."
        )
    rows = np.vstack([odds * background, background])
    parts = [Tables(rows[seed], default_transitions(len(seed))) for seed in seeds]
    theta = floored_log(flatten_profiles(np.ones(n_components), parts))
    return Profiles(theta, lengths, background)


def profile_prior(profiles: Profiles, alpha: float, transition_alpha: float) -> Array:
    """The pseudo-counts, in theta's order."""
    parts = [
        Tables(
            np.tile(alpha * profiles.background, (n, 1)), transition_alpha * default_transitions(n)
        )
        for n in profiles.lengths
    ]
    return flatten_profiles(np.ones(len(parts)), parts)
