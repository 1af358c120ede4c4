"""A linear rule on word features, trained on the squared hinge and calibrated."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._data import Labels, TrainingSet, as_dataset
from .._fitting import EncodedCounts, HingeDensityProblem
from .._inference import Calibration
from .._kernels import Array
from .._linalg import SparseMatrix
from .._settings import is_auto
from .._solvers import HingeCD, Monitor
from ..sources import Multinomial

# Whitening makes rows more nearly orthogonal than tf-idf's, so they need a weaker penalty.
_C_FACTOR = 3


class HingeRule(NamedTuple):
    """Class scores that are linear in the features."""

    #: A fitted `Multinomial` over the features, which holds the sparse weights.
    source: Any
    intercepts: Array
    calibration: Calibration

    @classmethod
    def fit(cls, X: sparse.csr_array, labels: Labels, C: Any, monitor: Monitor) -> Self:
        rows = TrainingSet.whole(as_dataset(X), labels)
        problem = HingeDensityProblem.of([EncodedCounts.of(Multinomial(), rows)], rows)
        fit = problem.fit(_C_FACTOR * problem.default_C if is_auto(C) else C, monitor)
        return cls(fit.sources[0], fit.model.intercepts, fit.model.calibration)

    def scores(self, X: sparse.csr_array) -> Array:
        """Of shape (n_samples, n_classes); for two classes, one column of log-odds."""
        _, family, _, params = self.source._fitted
        scores = np.tile(self.intercepts, (X.shape[0], 1))
        family.log_prob(params, family.prepare(SparseMatrix.of(X)), scores, True)
        return self._calibrated(scores)

    def attributes(self, classes: Array) -> dict[str, Any]:
        """The fitted attributes of a `FisherKernelClassifier` that has this rule."""
        of_kernel = "_expansion _normalize _stacking _support_rows _support dual_coef_ rank_"
        return dict.fromkeys(of_kernel.split()) | {
            "_hinge": self,
            "classes_": classes,
            "intercept_": self._calibrated(self.intercepts[None].copy())[0],
            "gamma_": 1.0,
            "odds_weight_": 0.0,
        }

    def _calibrated(self, scores: Array) -> Array:
        scores = self.calibration.apply(scores)
        return np.diff(scores) if scores.shape[1] == 2 else scores


def hinge_monitor(tol: Any, max_iter: int) -> Monitor:
    """One that stops the solver where the duality gap is the share `tol` of the loss."""
    solver = HingeCD()
    ratio = 1 if is_auto(tol) else tol / solver.default_gap
    return Monitor(1e-4 * ratio ** (1 / solver.tol_power), max_iter)
