"""From data that was read to a model and its results: all that the commands do.

docs/guide/cli.md has the rules, and an example.
"""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from ._evaluation import Evaluation, evaluate, scored_rows
from ._features import write_features
from ._model import Model
from ._splits import label_counts, training_rows
from ._update import BatchReport, check_updatable, even_batches, learnable_rows, update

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
    from ._cluster import read_on_cluster
    from ._corpus import Corpus, read_or_spill
    from ._decisions import DecisionFlags
    from ._fitting import fit
    from ._large import fit_rows
    from ._selection import choose
else:
    # These import scikit-learn, which prediction does without.
    __getattr__ = lazy_exports(
        __name__,
        read_on_cluster="._cluster",
        Corpus="._corpus",
        read_or_spill="._corpus",
        DecisionFlags="._decisions",
        fit="._fitting",
        fit_rows="._large",
        choose="._selection",
    )
