"""Rounds a classifier's word weights to a few bits each.

A decision depends only on how a word's log probability differs between components, so each
word's median is subtracted. The differences are rounded to a step for each word, coarser the
rarer it is, so that every word adds the same expected error. Most then round to zero.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from .._families import (
    CountFeatures,
    LabelScorer,
    MultinomialFamily,
    SparseMultinomialFamily,
    round_multinomial,
)
from .._inference import FittedSource
from .._kernels import Array
from .._linalg import SparseWeights
from .kinds import kind_name

#: The rounding's root mean square, as a share of the weights', over the words of a typical text.
#: bench/compact.py shows the choice.
NOISE = 0.02


def compacted(model: Any, noise: float = NOISE) -> Any:
    """A copy to save, or the model itself if it has nothing to round."""
    if kind_name(model) == "pipeline" and model.steps:
        result, (*first, (name, last)) = copy.copy(model), model.steps
        result.steps = [*first, (name, compacted(last, noise))]
        return result
    has_words = kind_name(model) in ("joint_density", "joint_density_cv", "multi_label")
    if not has_words or not hasattr(model, "sources_"):
        return model
    result = copy.copy(model)
    result.sources_ = [copy.copy(source) for source in model.sources_]
    for source in result.sources_:
        encoder, family, _, params = source._fitted
        if type(family) is MultinomialFamily:
            rounded = round_multinomial(family, params, noise)
            source._fitted = FittedSource.of(encoder, rounded, np.zeros(0))
        elif isinstance(family, SparseMultinomialFamily) and family.step is None:
            source._fitted = _rounded_sparse(
                source._fitted, params.weights, np.exp(family.pooled), noise
            )
        elif (
            isinstance(family, LabelScorer)
            and isinstance(family.features, CountFeatures)
            and family.step is None
        ):
            source._fitted = _rounded_sparse(source._fitted, params, family.features.means, noise)
    result._fitted = replace(model._fitted, sources=[source._fitted for source in result.sources_])
    return result


def _rounded_sparse(
    source: FittedSource, weights: SparseWeights, frequencies: Array, noise: float
) -> FittedSource:
    """All share one step, and those that round to zero are dropped."""
    squares = weights.with_values(weights.values**2).output_sums(frequencies).sum()
    stored = weights.with_values(np.ones_like(weights.values)).output_sums(frequencies).sum()
    # Rounding to a step adds a twelfth of its square.
    ideal = noise * np.sqrt(12 * squares / (stored or 1))
    finest = max(float(np.abs(weights.values).max(initial=0)) / 2**22, 1e-30)
    family = copy.copy(source.family)
    family.step = float(np.float32(max(ideal, finest)))
    codes = np.round(weights.values / family.step).astype(np.float32)
    rounded = weights.with_values(codes * np.float32(family.step)).without_zeros()
    family.pattern, family.size = rounded.pattern, rounded.pattern.size
    return FittedSource.of(source.encoder, family, rounded.values)
