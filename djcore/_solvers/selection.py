"""The one place where solvers are chosen, and their fallbacks ordered."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .._families import MANY_ROWS
from ..training import Objective
from .base import Problem, Result, Solver
from .dual_cd import DualCD
from .em import EM
from .hinge_cd import HingeCD
from .kernel_newton import KernelNewton
from .lbfgs import LBFGS
from .monitor import Monitor
from .primal_newton import PrimalNewton
from .scipy_lbfgs import SciPyLBFGS
from .starts import better_start
from .variance_reduced import VarianceReducedLBFGS

#: For each value of `solver=`, the solvers in the order in which they are tried.
SOLVERS: dict[str, tuple[Solver, ...]] = {
    "auto": (
        EM(),
        DualCD(),
        VarianceReducedLBFGS(),
        LBFGS(),
        HingeCD(),
        KernelNewton(),
        PrimalNewton(),
    ),
    "scipy": (EM(), SciPyLBFGS()),
    "native": (EM(), VarianceReducedLBFGS(), LBFGS()),
}
# SciPy spends about 70 ns a parameter on each iteration. Up to here that is lost in the rest.
_MAX_SCIPY_SIZE = 2000


def select_solvers(problem: Problem, name: str = "auto") -> Iterator[Solver]:
    """Those that suit the problem, best first. Each takes over if the one before gives up."""
    objective = problem.objective
    if name == "auto" and isinstance(objective, Objective):
        # SciPy's restarts cost a few passes, which large data cannot spare.
        small = objective.size <= _MAX_SCIPY_SIZE and objective.class_counts.n_rows < MANY_ROWS
        name = "scipy" if small else name
    return (solver for solver in SOLVERS[name] if solver.supports(problem))


def minimize(
    problem: Problem, start: Callable[[], Any], monitor: Monitor, name: str = "auto"
) -> Result:
    """Run the selected solvers in turn, until one has a reason to stop."""
    objective, saved = problem.objective, monitor.saved
    problem.cold &= not saved or DualCD.wrote(saved)
    if isinstance(objective, Objective) and not objective.is_generative:
        # With several components a class there is no one optimum to agree on.
        monitor.strict = objective.class_counts.sizes.max() == 1
    for solver in select_solvers(problem, name):
        result = solver.solve(problem, start, monitor)
        if monitor.reason:
            break
        if result.theta is not None:
            start, problem.cold = partial(copy.copy, result.theta), False
        fallback, problem.fallback = problem.fallback, None
        if fallback is not None and (warm := fallback()) is not None:
            if (best := better_start(problem.objective, warm, start())) is warm:
                problem.cold = False
            start = partial(copy.copy, best)
    return result


def is_quicker_cold(objective: Objective, name: str) -> bool:
    """Whether the first solver has no use for a warm start, and is quicker than one that has."""
    first, counts = next(select_solvers(Problem(objective, True), name)), objective.class_counts
    has_closed_form = isinstance(first, EM) and counts.sizes.max() == 1 and not counts.counts[-1]
    return has_closed_form or isinstance(first, DualCD)
