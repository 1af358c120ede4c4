"""The objective, and the ways of minimising it.

This package is internal, with all its modules, and may change in any release.
"""

from .objective import Objective, ObjectiveValue, Term
from .shard_objective import ObjectiveParams, ShardObjective, ShardSums
from .subsample import thinned
