"""What the floors above see of a source: arithmetic on a flat parameter vector, theta.

A family is made from the training rows, for a fixed number of components. At theta = 0 every
component is the base: the density of all those rows together. Scores are relative to the base,
which keeps them small enough for single precision and lets a start be shrunk by scaling it.

A family keeps no rows. They are in `Data`, from `prepare`, which has `has_gaps` and `take(rows)`;
what depends on theta alone is in `Point`, from `at`. `Statistics` add across any split of the rows,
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

from .._data import Cells
from .._kernels import Array, Team
from .._linalg import DensePart, Matrix, Part

Data = TypeVar("Data")
Point = TypeVar("Point")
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
    mass: Array
    statistics: Statistics


class Embedding(NamedTuple):
    """Rows as points for k-means: `row_scale[i] * matrix[i, v] * sqrt(column_weight[v])`."""

    matrix: Matrix
    row_scale: Array
    column_weight: Array


class Settled(NamedTuple):
    point: Any
    #: What the logits must gain for `point` to give the scores that a sweep saw.
    offsets: Array
    cost: Regularization
    #: A guess at the loss that is due to the table's not being normalised.
    error: float


class Follower(ABC):
    """A table that follows the rows' residuals. `sources/_dual.py` has them."""

    theta: Array
    #: How far each entry moves for a unit of its count: at most C over its stiffness.
    response: Array

    def step(self, team: Team) -> None:  # noqa: B027
        """Before a sweep, correct theta and `response`."""

    @abstractmethod
    def settle(self, team: Team) -> Settled:
        """After a sweep, which changed theta in place."""


class Scorer(ABC, Generic[Data, Point]):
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
    def at(self, theta: Array, team: Team) -> Point: ...

    @abstractmethod
    def log_prob(self, point: Point, data: Data, team: Team, out: Array, add: bool) -> None:
        """Write, or add, log p(row | component) - log p(row | base)."""

    @abstractmethod
    def statistics(self, point: Point, data: Data, R: Array, team: Team) -> Statistics:
        """Sums over the rows, weighted by R (rows, components), in arrays of their own."""

    @abstractmethod
    def gradient(
        self, point: Point, statistics: Statistics, reg: Regularizer, team: Team, out: Array
    ) -> Regularization:
        """Write the gradient of the regulariser less `sum(R * log_prob)`, with R held fixed."""

    @abstractmethod
    def curvature(
        self, point: Point, data: Data, H: Array, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        """Estimate the loss's second derivatives, for scaling: any positive guess is correct.

        H holds those of the conditional loss in each score, and `mass` each row's weight in
        each component's generative loss. Shards' estimates are added, with `reg` in one of them.
        """

    def shared_curvature(
        self, point: Point, data: Data, mass: Array, reg: Regularizer, team: Team
    ) -> Array:
        """The curvature in moving each of the `n_shared` rows' components all together."""
        return np.zeros(0)

    def can_follow(self, data: Data, reg: Regularizer) -> bool:
        """Whether there is a `follower`. If so, the scores come from `data.matrix`, and the
        penalty has a `stiffness` for each of its columns."""
        return False

    def follower(
        self, data: Data, classes: Array, weights: Array, reg: Regularizer, team: Team
    ) -> Follower:
        """At first each row holds its own class, so its only residual is g times its weight."""
        raise NotImplementedError

    def expectation(
        self, point: Point, data: Data, log_weights: Array, weights: Array, team: Team
    ) -> Expectation | None:
        """The E-step of a mixture of this family alone, if it can do that in one pass."""
        return None


class Family(Scorer[Data, Point]):
    #: The number of free parameters, for information criteria.
    n_free: int

    @abstractmethod
    def prepare(self, rows: Any, team: Team) -> Data:
        """Take new rows, as the source reads them."""

    def prepare_shard(self, shard: tuple[Any, Array], team: Team) -> Data:
        return self.prepare(shard[0], team)

    @abstractmethod
    def log_base(self, data: Data, team: Team) -> Array:
        """What `log_prob` leaves out of log p(row | component), constants included."""

    @abstractmethod
    def maximize(self, statistics: Statistics, alpha: float, team: Team) -> Array:
        """EM's M-step."""

    def prior_cost(
        self, point: Point, statistics: Statistics, reg: Regularizer, team: Team, scratch: Array
    ) -> float:
        """The prior's term of the loss, which is all that EM needs of `gradient`."""
        return self.gradient(point, statistics, reg, team, scratch).prior

    @abstractmethod
    def mean(self, point: Point) -> Array:
        """The dual parameters, (components, columns)."""

    @abstractmethod
    def expect(self, point: Point, data: Data, R: Array, team: Team) -> Cells:
        """The missing entries' best guesses, with R the components' posterior."""

    @abstractmethod
    def sample(self, point: Point, component: int, n: int, rng: np.random.Generator) -> Array:
        """Draw rows in the form that `prepare` takes."""

    @abstractmethod
    def shares(self, point: Point, data: Data, D: Array, team: Team) -> Matrix:
        """Each entry's part in `sum(D * log_prob, axis=1)`, where the rows of D sum to zero."""

    @abstractmethod
    def embedding(self, data: Data, team: Team) -> Embedding: ...

    @abstractmethod
    def adopt(self, other: Any, point: Any) -> Array | None:
        """Translate a point of another fit into this family's theta, if the two are alike."""

    @abstractmethod
    def parameters(self, theta: Array, point: Point) -> Array: ...

    @abstractmethod
    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        """A family that can hold them, and its theta."""

    @abstractmethod
    def slopes(
        self, point: Point, rows: Any, data: Data, R: Array, mass: Array | None, team: Team
    ) -> Part:
        """Each row's gradient of `sum(R * log_prob)` in the `parameters`, with R held fixed.

        With the components' weights in `mass`, it is whitened by the complete information.
        """

    @abstractmethod
    def information(self, point: Point, mass: Array) -> Array:
        """The diagonal of the complete information."""

    def _dense_slopes(
        self, rows: Matrix, R: Array, fill: Callable[[Data, Array, Array], None]
    ) -> DensePart:
        """`fill(data, R, out)` is called for a few rows at a time."""

        def filler(which: Array, out: Array) -> None:
            fill(self.prepare(rows.take(rows=which), Team()), R[which], out)

        return DensePart(filler, np.arange(len(R)), self.size)


class Discrete(Family[Data, Point]):
    """A family of independent discrete columns, which can give Eq. 16 its expectations.

    Its data has an attribute `gaps`. A pair is two components, `under[p]` and `of[p]`.
    """

    @abstractmethod
    def cross_log_prob(self, point: Point, under: Array, of: Array) -> Array:
        """The mean of one's log probability under the other's values, (columns, pairs)."""

    @abstractmethod
    def cross_gradient(
        self, point: Point, under: Array, of: Array, weights: Array
    ) -> tuple[Array, Array]:
        """The derivatives of `weights * cross_log_prob` in each of a pair's columns of theta.

        theta must be a table with a column for each component.
        """


def no_cells() -> Cells:
    return Cells(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


def whitening(information: Array) -> Array:
    """The inverse square root of a diagonal. A parameter with no information has no score."""
    return np.where(information > 0, np.maximum(information, 1e-200) ** -0.5, 0)
