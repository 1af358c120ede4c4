from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data import Labels, read_labels, row_weights
from .._kernels import Array
from .._linalg import QuantileSketch
from .._settings import check_choice, check_number, check_switch, is_auto
from ..models import SequenceModel
from ._base import BaseFisherEstimator, classifier_features, is_sparse_input, map_attributes
from ._base_classifier import BaseKernelClassifier
from ._densities import unfrozen
from ._information import check_settings
from ._kernel import Kernel, KernelExpansion
from ._proteins import ProteinMap, is_protein_hmm
from ._rows import count_rows, indexable, take_rows
from ._stacking import StackingWeights, fit_stacking, training_scores
from ._state import FISHER_CLASSIFIER_STATE
from ._vectors import FeatureBlocks

# Chosen on protein families other than those of the benchmark.
_ODDS_WEIGHT, _ODDS_C_SCALE = 0.75, 10
# Documents are almost orthogonal, so a kernel with a diagonal of 1 underfits them.
# 100 is a little more accurate still, and takes several times as long.
_SPARSE_DIAGONAL = 10


class FisherKernelClassifier(BaseKernelClassifier, BaseFisherEstimator):
    """Fits a density, and then kernel logistic regression on its Fisher kernel K.

    Parameters
    ----------
    model, fit_on, information, target
        As for `FisherFeatures`, except that ``information="auto"`` tunes the scores of a protein
        `ProfileHMM` for remote homologues (docs/guide/sequences.md). "complete" does not.
    kernel : {"linear", "poly", "rbf"}, default="linear"
        ``gamma K``, ``(1 + gamma K) ** degree``, or ``exp(-gamma d^2)`` of K's distances. The
        linear one never builds its matrix.
    degree : int, default=2
    C : float, default=1.0
        The inverse strength of the penalty.
    gamma : float or "auto", default="auto"
        "auto" gives ``gamma K`` a mean diagonal of 1; or of 10, if it is linear on sparse rows.
    normalize : bool or "auto", default="auto"
        Scale each row's features to length 1. "auto" does so for sparse rows and texts, and for
        a model with ``log_odds``, such as `ProfileHMM`.
    odds_weight : float or "auto", default="auto"
        How much the model's own ``log_odds`` count beside the kernel's score, each measured in its
        spread over the other class. Their sum is then scaled to be a log-odds. This needs two
        classes, with `fit_on` naming one. "auto" is 0.75 where it applies, and otherwise 0.
        Since only the kernel's ranking then matters, it is fitted with 10 times `C`.
    class_weight : dict, "balanced" or None, default=None
    tol : float, default=1e-6
        Stop when the duality gap is below this share of the objective.
    max_iter : int, default=100
        Newton steps.
    memory : float, default=1024
        In MiB. A kernel matrix larger than this is replaced by a low-rank one, with a warning.
    n_jobs : int or None, default=-1

    Attributes
    ----------
    models_ : list of fitted densities
    information_ : str
        "protein" for the scores tuned for remote homologues.
    gamma_ : float
    classes_, dual_coef_, intercept_, rank_, n_iter_, converged_
        As for `KernelLogisticRegression`. They describe the kernel's score alone.
    odds_weight_ : float
    """

    _codec = FISHER_CLASSIFIER_STATE
    _expansion: KernelExpansion
    _normalize: bool
    _stacking: StackingWeights | None
    #: The training rows that prediction needs, and their features.
    _support_rows: Any
    _support: FeatureBlocks | None

    def __init__(
        self,
        model: Any,
        *,
        fit_on: Any = "all",
        information: str = "auto",
        kernel: str = "linear",
        degree: int = 2,
        C: float = 1.0,
        gamma: float | str = "auto",
        normalize: bool | str = "auto",
        odds_weight: float | str = "auto",
        target: str = "density",
        class_weight: Any = None,
        tol: float = 1e-6,
        max_iter: int = 100,
        memory: float = 1024,
        n_jobs: int | None = -1,
    ) -> None:
        self.model = model
        self.fit_on = fit_on
        self.information = information
        self.kernel = kernel
        self.degree = degree
        self.C = C
        self.gamma = gamma
        self.normalize = normalize
        self.odds_weight = odds_weight
        self.target = target
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.memory = memory
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, reference: Any = None) -> Self:
        """Fit the density and the classifier. `reference` is as for `FisherFeatures.fit`."""
        check_choice("kernel", self.kernel, ("linear", "poly", "rbf"))
        check_number("gamma", self.gamma, "(0, inf)", auto=True)
        check_number("odds_weight", self.odds_weight, "[0, inf)", auto=True)
        check_switch("normalize", self.normalize, False)
        self._check_solver_settings()
        n_samples = count_rows(X := indexable(X))
        unlabeled = getattr(unfrozen(self.model), "unlabeled", None)
        labels = read_labels(y, n_samples, sample_weight, self.class_weight, unlabeled)
        y = labels.classes[labels.codes] if unlabeled is None else y
        # Only the density is fitted to unlabelled samples.
        labelled = labels.codes >= 0
        labels = Labels(labels.classes, labels.codes * labelled, labels.weights * labelled)
        weights = None if sample_weight is None else row_weights(sample_weight, n_samples)
        check_settings(self.information, self.target)
        with self._thread_pool():
            maps = self._fit_maps(self._fit_densities(X, y, weights), X, reference)
            settings = (self.information, maps[0].information, self.target)
            if settings == ("auto", "complete", "density") and is_protein_hmm(maps[0].model):
                maps = [ProteinMap(m.model) for m in maps]
            fitted = map_attributes(maps)
            models = fitted["models_"]
            modelled_class, odds_weight = self._resolve_odds_weight(models, labels)
            normalize_by_default = is_sparse_input(X, models) or hasattr(models[0], "log_odds")
            normalize = check_switch("normalize", self.normalize, normalize_by_default)
            features = classifier_features(maps, X, normalize, self.memory)
            gamma = self._gamma(features, labels)
            if is_auto(self.gamma) and self.kernel == "linear" and is_sparse_input(X, models):
                gamma *= _SPARSE_DIAGONAL
            kernel = Kernel(self.kernel, gamma, self.degree)
            scaled = labels._replace(weights=labels.weights * (_ODDS_C_SCALE if odds_weight else 1))
            fitted.update(self._fit_expansion(features, kernel, scaled, True))
            fitted["_stacking"] = None
            if odds_weight:
                scores = training_scores(fitted["dual_coef_"][0], self.C * scaled.weights, labels)
                log_odds = models[0].log_odds(X)
                fitted["_stacking"] = fit_stacking(
                    scores, log_odds, labels, modelled_class, odds_weight
                )
            support_indices = fitted["_expansion"].support
            rows = support = None
            if support_indices is not None:
                rows, support = take_rows(X, support_indices), features
                if len(support_indices) < n_samples or not isinstance(models[0], SequenceModel):
                    support = classifier_features(maps, rows, normalize, self.memory)
        fitted.update(_support_rows=rows, _support=support, _normalize=normalize)
        self._set(gamma_=kernel.gamma, odds_weight_=odds_weight, **fitted)
        return self

    def _resolve_odds_weight(self, models: list[Any], labels: Labels) -> tuple[int, float]:
        """The index of the class that the density models, and the weight of its log-odds."""
        selected = self.fit_on if isinstance(self.fit_on, list | tuple) else [self.fit_on]
        classes = labels.classes.tolist()
        if (
            len(classes) == 2
            and len(selected) == 1
            and selected[0] not in ("all", "each")
            and selected[0] in classes
            and hasattr(models[0], "log_odds")
            and np.bincount(labels.codes, labels.weights).all()
        ):
            weight = _ODDS_WEIGHT if is_auto(self.odds_weight) else float(self.odds_weight)
            return classes.index(selected[0]), weight
        if not is_auto(self.odds_weight) and self.odds_weight:
            raise ValueError(
                "odds_weight needs a model with log_odds, two classes, and fit_on naming one."
            )
        return 0, 0.0

    def _gamma(self, features: FeatureBlocks, labels: Labels) -> float:
        if not is_auto(self.gamma):
            return float(self.gamma)
        squared_norms = features.squared_norms()
        # Clip outliers, which would otherwise dominate the mean.
        quantile = QuantileSketch(squared_norms, labels.weights).quantiles(np.array([0.9]))[0]
        clipped = np.minimum(squared_norms, 30 * quantile or np.inf)
        mean = np.average(clipped, weights=labels.weights)
        return float(1 / mean) if mean > 0 else 1

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        X = indexable(X)
        features = classifier_features(self._feature_maps, X, self._normalize, self.memory)
        scores, stacking = self._expansion.scores(features, self._support), self._stacking
        if stacking is None:
            return scores
        log_odds = np.asarray(self.models_[0].log_odds(X))[:, None]
        return stacking.kernel * scores + stacking.odds * log_odds + stacking.intercept
