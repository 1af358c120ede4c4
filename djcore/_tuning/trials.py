"""Fits one candidate to one fold, and scores it. What candidates share is made once."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._data import Dataset, Labels
from .._fitting import (
    AnyProblem,
    CalibratedProblem,
    FittedDensity,
    HeldOutPredictions,
    HingeDensityProblem,
    WeightedProblem,
)
from .._inference import Calibration
from .._kernels import Array, passes
from .._solvers import Monitor
from .calibration import calibrate
from .space import Candidate, Space

# Settings can be told apart long before their fits converge.
_TOL = 2e-4
# In iterations of L-BFGS.
_DUAL_ITERATION_COST, _HINGE_FIT_COST = 2, 30


class TimeBudgetExceeded(Exception):
    pass


class FoldResult(NamedTuple):
    #: Of the held-out rows, by class, and not calibrated.
    scores: Array
    #: Each held-out row's Brier score, once calibrated.
    losses: Array
    #: Higher is better.
    score: float
    accuracy: float
    seconds: float
    params: dict[str, Any]
    #: Weighted without the class weights.
    predictions: HeldOutPredictions


@dataclass
class _FoldData:
    """A fold, bound to one choice of features and components."""

    problem: AnyProblem
    #: As each source's encoder gives them.
    held_out: list[Any]
    solutions: dict[Candidate, Array] = field(default_factory=dict)


@dataclass
class Trials:
    """`folds` has the positions of each fold's training rows and held-out rows."""

    space: Space
    dataset: Dataset
    labels: Labels
    folds: list[tuple[Array, Array]]
    #: Of a classifier's arguments, its fit, and held-out X, y and weights. None is the Brier score.
    scorer: Callable[[dict[str, Any], FittedDensity, Any, Array, Array], float] | None
    deadline: float = np.inf
    results: dict[Candidate, list[FoldResult]] = field(default_factory=dict)
    #: Parameters updated and entries read so far: a clock that is the same on every run.
    work: float = 0.0
    _fold_data: dict[tuple[Any, int], _FoldData] = field(default_factory=dict)

    def run(self, candidate: Candidate, fold: int, incumbent: Candidate) -> FoldResult:
        """Folds are run in order. The fit starts from `incumbent`'s, if that is alike."""
        done = self.results.get(candidate, [])
        if fold >= len(done):
            self.results[candidate] = done = [*done, self._run(candidate, fold, incumbent)]
        return done[fold]

    def keep_only(self, candidate: Candidate) -> None:
        """Free the folds and solutions that are not this candidate's."""
        self._fold_data = {k: b for k, b in self._fold_data.items() if k[0] == candidate.shape}
        for fold_data in self._fold_data.values():
            fold_data.solutions = {
                s: theta for s, theta in fold_data.solutions.items() if s == candidate
            }

    def _check_time(self, _: float = 0) -> None:
        if time.perf_counter() > self.deadline:
            raise TimeBudgetExceeded

    def fold_data(self, candidate: Candidate, fold: int) -> _FoldData:
        """Made on first use."""
        if (key := (candidate.shape, fold)) not in self._fold_data:
            self._check_time()
            train, held_out = self.folds[fold]
            if not candidate.unlabeled:
                train = train[self.labels.codes[train] >= 0]
            classes, codes, weights = self.labels
            part = Labels(classes, codes[train], weights[train])
            problem = self.space.problem(candidate, self.dataset.take_rows(train), part)
            rows = self.dataset.take_rows(held_out)
            encoded = [encoder.encode(rows) for encoder in problem.encoders]
            self._fold_data[key] = _FoldData(problem, encoded)
        return self._fold_data[key]

    def _fit(
        self, candidate: Candidate, fold_data: _FoldData, incumbent: Candidate
    ) -> FittedDensity:
        monitors, template, name = [], self.space.template, "JointDensityClassifier"

        def new_monitor() -> Monitor:
            tol = template.tol if candidate.loss != "log" else max(template.tol, _TOL)
            monitors.append(Monitor(tol, template.max_iter, self._check_time))
            return monitors[-1]

        if isinstance(problem := fold_data.problem, CalibratedProblem):
            self.work += _HINGE_FIT_COST * iteration_work(problem)
            params = self.space.params(candidate, problem)
            return problem.fit(params["C"], new_monitor(), name, params["alpha"])
        settings, problem = self.space.settings(candidate, problem)
        objective = settings.objective(problem)
        # From a fit with another margin, progress is so slow at first that it looks like the end.
        warm = fold_data.solutions.get(incumbent) if incumbent.margin == candidate.margin else None
        fit = settings.solve(objective, None if warm is None else warm.copy(), new_monitor)
        # The dual solver is quicker from nothing than L-BFGS is from a warm start.
        if not fit.by_dual:
            fold_data.solutions[candidate] = fit.theta.copy()
        iterations = sum(monitor.n_iter + 4 for monitor in monitors)
        self.work += (
            iterations * (_DUAL_ITERATION_COST if fit.by_dual else 1) * iteration_work(problem)
        )

        return problem.fitted(objective, fit.theta, name)

    def _run(self, candidate: Candidate, fold: int, incumbent: Candidate) -> FoldResult:
        start, fold_data = time.perf_counter(), self.fold_data(candidate, fold)
        fit, held_out = self._fit(candidate, fold_data, incumbent), self.folds[fold][1]
        model, params = fit.model, self.space.params(candidate, fold_data.problem)
        pairs = zip(model.sources, fold_data.held_out, strict=True)
        prepared = [source.family.prepare(rows) for source, rows in pairs]
        scores = model.by_class(model.component_scores(prepared, len(held_out)))
        if fit.loss == "log":
            calibration, P = self.calibrate(candidate, [scores], fold)
            fit = fit.calibrated(calibration)
        else:
            # Only the log loss is calibrated later, on these scores.
            scores = model.calibration.apply(scores)
            P, scores = passes.softmax(scores), np.zeros(0)
        codes, weights = self.labels.codes[held_out], self.labels.weights[held_out]
        losses = np.einsum("ij,ij->i", P, P) - 2 * P[np.arange(len(P)), codes] + 1
        accuracy = float(np.average(P.argmax(axis=1) == codes, weights=weights))
        score = -float(np.average(losses, weights=weights))
        if self.scorer is not None:
            X, y = self.dataset.take_rows(held_out).filled([], []), self.labels.classes[codes]
            score = self.scorer(params, fit, X, y, weights)
        given, seconds = self.space.sample_weight, time.perf_counter() - start
        kept = HeldOutPredictions.of(
            P, codes, np.ones(len(P)) if given is None else given[held_out]
        )
        return FoldResult(scores, losses, score, accuracy, seconds, params, kept)

    def calibrate(
        self, candidate: Candidate, scores: list[Array], first: int = 0
    ) -> tuple[Calibration, Array]:
        """The calibration for consecutive folds' scores, and its probabilities on those rows."""
        _, codes, weights = self.labels
        part = self.folds[first : first + len(scores)]
        held_out = np.concatenate([rows for _, rows in part])
        given = self.space.sample_weight
        weight_sum = np.bincount(codes[codes >= 0], None if given is None else given[codes >= 0])
        log_prior = np.log(np.maximum(weight_sum, 1e-3 * weight_sum[weight_sum > 0].min()))
        weights = weights[held_out]
        if self.scorer is not None:
            # Such a score may want small classes favoured, which calibration must not undo.
            weights *= self.space.class_factors(candidate)[codes[held_out]]
        weights *= len(weights) / (weights.sum() or 1)
        return calibrate(np.vstack(scores), codes[held_out], weights, log_prior)


def iteration_work(problem: AnyProblem) -> float:
    """About the nanoseconds of one iteration, on one core."""
    if isinstance(problem, WeightedProblem):
        return sum(map(iteration_work, problem.groups))
    if isinstance(problem, HingeDensityProblem):
        return 5e5 + sum(problem.linear.n_entries) * (5 + 0.15 * len(problem.classes))
    n, width = problem.class_counts.n_rows, problem.class_counts.component_offsets[-1]
    products = sum(n * scale.entries * (1.5 + 0.2 * width) for *_, scale in problem.bound)
    return 5e5 + products + 8 * sum(bound.family.size for bound in problem.bound) + 5 * n * width
