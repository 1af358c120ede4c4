"""Y for several labels a row: from the caller's form to a 0/1 matrix, and back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from itertools import chain, pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array
from .._lazy import issparse, pd, sparse
from .._limits import check_memory
from .._linalg import indptr_from_lengths
from .labels import encode_labels

_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set}
_MATRICES = ("array", "frame", "csr_array", "csr_matrix")
LABEL_FORMS = (*_COLLECTIONS, *_MATRICES)
_EXPECTED = "Y must be a 0/1 matrix, or a list with a list or set of labels for each row"


class LabelFormat(NamedTuple):
    #: One of `LABEL_FORMS`: the type of a row's labels, or of the matrix.
    form: str
    #: Of a matrix.
    dtype: str = "bool"

    @property
    def is_matrix(self) -> bool:
        return self.form in _MATRICES

    def build(self, indptr: Array, labels: Array, classes: Array, index: Any = None) -> Any:
        """Y in this form, from the positions in `classes` of each row's labels, as in CSR."""
        if not self.is_matrix:
            names, collect = classes[labels].tolist(), _COLLECTIONS[self.form]
            return [collect(names[start:stop]) for start, stop in pairwise(indptr.tolist())]
        shape = len(indptr) - 1, len(classes)
        if self.form.startswith("csr"):
            entries = np.ones(len(labels), self.dtype), labels, indptr
            return getattr(sparse, self.form)(entries, shape=shape)
        check_memory(
            shape[0] * shape[1] * np.dtype(self.dtype).itemsize,
            f"A dense Y of {shape[0]:,} rows and {shape[1]:,} labels",
            "Use predict_top, or fit to a sparse Y",
        )
        Y = np.zeros(shape, self.dtype)
        Y[np.arange(shape[0]).repeat(np.diff(indptr)), labels] = 1
        return Y if self.form == "array" else pd.DataFrame(Y, index, pd.Index(classes.tolist()))


class LabelSets(NamedTuple):
    classes: Array
    #: Canonical, of shape (n_samples, n_labels), with entries of 1.
    matrix: sparse.csr_array
    format: LabelFormat

    def positions_in(self, classes: Array) -> Array:
        """Where these labels are among `classes`, or -1. Unnamed columns go by their order."""
        positions = pd.Index(classes, tupleize_cols=False).get_indexer(self.classes)
        if not self.format.is_matrix or (self.format.form == "frame" and (positions >= 0).any()):
            return positions
        if len(positions) != len(classes):
            raise ValueError(f"Y has {len(positions)} columns for {len(classes)} labels.")
        return np.arange(len(classes))

    def with_classes(self, positions: Array, n_labels: int) -> sparse.csr_array:
        """The matrix among more labels, given where these are; -1 leaves one out."""
        entries = self.matrix.tocoo()
        columns = positions[entries.col]
        kept, shape = columns >= 0, (entries.shape[0], n_labels)
        return sparse.csr_array((entries.data[kept], (entries.row[kept], columns[kept])), shape)


def read_label_sets(Y: Any, n_rows: int, *, nested: bool = True) -> LabelSets:
    """Check and encode Y. If `nested`, equally long lists of two or more 0s and 1s are a matrix."""
    if Y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    if hasattr(Y, "__array__") and not isinstance(Y, Iterable):
        Y = np.asarray(Y)
    if hasattr(Y, "columns"):
        names = list(getattr(Y, "column_names", Y.columns))
        if len(set(names)) < len(names):
            raise ValueError("Y has two columns of one name.")
        found = _from_matrix(_frame_values(Y), "frame")
        found = found._replace(classes=pd.Index(names, tupleize_cols=False).to_numpy())
    elif issparse(Y):
        found = _from_matrix(Y, "csr_matrix" if isinstance(Y, sparse.spmatrix) else "csr_array")
    elif hasattr(Y, "__array__") and np.asarray(Y).ndim == 2:
        found = _from_matrix(np.asarray(Y), "array")
    elif isinstance(Y, str | bytes | Mapping | Set) or not np.iterable(Y):
        raise ValueError(f"{_EXPECTED}; got a {type(Y).__name__}.")
    else:
        found = _from_rows(Y.to_pylist() if hasattr(Y, "to_pylist") else list(Y), nested)
    if (length := found.matrix.shape[0]) != n_rows:
        raise ValueError(f"X and Y have inconsistent numbers of samples: {n_rows} and {length}.")
    return found


def _frame_values(Y: Any) -> Any:
    dtypes = Y.dtypes.tolist() if isinstance(Y, pd.DataFrame) else []
    if dtypes and all(isinstance(t, pd.SparseDtype) and t.fill_value == 0 for t in dtypes):
        return Y.sparse.to_coo()
    return np.asarray(Y)


def _from_matrix(Y: Any, form: str) -> LabelSets:
    if Y.dtype == object and all(isinstance(cell, Real | np.bool_) for cell in Y.flat):
        Y = np.array(Y.tolist())
    if Y.ndim != 2 or Y.dtype.kind not in "biuf":
        raise ValueError(f"{_EXPECTED}; got a matrix of {Y.dtype}, or with missing values.")
    if issparse(Y):
        entries = sparse.coo_array(Y, copy=True)
        entries.sum_duplicates()
        rows, columns, values = entries.row, entries.col, entries.data
    else:
        rows, columns = np.nonzero(Y)
        values = Y[rows, columns]
    if (bad := np.flatnonzero((values != 0) & (values != 1))).size:
        raise ValueError(
            f"Unknown label type: {_EXPECTED}, but row {rows[bad[0]]} holds {values[bad[0]]:g}."
        )
    kept = values != 0
    matrix = sparse.csr_array((np.ones(kept.sum(), bool), (rows[kept], columns[kept])), Y.shape)
    return LabelSets(np.arange(Y.shape[1]), matrix, LabelFormat(form, Y.dtype.name))


def _from_rows(rows: list[Any], nested: bool) -> LabelSets:
    types = set(map(type, rows))
    if not types <= {list, tuple, set, frozenset}:
        rows = [_labels_of(row, position) for position, row in enumerate(rows)]
    lengths, labels = np.fromiter(map(len, rows), np.int64), list(chain.from_iterable(rows))
    is_set = any(issubclass(kind, Set) for kind in types)
    kinds = set(map(type, labels))
    if inner := [k for k in kinds if issubclass(k, Iterable) and not issubclass(k, str | bytes)]:
        raise ValueError(f"{_EXPECTED}; got a {inner[0].__name__} as a label.")
    is_square = len(set(lengths.tolist())) == 1 and lengths[0] > 1
    if nested and is_square and not is_set and str not in kinds:
        matrix = np.array(labels).reshape(len(rows), -1)
        if matrix.dtype.kind in "biuf" and np.isin(matrix, (0, 1)).all():
            return _from_matrix(matrix, "array")
    mixed = any(issubclass(kind, str) for kind in kinds)
    flat = np.fromiter(labels, object, len(labels)) if mixed else labels
    classes, codes = (
        encode_labels(flat, len(labels), None) if labels else (np.zeros(0), lengths[:0])
    )
    entries = np.ones(len(codes), bool), codes, indptr_from_lengths(lengths)
    matrix = sparse.csr_array(entries, shape=(len(rows), len(classes)))
    matrix.sum_duplicates()
    form = "set" if is_set else "tuple" if tuple in types and list not in types else "list"
    return LabelSets(classes, matrix, LabelFormat(form))


def _labels_of(row: Any, position: int) -> list[Any]:
    """A missing value, as pandas gives for an empty cell, is a row with no label."""
    if isinstance(row, Iterable) and not isinstance(row, str | bytes | Mapping):
        return row.tolist() if isinstance(row, np.ndarray) else list(row)
    if pd.isna(row) is True:
        return []
    shown = row.item() if isinstance(row, np.generic) else row
    raise ValueError(
        f"Unknown label type: {_EXPECTED}, but row {position} is {shown!r:.40}. For one label a "
        "row, use JointDensityClassifier."
    )


def same_labels(predicted: LabelSets, Y: Any) -> Array:
    """Whether each row has just the predicted labels. Y may be in any form."""
    classes, matrix, form = predicted
    found = read_label_sets(Y, matrix.shape[0], nested=form.is_matrix)
    positions = found.positions_in(classes)
    known = found.with_classes(positions, len(classes))
    n_unknown = np.diff(found.matrix.indptr) - np.diff(known.indptr)
    return np.diff((matrix != known).indptr) + n_unknown == 0
