"""What every fitted mixture of sources can do, with classes or without."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from .._kernels import passes
from .._kernels.arrays import Array
from .._kernels.threads import Team
from ..sources import Bernoulli, Multinomial, Source
from ..sources._dataset import Dataset
from ..training.objective import Objective
from ._base import Estimator, log_normalized
from ._settings import check_count

_NAMED = {"multinomial": Multinomial, "bernoulli": Bernoulli}


def _listed(sources: Any) -> list[Source]:
    given = list(sources) if isinstance(sources, list | tuple) and sources else [sources]
    listed = [_NAMED[s]() if isinstance(s, str) and s in _NAMED else s for s in given]
    if not all(isinstance(source, Source) for source in listed):
        raise ValueError(
            f"sources must be one of {', '.join(map(repr, _NAMED))}, a source from "
            f"djcore.sources, or a list of sources; got {sources!r}."
        )
    return listed


class Density(Estimator):
    sources: Any
    warm_start: bool
    sources_: list[Source]
    weights_: Array
    _log_weights: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        try:
            sources = _listed(self.sources)
        except ValueError:
            return tags
        tags.input_tags.positive_only = not all(source._signed for source in sources)
        return tags

    def _new_sources(self, dataset: Dataset) -> list[Source]:
        sources = [clone(source) for source in _listed(self.sources)]
        for source in sources:
            source._select(dataset)
        if len(sources) > 1 or sources[0]._positions is not None:
            uses = np.bincount(np.concatenate([source.columns_ for source in sources]))
            if uses.max() > 1:
                raise ValueError(
                    f"The sources model {dataset.label(int(uses.argmax()))} more than once; "
                    "give each its own columns."
                )
        return sources

    def _warm_theta(self, objective: Objective) -> Array | None:
        """The last fit's parameters in the new objective's terms, if they fit there."""
        if not self.warm_start or len(getattr(self, "sources_", ())) != len(objective.terms):
            return None
        parts = [
            term.family.adopt(old._family, old._theta)
            for term, old in zip(objective.terms, self.sources_, strict=True)
        ]
        return None if any(p is None for p in parts) else objective.join(parts, self._log_weights)

    @staticmethod
    def _fitted(sources: list[Source], objective: Objective, theta: Array) -> dict[str, Any]:
        for source, term, part in zip(
            sources, objective.terms, objective.split(theta), strict=False
        ):
            source._keep(term.family, part.astype(np.float64), term.reg, objective.team)
        log_weights = objective.log_weights(theta)
        return {"sources_": sources, "weights_": np.exp(log_weights), "_log_weights": log_weights}

    def _scores(self, X: Any, team: Team, *, constants: bool = False) -> Array:
        """log p(component, row), up to a constant for each row unless `constants` is set."""
        dataset = self._dataset(X, team)
        scores = np.tile(self._log_weights, (dataset.n_rows, 1))
        for source in self.sources_:
            data = source._family.prepare(source._read(dataset), team)
            source._family.log_prob(source._point, data, team, scores, True)
            if constants:
                scores += source._family.log_base(data, team)[:, None]
        return scores

    def score_samples(self, X: Any) -> Array:
        """log p(row), constants included. A multinomial's is given the row's total."""
        with self._team() as team:
            return passes.logsumexp(self._scores(X, team, constants=True), team)

    def component_proba(self, X: Any) -> Array:
        """p(component | row), of shape (rows, components)."""
        with self._team() as team:
            return passes.exp(log_normalized(self._scores(X, team), team), team)

    def top_features(self, n: int = 10, feature_names: Sequence[str] | None = None) -> Array:
        """The columns that most mark each component, strongest first.

        A column ranks by its share of the divergence of the component from the average
        component, so a word must be both common in it and rare elsewhere.

        Parameters
        ----------
        n : int, default=10
        feature_names : sequence of str, optional
            Such as a vectoriser's ``get_feature_names_out()``. The default is a data frame's
            column names.

        Returns
        -------
        ndarray of shape (components, n)
            Names, or column numbers where there are none.
        """
        check_is_fitted(self)
        n = check_count("n", n)
        names = getattr(self, "feature_names_in_", None) if feature_names is None else feature_names
        if names is not None and len(names) != self.n_features_in_:
            raise ValueError(f"Got {len(names)} feature_names for {self.n_features_in_} features.")
        salience = np.hstack([source._salience() for source in self.sources_])
        columns = np.concatenate([source.columns_ for source in self.sources_])
        best = columns[np.argsort(-salience, axis=1, kind="stable")[:, :n]]
        return best if names is None else np.asarray(names)[best]
