"""Fits the densities of `FisherFeatures` to a Dask collection."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from .._shards import Batch, Shards, refuse_dask
from ..models import JointDensityClassifier, JointDensityClassifierCV, Mixture
from ._base import BaseFisherEstimator, is_keyword
from ._densities import unfrozen
from ._rows import count_rows, indexable, take_rows


def fitted_models(
    estimator: BaseFisherEstimator, X: Any, y: Any, sample_weight: Any
) -> tuple[list[Any], Shards[Batch]]:
    """The fitted densities, and the shards that are not empty."""
    from .._shards import dask_batches

    model = estimator.model
    if isinstance(model, JointDensityClassifierCV) or not isinstance(
        unfrozen(model), JointDensityClassifier | Mixture
    ):
        refuse_dask(X)
    shards = dask_batches(X, y, sample_weight)
    if not (nonempty := np.flatnonzero(shards.collect(_count)).tolist()):
        raise ValueError("X has 0 samples, while a minimum of 1 is required.")
    shards = shards.select(nonempty)
    labels: Any = None
    if y is not None and not is_keyword(estimator.fit_on, "all"):
        labels = np.unique(np.concatenate(shards.collect(_labels)))
    if isinstance(model, FrozenEstimator):
        estimator._check_frozen(labels, None)
        return [model], shards
    if is_keyword(estimator.fit_on, "all"):
        return [clone(model).fit(shards)], shards
    selected = [labels[indices[0]] for indices in estimator._class_indices(labels, None)]
    return [clone(model).fit(shards.map(_select_class, label)) for label in selected], shards


def first_row(batch: Batch) -> Any:
    return take_rows(indexable(batch.X), np.arange(1))


def _count(batch: Batch) -> int:
    return count_rows(batch.X)


def _labels(batch: Batch) -> Any:
    y, weights = np.ravel(batch.y), 1 if batch.sample_weight is None else batch.sample_weight
    return np.unique(y[np.broadcast_to(np.asarray(weights) > 0, y.shape)])


def _select_class(batch: Batch, label: Any) -> Batch:
    rows, weights = np.flatnonzero(np.ravel(batch.y) == label), batch.sample_weight
    weights = np.asarray(weights)[rows] if np.ndim(weights) else weights
    return Batch(take_rows(indexable(batch.X), rows), None, weights)
