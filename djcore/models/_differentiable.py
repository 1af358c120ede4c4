"""A fitted mixture as a function of its parameters, which is what Fisher scores need."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._families import DiagonalFamily
from .._kernels import Array, Team, passes
from .._linalg import DensePart, Part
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
        with self._team() as team:
            pairs = zip(self.sources_, parts, strict=True)
            model.sources_ = [source._with_parameters(part, team) for source, part in pairs]
        model._logits = logits.copy()
        model._log_weights = logits - np.logaddexp.reduce(logits)
        model.weights_ = np.exp(model._log_weights)
        return model

    def _odds_slopes(self, scores: Array, team: Team) -> Array:
        """The derivatives of the log-odds in the components' scores."""
        raise ValueError('target="log_odds" needs a model with two classes, or a ProfileHMM.')

    def _score_parts(self, X: Any, team: Team, *, odds: bool, whitened: bool) -> list[Part]:
        """Each row's gradient of `score_samples`, or of the log-odds."""
        dataset, sources = self._dataset(X, team), self.sources_
        rows = [source._read(dataset) for source in sources]
        prepared = [s._family.prepare(own, team) for s, own in zip(sources, rows, strict=True)]
        scores = self._joint_of(prepared, dataset.n_rows, team)
        R = self._odds_slopes(scores, team) if odds else passes.softmax(scores, team)
        mass = np.maximum(self.weights_, _LEAST_MASS) if whitened else None
        parts = [
            source._family.slopes(source._point, own, data, R, mass, team)
            for source, own, data in zip(sources, rows, prepared, strict=True)
        ]
        of_weights = R if odds else R - self.weights_
        return [*parts, DensePart.of(of_weights if mass is None else of_weights / np.sqrt(mass))]

    def _summing(self, *, whitened: bool) -> Callable[[Array], Array | None]:
        """A short cut to the sum of an array's scores, for Fisher vectors; or None from it."""
        source, mass = self.sources_[0], np.maximum(self.weights_, _LEAST_MASS)
        family, width = source._family, self.n_features_in_
        if not (
            isinstance(family, DiagonalFamily)
            and source._positions is None
            and family.width == width
        ):
            return lambda rows: None
        pool = family.pooling(source._point, self._log_weights)

        def summed(rows: Array) -> Array | None:
            plain = type(rows) is np.ndarray and rows.dtype in (np.float32, np.float64)
            statistics = pool(rows) if plain and rows.shape[1] == width else None
            if statistics is None:
                return None
            own = family.summed(source._point, statistics, mass if whitened else None)
            of_weights = statistics[2][:, 0] - len(rows) * self.weights_
            return np.concatenate([own, of_weights / np.sqrt(mass) if whitened else of_weights])

        return summed

    def _information_diagonal(self) -> Array:
        mass = np.maximum(self.weights_, _LEAST_MASS)
        parts = [source._family.information(source._point, mass) for source in self.sources_]
        return np.concatenate([*parts, mass * (1 - mass)])
