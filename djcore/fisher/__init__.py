"""Fisher scores, kernels and the classifiers on them. docs/fisher.md is the manual."""

from ._classifier import FisherKernelClassifier
from ._features import FisherFeatures
from ._functions import fisher_kernel, fisher_scores
from ._logistic import KernelLogisticRegression

__all__ = [
    "FisherFeatures",
    "FisherKernelClassifier",
    "KernelLogisticRegression",
    "fisher_kernel",
    "fisher_scores",
]
