"""Prediction from fitted parameters, with no training code."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from .calibration import NO_CALIBRATION, Calibration
from .decision import LIKELIEST, DecisionRule, rule_of
from .encoders import (
    BinaryEncoder,
    CategoryEncoder,
    Columns,
    DocumentEncoder,
    Encoder,
    NumberEncoder,
    ProportionEncoder,
    checked_terms,
    column_categories,
    column_numbers,
)
from .model import FittedModel, FittedSource
from .scores import class_scores, log_softmax, softmax, top_indices

if TYPE_CHECKING:
    from .coefficients import coef_of, intercept_of
    from .explanation import Explanation, explain, explain_labels
    from .linear import LinearCoefficients, linear_encoder
    from .multilabel import MultiLabelModel, ProbabilityCurve
    from .novelty import novelty_score
    from .sequence_encoder import SequenceEncoder
    from .vectors import VectorEncoder, caching_vectors
else:
    # The first prediction of a text does not wait for these.
    __getattr__ = lazy_exports(
        __name__,
        ".multilabel",
        ".linear",
        ".vectors",
        ".sequence_encoder",
        ".novelty",
        ".explanation",
        ".coefficients",
    )
