"""Fits one setting to one fold, and scores it. What a setting does not change is kept."""

from __future__ import annotations

import copy
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._data import Dataset, Labels
from .._inference import Calibration
from .._kernels import Array, ThreadPool
from .._solvers import Monitor, Solution
from .._tuning import calibrate
from ..training import Objective
from ._base import Classifier
from ._joint import JointDensityClassifier, Problem
from ._space import Candidate, Space

# Settings can be told apart long before their fits converge.
_TOL = 2e-4
# In iterations of L-BFGS.
_SWEEP_COST = 2


class OutOfTime(Exception):
    pass


class Outcome(NamedTuple):
    #: Of the held-out rows, by class, and not calibrated.
    scores: Array
    #: Each held-out row's Brier score, once calibrated.
    losses: Array
    #: Higher is better.
    score: float
    accuracy: float
    seconds: float
    params: dict[str, Any]


class _Among(Classifier):
    """A model that chooses among the classes of a fold. Scorers refuse to see others."""

    def __init__(self, model: JointDensityClassifier, present: Array) -> None:
        self.model, self.present = model, present
        self.classes_, self.n_jobs = model.classes_[present], model.n_jobs

    def _dataset(self, X: Any, pool: ThreadPool) -> Dataset:
        return self.model._dataset(X, pool)

    def _class_scores(self, X: Any, pool: ThreadPool) -> Array:
        return self.model._class_scores(X, pool)[:, self.present]


@dataclass
class _Bench:
    """A fold, bound to one choice of features and components."""

    problem: Problem
    held: list[Any]
    solutions: dict[Candidate, Array] = field(default_factory=dict)


@dataclass
class Trials:
    space: Space
    dataset: Dataset
    labels: Labels
    folds: list[tuple[Array, Array]]
    #: Scores a fitted model on held-out rows. None is the Brier score.
    scorer: Callable[..., float] | None
    pool: ThreadPool
    deadline: float = np.inf
    outcomes: dict[Candidate, list[Outcome]] = field(default_factory=dict)
    #: Parameters updated and entries read so far: a clock that is the same on every run.
    work: float = 0.0
    _benches: dict[tuple[Any, int], _Bench] = field(default_factory=dict)

    def run(self, setting: Candidate, fold: int, near: Candidate) -> Outcome:
        """Folds are run in order. The fit starts from `near`'s, if that is alike."""
        done = self.outcomes.get(setting, [])
        if fold >= len(done):
            self.outcomes[setting] = done = [*done, self._run(setting, fold, near)]
        return done[fold]

    def keep_only(self, setting: Candidate) -> None:
        self._benches = {k: b for k, b in self._benches.items() if k[0] == setting.shape}
        for bench in self._benches.values():
            bench.solutions = {s: theta for s, theta in bench.solutions.items() if s == setting}

    def _check_time(self, _: float = 0) -> None:
        if time.perf_counter() > self.deadline:
            raise OutOfTime

    def bench(self, setting: Candidate, fold: int) -> _Bench:
        if (key := (setting.shape, fold)) not in self._benches:
            self._check_time()
            train, held = self.folds[fold]
            if not setting.unlabeled:
                train = train[self.labels.codes[train] >= 0]
            classes, codes, weights = self.labels
            own = Labels(classes, codes[train], weights[train])
            problem = self.space.pose(setting, self.dataset.take_rows(train), own, self.pool)
            rows = self.dataset.take_rows(held)
            pairs = zip(problem.sources, problem.bindings, strict=True)
            prepared = [binding.family.prepare(s._read(rows), self.pool) for s, binding in pairs]
            self._benches[key] = _Bench(problem, prepared)
        return self._benches[key]

    def _run(self, setting: Candidate, fold: int, near: Candidate) -> Outcome:
        start, bench = time.perf_counter(), self.bench(setting, fold)
        model, problem = self.space.model(setting, bench.problem)
        objective, monitors = model._objective(problem, self.pool), []

        def new_monitor() -> Monitor:
            monitors.append(Monitor(max(model.tol, _TOL), model.max_iter, self._check_time))
            return monitors[-1]

        # From a fit with another margin, progress is so slow at first that it looks like the end.
        warm = bench.solutions.get(near) if near.margin == setting.margin else None
        solution = model._solve(objective, None if warm is None else warm.copy(), new_monitor)
        if not solution.swept:
            bench.solutions[setting] = solution.theta.copy()
        iterations = sum(monitor.n_iter + 4 for monitor in monitors)
        self.work += iterations * (_SWEEP_COST if solution.swept else 1) * iteration_work(problem)

        model._edges, model.classes_ = problem.class_counts.component_offsets, problem.classes
        scores = model._by_class(self._scores(objective, solution.theta, bench, fold), self.pool)
        calibration, P = self.calibrate(setting, [scores], fold)
        held = self.folds[fold][1]
        codes, weights = self.labels.codes[held], self.labels.weights[held]
        losses = np.einsum("ij,ij->i", P, P) - 2 * P[np.arange(len(P)), codes] + 1
        accuracy = float(np.average(P.argmax(axis=1) == codes, weights=weights))
        score = -float(np.average(losses, weights=weights))
        if self.scorer is not None:
            problem = problem._replace(sources=[copy.copy(s) for s in problem.sources])
            fitted = model._attributes(problem, objective, without_idle(solution))
            model._set(problem.header, _calibration=calibration, **fitted)
            X = self.dataset.take_rows(held).filled([], [])
            score = self._scored(model, X, problem.classes[codes], held)
        params = self.space.params(setting, bench.problem)
        return Outcome(scores, losses, score, accuracy, time.perf_counter() - start, params)

    def _scored(self, model: JointDensityClassifier, X: Any, y: Array, held: Array) -> float:
        assert self.scorer is not None
        present, weights = np.isin(model.classes_, y), self.labels.weights[held]
        takes = inspect.signature(self.scorer).parameters.values()
        weighs = any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in takes)
        options = {"sample_weight": weights} if weighs and np.ptp(weights) else {}
        score = float(
            self.scorer(model if present.all() else _Among(model, present), X, y, **options)
        )
        if np.isnan(score):
            raise ValueError("The scoring gave NaN on a held-out fold. Use fewer folds in cv.")
        return score

    def _scores(self, objective: Objective, theta: Array, bench: _Bench, fold: int) -> Array:
        # In double precision, as prediction is.
        scores = np.tile(objective.log_weights(theta), (len(self.folds[fold][1]), 1))
        term_params = objective.term_params(theta.astype(np.float64))
        for term, params, data in zip(objective.terms, term_params, bench.held, strict=True):
            term.family.log_prob(params, data, self.pool, scores, True)
        return scores

    def calibrate(
        self, setting: Candidate, scores: list[Array], first: int = 0
    ) -> tuple[Calibration, Array]:
        """On the held-out rows of consecutive folds."""
        _, codes, weights = self.labels
        own = self.folds[first : first + len(scores)]
        held = np.concatenate([rows for _, rows in own])
        given = self.space.sample_weight
        weight_sum = np.bincount(codes[codes >= 0], None if given is None else given[codes >= 0])
        log_prior = np.log(np.maximum(weight_sum, 1e-3 * weight_sum[weight_sum > 0].min()))
        weights = weights[held]
        if self.scorer is not None:
            # Such a score may want small classes favoured, which calibration must not undo.
            weights *= self.space.class_factors(setting)[codes[held]]
        weights *= len(weights) / (weights.sum() or 1)
        return calibrate(np.vstack(scores), codes[held], weights, log_prior, self.pool)


def without_idle(solution: Solution) -> Solution:
    """Idle components call for no warning where the search chose their number."""
    return solution._replace(idle=solution.idle[:0])


def iteration_work(problem: Problem) -> float:
    """About the nanoseconds of one iteration, on one core."""
    n, width = problem.class_counts.n_rows, problem.class_counts.component_offsets[-1]
    products = sum(n * scale.entries * (1.5 + 0.2 * width) for _, _, scale in problem.bindings)
    return (
        5e5 + products + 8 * sum(family.size for family, _, _ in problem.bindings) + 5 * n * width
    )
