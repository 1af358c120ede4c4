"""Strings of letters, with a hidden Markov model for each component."""

from typing import Any

import numpy as np

from .._data import WeightedRows
from .._families import (
    Features,
    HiddenMarkovFamily,
    Markov,
    check_states,
    length_shares,
    random_markov_logits,
)
from .._inference import Columns, Encoder, SequenceEncoder
from .._kernels import Array
from .._shards import Shards
from .._solvers import Monitor, Problem, minimize
from .._state import SOURCE_STATES
from ..sequences import _Alphabet
from ..training import SequenceObjective
from ._source import BoundSource, DataScale, Source, prepare_shard

# The pooled HMM is only a start, so its Baum-Welch is short.
_POOLED_TOL, _POOLED_MAX_ITER, _POOLED_ALPHA = 1e-5, 30, 1.0


class HiddenMarkov(Source):
    """Strings of any lengths, such as DNA or proteins, with an HMM for each component.

    The density is given the length, as `HMM`'s is. A missing sequence is an empty one, and so is
    no evidence; an ambiguity letter such as N is summed over.

    Parameters
    ----------
    columns : name, index, or None
        One column of strings. None is for a list of strings, or X with one column.
    n_states : int, default=2
    alphabet : str, default="dna"
        "dna", "rna", "protein" or the letters themselves, as in `djcore.sequences.encode`.

    Attributes
    ----------
    start_ : ndarray of shape (components, n_states)
    transitions_ : ndarray of shape (components, n_states, n_states)
        From the row's state to the column's.
    emissions_ : ndarray of shape (components, n_states, letters)
    letters_ : str
        The alphabet, in the order of those columns.
    mean_ : ndarray of shape (components, letters)
        Each letter's frequency.
    """

    _signed = True
    _codec = SOURCE_STATES["hidden_markov"]

    def __init__(self, columns: Any = None, *, n_states: int = 2, alphabet: str = "dna") -> None:
        self.columns = columns
        self.n_states = n_states
        self.alphabet = alphabet

    def _fit_encoder(self, columns: Columns, shards: Shards[WeightedRows]) -> Encoder:
        if columns.size != 1:
            raise ValueError(
                f"HiddenMarkov takes one column of strings, but {self!r} selects {columns.size}. "
                "Give each column of sequences a source of its own."
            )
        return SequenceEncoder(columns, _Alphabet(self.alphabet))

    def _bind(
        self, columns: Columns, shards: Shards[WeightedRows], n_components: int
    ) -> BoundSource:
        n_states, n_letters = check_states(self.n_states), len(_Alphabet(self.alphabet))
        encoder, encoded = self._encode(columns, shards)
        lengths, weights = map(np.concatenate, zip(*encoded.collect(_lengths), strict=True))
        # Missing sequences are not drawn, unless there are no others.
        present = lengths > 0 if lengths.any() else lengths == 0
        observed = weights[present].sum() / weights.sum()
        lengths, shares = length_shares(lengths[present], weights[present])
        # A fixed seed, so that the start depends on neither the order of the rows nor the shards.
        rng = np.random.default_rng(0)
        logits = random_markov_logits(n_states, encoded.total(_composition, n_letters), rng)
        pooled = Markov(logits, n_states, n_letters, lengths, shares)
        objective = SequenceObjective(pooled, encoded, np.full(len(logits), _POOLED_ALPHA))
        monitor = Monitor(_POOLED_TOL, _POOLED_MAX_ITER)
        pooled = pooled.unpack(minimize(Problem(objective), logits.copy, monitor).theta)
        family = HiddenMarkovFamily(pooled, n_components)
        scale = DataScale("sequences", max(lengths @ shares, 1), 1.0, len(logits), observed)
        return BoundSource(encoder, family, encoded.map(prepare_shard, family), scale)

    def _features(self, encoder: Encoder, encoded: Shards[WeightedRows]) -> Features:
        raise ValueError(
            "MultiLabelClassifier is linear in each source's statistics, and an HMM's depend on "
            "its hidden states. Give it FisherFeatures(HMM(...)) of the sequences instead."
        )

    def _draw(self, component: int, n: int, rng: np.random.Generator) -> Array:
        sequences = super()._draw(component, n, rng)
        strings = self._reader().write(sequences)  # type: ignore[arg-type]
        return np.array(strings, dtype=object)[:, None]

    def _salience(self) -> Array:
        """That of the letters' frequencies, for the one column."""
        return np.abs(super()._salience()).sum(axis=1, keepdims=True)

    def _reader(self) -> _Alphabet:
        alphabet: _Alphabet = vars(self._fitted.encoder)["alphabet"]
        return alphabet

    @property
    def letters_(self) -> str:
        return self._reader().letters

    @property
    def start_(self) -> Array:
        return np.array([hmm.start for hmm in self._fitted.params])

    @property
    def transitions_(self) -> Array:
        return np.array([hmm.transitions for hmm in self._fitted.params])

    @property
    def emissions_(self) -> Array:
        return np.array([hmm.emissions for hmm in self._fitted.params])


def _lengths(shard: WeightedRows) -> tuple[Array, Array]:
    """The distinct lengths, and the weight of each."""
    lengths, shares = length_shares(shard.rows.lengths, shard.weights)
    return lengths, shares * shard.weights.sum()


def _composition(shard: WeightedRows, n_letters: int) -> Array:
    return shard.rows.composition(shard.weights, n_letters)
