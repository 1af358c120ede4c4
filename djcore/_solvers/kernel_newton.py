"""Kernel logistic regression, solved for its dual variables.

With c the rows' weights times C, the optimum has a = c (y - p), and scores K a. For two classes
that is a = c S lambda, where lambda in [0, 1] maximises sum(c H(lambda)) - a' K a / 2. Each Newton
step solves a system in the rows by conjugate gradients, so K is only ever multiplied by.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from .._kernels import Array
from .._linalg import QuantileSketch

_MOST_INNER, _SMALL = 2000, 150
_NEAR, _LOST = 1e-4, 1e14
_INDEFINITE = "The kernel is not positive semi-definite."
_OVERFLOW = "The kernel overflows. Scale X, or lower C or the degree."


class Dual(NamedTuple):
    #: (rows, classes), or (rows, 1) for two classes.
    coefficients: Array
    intercept: Array
    n_iter: int
    converged: bool


class LogisticLoss:
    def __init__(self, codes: Array, n_classes: int, costs: Array) -> None:
        self.binary, self.costs = n_classes == 2, costs[:, None]
        self.targets = codes[:, None] == (1 if self.binary else np.arange(n_classes))

    def value(self, scores: Array) -> float:
        if self.binary:
            return float(
                (self.costs * np.logaddexp(0, np.where(self.targets, -1, 1) * scores)).sum()
            )
        return float(self.costs[:, 0] @ (logsumexp(scores, axis=1) - scores[self.targets]))

    def at(self, scores: Array) -> Array:
        """Move to these scores, and return the dual variables that they ask for."""
        if self.binary:
            p, q = expit(scores), expit(-scores)
            self._root = np.sqrt(self.costs * p * q)
            return self.costs * np.where(self.targets, q, -p)
        self._p = softmax(scores, axis=1)
        self._root = np.sqrt(self.costs * self._p)
        return self.costs * (self.targets - self._p)

    # The Hessian in the scores is B B'.
    def times(self, z: Array) -> Array:
        z = self._root * z
        return z if self.binary else z - self._p * z.sum(axis=1, keepdims=True)

    def transposed_times(self, v: Array) -> Array:
        return self._root * (v if self.binary else v - (self._p * v).sum(axis=1, keepdims=True))

    def precondition(self, r: Array, diagonal: Array) -> Array:
        """Invert the system with K cut down to its diagonal."""
        damped = r / (1 + diagonal * self._root**2)
        if self.binary:
            return damped
        # Everything stays orthogonal to sqrt(p), along which B is zero.
        q = np.sqrt(self._p)
        return damped - q * (q * damped).sum(axis=1, keepdims=True)


def _bearable(costs: Array, diagonal: Array, typical: float) -> Array:
    """Lower the cost of a row that is so long that its steps would be lost in rounding.

    It can still pull as hard as all the other rows together, so the optimum hardly moves.
    """
    lost = (costs * diagonal > _LOST) & (diagonal > typical) & (typical > 0)
    enough = costs.sum() * np.sqrt(typical / np.where(lost, diagonal, 1))
    return np.where(lost, np.minimum(costs, enough), costs)


def solve(
    multiply: Callable[[Array], Array],
    diagonal: Array,
    codes: Array,
    n_classes: int,
    costs: Array,
    intercept: bool,
    tol: float,
    max_iter: int,
) -> Dual:
    """Stops when the duality gap is below `tol` of the objective."""
    if not diagonal.max() < 1e250:
        raise ValueError(_OVERFLOW)
    typical = float(QuantileSketch(diagonal, costs).median())
    loss = LogisticLoss(codes, n_classes, _bearable(costs, diagonal, typical))
    a, Ka = np.zeros((2, *loss.targets.shape))
    b = np.zeros(a.shape[1])
    # The intercept is free, but each step in it is priced as one more, very long, feature.
    reach = 1e3 * (typical + 1 / costs.sum()) * intercept
    objective = loss.value(Ka)
    for n_iter in range(max_iter + 1):
        wanted = loss.at(Ka + b)
        g, g_b = a - wanted, -wanted.sum(axis=0)
        Kg = multiply(g)
        gap = float(np.vdot(g, Kg) + reach * g_b @ g_b)
        if not np.isfinite(gap):
            raise ValueError(_OVERFLOW)
        if gap < -1e-6 * (objective + np.vdot(np.abs(g), np.abs(Kg))):
            raise ValueError(_INDEFINITE)
        if gap <= 2 * tol * objective and n_iter:
            return Dual(wanted, b, n_iter, True)
        if n_iter == max_iter:
            break
        z, Kz = _newton(loss, multiply, diagonal[:, None], reach, Kg + reach * g_b, gap)
        step, K_step, step_b = z - g, Kz - Kg, reach * (z.sum(axis=0) - g_b)
        slope, length = float(np.vdot(g, K_step) + g_b @ step_b), 1.0
        while length > 1e-9:
            new_a, new_Ka, new_b = a + length * step, Ka + length * K_step, b + length * step_b
            new = float(np.vdot(new_a, new_Ka)) / 2 + loss.value(new_Ka + new_b)
            if new <= objective + 1e-4 * length * min(slope, 0):
                break
            length /= 2
        if not new < (1 - 1e-15) * objective:
            # Rounding hides any further gain, which is harmless only near the optimum.
            return Dual(a, b, n_iter + 1, gap <= _NEAR * objective)
        a, Ka, b, objective = new_a, new_Ka, new_b, new
    return Dual(a, b, max_iter, False)


def _newton(
    loss: LogisticLoss,
    multiply: Callable[[Array], Array],
    diagonal: Array,
    reach: float,
    pull: Array,
    gap: float,
) -> tuple[Array, Array]:
    """B z and K B z, where (I + B' K B) z = B' pull. The step is B z less the gradient."""
    r = loss.transposed_times(pull)
    Bz, KBz = np.zeros((2, *r.shape))
    direction = loss.precondition(r, diagonal)
    size, decrement = float(np.vdot(r, direction)), gap
    # Exact steps cost a small system nothing, and make a weight of 2 exactly the row twice.
    slack = 1e-20 if r.size <= _SMALL else 0.03
    for _ in range(min(2 * r.size + 10, _MOST_INNER)):
        # The step's error, in the Hessian's norm, is at most the residual's length.
        if np.vdot(r, r) <= slack * max(decrement, 1e-14 * gap) or size <= 0:
            break
        Bd = loss.times(direction)
        KBd = multiply(Bd)
        image = direction + loss.transposed_times(KBd + reach * Bd.sum(axis=0))
        if (bend := float(np.vdot(direction, image))) <= 0:
            raise ValueError(_INDEFINITE)
        length = size / bend
        Bz += length * Bd
        KBz += length * KBd
        r -= length * image
        decrement -= length * size
        preconditioned = loss.precondition(r, diagonal)
        previous, size = size, float(np.vdot(r, preconditioned))
        direction = preconditioned + size / previous * direction
    return Bz, KBz
