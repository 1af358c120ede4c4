from __future__ import annotations

import copy
import os
from typing import Any, NamedTuple, Self

import numpy as np

from .._data import WeightedRows, read_training_set
from .._families import LinearScorer, Regularizer
from .._kernels import Array, ThreadPool
from .._linalg import ColumnGroups, SparseMatrix
from .._settings import check_choice, check_number
from .._solvers import em, starts
from .._solvers import selection as fitting
from ..sources import bind_linear
from ..training import Objective, Term
from . import _lazy
from ._base import Classifier

_VAST = 1 << 24


class Merged(NamedTuple):
    """Coefficients, as a table with a row for each column, or for each group of columns."""

    groups: ColumnGroups | None
    table: Array

    def rows_at(self, columns: Array | slice) -> Array:
        return self.table[columns if self.groups is None else self.groups.group_of[columns]]


class LogLinearClassifier(Classifier):
    """Multinomial logistic regression with an L2 penalty: scikit-learn's model, fitted faster.

    Parameters
    ----------
    C : float, default=1.0
        The inverse strength of the penalty, as in `LogisticRegression`. It may be infinite.
    solver : {"auto", "scipy", "native"}, default="auto"
        "auto" takes SciPy's L-BFGS for small problems and the native one for the rest. On sparse
        rows it first tries dual coordinate ascent.
    tol : float, default=1e-4
        Stop when four iterations together lower the loss by less than this share of it, or when
        the duality gap is less than that.
    max_iter : int, default=500
    class_weight : dict, "balanced" or None, default=None
    warm_start : bool, default=False
        Start from the last fit, if it had the same classes and width.
    n_jobs : int or None, default=-1
        Threads; -1 is every core. The result does not depend on it.
    random_state : object, default=None
        Accepted so that the estimator can stand in for scikit-learn's. Nothing here is random.
    verbose : int, default=0
        Above 0, show a progress bar.
    checkpoint : path or None, default=None
        A file for the solver's state. A fit that finds it there goes on from it, and a fit that
        ends removes it.
    checkpoint_every : float, default=60.0
        Seconds between writes of that file.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    coef_ : ndarray of shape (classes, features), or (1, features) for two classes
    intercept_ : ndarray of shape (classes,), or (1,) for two classes
    n_iter_ : int
    converged_ : bool
    history_ : ndarray of shape (n_iter_ + 1,)
        The summed log-loss plus ``||coef_||^2 / (2 C)``, at the start and after each iteration.
    """

    coef_: Array
    intercept_: Array
    #: Stands for `coef_` until that is asked for, where it would be vast and nearly all zeros.
    _merged: Merged | None = None

    def __init__(
        self,
        C: float = 1.0,
        *,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 500,
        class_weight: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float = 60.0,
    ) -> None:
        self.C = C
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.checkpoint = checkpoint
        self.checkpoint_every = checkpoint_every

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X, a sparse matrix, an array or a data frame of numbers."""
        check_number("C", self.C, "(0, inf]")
        check_choice("solver", self.solver, ("auto", "scipy", "native"))
        with self._thread_pool() as pool, self._monitors() as new_monitor:
            given = read_training_set(X, y, sample_weight, pool, class_weight=self.class_weight)
            classes, n_classes = given.classes, len(given.classes)
            rows = given.rows().map(_numbers, type(self).__name__)
            scorer, data = bind_linear(rows, n_classes, pool)
            # Two classes get opposite halves of the one vector that scikit-learn penalises.
            reg = Regularizer(0.0, 0.0, float(self.C) / (2 if n_classes == 2 else 1))
            targets = given.targets(np.arange(n_classes + 1))
            objective = Objective([Term(scorer, data, reg)], targets, 0.0, pool).cut()
            # A sample would miss the outliers.
            descent = fitting.Descent(objective, self.solver, sample=scorer.least_trust == 1)
            monitor = new_monitor()
            cold = objective.join(
                [np.zeros(scorer.size, objective.dtype)],
                em.log_shares(objective.class_counts.weight_sum[:-1]),
            )
            start, swept = self._start(objective, scorer, classes, cold), False
            if start is not cold or monitor.saved:
                theta = descent(start, monitor)
            elif descent.can_sweep:
                theta, _, _, swept = descent.by_sweeps(monitor, lambda: cold)
            else:
                theta = descent(descent.approach(cold), monitor)
            if scorer.least_trust < 1e-3 and monitor.reason != "max_iter" and not swept:
                # An outlier on the wrong side of the border does set its column's scale.
                scorer = copy.copy(scorer)
                scorer.least_trust = 1
                objective = Objective([Term(scorer, data, reg)], targets, 0.0, pool).cut()
                first, monitor = monitor, new_monitor()
                monitor.max_iter -= min(first.n_iter, monitor.max_iter - 1)
                theta = fitting.Descent(objective, self.solver, sample=False)(theta, monitor)
                monitor.history[:1] = first.history
            fitted = _coefficients(scorer, *objective.split(theta))
        self._finish(given.header, monitor, classes_=classes, **fitted)
        if "coef_" not in fitted:
            self.__dict__.pop("coef_", None)
        return self

    def __getattr__(self, name: str) -> Any:
        if name != "coef_" or (merged := self._merged) is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self.coef_, self._merged = merged.rows_at(slice(None)).T, None
        return self.coef_

    def _table(self) -> Merged:
        if self._merged is not None and "coef_" not in self.__dict__:
            return self._merged
        return Merged(None, np.asarray(self.coef_).T)

    def _start(
        self, objective: Objective, scorer: LinearScorer, classes: Array, cold: Array
    ) -> Array:
        if (
            self.warm_start
            and np.array_equal(getattr(self, "classes_", ()), classes)
            and self.n_features_in_ == len(scorer.groups.group_of)
        ):
            table = self._table().rows_at(scorer.groups.representatives)
            intercept = self.intercept_
            if len(classes) == 2:
                table, intercept = np.hstack([-table, table]) / 2, np.r_[-intercept, intercept] / 2
            warm = objective.join([table.ravel()], intercept + scorer.centre @ table)
            return starts.lower(objective, warm, cold)
        return cold

    def _linear(self, X: Any, pool: ThreadPool) -> Array:
        rows = self._dataset(X, pool).numbers(None, type(self).__name__, allow_missing=False)
        groups, table = self._table()
        rows = rows if groups is None else groups.merge(rows, pool)
        if isinstance(rows, SparseMatrix) and rows.values.size < len(table) // 8:
            # A few rows should not pay for converting the whole table.
            used, indices = np.unique(rows.indices, return_inverse=True)
            table = table[np.append(used, 0)]
            rows = SparseMatrix(rows.indptr, indices, rows.values, (rows.shape[0], len(table)))
        block = np.ascontiguousarray(table, np.result_type(table, rows.values))
        return rows.product(block, pool) + np.asarray(self.intercept_, np.float64)

    def _class_scores(self, X: Any, pool: ThreadPool) -> Array:
        scores = self._linear(X, pool)
        return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores

    @_lazy.blockwise(_lazy.decisions)
    def decision_function(self, X: Any) -> Array:
        """``X @ coef_.T + intercept_``; for two classes, the second's log-odds."""
        scores = self._blockwise(X, self._linear)
        return scores[:, 0] if scores.shape[1] == 1 else scores


def _numbers(shard: WeightedRows, pool: ThreadPool, user: str) -> WeightedRows:
    return shard._replace(rows=shard.rows.numbers(None, user, allow_missing=False))


def _coefficients(scorer: LinearScorer, theta: Array, logits: Array) -> dict[str, Any]:
    table = theta.reshape(-1, scorer.n_components)
    if scorer.n_components == 2:
        table, logits = table[:, 1:] - table[:, :1], logits[1:] - logits[:1]
    else:
        # Adding the same to every class changes nothing; the penalised optimum is centred.
        table, logits = table - table.mean(axis=1, keepdims=True), logits - logits.mean()
    intercept = (logits - scorer.centre @ table).astype(theta.dtype)
    groups = scorer.groups
    if len(groups.group_of) * table.shape[1] >= max(_VAST, 8 * table.size):
        return {"_merged": Merged(groups, table), "intercept_": intercept}
    return {"coef_": groups.expand(table).T, "_merged": None, "intercept_": intercept}
