"""One stopping rule for every solver."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from .objective import Loss

Reason = Literal["tolerance", "precision", "max_iter"]

# One iteration's gain is too erratic to judge by.
_WINDOW = 4


@dataclass
class Monitor:
    """Stops a fit when a few iterations together gained less than `tol` of the loss's scale.

    The scale belongs to the current point, not to the start, so a warm start keeps its meaning.
    """

    tol: float
    max_iter: int
    report: Callable[[float], None] | None = None
    #: The loss at the start and after each iteration.
    history: list[float] = field(default_factory=list)
    #: Why the fit stopped. "precision": rounding hides any further gain.
    reason: Reason | None = None

    @property
    def n_iter(self) -> int:
        return max(len(self.history) - 1, 0)

    def record(self, loss: Loss) -> None:
        if not math.isfinite(loss.value):
            raise ValueError(
                "The loss overflows. Bring the weights, C and X nearer to 1, or give X as float64."
            )
        self.history.append(loss.value)
        if not self.n_iter:
            return
        if self.report:
            self.report(loss.value)
        gain = self.history[max(self.n_iter - _WINDOW, 0)] - loss.value
        if gain <= self.tol * loss.scale * (1 if self.n_iter >= _WINDOW else 1e-3):
            self.reason = "tolerance"
        elif self.n_iter >= self.max_iter:
            self.reason = "max_iter"

    def finish(self, reason: Reason) -> None:
        """End from inside an iteration that could gain nothing."""
        if not self.n_iter:
            self.history.append(self.history[-1])
        self.reason = reason
