"""Brings unlabelled rows into a problem, with soft labels, or leaves them out."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data import Dataset, Labels, Targets, TrainingSet, WeightedRows
from .._fitting import (
    AnyProblem,
    CalibratedProblem,
    DensityProblem,
    JointSettings,
    new_sources,
    self_training_alpha,
)
from .._inference import DocumentEncoder
from .._kernels import Array
from .._settings import is_auto
from .._shards import single_shard
from .._solvers import Monitor
from ..sources import Source, Text, select_columns
from .self_training import Alternative, estimate_labels

_TOL, _MAX_ITER = 1e-4, 100


def with_soft_labels(settings: JointSettings, problem: AnyProblem, rows: TrainingSet) -> AnyProblem:
    """The problem with estimates of the unlabelled rows' classes, or without those rows if that
    would not help. With a given generative weight, the estimates serve the start alone."""
    if isinstance(problem, CalibratedProblem):
        return problem
    whole, targets = rows.shards.single_item, problem.targets.single_item
    if (
        not problem.class_counts.counts[-1]
        or settings.generative_weight == 0
        or whole is None
        or targets is None
    ):
        return problem
    dataset, check = whole.dataset, is_auto(settings.generative_weight)
    supervised = _supervised_scores(settings, problem, dataset, targets)
    hinge = _hinge_scores(settings, problem.sources, rows)
    alphas = [self_training_alpha(bound.scale) for bound in problem.bound]
    with warnings.catch_warnings():
        # The final fit gives any warning that is true of the user's rows.
        warnings.simplefilter("ignore")
        soft_labels = estimate_labels(
            settings.objective(problem), alphas, supervised, hinge, check=check
        )
    if soft_labels is None:
        return settings.any_problem(rows.labelled())
    targets = replace(
        targets,
        soft_labels=soft_labels if check else None,
        initial_labels=soft_labels.argmax(axis=1),
    )
    return problem.with_targets(single_shard(targets))


def _hinge_scores(settings: JointSettings, sources: list[Source], rows: TrainingSet) -> Alternative:
    """Without the unlabelled rows, the fit may take the squared hinge and richer features."""
    whole, settings = rows.shards.single_item, replace(settings, sources=sources)
    assert whole is not None

    def scores(weights: Array, held_out: Array) -> Array | None:
        train = TrainingSet.whole(whole.dataset, Labels(rows.classes, whole.codes, weights))
        problem = settings.takes_hinge(sources, rows.classes) and settings.any_problem(train)
        if not isinstance(problem, CalibratedProblem):
            return None
        model = problem.fit(settings.C, Monitor(_TOL, _MAX_ITER)).model
        prepared = model.prepare(whole.dataset.take_rows(held_out))
        return model.calibration.apply(model.component_scores(prepared, len(held_out)))

    return scores


def _supervised_scores(
    settings: JointSettings, problem: DensityProblem, dataset: Dataset, targets: Targets
) -> Callable[[Array], Array]:
    """A function that fits with given weights, and scores all rows: (n_samples, n_classes)."""
    n_components = int(targets.component_offsets[-1])
    # A text is read once, and its weights (idf) come from all the rows.
    texts = {
        tuple(bound.encoder.columns.positions): (bound.encoder, bound.encoder.encode(dataset))
        for bound in problem.bound
        if isinstance(bound.encoder, DocumentEncoder)
    }

    def scores(weights: Array) -> Array:
        rows = np.flatnonzero(weights)
        subset = WeightedRows(dataset.take_rows(rows), weights[rows])
        try:
            sources = new_sources(settings.sources, lambda: subset)
        except ValueError:
            # Among a few rows, every column can look like an identifier.
            sources = problem.sources
        bound, prepared = [], []
        for source in sources:
            columns = select_columns(source, dataset)
            if isinstance(source, Text) and (known := texts.get(tuple(columns.positions))):
                encoder, X = known
                shards = single_shard(subset._replace(rows=X.take(rows=rows)))
                bound.append(source._bind_rows(encoder, shards, n_components))
            else:
                bound.append(source._bind(columns, single_shard(subset), n_components))
                X = bound[-1].encoder.encode(dataset)
            prepared.append(bound[-1].family.prepare(X))
        labelled = Targets(targets.classes[rows], subset.weights, targets.component_offsets)
        supervised = problem._replace(sources=sources, bound=bound).with_targets(
            single_shard(labelled)
        )
        objective = settings.objective(supervised)
        theta = settings.solve(objective, None, lambda: Monitor(_TOL, _MAX_ITER)).theta
        model = supervised.fitted_model(objective, theta)
        return model.by_class(model.component_scores(prepared, dataset.n_rows))

    return scores
