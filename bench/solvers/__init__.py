"""djcore and its peers, behind one interface."""

from .base import Solver, installed
from .estimator import Estimator, ours
from .liblinear import Liblinear

__all__ = ["Estimator", "Liblinear", "Solver", "installed", "ours"]
