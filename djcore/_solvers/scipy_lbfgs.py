"""The reference solver: SciPy's L-BFGS-B, on scaled variables."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from .._kernels import Array
from .lbfgs import SmoothProblem
from .monitor import Monitor


def minimize(problem: SmoothProblem, theta: Array, monitor: Monitor) -> Array:
    theta, _ = monitor.begin(theta, lambda params: problem(params, np.empty_like(params)))
    # A new scaling needs a restart, which loses the history, so they grow ever rarer.
    until = 0
    while not monitor.reason:
        while until <= monitor.n_iter:
            until = 4 * until + 9
        before = monitor.n_iter
        theta = _run(problem, theta, monitor, until)
        if monitor.n_iter == before:
            monitor.finish("precision")
    return monitor.end(theta)


def _run(problem: SmoothProblem, start: Array, monitor: Monitor, until: int) -> Array:
    gradient = np.empty_like(start)
    last = first = problem(start, gradient)
    # SciPy's first step has length 1; in these units that is a gain of about the whole loss.
    units = np.sqrt(problem.scaling(start), dtype=np.float64)
    slope = float(np.linalg.norm(units * gradient))
    if not 0 < slope < np.inf:
        return start
    units *= min(slope, 2 * first.scale / slope)
    best = start

    def params(z: Array) -> Array:
        with np.errstate(over="ignore"):
            return (start + units * z).astype(start.dtype, copy=False)

    def evaluate(z: Array) -> tuple[float, Array]:
        nonlocal last
        last = problem(params(z), gradient)
        if not np.isfinite(last.value):
            # Its line search cannot back away from infinity.
            return first.scale, np.zeros_like(z)
        return last.value - first.value, units * gradient

    def record(intermediate_result: Any) -> None:
        nonlocal best
        if not last.value <= monitor.history[-1]:
            raise StopIteration
        best = params(intermediate_result.x)
        monitor.record(last)
        monitor.offer(best)
        if monitor.reason or monitor.n_iter == until:
            raise StopIteration

    options = {"maxiter": until, "maxfun": 50 * until, "maxcor": 20, "ftol": 0, "gtol": 0}
    optimize.minimize(
        evaluate,
        np.zeros(len(start)),
        jac=True,
        method="L-BFGS-B",
        callback=record,
        options=options,
    )
    return best
