"""Checks and encodes the caller's X, y and weights."""

from .batches import examples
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
from .dataset import Cells, Dataset, Documents, Header, as_dataset, reorder
from .input_format import Layout
from .labels import Labels, by_class, is_marked, read_labels, row_weights
from .targets import Census, Targets
from .training_set import Examples, Weighted, rows_of, weights_of
