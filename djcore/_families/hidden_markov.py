"""The family behind `HiddenMarkov`: a `Markov` for each component."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from .._data import CooEntries
from .._kernels import Array, parallel_map
from .._lazy import sparse
from .._linalg import DenseMatrix, LazyDense, LazyMatrix, Matrix, SparseMatrix
from ..sequences import _Sequences
from .base import Family, KMeansFeatures, Regularization, Regularizer, Statistics, no_entries
from .markov import Markov
from .sequence import floored_log
from .table import MIN_PSEUDO_COUNT

# k-means has a dense centre for each component, so the pairs of a large alphabet share columns.
_MAX_PAIR_COLUMNS = 4093


class SequenceRows(NamedTuple):
    sequences: _Sequences
    #: Each one's log density under the pooled HMM.
    log_pooled: Array

    @property
    def has_missing(self) -> bool:
        """A missing sequence is an empty one, and an unknown letter needs nothing special."""
        return False

    def take(self, rows: Array | slice) -> SequenceRows:
        return SequenceRows(self.sequences.take(rows), self.log_pooled[rows])


class HiddenMarkovFamily(Family[SequenceRows, list[Markov]]):
    """p(x | length), by an HMM whose logits are `pooled.theta` plus a column of theta.

    theta is (n_logits, n_components), and the statistics are expected counts, transposed.
    `pooled` is an HMM of all the rows. Every component starts from it, and the penalty is on the
    log probabilities' distance from it. Their distance from each other would not do: unlike in an
    exponential family, moving them all together changes decisions, and so overfits.
    """

    dtype = np.dtype(np.float64)

    def __init__(self, pooled: Markov, n_components: int) -> None:
        self.pooled, self.n_components = pooled, n_components
        self.n_shared, self.size = len(pooled.theta), len(pooled.theta) * n_components

    @property
    def n_free(self) -> int:
        return int((self.pooled.sizes - 1).sum()) * self.n_components

    def prepare(self, rows: _Sequences) -> SequenceRows:
        return SequenceRows(rows, self.pooled.log_prob(rows))

    def unpack(self, theta: Array) -> list[Markov]:
        return list(map(self.pooled.unpack, self._logits(theta)))

    def _logits(self, theta: Array) -> Array:
        return np.add(theta.reshape(-1, self.n_components).T, self.pooled.theta, order="C")

    def _theta(self, logits: Array) -> Array:
        return (logits - self.pooled.theta).T.ravel()

    def _log_ratios(self, params: list[Markov], data: SequenceRows) -> Array:
        log_probs = parallel_map(lambda hmm: hmm.log_prob(data.sequences), params)
        return np.column_stack(log_probs) - data.log_pooled[:, None]

    def log_prob(self, params: list[Markov], data: SequenceRows, out: Array, add: bool) -> None:
        out[:] = self._log_ratios(params, data) + (out if add else 0)

    def log_pooled(self, data: SequenceRows) -> Array:
        return data.log_pooled

    def statistics(self, params: list[Markov], data: SequenceRows, R: Array) -> Statistics:
        def count(k: int) -> Array:
            # Under EM a class's components count only its own rows.
            if not (used := R[:, k] != 0).any():
                return np.zeros(len(self.pooled.p))
            return params[k].counts(data.sequences.where(used), R[used, k].astype(np.float64))[1]

        return (np.array(parallel_map(count, range(self.n_components))),)

    def gradient(
        self, params: list[Markov], stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        p, prior = np.array([hmm.p for hmm in params]), reg.g * max(reg.alpha, MIN_PSEUDO_COUNT)
        logs = np.log(p / self.pooled.p)
        of_logs = reg.ridge * logs - stats[0] - prior
        out[:] = (of_logs - p * self.pooled.totals(of_logs)).T.ravel()
        return Regularization(-prior * logs.sum(), reg.ridge * np.vdot(logs, logs) / 2)

    def hessian_diag(
        self, params: list[Markov], data: SequenceRows, H: Array, resp: Array, reg: Regularizer
    ) -> Array:
        return (self._information(params, data, H + resp, reg) + reg.ridge).T.ravel()

    def shared_hessian_diag(
        self, params: list[Markov], data: SequenceRows, resp: Array, reg: Regularizer
    ) -> Array:
        # Halved because the paths are hidden, which leaves less information.
        return (self._information(params, data, resp, reg) / 2 + reg.ridge).sum(axis=0)

    def _information(
        self, params: list[Markov], data: SequenceRows, R: Array, reg: Regularizer
    ) -> Array:
        """That of the prior and the weighted rows, had their paths been seen."""
        totals = self.pooled.totals(self.statistics(params, data, R)[0] + reg.prior)
        return totals * [hmm.p for hmm in params] + 1e-12

    def maximize(self, stats: Statistics, alpha: float) -> Array:
        counts = stats[0] + max(alpha, MIN_PSEUDO_COUNT)
        return self._theta(floored_log(counts / self.pooled.totals(counts)))

    def kmeans_features(self, data: SequenceRows) -> KMeansFeatures:
        """The counts of each pair of adjacent letters, at unit length."""
        sequences, n_codes = data.sequences, self.pooled.emissions.shape[1] + 1
        previous = np.roll(sequences.letters.astype(np.int64), 1)
        # A first letter follows an unknown one.
        previous[sequences.offsets[:-1][sequences.lengths > 0]] = n_codes - 1
        width = min(n_codes**2, _MAX_PAIR_COLUMNS)
        pairs = (previous * n_codes + sequences.letters) % width
        entries = np.ones(len(pairs)), pairs, sequences.offsets.copy()
        counts = sparse.csr_array(entries, (len(sequences), width))
        counts.sum_duplicates()
        X = SparseMatrix.of(counts)
        return KMeansFeatures(X, np.maximum(X.row_sums(squared=True), 1) ** -0.5, np.ones(width))

    def mean(self, params: list[Markov]) -> Array:
        """The letters' frequencies, of shape (n_components, n_letters)."""
        return np.array([hmm.letter_frequencies() for hmm in params])

    def expect(self, params: list[Markov], data: SequenceRows, R: Array) -> CooEntries:
        return no_entries()

    def sample(self, params: list[Markov], component: int, n: int, rng: np.random.Generator) -> Any:
        hmm = params[component]
        return hmm.sample(rng.choice(hmm.lengths, n, p=hmm.length_weights), rng)[0]

    def contributions(self, params: list[Markov], data: SequenceRows, D: Array) -> Matrix:
        return DenseMatrix((D * self._log_ratios(params, data)).sum(axis=1, keepdims=True))

    def adopt(self, other: Any, params: list[Markov]) -> Array | None:
        if (
            type(other) is not type(self)
            or params[0].emissions.shape != self.pooled.emissions.shape
        ):
            return None
        return self._theta(np.log([hmm.p for hmm in params]))

    def parameters(self, theta: Array, params: list[Markov]) -> Array:
        return self._logits(theta).ravel()

    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        return self, self._theta(parameters.reshape(self.n_components, -1))

    def gradients(
        self,
        params: list[Markov],
        rows: _Sequences,
        data: SequenceRows,
        R: Array,
        mixing: Array | None,
    ) -> LazyMatrix:
        factors = R if mixing is None else R / np.sqrt(mixing)

        def write_rows(positions: Array, out: Array) -> None:
            subset, parts = rows.take(positions), np.split(out, self.n_components, axis=1)
            for hmm, factor, part in zip(params, factors[positions].T, parts, strict=True):
                np.multiply(hmm.scores(subset, mixing is not None), factor[:, None], out=part)

        return LazyDense(write_rows, np.arange(len(R)), self.size)

    def information(self, params: list[Markov], mixing: Array) -> Array:
        return (mixing[:, None] * [hmm.information() for hmm in params]).ravel()
