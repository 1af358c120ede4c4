"""Matrices, however they are stored, and their products."""

from .counted_weights import CountedWeights
from .huffman import HuffmanTree, RotatedRows
from .layout import (
    ArrangedMatrix,
    ColumnGroups,
    arrange,
    as_sparse,
    fastest_format,
    indptr_from_lengths,
    is_tall,
    used_columns,
)
from .lazy_matrix import LazyDense, LazyMatrix, fixed_slices
from .matrix import DenseMatrix, Matrix, SparseMatrix
from .missing import MissingMask, split_missing
from .quantiles import QuantileSketch
from .sparse_rank_one import SparseMinusRankOne
from .sparse_weights import SparseWeights, SparsityPattern
from .validation import as_float, checked_csr, checked_csr_any_dtype, float_type
from .weights import DenseWeights, Int8Weights, Weights
