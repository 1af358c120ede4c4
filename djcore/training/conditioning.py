"""The objective as the solvers see it: with a scale for each variable, and a few spare ones.

Moving a word's parameter in every component together changes no decision, so only the small
generative term resists it. No diagonal scaling suits both that move and the differences between
components. A spare variable for each word, added to all its components, gets a scale of its own,
which saves about a third of the iterations on text.
"""

from __future__ import annotations

from itertools import accumulate, pairwise

import numpy as np

from .._kernels import blocks
from .._kernels.arrays import Array
from .._kernels.threads import split
from .objective import Loss, Objective


class Conditioned:
    def __init__(self, objective: Objective) -> None:
        self._objective, self.team = objective, objective.team
        self._counts = [term.family.n_shared if objective.g else 0 for term in objective.terms]
        self._theta = np.empty(objective.size if any(self._counts) else 0, objective.dtype)

    def widen(self, theta: Array) -> Array:
        return np.concatenate([theta, np.zeros(sum(self._counts), theta.dtype)])

    def _blocks(self, *vectors: Array) -> list[list[Array]]:
        """Matching pieces of the first vector's spare variables, and of each vector's tables."""
        size, width = self._objective.size, self._objective.n_components
        spares = [vectors[0][a:b] for a, b in pairwise(accumulate(self._counts, initial=size))]
        parts = [self._objective.split(vector[:size]) for vector in vectors]
        return [
            [spares[k][rows], *(part[k].reshape(count, width)[rows] for part in parts)]
            for k, count in enumerate(self._counts)
            for rows in split(count, 0.2 * width + 2)
        ]

    def narrow(self, variables: Array) -> Array:
        """theta, in a buffer that the next call reuses."""
        if not len(self._theta):
            return variables
        objective = self._objective
        pairs = objective.split(variables[: objective.size]), objective.split(self._theta)
        for count, part, out in zip([*self._counts, 0], *pairs, strict=True):
            if not count:
                out[:] = part

        pieces = self._blocks(variables, self._theta)
        self.team.map(lambda b: blocks.add_to_rows(b[1], b[0], b[2]), pieces)
        return self._theta

    def __call__(self, variables: Array, gradient: Array) -> Loss:
        loss = self._objective(self.narrow(variables), gradient[: self._objective.size])
        if len(self._theta) and np.isfinite(loss.value):
            self.team.map(lambda b: blocks.row_sums(b[1], b[0]), self._blocks(gradient))
        return loss

    def scaling(self, variables: Array) -> Array:
        """A diagonal guess at the inverse Hessian."""
        own, shared = self._objective.curvature(self.narrow(variables))
        curvature = np.concatenate([own, *shared], dtype=own.dtype) if shared else own
        for spare, table in self._blocks(curvature):
            # The floor keeps rounding in a spare's gradient, a sum that cancels, from growing.
            np.maximum(2 * spare, 1e-4 * table[:, 0], out=spare)
        # A parameter with no curvature has no gradient either.
        np.maximum(curvature, 1e-25 if own.dtype == np.float32 else 1e-200, out=curvature)
        return np.reciprocal(curvature, out=curvature)
