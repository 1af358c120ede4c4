"""Multithreaded passes of the `dense_ops` kernels over arrays."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import dense_ops
from .arrays import Array
from .threads import parallel_map, split


def _elementwise(kernel: Callable[[Array, Array], None], x: Array) -> Array:
    flat, out = x.ravel(), np.empty(x.size, x.dtype)
    parallel_map(lambda part: kernel(flat[part], out[part]), split(x.size, 1))
    return out.reshape(x.shape)


def exp(x: Array) -> Array:
    """Elementwise."""
    return _elementwise(dense_ops.exp, x)


def expm1(x: Array) -> Array:
    """Elementwise, to an absolute error of double precision's."""
    return _elementwise(dense_ops.expm1, x)


def log(x: Array) -> Array:
    """Elementwise."""
    return _elementwise(dense_ops.log, x)


def logsumexp(scores: Array) -> Array:
    """Along each row."""
    scores, out = np.ascontiguousarray(scores), np.empty(len(scores), scores.dtype)
    chunks = split(len(scores), 2 * scores.shape[1])
    parallel_map(lambda rows: dense_ops.logsumexp(scores[rows], out[rows]), chunks)
    return out


def softmax(scores: Array) -> Array:
    """Along each row."""
    out, (n, width) = np.array(scores, order="C"), scores.shape
    ranges = np.zeros(n, np.int32), np.full(n, width, np.int32)
    residuals(out, np.zeros(width), *ranges, np.ones(n, out.dtype), 1)
    return out


def residuals(
    scores: Array, bias: Array, first: Array, last: Array, weights: Array, g: float
) -> tuple[float, float, Array]:
    """Turn `scores` (n_samples, n_components) into the objective's gradient in them.

    Row i's class has the components `first[i]` to `last[i] - 1`; g is the generative weight.
    Returns the weighted sums of log p(class | x) and of log p(x), and the new column sums.
    """
    width = scores.shape[1]

    def run(rows: slice) -> Array:
        sums = np.zeros(width + 2)
        dense_ops.residuals(scores[rows], bias, first[rows], last[rows], weights[rows], g, sums)
        return sums

    sums = np.sum(parallel_map(run, split(len(scores), 3 * width + 5)), axis=0)
    return float(sums[0]), float(sums[1]), sums[2:]


def column_sums(values: Array, weights: Array) -> Array:
    """`weights @ values`, summed in double precision."""

    def run(rows: slice) -> Array:
        sums = np.zeros(values.shape[1])
        dense_ops.column_sums(values[rows], weights[rows], sums)
        return sums

    return np.sum(parallel_map(run, split(len(values), 0.5 * values.shape[1])), axis=0)


@dataclass(frozen=True)
class Table:
    """theta (n_groups, n_components), as offsets from `pooled` (n_groups,)."""

    link: int
    theta: Array
    pooled: Array
    group_sizes: Array
    #: Each row's weight in the penalty.
    penalty_factor: Array

    def _rows(self, rows: slice) -> tuple[Array, int, Array, Array, Array]:
        return (
            self.theta[rows],
            self.link,
            self.pooled[rows],
            self.group_sizes[rows],
            self.penalty_factor[rows],
        )

    def partition(self) -> tuple[Array, Array]:
        """The log-partitions (n_components,), and theta's sums by group size and penalty factor."""
        width = self.theta.shape[1]

        def run(rows: slice) -> Array:
            out = np.zeros((4, width))
            out[0] = -np.inf
            dense_ops.table_partition(*self._rows(rows), out)
            return out

        parts = np.stack(parallel_map(run, split(len(self.theta), 1.5 * width)), axis=1)
        maxima, total, sums = parts[0], parts[1], parts[2:].sum(axis=1)
        if self.link == dense_ops.LINK_SIGMOID:
            return total.sum(axis=0), sums
        highest = maxima.max(axis=0)
        return highest + np.log((total * np.exp(maxima - highest)).sum(axis=0)), sums

    def gradient(
        self,
        counts: Array,
        weight_sum: Array,
        ridge: float,
        prior: float,
        out: Array,
        log_norm: Array | None = None,
    ) -> float:
        """Fill `out` as dj_table_terms describes, and return the penalised sum of squares.

        With `log_norm`, the penalty is on the parameters less that.
        """
        out, terms = out.reshape(counts.shape), np.zeros((3, len(weight_sum)))
        terms[0] = weight_sum
        if log_norm is not None:
            terms[1:] = log_norm - log_norm.mean(), log_norm

        def run(rows: slice) -> float:
            table = self._rows(rows)
            return dense_ops.table_gradient(*table, counts[rows], terms, ridge, prior, out[rows])

        return sum(parallel_map(run, split(len(self.theta), 2 * len(weight_sum))))
