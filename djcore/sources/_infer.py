"""Chooses sources for a table, column by column."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from .._kernels.arrays import Array
from .._kernels.threads import Team
from ..text._prose import TEXTS, is_prose
from . import _cells
from ._categorical import Categorical
from ._dataset import Dataset, Documents, as_dataset
from ._gaussian import Gaussian
from ._multinomial import Multinomial
from ._source import Source
from ._text import Text

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|idx|index|row|rownames?|key|no|unnamed: \d+))|.*[a-z]I[dD]"
)
_FEWEST_ROWS_FOR_ID = 8
# With fewer rows, bins lose more to noise than they gain in shape.
_ROWS_FOR_BINS = 3000
_MOST_SKEW = 3.0
_MOST_TIED = 100


def infer(X: Any) -> list[Source]:
    """The sources that ``sources="infer"`` would choose for X, to read or to edit.

    docs/sources.md has the rules.
    """
    with Team() as team:
        dataset = as_dataset(X, team)
        return choose(dataset, np.ones(dataset.n_rows))


def _numbers_rows(column: pd.Series, numbers: Array | None, label: Any) -> bool:
    """Whether a column holds a serial number or a name for each row, and nothing else."""
    known = column.dropna()
    n_distinct = len(_cells.distinct(known)[1])
    named = isinstance(label, str) and bool(_ID_NAME.fullmatch(label))
    # Rows are often repeated, by accident or by oversampling.
    if n_distinct < max(_FEWEST_ROWS_FOR_ID, (0.5 if named else 0.9) * len(known)):
        return False
    if numbers is None:
        return True
    values = np.unique(numbers[~np.isnan(numbers)])
    if len(values) < _FEWEST_ROWS_FOR_ID or (values != np.round(values)).any():
        return False
    steps = np.diff(values)
    if named or (steps == steps[0]).all():
        return True
    # Measurements this close together would all but surely have repeated more values.
    expected_repeats = len(known) ** 2 / (2 * (np.ptp(values) + 1))
    crowded = expected_repeats >= 8 + 4 * (len(known) - n_distinct)
    return bool(crowded and _cells.number_kind(column).kind not in "Mm")


def _is_text(column: pd.Series, label: Any) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind != "O":
        return False
    cells = column.dropna().tolist()
    if not all(isinstance(cell, str) for cell in cells) or not any(cells):
        return False
    named = isinstance(label, str) and label.strip().lower() in TEXTS
    return is_prose([cell for cell in cells if cell], named)


def choose(dataset: Dataset, weights: Array, *, alone: bool = True) -> list[Source]:
    """Unless `alone`, other columns have sources already, so these may get none."""
    if isinstance(dataset, Documents):
        return [Text()]
    if dataset.is_sparse:
        values = dataset.numbers(None, "infer").values
        return [Gaussian() if (values < 0).any() else Multinomial()]
    names = dataset.names
    unique_names = names is not None and len(set(names)) == len(names)
    categories, binned, reals, texts = [], [], [], []
    for position in range(dataset.n_columns):
        column = dataset.column(position)
        key = names[position] if names is not None and unique_names else position
        numbers = None
        if _cells.is_numeric(column):
            numbers = dataset.numbers(np.array([position]), "infer").dense()[:, 0]
        elif _is_text(column, key):
            texts.append(key)
            continue
        elif (stray := _cells.stray_word(column)) is not None:
            warnings.warn(
                f"The {dataset.label(position)} looks like numbers, but holds {stray!r:.40}, so it "
                "is taken as text. Convert it to numbers, or to the dtype 'category'.",
                stacklevel=4,
            )
        if _numbers_rows(column, numbers, None if names is None else names[position]):
            warnings.warn(
                f"The {dataset.label(position)} only numbers or names the rows, so it is left out. "
                "To use it, list the sources yourself.",
                stacklevel=4,
            )
        elif numbers is None:
            categories.append(key)
        elif _suits_gaussian(numbers, weights):
            reals.append(key)
        else:
            binned.append(key)
    sources: list[Source] = [
        Categorical(categories),
        Categorical(binned, bins=int(np.clip(weights.sum() / 150, 4, 32))),
        Gaussian(reals, "tied" if len(reals) <= _MOST_TIED else "diag"),
        *(Text([key]) for key in texts),
    ]
    if alone and not (categories or binned or reals or texts):
        raise ValueError("X has no column to learn from: each only numbers or names the rows.")
    return [source for source in sources if source.columns]


def _suits_gaussian(numbers: Array, weights: Array) -> bool:
    known = ~np.isnan(numbers)
    x, w = numbers[known], weights[known]
    if weights.sum() >= _ROWS_FOR_BINS or len(np.unique(x)) <= 2:
        return False
    z = (x - np.average(x, weights=w)) / np.ptp(x)
    return bool(abs(np.average(z**3, weights=w)) <= _MOST_SKEW * np.average(z**2, weights=w) ** 1.5)
