from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from .._data import Dataset, Labels, TrainingSet, as_dataset, read_labels, row_weights
from .._inference import Calibration
from .._kernels import ThreadPool
from .._settings import check_count, check_number, check_rng, is_auto
from .._tuning import make_folds
from ._density import new_sources
from ._joint import JointDensityClassifier
from ._search import Search
from ._space import SEARCHED, Candidate, Space
from ._trials import Trials, without_idle

_OWN = ("cv", "scoring", "time_budget")


class JointDensityClassifierCV(JointDensityClassifier):
    """A `JointDensityClassifier` that tunes itself on held-out rows, and calibrates itself.

    It starts from the "auto" settings, follows the changes that pay, and then refits on all the
    rows. docs/tuning.md has the method.

    Parameters
    ----------
    sources : str, source or list of sources, default="multinomial"
        A `Text` source with no vectoriser of its own has its n-grams searched too.
    n_components, generative_weight, C, alpha, margin : "auto", one value or a list, default="auto"
        "auto" is searched, one value is kept, and each value of a list is tried.
    class_weight : "auto", dict, "balanced" or None, default="auto"
        "auto" is searched. Weights that you give also weigh the held-out rows.
    cv : int, splitter, list of splits or None, default=None
        None is three stratified folds, of which large data needs only the first.
    scoring : str, callable or None, default=None
        As in `GridSearchCV`. None is minus the Brier score, which is steadier than accuracy.
    time_budget : float or None, default=None
        Seconds for the whole fit. The search then goes further, and stops in time to refit; the
        refit itself is never cut short. With None it costs a few fits, and is reproducible.
    tol : float, default=1e-4
        Of the refit. The folds are fitted no more finely than 2e-4.
    missing, unlabeled, solver, max_iter, n_init, n_jobs, verbose
        As for `JointDensityClassifier`.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the folds and the starts.

    Attributes
    ----------
    best_params_ : dict
        The arguments of the `JointDensityClassifier` that was refitted.
    best_score_ : float
        Its mean held-out score, or NaN if there were too few rows or too little time for one.
    best_index_ : int or None
    cv_results_ : dict of arrays
        A row for each setting tried, as in `GridSearchCV`, with NaN in the folds that it was
        dropped before. `mean_test_accuracy` is there whatever the scoring.

    Notes
    -----
    It has the attributes of `JointDensityClassifier` too. Calibration changes the class
    probabilities and `explain`, and not the density: `predict_joint_log_proba` and
    `component_proba` are without it.
    """

    warm_start = False

    def __init__(
        self,
        sources: Any = "multinomial",
        *,
        n_components: Any = "auto",
        generative_weight: Any = "auto",
        C: Any = "auto",
        alpha: Any = "auto",
        margin: Any = "auto",
        class_weight: Any = "auto",
        cv: Any = None,
        scoring: Any = None,
        time_budget: float | None = None,
        missing: str = "marginalize",
        unlabeled: Any = None,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 500,
        n_init: int = 1,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.sources = sources
        self.n_components = n_components
        self.generative_weight = generative_weight
        self.C = C
        self.alpha = alpha
        self.margin = margin
        self.class_weight = class_weight
        self.cv = cv
        self.scoring = scoring
        self.time_budget = time_budget
        self.missing = missing
        self.unlabeled = unlabeled
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _template(self) -> JointDensityClassifier:
        params = {k: v for k, v in self.get_params(deep=False).items() if k not in _OWN}
        fixed = {k: v for k, v in params.items() if k not in SEARCHED}
        JointDensityClassifier(**fixed)._check_settings()
        check_number("tol", self.tol, "[0, inf)")
        check_count("max_iter", self.max_iter)
        return JointDensityClassifier(**params)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, and refit on all the rows. `groups` goes to the splitter."""
        end = None
        if self.time_budget is not None:
            check_number("time_budget", self.time_budget, "(0, inf)")
            end = time.perf_counter() + self.time_budget
        template, rng = self._template(), check_rng(self.random_state)
        template.random_state = int(rng.integers(2**31))
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(
                f"scoring must be one name or callable, or None; got {self.scoring!r}."
            )
        scorer = None
        if self.scoring is not None:
            from sklearn.metrics import check_scoring

            scorer = check_scoring(template, self.scoring)
        with self._thread_pool() as pool:
            dataset = as_dataset(X, pool)
            class_weight = None if is_auto(self.class_weight) else self.class_weight
            labels = read_labels(y, dataset.n_rows, sample_weight, class_weight, self.unlabeled)
            given = None if sample_weight is None else row_weights(sample_weight, dataset.n_rows)
            sources = new_sources(self.sources, TrainingSet.whole(dataset, labels, pool).typical)
            space = Space(template, sources, labels, given)
            splits = make_folds(self.cv, dataset, labels, groups, rng)
            if scorer is not None:
                # Most scores are undefined on one class.
                splits = [(train, held) for train, held in splits if np.ptp(labels.codes[held])]
            trials = Trials(space, dataset, labels, splits, scorer, pool)
            with self._progress() as report, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The text in .* holds no word")
                search = Search(trials, self.cv is not None, end, report)
                search.run()
            best, outcomes = search.best, trials.outcomes.get(search.best, [])
            scores = [outcome.scores for outcome in outcomes]
            calibration = trials.calibrate(best, scores)[0] if scores else Calibration()
            results = _results(trials, best)
            del trials, search
            monitor, fitted = self._refit(space, best, dataset, labels, pool)
        fitted["best_params_"]["random_state"] = template.random_state
        self._finish(dataset, monitor, _calibration=calibration, **fitted, **results)
        return self

    def _refit(
        self, space: Space, best: Candidate, dataset: Dataset, labels: Labels, pool: ThreadPool
    ) -> tuple[Any, dict[str, Any]]:
        if not best.unlabeled:
            labels = labels._replace(weights=labels.weights * (labels.codes >= 0))
        posed = space.pose(best, dataset, labels, pool)
        model, problem = space.model(best, posed)
        objective = model._objective(problem, pool)
        with self._monitors() as new_monitor:
            solution = model._solve(objective, None, new_monitor)
        if is_auto(self.n_components):
            solution = without_idle(solution)
        fitted = model._attributes(problem, objective, solution)
        return solution.monitor, {**fitted, "best_params_": space.params(best, posed)}

    @contextmanager
    def _progress(self) -> Iterator[Callable[[], Any]]:
        if not self.verbose:
            yield lambda: None
            return
        from tqdm.auto import tqdm

        with tqdm(desc="Tuning", unit=" fits") as bar:
            yield bar.update


def _results(trials: Trials, best: Candidate) -> dict[str, Any]:
    tried, runs = list(trials.outcomes), list(trials.outcomes.values())
    scores = np.full((len(tried), len(trials.folds)), np.nan)
    for row, outcomes in zip(scores, runs, strict=True):
        row[: len(outcomes)] = [outcome.score for outcome in outcomes]

    def each(field: str, summary: Callable[[Any], Any] = np.mean) -> Any:
        return np.array([summary([getattr(o, field) for o in outcomes]) for outcomes in runs])

    # A setting that was dropped early is ranked by how it did beside the best, on the same folds.
    index = tried.index(best) if tried else None
    behind = np.array(
        [-np.inf if k == index else np.nanmean(scores[index] - row) for k, row in enumerate(scores)]
    )
    params = [outcomes[0].params for outcomes in runs]
    results: dict[str, Any] = {"params": params}
    for name in (*SEARCHED, "class_weight"):
        results[f"param_{name}"] = np.fromiter((p[name] for p in params), object, len(params))
    results["param_features"] = np.array([setting.features for setting in tried], object)
    results["param_unlabeled"] = np.array([setting.unlabeled for setting in tried], bool)
    results.update({f"split{k}_test_score": column for k, column in enumerate(scores.T)})
    results.update(
        mean_test_score=each("score"),
        std_test_score=each("score", np.std),
        rank_test_score=np.argsort(np.argsort(behind, kind="stable")) + 1,
        mean_test_accuracy=each("accuracy"),
        mean_fit_time=each("seconds"),
        n_folds=np.array([len(outcomes) for outcomes in runs]),
    )
    score = np.nan if index is None else float(results["mean_test_score"][index])
    return {"cv_results_": results, "best_index_": index, "best_score_": score}
