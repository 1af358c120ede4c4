"""Choices that are made on held-out rows."""

from .calibration import calibrate
from .folds import make_folds
