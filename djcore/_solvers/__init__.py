"""The ways of minimising an objective, and the choice among them."""

from .base import Problem, Result
from .checkpoint import Checkpoint
from .dual_cd import DualCD
from .hinge_cd import HingeCD
from .hinge_update import update_hinge
from .monitor import Monitor
from .selection import is_quicker_cold, minimize
from .starts import better_start, count_assignments, generative_start, reseeded_start, shrunk_start
