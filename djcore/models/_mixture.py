import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin

from .._data import TrainingSet, read_training_set, row_weights
from .._families import Regularizer
from .._fitting import (
    DensityFit,
    FittedDensity,
    build_problem,
    density_alpha,
    fit_density,
    resume_mixture,
)
from .._kernels import Array, ThreadPool
from .._losses import SoftmaxLoss
from .._settings import check_count, check_number, check_rng, is_auto
from .._solvers import Monitor
from .._state import MIXTURE_STATE
from .._updating import StreamLimits, StreamStep, capped_density, unlabelled_batch, update_density
from ..training import Objective, Term
from . import _dask
from ._density import warn_of_unused
from ._differentiable import Differentiable
from ._from_sklearn import gaussian_mixture


class Mixture(DensityMixin, Differentiable):
    """A mixture of the same sources as the classifier's, fitted without labels, by EM.

    Parameters
    ----------
    sources : str, source or list of sources, default="multinomial"
        As for `JointDensityClassifier`.
    n_components : int, default=1
    alpha : float or "auto", default="auto"
        Pseudo-counts; for real and Poisson columns, pseudo-rows.
    tol : float, default=1e-4
        Stop when four iterations together gain less than this log-likelihood a row.
    max_iter : int, default=500
    n_init : int, default=1
        Starts to try, each from k-means. The most probable result is kept.
    warm_start : bool, default=False
        Start from the last fit, if it had the same components and sources.
    half_life, max_features, max_weights
        For `partial_fit`, as in `JointDensityClassifier`.
    n_jobs : int or None, default=-1
        Threads; -1 is every core. The result does not depend on it.
    random_state : int, RandomState, Generator or None, default=None
    verbose : int, default=0
        Above 0, show a progress bar.
    checkpoint : path or None, default=None
        A file for the solver's state. A fit that finds it there goes on from it, and a fit that
        ends removes it.
    checkpoint_every : float, default=60.0
        Seconds between writes of that file.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    sources_ : list of fitted sources
    n_samples_seen_ : float
    n_iter_ : int
    converged_ : bool
    history_ : ndarray of shape (n_iter_ + 1,)
        Minus the log-likelihood and the log prior, less a constant of the data.
    """

    _codec = MIXTURE_STATE

    def __init__(
        self,
        sources: Any = "multinomial",
        *,
        n_components: int = 1,
        alpha: float | str = "auto",
        tol: float = 1e-4,
        max_iter: int = 500,
        n_init: int = 1,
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
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.warm_start = warm_start
        self.half_life = half_life
        self.max_features = max_features
        self.max_weights = max_weights
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.checkpoint = checkpoint
        self.checkpoint_every = checkpoint_every

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to the rows of X. y is ignored."""
        self._check_settings()
        with self._thread_pool(), self._monitors() as new_monitor:
            rows = read_training_set(X, None, sample_weight, labelled=False)
            fitted, fit = self._solve(rows, new_monitor)
        warn_of_unused(fit.unused)
        self._finish(fit.monitor, **self._attributes(fitted))
        return self

    def _check_settings(self) -> None:
        check_number("alpha", self.alpha, "[0, inf)", auto=True)
        check_count("n_components", self.n_components)
        check_count("n_init", self.n_init)

    def _solve(
        self, rows: TrainingSet, new_monitor: Callable[[], Monitor], may_resume: bool = True
    ) -> tuple[FittedDensity, DensityFit]:
        n_components, rng = int(self.n_components), check_rng(self.random_state)
        # One class owns every component.
        problem = build_problem(self.sources, rows, [n_components])._replace(classes=None)
        terms = []
        for _, family, data, scale in problem.bound:
            alpha = density_alpha(scale, n_components) if is_auto(self.alpha) else float(self.alpha)
            terms.append(Term(family, data, Regularizer(1.0, alpha, np.inf)))
        objective = Objective(terms, problem.targets, SoftmaxLoss(1.0)).sharded()
        warm = self._warm_theta(objective) if may_resume else None
        fit = None if warm is None else resume_mixture(objective, warm, new_monitor)
        fit = fit or fit_density(objective, warm, "auto", int(self.n_init), rng, new_monitor)
        return problem.fitted(objective, fit.theta, type(self).__name__), fit

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows, by online EM. y is ignored.

        Words and categories may be new. An error leaves the model as it was.
        """
        self._check_settings()
        limits, seen = StreamLimits.of(self), self._seen()
        with self._thread_pool(), self._caching_vectors():
            batch = unlabelled_batch(self._read_batch(X), sample_weight, seen)
            step = StreamStep.of(batch, seen, self._first_rows, limits)
            if step.is_fit:
                assert step.all_rows is not None
                new, fit = self._solve(step.all_rows.training_set(), self._new_monitor, False)
                new, monitor = capped_density(new, limits), fit.monitor
            else:
                old = FittedDensity(
                    self._fitted, self.sources_, 1, "log", False, None, self._stream
                )
                new = update_density(old, batch, limits, [1], 0, monitor := self._new_monitor())
        first_rows = step.rows_to_keep(self.sources, new.sources, self.n_components > 1)
        attributes = self._attributes(new._replace(stream=step.counted(new.stream)))
        self._replace_fitted(monitor, attributes, first_rows)
        return self

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """A fitted copy of a scikit-learn `GaussianMixture`, of any covariance type."""
        with ThreadPool():
            source, fitted = gaussian_mixture(model)
        mixture = cls(source, n_components=model.n_components, random_state=model.random_state)
        mixture.__dict__.update(fitted)
        return mixture

    @_dask.blockwise(_dask.components)
    def predict(self, X: Any) -> Array:
        """The likeliest component of each row."""
        return self._model().predict(X, self.n_jobs)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return the likeliest component of each row."""
        return self.fit(X, y, sample_weight).predict(X)

    @_dask.summed(_dask.likelihood)
    def _totals(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        scores = self.score_samples(X)
        weights = row_weights(sample_weight, len(scores))
        return float((weights * scores).sum()), float(weights.sum())

    def _n_free(self) -> int:
        return len(self.weights_) - 1 + sum(source.family.n_free for source in self._fitted.sources)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of a row."""
        likelihood, n_rows = self._totals(X, sample_weight)
        return likelihood / n_rows

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion; lower is better."""
        likelihood, n_rows = self._totals(X, sample_weight)
        return float(-2 * likelihood + self._n_free() * np.log(n_rows))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion; lower is better."""
        return -2 * self._totals(X, sample_weight)[0] + 2 * self._n_free()

    def sample(self, n: int = 1, *, random_state: Any = None) -> tuple[Any, Array]:
        """Draw rows and their components, as `JointDensityClassifier.sample` does."""
        return self._sample(n, random_state)
