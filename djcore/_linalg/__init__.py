"""Matrices, however they are stored, and their products."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports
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
from .sparse_weights import SparseWeights, SparsityPattern
from .validation import as_float, checked_csr, checked_csr_any_dtype, float_type
from .weights import DenseWeights, Int8Weights, Weights

if TYPE_CHECKING:
    from .counted_weights import CountedWeights
    from .huffman import HuffmanTree, RotatedRows
    from .quantiles import QuantileSketch
    from .sparse_rank_one import SparseMinusRankOne
else:
    # The first prediction of a text does not wait for these.
    __getattr__ = lazy_exports(
        __name__, ".counted_weights", ".quantiles", ".sparse_rank_one", ".huffman"
    )
