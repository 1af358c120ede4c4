"""The features that `FisherKernelClassifier` takes from profiles of proteins.

They are the whitened Fisher scores with what is known of remote relatives put in: that a
likelier profile is often the wrong one, and that like amino acids replace each other.
"""

import functools
from typing import Any

import numpy as np

from .._families import amino_acid_frequencies, substitution_odds
from .._kernels import Array, ThreadPool
from .._linalg import LazyDense
from ..models import ProfileHMM
from ..sequences import _Sequences
from ._information import FeatureMap
from ._vectors import Vectors

_LETTERS, _DIRECTIONS = 20, 10
# Shares of the kernel, chosen on protein families other than those of the benchmark. Saved models
# depend on them.
_TRANSITIONS, _COMPOSITION = 0.2, 0.02


def of_proteins(model: Any) -> bool:
    return isinstance(model, ProfileHMM) and model._alphabet == "protein"


@functools.cache
def _likeness() -> Array:
    """Maps a column's whitened scores to the main directions in which letters are alike."""
    root = np.sqrt(amino_acid_frequencies())
    values, vectors = np.linalg.eigh((substitution_odds() - 1) * np.outer(root, root))
    # LAPACK leaves the signs open, and saved weights depend on them.
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(_LETTERS)])
    return (vectors * np.sqrt(values / values.mean()))[:, -_DIRECTIONS:]


class ProteinMap(FeatureMap):
    def __init__(self, model: ProfileHMM) -> None:
        super().__init__(model, "protein", False)

    @property
    def width(self) -> int:
        """The weights' scores are left out, and the composition is added."""
        lengths = self.model.lengths_
        kept = len(self.model.parameters_) - len(lengths)
        return int(kept - (_LETTERS - _DIRECTIONS) * lengths.sum() + _LETTERS)

    def __call__(self, X: Any, pool: ThreadPool) -> Vectors:
        data, profiles = self.model._reader().read(X), self.model._density().apart()
        background = self.model.background_

        def filler(rows: Array, out: Array) -> None:
            sequences, blocks = [data[i] for i in rows], []
            chosen = _Sequences.of(np.concatenate(sequences), [len(x) for x in sequences])
            for profile in profiles:
                scores = profile.scores(chosen, ThreadPool(), whitened=True)[:, 1:]
                matches, moves = np.split(scores, _LETTERS * profile.lengths, axis=1)
                pooled = matches.reshape(len(rows), -1, _LETTERS) @ _likeness()
                blocks += [pooled.reshape(len(rows), -1), np.sqrt(_TRANSITIONS) * moves]
            own = np.concatenate(blocks, axis=1, out=out[:, :-_LETTERS])
            counts = np.array([np.bincount(x, minlength=_LETTERS)[:_LETTERS] for x in sequences])
            excess = (counts - np.outer(counts.sum(axis=1), background)) / np.sqrt(background)
            wanted = np.linalg.norm(own, axis=1) * np.sqrt(_COMPOSITION / (1 - _COMPOSITION))
            size = np.linalg.norm(excess, axis=1)
            out[:, -_LETTERS:] = excess * (wanted / np.where(size > 0, size, 1))[:, None]

        return Vectors([LazyDense(filler, np.arange(len(data)), self.width)])
