"""The fits to labelled rows alone from which the unlabelled rows' classes are guessed."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import clone

from .._data import Dataset, Targets, WeightedRows
from .._fitting import guessing_alpha
from .._inference import class_scores
from .._kernels import Array, ThreadPool
from .._shards import single_shard
from .._solvers import Monitor
from .._tuning import unlabeled
from ..sources import Text
from ._density import new_sources

if TYPE_CHECKING:
    from ._joint import JointDensityClassifier, Problem

_TOL, _MAX_ITER = 1e-4, 100


def soft_labels(
    model: JointDensityClassifier,
    problem: Problem,
    dataset: Dataset,
    targets: Targets,
    pool: ThreadPool,
    *,
    check: bool,
) -> Array | None:
    """`dataset` has just the problem's rows, without those of weight zero."""
    n_components = int(targets.component_offsets[-1])
    # A text is read once, and its weights (idf) come from all the rows.
    texts = {tuple(s.columns_): s._read(dataset) for s in problem.sources if isinstance(s, Text)}

    def supervised(train: Array) -> Array:
        rows = np.flatnonzero(train)
        subset, weights = dataset.take_rows(rows), targets.weights[rows]
        try:
            sources = new_sources(model.sources, lambda: WeightedRows(subset, weights))
        except ValueError:
            # Among a few rows, every column can look like an identifier.
            sources = [clone(source) for source in problem.sources]
        bindings, prepared = [], []
        for source in sources:
            source._select(subset)
            read = texts.get(tuple(source.columns_))
            if isinstance(source, Text) and read is not None:
                shards = single_shard(WeightedRows(read.take(rows=rows), weights), pool)
                binding = source._bind_rows(shards, n_components, pool)
            else:
                binding = source._bind(
                    single_shard(WeightedRows(subset, weights), pool), n_components, pool
                )
                read = source._read(dataset)
            bindings.append(binding)
            prepared.append(binding.family.prepare(read, pool))
        own = single_shard(Targets(targets.classes[rows], weights, targets.component_offsets), pool)
        posed = problem._replace(sources=sources, bindings=bindings).with_targets(own)
        objective = model._objective(posed, pool)
        theta = model._solve(objective, None, lambda: Monitor(_TOL, _MAX_ITER)).theta
        theta = theta.astype(np.float64)
        joint = np.tile(objective.log_weights(theta), (dataset.n_rows, 1))
        for binding, params, data in zip(
            bindings, objective.term_params(theta), prepared, strict=True
        ):
            binding.family.log_prob(params, data, pool, joint, True)
        return class_scores(joint, targets.component_offsets, pool)

    alphas = [guessing_alpha(binding.scale) for binding in problem.bindings]
    with warnings.catch_warnings():
        # The final fit gives any warning that is true of the user's rows.
        warnings.simplefilter("ignore")
        return unlabeled.guess(model._objective(problem, pool), alphas, supervised, check=check)
