"""The arithmetic of each family of densities."""

from .amino_acids import amino_acid_frequencies, substitution_odds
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
from .bernoulli import BernoulliFamily
from .categorical import CategoricalFamily, OneHot
from .dirichlet import DirichletFamily, LogProportions, fit_concentrations
from .gaussian import FLOOR, GaussianFamily, Moments, StandardizedRows, Standardizer, as_array
from .gaussian_correlated import CorrelatedFamily
from .gaussian_diagonal import DiagonalFamily
from .label_features import CountFeatures, Features, LabelScorer, OneHotFeatures, StandardFeatures
from .linear import CenteredLinear, LinearScorer, outlier_weights
from .markov import MAX_STATES, Markov, markov_logits, random_markov_logits
from .multinomial import MultinomialFamily
from .poisson import PoissonFamily
from .profile_starts import profile_prior, seed_profiles
from .profiles import DELETE, INSERT, MATCH, MAX_PROFILE_COLUMNS, Profiles, Tables, flatten_profiles
from .rounded import RoundedFamily, round_multinomial
from .sequence import SequenceDensity, floored_log
from .smooth_categorical import SmoothCategoricalFamily
from .sparse_multinomial import SparseMultinomialFamily, equal_normalizers
from .table import MIN_PSEUDO_COUNT, TableFamily, TableParams, TableRows, TableScorer
