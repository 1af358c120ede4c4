"""The objectives: a loss of the families' scores, summed over shards, and the regulariser.

This package is internal, with all its modules, and may change in any release.
"""

from .hinge_objective import HingeObjective, HingeRows, HingeSolution, LinearSolution
from .kernel_objective import GramOperator, KernelObjective, KernelSolution
from .objective import Objective, ObjectiveValue, Term, log_proportions
from .sequence_objective import SequenceObjective
from .shard_objective import ObjectiveParams, ShardObjective
from .subsampling import subsample
