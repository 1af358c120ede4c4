"""The probabilities in other libraries' hidden Markov models."""

import os
from typing import Any

import numpy as np

from .._families import DELETE, INSERT, MATCH, MAX_PROFILE_COLUMNS, Tables
from .._kernels import Array
from ..sequences import _Alphabet


def _distributions(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    p = np.array(values, np.float64)
    if p.shape != shape:
        raise ValueError(f"The model's {name} has shape {p.shape}, not {shape}.")
    if not (p >= 0).all() or not np.allclose(p.sum(axis=-1), 1, atol=1e-3):
        raise ValueError(f"The model's {name} must be probabilities that sum to 1.")
    return p / p.sum(axis=-1, keepdims=True)


def hmmlearn_tables(model: Any, alphabet: _Alphabet) -> tuple[Array, Array, Array]:
    # MultinomialHMM has the same attributes, with another meaning.
    if not any(kind.__name__.endswith("CategoricalHMM") for kind in type(model).__mro__):
        raise TypeError(f"model must be hmmlearn's CategoricalHMM; got {type(model).__name__}.")
    if not all(hasattr(model, name) for name in ("startprob_", "transmat_", "emissionprob_")):
        raise ValueError("The CategoricalHMM is not fitted.")
    n, n_symbols = model.n_components, np.shape(model.emissionprob_)[-1]
    if n_symbols != len(alphabet):
        raise ValueError(
            f"The model has {n_symbols} symbols, but the alphabet {alphabet.name!r} has "
            f"{len(alphabet)} letters. Give one letter for each symbol, in order."
        )
    return (
        _distributions("startprob_", model.startprob_, (n,)),
        _distributions("transmat_", model.transmat_, (n, n)),
        _distributions("emissionprob_", model.emissionprob_, (n, n_symbols)),
    )


def _hmmer_profile(hmm: Any, flank: float | None) -> Tables:
    from pyhmmer.plan7 import Transitions

    if hmm.M > MAX_PROFILE_COLUMNS:
        raise ValueError(f"A profile may have {MAX_PROFILE_COLUMNS:,} columns, not {hmm.M:,}.")
    given, transitions = (
        np.array(hmm.transition_probabilities, np.float64),
        np.zeros((hmm.M + 1, 3, 3)),
    )
    for move in Transitions:
        transitions[:, "MID".index(move.name[0]), "MID".index(move.name[1])] = given[:, move.value]
    transitions = _distributions("transitions", transitions, transitions.shape)
    if flank is not None:
        loop = flank / (flank + 1)
        onward = transitions[0, MATCH, [MATCH, DELETE]]
        transitions[0, :, INSERT] = transitions[-1, :, INSERT] = loop
        transitions[0, :, ::2] = (1 - loop) * onward / onward.sum()
        transitions[-1, :, MATCH] = 1 - loop
    emissions = np.array(hmm.match_emissions)[1:]
    return Tables(_distributions("match emissions", emissions, emissions.shape), transitions)


def hmmer_tables(source: Any, flank: float | None) -> tuple[str, Array, list[Tables]]:
    """The alphabet's name, the background and the profiles."""
    try:
        from pyhmmer import plan7
    except ImportError as error:
        raise ImportError('HMMER profiles need pyhmmer: pip install "djcore[bio]".') from error
    if isinstance(source, str | os.PathLike):
        try:
            with plan7.HMMFile(os.fspath(source)) as file:
                source = list(file)
        except (EOFError, ValueError) as error:
            raise ValueError(f"{source} is not a HMMER profile file: {error}") from error
    hmms = list(source) if isinstance(source, list | tuple | plan7.HMMFile) else [source]
    if not hmms or not all(isinstance(hmm, plan7.HMM) for hmm in hmms):
        raise TypeError(f"hmm must be a pyhmmer HMM, a list of them or a path; got {source!r:.60}.")
    alphabet = hmms[0].alphabet
    if any(hmm.alphabet != alphabet for hmm in hmms):
        raise ValueError("The profiles must have the same alphabet.")
    name = "dna" if alphabet.is_dna() else "rna" if alphabet.is_rna() else "protein"
    background = np.array(plan7.Background(alphabet).residue_frequencies, np.float64)
    return name, background / background.sum(), [_hmmer_profile(hmm, flank) for hmm in hmms]
