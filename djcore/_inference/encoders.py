"""From a source's columns of X to the rows that its family takes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .. import _data as data
from .._data import Dataset, distinct_values, spelling
from .._errors import RowError
from .._fields import unwrapped
from .._kernels import Array
from .._lazy import issparse, pd, sparse
from .._linalg import DenseMatrix, Matrix, SparseMatrix, checked_csr
from ..text import TextEncoder, sum_into_words


class Columns(NamedTuple):
    """Some of X's `n_features` columns. All of them in order, the usual case, is None."""

    n_features: int
    selected: Array | None = None

    @property
    def positions(self) -> Array:
        return np.arange(self.n_features) if self.selected is None else self.selected

    @property
    def size(self) -> int:
        return self.n_features if self.selected is None else len(self.selected)


@dataclass(eq=False)
class Encoder(ABC):
    columns: Columns

    @property
    def shares_columns(self) -> bool:
        """Whether it gives a function of its columns, which another source may model too."""
        return False

    @abstractmethod
    def encode(self, dataset: Dataset) -> Any:
        """The argument of the family's `prepare`, with a row for each of the dataset's."""

    def encode_shard(self, shard: data.WeightedRows) -> data.WeightedRows:
        return data.WeightedRows(self.encode(shard.rows), shard.weights)

    def feature_names(self, names: Array | None) -> Array:
        """What a decision's contributions are about, given the names of X's columns."""
        return self.columns.positions if names is None else names[self.columns.positions]

    def by_word(self, dataset: Dataset, values: Any, names: Array | None) -> tuple[Any, Array]:
        """CSR values for the `feature_names`, with fragments summed into words; and their names."""
        return values, self.feature_names(names)


@dataclass(eq=False)
class NumberEncoder(Encoder):
    """A matrix of floats, with NaN where a value is missing."""

    #: The source or estimator that errors name.
    user: str
    signed: bool = False
    allow_missing: bool = True

    def encode(self, dataset: Dataset) -> Matrix:
        return dataset.numbers(
            self.columns.selected, self.user, signed=self.signed, allow_missing=self.allow_missing
        )


@dataclass(eq=False)
class BinaryEncoder(Encoder):
    """A matrix with 1 where a value is above the threshold."""

    threshold: float

    def __post_init__(self) -> None:
        if not isinstance(self.threshold, Real) or not self.threshold >= 0:
            raise ValueError(f"binarize must be a number, 0 or more; got {self.threshold!r}.")

    def encode(self, dataset: Dataset) -> Matrix:
        X = dataset.numbers(self.columns.selected, "Bernoulli", signed=False)
        changes = (X.values > 0) & (X.values != 1) if self.threshold < 1 else X.values > 0
        if not changes.any():
            return X
        return X.with_values(np.where(changes, X.values > self.threshold, X.values))


class ProportionEncoder(Encoder):
    """A dense matrix whose complete rows sum to 1."""

    def encode(self, dataset: Dataset) -> Matrix:
        X = dataset.numbers(self.columns.selected, "Dirichlet", signed=False).dense()
        if X.shape[1] < 2:
            raise ValueError("Dirichlet needs two or more columns; X gives it 1 feature(s).")
        totals, complete = np.nansum(X, axis=1), ~np.isnan(X).any(axis=1)
        # Allows for probabilities printed with two decimals.
        slack = min(0.005 * X.shape[1], 0.1) + 1e-6
        if (bad := (totals > 1 + slack) | (complete & (totals < 1 - slack))).any():
            row, (first, *_, last) = int(np.argmax(bad)), self.columns.positions.tolist()
            rule, number = "Dirichlet needs rows that sum to 1, but", dataset.row_number(row)
            found = f"sums to {totals[row]:g} from {dataset.label(first)} to {dataset.label(last)}."
            raise RowError(f"{rule} row {number} {found}", number, f"{rule} this row {found}")
        return DenseMatrix(X / np.where(complete | (totals > 1), totals, 1)[:, None])


@dataclass(eq=False)
class CategoryEncoder(Encoder):
    """Each cell's position among its column's categories, or -1: (n_samples, n_columns)."""

    #: For each column. A column that was not cut into bins has no edges.
    categories: list[Array]
    bin_edges: list[Array | None]

    def encode(self, dataset: Dataset) -> Array:
        codes = np.empty((dataset.n_rows, len(self.categories)), np.int32, order="F")
        for k, position in enumerate(self.columns.positions):
            known, edges = self.categories[k], self.bin_edges[k]
            if edges is None:
                cells, values = column_categories(dataset, position)
                codes[:, k] = np.append(_look_up(values, known), -1)[cells]
            else:
                numbers = column_numbers(dataset, position)
                unknown = np.isnan(numbers) | (not len(known))
                codes[:, k] = np.where(unknown, -1, np.searchsorted(edges, numbers, "right"))
        return codes


@dataclass(eq=False)
class DocumentEncoder(Encoder):
    """A sparse matrix of terms. A row's columns are joined into one document."""

    #: A `TextEncoder`, a `Vectorizer` or another library's transformer.
    vectorizer: Any

    def documents(self, dataset: Dataset) -> list[str]:
        first, *others = (dataset.strings(position) for position in self.columns.positions.tolist())
        return list(map("\n".join, zip(first, *others, strict=True))) if others else first

    def encode(self, dataset: Dataset) -> Matrix:
        documents, vectorizer = self.documents(dataset), unwrapped(self.vectorizer)
        if isinstance(vectorizer, TextEncoder):
            return vectorizer.encode(documents).to_matrix()
        return checked_terms(self.vectorizer.transform(documents))

    def known_share(self, dataset: Dataset) -> Array:
        """The share (n_samples,) of each row's terms that are known; 1 if that cannot be told."""
        documents, vectorizer = self.documents(dataset), unwrapped(self.vectorizer)
        if isinstance(vectorizer, TextEncoder):
            return vectorizer.known_share(documents)
        if not (hasattr(vectorizer, "build_analyzer") and hasattr(vectorizer, "vocabulary_")):
            return np.ones(len(documents))
        rows, known = map(vectorizer.build_analyzer(), documents), vectorizer.vocabulary_
        return np.array([sum(term in known for term in row) / max(len(row), 1) for row in rows])

    def by_word(self, dataset: Dataset, values: Any, names: Array | None) -> tuple[Any, Array]:
        if isinstance(vectorizer := unwrapped(self.vectorizer), TextEncoder):
            return sum_into_words(vectorizer, self.documents(dataset), values)
        return super().by_word(dataset, values, names)

    def feature_names(self, names: Array | None) -> Array:
        if isinstance(self.vectorizer, TextEncoder):
            return self.vectorizer.feature_names()
        return np.asarray(self.vectorizer.get_feature_names_out(), object)


def checked_terms(X: Any) -> SparseMatrix:
    """What another library's vectoriser gave, as a matrix that a multinomial can take."""
    matrix = checked_csr(X if issparse(X) else sparse.csr_array(X))
    if not (np.isfinite(matrix.values) & (matrix.values >= 0)).all():
        raise ValueError("The vectoriser of a Text source must give finite values, 0 or more.")
    return matrix


def column_numbers(dataset: Dataset, position: int) -> Array:
    """One column as floats, with NaN where a value is missing."""
    return dataset.numbers(np.array([position]), "Categorical").dense()[:, 0]


def column_categories(dataset: Dataset, position: int) -> tuple[Array, Array]:
    """Each cell's position among the column's distinct values, or -1; and those values."""
    codes, values = distinct_values(dataset.column(position))
    if values.dtype.kind == "f" and np.isinf(values).any():
        row = int(np.argmax(codes == np.argmax(np.isinf(values))))
        raise dataset.error("X contains infinity", row, position, values[codes[row]])
    return codes, values


def _look_up(values: Array, known: Array) -> Array:
    """Positions in `known`, or -1. A file read twice may give 7 once and "7" the next time."""
    if values.dtype.kind in "iuf" and known.dtype.kind in "iuf":
        return np.asarray(pd.Index(known).get_indexer(values))
    exact = {value: k for k, value in enumerate(known.tolist())}
    found = np.array([exact.get(value, -1) for value in values.tolist()], np.intp)
    if (found < 0).any():
        texts = {spelling(v): k for v, k in exact.items() if isinstance(v, str)}
        others = {spelling(v): k for v, k in exact.items() if not isinstance(v, str)}
        for k in np.flatnonzero(found < 0):
            # Two strings that differ are two categories, even "07" and "7".
            table = others if isinstance(values[k], str) else texts
            found[k] = table.get(spelling(values[k]), -1)
    return found
