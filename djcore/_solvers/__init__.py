"""The ways of minimising an objective, and the choice among them."""

from .baum_welch import D, run_baum_welch
from .checkpoint import Checkpoint
from .kernel_newton import Dual, LogisticLoss, solve
from .monitor import Monitor
from .primal_newton import MOST_WEIGHTS, solve_primal
from .selection import Solution
