"""Multinomial densities whose decisions are trained on the squared hinge.

docs/internals/auto-rules.md has the method.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data import ColumnInfo, InputFormat, Targets, TrainingSet, WeightedRows
from .._families import MIN_PSEUDO_COUNT, Regularizer, SparseMultinomialFamily, equal_normalizers
from .._inference import Calibration, Encoder, FittedModel, FittedSource, log_softmax
from .._kernels import Array
from .._linalg import ColumnGroups, QuantileSketch, SparseMatrix, SparseWeights, as_sparse
from .._settings import is_auto
from .._shards import Shards
from .._solvers import Monitor
from .._state import HingeState
from ..sources import (
    Multinomial,
    Source,
    Text,
    select_columns,
    typical_lengths,
    used_groups,
    warn_of_dominant_column,
)
from ..training import HingeRows, LinearSolution
from .calibration import fit_score_weights
from .held_out import HeldOutPredictions
from .hinge import HingeProblem, indicator_matrix
from .label_sums import LabelSums
from .problem import FittedDensity, selected_columns
from .seen import hinge_state
from .sparsity import prefers_sparse_weights

# What few held-out rows leave nearly as it is: the factor from the hinge's scores to log-odds, and
# the weight of naive Bayes beside them.
LOG_ODDS_SCALE, _PRIOR_BLEND = 3.5, 0.6
# C falls from the first to the second as naive Bayes goes from no errors to those of chance.
_CLEAN_C, _NOISY_C = 2.0, 0.08
# With more classes, each has fewer of the rows to learn from, so C rises by this power of them.
_POWER = 0.1
# With more non-zeros than this for each weight, C falls in proportion, so the penalty still counts.
_ENTRIES_PER_WEIGHT = 10
# Rows like tf-idf have at most this share of non-zeros, and this standard deviation of log norms.
_MAX_DENSITY, _MAX_NORM_SPREAD = 0.05, 0.15
# Beyond these values, a row's squared norm is past single precision.
_MIN_VALUE, _MAX_VALUE = 1e-12, 1e12
# A row of unit length has entries of about this size. Held-out words are likeliest if the weights
# of the calibrated log-odds are scaled by it.
_DENSITY_SCALE = 0.3
# The exponential of twice a weight must stay within single precision.
_MAX_WEIGHT = 30.0
#: The pooled density gives each word this many typical entries more than it has.
DEFAULT_ALPHA = 0.1


class _HeldOut(NamedTuple):
    X: SparseMatrix
    codes: Array
    weights: Array
    #: Scores (n_samples, n_classes), from the other rows.
    naive_bayes: Array
    cosines: Array

    @classmethod
    def of(cls, linear: HingeProblem, rows: HingeRows) -> _HeldOut:
        totals = linear.frequencies * linear.sums.weight
        has_others = rows.labels @ rows.weights < (1 - 1e-9) * totals
        rows, sums = linear.distinct(rows), linear.other_sums
        is_learnt = has_others[rows.labels.T.tocsr().indices]
        # A class's only rows score lowest for it. If most are such, the factors would be negative.
        if 2 * (rows.weights @ is_learnt) < rows.weights.sum():
            rows = rows.take(np.flatnonzero(is_learnt))
        X, labels, weights = rows
        scores = [classifier.product(X) for classifier in sums.classifiers(linear.row_norm)]
        return cls(X, labels.T.tocsr().indices, weights, *scores)


class EncodedCounts(NamedTuple):
    """A multinomial source's training rows."""

    source: Source
    encoder: Encoder
    #: Its columns, with the unused ones merged if it is very wide; and the rows in those.
    groups: ColumnGroups
    rows: Shards[WeightedRows]
    #: Typical totals of a row.
    lengths: Array

    @classmethod
    def of(cls, source: Source, rows: TrainingSet) -> EncodedCounts:
        """The rows must pass `suits_hinge`, and be `joined`."""
        columns = select_columns(source, rows.header)
        encoder, encoded = source._encode_for_hinge(columns, rows.rows(), len(rows.classes))
        groups, lengths = used_groups(encoded), typical_lengths(encoded.total(_row_totals))
        return cls(source, encoder, groups, encoded.map(_sparse_rows, groups), lengths)


class HingeDensityProblem(NamedTuple):
    """Training rows, encoded by multinomial sources. It serves any C."""

    header: ColumnInfo
    classes: Array
    sources: list[Source]
    encoders: list[Encoder]
    #: For each source, as in `EncodedCounts`.
    lengths: list[Array]
    groups: list[ColumnGroups]
    linear: HingeProblem
    #: None if `linear` has no rows.
    held_out: _HeldOut | None
    #: The C that "auto" stands for.
    default_C: float

    @classmethod
    def of(
        cls, counts: list[EncodedCounts], rows: TrainingSet, hashes: Shards[Array] | None = None
    ) -> HingeDensityProblem:
        """`hashes` is as for `HingeProblem`."""
        sources, encoders, groups, features, lengths = map(list, zip(*counts, strict=True))
        n_classes = len(rows.classes)
        labels = rows.targets(np.arange(n_classes + 1)).map(_labels)
        linear = HingeProblem.of(features, labels, max_held_out(n_classes), hashes=hashes)
        held_out = _HeldOut.of(linear, _held_out_rows(linear, groups))
        C = _default_C(linear, held_out)
        return cls(
            rows.header, rows.classes, sources, encoders, lengths, groups, linear, held_out, C
        )

    @property
    def row_entries(self) -> list[float]:
        """Each source's number of non-zeros in a mean row."""
        return [n / self.linear.sums.weight for n in self.linear.n_entries]

    def held_out_features(self) -> SparseMatrix:
        return _held_out_rows(self.linear, self.groups).X

    def solve(
        self, C: float, monitor: Monitor
    ) -> tuple[LinearSolution, LinearSolution, HingeState]:
        """The calibrated log-odds, with the held-out rows and without; and what an update needs."""
        linear = self.linear
        final, without = linear.solve(C, monitor, len(self.classes) == 2)
        factors, _ = _blend(self.held_out, without)
        state = hinge_state(linear, final, C, np.array([factors]))
        pairs = (final, linear.sums), (without, linear.other_sums)
        final, without = (_blended(*pair, factors, linear.row_norm) for pair in pairs)
        return final, without, state

    def softening(self, parts: list[SparseWeights], *, for_words: bool = True) -> float:
        """The factor from the log-odds to the densities: the best `for_words`, or the highest."""
        largest = max(float(np.abs(part.values).max(initial=1e-30)) for part in parts)
        best = _DENSITY_SCALE * min(self.linear.row_norms) if for_words else 1
        return min(1, best, _MAX_WEIGHT / largest)

    def densities(
        self, parts: list[SparseWeights], factors: Iterable[float], C: float, alpha: Any
    ) -> tuple[list[tuple[FittedSource, Regularizer]], Array]:
        """The sources whose scores are the parts', which are multiplied in place; and what the
        classes' logits must gain."""
        sources, logits = [], np.zeros(len(self.classes))
        for k, (part, factor) in enumerate(zip(parts, factors, strict=True)):
            part.values *= float(factor)
            part.values.clip(-_MAX_WEIGHT, _MAX_WEIGHT, out=part.values)
            source, pseudo_count, offsets = self._density(
                k, part, DEFAULT_ALPHA if is_auto(alpha) else alpha
            )
            logits += offsets
            sources.append((source, Regularizer(0, pseudo_count, C, 0.0)))
        return sources, logits

    def fit(self, C: Any, monitor: Monitor, name: str = "", alpha: Any = "auto") -> FittedDensity:
        """`name` is the estimator's."""
        linear, C = self.linear, self.default_C if is_auto(C) else float(C)
        final, without_held_out = linear.solve(C, monitor, len(self.classes) == 2)
        factors, predictions = _blend(self.held_out, without_held_out)
        del without_held_out
        state = hinge_state(linear, final, C, np.array([factors]))
        fit = self.density(final, factors, C, name, alpha)
        return fit._replace(held_out=predictions, stream=state)

    def density(
        self,
        solution: LinearSolution,
        factors: Sequence[float],
        C: float,
        name: str,
        alpha: Any,
        softening: float | None = None,
    ) -> FittedDensity:
        """From the hinge's solution, which it overwrites, and the factors of `_blend`.

        `softening` is the factor from the log-odds to the densities, if it is not the best one.
        """
        linear = self.linear
        weights, intercepts = _blended(solution, linear.sums, factors, linear.row_norm)
        parts = linear.by_source(weights)
        softening = softening or self.softening(parts)
        pairs, logits = self.densities(parts, [softening] * len(parts), C, alpha)
        logits += softening * intercepts
        sources = [s._fitted_copy(*pair) for s, pair in zip(self.sources, pairs, strict=True)]
        fitted = [source for source, _ in pairs]
        model = calibrated_model(
            name,
            InputFormat.of(self.header),
            self.classes,
            fitted,
            logits,
            linear.frequencies,
            1 / softening,
        )
        return FittedDensity(model, sources, 0.0, "squared_hinge", False)

    def _density(
        self, k: int, weights: SparseWeights, alpha: float
    ) -> tuple[FittedSource, float, Array]:
        """Source k with these weights, its pseudo-count, and what the classes' logits must gain.

        A row's score loses its total times the class's log-normaliser. Those are nearly equal,
        and the logits make up for the rest at the mean total, or at 0 if most rows are empty.
        """
        by_word, by_class = self.linear.source_sums(k).totals()
        groups, n_used = self.groups[k], np.count_nonzero(by_word)
        if by_word.max() > by_word.sum() / 2:
            warn_of_dominant_column(groups.expand(by_word), self.encoders[k])
        unit = float(by_word.sum()) / self.linear.n_entries[k] if n_used else 1.0
        alpha = max(alpha, MIN_PSEUDO_COUNT) * unit * max(int(n_used), 1) / len(groups.group_of)
        pooled = equal_normalizers(weights, by_word + alpha * groups.group_sizes, by_class + alpha)
        family = SparseMultinomialFamily(groups, pooled, weights.pattern, np.dtype(np.float32))
        family.lengths = self.lengths[k]
        source = FittedSource.of(self.encoders[k], family, weights.values)
        total = by_word.sum() / self.linear.sums.weight if np.median(family.lengths) else 0
        return source, alpha, total * source.params.log_norm


def calibrated_model(
    name: str,
    input_format: InputFormat,
    classes: Array,
    sources: list[FittedSource],
    logits: Array,
    class_weights: Array,
    scale: float,
) -> FittedModel:
    """With one component for each class, whose log-odds `scale` restores."""
    # A class of no weight must lose.
    logits = np.where(class_weights == 0, logits.min() + np.log(1e-15), logits)
    return FittedModel(
        name,
        input_format,
        sources,
        log_softmax(logits[None])[0],
        classes,
        np.arange(len(logits) + 1),
        Calibration(scale, np.zeros(len(logits))),
    )


def max_held_out(n_classes: int) -> int:
    """Two thousand rows settle three numbers. A threshold for two classes needs more, and with
    thousands of classes the rows' scores must stay small."""
    return 4000 if n_classes == 2 else int(np.clip((1 << 21) // n_classes, 200, 2000))


def _held_out_rows(linear: HingeProblem, groups: list[ColumnGroups]) -> HingeRows:
    # Hashed rows keep their new words, which a fitted vectoriser would drop.
    return linear.held_out.rows if any(g.merges for g in groups) else linear.held_out_as_new()


def noise_C(scores: Array, codes: Array, weights: Array, class_weights: Array) -> float:
    """Smaller the noisier the labels are, as a generative classifier shows on held-out rows.

    Its scores (n_samples, n_classes) give a training row's own class 1 more than the mean class.
    """
    frequencies, error = class_weights / class_weights.sum(), 0.0
    if len(codes):
        log_prior = np.log(np.maximum(frequencies, 1e-15))
        _, P = fit_score_weights(LOG_ODDS_SCALE * scores, [log_prior], codes, weights)
        brier = np.einsum("ij,ij->i", P, P) - 2 * P[np.arange(len(P)), codes] + 1
        error = float(weights @ brier) / max(1 - float(frequencies @ frequencies), 1e-12)
    # As if five more rows had shown an ordinary task.
    error = float((error + 5 * 0.3) / (weights.sum() + 5))
    # With few rows a class, errors show a lack of rows rather than noise.
    per_class = float(class_weights.mean())
    error = min(error * per_class / (per_class + 5), 1.0)
    return float(_CLEAN_C ** (1 - error) * _NOISY_C**error * (len(frequencies) / 2) ** _POWER)


def _default_C(linear: HingeProblem, held_out: _HeldOut) -> float:
    _, codes, weights, scores, _ = held_out
    C = noise_C(scores, codes, weights, linear.frequencies * linear.sums.weight)
    entries_per_weight = linear.sums.n_entries / max(linear.sums.counts.pattern.size, 1)
    return float(C / max(entries_per_weight / _ENTRIES_PER_WEIGHT, 1))


def _blended(
    solution: LinearSolution, sums: LabelSums, factors: Sequence[float], row_norm: float
) -> LinearSolution:
    """With the factors of `_blend`. The weights are changed in place."""
    (weights, intercepts), (scale, *others) = solution, factors
    weights.values *= scale
    for factor, other in zip(others, sums.classifiers(row_norm), strict=True):
        weights.values += factor * other.values
    return LinearSolution(weights, scale * intercepts)


def _blend(
    held_out: _HeldOut | None, solution: LinearSolution
) -> tuple[Sequence[float], HeldOutPredictions | None]:
    """The factors of the hinge's scores, naive Bayes and the cosines; and what they predict.

    The class frequencies get no factor: wrong labels would make it favour the large classes.
    """
    if held_out is None or not len(held_out.weights):
        return (LOG_ODDS_SCALE, LOG_ODDS_SCALE * _PRIOR_BLEND, 0.0), None
    X, codes, weights, naive_bayes, cosines = held_out
    scores = solution.intercepts.astype(np.float32) + _PRIOR_BLEND * naive_bayes
    scores += solution.weights.product(X)
    x, P = fit_score_weights(LOG_ODDS_SCALE * scores, [naive_bayes, cosines], codes, weights)
    scale, blend, cosine = x.tolist()
    factors = LOG_ODDS_SCALE * scale, LOG_ODDS_SCALE * _PRIOR_BLEND * scale + blend, cosine
    return factors, HeldOutPredictions.of(P, codes, weights)


def suits_hinge(sources: list[Source], rows: TrainingSet, *, asked: bool = False) -> bool:
    """Whether the counts are complete and of ordinary size. Unless the hinge was `asked` for, or
    the classes are many, the rows must also be sparse and of one length, as tf-idf's are."""
    anything = asked or prefers_sparse_weights(len(rows.classes))
    for source, columns in zip(sources, selected_columns(sources, rows.header), strict=True):
        if not isinstance(source, Multinomial):
            continue
        if isinstance(source, Text):
            if not (anything or source._is_normalized()):
                return False
            continue
        found = np.array(rows.rows().collect(_row_sizes, source._fit_encoder(columns, rows.rows())))
        largest, (n_entries, n_cells, weight, logs, squares) = (
            found[:, 0].max(),
            found[:, 1:].sum(0),
        )
        if not (largest == 0 or _MIN_VALUE <= largest <= _MAX_VALUE):
            return False
        is_even = weight * squares - logs**2 <= (_MAX_NORM_SPREAD * weight) ** 2
        if not (anything or (is_even and n_entries <= _MAX_DENSITY * n_cells)):
            return False
    return True


def _row_sizes(shard: WeightedRows, encoder: Encoder) -> list[Any]:
    """The largest value, or NaN. Then weighted sums: of the non-zeros, the cells, the rows that
    are not empty, and their log norms and the squares of those."""
    X, weights = encoder.encode_shard(shard)
    if not _MIN_VALUE <= (largest := X.values.max(initial=0)) <= _MAX_VALUE:
        return [largest, 0, weights.sum() * X.shape[1], 0, 0, 0]
    entries = np.diff(X.indptr) if isinstance(X, SparseMatrix) else np.count_nonzero(X.values, 1)
    squares = X.squared_norms
    logs = np.log(np.where(squares > 0, squares, 1)) / 2
    sums = (weights @ x for x in (squares > 0, logs, logs**2))
    return [largest, weights @ entries, weights.sum() * X.shape[1], *sums]


def _row_totals(shard: WeightedRows) -> QuantileSketch:
    return QuantileSketch(shard.rows.row_sums(), shard.weights).compressed()


def _sparse_rows(shard: WeightedRows, groups: ColumnGroups) -> WeightedRows:
    return shard._replace(rows=groups.merge(as_sparse(shard.rows)))


def _labels(targets: Targets) -> sparse.csr_array:
    return indicator_matrix(targets.classes, len(targets.component_offsets) - 1)
