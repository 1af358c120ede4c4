"""What the solvers share: their problems, their interface and their result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from .._kernels import Array
from ..training import Objective, ObjectiveValue, subsample
from .monitor import Monitor


@dataclass(eq=False)
class Problem:
    """An objective, and what a solver may do with it."""

    objective: Any
    #: Whether the start is worth nothing: it is neither a warm start nor a saved point.
    #: `minimize` keeps it up to date.
    cold: bool = False
    may_subsample: bool = True
    #: Gives a warm start, or None, to go on from if a solver that began cold gives up.
    fallback: Callable[[], Array | None] | None = None

    @cached_property
    def subsample(self) -> tuple[Objective, float]:
        """The objective on a fraction of tall data, and the fraction. Otherwise itself, and 1."""
        return subsample(self.objective) if self.may_subsample else (self.objective, 1.0)


class Result(NamedTuple):
    #: The best point found, or None if it is not worth going on from.
    theta: Any
    #: It has the history, and the reason for stopping: None if the solver gave up.
    monitor: Monitor
    solver: Solver


class Solver(Protocol):
    """Each is a frozen dataclass of its tuning constants."""

    def supports(self, problem: Problem) -> bool: ...

    def solve(self, problem: Problem, start: Callable[[], Any], monitor: Monitor) -> Result:
        """Minimise until the monitor has a reason to stop, or give up.

        `start` gives theta. It is costly, so a solver that needs none does not call it.
        """


class SmoothFunction(Protocol):
    """What the L-BFGS routines see of an objective."""

    def __call__(self, variables: Array, gradient: Array) -> ObjectiveValue: ...

    def scaling(self, variables: Array) -> Array:
        """An estimate of the inverse of the Hessian's diagonal."""
