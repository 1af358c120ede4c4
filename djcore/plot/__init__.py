"""Pictures of fitted models, and a report as one HTML page. docs/guide/plots.md shows them.

The pictures need matplotlib, which is loaded when the first is drawn. The report does not.
"""

from ._borders import class_borders
from ._components import component_images, top_words
from ._progress import training_curve, tuning_path
from ._report import report

__all__ = [
    "class_borders",
    "component_images",
    "report",
    "top_words",
    "training_curve",
    "tuning_path",
]
