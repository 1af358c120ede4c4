"""Scores a few strings in one compiled call, with the bits that the general path gives."""

from typing import Any

from .. import _families as families
from .._families import MultinomialFamily
from .._fields import unwrapped
from .._kernels import Array, check_jobs
from .._linalg import DenseWeights, Int8Weights, SparseWeights
from ..text import TextEncoder
from .calibration import NO_CALIBRATION
from .encoders import DocumentEncoder
from .scores import class_scores

# Past these, threads help, and only the general path has them.
_MAX_CHARACTERS = 1 << 14
_MAX_SCORES = 1 << 16


class FewTexts:
    """The short path of a `FittedModel` whose one source is text. Other models have none."""

    def __init__(self, model: Any) -> None:
        self._max_texts = 0
        (encoder, family, _, params), *others = model.sources
        if others or type(encoder) is not DocumentEncoder or encoder.columns.n_features > 1:
            return
        self._vectorizer, self._encoder = encoder.vectorizer, unwrapped(encoder.vectorizer)
        if not isinstance(self._encoder, TextEncoder) or not (weights := _weights(family, params)):
            return
        n_components, self._calibration = len(model.intercepts), model.calibration
        is_grouped = model.classes is not None and len(model.classes) < n_components
        self._component_offsets = model.component_offsets if is_grouped else None
        calibration = NO_CALIBRATION if is_grouped or model.classes is None else model.calibration
        self._scorer = self._encoder.scorer(model.intercepts, *weights, *calibration)
        self._max_texts = max(_MAX_SCORES // n_components, 1)

    def scores(self, X: Any, n_jobs: Any) -> Array | None:
        """The model's calibrated scores (n_samples, n_classes), or None if this path has none."""
        if not (self._max_texts and type(X) in (list, tuple) and 0 < len(X) <= self._max_texts):
            return None
        # Assigning to a vectoriser's `idf_` gives it another encoder.
        if unwrapped(self._vectorizer) is not self._encoder:
            return None
        if type(n_jobs) is not int or not n_jobs:
            check_jobs(n_jobs)
        scores = self._scorer.scores(X, _MAX_CHARACTERS)
        if scores is None or self._component_offsets is None:
            return scores
        return self._calibration.apply(class_scores(scores, self._component_offsets))


def _weights(family: Any, params: Any) -> tuple[Any, ...]:
    """`TextScorer`'s arguments from `log_norm` to `sparse`; or none, for another kind of score."""
    if isinstance(family, MultinomialFamily):
        weights, groups = params.weights, family.groups
        first = params.log_norm, groups.group_of if groups.merges else None
    elif isinstance(getattr(family, "features", None), families.CountFeatures):
        weights, first = params, (None, None)
    else:
        return ()
    if type(weights) is SparseWeights:
        return *first, weights.dense, None, (*weights.pattern.arrays, weights.entries)
    if type(weights) is Int8Weights:
        return *first, weights.codes, weights.steps, None
    return (*first, weights.values, None, None) if type(weights) is DenseWeights else ()
