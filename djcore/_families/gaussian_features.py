"""The sufficient statistics of independent Gaussians, computed on the fly by the kernels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from .._kernels import Array, gaussian, n_chunks, parallel_map
from .._shards import TreeSum
from .gaussian import MAX_ABS_Z, Standardizer

# Each chunk copies the table and adds up its sums, so it is short only where rows are few.
_MIN_CHUNK_ROWS, _CHUNK_ROWS = 256, 2048


@lru_cache
def _chunks(n: int, n_features: int, n_components: int) -> list[slice]:
    row_ns = (n_features + 8) * (n_components + 4) * 0.4
    # A third of the cost makes longer chunks than usual, since each has more to set up.
    count = n_chunks(n * row_ns / 3, max_chunks=min(max(n // _CHUNK_ROWS, 8), 64))
    count = max(min(count, n // _MIN_CHUNK_ROWS), 1)
    return [slice(n * k // count, n * (k + 1) // count) for k in range(count)]


@dataclass(frozen=True)
class GaussianFeatures:
    """An implicit matrix whose rows are [z, z^2, observed, 1], with `observed` if `has_missing`.

    Tables and sums have a row for each of its columns, and a column for each component.
    """

    raw: Array
    #: The varying columns, in C order. Usually this is `raw` itself.
    values: Array
    #: Their centres, and the inverses of their scales: (2, n_varying).
    transform: Array
    has_missing: bool

    @classmethod
    def of(cls, raw: Array, scaler: Standardizer, *, complete: bool = False) -> GaussianFeatures:
        """With `complete`, missing values are not looked for, and give NaN."""
        columns = scaler.varying
        values = raw if len(columns) == raw.shape[1] else raw.take(columns, axis=1)
        values = np.require(values, requirements=["C", "A"])
        scale = 1 / np.maximum(scaler.scale[columns], 1e-300)
        has_missing = not complete and bool(np.isnan(values.max(initial=0)))
        return cls(raw, values, np.array([scaler.center[columns], scale]), has_missing)

    def take(self, rows: Array | slice) -> GaussianFeatures:
        raw = self.raw[rows]
        values = raw if self.values is self.raw else self.values[rows]
        return replace(self, raw=raw, values=np.ascontiguousarray(values))

    def _kernel(
        self, rows: slice, n_components: int, single: bool = False
    ) -> gaussian.FeatureProducts:
        values = self.values[rows]
        return gaussian.FeatureProducts(
            values, self.transform, MAX_ABS_Z, self.has_missing, n_components, single
        )

    def _new_sums(self, n_components: int) -> Array:
        return np.empty(((2 + self.has_missing) * self.values.shape[1] + 1, n_components))

    def _total(self, run: Callable[[slice], Any], n_components: int) -> Any:
        chunks = _chunks(*self.values.shape, n_components)
        if len(chunks) == 1:
            return run(chunks[0])
        total = TreeSum()
        parallel_map(lambda k: total.put(k, run(chunks[k])), range(len(chunks)))
        return total.result()

    def product(self, table: Array, out: Array, add: bool) -> None:
        n = table.shape[1]
        chunks = _chunks(*self.values.shape, n)
        parallel_map(lambda rows: self._kernel(rows, n).product(table, out[rows], add), chunks)

    def transposed_product(self, R: Array) -> Array:
        R, n = R.astype(np.float64, copy=False), R.shape[1]

        def run(rows: slice) -> Array:
            sums = self._new_sums(n)
            self._kernel(rows, n).transposed_product(R[rows], sums)
            return sums

        return np.asarray(self._total(run, n))

    def e_step(
        self, table: Array, sample_weight: Array, *, single: bool = False
    ) -> tuple[float, Array]:
        """The log-likelihood under a table of log joint densities, and the sums by posterior.

        With `single`, the arithmetic within a chunk is in float32.
        """
        sample_weight, n = np.ascontiguousarray(sample_weight, np.float64), table.shape[1]

        def run(rows: slice) -> tuple[float, Array]:
            sums = self._new_sums(n)
            return self._kernel(rows, n, single).e_step(table, sample_weight[rows], sums), sums

        likelihood, sums = self._total(run, n)
        return likelihood, sums
