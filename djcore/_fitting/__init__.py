"""From settings and training rows to an objective, and to its solution."""

from .calibration import SCORE_BINS, f1_threshold, fit_score_weights
from .defaults import DefaultSettings, default_settings, density_alpha, self_training_alpha
from .density import DensityFit, fit_density, resume_mixture
from .held_out import HeldOutPredictions
from .hinge import HingeProblem, indicator_matrix
from .hinge_density import (
    DEFAULT_ALPHA,
    EncodedCounts,
    HingeDensityProblem,
    calibrated_model,
    suits_hinge,
)
from .joint import AnyProblem, CalibratedProblem, JointSettings, class_rarity, fits_soft_labels
from .label_sums import LabelSums
from .linear import LastFit, fit_linear, linear_coefficients_of
from .multilabel import MultiLabelFit, binned_scores, fit_multilabel, multilabel_fit
from .outliers import outlier_rows
from .problem import (
    DensityProblem,
    FittedDensity,
    build_problem,
    listed_sources,
    new_sources,
    selected_columns,
    warm_theta,
)
from .seen import component_sums
from .source_weights import HeldOutRows, refit_weights
from .sparsity import prefers_sparse_weights
from .weighted import WeightedProblem
