"""A local search from the "auto" settings, in which a challenger races the best so far."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..text import NoTerms
from .space import Candidate, Direction
from .trials import OutOfTime, Trials, iteration_work

_TUNING = ("margin", "generative_weight", "C", "alpha", "class_weight")
# Past this many held-out rows, another fold seldom changes a choice, or a calibration.
_ENOUGH_ROWS, _ENOUGH_TO_CALIBRATE = 3000, 1000
# With no time budget, tuning stops after the work of this many iterations on one fold.
_EFFORT = 130
_LEAST_WORK = 1e8
# In standard errors of the paired difference: a lead to go on, to win, to win when larger, and
# to win without more folds.
_TO_STAY, _TO_WIN, _TO_GROW, _TO_END = 0.0, 0.7, 1.0, 2.0
# A smaller share of the loss is not worth following, however sure it is.
_LEAST_GAIN = 1e-3


class Search:
    def __init__(
        self, trials: Trials, all_folds: bool, end: float | None, report: Callable[[], None]
    ) -> None:
        """`end` is when the final fit should be over."""
        self._trials, self._space, self._end, self._report = trials, trials.space, end, report
        self.best = self._space.start()
        rows = np.cumsum([len(held_out) for _, held_out in trials.folds])
        self._n_folds, self._n_calibrating = (
            len(rows) if all_folds else min(int(np.searchsorted(rows, enough)) + 1, len(rows))
            for enough in (_ENOUGH_ROWS, _ENOUGH_TO_CALIBRATE)
        )
        self._limit = np.inf

    def run(self) -> None:
        trials = self._trials
        if not trials.folds:
            self.best = self._space.with_unlabeled(self.best)
            return
        if self._end is not None:
            # Until a fit has been timed, over half of the time is left for the final one.
            trials.deadline = self._end - 0.55 * (self._end - time.perf_counter())
        labelled = self.best
        if self._end is not None:
            # Unlabelled rows can gain the most, and have a guard of their own if time runs out.
            self.best = self._space.with_unlabeled(labelled)
        try:
            self._score(self.best, 0)
            self._plan(self.best)
            if self.best == labelled or self._race(labelled, False):
                self._explore()
            for fold in range(self._n_calibrating):
                self._score(self.best, fold)
        except (OutOfTime, NoTerms):
            pass  # A fold may have too few rows for min_df, though all the rows are enough.

    def _explore(self) -> None:
        for change in self._space.listed(self.best):
            self._race(replace(self.best, **change), False)
        self._follow("n_components")
        if self._end is None:
            work = iteration_work(self._trials.fold_data(self.best, 0).problem)
            self._limit = self._trials.work + _EFFORT * work + _LEAST_WORK
        self._tune()
        self._limit = np.inf
        if self._follow("features") and self._end is not None:
            self._tune()
        self._follow("unlabeled")

    def _tune(self) -> None:
        # Going on until every axis has failed since the last gain.
        settled, k = 0, 0
        while settled < len(_TUNING):
            settled = 1 if self._follow(_TUNING[k % len(_TUNING)]) else settled + 1
            k += 1

    def _follow(self, axis: str) -> bool:
        start = self.best
        problem = self._trials.fold_data(start, 0).problem
        for direction in self._space.directions(axis, start, problem, self._end is not None):
            self._walk(direction)
            if self.best != start:
                return True
        return False

    def _walk(self, direction: Direction) -> None:
        for candidate in direction.settings:
            if candidate in self._trials.outcomes or self._trials.work > self._limit:
                return
            if not self._race(candidate, direction.larger):
                return

    def _score(self, candidate: Candidate, fold: int) -> float:
        fresh = fold >= len(self._trials.outcomes.get(candidate, ()))
        score = self._trials.run(candidate, fold, self.best).score
        if fresh:
            self._report()
        return score

    def _refit_seconds(self, candidate: Candidate) -> float:
        """The final fit has more rows than a fold, and a tighter tolerance."""
        alike = (
            o[0].seconds for s, o in self._trials.outcomes.items() if s.shape == candidate.shape
        )
        return 2.5 * max(alike)

    def _plan(self, candidate: Candidate) -> bool:
        """Leave time to refit this setting, if there is that much."""
        if self._end is None:
            return True
        deadline = self._end - self._refit_seconds(candidate)
        if possible := deadline > time.perf_counter():
            self._trials.deadline = deadline
        return possible

    def _lead(self, candidate: Candidate, n_folds: int) -> float:
        """How far it is ahead of the best, in standard errors."""
        trials = self._trials
        pairs = list(
            zip(trials.outcomes[candidate][:n_folds], trials.outcomes[self.best], strict=False)
        )
        if trials.scorer is not None:
            # A user's score has no error of its own: any gain wins, and one fold drops nothing.
            gain = sum(ours.score - theirs.score for ours, theirs in pairs)
            return _TO_GROW if gain > 0 else _TO_STAY if n_folds == 1 else -np.inf
        gains = np.concatenate([theirs.losses - ours.losses for ours, theirs in pairs])
        weights = trials.labels.weights[
            np.concatenate([held_out for _, held_out in trials.folds[:n_folds]])
        ]
        mean = np.average(gains, weights=weights)
        error = np.sqrt(weights**2 @ (gains - mean) ** 2) / weights.sum()
        return float((mean + _LEAST_GAIN * pairs[0][1].score) / (error + 1e-5))

    def _race(self, candidate: Candidate, larger: bool) -> bool:
        for fold in range(self._n_folds):
            self._score(self.best, fold)
            try:
                self._score(candidate, fold)
            except NoTerms:
                return False
            lead = self._lead(candidate, fold + 1)
            if not _TO_STAY <= lead < _TO_END:
                break
        won = lead >= (_TO_GROW if larger else _TO_WIN) and self._plan(candidate)
        if won:
            self.best = candidate
        self._trials.keep_only(self.best)
        return won
