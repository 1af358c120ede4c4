"""Fisher scores, kernels and the classifiers on them. docs/guide/fisher.md is the manual.

This package is internal, and may change in any release. Import these names from `djcore`.
"""

from ._classifier import FisherKernelClassifier
from ._features import FisherFeatures
from ._functions import fisher_kernel, fisher_scores
from ._logistic import KernelLogisticRegression
from ._rows import count_rows, indexable, take_rows

__all__ = [
    "FisherFeatures",
    "FisherKernelClassifier",
    "KernelLogisticRegression",
    "fisher_kernel",
    "fisher_scores",
]
