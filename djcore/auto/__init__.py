"""From data that was read to a model and its results: all that the commands do.

docs/guide/cli.md has the rules, and an example.
"""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from ._model import Model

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

if TYPE_CHECKING:
    from ._budget import MemoryBudget
    from ._cluster import read_on_cluster
    from ._corpus import Corpus, read_or_spill
    from ._evaluation import Evaluation, evaluate, scored_rows
    from ._features import write_features
    from ._fitting import fit
    from ._large import fit_corpus, fit_with_budget
    from ._selection import choose
    from ._splits import training_rows
else:
    # Most of these import scikit-learn, which prediction does without.
    __getattr__ = lazy_exports(
        __name__,
        MemoryBudget="._budget",
        choose="._selection",
        read_on_cluster="._cluster",
        Corpus="._corpus",
        read_or_spill="._corpus",
        Evaluation="._evaluation",
        evaluate="._evaluation",
        scored_rows="._evaluation",
        write_features="._features",
        fit="._fitting",
        fit_corpus="._large",
        fit_with_budget="._large",
        training_rows="._splits",
    )
