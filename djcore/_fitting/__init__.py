"""From settings and training rows to an objective, and to its solution."""

from .defaults import DefaultSettings, default_settings, density_alpha, self_training_alpha
from .density import DensityFit, fit_density, resume_mixture
from .joint import JointSettings
from .linear import fit_linear
from .problem import DensityProblem, build_problem, listed_sources, new_sources, warm_theta
