"""Fisher scores, kernels and the classifiers on them. docs/fisher.md is the manual.

This package is internal, and may change in any release. Import these names from `djcore`.
"""

from ._blend import Blend
from ._classifier import FisherKernelClassifier
from ._densities import unfrozen
from ._features import FisherFeatures
from ._functions import fisher_kernel, fisher_scores
from ._information import FeatureMap
from ._logistic import KernelLogisticRegression
from ._machine import Kernel, KernelExpansion
from ._proteins import ProteinMap, of_proteins
from ._rows import count_rows, indexable, take_rows

__all__ = [
    "FisherFeatures",
    "FisherKernelClassifier",
    "KernelLogisticRegression",
    "fisher_kernel",
    "fisher_scores",
]
