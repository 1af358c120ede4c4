"""What the floors above see of a source: arithmetic on a flat parameter vector, theta.

A family is made from the training rows, for a fixed number of components. At theta = 0 every
component is the base: the density of all those rows together. Scores are relative to the base,
which keeps them small enough for single precision and lets a start be shrunk by scaling it.

A family keeps no rows. They are in `Data`, from `prepare`, which has `has_missing` and `take(rows)`;
what depends on theta alone is in `Params`, from `at`. `Statistics` add across any split of the rows,
and the regulariser joins them once, in `gradient` or `maximize`.

theta suits the solvers. The public `parameters` suit Fisher scores and model files: they go
component by component, over the data's own columns, and their information has a closed form.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from .._data import CooEntries
from .._kernels import Array, ThreadPool
from .._linalg import LazyDense, LazyMatrix, Matrix

Data = TypeVar("Data")
Params = TypeVar("Params")
Statistics: TypeAlias = tuple[Array, ...]

#: From this many rows, `curvature` may be given only a sample of them.
MANY_ROWS = 1 << 16


@dataclass(frozen=True)
class Regularizer:
    g: float
    alpha: float
    C: float

    @property
    def prior(self) -> float:
        return self.g * self.alpha

    @property
    def ridge(self) -> float:
        return 1 / self.C


class Regularization(NamedTuple):
    """The regulariser's two terms of the loss."""

    prior: float
    penalty: float


class Expectation(NamedTuple):
    """What an E-step gives: weighted sums over the rows."""

    likelihood: float
    weight_sum: Array
    statistics: Statistics


class KMeansFeatures(NamedTuple):
    """Rows as points for k-means: `row_scale[i] * matrix[i, v] * sqrt(column_weight[v])`."""

    matrix: Matrix
    row_scale: Array
    column_weight: Array


class Settled(NamedTuple):
    params: Any
    #: What the logits must gain for `params` to give the scores that a sweep saw.
    offsets: Array
    cost: Regularization
    #: A guess at the loss that is due to the table's not being normalised.
    error: float


class PrimalState(ABC):
    """A table that follows the rows' residuals. `sources/_dual.py` has them."""

    theta: Array
    #: How far each entry moves for a unit of its count: at most C over its stiffness.
    response: Array

    def step(self, pool: ThreadPool) -> None:  # noqa: B027
        """Before a sweep, correct theta and `response`."""

    @abstractmethod
    def settle(self, pool: ThreadPool) -> Settled:
        """After a sweep, which changed theta in place."""


class Scorer(ABC, Generic[Data, Params]):
    """The part of the protocol that gradient training needs."""

    n_components: int
    size: int
    #: Where theta is a table with a shared curvature, its number of rows.
    n_shared = 0
    #: Data of one row whose scores are the training rows' mean scores, where that helps the solver.
    mean_row: Any = None
    #: The lowest precision that theta may have.
    dtype: Any

    @abstractmethod
    def unpack(self, theta: Array, pool: ThreadPool) -> Params: ...

    @abstractmethod
    def log_prob(self, params: Params, data: Data, pool: ThreadPool, out: Array, add: bool) -> None:
        """Write, or add, log p(row | component) - log p(row | base)."""

    @abstractmethod
    def statistics(self, params: Params, data: Data, R: Array, pool: ThreadPool) -> Statistics:
        """Sums over the rows, weighted by R (rows, components), in arrays of their own."""

    @abstractmethod
    def gradient(
        self, params: Params, statistics: Statistics, reg: Regularizer, pool: ThreadPool, out: Array
    ) -> Regularization:
        """Write the gradient of the regulariser less `sum(R * log_prob)`, with R held fixed."""

    @abstractmethod
    def hessian_diag(
        self,
        params: Params,
        data: Data,
        H: Array,
        weight_sum: Array,
        reg: Regularizer,
        pool: ThreadPool,
    ) -> Array:
        """Estimate the loss's second derivatives, for scaling: any positive guess is correct.

        H holds those of the conditional loss in each score, and `weight_sum` each row's weight in
        each component's generative loss. Shards' estimates are added, with `reg` in one of them.
        """

    def shared_hessian_diag(
        self, params: Params, data: Data, weight_sum: Array, reg: Regularizer, pool: ThreadPool
    ) -> Array:
        """The curvature in moving each of the `n_shared` rows' components all together."""
        return np.zeros(0)

    def can_follow(self, data: Data, reg: Regularizer) -> bool:
        """Whether there is a `follower`. If so, the scores come from `data.matrix`, and the
        penalty has a `penalty_factor` for each of its columns."""
        return False

    def follower(
        self, data: Data, classes: Array, weights: Array, reg: Regularizer, pool: ThreadPool
    ) -> PrimalState:
        """At first each row holds its own class, so its only residual is g times its weight."""
        raise NotImplementedError

    def expectation(
        self, params: Params, data: Data, log_weights: Array, weights: Array, pool: ThreadPool
    ) -> Expectation | None:
        """The E-step of a mixture of this family alone, if it can do that in one pass."""
        return None


class Family(Scorer[Data, Params]):
    #: The number of free parameters, for information criteria.
    n_free: int

    @abstractmethod
    def prepare(self, rows: Any, pool: ThreadPool) -> Data:
        """Take new rows, as the source reads them."""

    def prepare_shard(self, shard: tuple[Any, Array], pool: ThreadPool) -> Data:
        return self.prepare(shard[0], pool)

    @abstractmethod
    def log_pooled(self, data: Data, pool: ThreadPool) -> Array:
        """What `log_prob` leaves out of log p(row | component), constants included."""

    @abstractmethod
    def maximize(self, statistics: Statistics, alpha: float, pool: ThreadPool) -> Array:
        """EM's M-step."""

    def prior_cost(
        self,
        params: Params,
        statistics: Statistics,
        reg: Regularizer,
        pool: ThreadPool,
        scratch: Array,
    ) -> float:
        """The prior's term of the loss, which is all that EM needs of `gradient`."""
        return self.gradient(params, statistics, reg, pool, scratch).prior

    @abstractmethod
    def mean(self, params: Params) -> Array:
        """The dual parameters, (components, columns)."""

    @abstractmethod
    def expect(self, params: Params, data: Data, R: Array, pool: ThreadPool) -> CooEntries:
        """The missing entries' best guesses, with R the components' posterior."""

    @abstractmethod
    def sample(self, params: Params, component: int, n: int, rng: np.random.Generator) -> Array:
        """Draw rows in the form that `prepare` takes."""

    @abstractmethod
    def contributions(self, params: Params, data: Data, D: Array, pool: ThreadPool) -> Matrix:
        """Each entry's part in `sum(D * log_prob, axis=1)`, where the rows of D sum to zero."""

    @abstractmethod
    def kmeans_features(self, data: Data, pool: ThreadPool) -> KMeansFeatures: ...

    @abstractmethod
    def adopt(self, other: Any, params: Any) -> Array | None:
        """Translate a point of another fit into this family's theta, if the two are alike."""

    @abstractmethod
    def parameters(self, theta: Array, params: Params) -> Array: ...

    @abstractmethod
    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        """A family that can hold them, and its theta."""

    @abstractmethod
    def gradients(
        self,
        params: Params,
        rows: Any,
        data: Data,
        R: Array,
        weight_sum: Array | None,
        pool: ThreadPool,
    ) -> LazyMatrix:
        """Each row's gradient of `sum(R * log_prob)` in the `parameters`, with R held fixed.

        With the components' weights in `weight_sum`, it is whitened by the complete information.
        """

    @abstractmethod
    def information(self, params: Params, weight_sum: Array) -> Array:
        """The diagonal of the complete information."""

    def _dense_slopes(
        self, rows: Matrix, R: Array, fill: Callable[[Data, Array, Array], None]
    ) -> LazyDense:
        """`fill(data, R, out)` is called for a few rows at a time."""

        def filler(which: Array, out: Array) -> None:
            fill(self.prepare(rows.take(rows=which), ThreadPool()), R[which], out)

        return LazyDense(filler, np.arange(len(R)), self.size)


class Discrete(Family[Data, Params]):
    """A family of independent discrete columns, which can give Eq. 16 its expectations.

    Its data has an attribute `missing_mask`. A pair is two components, `under[p]` and `of[p]`.
    """

    @abstractmethod
    def cross_log_prob(self, params: Params, under: Array, of: Array) -> Array:
        """The mean of one's log probability under the other's values, (columns, pairs)."""

    @abstractmethod
    def cross_gradient(
        self, params: Params, under: Array, of: Array, weights: Array
    ) -> tuple[Array, Array]:
        """The derivatives of `weights * cross_log_prob` in each of a pair's columns of theta.

        theta must be a table with a column for each component.
        """


def no_entries() -> CooEntries:
    return CooEntries(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


def whitening(information: Array) -> Array:
    """The inverse square root of a diagonal. A parameter with no information has no score."""
    return np.where(information > 0, np.maximum(information, 1e-200) ** -0.5, 0)
