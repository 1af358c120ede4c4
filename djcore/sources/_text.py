"""Strings: a multinomial over a vectoriser's columns."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from .._data import CooEntries, Dataset, WeightedRows, weights_of
from .._families import MultinomialFamily
from .._kernels import Array, ThreadPool
from .._linalg import Matrix, SparseMatrix, checked_csr
from .._shards import Shards, single_shard
from ..text import NoTerms, Vectorizer, fit_transform_shards
from ._multinomial import Multinomial
from ._source import BoundSource, Source


class Text(Multinomial):
    """Columns of free text, or a list of strings. A missing text is an empty one.

    Parameters
    ----------
    columns : name, index, slice, list of those, or None for all
        Several columns are joined into one document. Give each a source to keep them apart.
    vectorizer : transformer or None, default=None
        It is cloned and fitted. None is `djcore.text.Vectorizer()`; scikit-learn's serve too.
    damping : float in [0, 1] or "auto", default="auto"
        As for `Multinomial`.

    Attributes
    ----------
    vectorizer_ : the fitted vectoriser
    mean_ : ndarray of shape (components, terms)
    """

    vectorizer_: Any
    _family: MultinomialFamily
    _signed = True

    def __init__(
        self, columns: Any = None, vectorizer: Any = None, *, damping: float | str = "auto"
    ) -> None:
        self.columns = columns
        self.vectorizer = vectorizer
        self.damping = damping

    def _documents(self, dataset: Dataset) -> list[str]:
        first, *others = (dataset.strings(position) for position in self.columns_.tolist())
        return list(map("\n".join, zip(first, *others, strict=True))) if others else first

    def _bind(
        self, shards: Shards[WeightedRows], n_components: int, pool: ThreadPool
    ) -> BoundSource:
        if not (self.vectorizer is None or hasattr(self.vectorizer, "fit_transform")):
            raise TypeError(f"vectorizer must be a transformer of texts; got {self.vectorizer!r}.")
        vectorizer = Vectorizer() if self.vectorizer is None else clone(self.vectorizer)
        documents = shards.map(self._documents_of)
        if isinstance(vectorizer, Vectorizer):
            try:
                matrices = fit_transform_shards(vectorizer, documents, pool)
            except NoTerms:
                if self.vectorizer is not None:
                    raise
                label = shards.select([0]).each(_label, int(self.columns_[0]))[0]
                warnings.warn(
                    f"The text in {label} holds no word of two or more characters, so it says "
                    "nothing.",
                    stacklevel=2,
                )
                # A multinomial over one word gives every row the same score.
                matrices = documents.map(_transformed, vectorizer._fit(["nothing"], pool))
        elif (whole := documents.whole) is not None:
            matrices = single_shard(vectorizer.fit_transform(whole), pool)
        elif _needs_no_fit(vectorizer):
            matrices = documents.map(_transformed, vectorizer)
        else:
            raise ValueError(
                f"A {type(vectorizer).__name__} cannot be fitted to rows in blocks. Use "
                "djcore.text.Vectorizer, or one that needs no fitting."
            )
        self.vectorizer_ = vectorizer
        read = matrices.zip(shards.map(weights_of)).map(
            _weighted, isinstance(vectorizer, Vectorizer)
        )
        return self._bind_rows(read, n_components, pool)

    def _documents_of(self, shard: WeightedRows, pool: ThreadPool) -> list[str]:
        return self._documents(shard.rows)

    def _read(self, dataset: Dataset) -> Matrix:
        documents = self._documents(dataset)
        if isinstance(self.vectorizer_, Vectorizer):
            return _own(self.vectorizer_._transform(documents, dataset.pool))
        return _checked(self.vectorizer_.transform(documents), dataset.pool)

    def _impute(self, dataset: Dataset, data: Any, R: Array, pool: ThreadPool) -> list[CooEntries]:
        return []

    def _draw(self, component: int, n: int, rng: np.random.Generator) -> Array:
        """Bags of words, in the first column."""
        p, lengths = self.mean_[component] * self._are_words(), rng.choice(self._family.lengths, n)
        words = rng.choice(self._names(None), lengths.sum(), p=p / p.sum())
        drawn = np.full((n, len(self.columns_)), "", object)
        drawn[:, 0] = [" ".join(bag) for bag in np.split(words, np.cumsum(lengths)[:-1])]
        return drawn

    def _names(self, names: Array | None) -> Array:
        return np.asarray(self.vectorizer_.get_feature_names_out(), object)

    def _are_words(self) -> Array:
        """Which terms are fit to show: beside words, n-grams of characters are not."""
        width = len(self._family.groups.group_of)
        return np.arange(width) < (getattr(self.vectorizer_, "_sizes", [0])[0] or width)

    _top = Source._top

    def _salience(self) -> Array:
        return np.where(self._are_words(), super()._salience(), -np.inf)


def _needs_no_fit(vectorizer: Any) -> bool:
    from sklearn.feature_extraction.text import HashingVectorizer

    # scikit-learn 1.6 does not tag it so.
    return isinstance(vectorizer, HashingVectorizer) or not get_tags(vectorizer).requires_fit


def _label(shard: WeightedRows, pool: ThreadPool, position: int) -> str:
    return str(shard.rows.label(position))


def _transformed(documents: list[str], pool: ThreadPool, vectorizer: Any) -> Any:
    if isinstance(vectorizer, Vectorizer):
        return vectorizer._transform(documents, pool)
    return vectorizer.transform(documents)


def _weighted(shard: tuple[Any, Array], pool: ThreadPool, own: bool) -> WeightedRows:
    return WeightedRows(_own(shard[0]) if own else _checked(shard[0], pool), shard[1])


def _own(X: sparse.csr_array) -> SparseMatrix:
    matrix = SparseMatrix.of(X)
    return matrix if X.dtype.kind == "f" else matrix.with_values(X.data.astype(np.float32))


def _checked(X: Any, pool: ThreadPool) -> SparseMatrix:
    matrix = checked_csr(X if sparse.issparse(X) else sparse.csr_array(X), pool)
    if not (np.isfinite(matrix.values) & (matrix.values >= 0)).all():
        raise ValueError("The vectoriser of a Text source must give finite values, 0 or more.")
    return matrix
