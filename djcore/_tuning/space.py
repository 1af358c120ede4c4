"""The settings that a search can try, and the classifier that each stands for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._data import Dataset, Labels, Targets, TrainingSet
from .._families import SparseMultinomialFamily
from .._fitting import (
    DEFAULT_ALPHA,
    AnyProblem,
    CalibratedProblem,
    DefaultSettings,
    DensityProblem,
    JointSettings,
    default_settings,
    fits_soft_labels,
    suits_hinge,
)
from .._kernels import Array
from .._settings import is_auto
from ..sources import CHARACTER_FEATURES, Categorical, Source, Text, characters_are_fast
from ..text import Vectorizer
from .unlabeled import with_soft_labels

#: The arguments that are searched, with the plain classifier's defaults.
UNTUNED: dict[str, Any] = {
    "C": "auto",
    "generative_weight": "auto",
    "alpha": "auto",
    "margin": 0.0,
    "n_components": 1,
}
SEARCHED = tuple(UNTUNED)
_FEATURES: dict[str, dict[str, Any]] = {
    "pairs": {"ngram_range": (1, 2)},
    "characters": {"analyzer": "word+char", "ngram_range": (1, 2), "min_df": 2},
}
# Rows with fewer terms than this are short.
_SHORT_TEXT_TERMS = 40
_CHARACTERS_PER_TERM = 12
_MIN_ROWS_PER_COMPONENT = 25
_AXES = ("margin", "generative_weight", "C", "alpha", "class_weight")
# Rows x components x columns, past which a mixture is tried only with a time budget.
_MAX_MIXTURE_WORK = 1e9


@dataclass(frozen=True)
class Candidate:
    """Where a user listed values, these index them. Else the first three multiply the rule's."""

    C: float = 1.0
    generative_weight: float = 1.0
    alpha: float = 1.0
    margin: float = 0.0
    n_components: int = 1
    #: A class's weight is its size to minus this power.
    balance_power: float = 0.0
    features: str = "words"
    unlabeled: bool = False
    loss: str = "log"
    #: The positions of sources whose C is lowered: once for each step.
    penalized: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[Any, ...]:
        """Candidates of one shape share a problem."""
        balance_power = 0 if self.loss == "log" else self.balance_power
        return self.n_components, self.features, self.unlabeled, self.loss, balance_power


class Direction(NamedTuple):
    """Candidates to try in turn, for as long as each beats the last."""

    candidates: list[Candidate]
    #: Whether they make a larger model, which must then score clearly better.
    larger: bool = False


class Space:
    """The candidates around each other, and the settings that each stands for."""

    def __init__(
        self,
        template: JointSettings,
        sources: list[Source],
        labels: Labels,
        sample_weight: Array | None,
        variants: dict[str, list[Source]],
    ) -> None:
        """The template holds the user's arguments: "auto", one value or a list for each.

        `variants` are other sources for the same columns, which `Candidate.features` may name.
        """
        self._variants = variants
        self.template, self._sources, self.sample_weight = template, sources, sample_weight
        given = {name: getattr(template, name) for name in SEARCHED}
        self._listed = {
            name: list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]
            for name, value in given.items()
            if not is_auto(value)
        }
        untuned: Any = replace(template, **UNTUNED)
        for name, values in self._listed.items():
            if not values:
                raise ValueError(f"{name} lists no value to try.")
            for value in values:
                if is_auto(value) or isinstance(value, list | tuple):
                    raise ValueError(f"{name} must list numbers; got {value!r}.")
                settings = replace(untuned, **{name: value})
                settings.check()
                settings.component_counts(labels.classes)
        labelled, self._classes = labels.codes >= 0, labels.classes
        self._sizes = np.bincount(
            labels.codes[labelled], labels.weights[labelled], len(self._classes)
        )
        self._counts = np.bincount(labels.codes[labelled], minlength=len(self._classes))
        self._rules: dict[tuple[int, str | None], list[DefaultSettings]] = {}
        self._n_rows = len(labelled)
        self._has_unlabeled = bool(labels.weights[~labelled].any())

    def start(self, rows: TrainingSet) -> Candidate:
        """The "auto" settings, and the middle of each list."""
        middle: dict[str, Any] = {name: len(values) // 2 for name, values in self._listed.items()}
        given: dict[str, Any] = {
            name: values[middle[name]] for name, values in self._listed.items()
        }
        settings, n_classes = replace(self.template, **(UNTUNED | given)), len(self._classes)
        # Unlabelled rows are of use only to the log loss.
        self_trains = self._has_unlabeled and fits_soft_labels(self._n_rows, n_classes)
        changes: list[Any] = [{k: v} for k, values in self._listed.items() for v in values]
        listed = [replace(settings, **change) for change in changes]
        if not all(each.takes_hinge(self._sources, self._classes) for each in (settings, *listed)):
            return Candidate(**middle)
        if settings.loss == "auto" and (self_trains or not suits_hinge(self._sources, rows)):
            return Candidate(**middle)
        return Candidate(**middle, loss="squared_hinge", features="auto")

    def class_factors(self, candidate: Candidate) -> Array:
        """Class weights (n_classes,) that keep the total weight."""
        factors = np.where(self._sizes > 0, self._sizes, 1) ** -candidate.balance_power
        return factors * self._sizes.sum() / (factors @ self._sizes)

    def _component_counts(self, limit: int) -> Array:
        return np.clip(self._counts // _MIN_ROWS_PER_COMPONENT, 1, limit)

    def _is_fast(self, limit: int, n_columns: int) -> bool:
        """Whether so many components a class are tried without a time budget."""
        n_components = int(self._component_counts(limit).sum())
        return self._n_rows * n_components * (n_columns + 8) <= _MAX_MIXTURE_WORK

    def _given(self, candidate: Candidate) -> list[Source]:
        return self._variants.get(candidate.features, self._sources)

    def _is_smooth(self, candidate: Candidate) -> bool:
        """Whether every source has the smooth penalty, which lets a class have many components."""
        return all(
            isinstance(source, Categorical) and source.penalty == "smooth"
            for source in self._given(candidate)
        )

    def _components(self, candidate: Candidate) -> Any:
        if "n_components" in self._listed:
            return self._listed["n_components"][candidate.n_components]
        sizes = self._component_counts(candidate.n_components).tolist()
        return (
            sizes[0]
            if len(set(sizes)) == 1
            else dict(zip(self._classes.tolist(), sizes, strict=True))
        )

    def _unfitted(self, candidate: Candidate) -> list[Source]:
        sources, features = [clone(source) for source in self._given(candidate)], _FEATURES
        if candidate.loss != "log":
            features = features | {"characters": CHARACTER_FEATURES}
        for source in sources:
            if _has_default_vectorizer(source) and candidate.features in features:
                source.set_params(vectorizer=Vectorizer(**features[candidate.features]))
        return sources

    def problem(self, candidate: Candidate, dataset: Dataset, labels: Labels) -> AnyProblem:
        """These rows, bound to the candidate's features and components."""
        sources = self._unfitted(candidate)
        untuned: Any = replace(self.template, **UNTUNED)
        if candidate.loss == "squared_hinge":
            weights = labels.weights * self.class_factors(candidate)[labels.codes]
            weighted = TrainingSet.whole(dataset, labels._replace(weights=weights))
            return replace(untuned, sources=sources, loss=candidate.loss).any_problem(weighted)
        # These two decide what sparse weights depart from, and so whether naive Bayes is exact.
        fixed = {k: v[0] for k, v in self._listed.items() if k in SEARCHED[:2] and len(v) == 1}
        components = self._components(candidate)
        settings = replace(untuned, sources=sources, n_components=components, **fixed)
        problem = settings.problem(given := TrainingSet.whole(dataset, labels))
        if not candidate.unlabeled:
            return problem
        return with_soft_labels(
            replace(self.template, **self.params(candidate, problem)), problem, given
        )

    def params(self, candidate: Candidate, problem: AnyProblem) -> dict[str, Any]:
        """The arguments of the `JointDensityClassifier` that a candidate stands for, on these
        rows."""
        sources, template = self._unfitted(candidate), self.template
        params: dict[str, Any] = {
            "sources": sources if len(sources) > 1 else sources[0],
            "class_weight": None if is_auto(template.class_weight) else template.class_weight,
            "sparse_weights": template.sparse_weights,
            "missing": template.missing,
            "unlabeled": template.unlabeled,
        }
        if candidate.balance_power:
            factors = self.class_factors(candidate).tolist()
            params["class_weight"] = dict(zip(self._classes.tolist(), factors, strict=True))
        if isinstance(problem, CalibratedProblem):
            listed = self._listed.get("C")
            C = candidate.C * problem.default_C if listed is None else listed[int(candidate.C)]
            alpha = (
                self._listed["alpha"][int(candidate.alpha)]
                if "alpha" in self._listed
                else DEFAULT_ALPHA
            )
            hinge = {"loss": "squared_hinge", "generative_weight": 0.0, "C": C, "alpha": alpha}
            return UNTUNED | params | hinge
        variant = candidate.features if candidate.features in self._variants else None
        if (key := (candidate.n_components, variant)) not in self._rules:
            # The first fold's rules serve for all. They would take n-grams for longer texts.
            scales = [bound.scale for bound in problem.bound]
            self._rules[key] = default_settings(scales, problem.class_counts)
        rules = self._rules[key]
        params |= {
            "loss": "log",
            "n_components": self._components(candidate),
            "generative_weight": min(
                min(rule.g for rule in rules) * candidate.generative_weight, 1.0
            ),
            "C": [
                float(rule.C * candidate.C / 16 ** candidate.penalized.count(k))
                for k, rule in enumerate(rules)
            ],
            "alpha": [float(rule.alpha * candidate.alpha) for rule in rules],
        }
        for name in SEARCHED[:3]:
            if name in self._listed:
                params[name] = self._listed[name][int(getattr(candidate, name))]
            elif candidate.unlabeled:
                # The rules for unlabelled rows come with a check against collapse.
                params[name] = "auto"
            elif name != "generative_weight" and len(sources) == 1:
                params[name] = params[name][0]
        margins = self._listed.get("margin")
        params["margin"] = candidate.margin if margins is None else margins[int(candidate.margin)]
        if "C" not in self._listed and not candidate.unlabeled:
            for source, rule in zip(sources, rules, strict=True):
                if is_auto(getattr(source, "damping", None)):
                    source.set_params(damping=rule.damping)
        return params

    def settings(
        self, candidate: Candidate, problem: DensityProblem
    ) -> tuple[JointSettings, DensityProblem]:
        """The classifier's settings, and the problem with its class weights and damping."""
        params = self.params(candidate, problem)
        given = params["sources"] if len(problem.sources) > 1 else [params["sources"]]
        problem = problem._replace(sources=given)
        if candidate.balance_power:
            factors = np.append(self.class_factors(candidate), 1)
            problem = problem.with_targets(problem.targets.map(_reweighted, factors))
        return replace(self.template, **params), problem

    def listed(self, current: Candidate) -> Iterator[dict[str, Any]]:
        """The changes to each other listed value, nearest first."""
        for name, values in self._listed.items():
            index = getattr(current, name)
            for k in sorted(range(len(values)), key=lambda k: abs(k - index))[1:]:
                yield {name: k}

    def tuned_axes(self, current: Candidate, has_scorer: bool) -> tuple[str, ...]:
        """Those of the coordinate search, in order."""
        is_correlated_mixture = current.features == "full" and self._components(current) != 1
        if not (is_correlated_mixture or self._is_smooth(current)):
            return _AXES
        # These fits take many iterations, and a margin or alpha seldom changes them.
        axes = ("C",) if is_correlated_mixture else ("C", "generative_weight")
        return ("class_weight",) * has_scorer + axes

    def variants(self, current: Candidate) -> list[Candidate]:
        """With each other choice of sources for a table's numbers."""
        return [replace(current, features=name) for name in self._variants]

    def smooth_mixtures(
        self, start: Candidate, n_columns: int, has_time_budget: bool
    ) -> list[Candidate]:
        """Ever more components of independent bins and categories, if there are such sources."""
        start = replace(start, features="bins") if "bins" in self._variants else start
        if "n_components" in self._listed or not self._is_smooth(start):
            return []
        candidates: list[Candidate] = []
        last = len(self._classes)
        for limit in (4, 16, 48, 128):
            total = int(self._component_counts(limit).sum())
            is_fast = self._is_fast(limit, n_columns)
            if total >= 1.5 * last and (is_fast or has_time_budget or not candidates):
                candidates.append(replace(start, n_components=limit))
                last = total
        return candidates

    def directions(
        self,
        axis: str,
        current: Candidate,
        problem: AnyProblem,
        has_time_budget: bool,
        has_scorer: bool,
    ) -> list[Direction]:
        """The ways to go from a candidate along one axis; the search takes the first that helps."""
        if axis in self._listed:
            return []
        if axis == "features":
            return [
                Direction([replace(current, features=name)], True)
                for name in self._features(problem, has_time_budget)
            ]
        is_hinge = isinstance(problem, CalibratedProblem)
        if axis == "class_weight":
            sizes = self._sizes[self._sizes > 0]
            if not is_auto(self.template.class_weight) or sizes.max() < 3 * sizes.min():
                return []
            # Class weights spoil the hinge's calibration, so only another score can gain.
            powers = [
                p for p in (0.5, 1.0) if p > current.balance_power and (has_scorer or not is_hinge)
            ]
            return [Direction([replace(current, balance_power=p) for p in powers])]
        if isinstance(problem, CalibratedProblem):
            steps = [[replace(current, C=current.C * f**k) for k in (1, 2, 3)] for f in (2.5, 0.4)]
            return list(map(Direction, steps)) if axis == "C" else []
        if axis in ("C", "alpha"):
            step = 6 if axis == "alpha" else 2.5 if self._is_smooth(current) else 4
            value, factors = getattr(current, axis), (1 / step, step)
            return [
                Direction([replace(current, **{axis: value * f**k}) for k in (1, 2, 3, 4)])
                for f in factors
            ]
        if axis == "sources":
            count = len(problem.sources)
            return [
                Direction(
                    [
                        replace(current, penalized=tuple(sorted(current.penalized + (k,) * n)))
                        for n in (1, 2, 3)
                    ]
                )
                for k in range(
                    count if count > 1 and "C" not in self._listed and not current.unlabeled else 0
                )
            ]
        if axis == "generative_weight":
            if self._is_smooth(current):
                # A lower one gains little on complete rows, and loses much on rows with gaps.
                return [Direction([replace(current, generative_weight=5.0)])]
            return [Direction(self._along_g(current, factor, problem)) for factor in (1 / 5, 5)]
        if axis == "margin":
            # A margin widens the scores, which a stronger penalty makes up for.
            moved = self._scaled(replace(current, margin=2.0), C=0.45, generative_weight=0.4)
            return [] if current.margin else [Direction([moved])]
        if axis == "n_components":
            # Sparse weights take one component a class.
            is_sparse = any(isinstance(b.family, SparseMultinomialFamily) for b in problem.bound)
            if is_sparse or self._is_smooth(current):
                return []
            rows = problem.class_counts.n_rows
            # Components help where each column is seen often, which words are not.
            dense = all(rows * s.entries >= 100 * s.width for *_, s in problem.bound)
            counts = [k for k in (2, 5, 10) if self._counts.max() >= k * _MIN_ROWS_PER_COMPONENT]
            counts = [k for k in counts if k > current.n_components and (dense or has_time_budget)]
            if current.features == "full" and not has_time_budget:
                n_products = len(self._given(current)[-1].columns) ** 2 // 2
                counts = [k for k in counts if self._is_fast(k, n_products)]
            return [Direction([replace(current, n_components=k) for k in counts], True)]
        return [Direction([self.with_unlabeled(current)])] if self._has_unlabeled else []

    def with_unlabeled(self, current: Candidate) -> Candidate:
        """What was tuned on a few labelled rows does not suit them all, so it starts afresh."""
        if current.loss != "log":
            return current
        kept = {name: getattr(current, name) for name in (*self._listed, "n_components")}
        return Candidate(**kept, unlabeled=self._has_unlabeled)

    def _scaled(self, current: Candidate, **factors: float) -> Candidate:
        free = {name: f for name, f in factors.items() if name not in self._listed}
        return replace(current, **{name: getattr(current, name) * f for name, f in free.items()})

    def _along_g(
        self, current: Candidate, factor: float, problem: DensityProblem
    ) -> list[Candidate]:
        """The generative term regularises too, so less of it goes with a weaker penalty."""
        settings: list[Candidate] = []
        g = self.params(current, problem)["generative_weight"]
        while len(settings) < 3 and (factor < 1 or g * factor ** len(settings) < 1):
            settings.append(
                current := self._scaled(current, generative_weight=factor, C=factor**-0.7)
            )
        return settings

    def _features(self, problem: AnyProblem, has_time_budget: bool) -> list[str]:
        if self._variants:
            return []
        pairs = zip(self._sources, problem.row_entries, strict=True)
        lengths = [entries for source, entries in pairs if _has_default_vectorizer(source)]
        if not lengths:
            return []
        if isinstance(problem, CalibratedProblem):
            vectorizers = (getattr(encoder, "vectorizer", None) for encoder in problem.encoders)
            if any(getattr(found, "analyzer", None) == "word+char" for found in vectorizers):
                return ["pairs"] if has_time_budget else []
            n_characters = _CHARACTERS_PER_TERM * sum(lengths) * self._n_rows
            fast = characters_are_fast(n_characters, len(self._classes))
            return ["characters", "pairs"] if has_time_budget else ["characters"] if fast else []
        if has_time_budget or max(lengths) < _SHORT_TEXT_TERMS:
            return ["characters", "pairs"]
        # On long texts, pairs of words multiply the cost. They help sentiment more than topics.
        return ["pairs"] if len(self._classes) <= 3 else []


def _reweighted(targets: Targets, factors: Array) -> Targets:
    return replace(targets, weights=targets.weights * factors[targets.classes])


def _has_default_vectorizer(source: Source) -> bool:
    return isinstance(source, Text) and source.vectorizer is None
