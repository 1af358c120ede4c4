"""Prediction from fitted parameters, with no training code."""

from .calibration import Calibration
from .explanation import Explanation, explain_scores
from .scores import class_scores, log_normalized
