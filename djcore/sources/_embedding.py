"""Dense vectors, such as a pretrained model gives for sentences."""

from typing import Any, Self

import numpy as np

from .._data import CooEntries, Dataset, Documents, WeightedRows, holds_vectors
from .._families import EmbeddingFamily, LowRankCovariance, Moments, VectorFeatures
from .._inference import Columns, DocumentEncoder, Encoder, VectorEncoder
from .._kernels import Array, current_pool
from .._shards import Shards
from .._state import SOURCE_STATES
from ..text import Embedder
from ._source import BoundSource, DataScale, Source, prepare_shard

# Their covariance takes memory in the square of this, and time in the cube.
_MAX_DIMENSIONS = 4096
# Under the rule for real numbers this gives C=10, which suits vectors of unit length.
_UNIT = 0.05**0.5


class Embedding(Source):
    """Dense vectors, or texts that an encoder turns into them. docs/guide/embeddings.md has more.

    Each component is a Gaussian, and all share one covariance. A blank text, an empty cell or a
    row of NaN is a missing vector.

    Parameters
    ----------
    columns : name, index, slice, list of those, or None for all
        With an encoder, columns of text, which are joined, and which a `Text` may read too.
        Without, one column whose cells are vectors, or a column of numbers for each dimension.
        A vector has at most 4,096.
    encoder : callable, object with `encode`, str, path or None, default=None
        A function from a list of strings to an array with a row for each. Or the name on the
        Hugging Face Hub, or the folder, of a model in ONNX form, which needs the extra `embed`.
        A model file can hold a name or a folder, but no function or object.

    Attributes
    ----------
    mean_ : ndarray of shape (components, dimensions)
    covariance_ : ndarray of shape (dimensions, dimensions)
    """

    _signed = True
    _codec = SOURCE_STATES["embedding"]

    def __init__(self, columns: Any = None, encoder: Any = None) -> None:
        self.columns = columns
        self.encoder = encoder

    def __sklearn_clone__(self) -> Self:
        # The encoder is shared: it is never fitted, and a copy may take gigabytes.
        return type(self)(self.columns, self.encoder)

    @property
    def _shares_columns(self) -> bool:
        return self.encoder is not None

    def _fit_encoder(self, columns: Columns, shards: Shards[WeightedRows]) -> Encoder:
        embedder = None if self.encoder is None else Embedder.of(self.encoder)
        if embedder is not None:
            current_pool().resources.enter_context(embedder.caching())
            if (whole := shards.single_item) is not None:
                embedder.embed(DocumentEncoder(columns, None).documents(whole.rows), store=True)
        width = max(shards.collect(_cell_width, columns, embedder))
        if embedder is not None and not width:
            raise ValueError("Embedding has nothing to encode: all its texts are blank.")
        encoder = VectorEncoder(columns, embedder, width or None)
        if (n_dimensions := len(encoder.dimension_columns)) > _MAX_DIMENSIONS:
            raise ValueError(
                f"Vectors of {n_dimensions:,} numbers are past Embedding's limit of "
                f"{_MAX_DIMENSIONS:,}. Reduce them, or use Gaussian."
            )
        return encoder

    def _features(self, encoder: Any, encoded: Shards[WeightedRows]) -> VectorFeatures:
        moments = encoded.total(_moments)
        center = np.nan_to_num(moments.low + moments.offset)
        scale = np.sqrt(moments.squares.sum() / (moments.weight_sum[0] or 1))
        # Rounded, so that the order of the sums does not reach the rows' hashes.
        scale = float(np.exp2(np.round(16 * np.log2(scale)) / 16)) if scale > 1e-30 else 1.0
        center = np.round(4096 * center / scale) * scale / 4096
        return VectorFeatures(center, scale, encoder.dimension_columns, encoder.columns.size)

    def _bind(
        self, columns: Columns, shards: Shards[WeightedRows], n_components: int
    ) -> BoundSource:
        encoder, encoded = self._encode(columns, shards)
        features = self._features(encoder, encoded)
        width = len(features.center)
        family = EmbeddingFamily(features, LowRankCovariance.spherical(width), n_components)
        scale = DataScale("reals", width, _UNIT, width)
        return BoundSource(encoder, family, encoded.map(prepare_shard, family), scale)

    @property
    def covariance_(self) -> Array:
        family = self._fitted.family
        return family.features.scale**2 * family.covariance.multiply(np.eye(family.n_dimensions))

    @property
    def _encoder(self) -> VectorEncoder:
        assert isinstance(self._fitted.encoder, VectorEncoder)
        return self._fitted.encoder

    def _impute(self, dataset: Dataset, data: Any, R: Array) -> list[CooEntries]:
        if self._encoder.width is None:
            return super()._impute(dataset, data, R)
        rows = np.flatnonzero((data.present == 0) & (self._encoder.embedder is None))
        return [CooEntries(rows, self.columns_[0 * rows], _as_cells(R[rows] @ self.mean_))]

    def _draw(self, component: int, n: int, rng: np.random.Generator) -> Array:
        vectors = super()._draw(component, n, rng)
        return vectors if self._encoder.width is None else _as_cells(vectors)[:, None]

    def _salience(self) -> Array:
        """Only a dimension that has a column of its own has a name to show."""
        mean = self._fitted.params.mean
        if self._encoder.width is None:
            return len(mean[0]) * (mean - mean.mean(axis=0)) ** 2 / 2
        return np.full((len(mean), 1), -np.inf)


def _as_cells(vectors: Array) -> Array:
    return np.fromiter(vectors, object, len(vectors))


def _cell_width(shard: WeightedRows, columns: Columns, embedder: Embedder | None) -> int:
    """The dimensions of the shard's first vector. 0 if its cells hold none."""
    dataset, position = shard.rows, int(columns.positions[0])
    if embedder is not None:
        texts = filter(str.strip, DocumentEncoder(columns, None).documents(dataset))
        (vector,) = embedder.embed([next(texts, "")])
        return 0 if vector is None else len(vector)
    if isinstance(dataset, Documents):
        raise ValueError("For texts, give Embedding an encoder: a model's name, or a function.")
    if dataset.stored is not None or not holds_vectors(column := dataset.column(position)):
        return 0
    if columns.size > 1:
        raise ValueError(
            f"The {dataset.label(position)} holds vectors, so give it an Embedding of its own."
        )
    return next(np.size(cell) for cell in column.dropna() if np.size(cell))


def _moments(shard: WeightedRows) -> Moments:
    return Moments.of(shard.rows.values, shard.weights)
