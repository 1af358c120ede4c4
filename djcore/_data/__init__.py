"""Checks and encodes the caller's X, y and weights."""

from .batches import read_multilabel_set, read_training_set
from .bins import bin_edges
from .cells import (
    BLANKS,
    ISO_DATE,
    distinct_values,
    is_identifier,
    is_numeric,
    parse_number,
    spelling,
    stray_word,
)
from .dataset import ColumnInfo, CooEntries, Dataset, Documents, as_dataset
from .input_format import InputFormat
from .label_sets import LABEL_FORMS, LabelFormat, LabelSets, read_label_sets, same_labels
from .labels import Labels, by_class, encode_labels, is_marked, read_labels, row_weights, union
from .targets import ClassCounts, Targets
from .training_set import LabeledRows, TrainingSet, WeightedRows, rows_of, weights_of, zeroed
