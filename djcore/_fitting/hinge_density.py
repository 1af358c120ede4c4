"""Multinomial densities whose decisions are trained on the squared hinge.

docs/guide/many-classes.md has the method.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data import ColumnInfo, InputFormat, Targets, TrainingSet, WeightedRows
from .._families import Regularizer, SparseMultinomialFamily, equal_normalizers
from .._inference import Calibration, Encoder, FittedModel, FittedSource, log_softmax
from .._kernels import Array
from .._linalg import ColumnGroups, QuantileSketch, SparseMatrix, SparseWeights, as_sparse
from .._settings import is_auto
from .._solvers import Monitor
from ..sources import Source, Text, typical_lengths, warn_of_dominant_column
from ..training import LinearSolution
from .calibration import fit_score_weights
from .held_out import HeldOutPredictions
from .hinge import HingeProblem, indicator_matrix
from .problem import FittedDensity, selected_columns
from .sparsity import prefers_sparse_weights

# The held-out rows have about this many scores, within these numbers of rows.
_HELD_OUT_SCORES, _MIN_HELD_OUT, _MAX_HELD_OUT = 1 << 21, 200, 4000
# What few held-out rows leave nearly as it is: the factor from the hinge's scores to log-odds, and
# the weight of naive Bayes beside them.
_PRIOR_SCALE, _PRIOR_BLEND = 3.5, 0.6
# C falls from the first to the second as naive Bayes goes from no errors to those of chance.
_CLEAN_C, _NOISY_C = 2.0, 0.08
# With more classes, each has fewer of the rows to learn from, so C rises by this power of them.
_POWER = 0.1
# Unless the classes are many, "auto" takes the hinge for counts only up to this share of non-zeros.
_MAX_DENSITY = 0.05
# Beyond these values, a row's squared norm is past single precision.
_MIN_VALUE, _MAX_VALUE = 1e-12, 1e12
# A row of unit length has entries of about this size. Held-out words are likeliest if the weights
# of the calibrated log-odds are scaled by it.
_DENSITY_SCALE = 0.3
# The exponential of twice a weight must stay within single precision.
_MAX_WEIGHT = 30.0
# A word that no row has gets this many typical entries.
_PSEUDO_COUNT = 0.1


class _HeldOut(NamedTuple):
    X: SparseMatrix
    codes: Array
    weights: Array
    #: Scores (n_samples, n_classes), from the other rows.
    naive_bayes: Array
    cosines: Array


class HingeDensityProblem(NamedTuple):
    """Training rows, encoded by multinomial sources. It serves any C."""

    header: ColumnInfo
    classes: Array
    sources: list[Source]
    encoders: list[Encoder]
    #: For each source, typical totals of a row.
    lengths: list[Array]
    linear: HingeProblem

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
        linear = HingeProblem.of(
            [shards.map(_sparse_rows) for shards in encoded],
            rows.targets(np.arange(n_classes + 1)).map(_labels),
            int(np.clip(_HELD_OUT_SCORES // n_classes, _MIN_HELD_OUT, _MAX_HELD_OUT)),
        )
        lengths = [typical_lengths(shards.total(_row_totals)) for shards in encoded]
        return cls(rows.header, rows.classes, sources, list(encoders), lengths, linear)

    @property
    def row_entries(self) -> list[float]:
        """Each source's number of non-zeros in a mean row."""
        return [n / self.linear.sums.weight for n in self.linear.n_entries]

    def fit(self, C: Any, monitor: Monitor, name: str = "") -> FittedDensity:
        """`name` is the estimator's."""
        linear, held_out = self.linear, self._held_out()
        C = self.default_C(held_out) if is_auto(C) else float(C)
        (weights, intercepts), without_held_out = linear.solve(C, monitor)
        (scale, blend, cosine), predictions = _blend(held_out, without_held_out)
        del without_held_out, held_out
        weights.values *= scale
        weights.values += blend * linear.sums.naive_bayes().values
        weights.values += cosine * linear.sums.centroids(linear.row_norm).values
        parts = linear.by_source(weights)
        largest = max(float(np.abs(part.values).max(initial=1e-30)) for part in parts)
        softening = min(1, _DENSITY_SCALE * min(linear.row_norms), _MAX_WEIGHT / largest)
        logits, fitted, sources = softening * scale * intercepts, [], []
        for k, part in enumerate(parts):
            part.values *= softening
            source, alpha, offsets = self._density(k, part)
            logits += offsets
            fitted.append(source)
            sources.append(self.sources[k]._fitted_copy(source, Regularizer(0, alpha, C, 0.0)))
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
        return FittedDensity(model, sources, 0.0, "squared_hinge", False, predictions)

    def _held_out(self) -> _HeldOut:
        X, labels, weights = self.linear.distinct_held_out()
        sums = self.linear.other_sums
        scores = np.zeros((2, len(weights), len(self.classes)), np.float32)
        sums.naive_bayes().add_scores(X, scores[0])
        sums.centroids(self.linear.row_norm).add_scores(X, scores[1])
        return _HeldOut(X, labels.T.tocsr().indices, weights, *scores)

    def default_C(self, held_out: _HeldOut | None = None) -> float:
        """Smaller the noisier the labels are, as naive Bayes shows on the held-out rows."""
        _, codes, weights, scores, _ = held_out or self._held_out()
        frequencies, error = self.linear.frequencies, 0.0
        if len(codes):
            log_prior = np.log(np.maximum(frequencies, 1e-15))
            _, P = fit_score_weights(_PRIOR_SCALE * scores, [log_prior], codes, weights)
            brier = np.einsum("ij,ij->i", P, P) - 2 * P[np.arange(len(P)), codes] + 1
            error = float(weights @ brier) / max(1 - float(frequencies @ frequencies), 1e-12)
        # As if five more rows had shown an ordinary task.
        error = float((error + 5 * 0.3) / (weights.sum() + 5))
        # With few rows a class, errors show a lack of rows rather than noise.
        per_class = self.linear.sums.weight / len(frequencies)
        error = min(error * per_class / (per_class + 5), 1.0)
        return float(_CLEAN_C ** (1 - error) * _NOISY_C**error * (len(frequencies) / 2) ** _POWER)

    def _density(self, k: int, weights: SparseWeights) -> tuple[FittedSource, float, Array]:
        """Source k with these weights, its pseudo-count, and what the classes' logits must gain.

        A row's score loses its total times the class's log-normaliser. Those are nearly equal,
        and the logits make up for the rest at the mean total.
        """
        by_word, by_class = self.linear.source_sums(k).totals()
        warn_of_dominant_column(by_word, self.encoders[k])
        unit = by_word.sum() / self.linear.n_entries[k] if by_word.any() else 1.0
        alpha = _PSEUDO_COUNT * unit * max(np.mean(by_word > 0), 1e-3)
        pooled = equal_normalizers(weights, by_word + alpha, by_class + alpha)
        groups = ColumnGroups.singletons(len(pooled))
        family = SparseMultinomialFamily(groups, pooled, weights.pattern, np.dtype(np.float32))
        family.lengths = self.lengths[k]
        source = FittedSource.of(self.encoders[k], family, weights.values)
        return source, alpha, by_word.sum() / self.linear.sums.weight * source.params.log_norm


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


def suits_hinge(sources: list[Source], rows: TrainingSet, *, any_density: bool = False) -> bool:
    """Whether the counts are complete and of ordinary size; and sparse, or of many classes."""
    for source, columns in zip(sources, selected_columns(sources, rows.header), strict=True):
        if not isinstance(source, Text):
            encoder = source._fit_encoder(columns, rows.rows())
            found = rows.rows().collect(_count_entries, encoder)
            n_entries, n_cells, largest = np.array(found).T
            dense = n_entries.sum() > _MAX_DENSITY * n_cells.sum()
            if dense and not (any_density or prefers_sparse_weights(len(rows.classes))):
                return False
            if not (largest.max() == 0 or _MIN_VALUE <= largest.max() <= _MAX_VALUE):
                return False
    return True


def _count_entries(shard: WeightedRows, encoder: Encoder) -> tuple[Any, ...]:
    """The weighted numbers of non-zeros and of cells; and the largest value, or NaN."""
    X, weights = encoder.encode_shard(shard)
    entries = X.row_nonzeros() if isinstance(X, SparseMatrix) else np.count_nonzero(X.values, 1)
    return weights @ entries, weights.sum() * X.shape[1], X.values.max(initial=0)


def _row_totals(shard: WeightedRows) -> QuantileSketch:
    return QuantileSketch(shard.rows.row_sums(), shard.weights).compressed()


def _sparse_rows(shard: WeightedRows) -> WeightedRows:
    return shard._replace(rows=as_sparse(shard.rows))


def _labels(targets: Targets) -> sparse.csr_array:
    return indicator_matrix(targets.classes, len(targets.component_offsets) - 1)
