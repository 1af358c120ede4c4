"""What the rows should be classed as, and how much each counts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._kernels import Array, Team
from .._shards import Shards


@dataclass(frozen=True)
class Targets:
    """One shard's. An unlabelled row's class is -1."""

    classes: Array
    weights: Array
    #: Class k owns components `edges[k]` to `edges[k + 1] - 1`.
    edges: Array
    #: If given, the unlabelled rows' class probabilities, which they train on as soft labels.
    guesses: Array | None = None
    #: If given, the unlabelled rows' likeliest classes, which only the start uses.
    hints: Array | None = None

    @property
    def taught(self) -> Array:
        """The rows that have a conditional term."""
        return (self.classes >= 0) | (self.guesses is not None)

    def owned(self) -> tuple[Array, Array]:
        """Each row's range of components. Without a label, it is all of them."""
        edges = self.edges.astype(np.int32)
        first, last = np.append(edges[:-1], edges[0]), np.append(edges[1:], edges[-1])
        return first[self.classes], last[self.classes]

    def take(self, rows: Array | slice) -> Targets:
        def taken(of_unlabelled: Array | None) -> Array | None:
            if of_unlabelled is None:
                return None
            unlabelled = self.classes < 0
            return of_unlabelled[(np.cumsum(unlabelled) - 1)[rows][unlabelled[rows]]]

        own = self.classes[rows], self.weights[rows]
        return Targets(*own, self.edges, taken(self.guesses), taken(self.hints))

    def hinted(self) -> Targets:
        """With the hints as labels."""
        if self.hints is None:
            return self
        classes = self.classes.copy()
        classes[classes < 0] = self.hints
        return replace(self, classes=classes, guesses=None, hints=None)


class Census(NamedTuple):
    """Of all the shards' targets. The last entry of `counts` and `mass` is for unlabelled rows."""

    edges: Array
    counts: Array
    mass: Array
    #: The weight of the rows that have a conditional term.
    taught: float
    has_guesses: bool

    @classmethod
    def of(cls, targets: Shards[Targets]) -> Census:
        edges, counts, mass, guessed = zip(*targets.each(_count), strict=True)
        total, soft = np.sum(mass, axis=0), any(guessed)
        taught = float(total.sum() if soft else total[:-1].sum())
        return cls(edges[0], np.sum(counts, axis=0), total, taught, soft)

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @property
    def sizes(self) -> Array:
        """Each class's number of components."""
        return np.diff(self.edges)


def _count(targets: Targets, team: Team) -> tuple[Array, Array, Array, bool]:
    n, shifted = len(targets.edges), targets.classes + 1
    counts, mass = (np.roll(np.bincount(shifted, w, n), -1) for w in (None, targets.weights))
    return targets.edges, counts, mass, targets.guesses is not None
