"""SciPy's L-BFGS-B on scaled variables: the reference that the other solvers are tested against."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from .._kernels import Array
from ..training import Objective
from .base import Problem, Result, SmoothFunction
from .monitor import Monitor
from .preconditioning import solve_preconditioned


@dataclass(frozen=True)
class SciPyLBFGS:
    history_size: int = 20

    def supports(self, problem: Problem) -> bool:
        return isinstance(problem.objective, Objective)

    def solve(self, problem: Problem, start: Callable[[], Array], monitor: Monitor) -> Result:
        return Result(solve_preconditioned(self._minimize, problem, start, monitor), monitor, self)

    def _minimize(self, function: SmoothFunction, theta: Array, monitor: Monitor) -> Array:
        theta, _ = monitor.begin(theta, lambda x: function(x, np.empty_like(x)))
        # A new scaling needs a restart, which loses the history, so they grow ever rarer.
        until = 0
        while not monitor.reason:
            while until <= monitor.n_iter:
                until = 4 * until + 9
            before = monitor.n_iter
            theta = self._run(function, theta, monitor, until)
            if monitor.n_iter == before:
                monitor.finish("precision")
        return monitor.end(theta)

    def _run(self, function: SmoothFunction, start: Array, monitor: Monitor, until: int) -> Array:
        gradient = np.empty_like(start)
        last = first = function(start, gradient)
        # SciPy's first step has length 1; in these units that is a gain of about the whole loss.
        units = np.sqrt(function.scaling(start), dtype=np.float64)
        slope = float(np.linalg.norm(units * gradient))
        if not 0 < slope < np.inf:
            return start
        units *= min(slope, 2 * first.scale / slope)
        best = start

        def variables(z: Array) -> Array:
            with np.errstate(over="ignore"):
                return (start + units * z).astype(start.dtype, copy=False)

        def evaluate(z: Array) -> tuple[float, Array]:
            nonlocal last
            last = function(variables(z), gradient)
            if not np.isfinite(last.value):
                # Its line search cannot back away from infinity.
                return first.scale, np.zeros_like(z)
            return last.value - first.value, units * gradient

        def record(intermediate_result: Any) -> None:
            nonlocal best
            if not last.value <= monitor.history[-1]:
                raise StopIteration
            best = variables(intermediate_result.x)
            monitor.record(last)
            monitor.save_if_due(best)
            if monitor.reason or monitor.n_iter == until:
                raise StopIteration

        options = {
            "maxiter": until,
            "maxfun": 50 * until,
            "maxcor": self.history_size,
            "ftol": 0,
            "gtol": 0,
        }
        optimize.minimize(
            evaluate,
            np.zeros(len(start)),
            jac=True,
            method="L-BFGS-B",
            callback=record,
            options=options,
        )
        return best
