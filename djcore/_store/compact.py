"""Rounds a classifier's word weights to a few bits each.

A decision depends only on how a word's log probability differs between components, so each
word's median is set aside. The differences are rounded to a step of the word's own, coarser the
rarer it is, so that every word adds the same expected error. Most then round to zero.
"""

from __future__ import annotations

import copy
from typing import Any

from sklearn.pipeline import Pipeline

from .._families import MultinomialFamily, round_multinomial
from .._kernels import ThreadPool
from ..models import JointDensityClassifier

#: The rounding's root mean square, as a share of the weights', over the words of a typical text.
#: bench/compact.py shows the choice.
NOISE = 0.02


def compacted(model: Any, noise: float = NOISE) -> Any:
    """A copy to save, or the model itself if it has nothing to round."""
    if type(model) is Pipeline and model.steps:
        result, (*first, (name, last)) = copy.copy(model), model.steps
        result.steps = [*first, (name, compacted(last, noise))]
        return result
    if not (isinstance(model, JointDensityClassifier) and hasattr(model, "sources_")):
        return model
    result = copy.copy(model)
    result.sources_ = [copy.copy(source) for source in model.sources_]
    for source in result.sources_:
        if type(source._family) is MultinomialFamily:
            family = source._family = round_multinomial(source._family, source._params, noise)
            source._theta = family.theta()
            source._params = family.unpack(source._theta, ThreadPool())
    return result
