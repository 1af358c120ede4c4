"""Shared by the families with one parameter for each column and component.

On complete rows their scores are `X @ theta - outer(row_total, log_norm)`, over merged columns.
"""

from __future__ import annotations

import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._kernels import Array, csr_math, passes
from .._lazy import special
from .._linalg import (
    ColumnGroups,
    DenseWeights,
    Matrix,
    MissingMask,
    SparseMatrix,
    Weights,
    split_missing,
)
from .base import Family, Statistics, Trainable

# Stands in for alpha=0, so that an unseen word has a finite log probability.
MIN_PSEUDO_COUNT = 1e-10


class TableRows(NamedTuple):
    #: With merged columns, and 0 where missing.
    matrix: Matrix
    #: The log-partition's factor in each row's score: its length, or 1.
    row_total: Array
    #: By the data's own columns. Training rows with missing values are never merged.
    missing_mask: MissingMask | None = None
    #: New rows before merging.
    original: Matrix | None = None

    @property
    def has_missing(self) -> bool:
        return self.missing_mask is not None

    def take(self, rows: Array | slice) -> TableRows:
        missing_mask = None if self.missing_mask is None else self.missing_mask.take(rows)
        return TableRows(self.matrix.take(rows=rows), self.row_total[rows], missing_mask)


class TableParams(NamedTuple):
    table: passes.Table
    #: Each component's log-partition, less the pooled density's.
    log_norm: Array
    #: Each component's sums of theta over the data's columns: plain, and by penalty factor.
    sums: Array

    @property
    def weights(self) -> Weights:
        return DenseWeights(self.table.theta)


class TableScorer(Trainable[TableRows, TableParams]):
    """theta is a table of shape (n_groups, n_components); a group is a merged column."""

    link: ClassVar[int]
    #: For tall data, about each column's mean square: a sample of the rows may lack the column.
    mean_squares: Array | None = None

    def __init__(self, groups: ColumnGroups, pooled: Array, n_components: int, dtype: Any) -> None:
        self.groups = groups
        self.n_components = n_components
        self.size = len(pooled) * n_components
        self.dtype = dtype
        # Rounded now, so that training and prediction use the same values.
        self.pooled = pooled.astype(dtype)
        self.penalty_factor = self.group_sizes = groups.group_sizes.astype(dtype)

    def row_total(self, X: Matrix) -> Array:
        return np.ones(X.shape[0])

    def prepare(self, rows: Matrix) -> TableRows:
        filled, missing_mask = split_missing(rows)
        merged = self.groups.merge(filled)
        return TableRows(merged, self.row_total(filled), missing_mask, filled)

    def table(self, theta: Array) -> passes.Table:
        """theta, reshaped, with what the kernels need beside it."""
        columns = (
            a.astype(theta.dtype, copy=False)
            for a in (self.pooled, self.group_sizes, self.penalty_factor)
        )
        return passes.Table(self.link, theta.reshape(-1, self.n_components), *columns)

    def unpack(self, theta: Array) -> TableParams:
        table = self.table(theta)
        return TableParams(table, *table.partition())

    def log_prob(self, params: TableParams, data: TableRows, out: Array, add: bool) -> None:
        outer = data.row_total.astype(out.dtype, copy=False), -params.log_norm.astype(out.dtype)
        params.weights.add_scores(data.matrix, out, outer=outer, overwrite=not add)

    def statistics(self, params: TableParams, data: TableRows, R: Array) -> Statistics:
        row_total = data.row_total.astype(R.dtype, copy=False)
        return data.matrix.transposed_product(R), passes.column_sums(R, row_total)

    def squares(self, data: TableRows, H: Array) -> Array:
        """`(X * X).T @ H`, the conditional loss's part in `hessian_diag`."""
        out = data.matrix.transposed_product(H, squared=True)
        if self.mean_squares is not None:
            total = passes.column_sums(H, np.ones(len(H), H.dtype))
            mean_squares = self.mean_squares.astype(H.dtype)
            csr_math.add_outer(out, mean_squares, (0.3 * total).astype(H.dtype))
        return out


class TableFamily(TableScorer, Family[TableRows, TableParams]):
    def __init__(self, groups: ColumnGroups, pooled: Array, n_components: int, dtype: Any) -> None:
        super().__init__(groups, pooled, n_components, dtype)
        self.n_shared = len(pooled)

    def column_pooled(self) -> Array:
        """The pooled density's natural parameter for one column of each group: (n_groups,)."""
        return self.pooled - np.log(self.groups.group_sizes)

    def natural(self, params: TableParams) -> Array:
        return params.table.theta + self.column_pooled()[:, None].astype(params.table.theta.dtype)

    def sampled_product(self, data: TableRows, D: Array, table: Array) -> Array:
        """`D @ table.T` at the entries of new rows, where the table is by merged column."""
        if isinstance(data.original, SparseMatrix):
            return data.matrix.sampled_product(D, table)
        return D @ self.groups.expand(table).T

    def adopt(self, other: Any, params: TableParams) -> Array | None:
        if type(other) is not type(self) or len(other.groups.group_of) != len(self.groups.group_of):
            return None
        eta = other.natural(params)[other.groups.group_of[self.groups.representatives]]
        return (eta - self.column_pooled()[:, None]).ravel()

    def parameters(self, theta: Array, params: TableParams) -> Array:
        return self.groups.expand(self.natural(params)).T.ravel()

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        family, pooled = copy.copy(self), self.groups.expand(self.column_pooled())
        groups = ColumnGroups.singletons(len(pooled))
        TableFamily.__init__(family, groups, pooled, self.n_components, np.dtype(np.float64))
        return family, (parameters.reshape(self.n_components, -1) - pooled).T.ravel()


def product_at(R: Array, table: Array, rows: Array, columns: Array) -> Array:
    """`(R @ table.T)[rows, columns]`, without the whole product unless most of it is wanted."""
    if len(rows) * R.shape[1] >= len(R) * len(table):
        return (R @ table.T)[rows, columns]
    return np.einsum("el,el->e", R[rows], table[columns])


def log_factorial(x: Array) -> Array:
    return special.gammaln(x.astype(np.float64) + 1)
