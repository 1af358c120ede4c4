"""The class and the weight of each training row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._kernels import Array
from .._shards import Shards


@dataclass(frozen=True)
class Targets:
    """One shard's classes and weights, each (n_samples,). An unlabelled row's class is -1."""

    classes: Array
    weights: Array
    #: Class k owns components `component_offsets[k]` to `component_offsets[k + 1] - 1`.
    component_offsets: Array
    #: If given, the unlabelled rows' class probabilities, which they train on as soft labels.
    soft_labels: Array | None = None
    #: If given, the unlabelled rows' likeliest classes, which only the start uses.
    initial_labels: Array | None = None

    @property
    def has_conditional(self) -> Array:
        """The rows that have a conditional term."""
        return (self.classes >= 0) | (self.soft_labels is not None)

    def component_ranges(self) -> tuple[Array, Array]:
        """Each row's range of components. Without a label, it is all of them."""
        offsets = self.component_offsets.astype(np.int32)
        first, last = np.append(offsets[:-1], offsets[0]), np.append(offsets[1:], offsets[-1])
        return first[self.classes], last[self.classes]

    def take(self, rows: Array | slice) -> Targets:
        def taken(values: Array | None) -> Array | None:
            if values is None:
                return None
            unlabelled = self.classes < 0
            return values[(np.cumsum(unlabelled) - 1)[rows][unlabelled[rows]]]

        labeled = self.classes[rows], self.weights[rows]
        return Targets(
            *labeled, self.component_offsets, taken(self.soft_labels), taken(self.initial_labels)
        )

    def with_initial_labels(self) -> Targets:
        """With the unlabelled rows given their likeliest classes."""
        if self.initial_labels is None:
            return self
        classes = self.classes.copy()
        classes[classes < 0] = self.initial_labels
        return replace(self, classes=classes, soft_labels=None, initial_labels=None)


class ClassCounts(NamedTuple):
    """Totals over all the shards. The last entry of each sum is for the unlabelled rows."""

    component_offsets: Array
    counts: Array
    weight_sum: Array
    #: The weight of the rows that have a conditional term.
    conditional_weight: float
    has_soft_labels: bool

    @classmethod
    def of(cls, targets: Shards[Targets]) -> ClassCounts:
        component_offsets, counts, weight_sum, has_soft = zip(*targets.collect(_count), strict=True)
        total, soft = np.sum(weight_sum, axis=0), any(has_soft)
        conditional_weight = float(total.sum() if soft else total[:-1].sum())
        return cls(component_offsets[0], np.sum(counts, axis=0), total, conditional_weight, soft)

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @property
    def sizes(self) -> Array:
        """Each class's number of components."""
        return np.diff(self.component_offsets)


def _count(targets: Targets) -> tuple[Array, Array, Array, bool]:
    n, shifted = len(targets.component_offsets), targets.classes + 1
    counts, weight_sum = (np.roll(np.bincount(shifted, w, n), -1) for w in (None, targets.weights))
    return targets.component_offsets, counts, weight_sum, targets.soft_labels is not None
