"""What every fitted mixture of sources can do, with classes or without."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from .. import sources as _sources
from .._choices import SOURCES
from .._data import ColumnInfo, Dataset, InputFormat, TrainingSet, WeightedRows
from .._inference import log_normalized
from .._kernels import Array, ThreadPool, passes
from .._settings import check_count, check_rng
from .._solvers import Solution
from ..sources import BoundSource, Categorical, Source, Text, infer_sources
from ..training import Objective
from . import _lazy
from ._base import Estimator

_NAMED = {name: getattr(_sources, name.title()) for name in SOURCES}


def _listed(sources: Any) -> list[Source]:
    given = list(sources) if isinstance(sources, list | tuple) and sources else [sources]
    listed = [_NAMED[s]() if isinstance(s, str) and s in _NAMED else s for s in given]
    if not all(isinstance(source, Source) for source in listed):
        raise ValueError(
            f"sources must be one of {', '.join(map(repr, _NAMED))}, 'infer', a source from "
            f"djcore.sources, or a list of sources; got {sources!r}."
        )
    return listed


def new_sources(sources: Any, typical: Callable[[], WeightedRows]) -> list[Source]:
    if isinstance(sources, str) and sources == "infer":
        return infer_sources(*typical())
    return [clone(source) for source in _listed(sources)]


class Density(Estimator):
    sources: Any
    warm_start: bool
    random_state: Any
    sources_: list[Source]
    weights_: Array
    _log_weights: Array
    #: The weights' part of `parameters_`, which need not be normalised.
    _logits: Array
    _layout: InputFormat

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        try:
            sources = _listed(self.sources)
        except ValueError:
            return tags
        if any(isinstance(source, Text) for source in sources):
            tags.input_tags.string, tags.input_tags.sparse = True, False
        tags.input_tags.positive_only = not all(source._signed for source in sources)
        tags.input_tags.categorical = all(
            isinstance(source, Categorical) and source.bins is None for source in sources
        )
        return tags

    def _bind(
        self, examples: TrainingSet, n_components: int, pool: ThreadPool
    ) -> tuple[list[Source], list[BoundSource]]:
        sources, header = new_sources(self.sources, examples.typical), examples.header
        for source in sources:
            source._select(header)
        if len(sources) > 1 or sources[0]._positions is not None:
            uses = np.bincount(np.concatenate([source.columns_ for source in sources]))
            if uses.max() > 1:
                raise ValueError(
                    f"The sources model {header.label(int(uses.argmax()))} more than once; "
                    "give each its own columns."
                )
        rows = examples.rows()
        return sources, [source._bind(rows, n_components, pool) for source in sources]

    def _warm_theta(self, objective: Objective) -> Array | None:
        """The last fit's parameters in the new objective's terms, if they fit there."""
        if not self.warm_start or len(getattr(self, "sources_", ())) != len(objective.terms):
            return None
        if len(self.weights_) != objective.n_components:
            return None
        parts = [
            term.family.adopt(old._family, old._params)
            for term, old in zip(objective.terms, self.sources_, strict=True)
        ]
        return None if any(p is None for p in parts) else objective.join(parts, self._log_weights)

    @staticmethod
    def _fitted(
        header: ColumnInfo, sources: list[Source], objective: Objective, solution: Solution
    ) -> dict[str, Any]:
        parts = objective.split(solution.theta)
        for source, term, part in zip(sources, objective.terms, parts, strict=False):
            source._keep(term.family, part.astype(np.float64), term.reg, objective.pool)
        if len(solution.idle):
            warnings.warn(
                f"Components {solution.idle.tolist()} are the likeliest for no training row. "
                "Fewer components would do as well.",
                stacklevel=3,
            )
        log_weights = objective.log_weights(solution.theta)
        return {
            "sources_": sources,
            "weights_": np.exp(log_weights),
            "_log_weights": log_weights,
            "_logits": log_weights,
            "_layout": InputFormat.of(header),
        }

    def _columns_used(self) -> Array:
        return np.concatenate([source.columns_ for source in self.sources_])

    def _n_scores(self) -> int:
        return len(self.weights_)

    def _joint(self, dataset: Dataset, pool: ThreadPool) -> tuple[Array, list[Any]]:
        """log p(component, row) up to a constant for each row, and each source's data."""
        prepared = [source._prepare(dataset, pool) for source in self.sources_]
        return self._joint_of(prepared, dataset.n_rows, pool), prepared

    def _joint_of(self, prepared: list[Any], n_rows: int, pool: ThreadPool) -> Array:
        scores = np.tile(self._log_weights, (n_rows, 1))
        for source, data in zip(self.sources_, prepared, strict=True):
            source._family.log_prob(source._params, data, pool, scores, True)
        return scores

    def _scores(self, X: Any, pool: ThreadPool, *, constants: bool = False) -> Array:
        scores, prepared = self._joint(self._dataset(X, pool), pool)
        if constants:
            for source, data in zip(self.sources_, prepared, strict=True):
                scores += source._family.log_pooled(data, pool)[:, None]
        return scores

    @_lazy.blockwise(_lazy.numbers)
    def score_samples(self, X: Any) -> Array:
        """log p(row) of what is observed, constants included.

        A multinomial's is given the row's total, and a binned column's is that of the bin.
        """
        return self._blockwise(
            X, lambda rows, pool: passes.logsumexp(self._scores(rows, pool, constants=True), pool)
        )

    @_lazy.blockwise(_lazy.by_component)
    def component_proba(self, X: Any) -> Array:
        """p(component | row), of shape (rows, components)."""
        return self._blockwise(
            X, lambda rows, pool: passes.exp(log_normalized(self._scores(rows, pool), pool), pool)
        )

    @_lazy.blockwise(_lazy.filled)
    def impute(self, X: Any) -> Any:
        """A copy of X with its missing values filled in, given the rest of each row.

        A number gets its conditional mean (for `Bernoulli`, the probability of being on),
        rounded in a column of whole numbers or flags. A category gets the likeliest value.
        A data frame stays a frame, and a sparse matrix becomes CSR.
        """
        with self._thread_pool() as pool:
            dataset = self._dataset(X, pool)
            scores, prepared = self._joint(dataset, pool)
            R = passes.exp(log_normalized(scores, pool), pool)
            pairs = zip(self.sources_, prepared, strict=True)
            cells = [c for source, data in pairs for c in source._impute(dataset, data, R, pool)]
            return dataset.filled(cells, self._layout.kinds)

    def _sample(self, n: int, random_state: Any) -> tuple[Any, Array]:
        check_is_fitted(self)
        rng = check_rng(self.random_state if random_state is None else random_state)
        components = rng.choice(len(self.weights_), check_count("n", n), p=self.weights_)

        def draw(component: int, count: int) -> list[tuple[Array, Array]]:
            return [(s.columns_, s._draw(component, count, rng)) for s in self.sources_]

        with self._thread_pool():
            return self._layout.build(components, draw), components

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
            Names, or column numbers where there are none. A `Text` source gives words.
        """
        check_is_fitted(self)
        n = check_count("n", n)
        if feature_names is not None and len(feature_names) != self.n_features_in_:
            raise ValueError(
                f"Got {len(feature_names)} feature_names for {self.n_features_in_} features."
            )
        given = self._given_names(feature_names)
        tops = [source._top(n) for source in self.sources_]
        names = np.hstack(
            [s._names(given)[top[0]] for s, top in zip(self.sources_, tops, strict=True)]
        )
        salience = np.hstack([top[1] for top in tops])
        n = min(n, int((salience[0] > -np.inf).sum()))
        return np.take_along_axis(names, np.argsort(-salience, axis=1, kind="stable")[:, :n], 1)

    def _given_names(self, given: Sequence[str] | None) -> Array | None:
        return getattr(self, "feature_names_in_", None) if given is None else np.asarray(given)

    def _names(self, given: Sequence[str] | None = None) -> Array:
        """The sources' columns in turn, with a text's terms in place of its column."""
        return np.concatenate([source._names(self._given_names(given)) for source in self.sources_])
