"""Newton's method on the weights, for narrow linear problems that defeat the dual.

A kernel squares the columns' scales, so one column of prices leaves the others in its rounding.
"""

from __future__ import annotations

import numpy as np

from .._kernels import Array
from .kernel_newton import Dual, LogisticLoss

MOST_WEIGHTS = 1000


def solve_primal(
    X: Array, loss: LogisticLoss, intercept: bool, tol: float, max_iter: int
) -> tuple[Dual, Array]:
    """The dual variables that the weights imply, and the weights."""
    centre = np.median(X, axis=0) * intercept
    X = np.column_stack([X - centre, np.full(len(X), float(intercept))])
    width, n_classes = X.shape[1], loss.targets.shape[1]
    ridge = np.r_[np.ones(width - 1), 0][:, None]

    def objective(W: Array) -> float:
        return loss.value(X @ W) + float((ridge * W**2).sum()) / 2

    W, converged, n_iter = np.zeros((width, n_classes)), False, 0
    while not converged and n_iter < max_iter:
        gradient, n_iter = ridge * W - X.T @ loss.at(X @ W), n_iter + 1
        hessian = np.empty((width, n_classes, width, n_classes))
        for k, unit in enumerate(np.eye(n_classes)):
            for j, weights in enumerate(loss.times(loss.transposed_times(unit[None])).T):
                hessian[:, j, :, k] = (X.T * weights) @ X + np.diag(ridge[:, 0]) * (j == k)
        matrix = hessian.reshape(W.size, W.size)
        scale = np.maximum(matrix.diagonal(), 1e-300) ** -0.5
        matrix = matrix * scale[:, None] * scale + 1e-13 * np.eye(W.size)
        step = -(scale * np.linalg.solve(matrix, scale * gradient.ravel())).reshape(W.shape)
        value, gain = objective(W), -float(np.vdot(gradient, step))
        converged = gain <= max(tol, 1e-14) * value
        while objective(W + step) > value and np.abs(step).max() > 1e-300:
            step /= 2
        W = W + step
    return Dual(loss.at(X @ W), W[-1] - centre @ W[:-1], n_iter, converged), W[:-1]
