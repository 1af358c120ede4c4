"""What `FisherFeatures` and `FisherKernelClassifier` share: fitting the densities."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import column_or_1d, get_tags
from sklearn.utils.validation import has_fit_parameter

from .._kernels import Array
from .._linalg import LazyDense
from ..models import SequenceModel, Threaded
from ._densities import unfrozen
from ._information import FeatureMap, feature_map
from ._rows import count_rows, indexable, is_sets, take_rows
from ._vectors import FeatureBlocks


class BaseFisherEstimator(Threaded):
    model: Any
    fit_on: Any
    information: str
    target: str
    _feature_maps: list[FeatureMap]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        model = unfrozen(self.model)
        if hasattr(model, "__sklearn_tags__"):
            tags.input_tags = get_tags(model).input_tags
        return tags

    def _class_indices(self, y: Array | None, weights: Array | None) -> list[Array]:
        """For each class that `fit_on` names, its indices in y."""
        if y is None:
            raise ValueError(
                f"fit_on={self.fit_on!r} requires y to be passed, but the target y is None."
            )
        if is_classifier_model(self.model):
            raise ValueError('A classifier needs every class, so it takes fit_on="all" only.')
        labels = np.unique(y if weights is None else y[weights > 0]).tolist()
        selected = self.fit_on if isinstance(self.fit_on, list | tuple) else [self.fit_on]
        selected = labels if is_keyword(self.fit_on, "each") else selected
        if not selected or any(not np.isscalar(label) or label not in labels for label in selected):
            raise ValueError(
                f'fit_on must be "all", "each", or among the labels in y, {labels[:10]}; '
                f"got {self.fit_on!r}."
            )
        return [np.flatnonzero(y == label) for label in selected]

    def _fit_one(self, X: Any, y: Array | None, weights: Array | None) -> Any:
        model = clone(self.model, safe=False)
        if is_sets(X):
            sizes = [len(rows) for rows in X]
            X = np.concatenate(list(X))
            y, weights = (None if a is None else np.repeat(a, sizes) for a in (y, weights))
        options = {}
        if weights is not None:
            if not has_fit_parameter(model, "sample_weight"):
                raise ValueError(f"{type(model).__name__}.fit takes no sample_weight.")
            options["sample_weight"] = weights
        model.fit(X, *([y] if is_classifier_model(model) else []), **options)
        return model

    def _check_frozen(self, y: Any, weights: Array | None) -> None:
        if is_keyword(self.fit_on, "each"):
            raise ValueError('fit_on="each" fits a copy to each class; this model is frozen.')
        if y is not None and not is_keyword(self.fit_on, "all"):
            self._class_indices(np.ravel(y), weights)

    def _fit_densities(self, X: Any, y: Any, weights: Array | None) -> list[Any]:
        """A fitted copy of `model` for each group of `fit_on`; a frozen one as it is."""
        if isinstance(self.model, FrozenEstimator) or not hasattr(self.model, "fit"):
            self._check_frozen(y, weights)
            return [self.model]
        if type(self.model).__module__.startswith("hmmlearn"):
            raise TypeError("Wrap a fitted hmmlearn model in FrozenEstimator, or use djcore.HMM.")
        if is_keyword(self.fit_on, "all"):
            return [self._fit_one(X, y, weights)]
        if y is not None and len(y := column_or_1d(y)) != count_rows(X):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {count_rows(X)} and {len(y)}."
            )
        if hasattr(self.model, "_training_set"):
            # An error then gives a bad sequence's index in X, not within its class.
            self.model._training_set(X, None)
        return [
            self._fit_one(take_rows(X, i), None, None if weights is None else weights[i])
            for i in self._class_indices(y, weights)
        ]

    def _fit_maps(self, models: list[Any], X: Any, reference: Any) -> list[FeatureMap]:
        return [feature_map(m, self.information, self.target, reference, X) for m in models]


def map_attributes(maps: list[FeatureMap]) -> dict[str, Any]:
    """The fitted attributes that follow from the feature maps."""
    first, names = maps[0].model, ("n_features_in_", "feature_names_in_")
    return {
        "_feature_maps": maps,
        "models_": [m.model for m in maps],
        "information_": maps[0].information,
        **{name: getattr(first, name) for name in names if hasattr(first, name)},
    }


def stack_features(maps: list[FeatureMap], X: Any) -> FeatureBlocks:
    """The features of all the maps, side by side: (n_samples, n_features)."""
    return FeatureBlocks(block for transform in maps for block in transform(X).blocks)


def is_keyword(fit_on: Any, keyword: str) -> bool:
    return isinstance(fit_on, str) and fit_on == keyword


def is_classifier_model(model: Any) -> bool:
    return hasattr(model, "__sklearn_tags__") and is_classifier(model)


def is_sparse_input(X: Any, models: list[Any]) -> bool:
    """Whether the rows are sparse, or become so once their texts are vectorised."""
    sources = getattr(models[0], "sources_", ())
    return sparse.issparse(X) or any(hasattr(source, "vectorizer_") for source in sources)


def classifier_features(
    maps: list[FeatureMap], X: Any, normalize: bool, memory: float
) -> FeatureBlocks:
    """`FisherKernelClassifier`'s features, (n_samples, n_features). `memory` is in MiB."""
    features = stack_features(maps, indexable(X))
    n_bytes = 8 * len(features) * features.shape[1]
    if not isinstance(maps[0].model, SequenceModel) or n_bytes > memory * 2**20:
        return features.normalized() if normalize else features
    # Cache the scores: each use would otherwise run forward-backward again.
    blocks = [FeatureBlocks([lazy]).dense() for lazy in features.blocks]
    cached = FeatureBlocks(map(LazyDense.of, blocks))
    if normalize:
        squared_norms = cached.squared_norms()
        for block in blocks:
            block /= np.sqrt(np.where(squared_norms > 0, squared_norms, 1))[:, None]
    return cached
