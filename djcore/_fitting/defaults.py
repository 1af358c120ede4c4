"""The "auto" settings. docs/guide/model.md explains them; `python -m bench defaults` checks them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._data import ClassCounts
from ..sources import DataScale


class DefaultSettings(NamedTuple):
    g: float
    alpha: float
    C: float
    damping: float = 0.0


def _ramp(x: float, low: float, high: float) -> float:
    """From 0 at `low` to 1 at `high`, by ratios."""
    return float(np.clip(np.log(x / low) / np.log(high / low), 0, 1))


def _thinning(scale: DataScale) -> float:
    """For alpha: where columns are hashed, the empty ones would take nearly all the prior."""
    return min(4 * scale.used, 1) ** 0.5


def _for_words(scale: DataScale, n_rows: float, per_class: float) -> DefaultSettings:
    entries, seen = max(scale.entries, 1), max(scale.observed, 0.1)
    # Values outside the range from tf-idf to counts are taken as one of those, rescaled.
    unit = float(np.clip(scale.unit, 0.5 / np.sqrt(entries), 2))
    factor, norm = scale.unit / unit, unit * np.sqrt(entries)
    # Short rows say little, so their labels are noisy.
    shortness = float(np.clip(60 / entries, 1, 6))
    scarce = np.array([0.01 * shortness, 0.05, 100 / (shortness**2 * norm)])
    # Once a column is seen hundreds of times, the generative term is mostly a bias. A word then
    # wants a far stiffer penalty than a pixel, and the share of non-zeros tells them apart.
    dense = _ramp(entries / scale.width, 0.04, 0.13)
    words, pixels = np.array([[0.015, 0.3, 0.6], [0.001, 0.3, 30]])
    # Gaps make the density matter again, and a stiff penalty starves a class's other components.
    ample = words ** (1 - dense) * pixels**dense * [seen**-2, unit, per_class / (norm * seen) ** 2]
    ample[0] = min(ample[0], 0.1)
    share = _ramp(n_rows * entries / scale.width, 20, 1400 - 900 * dense)
    g, alpha, C = (scarce ** (1 - share) * ample**share).tolist()
    # Enormous counts would need differences too fine to compute; they are left to naive Bayes.
    factor = min(factor, 100)
    return DefaultSettings(
        g, alpha * factor * _thinning(scale), C / factor**2, 0.4 * (1 - share) * _ramp(norm, 2, 10)
    )


def _for_source(scale: DataScale, n_rows: float, per_class: float) -> DefaultSettings:
    if scale.kind == "covariances":
        # The products of columns are too many for the labels alone to weigh.
        return (
            DefaultSettings(1, 1, np.inf)
            if n_rows < 2 * scale.width
            else DefaultSettings(0.3, 1, 50)
        )
    if scale.kind in ("categories", "reals"):
        return DefaultSettings(0.03, 1, 0.5 * per_class / scale.unit**2)
    return _for_words(scale, n_rows, per_class)


def default_settings(scales: list[DataScale], class_counts: ClassCounts) -> list[DefaultSettings]:
    """A rule for each source. The model takes the lowest of their generative weights."""
    return [
        _for_source(scale, class_counts.conditional_weight, float(class_counts.sizes.mean()))
        for scale in scales
    ]


def self_training_alpha(scale: DataScale) -> float:
    """For the EM that guesses labels. It is small, since that EM also mixes in all the rows."""
    return 0.03 * float(scale.unit) if scale.kind in ("counts", "flags", "rates") else 1.0


def density_alpha(scale: DataScale) -> float:
    """For a mixture without labels, where alpha is the only regulariser."""
    alphas = {"counts": 0.1 * scale.unit, "categories": 0.5}
    return alphas.get(scale.kind, 0.1) * _thinning(scale)
