import copy
import inspect
import os
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metadata_routing import get_routing_for_object

from .._data import Labels, TrainingSet, as_dataset, read_labels, row_weights, zeroed
from .._fitting import CalibratedProblem, FittedDensity, JointSettings, new_sources, outlier_rows
from .._inference import NO_CALIBRATION, log_softmax
from .._kernels import Array
from .._progress import showing_progress
from .._settings import check_count, check_number, check_rng, is_auto
from .._state import TUNED_STATE
from .._tuning import UNTUNED, Search, Space, Trials, cv_results, make_folds, thinned
from .._updating import StreamLimits, declared_classes
from ..sources import inferred_variants
from ._density import warn_of_unused
from ._joint import JointDensityClassifier
from ._joint_stream import StreamingJointDensity


class JointDensityClassifierCV(JointDensityClassifier):
    """A `JointDensityClassifier` that tunes itself on held-out rows, and calibrates itself.

    It starts from the "auto" settings, keeps the changes that help, and then refits on all the
    rows. docs/guide/tuning.md has the method.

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
        Where a scorer needs a positive class that it was not given, that is the second.
    time_budget : float or None, default=None
        Seconds for the whole fit. The search then goes further, and stops in time to refit; the
        refit itself is never cut short. With None it costs a few fits, and is reproducible.
    tol : float, default=1e-4
        Of the refit. Under the log loss, the folds are fitted no more finely than 2e-4.
    loss, sparse_weights
        As for `JointDensityClassifier`. Under the squared hinge, C and the n-grams are searched.
    calibration : "auto", None or dict, default="auto"
        As for `JointDensityClassifier`, but under the log loss "auto" is fitted on the folds.
    missing, unlabeled, solver, max_iter, n_init, n_jobs, verbose
        As for `JointDensityClassifier`.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the folds and the starts.
    checkpoint, checkpoint_every
        As for `JointDensityClassifier`, for the refit alone. A resumed fit searches again.

    Attributes
    ----------
    best_params_ : dict
        The arguments of a `JointDensityClassifier` that, fitted to the same rows, answers alike.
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

    _codec = TUNED_STATE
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
        loss: str = "auto",
        sparse_weights: bool | str = "auto",
        calibration: Any = "auto",
        missing: str = "marginalize",
        unlabeled: Any = None,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 500,
        n_init: int = 1,
        half_life: float | None = None,
        max_features: int | None = None,
        max_weights: int | None = None,
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float = 60.0,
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
        self.loss = loss
        self.sparse_weights = sparse_weights
        self.calibration = calibration
        self.missing = missing
        self.unlabeled = unlabeled
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.half_life = half_life
        self.max_features = max_features
        self.max_weights = max_weights
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.checkpoint = checkpoint
        self.checkpoint_every = checkpoint_every

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search, and refit on all the rows. `groups` goes to the splitter."""
        end = None
        if self.time_budget is not None:
            check_number("time_budget", self.time_budget, "(0, inf)")
            end = time.perf_counter() + self.time_budget
        rng = check_rng(self.random_state)
        template = replace(JointSettings.of(self), random_state=int(rng.integers(2**31)))
        replace(template, **UNTUNED).check()
        check_number("tol", self.tol, "[0, inf)")
        check_count("max_iter", self.max_iter)
        scorer = self._scorer()

        with self._thread_pool():
            dataset = as_dataset(X)
            class_weight = None if is_auto(self.class_weight) else self.class_weight
            labels = read_labels(
                y,
                dataset.n_rows,
                sample_weight,
                class_weight,
                self.unlabeled,
                template.is_automatic,
            )
            if template.is_automatic:
                outliers = outlier_rows(self.sources, TrainingSet.whole(dataset, labels))
                labels = labels._replace(weights=zeroed(dataset, labels.weights, outliers))
            given = None if sample_weight is None else row_weights(sample_weight, dataset.n_rows)
            sources = new_sources(self.sources, TrainingSet.whole(dataset, labels).sample)
            is_inferred = isinstance(self.sources, str) and self.sources == "infer"
            variants = inferred_variants(sources, dataset, labels.weights) if is_inferred else {}
            space = Space(template, sources, labels, given, variants)
            splits = make_folds(self.cv, dataset, labels, groups, rng)
            splits = [(train, thinned(held, len(labels.classes))) for train, held in splits]
            if scorer is not None:
                # Most scores are undefined on one class.
                splits = [(train, held) for train, held in splits if np.ptp(labels.codes[held])]
            trials = Trials(space, dataset, labels, splits, scorer)
            with self._progress() as report, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The text in .* holds no word")
                search = Search(trials, self.cv is not None, end, report)
                search.run()
            best, results = search.best, trials.results.get(search.best, [])
            scores = [result.scores for result in results if result.params["loss"] == "log"]
            calibration = trials.calibrate(best, scores)[0] if scores else NO_CALIBRATION
            search_results = cv_results(trials, best)
            del trials, search

            if not best.unlabeled:
                labels = labels._replace(weights=labels.weights * (labels.codes >= 0))
            problem = space.problem(best, dataset, labels)
            best_params = {**space.params(best, problem), "random_state": template.random_state}
            with self._monitors() as new_monitor:
                if isinstance(problem, CalibratedProblem):
                    monitor = new_monitor()
                    fitted = problem.fit(
                        best_params["C"], monitor, type(self).__name__, best_params["alpha"]
                    )
                else:
                    settings, problem = space.settings(best, problem)
                    objective = settings.objective(problem)
                    fit = settings.solve(objective, None, new_monitor)
                    fitted = problem.fitted(objective, fit.theta, type(self).__name__)
                    monitor, fitted = fit.monitor, fitted.calibrated(calibration)
                    # Unused components call for no warning where the search chose their number.
                    if not is_auto(self.n_components):
                        warn_of_unused(fit.unused)
        if template.is_automatic and not is_auto(best_params["C"]):
            # A classifier that is given C takes the weights as they are, and this search did not.
            given = row_weights(given, dataset.n_rows)
            best_params["class_weight"] = _class_weight(
                labels, given, space.class_factors(best), best_params["class_weight"]
            )
        if not is_auto(self.calibration):
            fitted, best_params["calibration"] = template.calibrated(fitted), self.calibration
        elif fitted.loss == "log":
            best_params["calibration"] = calibration.as_setting(labels.classes)
        self._finish(monitor, best_params_=best_params, **self._attributes(fitted) | search_results)
        return self

    def get_metadata_routing(self) -> Any:
        """Unless `set_fit_request` says otherwise, `fit` requests `groups` if the splitter does."""
        request = super().get_metadata_routing()
        if request.fit.requests["groups"] is None:
            alias = get_routing_for_object(self.cv).split.requests.get("groups", False)
            request.fit.add_request(param="groups", alias=alias)
        return request

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """As `JointDensityClassifier`'s, with `best_params_`. The first batch is searched on."""
        if self._has_begun:
            return super().partial_fit(X, y, classes, sample_weight)
        limits = StreamLimits.of(self)
        X, y = (list(part) if isinstance(part, Iterator) else part for part in (X, y))
        declared = [] if classes is None else declared_classes(classes).tolist()
        new = copy.copy(self).fit(X, y, sample_weight)
        if limits.max_features or limits.max_weights or set(declared) - set(new.classes_):
            # `fit` has no caps and no classes without rows, so a stream begins with its choices.
            del new.n_features_in_, new.classes_, new._stream
            StreamingJointDensity.partial_fit(new, X, y, classes, sample_weight)
            new.__dict__.pop("_first_rows", None)
        self.__dict__ = new.__dict__
        return self

    def _stream_settings(self) -> JointSettings:
        settings = JointSettings.of(self._fold_estimator())
        # After the first batch, the calibration that the search fitted is the model's already.
        return replace(settings, calibration=self.calibration) if self._has_begun else settings

    def _fold_estimator(self) -> Any:
        return JointDensityClassifier(**self.best_params_, n_jobs=self.n_jobs)

    def _scorer(self) -> Callable[..., float] | None:
        if self.scoring is None:
            return None
        if not (isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(
                f"scoring must be one name or callable, or None; got {self.scoring!r}."
            )
        from sklearn.metrics import check_scoring

        scorer = check_scoring(JointDensityClassifier(), self.scoring)
        takes = inspect.signature(scorer).parameters.values()
        takes_weights = any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in takes)

        def score(params: Any, fit: FittedDensity, X: Any, y: Array, weights: Array) -> float:
            model: Any = JointDensityClassifier(**params, n_jobs=self.n_jobs)
            model._set(**model._attributes(fit))
            present = np.isin(model.classes_, y)
            labels = model.classes_[present]
            options = {"sample_weight": weights} if takes_weights and np.ptp(weights) else {}
            try:
                among = model if present.all() else _SomeClasses(model, present, labels)
                result = scorer(among, X, y, **options)
            except ValueError as error:
                # Many scorers take two classes only as 0 and 1, unless they are given pos_label.
                if len(labels) != 2:
                    raise
                try:
                    among = _SomeClasses(model, present, np.arange(2))
                    result = scorer(among, X, (y == labels[1]).astype(int), **options)
                except ValueError:
                    raise error from None
            if np.isnan(result):
                warnings.warn(
                    "The scoring gave NaN on a held-out fold, so it cannot tell those settings "
                    "from others. Fewer folds in cv may help.",
                    stacklevel=2,
                )
            return float(result)

        return score

    @contextmanager
    def _progress(self) -> Iterator[Callable[[], Any]]:
        if not self.verbose:
            yield lambda: None
            return
        from tqdm.auto import tqdm

        with showing_progress(True), tqdm(desc="Tuning", unit=" fits") as bar:
            yield bar.update


def _class_weight(labels: Labels, given: Array, factors: Array, unscaled: Any) -> Any:
    """The `class_weight` that turns the `given` weights into those that were fitted."""
    by_class = list(unscaled.values()) if isinstance(unscaled, Mapping) else []
    if not (np.append(given, by_class) % 1).any():
        return unscaled
    sums = (np.bincount(labels.codes + 1, w, len(factors) + 1)[1:] for w in (labels.weights, given))
    ratios = factors * next(sums) / np.maximum(next(sums), 1e-300)
    return dict(zip(labels.classes.tolist(), ratios.tolist(), strict=True))


class _SomeClasses(ClassifierMixin, BaseEstimator):
    """A model that chooses among the classes of a fold, since scorers refuse to see others."""

    def __init__(self, model: JointDensityClassifier, present: Array, labels: Array) -> None:
        self.model, self.present, self.classes_ = model, present, labels

    def predict_log_proba(self, X: Any) -> Array:
        return log_softmax(self.model.predict_log_proba(X)[:, self.present])

    def predict_proba(self, X: Any) -> Array:
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: Any) -> Array:
        scores = self.predict_log_proba(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        return self.classes_[self.predict_log_proba(X).argmax(axis=1)]
