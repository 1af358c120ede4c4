"""A multinomial whose log probabilities are rounded to a few bits each."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from .._kernels import Array, passes
from .._linalg import ColumnGroups, Int8Weights
from .multinomial import MultinomialFamily
from .table import TableParams, TableRows

# A step is 2 ** (its code / 2), and a level is a log probability in eighths.
_LEVELS = 8


class NoDensity(ValueError, AttributeError):
    """An AttributeError too, so that `hasattr(model, "parameters_")` is False."""


class RoundedFamily(MultinomialFamily):
    """log p = levels / 8 + codes * 2^(steps / 2), with int8 codes (n_components, n_groups).

    It is not normalised again, which would move the decisions, so density methods raise.
    """

    def __init__(self, groups: ColumnGroups, levels: Array, steps: Array, codes: Array) -> None:
        pooled = levels / _LEVELS + np.log(groups.group_sizes)
        super().__init__(groups, pooled, len(codes), np.dtype(np.float64))
        self.levels, self.steps, self.codes = levels, steps, codes

    def unpack(self, theta: Array) -> Any:
        """theta is empty, since the family holds the codes."""
        return _RoundedParams(self)

    def _observed(self, params: TableParams, data: TableRows) -> Array:
        return super()._observed(params, data) / self._probabilities(params).sum(axis=0)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NoDensity(
            "This model was saved with compact=True (--compact), so it can predict and explain, "
            "but has no density to score, sample or differentiate. Save it without that."
        )

    log_pooled = sample = parameters = with_parameters = gradients = information = _refuse
    lengths = property(_refuse)


class _RoundedParams:
    """As `TableParams`. Prediction reads the codes; the table in floats is made only on demand."""

    def __init__(self, family: RoundedFamily) -> None:
        self._family = family
        self.weights = Int8Weights(family.codes.T, _step(family.steps))
        self.log_norm = np.zeros(family.n_components)

    @cached_property
    def table(self) -> passes.Table:
        return self._family.table(self.weights.rows(slice(None)))


def _step(codes: Array) -> Array:
    # Unlike a power, this has the same bits on every platform.
    return np.ldexp(np.where(codes % 2, np.sqrt(2), 1), codes // 2)


def round_multinomial(
    family: MultinomialFamily, params: TableParams, noise: float
) -> RoundedFamily:
    """Quantise the table. `noise` is the scores' rounding error, relative to their spread."""
    weights = np.ascontiguousarray((params.table.theta - params.log_norm).T)
    median = np.sort(weights, axis=0)[(len(weights) - 1) // 2]
    weights -= median
    frequencies = np.exp(family.pooled.astype(np.float64))
    error = noise**2 * (frequencies @ weights.var(axis=0)) / len(frequencies)
    # Rounding to a step adds a twelfth of its square.
    ideal = np.log2(np.maximum(12 * error / frequencies, 2.0**-127)).round()
    finest = np.ceil(2 * np.log2(np.maximum(np.abs(weights).max(axis=0) / 127, 2.0**-60)))
    steps = np.maximum(ideal, finest).clip(-127, 127).astype(np.int8)
    codes = (weights / _step(steps)).round().astype(np.int8)
    levels = (_LEVELS * (family.column_pooled() + median)).round().clip(-8000, 0).astype(np.int16)
    return RoundedFamily(family.groups, levels, steps, codes)
