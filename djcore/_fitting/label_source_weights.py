"""A weight for each source, where a row has several labels."""

import numpy as np
from scipy import optimize

from .._kernels import Array
from .._solvers import Monitor
from .hinge import HingeProblem

# The held-out rows that choose the weights have at most this many scores.
_MAX_SCORES = 1 << 20
# Of the weights around 1, so that few rows leave them nearly equal.
_PRECISION = 4.0
# A source's weights are stored for its own features, which takes a factor that is not 0.
_MIN_WEIGHT = 2.0**-10


def label_source_weights(problem: HingeProblem, C: float, monitor: Monitor) -> list[float]:
    """The factors of the sources' scores with the least held-out loss. The largest is 1."""
    rows = problem.held_out_as_new()._replace(weights=problem.held_out_weights())
    # By hash, so that the rows' order does not matter.
    order = np.argsort(problem.held_out.hashes, kind="stable")
    if not len(order):
        return [1.0] * len(problem.ranges)
    X, labels, weights = rows.take(np.sort(order[: max(_MAX_SCORES // rows.labels.shape[0], 1)]))
    solution = problem.solve(C, monitor).without_held_out
    scores = np.array(problem.source_scores(X, solution.weights))
    # A source's mean score is a part of the intercept, which stays if the source is dropped.
    means = np.einsum("i,kil->kl", weights / weights.sum(), scores)
    signs = 2.0 * labels.T.toarray() - 1
    terms = (signs * (scores - means[:, None])).reshape(len(scores), -1)
    needed = (1 - signs * (solution.intercepts + means.sum(axis=0))).ravel()
    weights = weights.repeat(signs.shape[1])

    def loss(x: Array) -> tuple[float, Array]:
        errors = np.maximum(needed - x @ terms, 0)
        value = weights @ errors**2 + _PRECISION * (x - 1) @ (x - 1)
        return value / 2, _PRECISION * (x - 1) - terms @ (weights * errors)

    bounds, start = optimize.Bounds(0, np.inf), np.ones(len(terms))
    x = optimize.minimize(loss, start, method="L-BFGS-B", jac=True, bounds=bounds).x
    return list(np.maximum((x + 1e-9) / (x.max() + 1e-9), _MIN_WEIGHT).tolist())
