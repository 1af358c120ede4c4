"""The weights during dual coordinate descent.

Given the counts X'R, for residuals R, one table of weights has a gradient of zero. A
`PrimalState` stays near that table, and knows how it moves with a small change in the counts.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from .._data import Targets
from .._families import MIN_PSEUDO_COUNT, Regularization, Regularizer, TableParams, TableScorer
from .._kernels import Array, dual_cd, parallel_map, passes, split
from .._linalg import SparseMatrix

# The most that the logarithm of a Lagrange multiplier moves at once.
_MAX_LOG_STEP = 0.7


class PrimalPoint(NamedTuple):
    params: TableParams
    #: What the logits must gain for `params` to give the scores that an epoch saw.
    offsets: Array
    cost: Regularization
    #: An estimate of the loss that is due to the table's not being normalised.
    error: float


class PrimalState(Protocol):
    #: Both are (n_features, n_classes). The second is how far each weight moves for a unit of its
    #: count: at most C over its penalty factor.
    theta: Array
    inv_hessian_diag: Array
    #: The attributes that a checkpoint needs.
    saved: tuple[str, ...] = ("theta",)

    def before_epoch(self) -> None:
        """Correct theta and `inv_hessian_diag`."""

    def after_epoch(self) -> PrimalPoint:
        """The point to evaluate, once an epoch has changed theta in place."""


class LinearPrimalState(PrimalState):
    """The weights are C times the counts, as in LIBLINEAR, so they are always exact."""

    def __init__(self, family: TableScorer, reg: Regularizer) -> None:
        self._family, self._ridge = family, reg.ridge
        self.theta = np.zeros((len(family.pooled), family.n_components), family.dtype)
        self.inv_hessian_diag = np.repeat(
            (reg.C / family.penalty_factor)[:, None], family.n_components, axis=1
        )

    def before_epoch(self) -> None:
        pass

    def after_epoch(self) -> PrimalPoint:
        family = self._family
        params = family.unpack(self.theta.ravel())

        def run(rows: slice) -> float:
            theta = self.theta[rows]
            return float(np.einsum("vl,vl->v", theta, theta) @ family.groups.group_sizes[rows])

        squares = sum(parallel_map(run, split(len(self.theta), family.n_components + 5)))
        return PrimalPoint(params, params.log_norm, Regularization(0, self._ridge * squares / 2), 0)


class MultinomialPrimalState(PrimalState):
    """A component's probabilities must sum to 1, so it has a Lagrange multiplier: its expected
    number of words. Given those, the table's rows are independent, and each is a small softmax
    regression."""

    saved = ("theta", "inv_hessian_diag", "_counts", "_multipliers")

    def __init__(
        self, family: TableScorer, X: SparseMatrix, targets: Targets, reg: Regularizer
    ) -> None:
        self._family, self._ridge = family, reg.ridge
        self._prior = reg.g * max(reg.alpha, MIN_PSEUDO_COUNT)
        # At the initial dual, a row's only residual is g times its weight, in its class.
        residuals = (reg.g * targets.weights).astype(family.dtype)
        counts = X.class_sums(targets.classes.astype(np.int32), residuals, family.n_components)
        counts += self._prior * family.group_sizes[:, None]
        self._counts = counts
        # A row's residuals always sum to g times its weight, so these never change.
        self._totals = counts @ np.ones(family.n_components, counts.dtype)
        self._multipliers = passes.column_sums(counts, np.ones_like(self._totals))
        self.theta, self.inv_hessian_diag = np.zeros_like(counts), np.empty_like(counts)
        self.before_epoch()
        self.after_epoch()

    def _pass(self, *, normalize: bool) -> list[Any]:
        family, n_classes = self._family, self._family.n_components
        tables = [self.theta, self.inv_hessian_diag, self._counts, self._totals]
        tables += [family.pooled, family.group_sizes, family.penalty_factor]
        log_multipliers = np.log(self._multipliers)

        def run(rows: slice) -> Array | None:
            sums = np.zeros((5, n_classes)) if normalize else None
            parts: Any = [table[rows] for table in tables]
            dual_cd.multinomial_pass(log_multipliers, self._ridge, sums, *parts)
            return sums

        return parallel_map(run, split(len(self.theta), 6 * n_classes + 10))

    def before_epoch(self) -> None:
        self._pass(normalize=False)

    def after_epoch(self) -> PrimalPoint:
        family, multipliers = self._family, self._multipliers
        expected, derivatives, *sums, squares = np.sum(self._pass(normalize=True), axis=0)
        log_norm = np.log(expected / multipliers)
        # The penalty is on normalised parameters, and so are these terms of it.
        centered_log_norm, centered_sums = log_norm - log_norm.mean(), sums[1] - sums[1].mean()
        total_factor = family.penalty_factor.sum(dtype=np.float64)
        error = self._ridge * total_factor * (centered_log_norm @ centered_log_norm) / 2
        penalty = self._ridge * (squares.sum() / 2 - centered_log_norm @ centered_sums) + error
        prior = -self._prior * (sums[0] - len(family.groups.group_of) * log_norm).sum()

        # A Newton step on the multipliers, whose sum is fixed.
        fraction = multipliers / multipliers.sum()
        slope = (derivatives - fraction * (2 * expected - multipliers)) / (
            multipliers * (1 - fraction)
        )
        moved = fraction * np.exp(
            np.clip(log_norm / slope.clip(1e-6), -_MAX_LOG_STEP, _MAX_LOG_STEP)
        )
        self._multipliers = moved * (multipliers.sum() / moved.sum())
        params = TableParams(family.table(self.theta.ravel()), log_norm, np.array(sums))
        return PrimalPoint(params, np.zeros_like(log_norm), Regularization(prior, penalty), error)
