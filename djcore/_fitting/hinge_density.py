"""Multinomial densities whose decisions are trained on the squared hinge.

docs/guide/many-classes.md has the method.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data import ColumnInfo, InputFormat, Targets, TrainingSet, WeightedRows
from .._families import MIN_PSEUDO_COUNT, Regularizer, SparseMultinomialFamily, equal_normalizers
from .._inference import Calibration, Encoder, FittedModel, FittedSource, log_softmax
from .._kernels import Array, parallel_map
from .._linalg import ColumnGroups, QuantileSketch, SparseMatrix, SparseWeights, as_sparse
from .._settings import is_auto
from .._solvers import Monitor
from ..sources import Source, Text, typical_lengths, used_groups, warn_of_dominant_column
from ..training import LinearSolution
from .calibration import fit_score_weights
from .held_out import HeldOutPredictions
from .hinge import HingeProblem, indicator_matrix
from .problem import FittedDensity, selected_columns
from .seen import hinge_state
from .sparsity import prefers_sparse_weights

# What few held-out rows leave nearly as it is: the factor from the hinge's scores to log-odds, and
# the weight of naive Bayes beside them.
_PRIOR_SCALE, _PRIOR_BLEND = 3.5, 0.6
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
    def of(cls, linear: HingeProblem, *, as_new: bool) -> _HeldOut:
        rows = linear.held_out_as_new() if as_new else linear.held_out.rows
        totals = linear.frequencies * linear.sums.weight
        has_others = rows.labels @ rows.weights < (1 - 1e-9) * totals
        rows, sums = linear.distinct(rows), linear.other_sums
        is_learnt = has_others[rows.labels.T.tocsr().indices]
        # A class's only rows score lowest for it. If most are such, the factors would be negative.
        if 2 * (rows.weights @ is_learnt) < rows.weights.sum():
            rows = rows.take(np.flatnonzero(is_learnt))
        X, labels, weights = rows
        scores = np.zeros((2, len(weights), labels.shape[0]), np.float32)
        classifiers = sums.classifiers(linear.row_norm)
        parallel_map(lambda k: classifiers[k].add_scores(X, scores[k]), range(2))
        return cls(X, labels.T.tocsr().indices, weights, *scores)


class HingeDensityProblem(NamedTuple):
    """Training rows, encoded by multinomial sources. It serves any C."""

    header: ColumnInfo
    classes: Array
    sources: list[Source]
    encoders: list[Encoder]
    #: For each source, typical totals of a row.
    lengths: list[Array]
    #: For each source, its columns with the unused ones merged, if it is very wide.
    groups: list[ColumnGroups]
    linear: HingeProblem
    held_out: _HeldOut
    #: The C that "auto" stands for.
    default_C: float

    @classmethod
    def of(cls, sources: list[Source], rows: TrainingSet) -> HingeDensityProblem:
        """The rows must pass `suits_hinge`."""
        rows, n_classes = rows.joined(), len(rows.classes)
        pairs = zip(sources, selected_columns(sources, rows.header), strict=True)
        encoders, encoded = zip(
            *(
                source._encode_for_hinge(columns, rows.rows(), n_classes)
                for source, columns in pairs
            ),
            strict=True,
        )
        groups = list(map(used_groups, encoded))
        linear = HingeProblem.of(
            [shards.map(_sparse_rows, g) for shards, g in zip(encoded, groups, strict=True)],
            rows.targets(np.arange(n_classes + 1)).map(_labels),
            _max_held_out(n_classes),
        )
        lengths = [typical_lengths(shards.total(_row_totals)) for shards in encoded]
        # Hashed rows keep their new words, which a fitted vectoriser would drop.
        held_out = _HeldOut.of(linear, as_new=not any(g.merges for g in groups))
        C = _default_C(linear, held_out)
        return cls(
            rows.header, rows.classes, sources, list(encoders), lengths, groups, linear, held_out, C
        )

    @property
    def row_entries(self) -> list[float]:
        """Each source's number of non-zeros in a mean row."""
        return [n / self.linear.sums.weight for n in self.linear.n_entries]

    def fit(self, C: Any, monitor: Monitor, name: str = "", alpha: Any = "auto") -> FittedDensity:
        """`name` is the estimator's."""
        linear, held_out = self.linear, self.held_out
        C = self.default_C if is_auto(C) else float(C)
        solution, without_held_out = linear.solve(C, monitor)
        blend, predictions = _blend(held_out, without_held_out)
        del without_held_out
        state = hinge_state(linear, solution, C, np.array([blend]))
        fit = self.density(solution, blend, C, name, alpha)
        return fit._replace(held_out=predictions, stream=state)

    def density(
        self, solution: LinearSolution, blend: Sequence[float], C: float, name: str, alpha: Any
    ) -> FittedDensity:
        """From the hinge's solution, which it overwrites, and the factors of `_blend`."""
        linear, (weights, intercepts), (scale, *factors) = self.linear, solution, blend
        weights.values *= scale
        for factor, other in zip(factors, linear.sums.classifiers(linear.row_norm), strict=True):
            weights.values += factor * other.values
        parts = linear.by_source(weights)
        largest = max(float(np.abs(part.values).max(initial=1e-30)) for part in parts)
        softening = min(1, _DENSITY_SCALE * min(linear.row_norms), _MAX_WEIGHT / largest)
        logits, fitted, sources = softening * scale * intercepts, [], []
        for k, part in enumerate(parts):
            part.values *= softening
            source, pseudo_count, offsets = self._density(
                k, part, DEFAULT_ALPHA if is_auto(alpha) else alpha
            )
            logits += offsets
            fitted.append(source)
            sources.append(
                self.sources[k]._fitted_copy(source, Regularizer(0, pseudo_count, C, 0.0))
            )
        # A class of no weight must lose.
        logits[linear.frequencies == 0] = logits.min() + np.log(1e-15)
        model = FittedModel(
            name,
            InputFormat.of(self.header),
            fitted,
            log_softmax(logits[None])[0],
            self.classes,
            np.arange(len(self.classes) + 1),
            Calibration(1 / softening, np.zeros(len(self.classes))),
        )
        return FittedDensity(model, sources, 0.0, "squared_hinge", False)

    def _density(
        self, k: int, weights: SparseWeights, alpha: float
    ) -> tuple[FittedSource, float, Array]:
        """Source k with these weights, its pseudo-count, and what the classes' logits must gain.

        A row's score loses its total times the class's log-normaliser. Those are nearly equal,
        and the logits make up for the rest at the mean total.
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
        return source, alpha, by_word.sum() / self.linear.sums.weight * source.params.log_norm


def _max_held_out(n_classes: int) -> int:
    """Two thousand rows settle three numbers. A threshold for two classes needs more, and with
    thousands of classes the rows' scores must stay small."""
    return 4000 if n_classes == 2 else int(np.clip((1 << 21) // n_classes, 200, 2000))


def _default_C(linear: HingeProblem, held_out: _HeldOut) -> float:
    """Smaller the noisier the labels are, as naive Bayes shows on the held-out rows."""
    _, codes, weights, scores, _ = held_out
    frequencies, error = linear.frequencies, 0.0
    if len(codes):
        log_prior = np.log(np.maximum(frequencies, 1e-15))
        _, P = fit_score_weights(_PRIOR_SCALE * scores, [log_prior], codes, weights)
        brier = np.einsum("ij,ij->i", P, P) - 2 * P[np.arange(len(P)), codes] + 1
        error = float(weights @ brier) / max(1 - float(frequencies @ frequencies), 1e-12)
    # As if five more rows had shown an ordinary task.
    error = float((error + 5 * 0.3) / (weights.sum() + 5))
    # With few rows a class, errors show a lack of rows rather than noise.
    per_class = float(linear.sums.weight) / len(frequencies)
    error = min(error * per_class / (per_class + 5), 1.0)
    C = _CLEAN_C ** (1 - error) * _NOISY_C**error * (len(frequencies) / 2) ** _POWER
    entries_per_weight = linear.sums.n_entries / max(linear.sums.counts.pattern.size, 1)
    return float(C / max(entries_per_weight / _ENTRIES_PER_WEIGHT, 1))


def _blend(
    held_out: _HeldOut, solution: LinearSolution
) -> tuple[Sequence[float], HeldOutPredictions | None]:
    """The factors of the hinge's scores, naive Bayes and the cosines; and what they predict.

    The class frequencies get no factor: wrong labels would make it favour the large classes.
    """
    X, codes, weights, naive_bayes, cosines = held_out
    if not len(weights):
        return (_PRIOR_SCALE, _PRIOR_SCALE * _PRIOR_BLEND, 0.0), None
    scores = solution.intercepts.astype(np.float32) + _PRIOR_BLEND * naive_bayes
    solution.weights.add_scores(X, scores)
    x, P = fit_score_weights(_PRIOR_SCALE * scores, [naive_bayes, cosines], codes, weights)
    scale, blend, cosine = x.tolist()
    factors = _PRIOR_SCALE * scale, _PRIOR_SCALE * _PRIOR_BLEND * scale + blend, cosine
    return factors, HeldOutPredictions.of(P, codes, weights)


def suits_hinge(sources: list[Source], rows: TrainingSet, *, asked: bool = False) -> bool:
    """Whether the counts are complete and of ordinary size. Unless the hinge was `asked` for, or
    the classes are many, the rows must also be sparse and of one length, as tf-idf's are."""
    anything = asked or prefers_sparse_weights(len(rows.classes))
    for source, columns in zip(sources, selected_columns(sources, rows.header), strict=True):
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
    squares = X.row_sums(squared=True)
    logs = np.log(np.where(squares > 0, squares, 1)) / 2
    sums = (weights @ x for x in (squares > 0, logs, logs**2))
    return [largest, weights @ entries, weights.sum() * X.shape[1], *sums]


def _row_totals(shard: WeightedRows) -> QuantileSketch:
    return QuantileSketch(shard.rows.row_sums(), shard.weights).compressed()


def _sparse_rows(shard: WeightedRows, groups: ColumnGroups) -> WeightedRows:
    return shard._replace(rows=groups.merge(as_sparse(shard.rows)))


def _labels(targets: Targets) -> sparse.csr_array:
    return indicator_matrix(targets.classes, len(targets.component_offsets) - 1)
