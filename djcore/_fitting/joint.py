"""The steps of `JointDensityClassifier.fit`, which the search and the unlabelled rows share."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data import ClassCounts, TrainingSet, by_class, weights_of
from .._families import Regularizer, SupportsBound
from .._inference import NO_CALIBRATION, Calibration
from .._kernels import Array
from .._losses import SoftmaxLoss
from .._settings import check_choice, check_count, check_number, check_rng, is_auto
from .._solvers import Monitor, is_quicker_cold
from ..sources import Embedding, Multinomial, Source
from ..training import Objective, Term
from .defaults import default_settings
from .density import DensityFit, fit_density
from .hinge_density import EncodedCounts, HingeDensityProblem, suits_hinge
from .problem import DensityProblem, FittedDensity, build_problem, new_sources
from .source_groups import may_overfit
from .sparsity import prefers_sparse_weights, with_sparse_weights
from .weighted import WeightedProblem

#: Those that calibrate themselves on held-out rows, and whose `fit` does it all.
CalibratedProblem = HingeDensityProblem | WeightedProblem
AnyProblem = DensityProblem | CalibratedProblem


def fits_soft_labels(n_rows: int, n_classes: int) -> bool:
    """Whether self-training, which holds a few numbers for each row and class, stays small."""
    return n_rows * n_classes <= 1 << 24 or not prefers_sparse_weights(n_classes)


@dataclass(frozen=True)
class JointSettings:
    """The classifier's arguments that bear on the model."""

    sources: Any
    n_components: Any
    generative_weight: Any
    C: Any
    alpha: Any
    margin: Any
    loss: str
    sparse_weights: Any
    calibration: Any
    missing: str
    unlabeled: Any
    class_weight: Any
    solver: str
    tol: float
    max_iter: int
    n_init: int
    random_state: Any

    @classmethod
    def of(cls, estimator: Any) -> JointSettings:
        return cls(**{name: getattr(estimator, name) for name in cls.__dataclass_fields__})

    def check(self) -> None:
        check_number("generative_weight", self.generative_weight, "[0, 1]", auto=True)
        for name, interval in (("C", "(0, inf]"), ("alpha", "[0, inf)")):
            given = getattr(self, name)
            for value in given if isinstance(given, list | tuple) else [given]:
                check_number(name, value, interval, auto=True)
        check_number("margin", self.margin, "[0, 100]")
        check_choice("loss", self.loss, ("auto", "log", "squared_hinge"))
        if not (is_auto(self.sparse_weights) or isinstance(self.sparse_weights, bool | np.bool_)):
            raise ValueError(
                f'sparse_weights must be a bool or "auto"; got {self.sparse_weights!r}.'
            )
        self._check_calibration()
        check_choice("missing", self.missing, ("marginalize", "bound"))
        check_choice("solver", self.solver, ("auto", "scipy", "native"))
        check_count("n_init", self.n_init)

    @property
    def is_automatic(self) -> bool:
        """Whether the fit may go beyond the documented objective."""
        return is_auto(self.generative_weight) and is_auto(self.C)

    def calibrated(self, fit: FittedDensity) -> FittedDensity:
        """With the calibration that was asked for, in place of its own."""
        given, classes = self.calibration, fit.model.classes
        if not isinstance(given, Mapping):
            return fit if is_auto(given) else fit.calibrated(NO_CALIBRATION)
        assert classes is not None
        offsets = np.array(by_class("calibration", given.get("offsets", {}), classes, 0), float)
        return fit.calibrated(Calibration(float(given.get("scale", 1)), offsets))

    def _check_calibration(self) -> None:
        given = self.calibration
        if is_auto(given) or given is None or given is False:
            return
        known = isinstance(given, Mapping) and given.keys() <= {"scale", "offsets"}
        if not (known and isinstance(given.get("offsets", {}), Mapping)):
            raise ValueError(
                'calibration must be "auto", None, or a dict with a "scale" and with "offsets" by '
                f"label; got {given!r:.80}."
            )
        check_number("calibration's scale", given.get("scale", 1), "(0, inf)")
        for offset in given.get("offsets", {}).values():
            check_number("calibration's offset", offset, "(-inf, inf)")

    def component_counts(self, classes: Array) -> list[int]:
        if isinstance(self.n_components, Mapping):
            counts = by_class("n_components", self.n_components, classes, 1)
        else:
            counts = [self.n_components] * len(classes)
        return [check_count("n_components", count) for count in counts]

    def _hinge_obstacle(self, sources: list[Source], classes: Array) -> str | None:
        """What the squared hinge cannot be given, if anything."""
        if not any(isinstance(source, Multinomial) for source in sources):
            return "sources with no Multinomial or Text among them"
        return self._given_setting(sources, classes)

    def _given_setting(self, sources: list[Source], classes: Array) -> str | None:
        """A setting that only the log loss over all the sources can obey, if any."""
        asked = self.loss == "squared_hinge"
        obstacles = {
            "several components a class": max(self.component_counts(classes)) > 1,
            "generative_weight": not (
                is_auto(self.generative_weight) or (asked and self.generative_weight == 0)
            ),
            "alpha": not (is_auto(self.alpha) or (asked and np.isscalar(self.alpha))),
            "a list for C": isinstance(self.C, list | tuple),
            "an infinite C": np.inf == self.C,
            "margin": self.margin != 0,
            "damping": not all(is_auto(getattr(source, "damping", "auto")) for source in sources),
            "solver": self.solver != "auto",
            "sparse_weights=False": not self.sparse_weights,
        }
        return next((name for name, found in obstacles.items() if found), None)

    def takes_hinge(self, sources: list[Source], classes: Array) -> bool:
        """Whether the loss is the squared hinge, unless the rows turn out not to suit it."""
        if self.loss == "squared_hinge":
            if obstacle := self._hinge_obstacle(sources, classes):
                raise ValueError(f'loss="squared_hinge" does not take {obstacle}.')
            return True
        return (
            self.loss == "auto" and is_auto(self.C) and not self._hinge_obstacle(sources, classes)
        )

    def _may_weigh(self, sources: list[Source], classes: Array) -> bool:
        return self.loss == "auto" and is_auto(self.C) and not self._given_setting(sources, classes)

    def trains_apart(self, sources: list[Source], classes: Array) -> bool:
        """Whether the sources are of kinds that need weights, whatever the rows show."""
        if self.takes_hinge(sources, classes):
            return not all(isinstance(source, Multinomial) for source in sources)
        has_embedding = any(isinstance(source, Embedding) for source in sources)
        return has_embedding and self._may_weigh(sources, classes)

    def any_problem(self, rows: TrainingSet) -> AnyProblem:
        """For whichever loss the settings and the rows call for."""
        sources = new_sources(self.sources, rows.sample)
        hinge = self.takes_hinge(sources, rows.classes)
        hinge = hinge and suits_hinge(sources, rows, asked=self.loss != "auto")
        if self.loss == "squared_hinge" and not hinge:
            raise ValueError('loss="squared_hinge" takes no missing or extreme values in training.')
        may_weigh = self._may_weigh(sources, rows.classes)
        if hinge or (may_weigh and any(isinstance(source, Embedding) for source in sources)):
            return self._calibrated_problem(sources, rows, hinge) or self.problem_of(sources, rows)
        problem = self.problem_of(sources, rows)
        all_labelled = not problem.class_counts.counts[-1]
        if may_weigh and all_labelled and len(sources) > 1 and may_overfit(problem):
            weighted = WeightedProblem.of(sources, rows, self, False, problem)
            # Weights distort a table's density, so they serve only to turn a useless source off.
            return weighted if len(weighted.groups) > 1 else problem
        return problem

    def naive_bayes(self) -> JointSettings:
        return replace(self, generative_weight=1.0, C=np.inf, alpha=1.0, missing="marginalize")

    def _calibrated_problem(
        self, sources: list[Source], rows: TrainingSet, hinge: bool
    ) -> CalibratedProblem | None:
        whole = rows.shards.single_item
        if whole is not None and whole.codes.min() < 0:
            if self.loss == "auto" and fits_soft_labels(len(whole.codes), len(rows.classes)):
                return None
            warnings.warn(
                "The unlabelled rows are left out, since the squared hinge has no use for them. "
                "Under the log loss, a number for generative_weight lets them train.",
                stacklevel=4,
            )
            rows = rows.labelled()
        if hinge and len(sources) == 1:
            rows = rows.joined()
            return HingeDensityProblem.of([EncodedCounts.of(sources[0], rows)], rows)
        # The settings that were given are the squared hinge's.
        automatic = replace(self, C="auto", alpha="auto", generative_weight="auto")
        return WeightedProblem.of(sources, rows, automatic, hinge)

    def problem_of(self, sources: list[Source], rows: TrainingSet) -> DensityProblem:
        return replace(self, sources=sources).problem(rows)

    def problem(self, rows: TrainingSet) -> DensityProblem:
        problem = build_problem(self.sources, rows, self.component_counts(rows.classes))
        # Self-training needs a weight for each pair that a soft label may bring.
        guesses_labels = problem.class_counts.counts[-1] and is_auto(self.generative_weight)
        if not self.sparse_weights or (guesses_labels and is_auto(self.sparse_weights)):
            return problem
        is_naive_bayes = self.generative_weight == 1 and all(
            np.inf == C for C in _for_each("C", self.C, len(problem.bound))
        )
        return with_sparse_weights(problem, not is_auto(self.sparse_weights), bool(is_naive_bayes))

    def objective(self, problem: DensityProblem) -> Objective:
        """With each "auto" setting worked out from the problem's rows."""
        defaults = default_settings([bound.scale for bound in problem.bound], problem.class_counts)
        given = [_for_each(name, getattr(self, name), len(defaults)) for name in ("C", "alpha")]
        g = _or_default(self.generative_weight, min(default.g for default in defaults))
        weights, terms = problem.targets.map(weights_of), []
        for source, bound, default, C, alpha in zip(
            problem.sources, problem.bound, defaults, *given, strict=True
        ):
            damping = source._damp(bound, weights, default.damping if is_auto(C) else 0.0)
            reg = Regularizer(
                g, _or_default(alpha, default.alpha), _or_default(C, default.C), damping
            )
            terms.append(Term(bound.family, bound.data, reg))
        loss = SoftmaxLoss(
            g, self.margin * class_rarity(problem.class_counts) if self.margin else None
        )
        use_bound = self.missing == "bound" and _needs_bound(problem.sources, terms)
        return Objective(terms, problem.targets, loss, bound=use_bound)

    def solve(
        self, objective: Objective, warm: Array | None, new_monitor: Callable[[], Monitor]
    ) -> DensityFit:
        rng = check_rng(self.random_state)
        return fit_density(objective.sharded(), warm, self.solver, self.n_init, rng, new_monitor)

    def solve_again(
        self,
        objective: Objective,
        warm: Callable[[], Array | None],
        must_resume: bool,
        new_monitor: Callable[[], Monitor],
    ) -> DensityFit:
        """Unless it `must_resume`, a solver that is quicker from nothing gets its turn first."""
        objective, rng = objective.sharded(), check_rng(self.random_state)
        is_cold = not must_resume and is_quicker_cold(objective, self.solver)
        start, fallback = (None, warm) if is_cold else (warm(), None)
        return fit_density(objective, start, self.solver, self.n_init, rng, new_monitor, fallback)


def _or_default(given: Any, default: float) -> float:
    return default if is_auto(given) else float(given)


def _has_missing(data: Any) -> bool:
    return bool(data.has_missing)


def _needs_bound(sources: list[Source], terms: list[Term]) -> bool:
    incomplete = [k for k, term in enumerate(terms) if any(term.data.collect(_has_missing))]
    for k in incomplete:
        if not isinstance(terms[k].family, SupportsBound):
            raise ValueError(
                f'missing="bound" needs independent discrete columns, but {sources[k]!r} has '
                'missing values. Use missing="marginalize".'
            )
    return bool(incomplete)


def class_rarity(class_counts: ClassCounts) -> Array:
    """1 for the largest class, and a half more for each factor of e that a class is smaller."""
    sizes = class_counts.weight_sum[:-1]
    return 1 + np.log(sizes.max() / np.maximum(sizes, 1e-6 * sizes.max())) / 2


def _for_each(name: str, given: Any, n_sources: int) -> list[Any]:
    if not isinstance(given, list | tuple):
        return [given] * n_sources
    if len(given) != n_sources:
        raise ValueError(f"{name} lists {len(given)} values for {n_sources} source(s).")
    return list(given)
