"""What is kept of the probabilities that a model gave to rows that it had not seen."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from .._inference import DecisionRule, top_indices
from .._kernels import Array


class HeldOutPredictions(NamedTuple):
    #: Each row's two likeliest classes, best first, and their probabilities: (n_samples, 2).
    top: Array
    top_proba: Array
    #: Of shape (n_samples,). A class that the model does not have is -1.
    true: Array
    weights: Array

    @classmethod
    def of(cls, proba: Array, true: Array, weights: Array) -> Self:
        """From probabilities (n_samples, n_classes)."""
        top = top_indices(proba, 2)
        return cls(top, np.take_along_axis(proba, top, axis=1).astype(np.float64), true, weights)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def proba_of(self, classes: Array | int) -> Array:
        """The probability (n_samples,) of one of each row's two classes."""
        return np.where(self.top[:, 0] == classes, self.top_proba[:, 0], self.top_proba[:, 1])

    def chosen(self, rule: DecisionRule) -> Array:
        """Each row's class (n_samples,), before abstention."""
        if rule.threshold is None:
            return self.top[:, 0]
        return rule.choose(np.column_stack([self.proba_of(0), self.proba_of(1)]))
