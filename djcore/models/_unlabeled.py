"""The fits to labelled rows alone from which the unlabelled rows' classes are guessed."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import clone

from .._data import Dataset, Targets, Weighted
from .._fitting import guessing_alpha
from .._inference import class_scores
from .._kernels import Array, Team
from .._shards import alone
from .._solvers import Monitor
from .._tuning import unlabeled
from ..sources import Text
from ._density import new_sources

if TYPE_CHECKING:
    from ._joint import JointDensityClassifier, Problem

_TOL, _MAX_ITER = 1e-4, 100


def guesses(
    model: JointDensityClassifier,
    problem: Problem,
    dataset: Dataset,
    targets: Targets,
    team: Team,
    *,
    check: bool,
) -> Array | None:
    """`dataset` has just the problem's rows, without those of weight zero."""
    n_components = int(targets.edges[-1])
    # A text is read once, and its weights (idf) come from all the rows.
    texts = {tuple(s.columns_): s._read(dataset) for s in problem.sources if isinstance(s, Text)}

    def supervised(train: Array) -> Array:
        rows = np.flatnonzero(train)
        subset, weights = dataset.take_rows(rows), targets.weights[rows]
        try:
            sources = new_sources(model.sources, lambda: Weighted(subset, weights))
        except ValueError:
            # Among a few rows, every column can look like an identifier.
            sources = [clone(source) for source in problem.sources]
        bindings, prepared = [], []
        for source in sources:
            source._select(subset)
            read = texts.get(tuple(source.columns_))
            if isinstance(source, Text) and read is not None:
                shards = alone(Weighted(read.take(rows=rows), weights), team)
                binding = source._bind_rows(shards, n_components, team)
            else:
                binding = source._bind(alone(Weighted(subset, weights), team), n_components, team)
                read = source._read(dataset)
            bindings.append(binding)
            prepared.append(binding.family.prepare(read, team))
        own = alone(Targets(targets.classes[rows], weights, targets.edges), team)
        posed = problem._replace(sources=sources, bindings=bindings).with_targets(own)
        objective = model._objective(posed, team)
        theta = model._solve(objective, None, lambda: Monitor(_TOL, _MAX_ITER)).theta
        theta = theta.astype(np.float64)
        joint = np.tile(objective.log_weights(theta), (dataset.n_rows, 1))
        for binding, point, data in zip(bindings, objective.points(theta), prepared, strict=True):
            binding.family.log_prob(point, data, team, joint, True)
        return class_scores(joint, targets.edges, team)

    alphas = [guessing_alpha(binding.scale) for binding in problem.bindings]
    with warnings.catch_warnings():
        # The final fit gives any warning that is true of the user's rows.
        warnings.simplefilter("ignore")
        return unlabeled.guess(model._objective(problem, team), alphas, supervised, check=check)
