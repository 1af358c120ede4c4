"""A fitted mixture as a function of its parameters, which is what Fisher scores need."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._families import DiagonalFamily
from .._inference import FittedSource
from .._kernels import Array, ThreadPool, passes
from .._linalg import LazyDense, LazyMatrix
from .._state import density_attributes
from ._density import Density

# Keeps the whitened scores of a component with no weight finite.
_LEAST_MASS = 1e-30


class Differentiable(Density):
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
        with self._thread_pool() as pool:
            for source, part in zip(sources, parts, strict=True):
                encoder, family, *_ = source._fitted
                family, source_theta = family.with_parameters(part)
                source._fitted = FittedSource.of(encoder, family, source_theta, pool)
        log_weights = logits - np.logaddexp.reduce(logits)
        fitted = replace(
            self._fitted, sources=[source._fitted for source in sources], intercepts=log_weights
        )
        model.__dict__.update(density_attributes(fitted, sources, logits.copy()))
        return model

    def _log_odds_gradient(self, scores: Array, pool: ThreadPool) -> Array:
        """The derivatives of the log-odds in the components' scores."""
        raise ValueError('target="log_odds" needs a model with two classes, or a ProfileHMM.')

    def _score_parts(
        self, X: Any, pool: ThreadPool, *, odds: bool, whitened: bool
    ) -> list[LazyMatrix]:
        """Each row's gradient of `score_samples`, or of the log-odds."""
        dataset, sources = self._model().read(X, pool), self._fitted.sources
        rows = [source.encoder.encode(dataset) for source in sources]
        prepared = [s.family.prepare(own, pool) for s, own in zip(sources, rows, strict=True)]
        scores = self._fitted.component_scores(prepared, dataset.n_rows, pool)
        R = self._log_odds_gradient(scores, pool) if odds else passes.softmax(scores, pool)
        weight_sum = np.maximum(self.weights_, _LEAST_MASS) if whitened else None
        parts = [
            source.family.gradients(source.params, own, data, R, weight_sum, pool)
            for source, own, data in zip(sources, rows, prepared, strict=True)
        ]
        of_weights = R if odds else R - self.weights_
        return [
            *parts,
            LazyDense.of(of_weights if weight_sum is None else of_weights / np.sqrt(weight_sum)),
        ]

    def _summing(self, *, whitened: bool) -> Callable[[Array], Array | None]:
        """A short cut to the sum of an array's scores, for Fisher vectors; or None from it."""
        source, weight_sum = self._fitted.sources[0], np.maximum(self.weights_, _LEAST_MASS)
        family, width = source.family, self.n_features_in_
        if not (
            isinstance(family, DiagonalFamily)
            and source.encoder.columns.selected is None
            and family.width == width
        ):
            return lambda rows: None
        e_step = family.pooling(source.params, self._fitted.intercepts)

        def summed(rows: Array) -> Array | None:
            plain = type(rows) is np.ndarray and rows.dtype in (np.float32, np.float64)
            statistics = e_step(rows) if plain and rows.shape[1] == width else None
            if statistics is None:
                return None
            own = family.summed(source.params, statistics, weight_sum if whitened else None)
            of_weights = statistics[2][:, 0] - len(rows) * self.weights_
            return np.concatenate(
                [own, of_weights / np.sqrt(weight_sum) if whitened else of_weights]
            )

        return summed

    def _information_diagonal(self) -> Array:
        weight_sum = np.maximum(self.weights_, _LEAST_MASS)
        parts = [
            source.family.information(source.params, weight_sum) for source in self._fitted.sources
        ]
        return np.concatenate([*parts, weight_sum * (1 - weight_sum)])
