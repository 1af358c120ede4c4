"""Training rows, bound to sources; and from their solution to a fitted model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .. import sources as _sources
from .._choices import SOURCES
from .._data import ClassCounts, ColumnInfo, InputFormat, Targets, TrainingSet, WeightedRows
from .._families import SparseMultinomialFamily, SupportsWarmStart
from .._fields import downcast
from .._inference import Calibration, Columns, Encoder, FittedModel, FittedSource
from .._kernels import Array
from .._shards import Shards
from .._state import DensityState, HingeState, WeightedState
from ..sources import BoundSource, Source, infer_sources, select_columns
from ..training import Objective
from .held_out import HeldOutPredictions
from .seen import density_state

_NAMED = {name: getattr(_sources, name.title()) for name in SOURCES}


def listed_sources(sources: Any) -> list[Source]:
    """The `sources` argument as a list. "infer" is an error here."""
    given = list(sources) if isinstance(sources, list | tuple) and sources else [sources]
    listed = [_NAMED[s]() if isinstance(s, str) and s in _NAMED else s for s in given]
    if not all(isinstance(source, Source) for source in listed):
        raise ValueError(
            f"sources must be one of {', '.join(map(repr, _NAMED))}, 'infer', a source from "
            f"djcore.sources, or a list of sources; got {sources!r}."
        )
    return listed


def new_sources(sources: Any, typical: Callable[[], WeightedRows]) -> list[Source]:
    """Unfitted copies. `typical` gives the rows that "infer" chooses by."""
    if isinstance(sources, str) and sources == "infer":
        return infer_sources(*typical())
    return [clone(source) for source in listed_sources(sources)]


class FittedDensity(NamedTuple):
    """All that an estimator keeps of a fit, but for the solver's record."""

    model: FittedModel
    #: For the estimator's `sources_`.
    sources: list[Source]
    generative_weight: float
    loss: str
    unlabeled_used: bool
    held_out: HeldOutPredictions | None = None
    #: What `partial_fit` goes on from.
    stream: HingeState | DensityState | WeightedState | None = None

    @property
    def held_out_accuracy(self) -> float | None:
        if (rows := self.held_out) is None:
            return None
        return float(np.average(rows.top[:, 0] == rows.true, weights=rows.weights))

    def calibrated(self, calibration: Calibration) -> FittedDensity:
        return self._replace(model=replace(self.model, calibration=calibration))


class DensityProblem(NamedTuple):
    """It serves any generative weight, C and alpha."""

    header: ColumnInfo
    #: None for a mixture without labels.
    classes: Array | None
    sources: list[Source]
    bound: list[BoundSource]
    targets: Shards[Targets]
    class_counts: ClassCounts

    @property
    def encoders(self) -> list[Encoder]:
        return [bound.encoder for bound in self.bound]

    @property
    def row_entries(self) -> list[float]:
        """Each source's number of non-zero statistics in a mean row."""
        return [bound.scale.entries for bound in self.bound]

    def only(self, positions: list[int]) -> DensityProblem:
        """With these sources alone."""
        sources, bound = [self.sources[k] for k in positions], [self.bound[k] for k in positions]
        return self._replace(sources=sources, bound=bound)

    def with_targets(self, targets: Shards[Targets]) -> DensityProblem:
        return self._replace(targets=targets, class_counts=ClassCounts.of(targets))

    def fitted_model(self, objective: Objective, theta: Array, name: str = "") -> FittedModel:
        """It predicts in double precision, whatever theta's. `name` is the estimator's."""
        sources = [
            FittedSource.of(bound.encoder, bound.family, _kept(bound.family, part))
            for bound, part in zip(self.bound, objective.split(theta), strict=False)
        ]
        offsets = None if self.classes is None else self.class_counts.component_offsets
        return FittedModel(
            name,
            InputFormat.of(self.header),
            sources,
            objective.log_weights(theta),
            self.classes,
            offsets,
        )

    def fitted(self, objective: Objective, theta: Array, name: str = "") -> FittedDensity:
        model = self.fitted_model(objective, theta, name)
        parts = zip(self.sources, model.sources, objective.terms, strict=True)
        sources = [source._fitted_copy(fitted, term.reg) for source, fitted, term in parts]
        unlabeled_used = bool(self.class_counts.counts[-1] and objective.g)
        state = density_state(objective, theta)
        return FittedDensity(model, sources, objective.g, "log", unlabeled_used, stream=state)


def _kept(family: Any, theta: Array) -> Array:
    """Sparse weights are multiplied in double precision as they are, and so stay as small."""
    is_sparse = isinstance(family, SparseMultinomialFamily)
    return downcast(theta).copy() if is_sparse else theta.astype(np.float64)


def selected_columns(sources: list[Source], header: ColumnInfo) -> list[Columns]:
    """Each source's columns. No two may model the same one."""
    selections = [select_columns(source, header) for source in sources]
    modeled = [
        c for c, source in zip(selections, sources, strict=True) if not source._shares_columns
    ]
    if len(modeled) > 1 or (modeled and modeled[0].selected is not None):
        uses = np.bincount(np.concatenate([columns.positions for columns in modeled]))
        if uses.max() > 1:
            raise ValueError(
                f"The sources model {header.label(int(uses.argmax()))} more than once; "
                "give each its own columns."
            )
    return selections


def build_problem(sources: Any, rows: TrainingSet, component_counts: list[int]) -> DensityProblem:
    """`sources` is the estimator's argument. Class k gets `component_counts[k]` components."""
    sources, header = new_sources(sources, rows.sample), rows.header
    shards, n_components = rows.rows(), sum(component_counts)
    bound = [
        source._bind(columns, shards, n_components)
        for source, columns in zip(sources, selected_columns(sources, header), strict=True)
    ]
    targets = rows.targets(np.cumsum([0, *component_counts]))
    return DensityProblem(header, rows.classes, sources, bound, targets, ClassCounts.of(targets))


def warm_theta(objective: Objective, last: FittedModel) -> Array | None:
    """A fitted model's parameters as the objective's theta, or None if they do not fit there."""
    if (len(last.sources), len(last.intercepts)) != (len(objective.terms), objective.n_components):
        return None
    parts: list[Any] = [
        term.family.adopt(old.family, old.params)
        if isinstance(term.family, SupportsWarmStart)
        else None
        for term, old in zip(objective.terms, last.sources, strict=True)
    ]
    return None if any(part is None for part in parts) else objective.join(parts, last.intercepts)
