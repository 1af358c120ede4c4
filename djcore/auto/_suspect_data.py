"""Warns of columns that give the label away, and of rows that seem to be no data."""

import re
from collections import Counter

import numpy as np

from .._errors import listed, quoted, warn
from .._kernels import Array
from .._lazy import pd
from ..io import Data, fold
from ._splits import labelled_mask

_MAX_ROWS, _MAX_COLUMNS = 5000, 500
# A column is reported if it leaves under this fraction of the errors that guessing would make,
# and guessing would make at least this many.
_MAX_ERROR_RATIO, _MIN_CHANCE_ERRORS = 0.03, 8
_TOTAL = re.compile(r"(grand|sub)?totals?:?|(gesamt|zwischen)?summe:?")


def warn_of_stray_rows(data: Data) -> None:
    """The reader skips totals only at a table's end, and headers only if they are spelt alike."""
    counts, header = Counter(() if data.y is None else data.y.tolist()), data.schema["label"] or ""
    for label, n in counts.items():
        name = fold(label or "")
        is_header = data.schema["header"] and name and name == fold(header)
        if 10 * n < len(data) and (is_header or _TOTAL.fullmatch(name)):
            warn(
                f"{data.where(int(np.argmax(data.y == label)))}: {quoted(label)} is taken as a "
                f"class. If such rows are {'headers' if is_header else 'totals'}, delete them."
            )


def warn_of_leaks(data: Data) -> None:
    """For rows of a table, or of a dense matrix, with one label each."""
    if data.kind in ("text", "sequences") or data.schema["sparse"] or data.y is None:
        return
    if not 1 < data.X.shape[1] <= _MAX_COLUMNS:
        return
    # Shuffled, since files are often ordered by class.
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labelled_mask(data)))[:_MAX_ROWS]
    y = pd.factorize(data.y[rows])[0]
    X = data.X.iloc[rows] if data.kind == "table" else pd.DataFrame(data.X[rows], dtype=float)
    names = list(X) if data.kind == "table" else range(1, X.shape[1] + 1)
    if leaks := [n for n, (_, x) in zip(names, X.items(), strict=True) if _predicts(x, y)]:
        warn(
            f"{', '.join(data._files)}: {'each of ' * (len(leaks) > 1)}{listed(leaks)} alone gives "
            "the label away. If that is not known when you predict, leave it out with --ignore."
        )


def _predicts(column: "pd.Series", y: Array) -> bool:
    """Sorts the rows by the column, and guesses that each has the class of the one before."""
    codes, values = pd.factorize(column, sort=True)
    order = np.argsort(codes, kind="stable")
    wrong, tied = np.diff(y[order]) != 0, np.diff(codes[order]) == 0
    counts = np.bincount(y)
    chance = 1 - np.sum((counts / len(y)) ** 2)
    # A value for each class; or, of numbers and dates, a range for each.
    trials = [(wrong[tied].sum(), tied.sum())] if 4 * len(values) <= len(y) else []
    if column.dtype.kind in "fM":
        trials.append((wrong.sum() - (len(counts) - 1), len(y) - len(counts)))
    return any(
        n * chance >= _MIN_CHANCE_ERRORS and n_wrong <= _MAX_ERROR_RATIO * n * chance
        for n_wrong, n in trials
    )
