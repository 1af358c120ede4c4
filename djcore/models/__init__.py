"""The estimators: they check input, call down, and name the results.

This package is internal, and may change in any release. Import these names from `djcore`.
"""

from ._base import Threaded
from ._dask import blockwise
from ._differentiable import Differentiable
from ._hmm import HMM
from ._joint import JointDensityClassifier
from ._joint_cv import JointDensityClassifierCV
from ._loglinear import LogLinearClassifier
from ._mixture import Mixture
from ._multilabel import MultiLabelClassifier
from ._profile import ProfileHMM
from ._sequential import SequenceModel

__all__ = [
    "HMM",
    "JointDensityClassifier",
    "JointDensityClassifierCV",
    "LogLinearClassifier",
    "Mixture",
    "MultiLabelClassifier",
    "ProfileHMM",
]
