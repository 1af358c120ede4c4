"""Newton's method on the weights, for narrow linear problems on which the dual stalls.

A kernel squares the columns' scales, so one column of prices leaves the others in its rounding.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels import Array
from .._losses import LogisticLoss
from ..training import KernelObjective, KernelSolution
from .base import Problem, Result
from .monitor import Monitor


@dataclass(frozen=True)
class PrimalNewton:
    #: The Hessian is dense, and has this many rows at the most.
    max_weights: int = 1000

    def supports(self, problem: Problem) -> bool:
        objective = problem.objective
        if not isinstance(objective, KernelObjective) or objective.gram.features is None:
            return False
        n_scores = 1 if objective.n_classes == 2 else objective.n_classes
        return objective.gram.n_features * n_scores <= self.max_weights

    def solve(self, problem: Problem, start: Callable[[], Any], monitor: Monitor) -> Result:
        objective = problem.objective
        loss, X = (
            LogisticLoss(objective.codes, objective.n_classes, objective.costs),
            objective.gram.features(),
        )
        center = np.median(X, axis=0) * objective.fit_intercept
        X = np.column_stack([X - center, np.full(len(X), float(objective.fit_intercept))])
        width, n_scores = X.shape[1], loss.targets.shape[1]
        ridge = np.r_[np.ones(width - 1), 0][:, None]

        def value_at(W: Array) -> float:
            return loss.value(X @ W) + float((ridge * W**2).sum()) / 2

        W = np.zeros((width, n_scores))
        monitor.history[:] = [value_at(W)]
        while not monitor.reason:
            residuals, B = loss.derivatives(X @ W)
            gradient = ridge * W - X.T @ residuals
            hessian = np.empty((width, n_scores, width, n_scores))
            for k, unit in enumerate(np.eye(n_scores)):
                for j, weights in enumerate(B.times(B.transposed_times(unit[None])).T):
                    hessian[:, j, :, k] = (X.T * weights) @ X + np.diag(ridge[:, 0]) * (j == k)
            matrix = hessian.reshape(W.size, W.size)
            scale = np.maximum(matrix.diagonal(), 1e-300) ** -0.5
            matrix = matrix * scale[:, None] * scale + 1e-13 * np.eye(W.size)
            step = -(scale * np.linalg.solve(matrix, scale * gradient.ravel())).reshape(W.shape)
            value, decrement = monitor.history[-1], -float(np.vdot(gradient, step))
            while (new_value := value_at(W + step)) > value and np.abs(step).max() > 1e-300:
                step /= 2
            W = W + step
            monitor.history.append(new_value)
            if decrement <= max(monitor.tol, 1e-14) * value:
                monitor.reason = "tolerance"
            elif monitor.n_iter == monitor.max_iter:
                monitor.reason = "max_iter"
        solution = KernelSolution(loss.derivatives(X @ W)[0], W[-1] - center @ W[:-1], W[:-1])
        return Result(solution, monitor, self)
