"""Fits sparse linear weights, one label against the rest, and keeps some rows' held-out scores."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data import WeightedRows
from .._kernels import Array, csr_structure, parallel_map
from .._limits import check_memory
from .._linalg import SparseMatrix, SparseWeights, SparsityPattern
from .._shards import Shards
from .._solvers import Monitor, Problem, minimize
from ..training import HingeObjective, HingeRows, HingeSolution

_HELD_OUT_FRACTION = 0.2
# Fewer distinct rows than this would mislead the calibration, so then none is held out.
_MIN_HELD_OUT = 10
# The intercept's feature, squared, beside a typical row's squared norm.
_INTERCEPT_GRAM = 0.03
# Naive Bayes adds this much of the pooled density, and of one entry in a mean label.
_SMOOTHING = 0.3
# Where the labels look alike, its weights are scaled as if the lead were this share of a score.
_MIN_LEAD = 0.01
# Two solutions and the vectors that are made from them, in single precision.
_BYTES_PER_WEIGHT = 16


class HashedRows(NamedTuple):
    rows: HingeRows
    #: Equal for equal rows, in any shard; 0 for an empty one.
    hashes: Array


class LabelSums(NamedTuple):
    """Weighted sums over rows."""

    weight: float
    #: Of shape (n_labels,), and (n_labels, n_features).
    label_weights: Array
    label_sums: sparse.csr_array


class HingeProblem(NamedTuple):
    """The sources' features side by side. It serves any C."""

    #: Without the held-out rows.
    shards: Shards[HingeRows]
    held_out: HashedRows
    #: Of all the rows.
    sums: LabelSums
    pattern: SparsityPattern
    #: For each source: its features, a typical row's norm, and the weighted number of entries.
    ranges: list[slice]
    row_norms: list[float]
    n_entries: list[float]
    #: What each source's features were multiplied by, so that all have rows of one length.
    factors: list[float]

    @classmethod
    def of(
        cls,
        features: Sequence[Shards[WeightedRows]],
        labels: Shards[sparse.csr_array],
        max_held_out: int,
        dense: Sequence[bool] = (),
    ) -> HingeProblem:
        """From each source's sparse rows, and each shard's (n_labels, n_samples) matrix.

        `dense` says which sources give every label every weight. Rows are held out by their hash,
        so that neither their order, the shards nor the weights bear on the choice.
        """
        summed_widths, used, logs, n_entries = zip(
            *(f.total(_norms) for f in features), strict=True
        )
        widths = [width // len(labels) for width in summed_widths]
        # A geometric mean, which a few huge rows hardly move.
        norms = [
            float(np.exp(total / (weight or 1))) for total, weight in zip(logs, used, strict=True)
        ]
        factors = [norms[0] / norm for norm in norms]
        shards = labels.zip(*features).map(_side_by_side, factors)
        n_wanted = int(max_held_out / _HELD_OUT_FRACTION)
        lowest = np.unique(np.concatenate(shards.collect(_lowest_hashes, n_wanted)))[:n_wanted]
        n_held_out = int(len(lowest) * _HELD_OUT_FRACTION)
        highest = lowest[n_held_out - 1] if n_held_out >= _MIN_HELD_OUT else np.uint64(0)
        held_out, sums = _stacked(shards.collect(_held_out, highest)), shards.total(_label_sums)
        always_common = np.repeat(dense, widths) if dense else None
        if always_common is not None and SparsityPattern.is_common(1, len(sums.label_weights)):
            # One label's words are common, so those of the rows with no label are too.
            always_common |= shards.total(_column_squares) > 0
        pattern = SparsityPattern.of(sums.label_sums.T.tocsr(), always_common)
        check_memory(
            _BYTES_PER_WEIGHT * pattern.size,
            f"The {pattern.size:,} weights of {pattern.n_outputs:,} labels",
            "Use fewer columns, as by the vectoriser's min_df or max_features, or fewer labels",
        )
        ranges = [slice(*ends) for ends in pairwise(np.cumsum([0, *widths]).tolist())]
        others = shards.map(_without_held_out, highest)
        return cls(others, held_out, sums, pattern, ranges, norms, list(n_entries), factors)

    @property
    def frequencies(self) -> Array:
        """Each label's share of the rows' weight."""
        return self.sums.label_weights / self.sums.weight

    @property
    def _squared_norm(self) -> float:
        return len(self.ranges) * self.row_norms[0] ** 2

    def solve(self, C: float, monitor: Monitor) -> HingeSolution:
        """C is as for rows of unit length."""
        objective = HingeObjective(
            self.shards,
            self.held_out.rows,
            self.sums.label_sums,
            self.pattern,
            self.frequencies,
            C / self._squared_norm,
            _INTERCEPT_GRAM * self._squared_norm,
        )
        solution: HingeSolution = minimize(Problem(objective), lambda: None, monitor).theta
        return solution

    def naive_bayes(self, *, without_held_out: bool = False) -> SparseWeights:
        """Naive Bayes' log probabilities, less those of a label that has no row with the word.

        A label's share of a word is smoothed by adding a part of the word's share in all the rows,
        as by Jelinek and Mercer, so a row's length favours no label. The weights are scaled to give
        a training row's own label 1 more than the mean label.
        """
        sums, weight = self.sums.label_sums, self.sums.weight
        if without_held_out:
            held_out = self.held_out.rows
            rest, weight = sums - held_out.label_sums(), weight - held_out.weights.sum()
            # What only held-out rows have must not be left with their rounding.
            sums = rest.multiply(rest > 1e-4 * sums).tocsr()
        counts, (n_labels, n_features) = sums.tocoo(), sums.shape
        by_word = np.bincount(counts.col, counts.data, n_features)
        by_label, total = np.bincount(counts.row, counts.data, n_labels), by_word.sum() or 1
        floor = _SMOOTHING * (by_word / total + n_labels / max(sum(self.n_entries), 1e-300))
        logs = np.log1p(counts.data / by_label[counts.row] / floor[counts.col])
        lead = logs @ (counts.data - by_word[counts.col] / n_labels) / weight
        counts.data = logs / max(lead, _MIN_LEAD * (logs @ counts.data) / weight, 1e-300)
        return SparseWeights(self.pattern, self.pattern.values_of(counts.T, np.float32))

    def held_out_weights(self) -> Array:
        """At most 1 a distinct row on average: copies of a row say no more of new rows than it."""
        rows, hashes = self.held_out
        return rows.weights / max(rows.weights.sum() / (len(np.unique(hashes)) or 1), 1)

    def distinct_held_out(self) -> HingeRows:
        """For one label a row: the held-out rows, with the weights of copies added up."""
        rows, hashes = self.held_out
        keys = hashes + rows.labels.T.tocsr().indices.astype(np.uint64)
        _, first, copy_of = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.bincount(copy_of, self.held_out_weights(), len(first))
        return rows.take(first)._replace(weights=weights)

    def by_source(self, weights: SparseWeights) -> list[SparseWeights]:
        """Copies of each source's weights, for its features as they were given."""
        parts = [weights.take_features(features) for features in self.ranges]
        pairs = zip(parts, self.factors, strict=True)
        return [part.with_values(part.values * np.float32(factor)) for part, factor in pairs]

    def source_sums(self, k: int) -> sparse.csr_array:
        """The weighted sum of each label's rows in source k, as they were given."""
        sums = self.sums.label_sums
        return sums if len(self.ranges) == 1 else sums[:, self.ranges[k]] / self.factors[k]


def indicator_matrix(codes: Array, n_classes: int) -> sparse.csr_array:
    """(n_classes, n_samples), from each row's class. A row of class -1 has no entry."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array(
        (np.ones(len(rows), bool), (codes[rows], rows)), (n_classes, len(codes))
    )


def _norms(shard: WeightedRows) -> tuple[Any, ...]:
    X, weights = shard
    squares = X.row_sums(squared=True)
    logs = np.log(np.where(squares > 0, squares, 1)) / 2
    return X.shape[1], weights @ (squares > 0), weights @ logs, weights @ np.diff(X.indptr)


def _side_by_side(shard: tuple[Any, ...], factors: list[float]) -> HashedRows:
    labels, *sources = shard
    hashes = np.zeros(labels.shape[1], np.uint64)
    for k, (X, _) in enumerate(sources):
        hashes += _row_hashes(X) * np.uint64(2 * k + 1)
    X = sources[0].rows
    if len(sources) > 1:
        pairs = zip(sources, factors, strict=True)
        parts = [(part.rows.unwrap() * factor).astype(np.float32) for part, factor in pairs]
        X = SparseMatrix.of(sparse.hstack(parts, "csr"))
    return HashedRows(HingeRows(X, labels, sources[0].weights), hashes)


def _row_hashes(X: SparseMatrix) -> Array:
    out = np.zeros(X.shape[0], np.uint64)
    parallel_map(
        lambda rows: csr_structure.hash_rows(X.indptr_of(rows), X.indices, X.values, out[rows]),
        X.row_chunks(20),
    )
    return out


def _label_sums(shard: HashedRows) -> LabelSums:
    rows = shard.rows
    return LabelSums(rows.weights.sum(), rows.labels @ rows.weights, rows.label_sums())


def _column_squares(shard: HashedRows) -> Array:
    return shard.rows.X.column_sums(shard.rows.weights, squared=True)


def _lowest_hashes(shard: HashedRows, n: int) -> Array:
    hashes = np.sort(shard.hashes)
    return hashes[np.diff(hashes, prepend=np.uint64(0)) > 0][:n]


def _is_held_out(shard: HashedRows, highest: Any) -> Array:
    return (shard.hashes > 0) & (shard.hashes <= highest)


def _held_out(shard: HashedRows, highest: Any) -> HashedRows:
    rows = np.flatnonzero(_is_held_out(shard, highest))
    return HashedRows(shard.rows.take(rows), shard.hashes[rows])


def _without_held_out(shard: HashedRows, highest: Any) -> HingeRows:
    return shard.rows._replace(weights=shard.rows.weights * ~_is_held_out(shard, highest))


def _stacked(parts: list[HashedRows]) -> HashedRows:
    if len(parts) == 1:
        return parts[0]
    rows, hashes = zip(*parts, strict=True)
    X = SparseMatrix.of(sparse.vstack([part.X.unwrap() for part in rows], "csr"))
    labels = sparse.csr_array(sparse.hstack([part.labels for part in rows], "csr"))
    weights = np.concatenate([part.weights for part in rows])
    return HashedRows(HingeRows(X, labels, weights), np.concatenate(hashes))
