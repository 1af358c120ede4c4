"""The features that `FisherKernelClassifier` takes from profiles of proteins.

They are the whitened Fisher scores, adapted to remote homologues. Each profile scores a sequence
alone, since the likeliest is often the wrong one, and similar amino acids are pooled.
"""

import functools
from typing import Any

import numpy as np

from .._families import amino_acid_frequencies, substitution_odds
from .._kernels import Array
from .._linalg import LazyDense
from ..models import ProfileHMM
from ._information import FeatureMap
from ._vectors import FeatureBlocks

_N_LETTERS, _N_DIRECTIONS = 20, 10
# Weights in the kernel, chosen on protein families other than those of the benchmark. Saved models
# depend on them.
_TRANSITION_WEIGHT, _COMPOSITION_WEIGHT = 0.2, 0.02


def is_protein_hmm(model: Any) -> bool:
    return isinstance(model, ProfileHMM) and model._alphabet == "protein"


@functools.cache
def _substitution_basis() -> Array:
    """Maps a column's whitened scores to the leading eigenvectors of the substitution matrix."""
    root = np.sqrt(amino_acid_frequencies())
    values, vectors = np.linalg.eigh((substitution_odds() - 1) * np.outer(root, root))
    # LAPACK leaves the signs open, and saved weights depend on them.
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(_N_LETTERS)])
    return (vectors * np.sqrt(values / values.mean()))[:, -_N_DIRECTIONS:]


class ProteinMap(FeatureMap):
    def __init__(self, model: ProfileHMM) -> None:
        super().__init__(model, "protein", False)

    @property
    def width(self) -> int:
        """The weights' scores are left out, and the composition is added."""
        lengths = self.model.lengths_
        n_kept = len(self.model.parameters_) - len(lengths)
        return int(n_kept - (_N_LETTERS - _N_DIRECTIONS) * lengths.sum() + _N_LETTERS)

    def __call__(self, X: Any) -> FeatureBlocks:
        data, profiles = self.model._reader().read(X), self.model._density().components()
        background = self.model.background_

        def fill_rows(rows: Array, out: Array) -> None:
            subset, blocks = data.take(rows), []
            for profile in profiles:
                scores = profile.scores(subset, whitened=True)[:, 1:]
                matches, transitions = np.split(scores, _N_LETTERS * profile.lengths, axis=1)
                pooled = matches.reshape(len(rows), -1, _N_LETTERS) @ _substitution_basis()
                blocks += [pooled.reshape(len(rows), -1), np.sqrt(_TRANSITION_WEIGHT) * transitions]
            profile_features = np.concatenate(blocks, axis=1, out=out[:, :-_N_LETTERS])
            counts = np.array(
                [np.bincount(data[i], minlength=_N_LETTERS)[:_N_LETTERS] for i in rows]
            )
            excess = (counts - np.outer(counts.sum(axis=1), background)) / np.sqrt(background)
            ratio = np.sqrt(_COMPOSITION_WEIGHT / (1 - _COMPOSITION_WEIGHT))
            target_norm = ratio * np.linalg.norm(profile_features, axis=1)
            norm = np.linalg.norm(excess, axis=1)
            out[:, -_N_LETTERS:] = excess * (target_norm / np.where(norm > 0, norm, 1))[:, None]

        return FeatureBlocks([LazyDense(fill_rows, np.arange(len(data)), self.width)])
