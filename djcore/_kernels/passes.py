"""The passes of `blocks`, on a team's threads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import blocks
from .arrays import Array
from .threads import Team, split


def _elementwise(kernel: Callable[[Array, Array], None], x: Array, team: Team) -> Array:
    flat, out = x.ravel(), np.empty(x.size, x.dtype)
    team.map(lambda part: kernel(flat[part], out[part]), split(x.size, 1))
    return out.reshape(x.shape)


def exp(x: Array, team: Team) -> Array:
    return _elementwise(blocks.exp, x, team)


def log(x: Array, team: Team) -> Array:
    return _elementwise(blocks.log, x, team)


def logsumexp(scores: Array, team: Team) -> Array:
    """Along each row."""
    scores, out = np.ascontiguousarray(scores), np.empty(len(scores), scores.dtype)
    pieces = split(len(scores), 2 * scores.shape[1])
    team.map(lambda rows: blocks.logsumexp(scores[rows], out[rows]), pieces)
    return out


def softmax(scores: Array, team: Team) -> Array:
    """Along each row."""
    out, (n, width) = np.array(scores, order="C"), scores.shape
    everything = np.zeros(n, np.int32), np.full(n, width, np.int32)
    residuals(out, np.zeros(width), *everything, np.ones(n, out.dtype), 1, team)
    return out


def residuals(
    scores: Array, bias: Array, first: Array, last: Array, weights: Array, g: float, team: Team
) -> tuple[float, float, Array]:
    """Turn `scores` into the objective's derivative with respect to them.

    Returns the weighted sums of log p(class | x) and of log p(x), and the new column sums.
    """
    width = scores.shape[1]

    def run(rows: slice) -> Array:
        sums = np.zeros(width + 2)
        blocks.residuals(scores[rows], bias, first[rows], last[rows], weights[rows], g, sums)
        return sums

    sums = np.sum(team.map(run, split(len(scores), 3 * width + 5)), axis=0)
    return float(sums[0]), float(sums[1]), sums[2:]


def column_sums(block: Array, weights: Array, team: Team) -> Array:
    """`weights @ block`, summed in double precision."""

    def run(rows: slice) -> Array:
        sums = np.zeros(block.shape[1])
        blocks.column_sums(block[rows], weights[rows], sums)
        return sums

    return np.sum(team.map(run, split(len(block), 0.5 * block.shape[1])), axis=0)


@dataclass(frozen=True)
class Table:
    """Parameters of (merged columns, components), as departures from a base that all share."""

    link: int
    theta: Array
    base: Array
    copies: Array
    #: Each row's weight in the penalty.
    stiffness: Array

    def _rows(self, rows: slice) -> tuple[Array, int, Array, Array, Array]:
        return self.theta[rows], self.link, self.base[rows], self.copies[rows], self.stiffness[rows]

    def partition(self, team: Team) -> tuple[Array, Array]:
        """Each component's log-partition, and its sums of theta by copies and by stiffness."""
        width = self.theta.shape[1]

        def run(rows: slice) -> Array:
            out = np.zeros((4, width))
            out[0] = -np.inf
            blocks.table_partition(*self._rows(rows), out)
            return out

        parts = np.stack(team.map(run, split(len(self.theta), 1.5 * width)), axis=1)
        top, total, sums = parts[0], parts[1], parts[2:].sum(axis=1)
        if self.link == blocks.LINK_SIGMOID:
            return total.sum(axis=0), sums
        highest = top.max(axis=0)
        return highest + np.log((total * np.exp(top - highest)).sum(axis=0)), sums

    def gradient(
        self,
        counts: Array,
        mass: Array,
        ridge: float,
        prior: float,
        team: Team,
        out: Array,
        log_norm: Array | None = None,
    ) -> float:
        """Fill `out` as dj_table_terms describes, and return the penalised sum of squares.

        With `log_norm`, the penalty is on the parameters less that.
        """
        terms = np.zeros((3, len(mass)))
        terms[0] = mass
        if log_norm is not None:
            terms[1:] = log_norm - log_norm.mean(), log_norm

        def run(rows: slice) -> float:
            table = self._rows(rows)
            return blocks.table_gradient(*table, counts[rows], terms, ridge, prior, out[rows])

        return sum(team.map(run, split(len(self.theta), 2 * len(mass))))
