"""Prediction from fitted parameters, with no training code."""

from .calibration import Calibration
from .explain import Explanation
from .scores import class_scores, log_normalized
