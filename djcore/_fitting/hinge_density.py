"""Multinomial densities whose decisions are trained on the squared hinge.

docs/guide/many-classes.md has the method.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data import ColumnInfo, InputFormat, Targets, TrainingSet, WeightedRows
from .._families import Regularizer, SparseMultinomialFamily, equal_normalizers
from .._inference import Calibration, Encoder, FittedModel, FittedSource, log_softmax
from .._kernels import Array
from .._linalg import ColumnGroups, QuantileSketch, SparseWeights, as_sparse
from .._solvers import Monitor
from ..sources import Source, typical_lengths
from ..training import LinearSolution
from .calibration import fit_score_weights
from .hinge import DEFAULT_C, HingeProblem, indicator_matrix
from .problem import FittedDensity, selected_columns

# The held-out rows have about this many scores, within these numbers of rows.
_HELD_OUT_SCORES, _MIN_HELD_OUT, _MAX_HELD_OUT = 1 << 21, 200, 4000
# What few held-out rows leave nearly as it is: the factor from scores to log-odds, and the weight
# of the cosine with a class's centroid beside the hinge's score.
_PRIOR_SCALE, _PRIOR_BLEND = 6.0, 0.3
# A row of unit length has entries of about this size. Held-out words are likeliest if the weights
# of the calibrated log-odds are scaled by it.
_DENSITY_SCALE = 0.3
# The exponential of twice a weight must stay within single precision.
_MAX_WEIGHT = 30.0
# A word that no row has gets this many typical entries.
_PSEUDO_COUNT = 0.1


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
    def of(cls, sources: list[Source], rows: TrainingSet) -> HingeDensityProblem | None:
        """None if a value is missing."""
        rows, n_classes = rows.joined(), len(rows.classes)
        pairs = zip(sources, selected_columns(sources, rows.header), strict=True)
        encoders, encoded = zip(*(s._encode(c, rows.rows()) for s, c in pairs), strict=True)
        totals = [shards.total(_row_totals) for shards in encoded]
        if any(n_incomplete for _, n_incomplete in totals):
            return None
        linear = HingeProblem.of(
            [shards.map(_sparse_rows) for shards in encoded],
            rows.targets(np.arange(n_classes + 1)).map(_labels),
            int(np.clip(_HELD_OUT_SCORES // n_classes, _MIN_HELD_OUT, _MAX_HELD_OUT)),
        )
        lengths = [typical_lengths(sketch) for sketch, _ in totals]
        return cls(rows.header, rows.classes, sources, list(encoders), lengths, linear)

    @property
    def row_entries(self) -> list[float]:
        """Each source's number of non-zeros in a mean row."""
        return [n / self.linear.sums.weight for n in self.linear.n_entries]

    def fit(self, C: float | None, monitor: Monitor, name: str = "") -> FittedDensity:
        """`name` is the estimator's."""
        linear, C = self.linear, DEFAULT_C if C is None else C
        (weights, intercepts), without_held_out = linear.solve(C, monitor)
        log_prior = np.log(np.maximum(linear.frequencies, 1e-15))
        (scale, blend, shift), accuracy = self._calibrate(without_held_out, log_prior)
        del without_held_out
        weights.values *= scale
        weights.values += blend * linear.centroids().values
        parts = linear.by_source(weights)
        largest = max(float(np.abs(part.values).max(initial=1e-30)) for part in parts)
        softening = min(1, _DENSITY_SCALE * min(linear.row_norms), _MAX_WEIGHT / largest)
        logits, fitted, sources = softening * (scale * intercepts + shift * log_prior), [], []
        for k, part in enumerate(parts):
            part.values *= softening
            source, alpha, offsets = self._density(k, part)
            logits += offsets
            fitted.append(source)
            sources.append(self.sources[k]._fitted_copy(source, Regularizer(0, alpha, C, 0.0)))
        # The fitted factor of the log prior may be negative, and a class of no weight must lose.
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
        return FittedDensity(model, sources, 0.0, "squared_hinge", False, accuracy)

    def _calibrate(
        self, solution: LinearSolution, log_prior: Array
    ) -> tuple[Sequence[float], float | None]:
        """The factors of the scores, the cosines and the log prior; and the held-out accuracy."""
        X, labels, weights = self.linear.distinct_held_out()
        if not len(weights):
            return (_PRIOR_SCALE, _PRIOR_SCALE * _PRIOR_BLEND, 0.0), None
        scores = np.tile(solution.intercepts.astype(np.float32), (len(weights), 1))
        solution.weights.add_scores(X, scores)
        cosines = np.zeros_like(scores)
        self.linear.centroids(without_held_out=True).add_scores(X, cosines)
        scores += _PRIOR_BLEND * cosines
        scores *= _PRIOR_SCALE
        codes, prior = labels.T.tocsr().indices, (log_prior - log_prior.max()).clip(-20)
        x, P = fit_score_weights(scores, [cosines, prior], codes, weights)
        scale = _PRIOR_SCALE * float(x[0])
        accuracy = float(np.average(P.argmax(axis=1) == codes, weights=weights))
        return (scale, scale * _PRIOR_BLEND + float(x[1]), float(x[2])), accuracy

    def _density(self, k: int, weights: SparseWeights) -> tuple[FittedSource, float, Array]:
        """Source k with these weights, its pseudo-count, and what the classes' logits must gain.

        A row's score loses its total times the class's log-normaliser. Those are nearly equal,
        and the logits make up for the rest at the mean total.
        """
        counts = self.linear.source_sums(k)
        by_word, by_class = (counts.sum(axis=axis, dtype=np.float64) for axis in (0, 1))
        unit = by_word.sum() / self.linear.n_entries[k] if by_word.any() else 1.0
        alpha = _PSEUDO_COUNT * unit * max(np.mean(by_word > 0), 1e-3)
        pooled = equal_normalizers(weights, by_word + alpha, by_class + alpha)
        groups = ColumnGroups.singletons(len(pooled))
        family = SparseMultinomialFamily(groups, pooled, weights.pattern, np.dtype(np.float32))
        family.lengths = self.lengths[k]
        source = FittedSource.of(self.encoders[k], family, weights.values)
        return source, alpha, by_word.sum() / self.linear.sums.weight * source.params.log_norm


def _row_totals(shard: WeightedRows) -> tuple[QuantileSketch, int]:
    totals = shard.rows.row_sums()
    return QuantileSketch(np.nan_to_num(totals), shard.weights).compressed(), np.isnan(totals).sum()


def _sparse_rows(shard: WeightedRows) -> WeightedRows:
    return shard._replace(rows=as_sparse(shard.rows))


def _labels(targets: Targets) -> sparse.csr_array:
    return indicator_matrix(targets.classes, len(targets.component_offsets) - 1)
