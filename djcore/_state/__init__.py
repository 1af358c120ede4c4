"""Each estimator's fitted state as named fields, for model files and pickles. It imports none."""

from .models import (
    HMM_STATE,
    JOINT_STATE,
    LINEAR_STATE,
    MIXTURE_STATE,
    MULTILABEL_STATE,
    PROFILE_STATE,
    TUNED_STATE,
    density_attributes,
    is_compact,
    linear_attributes,
    linear_coefficients,
    linear_model,
    multilabel_attributes,
    n_scores,
    read_columns,
    write_columns,
)
from .sources import SOURCE_STATES
from .stream import (
    DensityState,
    FirstRows,
    HingeState,
    LinearState,
    RowsSeen,
    SourceGroup,
    WeightedState,
    shortened,
    widened,
)
