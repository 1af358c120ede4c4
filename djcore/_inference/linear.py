"""A linear classifier as a `FittedModel`."""

from typing import NamedTuple

import numpy as np

from .._data import InputFormat
from .._families import LinearScorer
from .._kernels import Array
from .._linalg import ColumnGroups
from .encoders import Columns, NumberEncoder
from .model import FittedModel, FittedSource

_NAME = "LogLinearClassifier"


class LinearCoefficients(NamedTuple):
    """Two classes have one score, their log-odds."""

    groups: ColumnGroups | None
    #: Of shape (n_features, n_scores), or with a row for each of the `groups`.
    table: Array
    intercept: Array

    def rows(self, columns: Array | slice) -> Array:
        return self.table[columns if self.groups is None else self.groups.group_of[columns]]

    def fitted_model(self, input_format: InputFormat, classes: Array) -> FittedModel:
        scorer = LinearScorer(self.groups, self.table.shape[1])
        source = FittedSource.of(linear_encoder(input_format.n_features), scorer, self.table)
        intercepts = np.asarray(self.intercept, np.float64)
        return FittedModel(_NAME, input_format, [source], intercepts, classes)


def linear_encoder(n_features: int) -> NumberEncoder:
    return NumberEncoder(Columns(n_features), _NAME, signed=True, allow_missing=False)
