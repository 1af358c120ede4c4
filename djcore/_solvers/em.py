"""Expectation-maximisation, for mixtures and for hidden Markov models (Baum-Welch)."""

from collections.abc import Callable
from dataclasses import dataclass

from .._kernels import Array
from ..training import ObjectiveValue
from .base import Problem, Result
from .monitor import Monitor


@dataclass(frozen=True)
class EM:
    def supports(self, problem: Problem) -> bool:
        return bool(getattr(problem.objective, "is_generative", False))

    def solve(self, problem: Problem, start: Callable[[], Array], monitor: Monitor) -> Result:
        objective, expected = problem.objective, None

        def e_step(theta: Array) -> ObjectiveValue:
            nonlocal expected
            value, expected = objective.e_step(theta)
            return value

        theta, _ = monitor.begin(start(), e_step)
        while not monitor.reason:
            theta = objective.m_step(expected)
            monitor.record(e_step(theta))
            monitor.save_if_due(theta)
        return Result(monitor.end(theta), monitor, self)
