"""Fits sparse linear weights, one label against the rest, and keeps some rows' held-out scores."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data import WeightedRows
from .._kernels import Array, csr_math
from .._limits import check_memory
from .._linalg import SparseMatrix, SparseWeights, SparsityPattern
from .._shards import Shards, single_shard
from .._solvers import Monitor, Problem, minimize
from .._state import HingeState
from ..training import HingeObjective, HingeRows, HingeSolution
from .label_sums import LabelSums
from .row_hashes import capped_weights, distinct_rows, highest_held_out, is_held_out, row_hashes

# The intercept's feature, squared, beside a typical row's squared norm.
_INTERCEPT_GRAM = 0.03
# Two solutions and the vectors that are made from them, in single precision.
_BYTES_PER_WEIGHT = 28


class HashedRows(NamedTuple):
    rows: HingeRows
    #: Equal for equal rows, in any shard; 0 for an empty one.
    hashes: Array


class HingeProblem(NamedTuple):
    """The sources' features side by side. It serves any C."""

    #: Without the held-out rows.
    shards: Shards[HingeRows]
    held_out: HashedRows
    #: Of shape (n_labels, n_features), with an entry for each pair that the rows have.
    seen: sparse.csr_array
    #: Of all the rows, and of those that are not held out.
    sums: LabelSums
    other_sums: LabelSums
    #: Each label's share of the rows' weight.
    frequencies: Array
    #: A mask of the features for which every label has a weight, whatever its rows hold.
    always_common: Array
    #: For each source: its features, a typical row's norm, and the weighted number of entries.
    ranges: list[slice]
    row_norms: list[float]
    n_entries: list[float]
    #: What each source's features were multiplied by.
    factors: list[float]

    @classmethod
    def of(
        cls,
        features: Sequence[Shards[WeightedRows]],
        labels: Shards[sparse.csr_array],
        max_held_out: int,
        dense: Sequence[bool] = (),
        hashes: Shards[Array] | None = None,
        source_weights: Sequence[float] = (),
    ) -> HingeProblem:
        """From each source's sparse rows, and each shard's (n_labels, n_samples) matrix.

        `dense` says which sources give every label every weight. Rows are held out by their
        `hashes`, which by default are those of these features. The sources' rows get lengths in
        the ratios of `source_weights`, or one length.
        """
        summed_widths, used, logs, n_entries = zip(
            *(f.total(_norms) for f in features), strict=True
        )
        widths = [width // len(labels) for width in summed_widths]
        # A geometric mean, which a few huge rows hardly move.
        norms = [
            float(np.exp(total / (weight or 1))) for total, weight in zip(logs, used, strict=True)
        ]
        pairs = zip(source_weights or [1.0] * len(norms), norms, strict=True)
        factors = [weight * (norms[0] / norm) for weight, norm in pairs]
        shards = labels.zip(*features).map(_side_by_side, factors)
        if hashes is not None:
            shards = shards.zip(hashes).map(_with_hashes)
        highest = highest_held_out(shards.map(_hashes_of), max_held_out)
        held_out = _stacked(shards.collect(_held_out, highest))
        weight, label_weights, seen = shards.total(_label_sums)
        always_common = np.repeat(dense or [False] * len(widths), widths)
        if dense and SparsityPattern.is_common(1, len(label_weights)):
            # One label's words are common, so those of the rows with no label are too.
            always_common |= shards.total(_column_squares) > 0
        pattern = SparsityPattern.of(by_feature := seen.T, always_common)
        check_memory(
            _BYTES_PER_WEIGHT * pattern.size,
            f"The {pattern.size:,} weights of {pattern.n_outputs:,} labels",
            "Use fewer columns, as by the vectoriser's min_df or max_features, or fewer labels",
        )
        sums = LabelSums(
            SparseWeights(pattern, pattern.own_values(by_feature)), weight, sum(n_entries)
        )
        return cls(
            shards.map(_without_held_out, highest),
            held_out,
            seen,
            sums,
            _without(sums, held_out.rows),
            label_weights / weight,
            always_common,
            [slice(*ends) for ends in pairwise(np.cumsum([0, *widths]).tolist())],
            norms,
            list(n_entries),
            factors,
        )

    @classmethod
    def without_rows(cls, state: HingeState, ranges: list[slice]) -> HingeProblem:
        """With only a stream's sums. It has nothing to solve, but densities can be made from it."""
        (n_features, n_labels), seen = state.table.counts.shape, state.seen
        X = SparseMatrix.of(sparse.csr_array((0, n_features), dtype=np.float32))
        no_rows = HingeRows(X, sparse.csr_array((n_labels, 0), dtype=bool), np.zeros(0))
        sums = LabelSums(state.table.counts, seen.weight, float(state.n_entries.sum()))
        return cls(
            single_shard(no_rows),
            HashedRows(no_rows, np.zeros(0, np.uint64)),
            sparse.csr_array((n_labels, n_features)),
            sums,
            sums,
            seen.class_weights / seen.weight,
            np.zeros(n_features, bool),
            ranges,
            (state.row_norm / np.sqrt(len(ranges)) / state.factors).tolist(),
            state.n_entries.tolist(),
            state.factors.tolist(),
        )

    @property
    def row_norm(self) -> float:
        """A typical row's, over all the sources."""
        return float(np.linalg.norm(np.multiply(self.factors, self.row_norms)))

    def solve(
        self, C: float, monitor: Monitor, is_binary: bool = False, gap_factor: float = 1.0
    ) -> HingeSolution:
        """C is as for rows of unit length. The last two are as for `HingeObjective`."""
        objective = HingeObjective(
            self.shards,
            self.held_out.rows,
            self.seen,
            self.sums.counts.pattern,
            self.frequencies,
            C / self.row_norm**2,
            _INTERCEPT_GRAM * self.row_norm**2,
            is_binary,
            gap_factor,
        )
        solution: HingeSolution = minimize(Problem(objective), lambda: None, monitor).theta
        # A weight that exists only because of a held-out row would bias that row's score down.
        weights, others = solution.without_held_out.weights, self.other_sums.counts
        is_seen = others.with_values((others.values != 0).astype(np.float32))
        n_seen = is_seen.dense @ np.ones(others.shape[1], np.float32)
        is_common = SparsityPattern.is_common(n_seen, others.shape[1])
        lost = np.flatnonzero(~(is_common | self.always_common[others.pattern.common]))
        weights.dense[lost] *= is_seen.dense[lost]
        weights.entries *= is_seen.entries
        return solution

    def held_out_as_new(self) -> HingeRows:
        """The held-out rows as a vectoriser would give them, had it been fitted without them.

        It scales a row to unit length after dropping unknown words. Rows of one length, with no
        column unused, are taken to come from one.
        """
        rows = self.held_out.rows
        squares = rows.X.squared_norms
        if np.mean(abs(squares / self.row_norm**2 - 1) < 1e-3) < 0.9 if len(squares) else True:
            return rows
        if np.mean(self.sums.totals()[0] != 0) < 0.99:
            return rows
        X, is_known = rows.X, (self.other_sums.totals()[0] != 0).view(np.uint8)
        csr_math.keep_columns(X.indptr, X.indices, X.values, is_known, values := X.values.copy())
        return rows._replace(X=X.with_values(values))

    def held_out_weights(self) -> Array:
        """As `capped_weights`."""
        return capped_weights(self.held_out.hashes, self.held_out.rows.weights)

    def distinct(self, rows: HingeRows) -> HingeRows:
        """For one label a row: the held-out rows, with the weights of copies added up."""
        codes = rows.labels.T.tocsr().indices
        first, weights = distinct_rows(self.held_out.hashes, codes, rows.weights)
        order = np.argsort(first)
        rows = rows if len(first) == len(codes) else rows.take(first[order])
        return rows._replace(weights=weights[order])

    def by_source(self, weights: SparseWeights) -> list[SparseWeights]:
        """Copies of each source's weights, for its features as they were given."""
        parts = [weights.take_features(features) for features in self.ranges]
        pairs = zip(parts, self.factors, strict=True)
        return [part.with_values(part.values * np.float32(factor)) for part, factor in pairs]

    def source_scores(self, X: SparseMatrix, weights: SparseWeights) -> list[Array]:
        """Each source's part (n_samples, n_labels) of the scores of these rows."""
        found = np.zeros((len(self.ranges), X.shape[0], weights.shape[1]), np.float32)
        for features, out in zip(self.ranges, found, strict=True):
            inside = (features.start <= X.indices) & (X.indices < features.stop)
            weights.add_scores(X.with_values(X.values * inside), out)
        return list(found)

    def source_sums(self, k: int) -> LabelSums:
        """Those of source k, as its features were given."""
        if self.factors == [1]:
            return self.sums
        counts = self.sums.counts.take_features(self.ranges[k])
        counts = (
            counts if self.factors[k] == 1 else counts.with_values(counts.values / self.factors[k])
        )
        return LabelSums(counts, self.sums.weight, self.n_entries[k])


def _without(sums: LabelSums, rows: HingeRows) -> LabelSums:
    taken = sums.counts.pattern.own_values(rows.label_sums().T)
    counts = sums.counts.values - taken
    # What only these rows have must not be left with their rounding.
    counts *= abs(counts) > 1e-4 * abs(taken)
    n_entries = sums.n_entries - rows.weights @ rows.X.row_nonzeros()
    return LabelSums(sums.counts.with_values(counts), sums.weight - rows.weights.sum(), n_entries)


def indicator_matrix(codes: Array, n_classes: int) -> sparse.csr_array:
    """(n_classes, n_samples), from each row's class. A row of class -1 has no entry."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array(
        (np.ones(len(rows), bool), (codes[rows], rows)), (n_classes, len(codes))
    )


def _norms(shard: WeightedRows) -> tuple[Any, ...]:
    X, weights = shard
    squares = X.squared_norms
    logs = np.log(np.where(squares > 0, squares, 1)) / 2
    return X.shape[1], weights @ (squares > 0), weights @ logs, weights @ X.row_nonzeros()


def _side_by_side(shard: tuple[Any, ...], factors: list[float]) -> HashedRows:
    labels, *sources = shard
    hashes = np.zeros(labels.shape[1], np.uint64)
    for k, (X, _) in enumerate(sources):
        hashes += row_hashes(X) * np.uint64(2 * k + 1)
    X = sources[0].rows
    if len(sources) > 1:
        pairs = zip(sources, factors, strict=True)
        parts = [(part.rows.unwrap() * factor).astype(np.float32) for part, factor in pairs]
        X = SparseMatrix.of(sparse.hstack(parts, "csr"))
    return HashedRows(HingeRows(X, labels, sources[0].weights), hashes)


def _with_hashes(shard: tuple[HashedRows, Array]) -> HashedRows:
    return shard[0]._replace(hashes=shard[1])


def _hashes_of(shard: HashedRows) -> Array:
    return shard.hashes


def _label_sums(shard: HashedRows) -> tuple[float, Array, sparse.csr_array]:
    rows = shard.rows
    return rows.weights.sum(), rows.labels @ rows.weights, rows.label_sums()


def _column_squares(shard: HashedRows) -> Array:
    return shard.rows.X.column_sums(shard.rows.weights, squared=True)


def _held_out(shard: HashedRows, highest: Any) -> HashedRows:
    rows = np.flatnonzero(is_held_out(shard.hashes, highest))
    return HashedRows(shard.rows.take(rows), shard.hashes[rows])


def _without_held_out(shard: HashedRows, highest: Any) -> HingeRows:
    return shard.rows._replace(weights=shard.rows.weights * ~is_held_out(shard.hashes, highest))


def _stacked(parts: list[HashedRows]) -> HashedRows:
    if len(parts) == 1:
        return parts[0]
    rows, hashes = zip(*parts, strict=True)
    X = SparseMatrix.of(sparse.vstack([part.X.unwrap() for part in rows], "csr"))
    labels = sparse.csr_array(sparse.hstack([part.labels for part in rows], "csr"))
    weights = np.concatenate([part.weights for part in rows])
    return HashedRows(HingeRows(X, labels, weights), np.concatenate(hashes))
