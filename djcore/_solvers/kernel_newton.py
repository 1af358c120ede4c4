"""Newton's method on the dual variables of kernel logistic regression.

With c the rows' weights times C, the optimum has a = c (y - p), and scores K a. For two classes
that is a = c S lambda, where lambda in [0, 1] maximises sum(c H(lambda)) - a' K a / 2. Each step
solves a system in the rows by conjugate gradients, so K is only ever multiplied by.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels import Array
from .._linalg import QuantileSketch
from .._losses import HessianFactor, LogisticLoss
from ..training import KernelObjective, KernelSolution
from .base import Problem, Result
from .monitor import Monitor

_INDEFINITE = "The kernel is not positive semi-definite."
_OVERFLOW = "The kernel overflows. Scale X, or lower C or the degree."


@dataclass(frozen=True)
class KernelNewton:
    """Stops when the duality gap is below `tol` of the objective."""

    max_cg_iterations: int = 2000
    #: Up to this many unknowns a step is exact, which makes a weight of 2 exactly the row twice.
    max_exact_size: int = 150
    #: Where rounding hides any further gain, a relative gap below this counts as converged.
    near_optimum: float = 1e-4
    #: A row whose cost times K_ii is above this would have its steps lost in rounding.
    max_row_curvature: float = 1e14

    def supports(self, problem: Problem) -> bool:
        return isinstance(problem.objective, KernelObjective)

    def solve(self, problem: Problem, start: Callable[[], Any], monitor: Monitor) -> Result:
        objective = problem.objective
        if not objective.gram.diagonal.max() < 1e250:
            raise ValueError(_OVERFLOW)
        median = QuantileSketch(objective.gram.diagonal, objective.costs).median()
        loss = LogisticLoss(
            objective.codes, objective.n_classes, self._capped_costs(objective, median)
        )
        a, Ka = np.zeros((2, *loss.targets.shape))
        b = np.zeros(a.shape[1])
        # The intercept is free, but each step in it is priced as one more, very long, feature.
        intercept_gram = 1e3 * (median + 1 / objective.costs.sum()) * objective.fit_intercept
        value = loss.value(Ka)
        monitor.history.append(value)
        while True:
            residuals, hessian = loss.derivatives(Ka + b)
            # The gradient in a is K g.
            g, g_b = a - residuals, -residuals.sum(axis=0)
            Kg = objective.gram.multiply(g)
            gap = float(np.vdot(g, Kg) + intercept_gram * g_b @ g_b)
            if not np.isfinite(gap):
                raise ValueError(_OVERFLOW)
            if gap < -1e-6 * (value + np.vdot(np.abs(g), np.abs(Kg))):
                raise ValueError(_INDEFINITE)
            if gap <= 2 * monitor.tol * value and monitor.n_iter:
                monitor.reason, a = "tolerance", residuals
                break
            if monitor.n_iter == monitor.max_iter:
                monitor.reason = "max_iter"
                break
            z, Kz = self._conjugate_gradients(
                objective, hessian, intercept_gram, Kg + intercept_gram * g_b, gap
            )
            step, K_step, step_b = z - g, Kz - Kg, intercept_gram * (z.sum(axis=0) - g_b)
            slope, length = float(np.vdot(g, K_step) + g_b @ step_b), 1.0
            while length > 1e-9:
                new_a, new_Ka, new_b = a + length * step, Ka + length * K_step, b + length * step_b
                new_value = float(np.vdot(new_a, new_Ka)) / 2 + loss.value(new_Ka + new_b)
                if new_value <= value + 1e-4 * length * min(slope, 0):
                    break
                length /= 2
            if not new_value < (1 - 1e-15) * value:
                monitor.history.append(value)
                if gap <= self.near_optimum * value:
                    monitor.reason = "precision"
                elif monitor.n_iter == monitor.max_iter:
                    monitor.reason = "max_iter"
                break
            a, Ka, b, value = new_a, new_Ka, new_b, new_value
            monitor.history.append(value)
        return Result(KernelSolution(a, b), monitor, self)

    def _capped_costs(self, objective: KernelObjective, median: float) -> Array:
        """A capped row still weighs as much as all the others, so the optimum hardly moves."""
        costs, gram_diag = objective.costs, objective.gram.diagonal
        capped = (costs * gram_diag > self.max_row_curvature) & (gram_diag > median) & (median > 0)
        cap = costs.sum() * np.sqrt(median / np.where(capped, gram_diag, 1))
        return np.where(capped, np.minimum(costs, cap), costs)

    def _conjugate_gradients(
        self,
        objective: KernelObjective,
        B: HessianFactor,
        intercept_gram: float,
        gradient: Array,
        gap: float,
    ) -> tuple[Array, Array]:
        """B z and K B z, where (I + B' K B) z = B' gradient. The Newton step is B z - g."""
        gram_diag, r = objective.gram.diagonal[:, None], B.transposed_times(gradient)
        Bz, KBz = np.zeros((2, *r.shape))
        direction = B.precondition(r, gram_diag)
        rho, decrement = float(np.vdot(r, direction)), gap
        forcing = 1e-20 if r.size <= self.max_exact_size else 0.03
        for _ in range(min(2 * r.size + 10, self.max_cg_iterations)):
            # The step's error, in the Hessian's norm, is at most the residual's length.
            if np.vdot(r, r) <= forcing * max(decrement, 1e-14 * gap) or rho <= 0:
                break
            Bd = B.times(direction)
            KBd = objective.gram.multiply(Bd)
            image = direction + B.transposed_times(KBd + intercept_gram * Bd.sum(axis=0))
            if (curvature := float(np.vdot(direction, image))) <= 0:
                raise ValueError(_INDEFINITE)
            length = rho / curvature
            Bz += length * Bd
            KBz += length * KBd
            r -= length * image
            decrement -= length * rho
            preconditioned = B.precondition(r, gram_diag)
            previous_rho, rho = rho, float(np.vdot(r, preconditioned))
            direction = preconditioned + rho / previous_rho * direction
        return Bz, KBz
