"""A fitted mixture as a function of its parameters, which is what Fisher scores need."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._families import DiagonalFamily, MultinomialFamily
from .._inference import FittedSource
from .._kernels import Array, passes
from .._linalg import LazyDense, LazyMatrix, Matrix
from .._state import density_attributes
from ..sequences import _Sequences
from ._density import DensityEstimator

# Keeps the whitened scores of a component with no weight finite.
_MIN_WEIGHT = 1e-30


class Differentiable(DensityEstimator):
    @property
    def parameters_(self) -> Array:
        """Each source's free parameters, and then the logits of the components' weights."""
        return np.concatenate([*self._source_parameters(), self._logits])

    def _source_parameters(self) -> list[Array]:
        return [
            family.parameters(theta, params) for _, family, theta, params in self._model().sources
        ]

    def with_parameters(self, theta: Any) -> Self:
        """A new fitted model, with these `parameters_`."""
        ends = np.cumsum([len(part) for part in self._source_parameters()])
        theta, size = np.array(theta, np.float64), ends[-1] + len(self.weights_)
        if theta.shape != (size,) or not np.isfinite(theta).all():
            raise ValueError(f"theta must be {size} finite numbers; got shape {theta.shape}.")
        *parts, logits = np.split(theta, ends)
        model, sources = copy.copy(self), [copy.copy(source) for source in self.sources_]
        with self._thread_pool():
            for source, part in zip(sources, parts, strict=True):
                encoder, family, *_ = source._fitted
                family, source_theta = family.with_parameters(part)
                source._fitted = FittedSource.of(encoder, family, source_theta)
        log_weights = logits - np.logaddexp.reduce(logits)
        fitted = replace(
            self._fitted, sources=[source._fitted for source in sources], intercepts=log_weights
        )
        model.__dict__.update(density_attributes(fitted, sources, logits.copy()))
        return model

    def _log_odds_gradient(self, scores: Array) -> Array:
        """The derivatives of the log-odds in the components' scores."""
        raise ValueError('target="log_odds" needs a model with two classes, or a ProfileHMM.')

    def _score_parts(self, X: Any, *, odds: bool, whitened: bool) -> list[LazyMatrix]:
        """Each row's gradient of `score_samples`, or of the log-odds."""
        dataset, sources = self._model().read(X), self._fitted.sources
        rows = [source.encoder.encode(dataset) for source in sources]
        prepared = [s.family.prepare(of_source) for s, of_source in zip(sources, rows, strict=True)]
        scores = self._fitted.component_scores(prepared, dataset.n_rows)
        R = self._log_odds_gradient(scores) if odds else passes.softmax(scores)
        component_weights = np.maximum(self.weights_, _MIN_WEIGHT) if whitened else None
        # An empty row has probability 1 whatever the parameters. Its scores are set to exactly 0,
        # since normalising would blow their rounding up to unit length.
        seen = [~_is_empty(s.family, X)[:, None] for s, X in zip(sources, rows, strict=True)]
        parts = [
            source.family.gradients(source.params, of_source, data, R * mask, component_weights)
            for source, of_source, data, mask in zip(sources, rows, prepared, seen, strict=True)
        ]
        of_weights = R if odds else (R - self.weights_) * np.any(seen, axis=0)
        return [
            *parts,
            LazyDense.of(
                of_weights if component_weights is None else of_weights / np.sqrt(component_weights)
            ),
        ]

    def _summing(self, *, whitened: bool) -> Callable[[Array], Array | None]:
        """A short cut to the sum of an array's scores, for Fisher vectors; or None from it."""
        source, component_weights = self._fitted.sources[0], np.maximum(self.weights_, _MIN_WEIGHT)
        family, width = source.family, self.n_features_in_
        if not (
            isinstance(family, DiagonalFamily)
            and source.encoder.columns.selected is None
            and family.n_features == width
        ):
            return lambda rows: None
        e_step = family.e_step_function(source.params, self._fitted.intercepts)

        def sum_of_scores(rows: Array) -> Array | None:
            plain = type(rows) is np.ndarray and rows.dtype in (np.float32, np.float64)
            statistics = e_step(rows) if plain and rows.shape[1] == width else None
            if statistics is None:
                return None
            of_source = family.gradient_sum(
                source.params, statistics, component_weights if whitened else None
            )
            of_weights = statistics[2][:, 0] - len(rows) * self.weights_
            return np.concatenate(
                [of_source, of_weights / np.sqrt(component_weights) if whitened else of_weights]
            )

        return sum_of_scores

    def _information_diagonal(self) -> Array:
        component_weights = np.maximum(self.weights_, _MIN_WEIGHT)
        parts = [
            source.family.information(source.params, component_weights)
            for source in self._fitted.sources
        ]
        return np.concatenate([*parts, component_weights * (1 - component_weights)])


def _is_empty(family: Any, rows: Matrix | _Sequences | Array) -> Array:
    """Whether nothing is observed in each of a source's encoded rows."""
    if isinstance(rows, _Sequences):
        return rows.n_known(family.pooled.emissions.shape[1]) == 0
    if isinstance(rows, np.ndarray):
        return rows.max(axis=1) < 0
    if isinstance(family, MultinomialFamily):
        return rows.row_sums_of(lambda values: 1.0 * (values > 0)) == 0
    return rows.row_sums_of(lambda values: 1.0 * np.isnan(values)) == rows.shape[1]
