"""Kernel logistic regression: `loss(K a + b) + a' K a / 2`, in the dual variables a."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .._kernels import Array


@dataclass(frozen=True)
class KernelObjective:
    #: K times an array of shape (n_samples, n_scores), and K's diagonal.
    multiply: Callable[[Array], Array]
    gram_diag: Array
    #: Each row's class, and C times its weight.
    codes: Array
    costs: Array
    n_classes: int
    fit_intercept: bool
    #: If K = X X', makes X, which is (n_samples, n_features).
    features: Callable[[], Array] | None = None
    n_features: int = 0


class KernelSolution(NamedTuple):
    #: Of shape (n_samples, n_scores), where two classes have one score.
    dual_coef: Array
    intercept: Array
    #: Of shape (n_features, n_scores), if they were solved for directly.
    weights: Array | None = None
