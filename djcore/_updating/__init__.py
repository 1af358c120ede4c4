"""From a fitted model and a batch of rows to the next model. Nothing given is changed."""

from .batch import (
    StreamBatch,
    StreamLimits,
    declared_classes,
    labelled_batch,
    multilabel_batch,
    unlabelled_batch,
)
from .density import capped_density, update_density
from .first_rows import StreamStep
from .joint import HingeStream
from .linear import update_linear
from .multilabel import update_multilabel
from .weighted import update_weighted
