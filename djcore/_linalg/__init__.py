"""Matrices, however they are stored, and their products."""

from .huffman import Tree, Turned
from .layout import (
    Arranged,
    ColumnGroups,
    arrange,
    as_sparse,
    is_tall,
    offsets,
    quickest,
    used_columns,
)
from .lazy_matrix import DensePart, Part, runs
from .matrix import DenseMatrix, Matrix, SparseMatrix
from .missing import Gaps, split_gaps
from .quantiles import Tally
from .sparse_rank_one import SparsePart
from .validation import checked_csr, checked_entries, float_type, in_floats
