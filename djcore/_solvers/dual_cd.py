"""Dual coordinate descent, for one sparse matrix and one component a class.

An epoch takes the rows in a random order, and brings each one's dual variables into agreement
with its scores. Where rows are nearly orthogonal, as documents are, three iterations do the work
of twenty-five of L-BFGS. Where they are not, it gives up early, and L-BFGS goes on from there.
docs/internals/derivation.md has the dual.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._data import Targets
from .._families import CenteredLinear, MultinomialFamily
from .._kernels import Array, passes, split
from .._linalg import SparseMatrix
from .._losses import DualLoss
from ..training import Objective, ObjectiveValue, log_proportions
from .base import Problem, Result
from .checkpoint import State, checksum, restore_rng, rng_state
from .monitor import Monitor
from .primal_state import LinearPrimalState, MultinomialPrimalState, PrimalState


@dataclass(frozen=True)
class DualCD:
    #: Over-relaxation: a row's update takes its curvature as this fraction of the bound. That ends
    #: the slow progress between near copies with different labels. Below a half it would diverge.
    relaxation: float = 0.6
    #: The intercept adds this fraction of the median Q_ii to each Q_ii. Under a strong penalty that
    #: is too little, so it adds at least the second over the rows' total weight.
    intercept_fraction: float = 0.2
    min_intercept_total: float = 100
    #: Shrinking: skip rows whose duality gap is below this fraction of the mean, and drop a row
    #: from the iteration once its progress is below the second.
    min_gap: float = 0.15
    min_progress: float = 0.3
    #: An iteration has at most this many epochs, which add up to this many passes over all rows.
    max_epochs: int = 50
    max_passes: float = 3
    #: L-BFGS does better once each pass leaves more than this fraction of the suboptimality.
    slowest_rate: float = 0.82
    #: After fewer iterations, L-BFGS does better from its own start, even at a higher loss.
    min_iterations: int = 3
    seed: int = 0x5EED_D0A1

    @staticmethod
    def wrote(saved: State) -> bool:
        return "dual_identity" in saved

    def supports(self, problem: Problem) -> bool:
        objective = problem.objective
        # From nothing it is quicker than L-BFGS is from a warm start, but it cannot use one.
        if not (isinstance(objective, Objective) and problem.cold and len(objective.terms) == 1):
            return False
        shard, counts, (family, _, reg) = (
            objective.shards.single_item,
            objective.class_counts,
            objective.terms[0],
        )
        if shard is None or counts.sizes.max() > 1 or counts.counts[-1] or not reg.ridge:
            return False
        if type(family) is MultinomialFamily:
            # With a lower g the Lagrange multipliers are not positive, or are lost in rounding.
            if not 1e-5 <= reg.g < 1 or shard.data[0].has_missing:
                return False
        elif type(family) is not CenteredLinear:
            return False
        X = shard.data[0].matrix
        return (
            isinstance(objective.loss, DualLoss)
            and isinstance(X, SparseMatrix)
            and X.values.size > 0
            and (X.indices.dtype, X.values.dtype) == (np.int32, objective.dtype)
        )

    def solve(self, problem: Problem, start: Callable[[], Array], monitor: Monitor) -> Result:
        objective = problem.objective
        with np.errstate(all="ignore"):
            state = _DualState(objective, self)
            theta = np.zeros(objective.size, objective.dtype)
            table, logits = objective.split(theta)
            if monitor.saved:
                state.resume(monitor, theta)
            else:
                logits[:] = state.intercepts
                monitor.record(state.initial_value())
                state.losses.append(monitor.history[-1])
            suboptimality, passes_made = state.suboptimality, state.passes_made
            while not monitor.reason:
                if len(state.losses) > 1:
                    monitor.save_if_due(theta, state.state)
                passes_made.append(state.iterate() + 1)
                new_logits, loss, gap = state.evaluate()
                # The table's part of the gap shows in the loss, whose gains fall about threefold.
                suboptimality.append(max(gap, abs(state.losses[-1] - loss.value) / 2))
                state.losses.append(loss.value)
                if loss.value < monitor.history[-1]:
                    table[:], logits[:] = state.primal.theta.ravel(), new_logits
                    # The gap decides when to stop, and not the monitor's rule.
                    monitor.record(loss._replace(scale=0, min_scale=0))
                if suboptimality[-1] <= monitor.threshold(loss) < np.inf:
                    monitor.finish("tolerance")
                elif (
                    not suboptimality[-1]
                    < self.slowest_rate ** sum(passes_made[-2:]) * suboptimality[-3]
                ):
                    break
        if monitor.reason:
            return Result(monitor.end(theta, lambda: state.identity), monitor, self)
        if monitor.n_iter >= self.min_iterations:
            return Result(theta, monitor, self)
        monitor.history.clear()
        return Result(None, monitor, self)


class _DualState:
    _SAVED = "intercepts", "_dual", "_duality_gaps"
    _SAVED_LISTS = "losses", "suboptimality", "passes_made"

    def __init__(self, objective: Objective, settings: DualCD) -> None:
        shard, (family, _, reg) = objective.shards.single_item, objective.terms[0]
        assert shard is not None and isinstance(objective.loss, DualLoss)
        self._objective, self._shard, self._settings, self._loss = (
            objective,
            shard,
            settings,
            objective.loss,
        )
        self._X: SparseMatrix = shard.data[0].matrix
        self._rng = np.random.default_rng(settings.seed)
        self.primal: PrimalState = (
            MultinomialPrimalState(family, self._X, shard.targets, reg)
            if isinstance(family, MultinomialFamily)
            else LinearPrimalState(family, reg)
        )
        self._class_weights = objective.class_counts.weight_sum[:-1]
        self.intercepts = log_proportions(self._class_weights).astype(objective.dtype)
        self._dual = self._loss.initial_dual(shard.loss_targets)
        self._dual_weights = self._loss.dual_weights(shard.loss_targets)
        self._epoch = self._loss.dual_epoch(shard.loss_targets)
        self._duality_gaps = np.ones(len(self._dual), objective.dtype)
        # LIBLINEAR's Q_ii: how far a row's own residuals can move its scores.
        gram_diag = self._X.product((reg.C / family.penalty_factor)[:, None], squared=True)[:, 0]
        median = np.median(gram_diag[gram_diag > 0]) if gram_diag.any() else 0
        self._intercept_gram = max(
            settings.intercept_fraction * median,
            settings.min_intercept_total / objective.total_weight,
        )
        curvature = settings.relaxation * self._dual_weights * (gram_diag + self._intercept_gram)
        self._dual_curvature = np.maximum(curvature, 1e-20).astype(objective.dtype)
        #: For each iteration, whether or not it lowered the loss.
        self.losses: list[float] = []
        self.suboptimality, self.passes_made = [np.inf, np.inf], [0.0]

    @cached_property
    def identity(self) -> State:
        """Numbers that tell one fit from another. The dual variables need the rows in one order."""
        X, targets, reg = self._X, self._shard.targets, self._objective.terms[0].reg
        numbers: list[Any] = [*divmod(checksum(X.indptr, X.indices, targets.classes), 1 << 16)]
        numbers += [reg.g, reg.alpha, reg.C, reg.damping or 0]
        numbers += [self.initial_value().value, np.abs(X.values).sum(dtype=np.float64)]
        numbers += [targets.weights @ np.arange(X.shape[0]), X.values.itemsize]
        return {"dual_identity": np.array(numbers)}

    def state(self) -> State:
        state = {name: getattr(self, name) for name in (*self._SAVED, *self._SAVED_LISTS)}
        primal = {f"primal_{name}": getattr(self.primal, name) for name in self.primal.saved}
        return state | primal | self.identity | {"rng": rng_state(self._rng)}

    def resume(self, monitor: Monitor, theta: Array) -> None:
        """Set this state, the monitor's and the best point from the checkpoint."""
        saved, checkpoint = monitor.saved, monitor.checkpoint
        assert saved is not None and checkpoint is not None
        is_same = np.allclose(saved["dual_identity"], self.identity["dual_identity"], 1e-6, 0)
        if not is_same or saved["theta"].shape != theta.shape:
            raise checkpoint.error("is the checkpoint of a fit to other data or settings")
        monitor.resume(saved)
        theta[:] = saved["theta"]
        if "rng" not in saved:
            # The run had ended, so only its result was kept.
            monitor.reason = monitor.reason or "max_iter"
            return
        vars(self).update({name: saved[name] for name in self._SAVED})
        vars(self).update({name: saved[name].tolist() for name in self._SAVED_LISTS})
        vars(self.primal).update({name: saved[f"primal_{name}"] for name in self.primal.saved})
        restore_rng(self._rng, saved["rng"])
        checkpoint.forget_resumed()

    def initial_value(self) -> ObjectiveValue:
        """With weights of zero all of a class's rows have the same scores, so one stands for
        them."""
        n_classes, class_weights = len(self._class_weights), self._class_weights
        targets = Targets(np.arange(n_classes), class_weights, np.arange(n_classes + 1))
        sums = self._loss.value_and_grad(
            np.zeros((n_classes, n_classes)),
            log_proportions(class_weights),
            self._loss.prepare(targets, np.float64),
        )
        return self._objective.value(sums.conditional, sums.marginal, 0, 0)

    def _intercept_derivatives(self) -> tuple[Array, Array]:
        """Minus their gradient at the present residuals, and the generative term's curvature."""
        objective = self._objective
        proportions = passes.softmax(self.intercepts[None])[0]
        generative = objective.g * objective.total_weight * proportions
        conditional = passes.column_sums(self._dual, self._dual_weights)
        return self._class_weights - conditional - generative, generative

    def iterate(self) -> float:
        """Run epochs over ever fewer rows. Returns how many passes over all the rows that was."""
        X, settings, gaps = self._X, self._settings, self._duality_gaps
        n_samples, progress = len(gaps), np.zeros_like(gaps)
        self.primal.before_epoch()
        neg_gradient, generative = self._intercept_derivatives()
        intercept_inv_hessian = 1 / (generative + 1 / self._intercept_gram)
        self.intercepts += intercept_inv_hessian * neg_gradient
        epoch = partial(
            self._epoch,
            indptr=X.indptr,
            indices=X.indices,
            values=X.values,
            dual_curvature=self._dual_curvature,
            dual=self._dual,
            progress=progress,
            theta=self.primal.theta,
            inv_hessian_diag=self.primal.inv_hessian_diag,
            intercepts=self.intercepts,
            intercept_inv_hessian=intercept_inv_hessian.astype(gaps.dtype),
        )
        row_ns = (X.values.size / n_samples + 30) * (5 + len(self.intercepts))
        active = np.flatnonzero(gaps >= settings.min_gap * gaps.mean()).astype(np.int32)
        self._rng.shuffle(active)
        n_updates, threshold = 0, None
        for _ in range(settings.max_epochs):
            # Python handles Ctrl-C between pieces.
            for piece in split(len(active), row_ns, max_chunks=1):
                epoch(active[piece])
            threshold = settings.min_progress * progress.mean() if threshold is None else threshold
            n_updates, active = n_updates + len(active), active[progress[active] > threshold]
            if not 0 < len(active) <= settings.max_passes * n_samples - n_updates:
                break
        return n_updates / n_samples

    def evaluate(self) -> tuple[Array, ObjectiveValue, float]:
        """The objective's logits, its value, and the duality gap less the table's own part."""
        point = self.primal.after_epoch()
        logits = self.intercepts + point.offsets
        sums, self._duality_gaps = self._loss.duality_gap(
            self._shard.scores([point.params]),
            logits - np.logaddexp.reduce(logits),
            self._dual,
            self._shard.loss_targets,
        )
        neg_gradient, generative = self._intercept_derivatives()
        hessian_diag = generative + sums.weight_sum + 1 / self._intercept_gram
        gap = (
            self._duality_gaps.sum(dtype=np.float64)
            + point.error
            + np.sum(neg_gradient**2 / hessian_diag) / 2
        )
        return (
            logits,
            self._objective.value(sums.conditional, sums.marginal, *point.cost),
            float(gap),
        )
