"""From data that was read to a model and its results: all that the commands do.

docs/cli.md has the rules, and an example.
"""

from ._budget import MemoryBudget
from ._choosing import choose
from ._cluster import on_cluster
from ._corpus import Corpus, gathered
from ._evaluation import Evaluation, evaluate, scored_rows
from ._features import write_features
from ._fitting import fit
from ._large import fit_corpus, fit_within
from ._model import Model
from ._splits import training_rows

__all__ = [
    "Evaluation",
    "Model",
    "choose",
    "evaluate",
    "fit",
    "scored_rows",
    "training_rows",
    "write_features",
]
