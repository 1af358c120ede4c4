"""Accurate, fast classifiers from generative models.

The names here, and in `djcore.sources`, `text`, `sequences` and `io`, are the public interface.
All else may change.
"""

from . import _built  # noqa: F401
from .fisher import (
    FisherFeatures,
    FisherKernelClassifier,
    KernelLogisticRegression,
    fisher_kernel,
    fisher_scores,
)
from .models import (
    HMM,
    JointDensityClassifier,
    JointDensityClassifierCV,
    LogLinearClassifier,
    Mixture,
    ProfileHMM,
)

__version__ = "0.1.0"
__all__ = [
    "HMM",
    "FisherFeatures",
    "FisherKernelClassifier",
    "JointDensityClassifier",
    "JointDensityClassifierCV",
    "KernelLogisticRegression",
    "LogLinearClassifier",
    "Mixture",
    "ProfileHMM",
    "__version__",
    "fisher_kernel",
    "fisher_scores",
]
