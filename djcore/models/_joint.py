from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._data import (
    ClassCounts,
    ColumnInfo,
    Dataset,
    Labels,
    Targets,
    TrainingSet,
    by_class,
    is_marked,
    read_training_set,
    row_weights,
    weights_of,
)
from .._families import Discrete, Regularizer
from .._fitting import default_settings
from .._inference import Calibration, Explanation, class_scores, explain_scores, log_normalized
from .._kernels import Array, ThreadPool, passes
from .._settings import check_choice, check_count, check_number, check_rng, is_auto
from .._shards import Shards, single_shard
from .._solvers import Monitor
from .._solvers import selection as fitting
from ..sources import Bernoulli, BoundSource, Source
from ..training import Objective, Term
from . import _lazy, _unlabeled
from ._base import Classifier
from ._differentiable import Differentiable


class Problem(NamedTuple):
    """Training rows, bound to new sources. It serves any g, C and alpha."""

    header: ColumnInfo
    classes: Array
    sources: list[Source]
    bindings: list[BoundSource]
    targets: Shards[Targets]
    class_counts: ClassCounts

    def with_targets(self, targets: Shards[Targets]) -> Problem:
        return self._replace(targets=targets, class_counts=ClassCounts.of(targets))


class JointDensityClassifier(Classifier, Differentiable):
    """A mixture model of each class, trained to tell the classes apart.

    It maximises ``log p(class | x) + generative_weight * log p(x)`` over the training rows,
    with a prior and a penalty. docs/model.md has the whole objective and the "auto" rules.

    Parameters
    ----------
    sources : str, source or list of sources, default="multinomial"
        The density of a row within a component. "multinomial", "bernoulli", "categorical",
        "gaussian", "poisson" or "dirichlet" models all the columns, "text" takes a list of
        strings, and "infer" chooses column by column. Sources from `djcore.sources` each take
        columns of their own.
    n_components : int or dict, default=1
        The components of each class. A dict is by label, and a class not in it has one.
    generative_weight : float in [0, 1] or "auto", default="auto"
        0 trains on the conditional likelihood alone, which leaves the density arbitrary;
        1 trains on the joint likelihood.
    C : float, list of floats or "auto", default="auto"
        The inverse strength of the penalty on differences between components. It may be infinite.
        A list has a value for each source.
    alpha : float, list of floats or "auto", default="auto"
        Pseudo-counts, as in `MultinomialNB`; for real and Poisson columns, pseudo-rows.
    margin : float, default=0.0
        Train each row to beat the other classes by this much in log-odds, and a rare class's by
        more. With a smaller C it helps where classes are many and skewed. It leaves the
        probabilities too sure, which `JointDensityClassifierCV` corrects.
    missing : {"marginalize", "bound"}, default="marginalize"
        How training treats missing values (NaN, None, `pd.NA`): exactly, or by the lower bound
        of Salojärvi, Puolamäki and Kaski (2005, Eq. 16). Prediction always marginalises.
    unlabeled : object, default=None
        The value in y that marks a row with no label. With ``generative_weight="auto"``, such
        rows train on guessed labels if held-out labelled rows show a gain, and are left out if
        not. With a number, they train the density alone. See docs/unlabeled.md.
    solver : {"auto", "scipy", "native"}, default="auto"
        "auto" takes SciPy's L-BFGS for small problems and the native one for the rest. On sparse
        text it first tries dual coordinate ascent. With ``generative_weight=1`` and ``C=inf``, EM
        does the job.
    tol : float, default=1e-4
        Stop when the last four iterations gained, on average, less than this many nats a row.
        docs/model.md has the rules for ``generative_weight=0``, the dual solver and EM.
    max_iter : int, default=500
    n_init : int, default=1
        Starts to try when a class has several components. The lowest loss is kept.
    class_weight : dict, "balanced" or None, default=None
    warm_start : bool, default=False
        Start from the last fit, if it had the same classes, components and sources.
    n_jobs : int or None, default=-1
        Threads; -1 is every core. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts. With one component a class, nothing is random.
    verbose : int, default=0
        Above 0, show a progress bar.
    checkpoint : path or None, default=None
        A file for the solver's state. A fit that finds it there goes on from it, and a fit that
        ends removes it.
    checkpoint_every : float, default=60.0
        Seconds between writes of that file.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    component_class_ : ndarray of shape (components,)
        The label of the class that owns each component.
    weights_ : ndarray of shape (components,)
        Each component's prior probability.
    sources_ : list of fitted sources
        Each has its parameters in `mean_`, and the settings it was given in `C_` and `alpha_`.
    generative_weight_ : float
    unlabeled_used_ : bool
        Whether unlabelled rows took part in the fit.
    n_iter_ : int
    converged_ : bool
    history_ : ndarray of shape (n_iter_ + 1,)
        The loss, which is minus the objective less a constant of the data, at the start and
        after each iteration.
    """

    _edges: Array
    _calibration = Calibration()

    def __init__(
        self,
        sources: Any = "multinomial",
        *,
        n_components: int | Mapping[Any, int] = 1,
        generative_weight: float | str = "auto",
        C: float | Sequence[float] | str = "auto",
        alpha: float | Sequence[float] | str = "auto",
        margin: float = 0.0,
        missing: str = "marginalize",
        unlabeled: Any = None,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 500,
        n_init: int = 1,
        class_weight: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = -1,
        random_state: Any = None,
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
        self.missing = missing
        self.unlabeled = unlabeled
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.checkpoint = checkpoint
        self.checkpoint_every = checkpoint_every

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # As for BernoulliNB: thresholding leaves little of scikit-learn's continuous test data.
        tags.classifier_tags.poor_score = (
            isinstance(self.sources, Bernoulli) or self.sources == "bernoulli"
        )
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X: a sparse matrix, an array, a data frame or a list of strings."""
        self._check_settings()
        with self._thread_pool() as pool, self._monitors() as new_monitor:
            given = read_training_set(
                X,
                y,
                sample_weight,
                pool,
                class_weight=self.class_weight,
                unlabeled=self.unlabeled,
                keep_unlabeled=not is_auto(self.generative_weight),
            )
            problem = self._guided(self._pose(given, pool), given, pool)
            objective = self._objective(problem, pool)
            alike = np.array_equal(getattr(self, "component_class_", ()), _owners(problem))
            warm = self._warm_theta(objective) if alike else None
            solution = self._solve(objective, warm, new_monitor)
            fitted = self._attributes(problem, objective, solution)
        self._finish(given.header, solution.monitor, **fitted)
        return self

    def _check_settings(self) -> None:
        check_number("generative_weight", self.generative_weight, "[0, 1]", auto=True)
        for name, interval in (("C", "(0, inf]"), ("alpha", "[0, inf)")):
            given = getattr(self, name)
            for value in given if isinstance(given, list | tuple) else [given]:
                check_number(name, value, interval, auto=True)
        check_number("margin", self.margin, "[0, 100]")
        check_choice("missing", self.missing, ("marginalize", "bound"))
        check_choice("solver", self.solver, ("auto", "scipy", "native"))
        check_count("n_init", self.n_init)

    def _pose(self, given: TrainingSet, pool: ThreadPool) -> Problem:
        component_offsets = np.concatenate([[0], np.cumsum(self._sizes(given.classes))])
        bound, targets = (
            self._bind(given, int(component_offsets[-1]), pool),
            given.targets(component_offsets),
        )
        return Problem(given.header, given.classes, *bound, targets, ClassCounts.of(targets))

    def _guided(self, problem: Problem, given: TrainingSet, pool: ThreadPool) -> Problem:
        """With guesses at the unlabelled rows' classes, or without them if they would not help."""
        if not problem.class_counts.counts[-1] or self.generative_weight == 0:
            return problem
        whole, targets = given.shards.whole, problem.targets.whole
        if whole is None or targets is None:
            return problem
        (dataset, codes, weights), check = whole, is_auto(self.generative_weight)
        soft_labels = _unlabeled.soft_labels(self, problem, dataset, targets, pool, check=check)
        if soft_labels is None:
            labels = Labels(given.classes, codes, weights * (codes >= 0))
            labelled = TrainingSet.whole(dataset, labels, pool)._replace(header=given.header)
            return self._pose(labelled, pool)
        targets = replace(
            targets, soft_labels=soft_labels if check else None, hints=soft_labels.argmax(axis=1)
        )
        return problem.with_targets(single_shard(targets, pool))

    def _solve(
        self, objective: Objective, warm: Array | None, new_monitor: Callable[[], Monitor]
    ) -> fitting.Solution:
        rng = check_rng(self.random_state)
        return fitting.fit_density(
            objective.cut(), warm, self.solver, self.n_init, rng, new_monitor
        )

    def _attributes(
        self, problem: Problem, objective: Objective, solution: fitting.Solution
    ) -> dict[str, Any]:
        return {
            **self._fitted(problem.header, problem.sources, objective, solution),
            "classes_": problem.classes,
            "component_class_": _owners(problem),
            "generative_weight_": objective.g,
            "unlabeled_used_": bool(problem.class_counts.counts[-1] and objective.g),
            "_edges": problem.class_counts.component_offsets,
        }

    def _sizes(self, classes: Array) -> list[int]:
        if isinstance(self.n_components, Mapping):
            sizes = by_class("n_components", self.n_components, classes, 1)
        else:
            sizes = [self.n_components] * len(classes)
        return [check_count("n_components", size) for size in sizes]

    def _objective(self, problem: Problem, pool: ThreadPool) -> Objective:
        _, _, sources, bindings, targets, class_counts = problem
        rules = default_settings([binding.scale for binding in bindings], class_counts)
        given = [_for_each(name, getattr(self, name), len(sources)) for name in ("C", "alpha")]

        def setting(given: Any, automatic: float) -> float:
            return automatic if is_auto(given) else float(given)

        g, terms = setting(self.generative_weight, min(rule.g for rule in rules)), []
        weights = targets.map(weights_of)
        for source, binding, rule, C, alpha in zip(sources, bindings, rules, *given, strict=True):
            source._damp(binding, weights, rule.damping if is_auto(C) else 0.0)
            reg = Regularizer(g, setting(alpha, rule.alpha), setting(C, rule.C))
            terms.append(Term(binding.family, binding.data, reg))
        margins = self.margin * _rarity(class_counts) if self.margin else None
        bound = self.missing == "bound" and _has_discrete_gaps(sources, terms)
        return Objective(terms, targets, g, pool, margins=margins, bound=bound)

    def _by_class(self, scores: Array, pool: ThreadPool) -> Array:
        return class_scores(scores, self._edges, pool)

    def _odds_slopes(self, scores: Array, pool: ThreadPool) -> Array:
        if len(self.classes_) != 2:
            raise ValueError(
                f'target="log_odds" needs two classes, but the model has {len(self.classes_)}.'
            )
        parts = np.split(scores, self._edges[1:-1], axis=1)
        first, second = (passes.softmax(part, pool) for part in parts)
        return self._calibration.scale * np.hstack([-first, second])

    def _class_scores(self, X: Any, pool: ThreadPool) -> Array:
        return self._calibration.apply(self._by_class(self._scores(X, pool), pool))

    @_lazy.summed(_lazy.accuracy)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label."""
        if self.unlabeled is None:
            return float(super().score(X, y, sample_weight))
        predicted, y = (
            self.predict(X),
            np.ravel(np.asarray(y, object) if isinstance(y, list) else y),
        )
        weights = row_weights(sample_weight, len(predicted))
        if len(y) != len(predicted) or (marked := is_marked(y, self.unlabeled)).all():
            raise ValueError("y must have a value for each row, and some must be labels.")
        return float(np.average(predicted[~marked] == y[~marked], weights=weights[~marked]))

    @_lazy.blockwise(_lazy.by_class)
    def predict_joint_log_proba(self, X: Any) -> Array:
        """log p(class, row), constants included, with a column for each of `classes_`."""
        return self._blockwise(
            X, lambda rows, pool: self._by_class(self._scores(rows, pool, constants=True), pool)
        )

    @_lazy.blockwise(_lazy.decisions)
    def decision_function(self, X: Any) -> Array:
        """log p(class | row); for two classes, the second's log-odds."""
        return self._blockwise(X, self._decision)

    def _decision(self, rows: Dataset, pool: ThreadPool) -> Array:
        scores = self._class_scores(rows, pool)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else log_normalized(scores, pool)

    def sample(self, n: int = 1, *, random_state: Any = None) -> tuple[Any, Array]:
        """Draw rows and their classes. `random_state` defaults to the estimator's.

        The rows take the form of the training data: a frame, CSR or an array. A column that no
        source models is missing. Multinomial rows have totals like the training rows'.
        """
        X, components = self._sample(n, random_state)
        return X, self.component_class_[components]

    def explain(self, X: Any) -> Explanation:
        """Split each row's log-odds, of its likeliest class over the next, among the columns.

        Returns
        -------
        named tuple
            `label` and `against` are those two classes. `shares` has each column's part, and
            `baseline` the rest. `names` names the columns of `shares`, which for texts are words,
            and `top(n)` lists each row's n largest shares by name.
        """
        with self._thread_pool() as pool:
            dataset = self._dataset(X, pool)
            scores, prepared = self._joint(dataset, pool)
            by_class = self._by_class(scores, pool)
            return explain_scores(self, dataset, prepared, scores, by_class, pool)


def _owners(problem: Problem) -> Array:
    return np.repeat(problem.classes, np.diff(problem.class_counts.component_offsets))


def _has_missing(data: Any, pool: ThreadPool) -> bool:
    return bool(data.has_missing)


def _has_discrete_gaps(sources: list[Source], terms: list[Term]) -> bool:
    gapped = [k for k, term in enumerate(terms) if any(term.data.each(_has_missing))]
    for k in gapped:
        if not isinstance(terms[k].family, Discrete):
            raise ValueError(
                f'missing="bound" needs independent discrete columns, but {sources[k]!r} has '
                'missing values. Use missing="marginalize".'
            )
    return bool(gapped)


def _rarity(class_counts: ClassCounts) -> Array:
    """1 for the largest class, and a half more for each factor of e that a class is smaller."""
    sizes = class_counts.weight_sum[:-1]
    return 1 + np.log(sizes.max() / np.maximum(sizes, 1e-6 * sizes.max())) / 2


def _for_each(name: str, given: Any, n_sources: int) -> list[Any]:
    if not isinstance(given, list | tuple):
        return [given] * n_sources
    if len(given) != n_sources:
        raise ValueError(f"{name} lists {len(given)} values for {n_sources} source(s).")
    return list(given)
