"""The arithmetic of each family of densities."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from .base import (
    MANY_ROWS,
    KMeansFeatures,
    Regularization,
    Regularizer,
    Statistics,
    SupportsBound,
    SupportsFusedEStep,
    SupportsWarmStart,
    whitening,
)
from .multinomial import MultinomialFamily
from .rounded import RoundedFamily, round_multinomial
from .sparse_multinomial import SparseMultinomialFamily, equal_normalizers
from .table import MIN_PSEUDO_COUNT, TableFamily, TableParams, TableRows, TableScorer

if TYPE_CHECKING:
    from .amino_acids import amino_acid_frequencies, substitution_odds
    from .bernoulli import BernoulliFamily
    from .categorical import CategoricalFamily, OneHot
    from .dirichlet import DirichletFamily, LogProportions, fit_concentrations
    from .embedding import CenteredVectors, EmbeddingFamily, LowRankCovariance, VectorFeatures
    from .gaussian import FLOOR, GaussianFamily, Moments, StandardizedRows, Standardizer, as_array
    from .gaussian_correlated import CorrelatedFamily
    from .gaussian_diagonal import DiagonalFamily
    from .hidden_markov import HiddenMarkovFamily
    from .label_features import (
        CountFeatures,
        Features,
        LabelScorer,
        OneHotFeatures,
        StandardFeatures,
    )
    from .linear import CenteredLinear, LinearScorer, outlier_weights
    from .markov import (
        MAX_STATES,
        Markov,
        check_states,
        length_shares,
        markov_logits,
        random_markov_logits,
    )
    from .poisson import PoissonFamily
    from .profile_starts import profile_prior, seed_profiles
    from .profiles import (
        DELETE,
        INSERT,
        MATCH,
        MAX_PROFILE_COLUMNS,
        Profiles,
        Tables,
        flatten_profiles,
    )
    from .sequence import SequenceDensity, floored_log
    from .smooth_categorical import SmoothCategoricalFamily
else:
    # The first prediction of a text does not wait for these.
    __getattr__ = lazy_exports(
        __name__,
        ".label_features",
        ".linear",
        ".bernoulli",
        ".poisson",
        ".categorical",
        ".smooth_categorical",
        ".gaussian",
        ".gaussian_diagonal",
        ".gaussian_correlated",
        ".embedding",
        ".dirichlet",
        ".sequence",
        ".markov",
        ".hidden_markov",
        ".amino_acids",
        ".profiles",
        ".profile_starts",
    )
