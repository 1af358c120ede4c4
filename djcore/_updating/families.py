"""Carries a fitted source over to a family with a batch's new terms, categories and components.

A family that is not named here needs only `sample`, and `parameters` that go component by
component.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._data import WeightedRows, as_dataset
from .._families import (
    BernoulliFamily,
    CategoricalFamily,
    DiagonalFamily,
    DirichletFamily,
    GaussianFamily,
    MultinomialFamily,
    SmoothCategoricalFamily,
    TableFamily,
)
from .._inference import Columns, Encoder, FittedSource
from .._kernels import Array
from .._linalg import ColumnGroups, DenseMatrix, Matrix, SparseMatrix, as_sparse
from .._shards import LocalShards
from ..sources import Source
from .replay import draw_counts

# The log probability, beside the rarest known one, of a term or category that no row has had.
_ABSENT = -25.0
# Under the smooth penalty, the highest log probability of such a category.
_RARE = -7.0
# Up to this many columns, a table family's own `sample` is quick enough, though it is dense.
_MAX_DENSE_COLUMNS = 512


class Components(NamedTuple):
    #: For each, its old position or -1.
    old: Array
    #: The component of each replayed row, rising, among the old ones.
    replayed: Array
    #: For each replayed row, the row of the batch whose missing cells it takes, or -1.
    batch_rows: Array | None = None

    def blanked(self, replayed: Array, is_missing: Array, mark: float) -> Array:
        """Complete rows beside a batch that is not would make a missing cell a sign of its classes.

        `is_missing` is the batch's mask.
        """
        if self.batch_rows is not None and is_missing.any():
            replayed[is_missing[self.batch_rows] & (self.batch_rows >= 0)[:, None]] = mark
        return replayed

    def expand(self, values: Array, axis: int = 0) -> Array:
        """Values for the old components as values for all. A new one gets their mean."""
        padded = np.concatenate([values, values.mean(axis, keepdims=True)], axis)
        return padded.take(self.old, axis)

    def draw(self, sample: Callable[[int, int], Any]) -> list[Any]:
        """`sample(component, n)` for the replayed rows."""
        return [sample(k, n) for k, n in enumerate(np.bincount(self.replayed).tolist()) if n]


class CarriedSource(NamedTuple):
    family: Any
    #: The old density.
    theta: Array
    #: Where to start from: there, a new term or category is no longer impossible.
    start: Array
    #: Masks of theta: the parameters of new components, and those of new terms or categories.
    is_new_component: Array
    is_new_column: Array
    #: The replayed rows, as the family's `prepare` takes them.
    replayed: Any


#: The first five fields of `CarriedSource`.
_Resized = tuple[Any, Array, Array, Array, Array]


def carried(
    source: Source,
    encoder: Encoder,
    old_columns: Array | None,
    components: Components,
    batch: WeightedRows,
    replay_weights: Array,
    totals: Array,
    rng: np.random.Generator,
) -> CarriedSource:
    """`encoder` has grown, as `old_columns` says, and gave the batch's rows. `totals` has the
    mean `row_total` of each old component."""
    _, old, theta, params = fitted = source._fitted
    if isinstance(old, TableFamily):
        return _table(fitted, old_columns, components, batch.rows, totals, rng)
    drawn = components.draw(lambda k, n: old.sample(params, k, n, rng))
    if isinstance(old, CategoricalFamily):
        assert old_columns is not None
        resized = resized_categorical(fitted, encoder, old_columns, components)
        codes = components.blanked(np.concatenate(drawn), batch.rows < 0, -1)
        plain = CarriedSource(*resized, codes)
        return plain if old.median_shares is None or np.isinf(source.C_) else _smoothed(plain)
    replayed, n_components = _joined(drawn, components, batch.rows), len(components.old)
    if isinstance(old, GaussianFamily | DirichletFamily):
        # Their prior and their units are those of all the rows, which the first few may not show.
        parts = [(batch.rows.dense(), batch.weights), (replayed.values, replay_weights)]
        shards = LocalShards([WeightedRows(as_dataset(X), weights) for X, weights in parts])
        family = source._bind(Columns(replayed.shape[1]), shards, n_components).family
    else:
        family = copy.copy(old)
        family.n_components, family.size = n_components, old.size // old.n_components * n_components

    def adopted(change: Array) -> Array:
        if isinstance(old, GaussianFamily):
            return _gaussian_theta(family, old, params, components, change)
        parameters = old.parameters(theta, params).reshape(old.n_components, -1)
        change = np.outer(change, np.linspace(1, 2, parameters.shape[1]))
        return family.with_parameters((components.expand(parameters) + change).ravel())[1]

    # The new components' parameters are those that move when they do.
    same, moved = (adopted(step * (components.old < 0)) for step in (0.0, 0.1))
    return CarriedSource(family, same, same, same != moved, np.zeros(len(same), bool), replayed)


def _smoothed(plain: CarriedSource) -> CarriedSource:
    """Under the smooth penalty, as the old rows were fitted.

    That measures the distance from `pooled`, so a new category cannot be impossible in the old
    density. It is rare there instead, and the same in every component.
    """
    is_new = plain.is_new_column.reshape(-1, plain.family.n_components)[:, 0]
    plain.family.pooled[is_new] = plain.family.pooled[is_new].clip(max=_RARE)
    family = SmoothCategoricalFamily(plain.family)
    theta = family.adopt(plain.family, plain.family.logits(plain.start))
    assert theta is not None
    return plain._replace(
        family=family, theta=theta, start=theta, is_new_column=np.zeros_like(plain.is_new_column)
    )


def _joined(drawn: list[Any], components: Components, batch: Any) -> Any:
    """Arrays as one matrix, or encoded sequences as one set of them."""
    if isinstance(drawn[0], np.ndarray):
        return DenseMatrix(
            components.blanked(np.concatenate(drawn), np.isnan(batch.dense()), np.nan)
        )
    letters, lengths = zip(*((part.letters, part.lengths) for part in drawn), strict=True)
    return drawn[0].of(np.concatenate(letters), np.concatenate(lengths))


def _gaussian_theta(
    family: Any, old: Any, params: Any, components: Components, change: Array
) -> Array:
    """A column that did not vary before has the pooled density in every component."""
    scaler, varying = family.scaler, family.scaler.varying
    is_old, scale = np.isin(varying, old.scaler.varying), scaler.scale[varying]
    mean = (old.mean(params) - scaler.center)[:, varying] / scale * is_old
    mean, spread = components.expand(mean) + change[:, None], old.covariance(params)
    if isinstance(old, DiagonalFamily):
        variance = components.expand(np.where(is_old, spread[:, varying] / scale**2, 1))
        return family.adopt(family, params._replace(mean=mean, variance=variance + change[:, None]))
    matrices = spread[..., varying[:, None], varying] / np.outer(scale, scale)
    matrices = np.where(np.outer(is_old, is_old), matrices, np.eye(len(scale)))
    matrices = (
        matrices[None] if family.shared else components.expand(matrices) + change[:, None, None]
    )
    return family.adopt(family, params._replace(mean=mean, covariance=matrices))


def _with_new_rows(
    pooled: Array, table: Array, old_rows: Array, components: Components
) -> tuple[Array, tuple[Array, Array, Array, Array]]:
    """From a table (n_old, n_old_components) of log ratios to the `pooled` probabilities: the new
    `pooled`, and then the theta, the start and the masks of `CarriedSource`."""
    is_new = old_rows < 0
    pooled = np.append(pooled, pooled.min(initial=0))[old_rows]
    start = components.expand(np.vstack([table, np.zeros(table.shape[1])])[old_rows], 1)
    by_component, by_row = np.broadcast_arrays(components.old < 0, is_new[:, None])
    theta = start + _ABSENT * by_row
    return pooled, (theta.ravel(), start.ravel(), by_component.ravel(), by_row.ravel())


def resized_categorical(
    fitted: FittedSource, encoder: Any, old_columns: Array, components: Components
) -> _Resized:
    """The family for an encoder's categories, and its thetas."""
    sizes = np.array([len(values) for values in encoder.categories])
    family = CategoricalFamily(sizes, len(components.old))
    # With no category at all, the table has a dummy row.
    old_rows = old_columns if sizes.any() else np.full(1, -1)
    family.pooled, rest = _with_new_rows(fitted.family.pooled, fitted.params, old_rows, components)
    if (shares := fitted.family.median_shares) is not None:
        family.median_shares = np.append(shares, -1)[old_rows]
    return family, *rest


def resized_table(
    fitted: FittedSource, groups: ColumnGroups, old_columns: Array | None, components: Components
) -> _Resized:
    """As `resized_categorical`, for these groups of columns. None may join two old groups."""
    _, old, _, params = fitted
    columns = groups.representatives if old_columns is None else old_columns[groups.representatives]
    old_rows, table = np.append(old.groups.group_of, -1)[columns], params.table.theta
    is_multinomial = isinstance(old, MultinomialFamily)
    table = table - params.log_norm if is_multinomial else table
    pooled, rest = _with_new_rows(old.column_pooled(), table, old_rows, components)
    if not isinstance(old, BernoulliFamily):
        pooled = pooled + np.log(groups.group_sizes)
    if is_multinomial:
        pooled = pooled - np.logaddexp.reduce(pooled)
    family = type(old)(groups, pooled, len(components.old), np.dtype(np.float64))
    if is_multinomial:
        family.lengths = old.lengths
    return family, *rest


def _table(
    fitted: FittedSource,
    old_columns: Array | None,
    components: Components,
    rows: Matrix,
    totals: Array,
    rng: np.random.Generator,
) -> CarriedSource:
    _, old, _, params = fitted
    X = as_sparse(rows)
    groups = ColumnGroups.singletons(X.shape[1])
    if old_columns is None and old.groups.merges and not np.isnan(X.values.min(initial=0)):
        # In a wide matrix, the columns that no row has had stay merged.
        used = old.groups.group_of != old.groups.group_sizes.argmax()
        used[X.indices] = True
        groups = ColumnGroups.of_used(used)
    resized = resized_table(fitted, groups, old_columns, components)

    is_multinomial = isinstance(old, MultinomialFamily)
    if not is_multinomial and X.shape[1] <= _MAX_DENSE_COLUMNS:
        drawn = components.draw(lambda k, n: old.sample(params, k, n, rng))
        return CarriedSource(*resized, _joined(drawn, components, X))
    natural = old.natural(params)
    if isinstance(old, BernoulliFamily):
        # The rate at which a Poisson count is above zero as often.
        rates = np.logaddexp(0, natural)
    else:
        rates = np.exp(natural - params.log_norm) * totals if is_multinomial else np.exp(natural)
    columns = np.arange(X.shape[1]) if old_columns is None else np.flatnonzero(old_columns >= 0)
    means = (old.groups.expand(column) for column in rates.T)
    replayed = draw_counts(means, np.bincount(components.replayed), typical_entry(X), rng)
    values = np.ones_like(replayed.data) if isinstance(old, BernoulliFamily) else replayed.data
    indices, shape = columns[replayed.indices].astype(np.int32), (replayed.shape[0], X.shape[1])
    return CarriedSource(
        *resized, SparseMatrix(replayed.indptr.astype(np.int64), indices, values, shape)
    )


def typical_entry(X: SparseMatrix) -> float:
    """The size of a draw at which counts vary about as much as X's entries."""
    values = np.nan_to_num(X.values).astype(np.float64)
    return float(values @ values / values.sum()) if values.any() else 1.0
