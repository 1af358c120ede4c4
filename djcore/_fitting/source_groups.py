"""Which of a model's sources are trained together.

A useless source is trained apart. With the rest, it would fit noise in their place, and leave them
weaker even once its own weight is 0.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from .._data import TrainingSet
from .._kernels import Array
from .._shards import Shards
from .._solvers import Monitor
from ..sources import Embedding, Source
from ..training import Objective
from .density import DensityFit
from .hinge_density import EncodedCounts, HingeDensityProblem
from .problem import DensityProblem
from .source_weights import HeldOutRows, log_loss_gain

# With fewer parameters for each row, a source cannot learn enough noise to do harm.
_MIN_PARAMETERS_PER_ROW = 0.02
# Fewer held-out rows cannot tell a weak source from a useless one.
_MIN_HELD_OUT = 50
# In nats over all the held-out rows. A useless source passes it about once in 40 times.
_MIN_GAIN = 2.0


class LogLossSettings(Protocol):
    def problem_of(self, sources: list[Source], rows: TrainingSet) -> DensityProblem: ...
    def objective(self, problem: DensityProblem) -> Objective: ...
    def solve(
        self, objective: Objective, warm: Array | None, new_monitor: Callable[[], Monitor]
    ) -> DensityFit: ...
    def naive_bayes(self) -> LogLossSettings: ...


def may_overfit(problem: DensityProblem) -> list[int]:
    """The positions of the sources that have enough parameters to."""
    limit = _MIN_PARAMETERS_PER_ROW * problem.class_counts.weight_sum.sum()
    return [k for k, bound in enumerate(problem.bound) if bound.family.size > limit]


def density_groups(
    problem: DensityProblem, rows: HeldOutRows, settings: LogLossSettings
) -> list[list[int]]:
    """The sources' positions: each embedding alone, then the useless sources, then the rest."""
    alone = [k for k, source in enumerate(problem.sources) if isinstance(source, Embedding)]
    rest, useless = [k for k in range(len(problem.sources)) if k not in alone], []
    if len(rest) > 1 and len(rows.codes) >= _MIN_HELD_OUT:
        suspects = [k for k in may_overfit(problem) if k in rest]
        useless = [k for k in suspects if _gain(problem.only([k]), rows, settings) < _MIN_GAIN]
    groups = *([k] for k in alone), useless, [k for k in rest if k not in useless]
    return [group for group in groups if group]


def text_groups(
    counts: list[EncodedCounts], rows: TrainingSet, hashes: Shards[Array], held_out: HeldOutRows
) -> list[tuple[list[int], HingeDensityProblem]]:
    """The positions and the problem of the useless sources, and then of the rest."""

    def problem_of(group: list[int]) -> tuple[list[int], HingeDensityProblem]:
        return group, HingeDensityProblem.of([counts[k] for k in group], rows, hashes)

    if not counts:
        return []
    every, text = problem_of(list(range(len(counts))))
    if len(counts) > 1 and len(held_out.codes) >= _MIN_HELD_OUT:
        linear, X = text.linear, text.held_out_features().take(rows=held_out.positions)
        scores = linear.source_scores(X, linear.other_sums.naive_bayes())
        useless = [k for k in every if log_loss_gain(scores[k], held_out) < _MIN_GAIN]
        if 0 < len(useless) < len(counts):
            return [problem_of(useless), problem_of([k for k in every if k not in useless])]
    return [(every, text)]


def _gain(problem: DensityProblem, rows: HeldOutRows, settings: LogLossSettings) -> float:
    """What one source's generative fit takes off the held-out rows' log-loss."""
    settings, (bound,) = settings.naive_bayes(), problem.bound
    objective = rows.left_out_of(settings.objective(problem), problem.targets)
    theta = settings.solve(objective, None, lambda: Monitor(1e-2, 10)).theta
    theta = objective.split(theta)[0].astype(np.float64)
    return log_loss_gain(rows.scores(bound.family, theta, rows.take(bound.data)), rows)
