"""From texts, or from cells that hold vectors, to the rows of an `Embedding`."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from .._data import Dataset, check_vectors, stacked_vectors
from .._kernels import Array
from .._linalg import DenseMatrix
from ..text import Embedder
from .encoders import DocumentEncoder, Encoder


@dataclass(eq=False)
class VectorEncoder(Encoder):
    """A dense matrix (n_samples, n_dimensions), with a row of NaN for a missing vector."""

    #: For texts. A row's columns are joined into one document.
    embedder: Embedder | None
    #: The dimensions of the vector in the first column; None if each column is one dimension.
    width: int | None

    @property
    def shares_columns(self) -> bool:
        return self.embedder is not None

    @property
    def dimension_columns(self) -> Array:
        """For each dimension, the position among `columns` of the one that gives it."""
        return np.arange(self.columns.size) if self.width is None else np.zeros(self.width, np.intp)

    def documents(self, dataset: Dataset) -> list[str]:
        return DocumentEncoder(self.columns, None).documents(dataset)

    def encode(self, dataset: Dataset) -> DenseMatrix:
        if self.width is None:
            X = dataset.numbers(self.columns.selected, "Embedding").dense()
        else:
            position = int(self.columns.positions[0])
            if self.embedder is None:
                cells = dataset.column(position).tolist()
            else:
                cells = self.embedder.embed(self.documents(dataset))
            X = stacked_vectors(dataset, position, cells, self.width)
        check_vectors(dataset, X, self.columns.positions[self.dimension_columns])
        return DenseMatrix(X)

    def feature_names(self, names: Array | None) -> Array:
        columns = super().feature_names(names)
        if self.embedder is None:
            return columns
        labels = ["<embedding>" if names is None else f"<embedding of {c}>" for c in columns]
        return np.array(labels, object)


@contextmanager
def caching_vectors(encoders: Iterable[Encoder]) -> Iterator[None]:
    """Within it, these encoders embed each distinct text once."""
    with ExitStack() as stack:
        for encoder in encoders:
            if isinstance(encoder, VectorEncoder) and encoder.embedder is not None:
                stack.enter_context(encoder.embedder.caching())
        yield
