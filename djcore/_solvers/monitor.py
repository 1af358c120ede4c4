"""One stopping rule for every solver."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from .._kernels import Array
from ..training import ObjectiveValue
from .checkpoint import Checkpoint, State

Reason = Literal["tolerance", "precision", "max_iter"]
_CONVERGED: tuple[Reason, ...] = "tolerance", "precision"

# One iteration's gain is too erratic to judge by.
_WINDOW = 4
# The loss is a sum over the rows, so it hides one row's error. For the probabilities to settle
# within 0.001 at tol=1e-7, a `tol` between these falls with its fourth power, down to the last.
_STRICT_BELOW, _STRICT_FLOOR = 1e-6, 1e-10


@dataclass
class Monitor:
    """Stops a fit when a few iterations together gained less than `tol` of the loss's scale.

    The scale belongs to the current point, not to the start, so a warm start keeps its meaning.
    """

    tol: float
    max_iter: int
    report: Callable[[float], None] | None = None
    checkpoint: Checkpoint | None = None
    #: The loss at the start and after each iteration.
    history: list[float] = field(default_factory=list)
    #: Why the fit stopped. "precision": rounding hides any further gain.
    reason: Reason | None = None
    #: The iteration at which the present solver took over from another.
    first_iteration: int = 0
    #: Whether a small `tol` should settle each row's probabilities, and not only the loss.
    strict: bool = False

    @property
    def n_iter(self) -> int:
        return max(len(self.history) - 1, 0)

    @property
    def saved(self) -> State | None:
        """This run's state in the checkpoint, if it is being resumed."""
        return self.checkpoint.resumed() if self.checkpoint else None

    def begin(
        self, theta: Array, evaluate: Callable[[Array], ObjectiveValue]
    ) -> tuple[Array, ObjectiveValue]:
        """Evaluate the start; or the checkpoint's point, if that has the loss that it had."""
        if self.checkpoint is None or (saved := self.saved) is None:
            loss, self.first_iteration = evaluate(theta), self.n_iter
            if not self.history:
                self.record(loss)
            return theta, loss
        # The squared hinge's checkpoints have no such point.
        point, history = saved.get("theta", theta[:0]), np.ravel(saved.get("history", [])).tolist()
        same_shape = point.shape == theta.shape and point.dtype == theta.dtype
        # Other shards, or another processor, round differently.
        tolerance = 1e-5 if theta.dtype == np.float32 else 1e-9
        if (
            same_shape
            and abs((loss := evaluate(point)).value - history[-1])
            <= tolerance * loss.scale
            < np.inf
        ):
            self.resume(saved)
            return point, loss
        raise self.checkpoint.error("is the checkpoint of a fit to other data or settings")

    def resume(self, saved: State) -> None:
        self.history, reason = saved["history"].tolist(), str(saved["reason"])
        self.first_iteration = int(saved["since"])
        self.reason = "max_iter" if self.n_iter >= self.max_iter else None
        self.reason = next((r for r in _CONVERGED if r == reason), self.reason)

    def _state(self, theta: Array) -> State:
        return {
            "theta": theta.copy(),
            "history": np.array(self.history),
            "reason": self.reason or "",
            "since": self.first_iteration,
        }

    def save_if_due(self, theta: Array, solver: Callable[[], State] = dict) -> None:
        """Let the checkpoint keep the point of the last record, and the solver's state."""
        if self.checkpoint:
            self.checkpoint.save_if_due(lambda: {**self._state(theta), **solver()})

    def end(self, theta: Array, solver: Callable[[], State] = dict) -> Array:
        """Note the run's result in the checkpoint, and return it."""
        if self.checkpoint:
            self.checkpoint.finish(self._state(theta) | solver())
        return theta

    def threshold(self, loss: ObjectiveValue) -> float:
        """A smaller gain than this counts as convergence."""
        tol = self.tol
        if self.strict and _STRICT_FLOOR < tol < _STRICT_BELOW:
            tol = max(tol * (tol / _STRICT_BELOW) ** 3, _STRICT_FLOOR)
        return tol * max(loss.scale, loss.min_scale)

    def record(self, loss: ObjectiveValue) -> None:
        """Add an iteration, and set `reason` if the fit should stop."""
        if not math.isfinite(loss.value):
            raise ValueError(
                "The loss overflows. Bring the weights, C and X nearer to 1, or give X as float64."
            )
        self.history.append(loss.value)
        if not self.n_iter:
            return
        if self.report:
            self.report(loss.value)
        gain = self.history[max(self.n_iter - _WINDOW, self.first_iteration)] - loss.value
        if gain <= self.threshold(loss) * (
            1 if self.n_iter >= self.first_iteration + _WINDOW else 1e-3
        ):
            self.reason = "tolerance"
        elif self.n_iter >= self.max_iter:
            is_within_tol = gain <= self.tol * max(loss.scale, loss.min_scale)
            is_judged = self.n_iter >= self.first_iteration + _WINDOW
            self.reason = "tolerance" if is_within_tol and is_judged else "max_iter"

    def finish(self, reason: Reason) -> None:
        """End from inside an iteration that could gain nothing."""
        if not self.n_iter:
            self.history.append(self.history[-1])
        self.reason = reason
