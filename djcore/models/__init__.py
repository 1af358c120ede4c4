"""The estimators: they check input, call down, and name the results."""

from ._joint import JointDensityClassifier
from ._loglinear import LogLinearClassifier
from ._mixture import Mixture

__all__ = ["JointDensityClassifier", "LogLinearClassifier", "Mixture"]
