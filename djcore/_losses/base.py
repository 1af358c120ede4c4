"""What a solver needs of a loss. Scores are of shape (n_samples, n_components)."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from .._data import Targets
from .._kernels import Array

Prepared = TypeVar("Prepared")


class LossSums(NamedTuple):
    """Weighted sums over rows. Their loss is `-conditional - generative_weight * marginal`."""

    #: Of log p(class | row), and of log p(row).
    conditional: float
    marginal: float
    #: Of the residuals, of shape (n_components,).
    weight_sum: Array


class Loss(Protocol[Prepared]):
    @property
    def generative_weight(self) -> float: ...

    def prepare(self, targets: Targets, dtype: Any) -> Prepared:
        """One shard's targets, in the form that the other methods take."""

    def value_and_grad(self, scores: Array, intercepts: Array, targets: Prepared) -> LossSums:
        """The loss at `scores + intercepts`. The scores become the residuals: minus its
        gradient."""

    def hessian_diag(
        self, scores: Array, intercepts: Array, targets: Prepared
    ) -> tuple[Array, Array]:
        """For rows of unit weight: the conditional loss's second derivative in each score, and
        p(component | row). The scores are overwritten."""


@runtime_checkable
class DualLoss(Loss[Prepared], Protocol):
    """A loss that dual coordinate descent can minimise. `dual` has the shape of the scores."""

    def dual_weights(self, targets: Prepared) -> Array:
        """What multiplies each row's dual variables in its residuals, of shape (n_samples,)."""

    def initial_dual(self, targets: Prepared) -> Array:
        """The dual variables for which the conditional residuals are zero."""

    def dual_epoch(self, targets: Prepared) -> Callable[..., None]:
        """The compiled row update: `dual_cd.dual_cd_epoch`, with the targets filled in."""

    def duality_gap(
        self, scores: Array, intercepts: Array, dual: Array, targets: Prepared
    ) -> tuple[LossSums, Array]:
        """The loss, and each row's part of the gap (n_samples,). The scores are overwritten.

        In place of the residuals, `weight_sum` sums the dual estimate of `hessian_diag`.
        """
