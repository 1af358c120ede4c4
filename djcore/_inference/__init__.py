"""Prediction from fitted parameters, with no training code."""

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
from .explanation import Explanation, explain, explain_labels
from .linear import LinearCoefficients, linear_encoder
from .model import FittedModel, FittedSource
from .multilabel import MultiLabelModel, ProbabilityCurve
from .novelty import novelty_score
from .scores import class_scores, log_softmax, softmax, top_indices
from .sequence_encoder import SequenceEncoder
