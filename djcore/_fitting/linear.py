"""Fits logistic regression."""

import copy
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data import TrainingSet, WeightedRows
from .._families import CenteredLinear, Regularizer
from .._inference import LinearCoefficients, linear_encoder
from .._kernels import Array
from .._losses import SoftmaxLoss
from .._solvers import DualCD, Monitor, Problem, better_start, is_quicker_cold, minimize
from .._state import LinearState, RowsSeen
from ..sources import bind_linear
from ..training import Objective, Term, log_proportions
from .seen import rows_seen

# Coefficients stay merged where they would otherwise be this many, and mostly repeats.
_MAX_EXPANDED = 1 << 24
# A fit to a smaller share of the rows is no better a start than the solver's own, from a sample.
_MIN_WARM_SHARE = 0.25


class LastFit(NamedTuple):
    coefficients: LinearCoefficients
    n_rows: float
    #: Whether to start from it even if a cold start would be quicker.
    must_resume: bool


def fit_linear(
    rows: TrainingSet,
    C: float,
    solver: str,
    last: LastFit | None,
    new_monitor: Callable[[], Monitor],
) -> tuple[LinearCoefficients, LinearState, Monitor]:
    n_classes = len(rows.classes)
    encoder = linear_encoder(rows.header.n_columns)
    family, data = bind_linear(rows.rows().map(encoder.encode_shard), n_classes)
    # Two classes get opposite halves of the one vector that scikit-learn penalises.
    reg = Regularizer(0.0, 0.0, C / (2 if n_classes == 2 else 1))
    targets = rows.targets(np.arange(n_classes + 1))
    objective = Objective([Term(family, data, reg)], targets, SoftmaxLoss()).sharded()
    log_prior = log_proportions(objective.class_counts.weight_sum[:-1])
    start = cold = objective.join([np.zeros(family.size, objective.dtype)], log_prior)
    fallback = None
    if last is not None:
        fallback = partial(_theta, objective, family, last.coefficients)
        is_rough = last.n_rows < _MIN_WARM_SHARE * objective.class_counts.n_rows
        if last.must_resume or not (is_rough or is_quicker_cold(objective, solver)):
            start, fallback = better_start(objective, fallback(), cold), None
    # A sample would miss the outliers.
    problem = Problem(objective, start is cold, family.min_outlier_weight == 1, fallback)
    theta, monitor, last_solver = minimize(problem, lambda: start, new_monitor(), solver)
    if (
        family.min_outlier_weight < 1e-3
        and monitor.reason != "max_iter"
        and not isinstance(last_solver, DualCD)
    ):
        # An outlier on the wrong side of the border does set its column's scale.
        family = copy.copy(family)
        family.min_outlier_weight = 1
        objective = Objective([Term(family, data, reg)], targets, SoftmaxLoss()).sharded()
        first, monitor, start = monitor, new_monitor(), theta
        monitor.max_iter -= min(first.n_iter, monitor.max_iter - 1)
        theta = minimize(
            Problem(objective, may_subsample=False), lambda: start, monitor, solver
        ).theta
        monitor.history[:1] = first.history
    state = _state(family, rows_seen(objective.class_counts), rows.rows().total(_n_entries))
    return linear_coefficients_of(family, *objective.split(theta)), state, monitor


def _n_entries(shard: WeightedRows) -> int:
    stored = shard.rows.stored
    return shard.rows.n_rows * shard.rows.n_columns if stored is None else stored.values.size


def _state(family: CenteredLinear, seen: RowsSeen, n_entries: int) -> LinearState:
    groups = family.groups
    columns = np.flatnonzero(groups.expand((family.center != 0) | (family.variance > 0)))
    moments = family.center / groups.group_sizes, np.sqrt(family.variance) / groups.group_sizes
    with np.errstate(over="ignore"):
        dtype = np.float32 if all(np.isfinite(np.float32(a)).all() for a in moments) else np.float64
    means, deviations = (a.astype(dtype)[groups.group_of[columns]] for a in moments)
    return LinearState(seen, columns, means, deviations, n_entries / seen.n_rows)


def _theta(objective: Objective, family: CenteredLinear, given: LinearCoefficients) -> Array:
    table, intercept = given.rows(family.groups.representatives), given.intercept
    if family.n_components == 2:
        table, intercept = np.hstack([-table, table]) / 2, np.r_[-intercept, intercept] / 2
    return objective.join([table.ravel()], intercept + family.center @ table)


def linear_coefficients_of(
    family: CenteredLinear, theta: Array, logits: Array
) -> LinearCoefficients:
    """From the two parts of the objective's theta."""
    table, groups = theta.reshape(-1, family.n_components), family.groups
    if family.n_components == 2:
        table, logits = table[:, 1:] - table[:, :1], logits[1:] - logits[:1]
    else:
        # Adding the same to every class changes nothing; the penalised optimum is centred.
        table, logits = table - table.mean(axis=1, keepdims=True), logits - logits.mean()
    intercept = (logits - family.center @ table).astype(theta.dtype)
    if len(groups.group_of) * table.shape[1] >= max(_MAX_EXPANDED, 8 * table.size):
        return LinearCoefficients(groups, table, intercept)
    return LinearCoefficients(None, groups.expand(table), intercept)
