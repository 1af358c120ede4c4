"""What the floors above see of a source: arithmetic on a flat parameter vector, theta.

A family is made from the training rows, for a fixed number of components. At theta = 0 every
component is the base: the density of all those rows together. Scores are relative to the base,
which keeps them small enough for single precision and lets a start be shrunk by scaling it.

A family keeps no rows. They are in `Data`, from `prepare`; what depends on theta alone is in
`Point`, from `at`. `Statistics` add across any split of the rows, and the regulariser joins
them once, in `gradient` or `maximize`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from .._kernels.arrays import Array
from .._kernels.matrix import Matrix
from .._kernels.threads import Team

Data = TypeVar("Data")
Point = TypeVar("Point")
Statistics: TypeAlias = tuple[Array, ...]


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


class Embedding(NamedTuple):
    """Rows as points for k-means: `row_scale[i] * matrix[i, v] * sqrt(column_weight[v])`."""

    matrix: Matrix
    row_scale: Array
    column_weight: Array


class Scorer(ABC, Generic[Data, Point]):
    """The part of the protocol that gradient training needs."""

    n_components: int
    size: int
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
        each component's generative loss.
        """


class Family(Scorer[Data, Point]):
    @abstractmethod
    def prepare(self, rows: Any, team: Team) -> Data:
        """Take new rows, as the source reads them."""

    @abstractmethod
    def log_base(self, data: Data, team: Team) -> Array:
        """log p(row | base), with every constant."""

    @abstractmethod
    def maximize(self, statistics: Statistics, alpha: float, team: Team) -> Array:
        """EM's M-step."""

    @abstractmethod
    def mean(self, theta: Array, team: Team) -> Array:
        """The dual parameters, (components, columns)."""

    @abstractmethod
    def embedding(self, data: Data, team: Team) -> Embedding: ...

    @abstractmethod
    def adopt(self, other: Any, theta: Array) -> Array | None:
        """Translate another fit's theta into this family's terms, if the two are alike."""
