"""A fitted model: all that prediction needs, and nothing of how it was trained."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._data import Dataset, InputFormat
from .._kernels import Array, ThreadPool, check_jobs, parallel_map, passes, slices
from .._limits import check_memory
from .._settings import check_count
from .calibration import NO_CALIBRATION, Calibration
from .decision import LIKELIEST, DecisionRule
from .encoders import Encoder
from .few_texts import FewTexts
from .scores import class_scores, log_softmax, softmax, top_indices

# Prediction holds about this many scores on each thread at a time.
_SCORES_PER_BLOCK = 1 << 20


class FittedSource(NamedTuple):
    encoder: Encoder
    #: A `Scorer`, and any other protocols that it supports.
    family: Any
    theta: Array
    params: Any

    @classmethod
    def of(cls, encoder: Encoder, family: Any, theta: Array) -> FittedSource:
        family, theta = family.stored_form(theta)
        return cls(encoder, family, theta, family.unpack(theta))

    def prepare(self, dataset: Dataset) -> Any:
        return self.family.prepare(self.encoder.encode(dataset))


@dataclass(frozen=True, eq=False)
class FittedModel:
    """X -> encoders -> each component's score -> each class's -> calibration -> softmax -> rule.

    A method that takes X gives a row for each of its rows, and works on `n_jobs` threads.
    """

    #: The estimator that errors name.
    name: str
    input_format: InputFormat
    sources: list[FittedSource]
    #: Of shape (n_components,). For a density, the logs of the components' weights.
    intercepts: Array
    #: None for a mixture without labels.
    classes: Array | None = None
    #: Class k owns the components from `component_offsets[k]` to the next class's first. None is
    #: a linear model, with a score for each class, or one log-odds for two.
    component_offsets: Array | None = None
    calibration: Calibration = NO_CALIBRATION
    #: Only a `MultiLabelModel` has them.
    thresholds: Array | None = None
    rule: DecisionRule = LIKELIEST

    def columns_used(self) -> Array:
        return np.concatenate([source.encoder.columns.positions for source in self.sources])

    def read(self, X: Any) -> Dataset:
        return self.input_format.read(X, self.name, self.columns_used)

    def prepare(self, dataset: Dataset) -> list[Any]:
        """Each source's rows, as its family takes them."""
        return [source.prepare(dataset) for source in self.sources]

    def component_scores(self, prepared: list[Any], n_samples: int) -> Array:
        """log p(component, row) up to a constant for each row: (n_samples, n_components)."""
        scores = np.tile(self.intercepts, (n_samples, 1))
        for source, data in zip(self.sources, prepared, strict=True):
            source.family.log_prob(source.params, data, scores, True)
        return scores

    def by_class(self, scores: Array) -> Array:
        """From component scores to class scores, before calibration: (n_samples, n_classes)."""
        if self.component_offsets is not None:
            return class_scores(scores, self.component_offsets)
        is_odds = self.classes is not None and scores.shape[1] < len(self.classes)
        return np.hstack([np.zeros_like(scores), scores]) if is_odds else scores

    def _scores(self, rows: Dataset) -> Array:
        """The classes' calibrated scores; without classes, the components'."""
        scores = self.component_scores(self.prepare(rows), rows.n_rows)
        return scores if self.classes is None else self.calibration.apply(self.by_class(scores))

    def _probabilities(self, scores: Array, columns: Array | None = None) -> Array:
        """From calibrated scores: all of them, or those in each row's `columns`."""
        return softmax(scores, columns)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "few_texts"}

    @cached_property
    def few_texts(self) -> FewTexts:
        return FewTexts(self)

    def _map_scores(self, X: Any, n_jobs: Any, function: Callable[[Array], Array]) -> Array:
        """As `map_rows`, for a function of the calibrated scores."""
        if (scores := self.few_texts.scores(X, n_jobs)) is not None:
            return function(scores)
        return self.map_rows(X, n_jobs, lambda rows: function(self._scores(rows)))

    def _log_joint(self, rows: Dataset) -> Array:
        prepared = self.prepare(rows)
        scores = self.component_scores(prepared, rows.n_rows)
        for source, data in zip(self.sources, prepared, strict=True):
            scores += source.family.log_pooled(data)[:, None]
        return scores

    def map_rows(self, X: Any, n_jobs: Any, function: Callable[[Dataset], Array]) -> Array:
        """Stack `function` of a few rows at a time, so that only its result is held for all."""
        with ThreadPool(check_jobs(n_jobs)):
            dataset = self.read(X)
            n, blocks = dataset.n_rows, self.row_blocks(dataset)
            if len(blocks) == 1:
                return function(dataset)
            first = function(dataset.take_rows(slice(0, 1)))
            check_memory(
                n * first.nbytes,
                f"The {first.size:,} numbers for each of {n:,} rows",
                "Use predict or predict_top, or pass fewer rows at a time",
            )
            out = np.empty((n, *first.shape[1:]), first.dtype)

            def fill(rows: slice) -> None:
                out[rows] = function(dataset.take_rows(rows))

            parallel_map(fill, blocks)
            return out

    def row_blocks(self, dataset: Dataset) -> list[slice]:
        """Ranges of rows whose scores take little memory."""
        n, stored, width = dataset.n_rows, dataset.stored, len(self.intercepts)
        entries = dataset.n_columns if stored is None else stored.values.size // n
        step = max(_SCORES_PER_BLOCK // max(entries // 4, 16), 1 << 12)
        step = min(step, max(_SCORES_PER_BLOCK // width, 16))
        return [slice(0, n)] if n < 4 * step else slices([*range(0, n, step), n])

    def predict_index(self, X: Any, n_jobs: Any = -1) -> Array:
        """The position of the class that `rule` takes, or -1; without classes, of a component."""
        if self.rule != LIKELIEST:
            return self._map_scores(X, n_jobs, lambda s: self.rule.decide(self._probabilities(s)))
        return self._map_scores(X, n_jobs, lambda scores: scores.argmax(1))

    def predict(self, X: Any, n_jobs: Any = -1) -> Array:
        best = self.predict_index(X, n_jobs)
        return best if self.classes is None else self.rule.labels(self.classes, best)

    def predict_log_proba(self, X: Any, n_jobs: Any = -1) -> Array:
        return self._map_scores(X, n_jobs, log_softmax)

    def predict_proba(self, X: Any, n_jobs: Any = -1) -> Array:
        return self._map_scores(X, n_jobs, self._probabilities)

    def predict_top(self, X: Any, k: int = 5, n_jobs: Any = -1) -> tuple[Array, Array]:
        """The k likeliest classes, or components, and their probabilities: each (n_samples, k)."""
        k = check_count("k", k)

        def top(scores: Array) -> tuple[Array, Array]:
            best = top_indices(scores, k)
            return best, self._probabilities(scores, best)

        if (scores := self.few_texts.scores(X, n_jobs)) is not None:
            best, proba = top(scores)
        else:
            found = self.map_rows(X, n_jobs, lambda rows: np.stack(top(self._scores(rows)), axis=1))
            best, proba = found[:, 0].astype(np.intp), found[:, 1].copy()
        return best if self.classes is None else self.classes[best], proba

    def decision_function(self, X: Any, n_jobs: Any = -1) -> Array:
        """For two classes, the log-odds. Else a linear model's scores, or log p(class | row)."""

        def decide(scores: Array) -> Array:
            if scores.shape[1] == 2:
                return scores[:, 1] - scores[:, 0]
            return scores if self.component_offsets is None else log_softmax(scores)

        return self._map_scores(X, n_jobs, decide)

    def component_proba(self, X: Any, n_jobs: Any = -1) -> Array:
        scores = replace(self, classes=None)._scores
        return self.map_rows(X, n_jobs, lambda rows: softmax(scores(rows)))

    def predict_joint_log_proba(self, X: Any, n_jobs: Any = -1) -> Array:
        """log p(class, row), for families that support a density."""
        return self.map_rows(X, n_jobs, lambda rows: self.by_class(self._log_joint(rows)))

    def score_samples(self, X: Any, n_jobs: Any = -1) -> Array:
        """log p(row), for families that support a density."""
        return self.map_rows(X, n_jobs, lambda rows: passes.logsumexp(self._log_joint(rows)))
