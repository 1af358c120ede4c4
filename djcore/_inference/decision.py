"""From probabilities to a class, or to none."""

from typing import Any, NamedTuple

import numpy as np

from .._fields import unwrapped
from .._kernels import Array


class DecisionRule(NamedTuple):
    """The default takes the likeliest class, and never abstains."""

    #: For two classes: the position of the one that is chosen if its probability is at least
    #: `threshold`. With None, the likelier is chosen.
    positive: int = 1
    threshold: float | None = None
    #: A row gets no class if that of its choice is less probable than this.
    min_confidence: float = 0.0

    def choose(self, proba: Array) -> Array:
        """Each row's class (n_samples,), before abstention, from (n_samples, n_classes)."""
        if self.threshold is None:
            return proba.argmax(axis=1)
        is_positive = proba[:, self.positive] >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)

    def decide(self, proba: Array) -> Array:
        """As `choose`, with -1 where it abstains."""
        chosen = self.choose(proba)
        return np.where(proba[np.arange(len(proba)), chosen] >= self.min_confidence, chosen, -1)

    def labels(self, classes: Array, positions: Array) -> Array:
        """The classes at `decide`'s positions. If it may abstain: as objects, with None for -1."""
        if not self.min_confidence:
            return classes[positions]
        labels = classes[positions].astype(object)
        labels[positions < 0] = None
        return labels


LIKELIEST = DecisionRule()


def rule_of(estimator: Any) -> DecisionRule:
    """That of any classifier, or of a `FittedModel`."""
    rule = getattr(unwrapped(estimator), "rule", None)
    return rule if isinstance(rule, DecisionRule) else LIKELIEST
