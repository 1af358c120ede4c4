"""Sources: each models some columns of the data with one family of densities."""

from ._bernoulli import Bernoulli
from ._categorical import Categorical
from ._column_stats import used_groups
from ._dirichlet import Dirichlet
from ._embedding import Embedding
from ._gaussian import Gaussian
from ._hidden_markov import HiddenMarkov
from ._infer import gaussian_candidates, infer, infer_sources, inferred_variants
from ._linear import bind_linear
from ._multinomial import Multinomial, typical_lengths, warn_of_dominant_column
from ._poisson import Poisson
from ._selection import select_columns
from ._source import BoundSource, DataScale, Source
from ._text import CHARACTER_FEATURES, Text, adds_characters, characters_are_fast

__all__ = [
    "Bernoulli",
    "Categorical",
    "Dirichlet",
    "Embedding",
    "Gaussian",
    "HiddenMarkov",
    "Multinomial",
    "Poisson",
    "Source",
    "Text",
    "infer",
]
