"""A fitted model with a decision of its own for each label."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._data import LabelFormat, LabelSets, same_labels
from .._kernels import Array, ThreadPool, check_jobs, parallel_map, passes
from .._linalg import indptr_from_lengths
from .model import FittedModel

# The log-odds that stand for a certainty.
_FAR = 1e6


class ProbabilityCurve(NamedTuple):
    """From a score to a probability, whose log-odds rise in straight lines between the knots."""

    knots: Array
    log_odds: Array

    def apply(self, scores: Array) -> Array:
        """Elementwise. No result is 0 or 1."""
        z = _interpolate(scores, self.knots, self.log_odds)
        return 1 / (1 + passes.exp(-z.clip(-700, 36)))

    def inverse(self, probabilities: Array) -> Array:
        """The scores that give these. For 0 and 1 they are finite, but far beyond any row's."""
        p = probabilities.clip(0, 1)
        with np.errstate(divide="ignore"):
            z = (np.log(p) - np.log1p(-p)).clip(-_FAR, _FAR)
        return _interpolate(z, self.log_odds, self.knots)


def _interpolate(x: Array, knots: Array, values: Array) -> Array:
    """As `np.interp`, but the first and last lines go on past the ends."""
    slopes, out = np.diff(values) / np.diff(knots), np.interp(x, knots, values)
    out += slopes[0] * np.minimum(x - knots[0], 0)
    out += slopes[-1] * np.maximum(x - knots[-1], 0)
    return out


@dataclass(frozen=True, eq=False, kw_only=True)
class MultiLabelModel(FittedModel):
    """X -> encoders -> each label's score -> its probability -> its threshold."""

    curve: ProbabilityCurve
    #: Of shape (n_labels,). A row has the labels whose probability is at least this.
    thresholds: Array = field()
    label_format: LabelFormat

    def by_class(self, scores: Array) -> Array:
        return scores

    def _probabilities(self, scores: Array, columns: Array | None = None) -> Array:
        return self.curve.apply(
            scores if columns is None else np.take_along_axis(scores, columns, 1)
        )

    def threshold_scores(self) -> Array:
        """The score at which each label's probability reaches its threshold."""
        return self.curve.inverse(self.thresholds)

    def decision_function(self, X: Any, n_jobs: Any = -1) -> Array:
        """Above zero where `predict` gives the label."""
        zero = self.threshold_scores()
        return self._map_scores(X, n_jobs, lambda scores: scores - zero)

    def predict(self, X: Any, n_jobs: Any = -1) -> Any:
        """Each row's labels, in the form that they had in training."""
        assert self.classes is not None
        indptr, labels, index = self._chosen(X, n_jobs)
        return self.label_format.build(indptr, labels, self.classes, index)

    def is_right(self, X: Any, Y: Any, n_jobs: Any = -1) -> Array:
        """Whether `predict` gives each row just the labels in Y, which may be in any form."""
        assert self.classes is not None
        indptr, labels, _ = self._chosen(X, n_jobs)
        matrix = LabelFormat("csr_array").build(indptr, labels, self.classes)
        return same_labels(LabelSets(self.classes, matrix, self.label_format), Y)

    def _chosen(self, X: Any, n_jobs: Any) -> tuple[Array, Array, Any]:
        """The positions of each row's labels, as CSR's indptr and indices; and a frame's index."""

        def chosen(scores: Array) -> tuple[Array, Array]:
            is_chosen = self._probabilities(scores) >= self.thresholds
            return is_chosen.sum(axis=1), is_chosen.nonzero()[1]

        if (scores := self.few_texts.scores(X, n_jobs)) is not None:
            lengths, labels = chosen(scores)
            return indptr_from_lengths(lengths), labels, None
        with ThreadPool(check_jobs(n_jobs)):
            dataset = self.read(X)
            found = parallel_map(
                lambda rows: chosen(self._scores(dataset.take_rows(rows))), self.row_blocks(dataset)
            )
        lengths, labels = map(np.concatenate, zip(*found, strict=True))
        return indptr_from_lengths(lengths), labels, dataset.index
