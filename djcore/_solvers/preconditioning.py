"""The objective as the solvers see it: with a scale for each variable, and some redundant ones.

Moving a word's parameter in every component together changes no decision, so only the small
generative term resists it. No diagonal scaling suits both that move and the differences between
components. A shift for each word, added to all its components, gets a scale of its own,
which saves about a third of the iterations on text.

Where a family has a mean row, the solver's logits are those at that row. A step in the family's
parameters then no longer shifts every row's score, not even through the curve of the
normalisation, which halves the iterations on tall data.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._families import Regularizer
from .._kernels import Array, dense_ops, parallel_map, split
from ..training import Objective, ObjectiveValue
from .base import Problem, SmoothFunction
from .monitor import Monitor

_NO_REGULARIZER = Regularizer(0, 0, np.inf)


class Preconditioned:
    def __init__(self, objective: Objective, sample: Objective | None = None) -> None:
        """The `sample`, if there is one, gives the curvature."""
        self._sample = sample or objective
        self._objective = objective
        self._counts = [term.family.n_shared if objective.g else 0 for term in objective.terms]
        self._families = {
            k: term.family for k, term in enumerate(objective.terms) if term.family.mean_row
        }
        self._term_params: dict[int, Any] = {}
        transforms = any(self._counts) or self._families
        self._theta = np.empty(objective.size if transforms else 0, objective.dtype)

    def _mean_scores(self, theta: Array) -> Array:
        parts, out = self._objective.split(theta), np.zeros((1, self._objective.n_components))
        with np.errstate(all="ignore"):
            for k, family in self._families.items():
                self._term_params[k], own = (
                    family.unpack(parts[k]),
                    out.astype(theta.dtype),
                )
                family.log_prob(self._term_params[k], family.mean_row, own, False)
                out += own
        return out[0]

    def to_variables(self, theta: Array) -> Array:
        variables = np.concatenate([theta, np.zeros(sum(self._counts), theta.dtype)])
        self._objective.split(variables[: len(theta)])[-1] += self._mean_scores(theta)
        return variables

    def _pieces(self, *vectors: Array) -> list[list[Array]]:
        """Matching pieces of the first vector's shifts, and of each vector's tables."""
        size, width = self._objective.size, self._objective.n_components
        shifts = [vectors[0][a:b] for a, b in pairwise(accumulate(self._counts, initial=size))]
        parts = [self._objective.split(vector[:size]) for vector in vectors]
        return [
            [shifts[k][rows], *(part[k].reshape(count, width)[rows] for part in parts)]
            for k, count in enumerate(self._counts)
            for rows in split(count, 0.2 * width + 2)
        ]

    def to_theta(self, variables: Array) -> Array:
        """theta, in a buffer that the next call reuses."""
        if not len(self._theta):
            return variables
        objective = self._objective
        pairs = objective.split(variables[: objective.size]), objective.split(self._theta)
        for count, part, out in zip([*self._counts, 0], *pairs, strict=True):
            if not count:
                out[:] = part

        pieces = self._pieces(variables, self._theta)
        parallel_map(lambda b: dense_ops.add_to_rows(b[1], b[0], b[2]), pieces)
        pairs[1][-1] -= self._mean_scores(self._theta)
        return self._theta

    def __call__(self, variables: Array, gradient: Array) -> ObjectiveValue:
        loss = self._objective(self.to_theta(variables), gradient[: self._objective.size])
        if len(self._theta) and np.isfinite(loss.value):
            *parts, of_logits = self._objective.split(gradient[: self._objective.size])
            for k, family in self._families.items():
                params, extra = self._term_params[k], np.empty_like(parts[k])
                sums = family.statistics(params, family.mean_row, of_logits[None])
                family.gradient(params, sums, _NO_REGULARIZER, extra)
                parts[k] += extra
            parallel_map(lambda b: dense_ops.row_sums(b[1], b[0]), self._pieces(gradient))
        return loss

    def scaling(self, variables: Array) -> Array:
        """A diagonal guess at the inverse Hessian."""
        own, shared = self._sample.hessian_diag(self.to_theta(variables))
        hessian_diag = np.concatenate([own, *shared], dtype=own.dtype) if shared else own
        for shift, table in self._pieces(hessian_diag):
            # The floor keeps rounding in a shift's gradient, a sum that cancels, from growing.
            np.maximum(2 * shift, 1e-4 * table[:, 0], out=shift)
        # A parameter with no curvature has no gradient either.
        np.maximum(hessian_diag, 1e-25 if own.dtype == np.float32 else 1e-200, out=hessian_diag)
        return np.reciprocal(hessian_diag, out=hessian_diag)


def solve_preconditioned(
    minimize: Callable[[SmoothFunction, Array, Monitor], Array],
    problem: Problem,
    start: Callable[[], Array],
    monitor: Monitor,
) -> Array:
    """Run a gradient method, and return theta. On tall data a sample gives the scaling."""
    theta = _rough_fit(minimize, problem, start())
    function = Preconditioned(problem.objective, problem.subsample[0])
    return function.to_theta(minimize(function, function.to_variables(theta), monitor))


def _rough_fit(
    minimize: Callable[[SmoothFunction, Array, Monitor], Array], problem: Problem, theta: Array
) -> Array:
    """On tall data, improve a cold start by a rough fit to the sample."""
    sample, fraction = problem.subsample
    if fraction == 1 or not problem.cold:
        return theta
    # The full data's penalty overfits a sample, and a penalty in proportion underfits the rest.
    function = Preconditioned(sample.regularized_more(fraction**-0.5))
    monitor = Monitor(tol=2e-3, max_iter=60)
    return function.to_theta(minimize(function, function.to_variables(theta), monitor))
