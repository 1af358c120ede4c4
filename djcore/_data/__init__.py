"""Checks and encodes the caller's X, y and weights."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
from .cells import (
    BLANKS,
    ISO_DATE,
    distinct_values,
    holds_vectors,
    is_identifier,
    is_numeric,
    parse_number,
    spelling,
    stray_word,
)
from .dataset import ColumnInfo, CooEntries, Dataset, Documents, as_dataset
from .input_format import InputFormat

if TYPE_CHECKING:
    from .batches import read_multilabel_set, read_training_set
    from .bins import bin_edges, median_shares
    from .label_sets import LABEL_FORMS, LabelFormat, LabelSets, read_label_sets, same_labels
    from .labels import (
        Labels,
        by_class,
        encode_labels,
        is_marked,
        numpy_labels,
        read_labels,
        row_weights,
        union,
    )
    from .targets import ClassCounts, Targets
    from .training_set import LabeledRows, TrainingSet, WeightedRows, rows_of, weights_of, zeroed
    from .vectors import check_vectors, stacked_vectors
else:
    # The first prediction of a text does not wait for these.
    __getattr__ = lazy_exports(
        __name__,
        ".labels",
        ".label_sets",
        ".vectors",
        ".bins",
        ".targets",
        ".training_set",
        ".batches",
    )
