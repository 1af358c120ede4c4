"""Long steps for very tall data, each for one pass over the rows.

A sample's loss, tilted so that its gradient is the true one at the current point, is nearly the
true loss for a long way. A few iterations on it then do the work of several full ones.
"""

from __future__ import annotations

import numpy as np

from .._kernels import Array, passes
from ..training import ObjectiveValue
from . import lbfgs
from .lbfgs import SmoothProblem
from .monitor import Monitor

_ITERATIONS = 8
# This share of the diagonal curvature is added, for the directions that the sample underrates.
_CAUTION = 0.3
# Leaps go on while each gains less than this share of the last one's gain.
_SLOWEST = 0.4


class _Tilted:
    def __init__(self, sample: SmoothProblem, centre: Array, gradient: Array) -> None:
        self._sample, self._centre, self.pool = sample, centre, sample.pool
        own = np.empty_like(gradient)
        sample(centre, own)
        self._tilt, self._scaling = gradient - own, sample.scaling(centre)

    def scaling(self, variables: Array) -> Array:
        return self._scaling

    def __call__(self, variables: Array, gradient: Array) -> ObjectiveValue:
        loss, step = self._sample(variables, gradient), variables - self._centre
        with np.errstate(all="ignore"):
            pull = _CAUTION * step / self._scaling
            gradient += self._tilt + pull
            added = passes.column_sums((self._tilt + pull / 2)[:, None], step, self.pool)[0]
        return loss._replace(value=loss.value + added if np.isfinite(added) else np.inf)


def leap(
    problem: SmoothProblem,
    sample: SmoothProblem,
    monitor: Monitor,
    theta: Array,
    gradient: Array,
    loss: ObjectiveValue,
) -> tuple[Array, ObjectiveValue]:
    """Go on until the fit ends or leaps stop paying. `gradient` is kept up to date."""
    trial_gradient = np.empty_like(gradient)
    while not monitor.reason:
        if monitor.n_iter >= 2:
            before, last = -np.diff(monitor.history[-3:])
            if last > _SLOWEST * before:
                break
            # At that rate, less is left than the last leap gained.
            if last <= monitor.enough(loss):
                monitor.finish("tolerance")
                break
        tilted = _Tilted(sample, theta, gradient)
        trial = lbfgs.minimize(tilted, theta.copy(), Monitor(0, _ITERATIONS))
        if not (new := problem(trial, trial_gradient)).value < loss.value:
            break
        theta, loss, gradient[:] = trial, new, trial_gradient
        monitor.record(loss)
        monitor.offer(theta)
    return theta, loss
