"""What a family of densities can do, as protocols. It inherits those that it supports.

A family is made from the training rows, for a fixed number of components, and works on a flat
parameter vector, theta. At theta = 0 every component is the pooled density: that of all the rows
together. Scores are relative to it, which keeps them small enough for single precision and lets
a start be shrunk by scaling it.

A family keeps no rows. They are in `Data`, from `prepare`, which has `has_missing` and
`take(rows)`. What depends on theta alone is in `Params`, from `unpack`.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from .._data import CooEntries
from .._kernels import Array
from .._linalg import LazyDense, LazyMatrix, Matrix

Data = TypeVar("Data")
Params = TypeVar("Params")
#: Weighted sums over rows. Those of two shards add up to those of their rows together.
Statistics: TypeAlias = tuple[Array, ...]

#: From this many rows, `hessian_diag` may be given only a sample of them.
MANY_ROWS = 1 << 16


@dataclass(frozen=True)
class Regularizer:
    """One source's prior and penalty, in the terms of docs/internals/derivation.md."""

    #: The generative weight, which multiplies the log prior.
    g: float
    alpha: float
    C: float
    #: Only reported: the source has already applied it to the penalty factors.
    damping: float | None = None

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


class KMeansFeatures(NamedTuple):
    """Rows as points for k-means: `row_scale[i] * matrix[i, v] * sqrt(column_weight[v])`."""

    matrix: Matrix
    row_scale: Array
    column_weight: Array


class Scorer(Protocol[Data, Params]):
    """All that prediction needs."""

    n_components: int

    @abstractmethod
    def prepare(self, rows: Any) -> Data:
        """Take rows as the source's encoder gives them."""

    @abstractmethod
    def unpack(self, theta: Array) -> Params:
        """What the other methods need of theta (size,), computed once."""

    @abstractmethod
    def log_prob(self, params: Params, data: Data, out: Array, add: bool) -> None:
        """Write or add log p(x | component) - log p(x | pooled): (n_samples, n_components)."""

    def stored_form(self, theta: Array) -> tuple[Any, Array]:
        """The family and theta that a fitted model keeps, without a basis used only to train."""
        return self, theta


class Trainable(Scorer[Data, Params], Protocol):
    """All that a gradient solver needs."""

    #: The length of theta, and the lowest precision that it may have.
    size: int
    dtype: Any
    #: For `Preconditioned`: the number of rows of theta if it is a table with a column for each
    #: component, and data of one row whose scores are the training rows' mean scores.
    n_shared: int = 0
    mean_row: Any = None

    @abstractmethod
    def statistics(self, params: Params, data: Data, R: Array) -> Statistics:
        """Sums over the rows, weighted by R (n_samples, n_components), in new arrays."""

    @abstractmethod
    def gradient(
        self, params: Params, stats: Statistics, reg: Regularizer, out: Array
    ) -> Regularization:
        """Write the gradient (size,) of the regulariser less `sum(R * log_prob)`, for a fixed R."""

    @abstractmethod
    def hessian_diag(
        self, params: Params, data: Data, H: Array, resp: Array, reg: Regularizer
    ) -> Array:
        """Estimate the loss's second derivatives (size,), for scaling: any positive one is correct.

        H holds the conditional loss's second derivatives in the scores, and `resp` the weighted
        responsibilities of the generative loss; both are (n_samples, n_components). The shards'
        estimates are added, with `reg` in only one of them.
        """

    def shared_hessian_diag(
        self, params: Params, data: Data, resp: Array, reg: Regularizer
    ) -> Array:
        """The same (n_shared,) for moving a row of the table in all the components at once."""
        return np.zeros(0)


@runtime_checkable
class SupportsEM(Trainable[Data, Params], Protocol):
    """For EM, and for the generative fit from which a density's training starts."""

    @abstractmethod
    def maximize(self, stats: Statistics, alpha: float) -> Array:
        """The M-step: theta, of shape (size,)."""

    @abstractmethod
    def kmeans_features(self, data: Data) -> KMeansFeatures:
        """The rows as points, for the k-means that starts a mixture."""

    def prior_cost(
        self, params: Params, stats: Statistics, reg: Regularizer, scratch: Array
    ) -> float:
        """The prior's term of the loss, which is all that EM needs of `gradient`."""
        return self.gradient(params, stats, reg, scratch).prior


@runtime_checkable
class SupportsFusedEStep(Protocol):
    @abstractmethod
    def e_step(
        self, params: Any, data: Any, log_weights: Array, sample_weight: Array
    ) -> tuple[float, Array, Statistics]:
        """For a mixture of this family alone, in one pass over the rows: the log-likelihood, each
        component's sum of responsibilities, and the statistics."""


@runtime_checkable
class SupportsDensity(Scorer[Data, Params], Protocol):
    @property
    @abstractmethod
    def n_free(self) -> int:
        """The number of free parameters, for information criteria."""

    @abstractmethod
    def log_pooled(self, data: Data) -> Array:
        """What `log_prob` leaves out of log p(row | component), of shape (n_samples,)."""

    @abstractmethod
    def mean(self, params: Params) -> Array:
        """The expected statistics, of shape (n_components, n_features)."""

    @abstractmethod
    def expect(self, params: Params, data: Data, R: Array) -> CooEntries:
        """The missing entries' conditional means, with R the components' posterior."""

    @abstractmethod
    def sample(self, params: Params, component: int, n: int, rng: np.random.Generator) -> Array:
        """Draw n rows, in the form that `prepare` takes."""


@runtime_checkable
class SupportsExplain(Scorer[Data, Params], Protocol):
    @abstractmethod
    def contributions(self, params: Params, data: Data, D: Array) -> Matrix:
        """Each entry's part in `sum(D * log_prob, axis=1)`, of shape (n_samples, n_features).

        The rows of D (n_samples, n_components) sum to zero.
        """


@runtime_checkable
class SupportsWarmStart(Protocol):
    @abstractmethod
    def adopt(self, other: Any, params: Any) -> Array | None:
        """Another fit's params as this family's theta, or None if the two are not alike."""


@runtime_checkable
class SupportsFisher(Scorer[Data, Params], Protocol):
    """theta suits the solvers. The public `parameters` suit Fisher scores: they go component by
    component, over the data's own columns, and their information has a closed form."""

    @abstractmethod
    def parameters(self, theta: Array, params: Params) -> Array:
        """The public parameters, of shape (n_parameters,)."""

    @abstractmethod
    def with_parameters(self, parameters: Array) -> tuple[Self, Array]:
        """The inverse of `parameters`: a family that can represent them, and its theta."""

    @abstractmethod
    def gradients(
        self, params: Params, rows: Any, data: Data, R: Array, mixing: Array | None
    ) -> LazyMatrix:
        """Each row's gradient of `sum(R * log_prob)` for a fixed R: (n_samples, n_parameters).

        Given `mixing`, the weights (n_components,), it is whitened by the complete information.
        """

    @abstractmethod
    def information(self, params: Params, mixing: Array) -> Array:
        """The diagonal of the complete information, of shape (n_parameters,)."""


@runtime_checkable
class SupportsBound(Protocol):
    """Independent discrete columns, which can give Eq. 16 its expectations (training/bound.py).

    Its data has a `missing_mask`, and unmerged columns if that is set.
    Pair p is the two components `outer[p]` and `inner[p]`.
    """

    @abstractmethod
    def cross_log_prob(self, params: Any, outer: Array, inner: Array) -> Array:
        """E[log p(column | inner)] under p(column | outer), of shape (n_columns, n_pairs)."""

    @abstractmethod
    def cross_gradient(
        self, params: Any, outer: Array, inner: Array, weights: Array
    ) -> tuple[Array, Array]:
        """The derivatives of `weights * cross_log_prob` in each of a pair's columns of theta.

        theta must be a table with a column for each component.
        """


class Family(
    SupportsEM[Data, Params],
    SupportsDensity[Data, Params],
    SupportsExplain[Data, Params],
    SupportsFisher[Data, Params],
    SupportsWarmStart,
):
    """Short for the protocols that a density of any built-in source supports."""

    @property
    def n_free(self) -> int:
        return self.size

    def _dense_gradients(
        self, rows: Matrix, R: Array, fill: Callable[[Data, Array, Array], None]
    ) -> LazyDense:
        """A lazy (n_samples, size) matrix; `fill(data, R, out)` writes a few rows at a time."""

        def write_rows(positions: Array, out: Array) -> None:
            fill(self.prepare(rows.take(rows=positions)), R[positions], out)

        return LazyDense(write_rows, np.arange(len(R)), self.size)


def whitening(information: Array) -> Array:
    """The inverse square root of a diagonal. A parameter with no information has no score."""
    return np.where(information > 0, np.maximum(information, 1e-200) ** -0.5, 0)


def no_entries() -> CooEntries:
    return CooEntries(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
