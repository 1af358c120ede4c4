"""The objective, and the ways of minimising it.

This package is internal, with all its modules, and may change in any release.
"""

from .objective import Loss, Objective, Term
from .shard_objective import At, Block, Sums
from .subsample import thinned
