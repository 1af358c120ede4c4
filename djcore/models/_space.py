"""The settings that a search can try, and the classifier that each stands for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._data import Dataset, Labels, Targets, TrainingSet
from .._fitting import DefaultSettings, default_settings
from .._kernels import Array, ThreadPool
from .._settings import is_auto
from ..sources import Source, Text
from ..text import Vectorizer
from ._joint import JointDensityClassifier, Problem

SEARCHED = ("C", "generative_weight", "alpha", "margin", "n_components")
_FEATURES: dict[str, dict[str, Any]] = {
    "pairs": {"ngram_range": (1, 2)},
    "characters": {"analyzer": "word+char", "ngram_range": (1, 2), "min_df": 2},
}
# Rows with fewer terms than this are short.
_SHORT = 40
_FEWEST_ROWS_A_COMPONENT = 25


@dataclass(frozen=True)
class Candidate:
    """Where a user listed values, these index them. Else the first three multiply the rule's."""

    C: float = 1.0
    generative_weight: float = 1.0
    alpha: float = 1.0
    margin: float = 0.0
    n_components: int = 1
    #: A class's weight is its size to minus this power.
    balance: float = 0.0
    features: str = "words"
    unlabeled: bool = False

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.n_components, self.features, self.unlabeled


class Path(NamedTuple):
    """Settings to try in turn, for as long as each beats the last."""

    settings: list[Candidate]
    #: Whether they make a larger model, which must then clearly earn its cost.
    larger: bool = False


class Space:
    def __init__(
        self,
        template: JointDensityClassifier,
        sources: list[Source],
        labels: Labels,
        sample_weight: Array | None,
    ) -> None:
        """The template holds the user's arguments: "auto", one value or a list for each."""
        self._template, self._sources, self.sample_weight = template, sources, sample_weight
        given = {name: getattr(template, name) for name in SEARCHED}
        self._listed = {
            name: list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]
            for name, value in given.items()
            if not is_auto(value)
        }
        for name, values in self._listed.items():
            if not values:
                raise ValueError(f"{name} lists no value to try.")
            for value in values:
                if is_auto(value) or isinstance(value, list | tuple):
                    raise ValueError(f"{name} must list numbers; got {value!r}.")
                model = JointDensityClassifier().set_params(**{name: value})
                model._check_settings()
                model._sizes(labels.classes)
        labelled, self._classes = labels.codes >= 0, labels.classes
        self._sizes = np.bincount(
            labels.codes[labelled], labels.weights[labelled], len(self._classes)
        )
        self._counts = np.bincount(labels.codes[labelled], minlength=len(self._classes))
        self._rules: dict[int, list[DefaultSettings]] = {}
        self._has_unlabeled = bool(labels.weights[~labelled].any())

    def start(self) -> Candidate:
        middles: dict[str, Any] = {name: len(values) // 2 for name, values in self._listed.items()}
        return Candidate(**middles)

    def class_factors(self, setting: Candidate) -> Array:
        factors = np.where(self._sizes > 0, self._sizes, 1) ** -setting.balance
        return factors * self._sizes.sum() / (factors @ self._sizes)

    def _components(self, setting: Candidate) -> Any:
        if "n_components" in self._listed:
            return self._listed["n_components"][setting.n_components]
        sizes = np.clip(self._counts // _FEWEST_ROWS_A_COMPONENT, 1, setting.n_components).tolist()
        return (
            sizes[0]
            if len(set(sizes)) == 1
            else dict(zip(self._classes.tolist(), sizes, strict=True))
        )

    def _unfitted(self, setting: Candidate) -> list[Source]:
        sources = [clone(source) for source in self._sources]
        for source in sources:
            if _is_open(source) and setting.features in _FEATURES:
                source.set_params(vectorizer=Vectorizer(**_FEATURES[setting.features]))
        return sources

    def _classifier(self, **params: Any) -> JointDensityClassifier:
        model = JointDensityClassifier(**self._template.get_params(deep=False))
        return model.set_params(**params)

    def pose(
        self, setting: Candidate, dataset: Dataset, labels: Labels, pool: ThreadPool
    ) -> Problem:
        sources = self._unfitted(setting)
        model = self._classifier(sources=sources, n_components=self._components(setting))
        given = TrainingSet.whole(dataset, labels, pool)
        problem = model._pose(given, pool)
        if not setting.unlabeled:
            return problem
        guide = self._classifier(**self.params(setting, problem))
        return guide._guided(problem, given, pool)

    def params(self, setting: Candidate, problem: Problem) -> dict[str, Any]:
        """The arguments of the `JointDensityClassifier` that a setting is, on these rows."""
        if setting.n_components not in self._rules:
            # The first fold's rules serve for all. They would take n-grams for longer texts.
            scales = [binding.scale for binding in problem.bindings]
            self._rules[setting.n_components] = default_settings(scales, problem.class_counts)
        rules = self._rules[setting.n_components]
        sources = self._unfitted(setting)
        params: dict[str, Any] = {
            "sources": sources if len(sources) > 1 else sources[0],
            "n_components": self._components(setting),
            "generative_weight": min(
                min(rule.g for rule in rules) * setting.generative_weight, 1.0
            ),
            "C": [float(rule.C * setting.C) for rule in rules],
            "alpha": [float(rule.alpha * setting.alpha) for rule in rules],
            "class_weight": None
            if is_auto(self._template.class_weight)
            else self._template.class_weight,
        }
        params.update(missing=self._template.missing, unlabeled=self._template.unlabeled)
        for name in SEARCHED[:3]:
            if name in self._listed:
                params[name] = self._listed[name][int(getattr(setting, name))]
            elif setting.unlabeled:
                # The rules for unlabelled rows come with a guard against collapse.
                params[name] = "auto"
            elif name != "generative_weight" and len(sources) == 1:
                params[name] = params[name][0]
        margins = self._listed.get("margin")
        params["margin"] = setting.margin if margins is None else margins[int(setting.margin)]
        if "C" not in self._listed and not setting.unlabeled:
            for source, rule in zip(sources, rules, strict=True):
                if is_auto(getattr(source, "damping", None)):
                    source.set_params(damping=rule.damping)
        if setting.balance:
            factors = self.class_factors(setting).tolist()
            params["class_weight"] = dict(zip(self._classes.tolist(), factors, strict=True))
        return params

    def model(self, setting: Candidate, problem: Problem) -> tuple[JointDensityClassifier, Problem]:
        """The classifier, and the problem with its class weights and damping."""
        params = self.params(setting, problem)
        given = params["sources"] if len(problem.sources) > 1 else [params["sources"]]
        for source, wanted in zip(problem.sources, given, strict=True):
            if hasattr(source, "damping"):
                source.damping = wanted.damping
        if setting.balance:
            factors = np.append(self.class_factors(setting), 1)
            problem = problem.with_targets(problem.targets.map(_reweighted, factors))
        return self._classifier(**params), problem

    def listed(self, at: Candidate) -> Iterator[dict[str, Any]]:
        for name, values in self._listed.items():
            here = getattr(at, name)
            for k in sorted(range(len(values)), key=lambda k: abs(k - here))[1:]:
                yield {name: k}

    def paths(self, axis: str, at: Candidate, problem: Problem, generous: bool) -> list[Path]:
        """The ways to go from a setting along one axis; the search takes the first that pays."""
        if axis in self._listed:
            return []
        if axis in ("C", "alpha"):
            value, factors = getattr(at, axis), (1 / 4, 4) if axis == "C" else (1 / 6, 6)
            return [
                Path([replace(at, **{axis: value * f**k}) for k in (1, 2, 3, 4)]) for f in factors
            ]
        if axis == "generative_weight":
            return [Path(self._along_g(at, factor, problem)) for factor in (1 / 5, 5)]
        if axis == "margin":
            # A margin widens the scores, which a stronger penalty makes up for.
            moved = self._scaled(replace(at, margin=2.0), C=0.45, generative_weight=0.4)
            return [] if at.margin else [Path([moved])]
        if axis == "class_weight":
            sizes = self._sizes[self._sizes > 0]
            if not is_auto(self._template.class_weight) or sizes.max() < 3 * sizes.min():
                return []
            return [Path([replace(at, balance=p) for p in (0.5, 1.0) if p > at.balance])]
        if axis == "n_components":
            rows = problem.class_counts.n_rows
            # Components pay where each column is seen often, which words are not.
            crowded = all(rows * s.entries >= 100 * s.width for _, _, s in problem.bindings)
            counts = [k for k in (2, 5, 10) if self._counts.max() >= k * _FEWEST_ROWS_A_COMPONENT]
            counts = [k for k in counts if k > at.n_components and (crowded or generous)]
            return [Path([replace(at, n_components=k) for k in counts], True)]
        if axis == "features":
            return [
                Path([replace(at, features=name)], True)
                for name in self._features(problem, generous)
            ]
        return [Path([self.with_unlabeled(at)])] if self._has_unlabeled else []

    def with_unlabeled(self, at: Candidate) -> Candidate:
        """What was tuned on a few labelled rows does not suit them all, so it starts afresh."""
        kept = {name: getattr(at, name) for name in (*self._listed, "n_components")}
        return Candidate(**kept, unlabeled=self._has_unlabeled)

    def _scaled(self, at: Candidate, **factors: float) -> Candidate:
        free = {name: f for name, f in factors.items() if name not in self._listed}
        return replace(at, **{name: getattr(at, name) * f for name, f in free.items()})

    def _along_g(self, at: Candidate, factor: float, problem: Problem) -> list[Candidate]:
        """The generative term regularises too, so less of it goes with a weaker penalty."""
        settings: list[Candidate] = []
        g = self.params(at, problem)["generative_weight"]
        while len(settings) < 3 and (factor < 1 or g * factor ** len(settings) < 1):
            settings.append(at := self._scaled(at, generative_weight=factor, C=factor**-0.7))
        return settings

    def _features(self, problem: Problem, generous: bool) -> list[str]:
        pairs = zip(self._sources, problem.bindings, strict=True)
        lengths = [binding.scale.entries for source, binding in pairs if _is_open(source)]
        if not lengths:
            return []
        if generous or max(lengths) < _SHORT:
            return ["characters", "pairs"]
        # On long texts, pairs of words multiply the cost. They help sentiment more than topics.
        return ["pairs"] if len(self._classes) <= 3 else []


def _reweighted(targets: Targets, pool: ThreadPool, factors: Array) -> Targets:
    return replace(targets, weights=targets.weights * factors[targets.classes])


def _is_open(source: Source) -> bool:
    return isinstance(source, Text) and source.vectorizer is None
