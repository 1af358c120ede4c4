"""Weights that are stored only at some (feature, output) pairs, such as those seen in training."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .._kernels import Array, csr_structure, parallel_map, sparse_pattern, sparse_weights, split
from .._lazy import sparse
from .layout import as_sparse, indptr_from_lengths
from .matrix import Matrix, SparseMatrix
from .weights import Weights

#: A feature that has over this fraction of the outputs gets them all: a dense row is quicker.
MAX_SPARSE_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class SparsityPattern:
    """The stored pairs of a matrix of shape (n_features, n_outputs).

    Its values are one vector: the rows of the `common` features, whole, and then the other
    features' entries as in CSR.
    """

    n_outputs: int
    #: Rising. These features have no entries in `outputs`.
    common: Array
    #: int64 (n_features + 1,), and int32 that rise within each feature.
    offsets: Array
    outputs: Array

    @classmethod
    def of(cls, seen: Any, always_common: Array | None = None) -> SparsityPattern:
        """From a SciPy matrix (n_features, n_outputs) with no duplicates, and a feature mask.

        CSC is used as it is.
        """
        seen, (n_features, n_outputs) = seen.tocsc(), seen.shape
        csr_structure.count_columns(seen.indices, lengths := np.zeros(n_features, np.int64))
        is_common = cls.is_common(lengths, n_outputs)
        if always_common is not None:
            is_common |= always_common
        lengths *= ~is_common
        offsets = indptr_from_lengths(lengths)
        if len(outputs := np.empty(offsets[-1], np.int32)):
            cursors = (offsets[:-1] + 1) * ~is_common - 1
            sparse_pattern.list_outputs(
                seen.indptr.astype(np.int64), seen.indices, cursors, outputs
            )
        return cls(n_outputs, np.flatnonzero(is_common), offsets, outputs)

    @staticmethod
    def is_common(n_seen: Any, n_outputs: int) -> Any:
        """Whether a feature that is seen with this many of the outputs gets them all."""
        return n_seen > MAX_SPARSE_FRACTION * n_outputs

    @property
    def n_features(self) -> int:
        return len(self.offsets) - 1

    @property
    def n_dense(self) -> int:
        return len(self.common) * self.n_outputs

    @property
    def size(self) -> int:
        return self.n_dense + len(self.outputs)

    @cached_property
    def dense_row(self) -> Array:
        """Each feature's position in `common`, or -1."""
        rows = np.full(self.n_features, -1, np.int32)
        rows[self.common] = np.arange(len(self.common))
        return rows

    def split(self, values: Array) -> tuple[Array, Array]:
        """Views of values (size,): the dense rows (n_common, n_outputs), and the other entries."""
        dense = values[: self.n_dense].reshape(len(self.common), self.n_outputs)
        return dense, values[self.n_dense :]

    def positions(self, features: Array, outputs: Array) -> Array:
        """Where each pair is among the values, or -1."""
        out = np.empty(len(features), np.int64)
        features, outputs = (np.ascontiguousarray(a, np.int64) for a in (features, outputs))
        sparse_weights.look_up(features, outputs, *self.arrays, self.n_dense, self.n_outputs, out)
        return out

    def own_values(self, matrix: Any, dtype: Any = np.float32) -> Array:
        """The values (size,) that a SciPy matrix, as for `of`, has at the stored pairs."""
        matrix, values, compiled = matrix.tocsc(), np.zeros(self.size, dtype), self.compiled()
        indptr, entries = matrix.indptr.astype(np.int64), matrix.data.astype(dtype, copy=False)

        def copy(outputs: slice) -> None:
            spans = indptr[outputs.start : outputs.stop + 1]
            sparse_pattern.scatter(compiled, outputs.start, spans, matrix.indices, entries, values)

        parallel_map(copy, split(self.n_outputs, 5 * len(entries) / max(self.n_outputs, 1), 16))
        return values

    def compiled(self) -> sparse_pattern.Pattern:
        return sparse_pattern.Pattern(*self.arrays, self.n_dense, self.n_outputs)

    def total(self, kernel: Callable[..., None], *arguments: Any, shape: Any = None) -> Any:
        """Run a kernel of `sparse_pattern` on all the features, a range at a time.

        With a `shape`, its last argument is an array of zeros. Returns the sum of those.
        """
        compiled = self.compiled()

        def run(features: slice) -> Any:
            out = [] if shape is None else [np.zeros(shape)]
            kernel(compiled, features.start, features.stop, *arguments, *out)
            return out[0] if out else None

        ranges = split(self.n_features, 3 + self.size / max(self.n_features, 1), 16)
        parts = parallel_map(run, ranges if self.size else [])
        return None if shape is None else sum(parts, np.zeros(shape))

    def expand(self, by_feature: Array, by_output: Array) -> Array:
        """`np.outer(by_feature, by_output)` at the stored pairs, of shape (size,)."""
        values = np.empty(self.size, np.result_type(by_feature, by_output))
        dense, entries = self.split(values)
        np.multiply(by_feature[self.common, None], by_output, out=dense)
        np.multiply(by_feature.repeat(np.diff(self.offsets)), by_output[self.outputs], out=entries)
        return values

    def transposed_product(self, X: Matrix, R: Array) -> Array:
        """`X.T @ R` (n_samples, n_outputs) at the stored pairs, of shape (size,)."""
        X, values = as_sparse(X), np.zeros(self.size, R.dtype)
        for rows in X.row_chunks(self.n_outputs // 2):
            entries = _entries(X, rows, R.dtype)
            sparse_weights.transposed_product(*entries, *self.arrays, R[rows], *self.split(values))
        return values

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        """As the kernels take the pattern."""
        return self.dense_row, self.offsets, self.outputs


class SparseWeights(Weights):
    """`values` (pattern.size,), in float32 or float64. All other weights are zero."""

    def __init__(self, pattern: SparsityPattern, values: Array) -> None:
        self.pattern, self.values = pattern, values
        self.shape = pattern.n_features, pattern.n_outputs
        self.dense, self.entries = pattern.split(values)

    @classmethod
    def of(cls, matrix: Any) -> SparseWeights:
        """From a SciPy matrix of shape (n_features, n_outputs)."""
        matrix = sparse.csr_array(matrix)
        matrix.sum_duplicates()
        pattern = SparsityPattern.of(matrix)
        return cls(pattern, pattern.own_values(matrix, matrix.dtype))

    def with_values(self, values: Array) -> SparseWeights:
        return SparseWeights(self.pattern, values)

    @cached_property
    def rare(self) -> sparse.csr_array:
        """The rows that are not dense, sharing `values`: (n_features, n_outputs)."""
        pattern = self.pattern
        return SparseMatrix(pattern.offsets, pattern.outputs, self.entries, self.shape).unwrap()

    def to_csr(self) -> sparse.csr_array:
        """A copy of the non-zeros, of shape (n_features, n_outputs)."""
        common, lengths = sparse.csr_array(self.dense), np.zeros(self.shape[0], np.int64)
        lengths[self.pattern.common] = np.diff(common.indptr)
        indptr = indptr_from_lengths(lengths)
        return self.rare + SparseMatrix(indptr, common.indices, common.data, self.shape).unwrap()

    def without_zeros(self) -> SparseWeights:
        """A copy that stores zeros only in the dense rows."""
        pattern, kept = self.pattern, self.entries != 0
        offsets = indptr_from_lengths(kept)[pattern.offsets]
        pattern = SparsityPattern(pattern.n_outputs, pattern.common, offsets, pattern.outputs[kept])
        return SparseWeights(pattern, np.append(self.dense, self.entries[kept]))

    def rows(self, features: Array | slice) -> Array:
        out, dense_row = self.rare[features].toarray(), self.pattern.dense_row[features]
        out[dense_row >= 0] = self.dense[dense_row[dense_row >= 0]]
        return out

    def column(self, output: int) -> Array:
        """One output's weights, of shape (n_features,)."""
        by_output, out = self._rare_by_output, np.zeros(self.shape[0], self.values.dtype)
        span = slice(*by_output.indptr[output : output + 2])
        out[by_output.indices[span]] = by_output.data[span]
        out[self.pattern.common] = self.dense[:, output]
        return out

    @cached_property
    def _rare_by_output(self) -> sparse.csc_array:
        return self.rare.tocsc()

    def at(self, features: Array, outputs: Array) -> Array:
        """The weight of each (feature, output) pair."""
        positions, out = self.pattern.positions(features, outputs), np.zeros(len(features))
        out[positions >= 0] = self.values[positions[positions >= 0]]
        return out

    def feature_sums(self, by_output: Array) -> Array:
        """`weights @ by_output`, of shape (n_features,), in the weights' precision."""
        out, by_output = np.zeros(self.shape[0], self.values.dtype), _doubles(by_output)
        self.pattern.total(sparse_pattern.feature_sums, self.values, by_output, out)
        return out

    def output_sums(self, by_feature: Array) -> Array:
        """`by_feature @ weights`, of shape (n_outputs,), in float64."""
        arguments = self.values, _doubles(by_feature)
        return self.pattern.total(sparse_pattern.output_sums, *arguments, shape=self.shape[1])

    def sampled_product(self, X: SparseMatrix, D: Array) -> Array:
        """`D @ weights.T` at X's entries, for a D (n_samples, n_outputs) with few non-zeros."""
        rows, outputs = np.nonzero(D)
        lengths = np.diff(X.indptr)[rows]
        starts = X.indptr[rows] - indptr_from_lengths(lengths)[:-1]
        entries = starts.repeat(lengths) + np.arange(lengths.sum())
        weights = self.at(X.indices[entries], outputs.repeat(lengths))
        return np.bincount(entries, weights * D[rows, outputs].repeat(lengths), X.values.size)

    def take_features(self, features: slice) -> SparseWeights:
        """A range of the features, which has a start and a stop."""
        pattern, (start, stop) = self.pattern, (features.start, features.stop)
        if stop - start == self.shape[0]:
            return self
        first, last = np.searchsorted(pattern.common, [start, stop])
        offsets = pattern.offsets[start : stop + 1]
        span, common = slice(offsets[0], offsets[-1]), pattern.common[first:last] - start
        part = SparsityPattern(self.shape[1], common, offsets - offsets[0], pattern.outputs[span])
        return SparseWeights(part, np.append(self.dense[first:last], self.entries[span]))

    def largest(self, n: int, allowed: Array | None = None) -> tuple[Array, Array]:
        """Each output's n largest stored weights, among a mask of features: their features and
        values, (n_outputs, n). Where it has fewer, other features follow at the lowest float."""
        allowed = np.ones(self.shape[0], bool) if allowed is None else allowed
        n, by_output = min(n, int(allowed.sum())), self._rare_by_output
        spare, common = np.flatnonzero(allowed)[: 2 * n], self.pattern.common
        features, values = np.empty((self.shape[1], n), np.intp), np.empty((self.shape[1], n))
        for k, (start, stop) in enumerate(pairwise(by_output.indptr.tolist())):
            stored = np.append(common, by_output.indices[start:stop])
            kept = allowed[stored]
            stored, found = (
                stored[kept],
                np.append(self.dense[:, k], by_output.data[start:stop])[kept],
            )
            if len(stored) < n:
                stored = np.append(stored, np.setdiff1d(spare, stored))
                found = np.append(found, np.full(len(stored) - len(found), np.finfo(float).min))
            best = np.flatnonzero(found >= -np.partition(-found, n - 1)[n - 1]) if n else stored[:0]
            best = best[np.lexsort((stored[best], -found[best]))[:n]]
            features[k], values[k] = stored[best], found[best]
        return features, values

    def resized(self, n_features: int, n_outputs: int) -> SparseWeights:
        matrix = self.to_csr()
        matrix.resize((n_features, n_outputs))
        return SparseWeights.of(matrix)

    def product(self, X: SparseMatrix) -> Array:
        """`X @ weights` in their precision. Its last bits may differ from those of `add_scores`."""
        if len(self.dense) == self.shape[0]:
            return X.product(self.dense)
        self.add_scores(X, out := np.zeros((X.shape[0], self.shape[1]), self.values.dtype))
        return out

    def add_scores(
        self,
        X: Matrix,
        out: Array,
        *,
        outer: tuple[Array, Array] | None = None,
        overwrite: bool = False,
    ) -> None:
        X, weights = as_sparse(X), (*self.pattern.arrays, self.dense, self.entries)

        def add(rows: slice) -> None:
            if overwrite:
                out[rows] = 0
            if outer is not None:
                out[rows] += outer[0][rows, None] * outer[1]
            sparse_weights.product(*_entries(X, rows, out.dtype), *weights, out[rows])

        # Finding a feature's entries costs as much as 40 dense columns.
        parallel_map(add, X.row_chunks(40 + self.shape[1] // 2))


def _doubles(x: Array) -> Array:
    return np.ascontiguousarray(x, np.float64)


def _entries(X: SparseMatrix, rows: slice, dtype: Any) -> tuple[Array, Array, Array]:
    span = X.span_of(rows)
    return X.indptr_of(rows), X.indices[span], X.values[span].astype(dtype, copy=False)
