"""A fitted mixture as a function of its parameters, which is what Fisher scores need."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._families import DiagonalFamily
from .._kernels import Array, ThreadPool, passes
from .._linalg import LazyDense, LazyMatrix
from ._density import Density

# Keeps the whitened scores of a component with no weight finite.
_LEAST_MASS = 1e-30


class Differentiable(Density):
    @property
    def parameters_(self) -> Array:
        """Each source's free parameters, and then the logits of the components' weights."""
        check_is_fitted(self)
        return np.concatenate([*(source._parameters() for source in self.sources_), self._logits])

    def with_parameters(self, theta: Any) -> Self:
        """A new fitted model, with these `parameters_`."""
        check_is_fitted(self)
        ends = np.cumsum([len(source._parameters()) for source in self.sources_])
        theta, size = np.array(theta, np.float64), ends[-1] + len(self.weights_)
        if theta.shape != (size,) or not np.isfinite(theta).all():
            raise ValueError(f"theta must be {size} finite numbers; got shape {theta.shape}.")
        *parts, logits = np.split(theta, ends)
        model = copy.copy(self)
        with self._thread_pool() as pool:
            pairs = zip(self.sources_, parts, strict=True)
            model.sources_ = [source._with_parameters(part, pool) for source, part in pairs]
        model._logits = logits.copy()
        model._log_weights = logits - np.logaddexp.reduce(logits)
        model.weights_ = np.exp(model._log_weights)
        return model

    def _odds_slopes(self, scores: Array, pool: ThreadPool) -> Array:
        """The derivatives of the log-odds in the components' scores."""
        raise ValueError('target="log_odds" needs a model with two classes, or a ProfileHMM.')

    def _score_parts(
        self, X: Any, pool: ThreadPool, *, odds: bool, whitened: bool
    ) -> list[LazyMatrix]:
        """Each row's gradient of `score_samples`, or of the log-odds."""
        dataset, sources = self._dataset(X, pool), self.sources_
        rows = [source._read(dataset) for source in sources]
        prepared = [s._family.prepare(own, pool) for s, own in zip(sources, rows, strict=True)]
        scores = self._joint_of(prepared, dataset.n_rows, pool)
        R = self._odds_slopes(scores, pool) if odds else passes.softmax(scores, pool)
        weight_sum = np.maximum(self.weights_, _LEAST_MASS) if whitened else None
        parts = [
            source._family.gradients(source._params, own, data, R, weight_sum, pool)
            for source, own, data in zip(sources, rows, prepared, strict=True)
        ]
        of_weights = R if odds else R - self.weights_
        return [
            *parts,
            LazyDense.of(of_weights if weight_sum is None else of_weights / np.sqrt(weight_sum)),
        ]

    def _summing(self, *, whitened: bool) -> Callable[[Array], Array | None]:
        """A short cut to the sum of an array's scores, for Fisher vectors; or None from it."""
        source, weight_sum = self.sources_[0], np.maximum(self.weights_, _LEAST_MASS)
        family, width = source._family, self.n_features_in_
        if not (
            isinstance(family, DiagonalFamily)
            and source._positions is None
            and family.width == width
        ):
            return lambda rows: None
        e_step = family.pooling(source._params, self._log_weights)

        def summed(rows: Array) -> Array | None:
            plain = type(rows) is np.ndarray and rows.dtype in (np.float32, np.float64)
            statistics = e_step(rows) if plain and rows.shape[1] == width else None
            if statistics is None:
                return None
            own = family.summed(source._params, statistics, weight_sum if whitened else None)
            of_weights = statistics[2][:, 0] - len(rows) * self.weights_
            return np.concatenate(
                [own, of_weights / np.sqrt(weight_sum) if whitened else of_weights]
            )

        return summed

    def _information_diagonal(self) -> Array:
        weight_sum = np.maximum(self.weights_, _LEAST_MASS)
        parts = [source._family.information(source._params, weight_sum) for source in self.sources_]
        return np.concatenate([*parts, weight_sum * (1 - weight_sum)])
