"""From settings and training rows to an objective, and to its solution."""

from .calibration import fit_score_weights
from .defaults import DefaultSettings, default_settings, density_alpha, self_training_alpha
from .density import DensityFit, fit_density, resume_mixture
from .held_out import HeldOutPredictions
from .hinge_density import DEFAULT_ALPHA, HingeDensityProblem, suits_hinge
from .joint import AnyProblem, CalibratedProblem, JointSettings, fits_soft_labels
from .linear import fit_linear
from .multilabel import fit_multilabel
from .outliers import outlier_rows
from .problem import (
    DensityProblem,
    FittedDensity,
    build_problem,
    listed_sources,
    new_sources,
    warm_theta,
)
from .sparsity import prefers_sparse_weights
from .weighted import WeightedProblem
