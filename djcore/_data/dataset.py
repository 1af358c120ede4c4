"""The caller's X, whatever its type, as checked columns for the sources to read."""

from __future__ import annotations

import copy
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._errors import RowError
from .._kernels import Array
from .._lazy import issparse, pd, sparse
from .._linalg import (
    DenseMatrix,
    Matrix,
    SparseMatrix,
    as_float,
    checked_csr,
    checked_csr_any_dtype,
    float_type,
)
from .._shards import refuse_dask
from . import cells as _cells
from .frames import as_frame, is_converted, native_column, native_frame, records_frame

# Training squares and sums the values, which must not overflow.
_MAX_FLOAT32 = 1e12
_MAX_VALUE = 1e100
_MAX_COLUMNS = 2**31 - 2
_NOT_2D = 'Expected 2D input. Reshape your data into rows, or for texts use sources="text".'


class CooEntries(NamedTuple):
    """Values for some cells of a table. Floats are numbers; objects are categories."""

    rows: Array
    columns: Array
    values: Array


class ColumnInfo:
    """What is known of X without its rows."""

    n_columns: int
    #: A data frame's column labels, of any type.
    labels: Array | None = None
    #: Whether X is a list of strings.
    is_flat = False

    @property
    def names(self) -> Array | None:
        """The labels, if they are all strings."""
        named = self.labels is not None and all(isinstance(name, str) for name in self.labels)
        return self.labels if named else None

    def label(self, position: int) -> str:
        """A column as an error message names it."""
        return f"column {(position if self.labels is None else self.labels[position])!r}"


class Dataset(ColumnInfo, ABC):
    """The caller's X, of shape (n_rows, n_columns), read by column or as a matrix."""

    n_rows: int
    index: pd.Index | None = None
    #: Whether X is a list of dicts, in which an absent key is a missing value.
    is_records = False
    #: The caller's number for each row, if these are not all of them.
    _row_numbers: Array | range | None = None

    @property
    @abstractmethod
    def is_sparse(self) -> bool: ...

    def dtypes(self) -> list[Any]:
        """A data frame's column types; text that parses as dates counts as dates."""
        return []

    @abstractmethod
    def column(self, position: int) -> pd.Series: ...

    @abstractmethod
    def filled(self, cells: Sequence[CooEntries], dtypes: Sequence[Any]) -> Any:
        """A copy of X, as the caller gave it, with these cells set. `dtypes` are training's."""

    @abstractmethod
    def copied(self, used: Array | None = None) -> Any:
        """A copy as a list of strings, an array, CSR or a data frame. Of a frame, the columns that
        are not among the `used` positions are left empty."""

    @abstractmethod
    def _matrix(self, positions: Array | None) -> Matrix: ...

    @abstractmethod
    def _subset(self, rows: Array | slice) -> Dataset: ...

    @property
    def stored(self) -> Matrix | None:
        """The caller's own numbers, of any type, if X is an array or a sparse matrix."""
        return None

    def fingerprints(self) -> Array:
        """Whole numbers, below the number of rows, that are equal for equal rows."""
        keys = np.zeros(self.n_rows, np.int64)
        for position in range(self.n_columns):
            codes = _cells.equal_cell_codes(self.column(position))
            keys = pd.factorize(keys * (codes.max() + 2) + codes)[0]
        return keys

    def strings(self, position: int) -> list[str]:
        """A column of texts, with "" where missing."""
        return self._checked_strings(self.column(position).tolist(), position)

    def _checked_strings(self, cells: list[Any], position: int) -> list[str]:
        if set(map(type, cells)) == {str}:
            return cells
        for row, cell in enumerate(cells):
            if not isinstance(cell, str | None) and pd.isna(cell) is not True:
                raise self.error("Expected text", row, position, _plain(cell))
        return [cell if isinstance(cell, str) else "" for cell in cells]

    def take_rows(self, rows: Array | slice) -> Dataset:
        """A slice gives a view."""
        subset = self._subset(rows)
        numbers = range(self.n_rows) if self._row_numbers is None else self._row_numbers
        if isinstance(rows, slice):
            subset._row_numbers = numbers[rows]
        elif isinstance(numbers, range):
            subset._row_numbers = numbers.start + rows
        else:
            subset._row_numbers = numbers[rows]
        return subset

    def number_from(self, first: int) -> None:
        """Make errors count the rows as those of a later part of X."""
        self._row_numbers = range(first, first + self.n_rows)

    @property
    def row_numbers(self) -> Array:
        """Each row's number in the caller's X."""
        return (
            np.arange(self.n_rows) if self._row_numbers is None else np.asarray(self._row_numbers)
        )

    def row_number(self, row: int) -> int:
        """The row's number in the caller's X."""
        return int(row if self._row_numbers is None else self._row_numbers[row])

    def error(self, problem: str, row: int, position: int, value: Any) -> RowError:
        shown = f"{value:g}" if isinstance(value, float | np.floating) else f"{value!r:.60}"
        cause, number = f"{problem}: {self.label(position)} holds {shown}", self.row_number(row)
        return RowError(f"{cause} in row {number}.", number, f"{cause}.")

    def _value_error(
        self, problem: str, X: Matrix, bad: Array, positions: Array | None
    ) -> ValueError:
        """An error about the first of the `bad` values of X, which holds these columns."""
        at = int(np.argmax(bad))
        row, column = X.locate(at)
        position = column if positions is None else int(positions[column])
        return self.error(problem, row, position, X.values.flat[at])

    def numbers(
        self,
        positions: Array | None,
        caller: str,
        *,
        signed: bool = True,
        allow_missing: bool = True,
    ) -> Matrix:
        """These columns, or all, as finite floats or NaN. `caller` is named in errors."""
        X = self._matrix(positions)
        values = X.values
        if not values.size:
            return X
        if not allow_missing and np.isnan(values.min()):
            problem = f"X contains NaN, which JointDensityClassifier accepts but {caller} does not"
            raise self._value_error(problem, X, np.isnan(values), positions)
        low, high = (float(f.reduce(values, axis=None)) for f in (np.fmin, np.fmax))
        if np.isinf(largest := max(high, -low)):
            raise self._value_error("X contains infinity", X, np.isinf(values), positions)
        if largest > _MAX_VALUE:
            problem = f"X has values beyond the limit of {_MAX_VALUE:g}"
            raise self._value_error(problem, X, abs(values) > _MAX_VALUE, positions)
        if low < 0 and not signed:
            raise self._value_error(
                f"Negative values in data passed to {caller}", X, values < 0, positions
            )
        if largest > _MAX_FLOAT32:
            return X.with_values(values.astype(np.float64, copy=False))
        return X


class _ArrayDataset(Dataset):
    """A numeric array or a sparse matrix."""

    def __init__(self, matrix: Matrix, sparse_type: Any = None) -> None:
        self._X, self._sparse_type = matrix, sparse_type
        self.n_rows, self.n_columns = matrix.shape
        self._csc: Any = None

    @property
    def is_sparse(self) -> bool:
        return isinstance(self._X, SparseMatrix)

    @property
    def stored(self) -> Matrix:
        return self._X

    def column(self, position: int) -> pd.Series:
        if not self.is_sparse:
            values = self._X.values[:, position]
            return pd.Series(values.astype(float_type(values.dtype), copy=False), copy=False)
        if self._csc is None:
            self._csc = sparse.csc_array(self._matrix(None).unwrap())
        return pd.Series(self._csc[:, [position]].toarray()[:, 0])

    def fingerprints(self) -> Array:
        X = self._matrix(None)
        X = X.with_values(np.nan_to_num(X.values, nan=-math.e, posinf=0, neginf=0))
        sums = X.product(np.random.default_rng(0).uniform(1, 2, (self.n_columns, 1)))
        # The last bits of a sum depend on its order.
        return pd.factorize(sums[:, 0].view(np.int64) >> 12)[0]

    def filled(self, cells: Sequence[CooEntries], dtypes: Sequence[Any]) -> Any:
        X = self._matrix(None).unwrap().copy()
        for rows, columns, values in cells:
            if len(rows):
                X[rows, columns] = values.astype(X.dtype)
        return self._sparse_type(X) if self.is_sparse else X

    def copied(self, used: Array | None = None) -> Any:
        X = self._matrix(None).unwrap()
        return sparse.csr_array(X, copy=True) if self.is_sparse else np.array(X)

    def _matrix(self, positions: Array | None) -> Matrix:
        return as_float(self._X if positions is None else self._X.take(columns=positions))

    def _subset(self, rows: Array | slice) -> Dataset:
        return _ArrayDataset(self._X.take(rows=rows), self._sparse_type)


class _FrameDataset(Dataset):
    """A data frame, or an array of mixed cells. `order` maps the columns to the frame's."""

    def __init__(self, frame: pd.DataFrame, is_frame: bool = True) -> None:
        self._given, self._frame, self._is_frame = frame, native_frame(frame), is_frame
        self.n_rows, self.n_columns = frame.shape
        self.order = np.arange(self.n_columns)
        if is_frame:
            self.labels = np.fromiter(frame.columns.tolist(), object, self.n_columns)
            self.index = frame.index

    @property
    def is_sparse(self) -> bool:
        return _is_sparse(self._frame)

    def column(self, position: int) -> pd.Series:
        return self._frame.iloc[:, self.order[position]]

    def fingerprints(self) -> Array:
        if self.is_sparse:
            return _ArrayDataset(self._matrix(None)).fingerprints()
        return super().fingerprints()

    def dtypes(self) -> list[Any]:
        dtypes = list(self._given.dtypes)
        for k, dtype in enumerate(self._frame.dtypes):
            if dtype.kind == "O" and (as_number := _cells.number_dtype(self.column(k))).kind == "M":
                dtypes[k] = as_number
        return dtypes

    def filled(self, cells: Sequence[CooEntries], dtypes: Sequence[Any]) -> Any:
        frame = self._given.copy()
        for rows, columns, values in cells:
            for position, part in pd.Series(columns).groupby(columns).indices.items():
                dtype = dtypes[position] if dtypes else None
                k = int(self.order[position])
                frame.isetitem(k, _cells.filled(frame.iloc[:, k], rows[part], values[part], dtype))
        return frame if self._is_frame else frame.to_numpy(object)

    def copied(self, used: Array | None = None) -> Any:
        columns = dict.fromkeys(range(self.n_columns), np.full(self.n_rows, np.nan))
        for k in range(self.n_columns) if used is None else used.tolist():
            if self.order[k] >= 0:
                column = self.column(k).reset_index(drop=True)
                # A frame's copy still shares the arrays in its cells.
                is_nested = _cells.holds_vectors(column)
                columns[k] = column.map(copy.copy) if is_nested else column
        frame = pd.DataFrame(columns, copy=True)
        if self.labels is None:
            return frame.to_numpy(object)
        return frame.set_axis(pd.Index(self.labels, object, tupleize_cols=False), axis=1)

    def _matrix(self, positions: Array | None) -> Matrix:
        positions = np.arange(self.n_columns) if positions is None else positions
        part, order = self._frame, self.order[positions]
        if not np.array_equal(order, np.arange(part.shape[1])):
            part = part.iloc[:, order]
        if _is_sparse(part):
            return checked_csr(part.sparse.to_coo())
        dtypes = set(part.dtypes)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return DenseMatrix(part.to_numpy(float_type(np.result_type(*dtypes))))
        values = np.empty(part.shape, order="F")
        for k, position in enumerate(positions.tolist()):
            column = self.column(position)
            values[:, k], bad = _cells.parse(column)
            if bad.any():
                problem = "Expected a number (sources='infer' takes categories, best as that dtype)"
                row = int(np.argmax(bad))
                raise self.error(problem, row, position, _plain(column.iloc[row]))
        return DenseMatrix(values)

    def _subset(self, rows: Array | slice) -> Dataset:
        subset = _FrameDataset(self._frame.iloc[rows], self._is_frame)
        subset.order, subset.labels, subset.n_columns = self.order, self.labels, self.n_columns
        return subset


class Documents(Dataset):
    """A list of strings, which is one column."""

    n_columns = 1
    is_sparse = False
    is_flat = True

    def __init__(self, cells: list[Any]) -> None:
        self._cells, self.n_rows = cells, len(cells)

    def column(self, position: int) -> pd.Series:
        raise ValueError(_NOT_2D)

    def strings(self, position: int) -> list[str]:
        return self._checked_strings(self._cells, position)

    def fingerprints(self) -> Array:
        first: dict[str, int] = {}
        return np.array([first.setdefault(text, k) for k, text in enumerate(self.strings(0))])

    def filled(self, cells: Sequence[CooEntries], dtypes: Sequence[Any]) -> Any:
        return list(self._cells)

    def copied(self, used: Array | None = None) -> Any:
        return [str(text) for text in self.strings(0)]

    def _matrix(self, positions: Array | None) -> Matrix:
        raise ValueError(_NOT_2D)

    def _subset(self, rows: Array | slice) -> Dataset:
        if isinstance(rows, slice):
            return Documents(self._cells[rows])
        return Documents([self._cells[row] for row in rows.tolist()])


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _is_sparse(frame: pd.DataFrame) -> bool:
    return all(isinstance(t, pd.SparseDtype) and t.fill_value == 0 for t in frame.dtypes)


def reorder(dataset: Dataset, labels: Array, needed: Array) -> None:
    """Make a data frame's columns follow these labels. Only the `needed` ones must be there."""
    assert isinstance(dataset, _FrameDataset) and dataset.labels is not None
    positions = {label: k for k, label in enumerate(dataset.labels)}
    if lacking := [label for label in labels[needed] if label not in positions]:
        problem = f"X lacks {len(lacking)} of the columns seen in fit: {lacking[:5]}."
        unknown = [label for label in positions if label not in labels.tolist()]
        if not dataset.is_records or len(unknown) == len(positions):
            raise ValueError(problem)
        if unknown:
            warnings.warn(f"{problem} They count as missing. It has {unknown[:5]}.", stacklevel=2)
        frame = dataset._frame.reindex(columns=[*positions, *lacking])
        dataset._given = dataset._frame = frame
        positions = {label: k for k, label in enumerate(frame.columns)}
    if len(positions) < dataset.n_columns or len(set(labels)) < len(labels):
        raise ValueError("X's columns differ from those seen in fit, and some share a name.")
    dataset.order = np.array([positions.get(label, -1) for label in labels])
    dataset.labels, dataset.n_columns = labels, len(labels)


def _check_shape(shape: tuple[int, ...], dtypes: set[Any]) -> None:
    if len(shape) != 2:
        raise ValueError(f"Expected 2D input, got shape {shape}. Reshape your data into rows.")
    if any(dtype.kind == "c" for dtype in dtypes):
        raise ValueError("Complex data not supported.")
    if not min(shape):
        what = "feature" if shape[0] else "sample"
        raise ValueError(f"X has 0 {what}(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[1] > _MAX_COLUMNS:
        raise ValueError(f"X has {shape[1]} columns; the limit is {_MAX_COLUMNS}.")


def _items(X: Any) -> list[Any]:
    """Those of a flat sequence that may hold texts or dicts. Of anything else, none."""
    if isinstance(X, str):
        raise ValueError("X is one string. Pass a single document as [text].")
    if isinstance(X, Mapping) and not issparse(X):
        raise ValueError("X is one dict. Pass one row as [row], or columns as pandas.DataFrame(X).")
    if isinstance(X, bytes) or not isinstance(X, Iterable) or hasattr(X, "columns"):
        return []
    if len(getattr(X, "shape", [0])) != 1 or getattr(getattr(X, "dtype", 0), "kind", "O") in "biuc":
        return []
    if is_converted(getattr(X, "dtype", None)):
        return native_column(pd.Series(X)).tolist()
    items = X.to_pylist() if hasattr(X, "to_pylist") else X.tolist() if hasattr(X, "tolist") else X
    return items if isinstance(items, list) else list(items)


def _frame_dataset(frame: pd.DataFrame, *, is_records: bool = False) -> Dataset:
    _check_shape(frame.shape, set(frame.dtypes))
    dataset = _FrameDataset(frame)
    dataset.is_records = is_records
    return dataset


def _plain_numbers(X: SparseMatrix) -> SparseMatrix:
    """SciPy cannot take rows or columns of other types."""
    dtype = X.values.dtype
    return X if dtype.isnative and dtype.kind in "biu" else as_float(X)


def as_dataset(X: Any) -> Dataset:
    """Check and wrap an array, a sparse matrix, a data frame, or a list of texts or of dicts."""
    if type(X) is list and X and type(X[0]) is str:
        return Documents(X)
    refuse_dask(X)
    if isinstance(X, Iterator):
        X = list(X)
    if getattr(getattr(X, "dtype", None), "names", None):
        X = pd.DataFrame(X)
    if items := _items(X):
        given = (x for x in items if x is not None)
        first = next((x for x in given if isinstance(x, str) or pd.isna(x) is not True), "")
        if isinstance(first, str | bytes):
            return Documents(items)
        if isinstance(first, Mapping):
            return _frame_dataset(records_frame(items), is_records=True)
        if _cells.is_vector(first) and len(first) and isinstance(first[0], Real):
            # A vector a row, some of which may be missing.
            missing = np.full(len(first), np.nan, np.float32)
            X = [missing if row is None or row is pd.NA or row is np.nan else row for row in items]
    if issparse(X):
        _check_shape(X.shape, {X.dtype})
        dtype = sparse.csr_matrix if isinstance(X, sparse.spmatrix) else sparse.csr_array
        return _ArrayDataset(_plain_numbers(checked_csr_any_dtype(X)), dtype)
    if hasattr(X, "columns"):
        return _frame_dataset(as_frame(X))
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float if X.dtype.kind in "biuf" else object), np.nan)
    array = np.asarray(X)
    if array.shape == (0,):
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    if array.dtype.kind in "OUSTMm":
        # NumPy makes strings of a list's numbers, so go back to the list.
        array = np.array(X, dtype=object) if array.dtype.kind in "UST" else array
        _check_shape(array.shape, set())
        return _FrameDataset(pd.DataFrame(array).infer_objects(), is_frame=False)
    from sklearn.utils import check_array

    array = check_array(array, ensure_all_finite=False, input_name="X")
    return _ArrayDataset(DenseMatrix(np.asarray(array)))
