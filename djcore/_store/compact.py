"""Rounds a classifier's word weights to a few bits each.

A decision depends only on how a word's log probability differs between components, so each
word's median is subtracted. The differences are rounded to a step for each word, coarser the
rarer it is, so that every word adds the same expected error. Most then round to zero.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from .._families import MultinomialFamily, round_multinomial
from .._inference import FittedSource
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
    is_joint = kind_name(model) in ("joint_density", "joint_density_cv")
    if not is_joint or not hasattr(model, "sources_"):
        return model
    result = copy.copy(model)
    result.sources_ = [copy.copy(source) for source in model.sources_]
    for source in result.sources_:
        encoder, family, _, params = source._fitted
        if type(family) is MultinomialFamily:
            rounded = round_multinomial(family, params, noise)
            source._fitted = FittedSource.of(encoder, rounded, np.zeros(0))
    result._fitted = replace(model._fitted, sources=[source._fitted for source in result.sources_])
    return result
