"""The native solver: scaled L-BFGS, in the data's precision, on the pool's threads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._kernels import Array, dense_ops, parallel_map, split
from ..training import Objective, ObjectiveValue
from .base import Problem, Result, SmoothFunction
from .checkpoint import State
from .monitor import Monitor
from .preconditioning import solve_preconditioned

_SAVED = "scaling", "_sy", "_yy", "_sg", "_yg", "_gg", "n_shortened", "n_estimated"


class _History:
    """Steps s and gradient changes y, with the dot products that the two-loop recursion needs."""

    def __init__(self, scaling: Array) -> None:
        self.scaling = scaling
        size = len(scaling)
        # Where the parameters are many, reading a long history costs more than it saves.
        capacity = 20 if size <= 20_000 else 10 if size <= 50_000 else 5 if size <= 200_000 else 3
        self._pairs = np.empty((capacity, 2, size), scaling.dtype)
        self._pieces = split(size, 0.4 * capacity)
        self._filled = self._slot = 0
        #: The usable slots, oldest first.
        self.order: list[int] = []
        self._sy, self._yy = np.zeros((2, capacity, capacity))
        self._sg = self._yg = np.zeros(0)
        self._gg = 0.0
        #: How often steps were cut back of late. It halves with each iteration.
        self.n_shortened = 0.0
        #: How many steps were judged by `estimated_change`.
        self.n_estimated = 0

    def state(self) -> State:
        state = {name: getattr(self, name) for name in _SAVED}
        return state | {"pairs": self._pairs[: self._filled], "order": np.array(self.order, int)}

    def restore(self, state: State) -> None:
        self.__dict__.update({name: state[name] for name in _SAVED}, order=state["order"].tolist())
        self._filled = len(state["pairs"])
        self._pairs[: self._filled] = state["pairs"]

    def _dots(self, gradient: Array, previous: Array) -> Array:
        """Store their difference in the current slot, and take all the dot products."""

        def run(part: slice) -> Array:
            dots = np.zeros(4 * self._filled + 1)
            state = self._pairs, self._filled, self._slot, self.scaling, gradient
            dense_ops.lbfgs_update(*state, previous, dots, part.start, part.stop)
            return dots

        return np.sum(parallel_map(run, self._pieces), axis=0)

    def rescale(self, scaling: Array, gradient: Array) -> None:
        self.scaling = scaling
        changes = self._pairs[: self._filled, 1]

        def run(part: slice) -> Array:
            vectors = np.vstack([changes[:, part], gradient[part]])
            return ((vectors * scaling[part]) @ vectors.T).astype(np.float64)

        gram = np.sum(parallel_map(run, split(len(scaling), 2 * self._filled + 2)), axis=0)
        self._yy[: self._filled, : self._filled] = gram[:-1, :-1]
        self._yg, self._gg = gram[-1, :-1], gram[-1, -1]

    def clear(self) -> None:
        self.order, self._filled = [], 0
        self._sg = self._yg = np.zeros(0)

    def direction(self) -> tuple[Array, float, float]:
        """The coefficients of the direction, for `step`, and the loss's slope along it."""
        n, sy, yy = self._filled, self._sy, self._yy
        a, b = coefficients = np.zeros((2, len(sy)))
        # These read sy[i, j] where pair i is older than j; the other entries meet zeros.
        for k in reversed(self.order):
            b[k] = (self._sg[k] - sy[k] @ b) / sy[k, k]
        gamma = 1.0
        if self.order:
            newest = self.order[-1]
            gamma = sy[newest, newest] / yy[newest, newest]
        for k in self.order:
            a[k] = (gamma * (self._yg[k] - yy[k] @ b) - a @ sy[:, k]) / sy[k, k] - b[k]
        b *= gamma
        slope = a[:n] @ self._sg + b[:n] @ self._yg - gamma * self._gg
        return coefficients, -gamma, float(slope)

    def step(self, coefficients: Array, c: float, gradient: Array, x: Array, trial: Array) -> None:
        """Move along the direction. The step takes a free slot, or that of the oldest pair."""
        free = [k for k in range(len(self._pairs)) if k not in self.order]
        self._slot = free[0] if free else self.order.pop(0)
        state = self._pairs, self._filled, self._slot, self.scaling, gradient
        parallel_map(
            lambda part: dense_ops.lbfgs_step(
                *state, coefficients, c, x, trial, part.start, part.stop
            ),
            self._pieces,
        )

    def shorten(self, factor: float, x: Array, trial: Array) -> None:
        step = self._pairs[self._slot, 0]
        step *= factor
        self.n_shortened = self.n_shortened + 1
        np.add(x, step, out=trial)

    def estimated_change(self, slope: float, gradient: Array) -> float:
        """The loss's change over the step, by the trapezoid rule, from the gradient at its end."""
        step, self.n_estimated = self._pairs[self._slot, 0], self.n_estimated + 1
        parts = parallel_map(lambda part: float(step[part] @ gradient[part]), self._pieces)
        return (slope + sum(parts)) / 2

    def accept(self, gradient: Array, previous: Array) -> None:
        k, self.n_shortened = self._slot, self.n_shortened / 2
        n = self._filled = max(self._filled, k + 1)
        dots = self._dots(gradient, previous)
        self._sg, self._sy[:n, k], self._yg, self._yy[:n, k] = dots[:-1].reshape(n, 4).T
        self._yy[k, :n], self._gg = self._yy[:n, k], dots[-1]
        if self._sy[k, k] > 0 and self._yy[k, k] > 0:
            self.order.append(k)


def next_rescaling(iteration: int) -> int:
    """The curvature changes fast at first, and then ever more slowly."""
    return 2 * iteration + 3


@dataclass(frozen=True)
class LBFGS:
    #: Armijo's constant, and the most trials in one line search.
    sufficient_decrease: float = 1e-4
    max_line_search: int = 30
    #: Levels of `n_shortened`. Above the first the scaling no longer fits. Above the second a small
    #: gain is no sign of convergence.
    rescale_above: float = 0.7
    unhindered_below: float = 0.3
    #: In float32, rounding can hide this fraction of the loss. A smaller change is estimated from
    #: gradients, which are more exact (as by Hager and Zhang, 2005).
    float32_noise: float = 3e-6
    #: Rounding in the gradients always looks like a gain, so such steps are limited.
    max_estimated_fraction: float = 0.8

    def supports(self, problem: Problem) -> bool:
        return isinstance(problem.objective, Objective)

    def solve(self, problem: Problem, start: Callable[[], Array], monitor: Monitor) -> Result:
        return Result(solve_preconditioned(self.minimize, problem, start, monitor), monitor, self)

    def minimize(
        self,
        function: SmoothFunction,
        theta: Array,
        monitor: Monitor,
        first_steps: Callable[[Array, Array, ObjectiveValue], tuple[Array, ObjectiveValue]]
        | None = None,
    ) -> Array:
        """`theta` is overwritten. `first_steps` may move it beforehand, given the start and its
        gradient."""
        trial, gradient, trial_gradient = np.empty((3, len(theta)), theta.dtype)
        theta, loss = monitor.begin(theta, lambda point: function(point, gradient))
        if (saved := monitor.saved) and "pairs" in saved:
            history = _History(saved["scaling"])
            history.restore(saved)
        else:
            theta, loss = first_steps(theta, gradient, loss) if first_steps else (theta, loss)
            if monitor.reason:
                return monitor.end(theta)
            history = _History(function.scaling(theta))
            history.rescale(history.scaling, gradient)
        rescale_at = next_rescaling(0)
        while rescale_at < monitor.n_iter:
            rescale_at = next_rescaling(rescale_at)
        noise = np.finfo(theta.dtype).eps

        def line_search() -> tuple[ObjectiveValue, float] | None:
            """The loss after a step, and the value to record for it."""
            hidden = self.float32_noise * max(loss.scale, loss.min_scale)
            may_estimate = theta.dtype == np.float32 and monitor.threshold(loss) < hidden / 10
            coefficients, c, slope = history.direction()
            if not -np.inf < slope < 0:
                return None
            # With no history the length is a guess; it should not promise more than the whole loss.
            length = 1.0 if history.order else min(1.0, 2 * loss.scale / -slope)
            history.step(length * coefficients, length * c, gradient, theta, trial)
            slope *= length
            for _ in range(self.max_line_search):
                new = function(trial, trial_gradient)
                value, change = new.value, new.value - loss.value
                if is_estimated := may_estimate and max(-slope, abs(change)) < hidden:
                    if history.n_estimated > self.max_estimated_fraction * (monitor.n_iter + 25):
                        break
                    change = history.estimated_change(slope, trial_gradient)
                    value = monitor.history[-1] + change
                if change <= self.sufficient_decrease * slope:
                    return new, value
                if -slope < noise * loss.scale and not is_estimated:
                    break
                factor = min(max(slope / (2 * (slope - change)), 0.1), 0.5)
                history.shorten(factor, theta, trial)
                slope *= factor
            return None

        while not monitor.reason:
            if monitor.n_iter == rescale_at or history.n_shortened > self.rescale_above:
                history.rescale(function.scaling(theta), gradient)
                history.n_shortened = min(history.n_shortened, self.rescale_above)
            if monitor.n_iter == rescale_at:
                rescale_at = next_rescaling(rescale_at)
            had_history = bool(history.order)
            if (found := line_search()) is not None:
                history.accept(trial_gradient, gradient)
                theta, trial, gradient, trial_gradient = trial, theta, trial_gradient, gradient
                loss, value = found
                # Small gains from steps that were cut short are no sign of the end.
                is_hindered = history.n_shortened > self.unhindered_below
                monitor.record(
                    ObjectiveValue(value, loss.scale, 0 if is_hindered else loss.min_scale)
                )
                monitor.save_if_due(theta, history.state)
            elif had_history:
                history.clear()
            else:
                monitor.finish("precision")
        return monitor.end(theta)
