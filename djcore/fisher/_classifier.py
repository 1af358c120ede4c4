from __future__ import annotations

from typing import Any, Self

import numpy as np

from .._kernels.arrays import Array
from .._kernels.threads import Team
from ..models._labels import Labels, read_labels, row_weights
from ..models._settings import check_choice, check_number, check_switch, is_auto
from ..sources._bins import weighted_quantiles
from ._base import OnDensities, joined, wants_sparse
from ._machine import Kernel, Machine, Rule
from ._rows import count_rows, indexable, take_rows
from ._vectors import Vectors


class FisherKernelClassifier(Machine, OnDensities):
    """Fits a density, and then kernel logistic regression on its Fisher kernel K.

    Parameters
    ----------
    model, fit_on, information, target
        As for `FisherFeatures`.
    kernel : {"linear", "poly", "rbf"}, default="linear"
        ``gamma K``, ``(1 + gamma K) ** degree``, or ``exp(-gamma d^2)`` of K's distances. The
        linear one never builds its matrix.
    degree : int, default=2
    C : float, default=1.0
        The inverse strength of the penalty.
    gamma : float or "auto", default="auto"
        "auto" gives ``gamma K`` a mean diagonal of 1.
    normalize : bool or "auto", default="auto"
        Scale each row's features to length 1. "auto" does so for sparse rows and texts.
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
    gamma_ : float
    classes_, dual_coef_, intercept_, rank_, n_iter_, converged_
        As for `KernelLogisticRegression`.
    """

    _rule: Rule
    _normalize: bool
    #: The training rows that prediction needs, and their vectors.
    _support_rows: Any
    _support: Vectors | None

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
        check_switch("normalize", self.normalize, False)
        self._check_solver_settings()
        n_rows = count_rows(X := indexable(X))
        labels = read_labels(y, n_rows, sample_weight, self.class_weight)
        weights = None if sample_weight is None else row_weights(sample_weight, n_rows)
        with self._team() as team:
            fitted = self._fit_maps(X, labels.classes[labels.codes], weights, reference, team)
            unit = check_switch("normalize", self.normalize, wants_sparse(X, fitted["models_"]))
            vectors = joined(fitted["_maps"], X, team)
            vectors = vectors.normalized(team) if unit else vectors
            kernel = Kernel(self.kernel, self._gamma(vectors, labels, team), self.degree)
            fitted.update(self._solve(vectors, kernel, labels, True, team))
        rows = fitted["_rule"].support
        fitted["_support_rows"] = None if rows is None else take_rows(X, rows)
        self._set(gamma_=kernel.gamma, _normalize=unit, **fitted)
        self._revive()
        return self

    def _gamma(self, vectors: Vectors, labels: Labels, team: Team) -> float:
        if not is_auto(self.gamma):
            return float(self.gamma)
        squares = vectors.squared_norms(team)
        # One row far out would otherwise shrink all the others to nothing.
        usual = weighted_quantiles(squares, labels.weights, np.array([0.9]))[0]
        mean = np.average(np.minimum(squares, 30 * usual or np.inf), weights=labels.weights)
        return float(1 / mean) if mean > 0 else 1

    def _vectors(self, X: Any, team: Team) -> Vectors:
        vectors = super()._vectors(X, team)
        return vectors.normalized(team) if self._normalize else vectors

    def _revive(self) -> None:
        with self._team() as team:
            rows = self._support_rows
            self._support = None if rows is None else self._vectors(rows, team)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_support"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_support_rows" in state:
            self._revive()

    def _scores(self, X: Any, team: Team) -> Array:
        vectors = self._vectors(X, team)
        return self._rule.scores(vectors, self._support, team)
