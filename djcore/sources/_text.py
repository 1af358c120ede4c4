"""Strings: a multinomial over a vectoriser's columns."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from .._data import CooEntries, Dataset, WeightedRows, weights_of
from .._fields import unwrapped
from .._inference import Columns, DocumentEncoder, Encoder, checked_terms
from .._kernels import Array
from .._shards import Shards, single_shard
from .._state import SOURCE_STATES
from ..text import EmptyVocabularyError, EncodedTexts, Vectorizer, fit_transform_shards
from ._multinomial import Multinomial
from ._source import Source

#: The `Vectorizer`'s arguments for short texts.
CHARACTER_FEATURES = {"analyzer": "word+char", "ngram_range": (1, 2), "char_range": (1, 4)}
# The mean length, in characters, up to which texts are short.
_MAX_SHORT_TEXT = 400


def characters_are_fast(n_characters: float, n_labels: int) -> bool:
    """Whether n-grams of characters take a few seconds at most. A pass serves 64 labels."""
    return n_characters * -(-n_labels // 64) <= 1 << 24


def adds_characters(n_texts: int, n_characters: float, n_labels: int) -> bool:
    """Whether the squared hinge gives texts without a vectoriser `CHARACTER_FEATURES`."""
    short = n_characters <= _MAX_SHORT_TEXT * n_texts
    return short and characters_are_fast(n_characters, n_labels)


class Text(Multinomial):
    """Columns of free text, or a list of strings. A missing text is an empty one.

    Parameters
    ----------
    columns : name, index, slice, list of those, or None for all
        Several columns are joined into one document. Give each a source to keep them apart.
    vectorizer : transformer or None, default=None
        It is cloned and fitted. scikit-learn's serve too. None is `djcore.text.Vectorizer()`, to
        which a classifier with default settings adds word pairs and characters for short texts.
    damping : float in [0, 1] or "auto", default="auto"
        As for `Multinomial`.

    Attributes
    ----------
    vectorizer_ : the fitted vectoriser
    mean_ : ndarray of shape (components, terms)
    """

    _signed = True
    _codec = SOURCE_STATES["text"]

    def __init__(
        self, columns: Any = None, vectorizer: Any = None, *, damping: float | str = "auto"
    ) -> None:
        self.columns = columns
        self.vectorizer = vectorizer
        self.damping = damping

    @property
    def vectorizer_(self) -> Any:
        return vars(self._fitted.encoder)["vectorizer"]

    def _is_normalized(self) -> bool:
        """Whether the vectoriser gives rows of unit length."""
        vectorizer = Vectorizer() if self.vectorizer is None else self.vectorizer
        return getattr(vectorizer, "norm", None) == "l2" and not getattr(
            vectorizer, "counts", False
        )

    def _encode_for_hinge(
        self, columns: Columns, shards: Shards[WeightedRows], n_labels: int
    ) -> tuple[Encoder, Shards[WeightedRows]]:
        if self.vectorizer is not None:
            return self._encode(columns, shards)
        n_texts, n_characters = shards.total(_text_size, DocumentEncoder(columns, None))
        rich = adds_characters(n_texts, n_characters, n_labels)
        return self._encode(columns, shards, **(CHARACTER_FEATURES if rich else {}))

    def _encode(
        self, columns: Columns, shards: Shards[WeightedRows], **default: Any
    ) -> tuple[Encoder, Shards[WeightedRows]]:
        if not (self.vectorizer is None or hasattr(self.vectorizer, "fit_transform")):
            raise TypeError(f"vectorizer must be a transformer of texts; got {self.vectorizer!r}.")
        vectorizer = Vectorizer(**default) if self.vectorizer is None else clone(self.vectorizer)
        encoder = DocumentEncoder(columns, vectorizer)
        if isinstance(vectorizer, Vectorizer):
            encoded = self._fit_vectorizer(encoder, shards)
        elif (whole := shards.single_item) is not None:
            X = checked_terms(vectorizer.fit_transform(encoder.documents(whole.rows)))
            encoded = single_shard(WeightedRows(X, whole.weights))
        elif _needs_no_fit(vectorizer):
            encoded = shards.map(encoder.encode_shard)
        else:
            raise ValueError(
                f"A {type(vectorizer).__name__} cannot be fitted to rows in blocks. Use "
                "djcore.text.Vectorizer, or one that needs no fitting."
            )
        return encoder, encoded

    def _fit_vectorizer(
        self, encoder: DocumentEncoder, shards: Shards[WeightedRows]
    ) -> Shards[WeightedRows]:
        """Fit the encoder's `Vectorizer` in place, and return the encoded rows."""
        # Shards may be computed again later, so they get an encoder that will not change.
        documents = shards.map(_documents, DocumentEncoder(encoder.columns, None))
        try:
            fitted, encoded = fit_transform_shards(vars(encoder.vectorizer), documents)
        except EmptyVocabularyError:
            if self.vectorizer is not None:
                raise
            label = shards.select([0]).collect(_label, int(encoder.columns.positions[0]))[0]
            warnings.warn(
                f"The text in {label} holds no word of two or more characters, so it says nothing.",
                stacklevel=3,
            )
            # A multinomial over one word gives every row the same score.
            encoder.vectorizer.fit(["nothing"])
            return shards.map(encoder.encode_shard)
        encoder.vectorizer._set(fitted)
        return encoded.zip(shards.map(weights_of)).map(_with_weights)

    def _impute(self, dataset: Dataset, data: Any, R: Array) -> list[CooEntries]:
        return []

    def _draw(self, component: int, n: int, rng: np.random.Generator) -> Array:
        """Bags of words, in the first column."""
        encoder, family, _, params = self._fitted
        p = family.component_mean(params, component) * self._shown()
        lengths = rng.choice(family.lengths, n)
        words = rng.choice(encoder.feature_names(None), lengths.sum(), p=p / p.sum())
        drawn = np.full((n, len(self.columns_)), "", object)
        drawn[:, 0] = [" ".join(bag) for bag in np.split(words, np.cumsum(lengths)[:-1])]
        return drawn

    def _shown(self) -> Array:
        """Which terms are fit to show: beside words, n-grams of characters are not."""
        family = self._fitted.family
        width = family.n_columns if hasattr(family, "n_columns") else len(family.groups.group_of)
        n_words = getattr(unwrapped(self.vectorizer_), "group_sizes", [0])[0] or width
        return np.arange(width) < n_words

    _dense_top = Source._top

    def _salience(self) -> Array:
        return np.where(self._shown(), super()._salience(), -np.inf)


def _needs_no_fit(vectorizer: Any) -> bool:
    from sklearn.feature_extraction.text import HashingVectorizer

    # scikit-learn 1.6 does not tag it so.
    return isinstance(vectorizer, HashingVectorizer) or not get_tags(vectorizer).requires_fit


def _label(shard: WeightedRows, position: int) -> str:
    return str(shard.rows.label(position))


def _text_size(shard: WeightedRows, encoder: DocumentEncoder) -> tuple[int, int]:
    documents = encoder.documents(shard.rows)
    return len(documents), sum(map(len, documents))


def _documents(shard: WeightedRows, encoder: DocumentEncoder) -> list[str]:
    return encoder.documents(shard.rows)


def _with_weights(shard: tuple[EncodedTexts, Array]) -> WeightedRows:
    return WeightedRows(shard[0].to_matrix(), shard[1])
