"""Adds a batch to logistic regression."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._data import Targets, WeightedRows
from .._families import Regularizer
from .._fitting import linear_coefficients_of
from .._inference import LinearCoefficients, linear_encoder
from .._kernels import Array
from .._linalg import ColumnGroups, DenseMatrix, Matrix, SparseMatrix, as_sparse
from .._losses import SoftmaxLoss
from .._shards import LocalShards
from .._solvers import Monitor
from .._state import LinearState, RowsSeen
from ..sources import bind_linear
from ..training import Term
from .batch import StreamBatch, StreamLimits
from .recentered import ABSENT_LOGIT, RecenteredObjective
from .replay import draw_counts, replay_sizes

_SEED = 0x5EED_11EA
# Rows with at most this share of non-zeros are drawn as counts, and others as Gaussians.
_MAX_SPARSE_DENSITY = 0.1
_MAX_DRAWN_CELLS = 1 << 23


def update_linear(
    old: LinearCoefficients,
    state: LinearState,
    batch: StreamBatch,
    limits: StreamLimits,
    C: float,
    monitor: Monitor,
) -> tuple[LinearCoefficients, LinearState]:
    """Only the columns that some row has had take part."""
    width, n_classes = batch.dataset.n_columns, len(batch.classes)
    X, decay = linear_encoder(width).encode(batch.dataset), limits.decay(len(batch.weights))
    rng = np.random.default_rng([_SEED, state.seen.n_updates])
    faded, entries = batch.faded(state.seen, decay), as_sparse(X)
    seen, is_used = batch.added_to(faded), np.zeros(width, bool)
    is_used[entries.indices] = is_used[state.columns] = is_used[0] = True
    columns, places = np.flatnonzero(is_used), np.cumsum(is_used, dtype=np.int32) - 1
    if isinstance(X, DenseMatrix):
        X = DenseMatrix(X.values[:, columns].astype(np.float64, order="C"))
    else:
        values, shape = entries.values.astype(np.float64), (X.shape[0], len(columns))
        X = SparseMatrix(entries.indptr, places[entries.indices], values, shape)
    moments = np.zeros((2, len(columns)))
    moments[:, places[state.columns]] = state.means, state.deviations
    moments[1] = moments[1] ** 2 + moments[0] ** 2

    table, intercept = old.rows(columns).astype(np.float64), np.asarray(old.intercept, np.float64)
    if len(batch.old_positions) == 2:
        table, intercept = np.hstack([-table, table]) / 2, np.r_[-intercept, intercept] / 2
    table, is_new = (
        batch.by_class(table - table.mean(axis=1, keepdims=True)),
        faded.class_weights == 0,
    )
    intercept = batch.by_class(intercept - intercept.mean())
    # A class that has had no row is far behind at the mean row.
    level = np.logaddexp.reduce((intercept + moments[0] @ table)[~is_new])
    table[:, is_new], intercept[is_new] = 0, level + ABSENT_LOGIT

    n_replayed = replay_sizes(faded.class_weights, faded.n_rows, len(batch.weights))
    replayed = _drawn(table, moments, state.row_entries, faded, C, n_replayed, rng)
    replay_weights = (faded.class_weights / n_replayed.clip(1)).repeat(n_replayed)
    shards = LocalShards([WeightedRows(X, batch.weights), WeightedRows(replayed, replay_weights)])
    family, data = bind_linear(shards, n_classes)
    # Two classes get opposite halves of the one vector that scikit-learn penalises.
    term = Term(family, data, Regularizer(0.0, 0.0, C / (2 if n_classes == 2 else 1)))
    assert batch.codes is not None
    targets = Targets(batch.codes, batch.weights, np.arange(n_classes + 1))
    table = table[family.groups.representatives]
    before = np.append(table, intercept + family.center @ table)
    objective = RecenteredObjective.of([term], targets, replay_weights, SoftmaxLoss(), before)
    start, arrives = before.copy(), np.flatnonzero(is_new & (seen.class_weights > 0))
    start[table.size + arrives] += np.log(seen.class_weights[arrives] / faded.weight) - ABSENT_LOGIT
    found = linear_coefficients_of(family, *objective.split(objective.solve([start], monitor)))

    sums = [X.column_sums(batch.weights, squared=squared) for squared in (False, True)]
    means, squares = (faded.weight * moments + sums) / seen.weight
    n_entries = faded.weight * state.row_entries + batch.weights @ np.diff(entries.indptr)
    deviations = np.sqrt(np.maximum(squares - means**2, 0))
    state = LinearState(seen, columns, means, deviations, float(n_entries / seen.weight))
    return _placed(found, columns, old), state


def _placed(
    found: LinearCoefficients, columns: Array, old: LinearCoefficients
) -> LinearCoefficients:
    """Among all the columns, in the old form and precision. The others' coefficients are zero."""
    rows = found.rows(slice(None))
    is_used = np.zeros(len(old.table if old.groups is None else old.groups.group_of), bool)
    is_used[columns] = True
    groups = None if old.groups is None else ColumnGroups.of_used(is_used)
    groups = groups if groups is not None and groups.merges else None
    dtype = np.result_type(old.table, np.float32)
    table = np.zeros((len(is_used) if groups is None else len(columns) + 1, rows.shape[1]), dtype)
    table[columns if groups is None else slice(-1)] = rows
    return LinearCoefficients(groups, table, found.intercept.astype(dtype))


def _drawn(
    table: Array,
    moments: Array,
    row_entries: float,
    seen: RowsSeen,
    C: float,
    n_rows: Array,
    rng: np.random.Generator,
) -> Matrix:
    """Rows of each class, with independent columns.

    A class's density is the pooled one times the exponential of its score, as the model's
    probabilities imply. At the optimum its rows' sum exceeds the expected one by its weights / C.
    """
    (means, squares), weights = moments, np.maximum(seen.class_weights, 1e-300)
    centered = table - (table @ seen.class_weights / seen.weight)[:, None]
    is_sparse = row_entries <= _MAX_SPARSE_DENSITY * len(means)
    if is_sparse or n_rows.sum() * len(means) > _MAX_DRAWN_CELLS:
        # A signed column is drawn by its size, and then given its class's sign.
        unit = float(np.sqrt(squares.sum() / row_entries)) if row_entries else 1.0
        sizes = np.maximum(np.abs(means), 0.1 * squares / unit)
        signs = np.where(means[:, None] + squares[:, None] * centered < 0, -1, 1)
        signs[means * unit > 0.1 * squares] = 1
        rates = sizes[:, None] * np.exp((unit * signs * centered).clip(-5, 5))
        rates *= sizes.sum() / np.maximum(rates.sum(axis=0), 1e-300)
        rates = (rates + signs * table / (C * weights) * (n_rows > 0)).clip(0)
        rows = draw_counts(rates.T, n_rows, unit, rng)
        classes = np.arange(len(n_rows)).repeat(n_rows).repeat(np.diff(rows.indptr))
        rows.data *= signs[rows.indices, classes]
        return SparseMatrix.of(sparse.csr_array(rows))
    variance = np.maximum(squares - means**2, 0)
    shifts = variance[:, None] * centered
    # The columns' variance is that within the classes and that of their means together.
    between = shifts**2 @ seen.class_weights / seen.weight / np.where(variance > 0, variance, 1)
    within = 2 / (1 + np.sqrt(1 + 4 * between))
    noise = np.sqrt(within * variance) * rng.standard_normal((n_rows.sum(), len(means)))
    return DenseMatrix(means + (within * shifts.T).repeat(n_rows, axis=0) + noise)
