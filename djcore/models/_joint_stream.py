"""`JointDensityClassifier.partial_fit`: which kind of update a model takes, and its attributes."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from .._data import Dataset
from .._families import SparseMultinomialFamily
from .._fitting import (
    CalibratedProblem,
    FittedDensity,
    JointSettings,
    new_sources,
    outlier_rows,
    suits_hinge,
)
from .._inference import LIKELIEST, DecisionRule, Encoder
from .._kernels import Array
from .._settings import is_auto
from .._solvers import Monitor
from .._state import HingeState, WeightedState, density_attributes
from .._updating import (
    HingeStream,
    StreamBatch,
    StreamLimits,
    StreamStep,
    capped_density,
    labelled_batch,
    update_density,
    update_weighted,
)
from ._density import DensityEstimator

_DEFERRED: tuple[str, ...] = ("_fitted", "_logits", "sources_", "weights_")
_SPARSE_LOG_LOSS = (
    "it has sparse weights under the log loss. Fit it with "
    'loss="squared_hinge", or with sparse_weights=False'
)


class _DeferredDensity(NamedTuple):
    """Updates under the squared hinge, whose densities nothing has needed yet."""

    stream: HingeStream
    rule: DecisionRule
    make: Callable[[], FittedDensity]


def _made_on_use(name: str) -> Any:
    """One of the `_DEFERRED` attributes. An instance's own value hides it."""

    def value(model: Any) -> Any:
        """See the class's attributes."""
        state = vars(model)
        if (deferred := state.get("_deferred")) is not None:
            with model._thread_pool():
                fit = deferred.make()
            fitted = replace(fit.model, rule=deferred.rule)
            state.update(density_attributes(fitted, fit.sources, fitted.intercepts, fit.stream))
            state.pop("_deferred", None)
        if name not in state:
            raise AttributeError(f"{type(model).__name__!r} object has no attribute {name!r}")
        return state[name]

    return cached_property(value)


def _may_stream(model: Any) -> bool:
    if model.loss == "log" and model.sparse_weights is True:
        raise AttributeError(f"This {type(model).__name__} cannot be updated: {_SPARSE_LOG_LOSS}.")
    return True


class StreamingJointDensity(DensityEstimator):
    loss: str
    unlabeled: Any
    classes_: Array
    generative_weight_: float
    loss_: str
    unlabeled_used_: bool
    _fitted, _logits, sources_, weights_ = map(_made_on_use, _DEFERRED)

    @available_if(_may_stream)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows, after `fit`, `load`, other batches or nothing.

        Words, categories and classes may be new. `classes` names any that `classes_` should have
        before their first row. An error leaves the model as it was. See docs/guide/streams.md.
        """
        settings, limits, seen = self._stream_settings(), StreamLimits.of(self), self._seen()
        settings.check()
        is_hinge = isinstance(self._stream, HingeState | WeightedState)
        is_hinge |= self.loss == "squared_hinge"
        with self._thread_pool(), self._caching_vectors():
            batch = labelled_batch(
                self._read_batch(X),
                y,
                sample_weight,
                classes,
                vars(self).get("classes_"),
                seen,
                settings.class_weight,
                self.unlabeled,
                keep_unlabeled=not (is_hinge or is_auto(settings.generative_weight)),
            )
            settings = _among(settings, batch.classes)
            step = StreamStep.of(batch, seen, self._first_rows, limits)
            if step.is_fit:
                assert step.all_rows is not None
                new, record = _begin(settings, step.all_rows, limits, self._new_monitor)
            elif isinstance(self._stream, HingeState):
                new, record = self._hinge_stream().updated(batch, limits, _hinge_C(settings))
            else:
                record = self._new_monitor()
                new = self._updated_density(settings, batch, limits, record)
        if isinstance(new, HingeStream):
            new = new._replace(state=step.counted(new.state))
            sources, dropped = [source.source for source in new.sources], _DEFERRED
            attributes = self._deferred_attributes(new, settings)
        else:
            model = replace(
                new.model, name=type(self).__name__, rule=self._next_rule(batch.classes)
            )
            new = new._replace(model=model, stream=step.counted(new.stream))
            sources, dropped = new.sources, ("_deferred",)
            attributes = self._attributes(settings.calibrated(new))
        has_starts = len(attributes["component_class_"]) > len(batch.classes)
        first_rows = step.rows_to_keep(settings.sources, sources, has_starts)
        self._replace_fitted(record, attributes, first_rows, dropped)
        return self

    def _stream_settings(self) -> JointSettings:
        return JointSettings.of(self)

    def _check_updatable(self) -> None:
        super()._check_updatable()
        if self.loss_ == "log" and any(
            isinstance(source.family, SparseMultinomialFamily) for source in self._fitted.sources
        ):
            raise ValueError(f"This {type(self).__name__} cannot be updated: {_SPARSE_LOG_LOSS}.")

    def _encoders(self) -> list[Encoder]:
        if not isinstance(self._stream, HingeState):
            return super()._encoders()
        return [source.encoder for source in self._hinge_stream().sources]

    def _read_batch(self, X: Any) -> Dataset:
        if not isinstance(self._stream, HingeState):
            return super()._read_batch(X)
        stream = self._hinge_stream()
        return stream.input_format.read(X, type(self).__name__, stream.columns_used)

    def _hinge_stream(self) -> HingeStream:
        if (deferred := vars(self).get("_deferred")) is not None:
            return deferred.stream
        return HingeStream.of(self._fitted, self.sources_, self._stream)

    def _updated_density(
        self, settings: JointSettings, batch: StreamBatch, limits: StreamLimits, monitor: Monitor
    ) -> FittedDensity:
        if settings.is_automatic:
            batch = batch.without(outlier_rows(self.sources_, batch.training_set()))
        g, used = self.generative_weight_, self.unlabeled_used_
        old = FittedDensity(self._fitted, self.sources_, g, self.loss_, used, stream=self._stream)
        if isinstance(self._stream, WeightedState):
            C, alpha = _hinge_C(settings), _hinge_alpha(settings)
            return update_weighted(old, batch, limits, C, alpha, monitor)
        counts = settings.component_counts(batch.classes)
        return update_density(old, batch, limits, counts, settings.margin, monitor)

    def _deferred_attributes(self, stream: HingeStream, settings: JointSettings) -> dict[str, Any]:
        make = partial(_hinge_density, stream, settings, type(self).__name__)
        return {
            "_deferred": _DeferredDensity(stream, self._next_rule(stream.classes), make),
            "_stream": stream.state,
            "classes_": stream.classes,
            "component_class_": stream.classes,
            "generative_weight_": 0.0,
            "loss_": "squared_hinge",
            "unlabeled_used_": False,
            "_held_out_accuracy": None,
            "_held_out": None,
            **stream.input_format.attributes(),
        }

    def _next_rule(self, classes: Array) -> DecisionRule:
        """A threshold is for two classes. Abstention stays."""
        if not self._has_begun:
            return LIKELIEST
        rule: DecisionRule = (vars(self).get("_deferred") or self._fitted).rule
        if len(classes) == len(self.classes_):
            return rule
        if rule.threshold is not None:
            warnings.warn("The model has a third class now, so it drops threshold_.", stacklevel=3)
        return LIKELIEST._replace(min_confidence=rule.min_confidence)

    def _set(self, **fitted: Any) -> None:
        self.__dict__.pop("_deferred", None)
        super()._set(**fitted)


def _begin(
    settings: JointSettings,
    batch: StreamBatch,
    limits: StreamLimits,
    new_monitor: Callable[[], Monitor],
) -> tuple[HingeStream | FittedDensity, Monitor | Array]:
    """The model of a stream's first rows, and its solver's record."""
    rows, asked = batch.training_set(), settings.loss != "auto"
    sources = new_sources(settings.sources, rows.sample)
    settings, is_apart = (
        replace(settings, sources=sources),
        settings.trains_apart(sources, rows.classes),
    )
    if not is_apart and settings.takes_hinge(sources, rows.classes):
        if suits_hinge(sources, rows, asked=asked):
            return HingeStream.begin(sources, batch, limits, _hinge_C(settings))
        if asked:
            raise ValueError('loss="squared_hinge" takes no missing or extreme values in training.')
    if settings.is_automatic:
        rows = rows.without(outlier_rows(sources, rows))
    if is_apart and isinstance(weighted := settings.any_problem(rows), CalibratedProblem):
        monitor = new_monitor()
        new = weighted.fit(settings.C, monitor, alpha=settings.alpha)
        if isinstance(new.stream, WeightedState) and (limits.max_features or limits.max_weights):
            C, alpha = _hinge_C(settings), _hinge_alpha(settings)
            new = update_weighted(new, batch, limits, C, alpha, None)
        return new, monitor
    if not is_auto(settings.sparse_weights) and settings.sparse_weights:
        raise ValueError("Under the log loss, partial_fit does not take sparse_weights=True.")
    problem = replace(settings, sparse_weights=False).problem(rows)
    objective = settings.objective(problem)
    fit = settings.solve(objective, None, new_monitor)
    return capped_density(problem.fitted(objective, fit.theta), limits), fit.monitor


def _hinge_density(stream: HingeStream, settings: JointSettings, name: str) -> FittedDensity:
    return settings.calibrated(stream.density(name, _hinge_C(settings), _hinge_alpha(settings)))


def _hinge_C(settings: JointSettings) -> float | None:
    return None if is_auto(settings.C) or np.ndim(settings.C) else float(settings.C)


def _hinge_alpha(settings: JointSettings) -> Any:
    return settings.alpha if np.isscalar(settings.alpha) else "auto"


def _among(settings: JointSettings, classes: Array) -> JointSettings:
    """Without what the settings say of classes that have yet to come."""
    labels = set(classes.tolist())

    def known(by_label: Mapping[Any, Any]) -> dict[Any, Any]:
        return {label: value for label, value in by_label.items() if label in labels}

    if isinstance(settings.n_components, Mapping):
        settings = replace(settings, n_components=known(settings.n_components))
    if isinstance(given := settings.calibration, Mapping):
        offsets = known(given.get("offsets", {}))
        settings = replace(settings, calibration={**given, "offsets": offsets})
    return settings
