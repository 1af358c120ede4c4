"""Chooses sources for a table, column by column."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from .._data import (
    Dataset,
    Documents,
    as_dataset,
    holds_vectors,
    is_identifier,
    is_numeric,
    stray_word,
)
from .._inference import column_numbers
from .._kernels import Array, ThreadPool
from ..text import TEXT_COLUMN_NAMES, is_free_text
from ._categorical import Categorical
from ._embedding import Embedding
from ._gaussian import Gaussian
from ._multinomial import Multinomial
from ._selection import select_columns
from ._source import Source
from ._text import Text

# With fewer rows, bins lose more to noise than they gain in shape, and the smooth penalty is no
# better than the ridge.
_MIN_ROWS_FOR_BINS = 2000
# With fewer, held-out rows cannot tell other sources from the inferred ones.
_MIN_ROWS_FOR_VARIANTS = 100
_MAX_SKEW = 3.0
_MAX_TIED_COLUMNS, _MAX_FULL_COLUMNS = 100, 64
_MAX_BINS = 64


def infer(X: Any) -> list[Source]:
    """The sources that ``sources="infer"`` would choose for X, to read or to edit.

    docs/guide/sources.md has the rules.
    """
    with ThreadPool():
        dataset = as_dataset(X)
        return infer_sources(dataset, np.ones(dataset.n_rows))


def _is_text(column: pd.Series, label: Any) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind != "O":
        return False
    cells = column.dropna().tolist()
    if not all(isinstance(cell, str) for cell in cells) or not any(cells):
        return False
    named = isinstance(label, str) and label.strip().lower() in TEXT_COLUMN_NAMES
    return is_free_text([cell for cell in cells if cell], named)


def infer_sources(dataset: Dataset, sample_weight: Array, *, alone: bool = True) -> list[Source]:
    """Choose the sources. Finding none is an error if `alone`, that is, if none was given."""
    if isinstance(dataset, Documents):
        return [Text()]
    if dataset.is_sparse:
        values = dataset.numbers(None, "infer").values
        return [Gaussian() if (values < 0).any() else Multinomial()]
    names = dataset.names
    unique_names = names is not None and len(set(names)) == len(names)
    categories, binned, reals, texts, vectors = [], [], [], [], []
    for position in range(dataset.n_columns):
        column = dataset.column(position)
        key = names[position] if names is not None and unique_names else position
        numbers = None
        if holds_vectors(column):
            vectors.append(key)
            continue
        if is_numeric(column):
            numbers = dataset.numbers(np.array([position]), "infer").dense()[:, 0]
        elif _is_text(column, key):
            texts.append(key)
            continue
        elif (stray := stray_word(column)) is not None:
            warnings.warn(
                f"The {dataset.label(position)} looks like numbers, but holds {stray!r:.40}, so it "
                "is taken as text. Convert it to numbers, or to the dtype 'category'.",
                stacklevel=4,
            )
        if is_identifier(column, numbers, None if names is None else names[position]):
            warnings.warn(
                f"The {dataset.label(position)} only numbers or names the rows, so it is left out. "
                "To use it, list the sources yourself.",
                stacklevel=4,
            )
        elif numbers is None:
            categories.append(key)
        elif sample_weight.sum() < _MIN_ROWS_FOR_BINS and _suits_gaussian(numbers, sample_weight):
            reals.append(key)
        else:
            binned.append(key)
    if alone and not (categories or binned or reals or texts or vectors):
        raise ValueError("X has no column to learn from: each only numbers or names the rows.")
    form = "tied" if len(reals) <= _MAX_TIED_COLUMNS else "diag"
    sources = _table_sources(categories, binned, reals, form, sample_weight.sum())
    return [*sources, *(Text([key]) for key in texts), *(Embedding([key]) for key in vectors)]


def _table_sources(
    categories: list[Any],
    binned: list[Any],
    reals: list[Any],
    covariance: str,
    n_rows: float,
    fine: bool = False,
) -> list[Source]:
    """With `fine`, smooth and narrower bins, however few the rows."""
    if fine or n_rows >= _MIN_ROWS_FOR_BINS:
        penalty, n_bins = "smooth", max(n_rows / (40 if fine else 100), 8)
    else:
        penalty, n_bins = "ridge", max(n_rows / 150, 4)
    sources: list[Source] = [
        Categorical(categories, penalty=penalty),
        Categorical(binned, bins=int(min(n_bins, _MAX_BINS)), penalty=penalty),
        Gaussian(reals, covariance),
    ]
    return [source for source in sources if source.columns]


def inferred_variants(
    inferred: list[Source], dataset: Dataset, sample_weight: Array
) -> dict[str, list[Source]]:
    """Other sources for a table's numbers than those of `infer_sources`, for a search to try:
    fine "bins" for them all, or a "tied" or "full" Gaussian for those whose shape suits one."""
    n_rows = sample_weight.sum()
    is_table = all(isinstance(source, Categorical | Gaussian) for source in inferred)
    if dataset.is_sparse or not is_table or n_rows < _MIN_ROWS_FOR_VARIANTS:
        return {}
    categories, numbers, reals = [], [], []
    for source in inferred:
        if isinstance(source, Categorical) and source.bins is None:
            categories = source.columns
            continue
        numbers += source.columns
        positions = select_columns(source, dataset).positions
        for key, position in zip(source.columns, positions, strict=True):
            if _suits_gaussian(column_numbers(dataset, position), sample_weight):
                reals.append(key)
    others = [key for key in numbers if key not in reals]
    variants = {"bins": _table_sources(categories, numbers, [], "", n_rows, fine=True)}
    for form, limit in (("tied", _MAX_TIED_COLUMNS), ("full", _MAX_FULL_COLUMNS)):
        if 1 < len(reals) <= limit:
            variants[form] = _table_sources(categories, others, reals, form, n_rows)
    given = [source.get_params() for source in inferred]
    return {
        name: sources
        for name, sources in variants.items()
        if [source.get_params() for source in sources] != given
    }


def gaussian_candidates(dataset: Dataset, sample_weight: Array) -> Array:
    """The positions of the columns that `infer_sources` gives a Gaussian, if their shape suits."""
    if isinstance(dataset, Documents) or dataset.is_sparse:
        (source,) = infer_sources(dataset, sample_weight)
        return np.arange(dataset.n_columns if isinstance(source, Gaussian) else 0)
    if sample_weight.sum() >= _MIN_ROWS_FOR_BINS:
        return np.arange(0)
    return np.flatnonzero([is_numeric(dataset.column(k)) for k in range(dataset.n_columns)])


def _suits_gaussian(numbers: Array, sample_weight: Array) -> bool:
    known = ~np.isnan(numbers)
    x, w = numbers[known], sample_weight[known]
    if len(np.unique(x)) <= 2:
        return False
    z = (x - np.average(x, weights=w)) / np.ptp(x)
    return bool(abs(np.average(z**3, weights=w)) <= _MAX_SKEW * np.average(z**2, weights=w) ** 1.5)
