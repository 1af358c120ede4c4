"""One shard's part of the objective: sums over its rows, which add across shards."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._data import Targets
from .._families import Regularizer, Statistics, SupportsFusedEStep
from .._kernels import Array, passes
from .._losses import LossSums


@dataclass(frozen=True)
class ShardSettings:
    """What all the shards share."""

    families: list[Any]
    loss: Any
    dtype: Any


class ObjectiveParams(NamedTuple):
    """theta, unpacked."""

    terms: list[Any]
    log_weights: Array


class ShardSums(NamedTuple):
    """All that the objective needs of some rows. The first three are as in `LossSums`."""

    conditional: float
    marginal: float
    weight_sum: Array
    statistics: list[Statistics]
    #: For each term, the part of minus its gradient that does not pass through the scores.
    direct: list[Array | None] | None = None


class ShardObjective:
    """`data` has each term's rows. `position` is the shard's place among them all."""

    def __init__(
        self, settings: ShardSettings, data: list[Any], targets: Targets, position: int
    ) -> None:
        self.settings, self.data, self.targets, self.position = settings, data, targets, position
        self.n_components = int(targets.component_offsets[-1])
        self.loss_targets = settings.loss.prepare(targets, settings.dtype)
        self._sample_weight = targets.weights.astype(settings.dtype, copy=False)
        # One class has no conditional term, so a lone family may do without the scores.
        self._fused = (
            len(targets.component_offsets) == 2
            and settings.loss.generative_weight == len(data) == 1
            and isinstance(settings.families[0], SupportsFusedEStep)
        )

    def take(self, rows: Array | slice, factors: Array | None = None) -> Self:
        """Some of the rows, with their weights multiplied by `factors`."""
        targets = self.targets.take(rows)
        if factors is not None:
            targets = replace(targets, weights=targets.weights * factors)
        data = [term_data.take(rows) for term_data in self.data]
        return type(self)(self.settings, data, targets, self.position)

    def _terms(self, term_params: list[Any]) -> Iterator[tuple[Any, Any, Any]]:
        return zip(self.settings.families, term_params, self.data, strict=True)

    def scores(self, term_params: list[Any]) -> Array:
        """log p(row | component), of shape (n_samples, n_components).

        The sources are independent given the component, so their log densities add.
        """
        out = np.empty((len(self._sample_weight), self.n_components), self.settings.dtype)
        for k, (family, params, data) in enumerate(self._terms(term_params)):
            family.log_prob(params, data, out, k > 0)
        return out

    def statistics(self, term_params: list[Any], R: Array) -> list[Statistics]:
        """Each term's sums over the rows, weighted by R (n_samples, n_components)."""
        return [f.statistics(params, data, R) for f, params, data in self._terms(term_params)]

    def sums(self, params: ObjectiveParams) -> ShardSums:
        """One evaluation: the scores, the loss's residuals, and the statistics under those."""
        # Overflow in a trial step is the solver's to handle.
        with np.errstate(all="ignore"):
            return self._sums(params)

    def _sums(self, params: ObjectiveParams) -> ShardSums:
        if self._fused:
            marginal, weight_sum, statistics = self.settings.families[0].e_step(
                params.terms[0], self.data[0], params.log_weights, self._sample_weight
            )
            return ShardSums(0.0, marginal, weight_sum, [statistics])
        R = self.scores(params.terms)
        sums: LossSums = self.settings.loss.value_and_grad(R, params.log_weights, self.loss_targets)
        return ShardSums(*sums, self.statistics(params.terms, R))

    def posterior(self, params: ObjectiveParams) -> Array:
        """p(component | row, class), of shape (n_samples, n_components)."""
        scores = self.scores(params.terms)
        return self.settings.loss.posterior(
            scores, params.log_weights, self.loss_targets, given_class=True
        )

    def hessian_diag(
        self, params: ObjectiveParams, regs: list[Regularizer]
    ) -> tuple[list[Array], Array, list[Array]]:
        """Estimates of the Hessian's diagonal: the terms', the logits', and the terms' shared."""
        loss, sample_weight = self.settings.loss, self._sample_weight
        g, scores = loss.generative_weight, self.scores(params.terms)
        H, p = loss.hessian_diag(scores, params.log_weights, self.loss_targets)
        # Halved because the columns are correlated. The floor is for rows whose scores will move.
        total = self.targets.weights.sum() * self.n_components
        floor = 0.03 * passes.column_sums(H, sample_weight).sum() / total
        H = (0.5 * H + float(floor + 1e-7)) * (sample_weight * self.targets.has_conditional)[
            :, None
        ]
        generative = p * (g * sample_weight)[:, None]
        of_terms, shared = [], []
        for (family, term_params, data), reg in zip(self._terms(params.terms), regs, strict=True):
            # Only the first shard counts the regulariser.
            reg = Regularizer(g, 0, np.inf) if self.position else reg
            of_terms.append(family.hessian_diag(term_params, data, H, generative, reg))
            if g:
                shared.append(family.shared_hessian_diag(term_params, data, generative, reg))
        return of_terms, passes.column_sums(H, np.ones_like(sample_weight)), shared
