"""Rows as the statistics of independent Gaussians, which the kernels make as they go."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from .._kernels import Array, ThreadPool, gaussian, n_chunks
from .._shards import TreeSum
from .gaussian import FARTHEST, Standardizer

# Each piece copies the table and adds up its sums, so it is short only where rows are few.
_FEWEST_ROWS_A_PIECE, _ROWS_A_PIECE = 256, 2048


@lru_cache
def _cut(n: int, width: int, n_components: int) -> list[slice]:
    row_ns = (width + 8) * (n_components + 4) * 0.4
    # A third of the cost makes longer pieces than usual, since each has more to set up.
    count = n_chunks(n * row_ns / 3, max_chunks=min(max(n // _ROWS_A_PIECE, 8), 64))
    count = max(min(count, n // _FEWEST_ROWS_A_PIECE), 1)
    return [slice(n * k // count, n * (k + 1) // count) for k in range(count)]


@dataclass(frozen=True)
class GaussianFeatures:
    """A row's are z; its squares; if there are gaps, where z is observed; and 1.

    A table, and sums, have a row for each feature and a column for each component.
    """

    raw: Array
    #: The varying columns, in C order. Usually this is `raw` itself.
    values: Array
    #: Their centres, and the inverses of their spreads.
    units: Array
    has_missing: bool

    @classmethod
    def of(
        cls, raw: Array, standardizer: Standardizer, *, complete: bool = False
    ) -> GaussianFeatures:
        """With `complete`, gaps are not looked for, and one gives NaN."""
        columns = standardizer.varying
        values = raw if len(columns) == raw.shape[1] else raw.take(columns, axis=1)
        values = np.require(values, requirements=["C", "A"])
        scale = 1 / np.maximum(standardizer.spread[columns], 1e-300)
        has_missing = not complete and bool(np.isnan(values.max(initial=0)))
        return cls(raw, values, np.array([standardizer.centre[columns], scale]), has_missing)

    def take(self, rows: Array | slice) -> GaussianFeatures:
        raw = self.raw[rows]
        values = raw if self.values is self.raw else self.values[rows]
        return replace(self, raw=raw, values=np.ascontiguousarray(values))

    def _runs(
        self, rows: slice, n_components: int, single: bool = False
    ) -> gaussian.FeatureProducts:
        values = self.values[rows]
        return gaussian.FeatureProducts(
            values, self.units, FARTHEST, self.has_missing, n_components, single
        )

    def _new_sums(self, n_components: int) -> Array:
        return np.empty(((2 + self.has_missing) * self.values.shape[1] + 1, n_components))

    def _total(self, run: Callable[[slice], Any], n_components: int, pool: ThreadPool) -> Any:
        pieces = _cut(*self.values.shape, n_components)
        if len(pieces) == 1:
            return run(pieces[0])
        total = TreeSum()
        pool.map(lambda k: total.put(k, run(pieces[k])), range(len(pieces)))
        return total.result()

    def product(self, table: Array, pool: ThreadPool, out: Array, add: bool) -> None:
        n = table.shape[1]
        pieces = _cut(*self.values.shape, n)
        pool.map(lambda rows: self._runs(rows, n).product(table, out[rows], add), pieces)

    def transposed_product(self, R: Array, pool: ThreadPool) -> Array:
        R, n = R.astype(np.float64, copy=False), R.shape[1]

        def run(rows: slice) -> Array:
            sums = self._new_sums(n)
            self._runs(rows, n).transposed_product(R[rows], sums)
            return sums

        return np.asarray(self._total(run, n, pool))

    def expect(
        self, table: Array, weights: Array, pool: ThreadPool, *, single: bool = False
    ) -> tuple[float, Array]:
        """The log-likelihood under a table of log joint densities, and the sums by posterior.

        With `single`, each run of rows is worked on in float32.
        """
        weights, n = np.ascontiguousarray(weights, np.float64), table.shape[1]

        def run(rows: slice) -> tuple[float, Array]:
            sums = self._new_sums(n)
            return self._runs(rows, n, single).e_step(table, weights[rows], sums), sums

        likelihood, sums = self._total(run, n, pool)
        return likelihood, sums
