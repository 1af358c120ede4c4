"""The "auto" settings. docs/internals/auto-rules.md explains them; `python -m bench defaults`
checks them."""

from typing import NamedTuple

import numpy as np

from .._data import ClassCounts
from .._kernels import Array
from ..sources import DataScale


class DefaultSettings(NamedTuple):
    g: float
    alpha: float
    C: float
    damping: float = 0.0


def _ramp(x: float, low: float, high: float) -> float:
    """From 0 at `low` to 1 at `high`, by ratios."""
    return float(np.clip(np.log(max(x, low) / low) / np.log(high / low), 0, 1))


def _unused_column_factor(scale: DataScale) -> float:
    """For alpha: where columns are hashed, the empty ones would take nearly all the prior."""
    return min(4 * scale.used, 1) ** 0.5


def _for_words(scale: DataScale, n_rows: float, per_class: float) -> DefaultSettings:
    entries, observed = max(scale.entries, 1), max(scale.observed, 0.1)
    # Values outside the range from tf-idf to counts are taken as one of those, rescaled.
    unit = float(np.clip(scale.unit, 0.5 / np.sqrt(entries), 2))
    factor, norm = scale.unit / unit, unit * np.sqrt(entries)
    # Short rows carry little information, so their labels are noisy.
    shortness = float(np.clip(60 / entries, 1, 6))
    rare = np.array([0.01 * shortness, 0.05, 100 / (shortness**2 * norm)])
    # Once a column is seen hundreds of times, the generative term is mostly a bias. A word then
    # wants a far stronger penalty than a pixel, and the fraction of non-zeros tells them apart.
    dense = _ramp(entries / scale.width, 0.04, 0.13)
    words, pixels = np.array([[0.015, 0.3, 0.6], [0.001, 0.3, 30]])
    # With missing values the density matters again. A strong penalty empties a class's components.
    frequent = (
        words ** (1 - dense)
        * pixels**dense
        * [observed**-2, unit, per_class / (norm * observed) ** 2]
    )
    frequent[0] = min(frequent[0], 0.1)
    frequency = _ramp(n_rows * entries / scale.width, 20, 1400 - 900 * dense)
    g, alpha, C = (rare ** (1 - frequency) * frequent**frequency).tolist()
    # Huge counts would need differences too fine to compute; they are left to naive Bayes.
    factor = min(factor, 100)
    return DefaultSettings(
        g,
        alpha * factor * _unused_column_factor(scale),
        C / factor**2,
        0.4 * (1 - frequency) * _ramp(norm, 2, 10),
    )


def _for_source(scale: DataScale, n_rows: float, sizes: Array) -> DefaultSettings:
    per_class = float(sizes.mean())
    if scale.kind == "covariances":
        # The products of columns are too many for the labels alone to weigh.
        return (
            DefaultSettings(1, 1, np.inf)
            if n_rows < 2 * scale.width
            else DefaultSettings(0.3, 1, 50)
        )
    if scale.kind == "sequences":
        return DefaultSettings(0.01, 1, 0.3)
    if scale.kind == "smooth":
        # The noise in a small component's gradient is small too, and the lasso's slope with it.
        smallness = 200 * int(sizes.sum()) / n_rows
        return DefaultSettings(0.03, 0.1, 0.15 * min(max(smallness, 1), 8) ** 0.75)
    if scale.kind in ("categories", "reals"):
        return DefaultSettings(0.03, 1, 0.5 * per_class / scale.unit**2)
    return _for_words(scale, n_rows, per_class)


def default_settings(scales: list[DataScale], class_counts: ClassCounts) -> list[DefaultSettings]:
    """Settings for each source. The model takes the lowest of their generative weights."""
    return [
        _for_source(scale, class_counts.conditional_weight, class_counts.sizes) for scale in scales
    ]


def self_training_alpha(scale: DataScale) -> float:
    """For the EM that labels rows. It is small, since that EM also mixes in all the rows."""
    return 0.03 * float(scale.unit) if scale.kind in ("counts", "flags", "rates") else 1.0


def density_alpha(scale: DataScale, n_components: int) -> float:
    """For a mixture without labels, where alpha is the only regulariser."""
    # A row with a small total is shared among many components. Smoothing then blurs the small
    # ones, which lose their rows to the large ones.
    shortness = 1 - _ramp(scale.entries * scale.unit, 4, 6)
    counts = 0.1 * scale.unit * min(5 / n_components, 1) ** shortness
    alphas = {"counts": counts, "categories": 0.5, "smooth": 0.5}
    return alphas.get(scale.kind, 0.1) * _unused_column_factor(scale)
