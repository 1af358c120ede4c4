"""A coordinate search from the "auto" settings. A candidate is compared with the best so far,
fold by fold, until the difference is clear."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data import TrainingSet
from ..text import EmptyVocabularyError
from .space import Candidate, Direction
from .trials import TimeBudgetExceeded, Trials, iteration_work

# Past this many held-out rows, another fold seldom changes a choice, or a calibration.
_ROWS_TO_CHOOSE, _ROWS_TO_CALIBRATE = 3000, 1000
# With no time budget, tuning stops after the work of this many iterations on one fold.
_BUDGET_ITERATIONS = 130
_MIN_BUDGET_NS = 1e8
# In standard errors of the paired difference: the gain needed to try another fold, to be
# accepted, to be accepted as a larger model, and to be accepted without more folds.
_Z_CONTINUE, _Z_ACCEPT, _Z_ACCEPT_LARGER, _Z_STOP_EARLY = 0.0, 0.7, 1.0, 2.0
# A smaller fraction of the loss is not worth a change, however sure it is.
_MIN_RELATIVE_GAIN = 1e-3


class Search:
    def __init__(
        self, trials: Trials, all_folds: bool, end: float | None, report: Callable[[], None]
    ) -> None:
        """`end` is the `time.perf_counter` by which the refit should be over, if any."""
        self._trials, self._space, self._end, self._report = trials, trials.space, end, report
        self.best = self._space.start(TrainingSet.whole(trials.dataset, trials.labels))
        rows = np.cumsum([len(held_out) for _, held_out in trials.folds])
        self._n_folds, self._n_calibration_folds = (
            len(rows) if all_folds else min(int(np.searchsorted(rows, enough)) + 1, len(rows))
            for enough in (_ROWS_TO_CHOOSE, _ROWS_TO_CALIBRATE)
        )
        self._max_work = np.inf

    def run(self) -> None:
        """Leave the chosen candidate in `best`. It stops early if time runs out."""
        trials = self._trials
        if not trials.folds:
            self.best = self._space.with_unlabeled(self.best)
            return
        if self._end is not None:
            # Until a fit has been timed, over half of the time is left for the final one.
            trials.deadline = self._end - 0.55 * (self._end - time.perf_counter())
        labelled = self.best
        if self._end is not None:
            # Unlabelled rows can gain the most, and have a check of their own if time runs out.
            self.best = self._space.with_unlabeled(labelled)
        try:
            self._score(self.best, 0)
            self._reserve_refit_time(self.best)
            if self.best == labelled or self._compare(labelled, False):
                self._search()
            for fold in range(self._n_calibration_folds):
                self._score(self.best, fold)
        except (TimeBudgetExceeded, EmptyVocabularyError):
            pass  # A fold may have too few rows for min_df, though all the rows are enough.

    def _search(self) -> None:
        for change in self._space.listed(self.best):
            self._compare(replace(self.best, **change), False)
        start = self.best
        for candidate in self._space.variants(start):
            self._compare(candidate, True)
        self._search_axis("n_components")
        n_columns, has_time_budget = self._trials.dataset.n_columns, self._end is not None
        for k, candidate in enumerate(
            self._space.smooth_mixtures(start, n_columns, has_time_budget)
        ):
            # A few components can miss what many find, so the second is tried in any case.
            if not self._compare(candidate, True) and k:
                break
        if self._end is None:
            work = iteration_work(self._trials.fold_data(self.best, 0).problem)
            self._max_work = self._trials.work + _BUDGET_ITERATIONS * work + _MIN_BUDGET_NS
        self._coordinate_search()
        self._max_work = np.inf
        while self._search_axis("sources"):
            pass
        if self._search_axis("features") and self._end is not None:
            self._coordinate_search()
        self._search_axis("unlabeled")

    def _coordinate_search(self) -> None:
        # Go on until every axis has failed since the last gain.
        n_failed, k = 0, 0
        axes = self._space.tuned_axes(self.best, self._trials.scorer is not None)
        while n_failed < len(axes):
            n_failed = 1 if self._search_axis(axes[k % len(axes)]) else n_failed + 1
            k += 1

    def _search_axis(self, axis: str) -> bool:
        start = self.best
        problem = self._trials.fold_data(start, 0).problem
        given = self._end is not None, self._trials.scorer is not None
        for direction in self._space.directions(axis, start, problem, *given):
            self._line_search(direction)
            if self.best != start:
                return True
        return False

    def _line_search(self, direction: Direction) -> None:
        for candidate in direction.candidates:
            if candidate in self._trials.results or self._trials.work > self._max_work:
                return
            if not self._compare(candidate, direction.larger):
                return

    def _score(self, candidate: Candidate, fold: int) -> float:
        is_new = fold >= len(self._trials.results.get(candidate, ()))
        score = self._trials.run(candidate, fold, self.best).score
        if is_new:
            self._report()
        return score

    def _refit_seconds(self, candidate: Candidate) -> float:
        """The final fit has more rows than a fold, and a tighter tolerance."""
        alike = (
            o[0].seconds for s, o in self._trials.results.items() if s.shape == candidate.shape
        )
        return 2.5 * max(alike)

    def _reserve_refit_time(self, candidate: Candidate) -> bool:
        """Leave time to refit this candidate, if there is that much."""
        if self._end is None:
            return True
        deadline = self._end - self._refit_seconds(candidate)
        if possible := deadline > time.perf_counter():
            self._trials.deadline = deadline
        return possible

    def _z_score(self, candidate: Candidate, n_folds: int) -> float:
        """Its gain over the best, in standard errors."""
        trials = self._trials
        pairs = list(
            zip(trials.results[candidate][:n_folds], trials.results[self.best], strict=False)
        )
        if trials.scorer is not None:
            # A user's score has no error of its own: any gain counts, and one fold rejects nothing.
            gain = sum(new.score - best.score for new, best in pairs)
            return _Z_ACCEPT_LARGER if gain > 0 else _Z_CONTINUE if n_folds == 1 else -np.inf
        gains = np.concatenate([best.losses - new.losses for new, best in pairs])
        weights = trials.labels.weights[
            np.concatenate([held_out for _, held_out in trials.folds[:n_folds]])
        ]
        mean = np.average(gains, weights=weights)
        error = np.sqrt(weights**2 @ (gains - mean) ** 2) / weights.sum()
        return float((mean + _MIN_RELATIVE_GAIN * pairs[0][1].score) / (error + 1e-5))

    def _compare(self, candidate: Candidate, larger: bool) -> bool:
        for fold in range(self._n_folds):
            self._score(self.best, fold)
            try:
                self._score(candidate, fold)
            except EmptyVocabularyError:
                return False
            z = self._z_score(candidate, fold + 1)
            if not _Z_CONTINUE <= z < _Z_STOP_EARLY:
                break
        accepted = z >= (_Z_ACCEPT_LARGER if larger else _Z_ACCEPT) and self._reserve_refit_time(
            candidate
        )
        if accepted:
            self.best = candidate
        self._trials.keep_only(self.best)
        return accepted
