"""Accurate, fast classifiers from generative models.

The names here and in `djcore.sources` are the public interface. All else may change.
"""

from . import _built  # noqa: F401
from .models import JointDensityClassifier, LogLinearClassifier, Mixture

__version__ = "0.1.0"
__all__ = ["JointDensityClassifier", "LogLinearClassifier", "Mixture", "__version__"]
