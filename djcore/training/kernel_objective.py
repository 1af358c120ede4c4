"""Kernel logistic regression: `loss(K a + b) + a' K a / 2`, in the dual variables a."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from .._kernels import Array


class GramOperator(NamedTuple):
    """A kernel matrix K of shape (n_samples, n_samples), which need not be built."""

    #: K times an array of shape (n_samples, n_scores).
    multiply: Callable[[Array], Array]
    diagonal: Array
    #: If K = X X', a function that builds X, of shape (n_samples, n_features).
    features: Callable[[], Array] | None = None
    n_features: int = 0


@dataclass(frozen=True)
class KernelObjective:
    gram: GramOperator
    #: Each sample's class index, and C times its weight.
    codes: Array
    costs: Array
    n_classes: int
    fit_intercept: bool


class KernelSolution(NamedTuple):
    #: Of shape (n_samples, n_scores), where two classes have one score.
    dual_coef: Array
    intercept: Array
    #: Of shape (n_features, n_scores), if they were solved for directly.
    weights: Array | None = None
