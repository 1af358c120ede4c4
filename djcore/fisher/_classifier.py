from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data import Labels, read_labels, row_weights
from .._kernels import Array
from .._linalg import Matrix, QuantileSketch
from .._settings import check_choice, check_number, check_switch, is_auto
from ..models import SequenceModel
from ._base import BaseFisherEstimator, classifier_features, is_sparse_input, map_attributes
from ._base_classifier import BaseKernelClassifier
from ._densities import unfrozen
from ._hinge import HingeRule, hinge_monitor
from ._information import FeatureMap, check_settings
from ._kernel import Kernel, KernelExpansion
from ._proteins import ProteinMap, is_protein_hmm
from ._rows import count_rows, indexable, take_rows
from ._stacking import StackingWeights, fit_stacking, training_scores
from ._state import FISHER_CLASSIFIER_STATE
from ._vectors import FeatureBlocks
from ._words import POOLED_WEIGHT, WordMap, WordScaling, encode, is_word_mixture, word_features

# Chosen on protein families other than those of the benchmark.
_ODDS_WEIGHT, _ODDS_C_SCALE = 0.75, 10
# Documents are almost orthogonal, so a kernel with a diagonal of 1 underfits them.
# 100 is a little more accurate still, and takes several times as long.
_SPARSE_DIAGONAL = 10


class FisherKernelClassifier(BaseKernelClassifier, BaseFisherEstimator):
    """Fits a density, and then kernel logistic regression on its Fisher kernel K.

    On text, a `Mixture`'s scores are by default kept sparse, smoothed and power-normalised, and
    the linear classifier is trained on the squared hinge: see docs/guide/fisher.md.

    Parameters
    ----------
    model, fit_on, information, target
        As for `FisherFeatures`, except that ``information="auto"`` tunes the scores of a protein
        `ProfileHMM` for remote homologues (docs/guide/sequences.md), and gives word features
        for a `Mixture` of multinomials on sparse rows or texts. "complete" does neither.
    kernel : {"linear", "poly", "rbf"}, default="linear"
        ``gamma K``, ``(1 + gamma K) ** degree``, or ``exp(-gamma d^2)`` of K's distances. The
        linear one never builds its matrix.
    degree : int, default=2
    C : float or "auto", default="auto"
        The inverse strength of the penalty. "auto" is 1 under the log loss. Under the squared
        hinge it is smaller the noisier the labels are.
    loss : {"auto", "log", "squared_hinge"}, default="auto"
        "squared_hinge" is `JointDensityClassifier`'s, with its calibration. It needs word features
        and the linear kernel, and takes no `gamma`. "auto" takes it there, unless `C` is given.
    gamma : float or "auto", default="auto"
        "auto" gives ``gamma K`` a mean diagonal of 1; or of 10, if it is linear on sparse rows.
    normalize : bool or "auto", default="auto"
        Scale each row's features to length 1. "auto" does so for sparse rows and texts, and for
        a model with ``log_odds``, such as `ProfileHMM`. A bool also turns word features off.
    odds_weight : float or "auto", default="auto"
        How much the model's own ``log_odds`` count beside the kernel's score, each measured in its
        spread over the other class. Their sum is then scaled to be a log-odds. This needs two
        classes, with `fit_on` naming one. "auto" is 0.75 where it applies, and otherwise 0.
        Since only the kernel's ranking then matters, it is fitted with 10 times `C`.
    pooled_weight : float in [0, 1] or "auto", default="auto"
        In word features, the share of the kernel that comes from the scores summed over the
        components. The rest is from each component's own. "auto" is 0.9.
    class_weight : dict, "balanced" or None, default=None
    tol : float or "auto", default="auto"
        Stop when the duality gap is below this share of the objective. "auto" is 1e-6 under the
        log loss, and 0.16 under the squared hinge.
    max_iter : int, default=100
        Newton steps, or epochs of the squared hinge.
    memory : float, default=1024
        In MiB. A kernel matrix larger than this is replaced by a low-rank one, with a warning.
    n_jobs : int or None, default=-1

    Attributes
    ----------
    models_ : list of fitted densities
    information_ : str
        "protein" for the scores tuned for remote homologues, and "words" for word features.
    loss_ : {"log", "squared_hinge"}
    gamma_ : float
    classes_, dual_coef_, intercept_, rank_, n_iter_, converged_
        As for `KernelLogisticRegression`. They describe the kernel's score alone. `dual_coef_` is
        None under the squared hinge, which keeps only the weights.
    odds_weight_ : float
    """

    _codec = FISHER_CLASSIFIER_STATE
    # The first release's pickles lack these.
    loss: str = "auto"
    pooled_weight: float | str = "auto"
    #: Under the squared hinge, this takes the place of those below.
    _hinge: HingeRule | None = None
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
        C: float | str = "auto",
        loss: str = "auto",
        gamma: float | str = "auto",
        normalize: bool | str = "auto",
        odds_weight: float | str = "auto",
        pooled_weight: float | str = "auto",
        target: str = "density",
        class_weight: Any = None,
        tol: float | str = "auto",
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
        self.loss = loss
        self.gamma = gamma
        self.normalize = normalize
        self.odds_weight = odds_weight
        self.pooled_weight = pooled_weight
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
        check_choice("loss", self.loss, ("auto", "log", "squared_hinge"))
        check_number("pooled_weight", self.pooled_weight, "[0, 1]", auto=True)
        self._check_solver_settings(auto=True)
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
            settings, model = (self.information, maps[0].information, self.target), maps[0].model
            is_tuned = settings == ("auto", "complete", "density")
            is_sparse = is_sparse_input(X, [model])
            normalize = check_switch(
                "normalize", self.normalize, is_sparse or hasattr(model, "log_odds")
            )
            odds = self._resolve_odds_weight(model, labels)
            is_words = is_tuned and is_sparse and is_auto(self.normalize) and is_word_mixture(model)
            takes_hinge = self._takes_hinge(is_words)
            if is_words:
                encoded = [encode(m.model, X) for m in maps]
                maps = self._word_maps(maps, encoded, labels.weights)
            elif is_tuned and is_protein_hmm(model):
                maps = [ProteinMap(m.model) for m in maps]
            if takes_hinge:
                fitted = self._fit_hinge(word_features(maps, encoded), labels)
            else:
                fitted = self._fit_kernel(maps, X, labels, normalize, *odds)
        self._set(**map_attributes(maps), **fitted)
        return self

    def _takes_hinge(self, is_words: bool) -> bool:
        """Refuses the settings that only word features have, where there are none."""
        needs = (
            "a Mixture of multinomial or text sources on sparse rows or texts, with information, "
            "normalize and target left as they are"
        )
        if not (is_words or is_auto(self.pooled_weight)):
            raise ValueError(f"pooled_weight needs {needs}.")
        can = is_words and self.kernel == "linear" and is_auto(self.gamma)
        if self.loss == "squared_hinge" and not can:
            raise ValueError(f'loss="squared_hinge" needs {needs}, and kernel and gamma too.')
        return can and (self.loss == "squared_hinge" or (self.loss == "auto" and is_auto(self.C)))

    def _word_maps(
        self, maps: list[FeatureMap], encoded: list[list[Matrix]], weights: Array
    ) -> list[FeatureMap]:
        share = POOLED_WEIGHT if is_auto(self.pooled_weight) else float(self.pooled_weight)
        return [
            WordMap(m.model, [WordScaling.of(rows, weights) for rows in of_model], share)
            for m, of_model in zip(maps, encoded, strict=True)
        ]

    def _fit_hinge(self, features: Any, labels: Labels) -> dict[str, Any]:
        monitor = hinge_monitor(self.tol, self.max_iter)
        rule = HingeRule.fit(features, labels, self.C, monitor)
        return rule.attributes(labels.classes) | self._convergence(monitor)

    def _fit_kernel(
        self,
        maps: list[FeatureMap],
        X: Any,
        labels: Labels,
        normalize: bool,
        modelled_class: int,
        odds_weight: float,
    ) -> dict[str, Any]:
        """Kernel logistic regression's fitted attributes."""
        model, features = maps[0].model, classifier_features(maps, X, normalize, self.memory)
        gamma = self._gamma(features, labels)
        if is_auto(self.gamma) and self.kernel == "linear" and is_sparse_input(X, [model]):
            gamma *= _SPARSE_DIAGONAL
        scaled = labels._replace(weights=labels.weights * (_ODDS_C_SCALE if odds_weight else 1))
        kernel, stacking = Kernel(self.kernel, gamma, self.degree), None
        fitted = self._fit_expansion(features, kernel, scaled, True)
        if odds_weight:
            scores = training_scores(fitted["dual_coef_"][0], self._costs(scaled), labels)
            stacking = fit_stacking(scores, model.log_odds(X), labels, modelled_class, odds_weight)
        rows = support = None
        if (indices := fitted["_expansion"].support) is not None:
            rows, support = take_rows(X, indices), features
            if len(indices) < len(features) or not isinstance(model, SequenceModel):
                support = classifier_features(maps, rows, normalize, self.memory)
        return fitted | {
            "_hinge": None,
            "_stacking": stacking,
            "_support_rows": rows,
            "_support": support,
            "_normalize": normalize,
            "gamma_": gamma,
            "odds_weight_": odds_weight,
        }

    @property
    def loss_(self) -> str:
        check_is_fitted(self)
        return "log" if self._hinge is None else "squared_hinge"

    def _resolve_odds_weight(self, model: Any, labels: Labels) -> tuple[int, float]:
        """The index of the class that the density models, and the weight of its log-odds."""
        selected = self.fit_on if isinstance(self.fit_on, list | tuple) else [self.fit_on]
        classes = labels.classes.tolist()
        if (
            len(classes) == 2
            and len(selected) == 1
            and selected[0] not in ("all", "each")
            and selected[0] in classes
            and hasattr(model, "log_odds")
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
        X, maps = indexable(X), self._feature_maps
        if self._hinge is not None:
            return self._hinge.scores(word_features(maps, [encode(m.model, X) for m in maps]))
        features = classifier_features(maps, X, self._normalize, self.memory)
        scores, stacking = self._expansion.scores(features, self._support), self._stacking
        if stacking is None:
            return scores
        log_odds = np.asarray(self.models_[0].log_odds(X))[:, None]
        return stacking.kernel * scores + stacking.odds * log_odds + stacking.intercept
