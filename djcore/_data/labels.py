"""Turns y and the weights into class numbers and one weight a row."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels import Array
from .._lazy import pd
from .frames import as_frame, foreign_column, native_column

# Among fewer rows, one may well have most of the weight.
_MANY_ROWS = 30


class Labels(NamedTuple):
    classes: Array
    #: Each row's position in `classes`, or -1 if it has no label.
    codes: Array
    weights: Array


def row_weights(sample_weight: Any, n_rows: int, *, require_nonzero: bool = True) -> Array:
    """Checked weights, as a new array (n_rows,)."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    from sklearn.utils import check_array

    # Its own `copy=True` can return a read-only view of an Arrow array.
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    ).copy()
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0:
        raise ValueError(f"Negative values in sample_weight: {weights.min():g}.")
    if require_nonzero and not weights.any():
        raise ValueError("sample_weight must not be all zero: at least one weight must count.")
    return weights


class WeightSummary(NamedTuple):
    """Of the weights above zero."""

    n_rows: int
    total: float
    all_whole: bool
    #: The largest, and its row.
    largest: tuple[float, int]

    @classmethod
    def of(cls, weights: Array, first_row: int = 0) -> "WeightSummary":
        largest = float(weights.max()), first_row + int(weights.argmax())
        whole = bool((weights == np.floor(weights)).all())
        return cls(int(np.count_nonzero(weights)), float(weights.sum()), whole, largest)


def weight_factor(parts: Sequence[WeightSummary], rescale: bool) -> float:
    """What to multiply the weights by: with `rescale`, fractions get a mean of 1, since only whole
    numbers can be copies of a row. It warns if one row outweighs all the others."""
    n_rows, totals, all_whole, largest = zip(*parts, strict=True)
    (weight, row), total = max(largest), sum(totals)
    if weight > total / 2 and sum(n_rows) >= _MANY_ROWS:
        warnings.warn(
            f"In sample_weight, row {row} (from 0) has the weight {weight:g}, which is more than "
            "all the other rows together, so they say little.",
            stacklevel=4,
        )
    return sum(n_rows) / total if rescale and not all(all_whole) else 1.0


def is_marked(y: Array, marker: Any) -> Array:
    """Where y is the marker. Lists and files turn -1 into "-1", and NumPy NaN into "nan"."""
    if pd.isna(marker):
        as_text = y.dtype.kind == "U" and isinstance(marker, float)
        return np.asarray(y == "nan" if as_text else pd.isna(y))
    spellings = [marker, str(marker)]
    if isinstance(marker, str) and np.isfinite(number := pd.to_numeric(marker, errors="coerce")):
        spellings.append(number)
    return np.asarray(pd.Series(y, dtype=object).isin(spellings))


def numpy_labels(y: Any) -> Any:
    """A column of labels as an array. scikit-learn would make floats of nullable integers."""
    if isinstance(y, np.ndarray):
        return y.astype(object) if y.dtype.kind == "T" else y
    if hasattr(y, "columns"):
        frame = as_frame(y)
        return numpy_labels(frame.iloc[:, 0])[:, None] if frame.shape[1] == 1 else y
    if hasattr(y, "null_count"):
        y = pd.Series(foreign_column(y))
    if not isinstance(y, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return y
    column = native_column(pd.Series(y))
    if column.hasnans:
        return column.astype(object).to_numpy(na_value=np.nan)
    is_nullable = column.dtype.kind in "biuf" and hasattr(column.dtype, "numpy_dtype")
    return column.to_numpy(column.dtype.numpy_dtype if is_nullable else None)


def encode_labels(y: Any, n_rows: int, unlabeled: Any) -> tuple[Array, Array]:
    """The sorted classes, and each row's index among them, or -1 where y is `unlabeled`."""
    from sklearn.utils import assert_all_finite, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets

    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    may_hold_nan = isinstance(y, list | tuple) and not set(map(type, y)) <= {str, int}
    if may_hold_nan and any(label != label for label in y if np.isscalar(label)):
        y = np.array(y, dtype=object)
    y = column_or_1d(numpy_labels(y), warn=True)
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}.")
    labelled = np.ones(n_rows, bool) if unlabeled is None else ~is_marked(y, unlabeled)
    known = y[labelled]
    types = set(map(type, known)) if known.dtype == object else set()
    if (types and pd.isna(known).any()) or len({issubclass(t, str) for t in types}) > 1:
        raise ValueError("y mixes strings, numbers or missing labels (None, NaN).")
    if unlabeled is not None and known.dtype == object and len(known):
        # The marker may be all that made numbers into objects.
        known = known if isinstance(known[0], str) else np.array(known.tolist())
    assert_all_finite(known, input_name="y")
    # Hashing is quicker than sorting every row, which leaves only the distinct labels to check.
    hashed = (
        known.dtype.kind in "biufOU"
        and known.dtype.isnative
        and len(known) > 1000
        and not types - {str}
    )
    found, distinct = pd.factorize(known) if hashed else (None, known)
    # The check takes a millisecond, and always passes a few distinct integers or strings.
    if not (hashed and known.dtype.kind != "f" and 2 * len(distinct) < len(known)):
        n_checked = min(len(known), max(4 * len(distinct), 21))
        check_classification_targets(np.resize(distinct, n_checked))
    classes, positions = np.unique(distinct, return_inverse=True)
    codes = np.full(n_rows, -1)
    codes[labelled] = positions if found is None else positions[found]
    return classes, codes


def union(parts: list[Array]) -> tuple[Array, list[Array]]:
    """The classes of all the blocks, and the positions of each block's among them."""
    found = [part for part in parts if len(part)] or parts
    if len({isinstance(part[0], str) for part in found if len(part)}) > 1:
        raise ValueError("y mixes strings and numbers.")
    classes, positions = np.unique(np.concatenate(found), return_inverse=True)
    return classes, np.split(positions, np.cumsum([len(part) for part in parts])[:-1])


def by_class(name: str, given: Mapping[Any, Any], classes: Array, default: Any) -> list[Any]:
    """One value for each class. A fold may lack a class, so unknown keys alone are no error."""
    labels = classes.tolist()
    unknown = [key for key in given if key not in labels]
    if unknown and any(label not in given for label in labels):
        raise ValueError(f"{name} names {unknown[0]!r}, which is not one of the classes in y.")
    return [given.get(label, default) for label in labels]


def _given_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    if isinstance(class_weight, str) and class_weight == "balanced":
        present = totals > 0
        return totals.sum() / (present.sum() * np.where(present, totals, np.inf))
    if not isinstance(class_weight, Mapping):
        raise ValueError(f'class_weight must be a dict, "balanced" or None; got {class_weight!r}.')
    factors = np.array(by_class("class_weight", class_weight, classes, 1.0), dtype=np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must hold finite weights, 0 or more; got {class_weight!r}.")
    return factors


def class_factors(class_weight: Any, classes: Array, totals: Array, rescale: bool) -> Array:
    """What to multiply each class's weights by, given their totals. Two classes must remain.

    With `rescale`, fractions keep the total weight, as "balanced" does.
    """
    factors = np.ones(len(classes))
    if class_weight is not None and len(classes):
        factors = _given_factors(class_weight, classes, totals)
    present = classes[factors * totals > 0].tolist()
    if len(present) < 2:
        found = f"one class ({present[0]!r})" if present else "no class"
        proviso = "" if len(present) == len(classes) else " with a weight above zero"
        raise ValueError(f"Training needs at least two classes, but y has {found}{proviso}.")
    if rescale and isinstance(class_weight, Mapping) and (factors % 1).any():
        factors *= totals[factors > 0].sum() / (factors @ totals)
    return factors


def read_labels(
    y: Any,
    n_rows: int,
    sample_weight: Any,
    class_weight: Any,
    unlabeled: Any = None,
    rescale_weights: bool = False,
) -> Labels:
    """Check and encode y. The weights include `class_weight`."""
    classes, codes = encode_labels(y, n_rows, unlabeled)
    weights = row_weights(sample_weight, n_rows)
    if sample_weight is not None:
        weights *= weight_factor([WeightSummary.of(weights)], rescale_weights)
    totals = np.bincount(codes + 1, weights, len(classes) + 1)[1:]
    factors = class_factors(class_weight, classes, totals, rescale_weights)
    if class_weight is not None:
        weights *= np.append(factors, 1)[codes]
    return Labels(classes, codes, weights)
