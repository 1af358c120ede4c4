"""Dual coordinate ascent, for one sparse table with one component a class.

Each row holds class probabilities, and the table follows the residuals that they give. A sweep
takes the rows in a random order, and brings each one's probabilities into agreement with its own
scores. Where rows are nearly at right angles, as documents are, three iterations do the work of
twenty-five of L-BFGS. Where they are not, it gives up early, and L-BFGS goes on from there.
"""

from __future__ import annotations

import numpy as np

from .._families import PrimalState
from .._kernels import Array, ThreadPool, dual_cd, passes, split
from .._linalg import SparseMatrix
from ..training import Objective, ObjectiveValue, ShardObjective
from . import em
from .monitor import Monitor

# A row is told that its scores move by only this share of the most that they can. It then
# oversteps, which ends the slow tug between near copies with different labels. Below a half,
# a row would swing ever wider.
_UNDERSTATED = 0.6
# The intercepts respond like a column that has this share of a typical row's say. Under a stiff
# penalty that is too little, and all the rows together get at least the second.
_INTERCEPT_SAY, _LEAST_SAY = 0.2, 100
# Shares of the mean. A row with a smaller gap sits an iteration out, and one with a smaller gain
# leaves it. The rest go round again, up to these rounds and these passes over all the rows.
_LEAST_GAP, _LEAST_GAIN, _MOST_ROUNDS, _MOST_PASSES = 0.15, 0.3, 50, 3
# L-BFGS does better once each pass leaves more than this share of the distance to go.
_SLOWEST = 0.82
# After fewer, L-BFGS does better from its own start, even if the loss there is higher.
_FEWEST_GAINS = 3
_SEED = 0x5EED_D0A1


def suits(objective: Objective) -> bool:
    block, class_counts, (term, *others) = (
        objective.shards.whole,
        objective.class_counts,
        objective.terms,
    )
    if (
        block is None
        or others
        or class_counts.sizes.max() > 1
        or class_counts.counts[-1]
        or objective.g == 1
    ):
        return False
    if not (term.reg.ridge and term.family.can_follow(block.data[0], term.reg)):
        return False
    X = block.data[0].matrix
    plain = isinstance(X, SparseMatrix) and X.indices.dtype == np.int32
    return plain and X.values.size > 0 and X.values.dtype == objective.dtype


class _Ascent:
    def __init__(self, objective: Objective, block: ShardObjective) -> None:
        self._objective, self._block, self._pool = objective, block, objective.pool
        (term,), (data,), dtype = objective.terms, block.data, objective.dtype
        n, width, margins = (
            objective.class_counts.n_rows,
            objective.n_components,
            block.plan.margins,
        )
        self._X: SparseMatrix = data.matrix
        self._classes, weights = block.targets.classes.astype(np.int32), block.targets.weights
        self._weights = ((1 - objective.g) * weights).astype(dtype)
        self._margins = (np.zeros(width) if margins is None else margins).astype(dtype)
        self._rng = np.random.default_rng(_SEED)

        self.table: PrimalState = term.family.follower(
            data, self._classes, weights, term.reg, self._pool
        )
        self.intercepts = em.log_shares(objective.class_counts.weight_sum[:-1]).astype(dtype)
        self._held = np.full((n, width), dual_cd.MIN_DUAL, dtype)
        self._held[np.arange(n), self._classes] = 1
        self._gaps = np.ones(n, dtype)
        # How far a row's own residuals can move its scores.
        most = (term.reg.C / term.family.penalty_factor)[:, None]
        says = self._X.product(most, self._pool, squared=True)[:, 0]
        typical = np.median(says[says > 0]) if says.any() else 0
        self._intercept_say = max(_INTERCEPT_SAY * typical, _LEAST_SAY / objective.weight)
        reach = _UNDERSTATED * self._weights * (says + self._intercept_say)
        self._reach = np.maximum(reach, 1e-20).astype(dtype)

    def first_loss(self) -> ObjectiveValue:
        """With a table of zeros, where all of a class's rows have the same scores."""
        weight_sum = self._objective.class_counts.weight_sum[:-1]
        own = em.log_shares(weight_sum) - self._margins
        marginal = np.log(np.exp(own) + (1 - weight_sum / weight_sum.sum()))
        return self._objective.loss(weight_sum @ (own - marginal), weight_sum @ marginal, 0, 0)

    def _intercept_pull(self) -> tuple[Array, Array]:
        """Minus their gradient at the residuals as they stand, and its generative curvature."""
        objective = self._objective
        shares = passes.softmax(self.intercepts[None], self._pool)[0]
        generative = objective.g * objective.weight * shares
        conditional = passes.column_sums(self._held, self._weights, self._pool)
        return objective.class_counts.weight_sum[:-1] - conditional - generative, generative

    def _move_intercepts(self) -> Array:
        """Returns their response."""
        pull, generative = self._intercept_pull()
        response = 1 / (generative + 1 / self._intercept_say)
        self.intercepts += response * pull
        return response.astype(self._objective.dtype)

    def sweep(self) -> float:
        """Returns how many passes over the rows that came to."""
        X, table, gains = self._X, self.table, np.zeros_like(self._gaps)
        table.step(self._pool)
        rows = X.indptr, X.indices, X.values, self._classes, self._weights, self._reach
        model = table.theta, table.response, self.intercepts, self._move_intercepts()
        row_ns = (X.values.size / len(gains) + 30) * (5 + len(self.intercepts))

        order = np.flatnonzero(self._gaps >= _LEAST_GAP * self._gaps.mean()).astype(np.int32)
        self._rng.shuffle(order)
        visits, least = 0, None
        for _ in range(_MOST_ROUNDS):
            for piece in split(len(order), row_ns, most=1):
                dual_cd.dual_cd_epoch(order[piece], *rows, self._held, gains, *model, self._margins)
            least = _LEAST_GAIN * gains.mean() if least is None else least
            visits, order = visits + len(order), order[gains[order] > least]
            if not 0 < len(order) <= _MOST_PASSES * len(gains) - visits:
                break
        return visits / len(gains)

    def measure(self) -> tuple[Array, ObjectiveValue, float]:
        """The objective's logits, its loss, and the duality gap less the table's own part."""
        settled, weights = self.table.settle(self._pool), self._block.targets.weights
        logits = self.intercepts + settled.offsets
        scores = self._block.scores(self._pool, [settled.params])
        bias = (logits - np.logaddexp.reduce(logits)).astype(scores.dtype)

        def run(rows: slice) -> Array:
            joint, held, classes = scores[rows], self._held[rows], self._classes[rows]
            own = np.arange(len(joint)), classes
            with np.errstate(all="ignore"):
                joint += bias
                joint[own] -= self._margins[classes]
                marginal = passes.logsumexp(joint, ThreadPool())
                sums = [weights[rows] @ (joint[own] - marginal), weights[rows] @ marginal]
                joint -= passes.log(held, ThreadPool())
                divergences = marginal - np.einsum("il,il->i", held, joint)
                self._gaps[rows] = self._weights[rows] * divergences
                bends = self._weights[rows] @ (held * (1 - held))
            return np.append(sums, bends)

        pieces = split(len(scores), 4 * len(bias) + 20, most=8)
        conditional, marginal, *bends = np.sum(self._pool.map(run, pieces), axis=0)
        loss = self._objective.loss(conditional, marginal, *settled.cost)
        pull, generative = self._intercept_pull()
        of_intercepts = np.sum(pull**2 / (generative + bends + 1 / self._intercept_say)) / 2
        return logits, loss, float(self._gaps.sum(dtype=np.float64) + settled.error + of_intercepts)


def minimize(objective: Objective, monitor: Monitor) -> Array | None:
    """The best point found. If the monitor has no reason to stop, another solver must go on.

    None, with the monitor as it was, means that the point is not worth going on from.
    """
    assert objective.shards.whole is not None
    with np.errstate(all="ignore"):
        ascent = _Ascent(objective, objective.shards.whole)
        theta = np.zeros(objective.size, objective.dtype)
        table, logits = objective.split(theta)
        logits[:], last = ascent.intercepts, ascent.first_loss()
        monitor.record(last)
        distances, costs = [np.inf, np.inf], [0.0]
        while not monitor.reason:
            costs.append(ascent.sweep() + 1)
            new_logits, loss, gap = ascent.measure()
            # The table's part of the gap shows in the loss, whose gains fall about threefold.
            distances.append(max(gap, abs(last.value - loss.value) / 2))
            last = loss
            if loss.value < monitor.history[-1]:
                table[:], logits[:] = ascent.table.theta.ravel(), new_logits
                # The gap decides when to stop, and not the monitor's rule.
                monitor.record(loss._replace(scale=0, least_unit=0))
            if distances[-1] <= monitor.enough(loss) < np.inf:
                monitor.finish("tolerance")
            elif not distances[-1] < _SLOWEST ** sum(costs[-2:]) * distances[-3]:
                break
    if not monitor.reason and monitor.n_iter < _FEWEST_GAINS:
        monitor.history.clear()
        return None
    return theta
