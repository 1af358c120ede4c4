import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from .._data import is_marked, numpy_labels, read_training_set, row_weights
from .._families import SparseMultinomialFamily
from .._fitting import (
    CalibratedProblem,
    FittedDensity,
    JointSettings,
    outlier_rows,
)
from .._inference import Explanation, explain, novelty_score
from .._kernels import Array, passes
from .._settings import is_auto
from .._state import JOINT_STATE
from .._tuning import with_soft_labels
from ..sources import Bernoulli
from . import _dask
from ._decisions import DecidingClassifier
from ._density import warn_of_unused
from ._differentiable import Differentiable
from ._joint_stream import StreamingJointDensity


class JointDensityClassifier(DecidingClassifier, StreamingJointDensity, Differentiable):
    """A mixture model of each class, trained to tell the classes apart.

    It maximises ``log p(class | x) + generative_weight * log p(x)`` over the training rows,
    with a prior and a penalty. docs/guide/model.md has the whole objective and the "auto" rules.
    By default, text is trained on the squared hinge instead: see docs/guide/defaults.md.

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
    loss : {"auto", "log", "squared_hinge"}, default="auto"
        "log" is the objective above. "squared_hinge" trains each class against the rest, as
        `LinearSVC` does, and makes a calibrated density of that; it serves multinomial and text
        sources, and takes of the settings above only `C` and `alpha`. Any other sources are trained
        on the log loss, and each source gets a weight. "auto" takes it for texts, for sparse rows
        of one length such as tf-idf, and for 100 classes or more, if all those settings and
        `solver` are left as they are.
    sparse_weights : bool or "auto", default="auto"
        Whether a multinomial or text source stores weights only for the words that each class has
        in training, and for common words. "auto" does so under the squared hinge, and wherever 100
        classes or more would have over 8 million weights.
    calibration : "auto", None or dict, default="auto"
        The last step from the density's log p(class, row) to probabilities. "auto" fits it on
        held-out rows under the squared hinge, and has none under the log loss. None turns it off.
        A dict gives a "scale" to multiply by, and "offsets" to add, by label.
    missing : {"marginalize", "bound"}, default="marginalize"
        How training treats missing values (NaN, None, `pd.NA`): exactly, or by the lower bound
        of Salojärvi, Puolamäki and Kaski (2005, Eq. 16). Prediction always marginalises.
    unlabeled : object, default=None
        The value in y that marks a row with no label. With ``generative_weight="auto"``, such
        rows train on soft labels if held-out labelled rows show a gain, and are left out if
        not. With a number, they train the density alone. See docs/guide/unlabeled.md.
    solver : {"auto", "scipy", "native"}, default="auto"
        Of the log loss. "auto" takes SciPy's L-BFGS for small problems and the native one for the
        rest. On sparse text it first tries dual coordinate ascent. With ``generative_weight=1`` and
        ``C=inf``, EM does the job.
    tol : float, default=1e-4
        Stop when the last four iterations gained, on average, less than this many nats a row.
        docs/guide/model.md has the rules for ``generative_weight=0``, the dual solver and EM,
        and docs/internals/solvers.md that for the squared hinge.
    max_iter : int, default=500
    n_init : int, default=1
        Starts to try when a class has several components. The lowest loss is kept.
    class_weight : dict, "balanced" or None, default=None
    warm_start : bool, default=False
        Start from the last fit, if it had the same classes, components and sources. The squared
        hinge always starts afresh, so for text give ``loss="log"`` too.
    half_life : float or None, default=None
        For `partial_fit`: a row counts half as much once this many more have come.
    max_features : int or None, default=None
        For `partial_fit`: the most terms that a text keeps, and categories that a column keeps.
        The rarest go.
    max_weights : int or None, default=None
        For `partial_fit`: the most weights to keep for terms and categories.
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
        Each component's prior probability. It is trained, and is not the class's frequency.
    sources_ : list of fitted sources
        Each has its parameters in `mean_`, and the settings it was given in `C_` and `alpha_`.
    generative_weight_ : float
        0 under the squared hinge.
    loss_ : {"log", "squared_hinge"}
    n_samples_seen_ : float
    unlabeled_used_ : bool
        Whether unlabelled rows took part in the fit.
    n_iter_ : int
    converged_ : bool
    history_ : ndarray of shape (n_iter_ + 1,)
        The loss, which is minus the objective less a constant of the data, at the start and
        after each iteration. Under the squared hinge, the rows' loss as each epoch met them.
    """

    _codec = JOINT_STATE
    # The first release's pickles lack these.
    loss: str = "auto"
    sparse_weights: bool | str = "auto"
    calibration: Any = "auto"
    _held_out_accuracy: float | None = None

    def __init__(
        self,
        sources: Any = "multinomial",
        *,
        n_components: int | Mapping[Any, int] = 1,
        generative_weight: float | str = "auto",
        C: float | Sequence[float] | str = "auto",
        alpha: float | Sequence[float] | str = "auto",
        margin: float = 0.0,
        loss: str = "auto",
        sparse_weights: bool | str = "auto",
        calibration: Any = "auto",
        missing: str = "marginalize",
        unlabeled: Any = None,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 500,
        n_init: int = 1,
        class_weight: Any = None,
        warm_start: bool = False,
        half_life: float | None = None,
        max_features: int | None = None,
        max_weights: int | None = None,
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
        self.loss = loss
        self.sparse_weights = sparse_weights
        self.calibration = calibration
        self.missing = missing
        self.unlabeled = unlabeled
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.half_life = half_life
        self.max_features = max_features
        self.max_weights = max_weights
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
        settings = JointSettings.of(self)
        settings.check()
        with self._thread_pool(), self._monitors() as new_monitor:
            rows = read_training_set(
                X,
                y,
                sample_weight,
                class_weight=self.class_weight,
                unlabeled=self.unlabeled,
                rescale_weights=settings.is_automatic,
                keep_unlabeled=not is_auto(self.generative_weight) and self.loss != "squared_hinge",
            )
            if settings.is_automatic:
                rows = rows.without(outlier_rows(self.sources, rows))
            problem = with_soft_labels(settings, settings.any_problem(rows), rows)
            name = type(self).__name__
            if isinstance(problem, CalibratedProblem):
                monitor = new_monitor()
                fitted = problem.fit(self.C, monitor, name, self.alpha)
            else:
                objective = settings.objective(problem)
                component_class = np.repeat(rows.classes, problem.class_counts.sizes)
                alike = np.array_equal(getattr(self, "component_class_", ()), component_class)
                if alike and self.warm_start:
                    warm = partial(self._warm_theta, objective)
                    fit = settings.solve_again(objective, warm, self._must_resume, new_monitor)
                else:
                    fit = settings.solve(objective, None, new_monitor)
                monitor, fitted = fit.monitor, problem.fitted(objective, fit.theta, name)
                warn_of_unused(fit.unused)
        self._finish(monitor, **self._attributes(settings.calibrated(fitted)))
        return self

    def _attributes(self, fit: FittedDensity) -> dict[str, Any]:
        return {
            **super()._attributes(fit),
            "generative_weight_": fit.generative_weight,
            "loss_": fit.loss,
            "unlabeled_used_": fit.unlabeled_used,
            "_held_out_accuracy": fit.held_out_accuracy,
            # Class weights would distort a precision.
            "_held_out": fit.held_out if self.class_weight is None else None,
        }

    @property
    def calibration_(self) -> dict[str, Any] | None:
        """The calibration in use, in the form that `calibration` takes."""
        return self._model().calibration.as_setting(self.classes_)

    @property
    def sparse_weights_(self) -> bool:
        """Whether some source stores only some of its weights."""
        sources = self._model().sources
        return any(isinstance(source.family, SparseMultinomialFamily) for source in sources)

    def _log_odds_gradient(self, scores: Array) -> Array:
        if len(self.classes_) != 2:
            raise ValueError(
                f'target="log_odds" needs two classes, but the model has {len(self.classes_)}.'
            )
        assert self._fitted.component_offsets is not None
        parts = np.split(scores, self._fitted.component_offsets[1:-1], axis=1)
        first, second = (passes.softmax(part) for part in parts)
        return self._fitted.calibration.scale * np.hstack([-first, second])

    @_dask.summed(_dask.accuracy)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label. An abstention is not right."""
        if self.unlabeled is None and not self.min_confidence_:
            return float(super().score(X, y, sample_weight))
        predicted, y = (
            self.predict(X),
            np.ravel(np.asarray(y, object) if isinstance(y, list) else numpy_labels(y)),
        )
        weights = row_weights(sample_weight, len(predicted))
        if len(y) != len(predicted) or (marked := self._is_unlabeled(y)).all():
            raise ValueError("y must have a value for each row, and some must be labels.")
        return float(np.average(predicted[~marked] == y[~marked], weights=weights[~marked]))

    def _is_unlabeled(self, y: Array) -> Array:
        return np.zeros(len(y), bool) if self.unlabeled is None else is_marked(y, self.unlabeled)

    @_dask.blockwise(_dask.numbers)
    def novelty_score(self, X: Any) -> Array:
        """How unlike the training rows each row is, from 0 to 1, whatever a text's length.

        An empty text, or one with no known word, scores 1. It ranks rows, and is no probability.
        docs/guide/decisions.md has the rule.
        """
        return novelty_score(self._model(), X, self.n_jobs)

    @_dask.blockwise(_dask.by_class)
    def predict_joint_log_proba(self, X: Any) -> Array:
        """log p(class, row), constants included, with a column for each of `classes_`."""
        return self._model().predict_joint_log_proba(X, self.n_jobs)

    @_dask.blockwise(_dask.decisions)
    def decision_function(self, X: Any) -> Array:
        """log p(class | row); for two classes, the second's log-odds."""
        return self._model().decision_function(X, self.n_jobs)

    def sample(self, n: int = 1, *, random_state: Any = None) -> tuple[Any, Array]:
        """Draw rows and their classes. `random_state` defaults to the estimator's.

        The rows take the form of the training data: a frame, CSR or an array. A column that no
        source models is missing. Multinomial rows have totals like the training rows'.
        """
        X, components = self._sample(n, random_state)
        return X, self.component_class_[components]

    def explain(self, X: Any, against: Any = None) -> Explanation:
        """Split each row's log-odds, of its predicted class over another, among the columns.

        Parameters
        ----------
        X : rows
        against : a class, or one for each row, optional
            Answers "why not this class?". By default, and where it is the predicted class itself,
            the other is the next likeliest.

        Returns
        -------
        named tuple
            `label` and `against` are those two classes. `shares` has each column's part, and
            `baseline` the rest. `names` names the columns of `shares`, which for texts are words,
            and `top(n)` lists each row's n largest shares by name.
        """
        with self._thread_pool():
            dataset = self._model().read(X)
            if against is not None:
                against = self._positions("against", against, dataset.n_rows)
            return explain(self._fitted, dataset, against)
