"""The features that `FisherKernelClassifier` takes from a mixture of multinomials, on text.

Component l's score for word v is `r[l] * (x[v] - n * p[l, v])`, with r the posterior. The second
term is the same vector for every document but for its factor, and is left out, so the features are
as sparse as the text. Documents in different components would then be orthogonal. So the pooled
scores stand beside them: their sums over the components, which are the scores for moving a word's
logit in all components at once.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._inference import softmax, top_indices
from .._kernels import Array
from .._linalg import Matrix, SparseMatrix, SparseMinusRankOne, as_sparse
from ..models import Mixture
from ..sources import Multinomial
from ._information import FeatureMap
from ._sparse import normalize
from ._vectors import FeatureBlocks

#: The pooled scores' share of the kernel. It and the next two were chosen on training folds.
POOLED_WEIGHT = 0.9
# The power, and the smoothing in mean probabilities of a word. Rows such as tf-idf's have already
# damped repeated words and favoured rare ones, so they need less of both.
_FOR_COUNTS, _FOR_WEIGHTS = (0.8, 2.0), (1.0, 30.0)
# A row has the scores of this many components at most, down to this share of its likeliest's
# posterior. Saved models depend on them.
_MAX_COMPONENTS, _MIN_POSTERIOR = 3, 0.05


def is_word_mixture(model: Any) -> bool:
    return isinstance(model, Mixture) and all(isinstance(s, Multinomial) for s in model.sources_)


def encode(model: Mixture, X: Any) -> list[Matrix]:
    """Each source's rows."""
    dataset = model._model().read(X)
    return [source.encoder.encode(dataset) for source in model._fitted.sources]


class WordScaling(NamedTuple):
    """A source's features are `(score / sqrt(probability + smoothing)) ** power`."""

    power: float
    smoothing: float

    @classmethod
    def of(cls, rows: Matrix, weights: Array) -> Self:
        X = _observed(rows)[weights > 0] if not weights.all() else _observed(rows)
        power, smoothing = _FOR_WEIGHTS if (X.data != np.rint(X.data)).any() else _FOR_COUNTS
        # Hashing leaves most columns unused.
        n_used = np.count_nonzero(np.bincount(X.indices, X.data))
        return cls(power, smoothing / max(int(n_used), 1))


class WordMap(FeatureMap):
    """The pooled scores, then each component's, by source. A row has length 1, or is empty."""

    def __init__(self, model: Mixture, scalings: list[WordScaling], pooled_weight: float) -> None:
        super().__init__(model, "words", False)
        self.scalings = scalings
        # One component's scores are the pooled ones.
        self.pooled_weight = pooled_weight if len(model.weights_) > 1 else 1.0

    @property
    def width(self) -> int:
        n_words = sum(len(s.family.groups.group_of) for s in self.model._fitted.sources)
        share, n_components = self.pooled_weight, len(self.model.weights_)
        return n_words * ((share > 0) + (share < 1) * n_components)

    @cached_property
    def _whiteners(self) -> list[tuple[Array, Array]]:
        """For each source, the pooled scores' (1, n_words) and those of the components."""
        mixing, whiteners = np.maximum(self.model.weights_, 1e-30), []
        for source, (_, smoothing) in zip(self.model.sources_, self.scalings, strict=True):
            information = np.multiply(mixing[:, None], source.mean_ + smoothing, order="C")
            whiteners.append((information.sum(axis=0, keepdims=True) ** -0.5, information**-0.5))
        return whiteners

    def __call__(self, X: Any) -> FeatureBlocks:
        features = self.matrix(encode(self.model, X))
        return FeatureBlocks([SparseMinusRankOne.of(SparseMatrix.of(features))])

    def matrix(self, encoded: list[Matrix]) -> sparse.csr_array:
        """The features (n_samples, width), from `encode`'s rows."""
        n_samples, parts = encoded[0].shape[0], []
        pooled, by_component = zip(*self._whiteners, strict=True)
        if self.pooled_weight > 0:
            one = np.zeros((n_samples, 1), int), np.ones((n_samples, 1))
            parts.append(self._block(encoded, pooled, *one, self.pooled_weight))
        if self.pooled_weight < 1:
            likeliest = self._likeliest(encoded)
            parts.append(self._block(encoded, by_component, *likeliest, 1 - self.pooled_weight))
        return _side_by_side(parts)

    def _likeliest(self, encoded: list[Matrix]) -> tuple[Array, Array]:
        """Each row's likeliest components and their posteriors, which are 0 if too small."""
        fitted = self.model._fitted
        prepared = [s.family.prepare(X) for s, X in zip(fitted.sources, encoded, strict=True)]
        R = softmax(fitted.component_scores(prepared, encoded[0].shape[0]))
        R = np.take_along_axis(R, components := top_indices(R, _MAX_COMPONENTS), axis=1)
        return components, np.where(_MIN_POSTERIOR * R[:, :1] <= R, R, 0)

    def _block(
        self, encoded: list[Matrix], whiteners: Any, components: Array, R: Array, share: float
    ) -> sparse.csr_array:
        """Those components' features, in rows whose squared length is `share`."""
        parts, (rows, ranks) = [], np.nonzero(R)
        for matrix, whitener, (power, _) in zip(encoded, whiteners, self.scalings, strict=True):
            # A row's words come once for each of its components.
            X = _observed(matrix)[rows] if R.shape[1] > 1 else _observed(matrix)
            lengths, (n_samples, n_words) = np.diff(X.indptr), matrix.shape
            columns, values = X.indices, X.data.astype(np.float64)
            if R.shape[1] > 1:
                columns = columns + (components[rows, ranks] * n_words).repeat(lengths)
                values *= R[rows, ranks].repeat(lengths)
            values *= whitener.ravel()[columns]
            indptr = X.indptr[np.searchsorted(rows, np.arange(n_samples + 1))]
            normalize(values, indptr, None if power == 1 else power, False)
            parts.append(sparse.csr_array((values, columns, indptr), (n_samples, whitener.size)))
        block = _side_by_side(parts)
        normalize(block.data, block.indptr, None, True)
        block.data = (np.sqrt(share) * block.data).astype(np.float32)
        return block


def word_features(maps: list[Any], encoded: list[list[Matrix]]) -> sparse.csr_array:
    """The `WordMap`s' features side by side, in rows of length 1, from each one's encoded rows."""
    X = _side_by_side([m.matrix(rows) for m, rows in zip(maps, encoded, strict=True)])
    normalize(X.data, X.indptr, None, len(maps) > 1)
    return X


def _side_by_side(parts: list[sparse.csr_array]) -> sparse.csr_array:
    return parts[0] if len(parts) == 1 else sparse.csr_array(sparse.hstack(parts, "csr"))


def _observed(rows: Matrix) -> sparse.csr_array:
    """With 0 for a missing count, which has no score."""
    X = as_sparse(rows)
    return (X.with_values(np.nan_to_num(X.values)) if np.isnan(X.values).any() else X).unwrap()
