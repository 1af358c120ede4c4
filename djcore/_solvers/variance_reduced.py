"""L-BFGS for very tall data, which opens with steps that each take one pass over the rows.

As in SVRG, a sample's loss gets a linear term that makes its gradient the true one at the current
point. It is then nearly the true loss for a long way, so a few iterations on it do the work of
several on all the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._kernels import Array, passes
from ..training import Objective, ObjectiveValue
from .base import Problem, Result, SmoothFunction
from .lbfgs import LBFGS
from .monitor import Monitor
from .preconditioning import Preconditioned, solve_preconditioned


class _CorrectedSample:
    """The sample's loss, the linear correction, and a proximal term of weight `damping`."""

    def __init__(
        self, sample: SmoothFunction, center: Array, gradient: Array, damping: float
    ) -> None:
        self._sample, self._center, self._damping = sample, center, damping
        sample_gradient = np.empty_like(gradient)
        sample(center, sample_gradient)
        self._correction, self._scaling = gradient - sample_gradient, sample.scaling(center)

    def scaling(self, variables: Array) -> Array:
        return self._scaling

    def __call__(self, variables: Array, gradient: Array) -> ObjectiveValue:
        loss, step = self._sample(variables, gradient), variables - self._center
        with np.errstate(all="ignore"):
            proximal = self._damping * step / self._scaling
            gradient += self._correction + proximal
            added = passes.column_sums((self._correction + proximal / 2)[:, None], step)[0]
        return loss._replace(value=loss.value + added if np.isfinite(added) else np.inf)


@dataclass(frozen=True)
class VarianceReducedLBFGS:
    #: The sample's rows for each of a component's parameters. On a cluster, the many short calls
    #: cost more.
    min_rows_per_parameter: float = 1.5
    min_remote_rows_per_parameter: float = 6
    inner_iterations: int = 8
    #: This fraction of the Hessian's diagonal is added, for directions that the sample underrates.
    damping: float = 0.3
    #: Plain L-BFGS takes over once a step gains more than this fraction of the last one's gain.
    slowest_rate: float = 0.4

    def supports(self, problem: Problem) -> bool:
        objective = problem.objective
        if not isinstance(objective, Objective) or (fraction := problem.subsample[1]) == 1:
            return False
        remote = objective.shards.is_remote
        needed = self.min_remote_rows_per_parameter if remote else self.min_rows_per_parameter
        return (
            fraction * objective.class_counts.n_rows * objective.n_components / objective.size
            >= needed
        )

    def solve(self, problem: Problem, start: Callable[[], Array], monitor: Monitor) -> Result:
        sample = Preconditioned(problem.subsample[0])

        def minimize(function: SmoothFunction, variables: Array, current: Monitor) -> Array:
            # The rough fit to the sample has a monitor of its own, and needs no correction.
            steps = partial(self._steps, function, sample, monitor) if current is monitor else None
            return LBFGS().minimize(function, variables, current, steps)

        return Result(solve_preconditioned(minimize, problem, start, monitor), monitor, self)

    def _steps(
        self,
        function: SmoothFunction,
        sample: SmoothFunction,
        monitor: Monitor,
        theta: Array,
        gradient: Array,
        loss: ObjectiveValue,
    ) -> tuple[Array, ObjectiveValue]:
        """Go on until the fit ends or the steps stop paying. `gradient` is kept up to date."""
        trial_gradient = np.empty_like(gradient)
        while not monitor.reason:
            if monitor.n_iter >= 2:
                gain_before, gain = -np.diff(monitor.history[-3:])
                if gain > self.slowest_rate * gain_before:
                    break
                # At that rate, less is left than the last step gained.
                if gain <= monitor.threshold(loss):
                    monitor.finish("tolerance")
                    break
            corrected = _CorrectedSample(sample, theta, gradient, self.damping)
            trial = LBFGS().minimize(corrected, theta.copy(), Monitor(0, self.inner_iterations))
            if not (new := function(trial, trial_gradient)).value < loss.value:
                break
            theta, loss, gradient[:] = trial, new, trial_gradient
            monitor.record(loss)
            monitor.save_if_due(theta)
        return theta, loss
