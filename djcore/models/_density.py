"""What every fitted mixture of sources can do, with classes or without."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data import CooEntries
from .._fitting import FittedDensity, listed_sources, warm_theta
from .._inference import FittedModel, softmax
from .._kernels import Array, parallel_map
from .._settings import check_count, check_rng
from .._state import density_attributes
from ..sources import Categorical, HiddenMarkov, Source, Text
from ..training import Objective
from . import _dask
from ._streaming import StreamingEstimator


class DensityEstimator(StreamingEstimator):
    sources: Any
    warm_start: bool
    random_state: Any
    # The first release's pickles lack these.
    max_features: int | None = None
    max_weights: int | None = None
    sources_: list[Source]
    weights_: Array
    #: The weights' part of `parameters_`, which need not be normalised.
    _logits: Array

    def __sklearn_tags__(self) -> Any:
        return with_source_tags(super().__sklearn_tags__(), self.sources)

    def _warm_theta(self, objective: Objective) -> Array | None:
        last = self.__dict__.get("_fitted") if self.warm_start else None
        return None if last is None else warm_theta(objective, last)

    def _attributes(self, fit: FittedDensity) -> dict[str, Any]:
        return density_attributes(fit.model, fit.sources, fit.model.intercepts, fit.stream)

    @_dask.blockwise(_dask.numbers)
    def score_samples(self, X: Any) -> Array:
        """log p(row) of what is observed, constants included.

        A multinomial's is given the row's total, and a binned column's is that of the bin.
        """
        return self._model().score_samples(X, self.n_jobs)

    @_dask.blockwise(_dask.by_component)
    def component_proba(self, X: Any) -> Array:
        """p(component | row), of shape (rows, components)."""
        return self._model().component_proba(X, self.n_jobs)

    @_dask.blockwise(_dask.filled)
    def impute(self, X: Any) -> Any:
        """A copy of X with its missing values filled in, given the rest of each row.

        A number gets its conditional mean (for `Bernoulli`, the probability of being on),
        rounded in a column of whole numbers or flags. A category gets the likeliest value.
        A data frame stays a frame, and a sparse matrix becomes CSR.
        """
        model = self._model()

        def expected(rows: slice) -> list[CooEntries]:
            prepared = model.prepare(block := dataset.take_rows(rows))
            R = softmax(model.component_scores(prepared, block.n_rows))
            pairs = zip(self.sources_, prepared, strict=True)
            cells = [c for source, data in pairs for c in source._impute(block, data, R)]
            return [CooEntries(at + rows.start, columns, values) for at, columns, values in cells]

        with self._thread_pool():
            dataset = model.read(X)
            blocks = parallel_map(expected, model.row_blocks(dataset))
            cells = [
                CooEntries(*map(np.concatenate, zip(*parts, strict=True)))
                for parts in zip(*blocks, strict=True)
            ]
            return dataset.filled(cells, model.input_format.dtypes)

    def _sample(self, n: int, random_state: Any) -> tuple[Any, Array]:
        check_is_fitted(self)
        rng = check_rng(self.random_state if random_state is None else random_state)
        sources = [source for source in self.sources_ if not source._shares_columns]
        if not sources:
            raise ValueError("A vector cannot be turned back into a text. To sample, add a Text.")
        components = rng.choice(len(self.weights_), check_count("n", n), p=self.weights_)

        def draw(component: int, count: int) -> list[tuple[Array, Array]]:
            return [(s.columns_, s._draw(component, count, rng)) for s in sources]

        with self._thread_pool():
            return self._fitted.input_format.build(components, draw), components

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
        return top_features(self._fitted, n, feature_names, [s._top for s in self.sources_])


def with_source_tags(tags: Any, given: Any) -> Any:
    """scikit-learn's tags, with the input that these sources take."""
    tags.input_tags.allow_nan = True
    try:
        sources = listed_sources(given)
    except ValueError:
        return tags
    if any(isinstance(source, Text | HiddenMarkov) or source._shares_columns for source in sources):
        tags.input_tags.string, tags.input_tags.sparse = True, False
    tags.input_tags.positive_only = not all(source._signed for source in sources)
    tags.input_tags.categorical = all(
        isinstance(source, Categorical) and source.bins is None for source in sources
    )
    return tags


def top_features(
    model: FittedModel,
    n: int,
    feature_names: Sequence[str] | None,
    rankers: Sequence[Callable[[int], tuple[Array, Array]]],
) -> Array:
    """The names (n_components, n) that rank highest. Each source's ranker gives its n best columns
    and their values."""
    n, n_features = check_count("n", n), model.input_format.n_features
    if feature_names is not None and len(feature_names) != n_features:
        raise ValueError(f"Got {len(feature_names)} feature_names for {n_features} features.")
    given = model.input_format.names if feature_names is None else np.asarray(feature_names)
    tops = [rank(n) for rank in rankers]
    pairs = zip(model.sources, tops, strict=True)
    names = np.hstack([source.encoder.feature_names(given)[top[0]] for source, top in pairs])
    values = np.hstack([top[1] for top in tops])
    n = min(n, int((values > -np.inf).sum(axis=1).max()))
    return np.take_along_axis(names, np.argsort(-values, axis=1, kind="stable")[:, :n], 1)


def warn_of_unused(components: Array) -> None:
    if len(components):
        warnings.warn(
            f"Components {components.tolist()} are the likeliest for no training row. "
            "Fewer components would do as well.",
            stacklevel=3,
        )
