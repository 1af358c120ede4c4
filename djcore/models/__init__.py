"""The estimators: they check input, call down, and name the results.

This package is internal, and may change in any release. Import these names from `djcore`.
"""

from ._base import OnColumns, Threaded
from ._differentiable import Differentiable
from ._hmm import HMM
from ._joint import JointDensityClassifier
from ._joint_cv import JointDensityClassifierCV
from ._lazy import blockwise
from ._loglinear import LogLinearClassifier, Merged
from ._mixture import Mixture
from ._profile import ProfileHMM
from ._sequential import SequenceModel
from ._space import SEARCHED

__all__ = [
    "HMM",
    "JointDensityClassifier",
    "JointDensityClassifierCV",
    "LogLinearClassifier",
    "Mixture",
    "ProfileHMM",
]
