"""Word counts: the mixture of unigrams."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._data import Cells
from .._kernels import Array, Team, blocks, passes
from .._linalg import Matrix, Part, SparseMatrix, SparsePart, as_sparse
from .base import Embedding, Regularization, Regularizer, Statistics, no_cells, whitening
from .primal_state import WordFollower
from .table import LEAST_ALPHA, Rows, TableFamily, TablePoint, log_factorial, mixed


class MultinomialFamily(TableFamily):
    """A merged column has probability exp(base + theta - log_norm), shared among its copies."""

    link = blocks.LINK_EXP
    #: Typical totals of a row, for `sample` and the information.
    lengths: Array

    @property
    def n_free(self) -> int:  # type: ignore[override]
        return (len(self.groups.group_of) - 1) * self.n_components

    def column_base(self) -> Array:
        return self.base - np.log(self.groups.copies)

    def exposure(self, X: Matrix, team: Team) -> Array:
        return X.row_sums(team)

    def _probabilities(self, point: TablePoint) -> Array:
        return self.groups.expand(np.exp(self.natural(point) - point.log_norm))

    def _observed(self, point: TablePoint, data: Rows, team: Team) -> Array:
        """The probability of each row's observed columns, in each component."""
        assert data.gaps is not None
        return np.maximum(data.gaps.product(self._probabilities(point), team, observed=True), 1e-14)

    def log_prob(self, point: TablePoint, data: Rows, team: Team, out: Array, add: bool) -> None:
        super().log_prob(point, data, team, out, add)
        if data.gaps is not None:
            out -= data.exposure[:, None] * passes.log(self._observed(point, data, team), team)

    def statistics(self, point: TablePoint, data: Rows, R: Array, team: Team) -> Statistics:
        if data.gaps is None:
            return super().statistics(point, data, R, team)
        # The counts that the gaps are expected to hide complete the statistics.
        lengths = R * data.exposure[:, None] / self._observed(point, data, team)
        hidden = data.gaps.transposed_product(lengths, team) * self._probabilities(point)
        counts = data.matrix.transposed_product(R, team) + hidden
        return counts, counts.sum(axis=0)

    def log_base(self, data: Rows, team: Team) -> Array:
        assert data.original is not None
        factorials = data.original.row_sums_of(log_factorial, team)
        orderings = log_factorial(data.exposure) - factorials
        return orderings + data.matrix.product(self.column_base()[:, None], team)[:, 0]

    def gradient(
        self, point: TablePoint, statistics: Statistics, reg: Regularizer, team: Team, out: Array
    ) -> Regularization:
        counts, mass = statistics
        n_words = len(self.groups.group_of)
        prior = reg.g * max(reg.alpha, LEAST_ALPHA)
        # The prior and the penalty are on normalised parameters, so both pull on log_norm too.
        log_sums = point.sums[0] - n_words * point.log_norm
        pull = point.sums[1] - self.stiffness.sum(dtype=np.float64) * point.log_norm
        mass = mass + prior * n_words - reg.ridge * (pull - pull.mean())
        squares = point.table.gradient(
            counts, mass, reg.ridge, prior, team, out.reshape(counts.shape), point.log_norm
        )
        return Regularization(-prior * log_sums.sum(), reg.ridge * squares / 2)

    def curvature(
        self, point: TablePoint, data: Rows, H: Array, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        # A little of H keeps the estimate positive for a word that no row has.
        words = passes.column_sums(mass + 0.01 * H, data.exposure.astype(H.dtype), team)
        words += reg.prior * len(self.groups.group_of)
        squares = self.squares(data, -H, team)
        # The gradient's pass has the right form: words * probability + stiffness / C - squares.
        table, out = replace(point.table, copies=point.table.stiffness), np.empty_like(squares)
        table.gradient(squares, words, 0, -reg.ridge, team, out, point.log_norm)
        return out.ravel()

    def shared_curvature(
        self, point: TablePoint, data: Rows, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        words = passes.column_sums(mass, data.exposure.astype(mass.dtype), team) + reg.prior * len(
            self.groups.group_of
        )
        logs = point.table.theta + point.table.base[:, None]
        logs -= point.log_norm.astype(logs.dtype)
        return passes.exp(logs, team) @ words.astype(logs.dtype)

    def can_follow(self, data: Rows, reg: Regularizer) -> bool:
        # With less, the masses are not positive, or are lost in rounding.
        return reg.g >= 1e-5 and data.gaps is None

    def follower(
        self, data: Rows, classes: Array, weights: Array, reg: Regularizer, team: Team
    ) -> WordFollower:
        assert isinstance(data.matrix, SparseMatrix)
        residuals = (reg.g * weights).astype(self.dtype)
        counts = data.matrix.class_sums(classes, residuals, self.n_components)
        return WordFollower(self, counts, reg, team)

    def maximize(self, statistics: Statistics, alpha: float, team: Team) -> Array:
        counts, mass = statistics
        alpha = max(alpha, LEAST_ALPHA)
        theta = passes.log(counts + alpha * self.copies[:, None], team)
        theta -= self.base[:, None]
        theta -= np.log(mass + alpha * len(self.groups.group_of)).astype(theta.dtype)
        return theta.ravel()

    def mean(self, point: TablePoint) -> Array:
        return self._probabilities(point).T

    def expect(self, point: TablePoint, data: Rows, R: Array, team: Team) -> Cells:
        if data.gaps is None:
            return no_cells()
        rows, columns = data.gaps.entries()
        lengths = R * data.exposure[:, None] / self._observed(point, data, team)
        return Cells(rows, columns, mixed(lengths, self._probabilities(point), rows, columns))

    def sample(self, point: TablePoint, component: int, n: int, rng: np.random.Generator) -> Array:
        logs = self.column_base() + point.table.theta[:, component] - point.log_norm[component]
        p = self.groups.expand(np.exp(logs))
        return rng.multinomial(rng.choice(self.lengths, n), p / p.sum()).astype(np.float64)

    def shares(self, point: TablePoint, data: Rows, D: Array, team: Team) -> Matrix:
        X = data.original
        assert X is not None
        each = self.at_entries(data, D, point.table.theta - point.log_norm)
        if data.gaps is not None:
            by_row = (D * np.log(self._observed(point, data, team))).sum(axis=1, keepdims=True)
            each -= X.sampled_product(by_row, np.ones((X.shape[1], 1)))
        return X.with_values(X.values * each)

    def embedding(self, data: Rows, team: Team) -> Embedding:
        weight = 1 / self.groups.copies
        squares = data.matrix.product(weight[:, None], team, squared=True)[:, 0]
        return Embedding(data.matrix, 1 / np.sqrt(np.where(squares > 0, squares, 1)), weight)

    def _draws(self, mass: Array) -> Array:
        """The words that each component gives to a mean row."""
        return mass[:, None] * max(self.lengths.mean(), 1)

    def slopes(
        self, point: TablePoint, rows: Matrix, data: Rows, R: Array, mass: Array | None, team: Team
    ) -> Part:
        p, exposure = np.ascontiguousarray(self.mean(point)), data.exposure[:, None]
        if data.gaps is not None:
            exposure = exposure / self._observed(point, data, team)
        # On scores, which sum to zero, diag(1 / p) acts as the inverse of diag(p) - p p'.
        scale = np.ones(1) if mass is None else whitening(self._draws(mass) * p)
        return SparsePart(as_sparse(rows, team), R, exposure, p, scale)

    def information(self, point: TablePoint, mass: Array) -> Array:
        p = self.mean(point)
        return (self._draws(mass) * p * (1 - p)).ravel()
