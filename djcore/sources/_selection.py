"""From the `columns` argument of a source to positions in X."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from .._data import ColumnInfo
from .._inference import Columns
from .._kernels import Array


def select_columns(source: Any, header: ColumnInfo) -> Columns:
    """Resolve `source.columns` against X's columns."""
    if source.columns is None:
        return Columns(header.n_columns)
    positions = _positions(source.columns, header)
    if not len(positions):
        raise ValueError(f"{source!r} selects no column.")
    everything = len(positions) == header.n_columns and (np.diff(positions) == 1).all()
    return Columns(header.n_columns, None if everything else positions)


def _position(column: Any, header: ColumnInfo) -> int:
    if isinstance(column, str):
        if header.names is None:
            raise ValueError(f"A source names the column {column!r}, but X has no column names.")
        matches = np.flatnonzero(header.names == column)
        if len(matches) != 1:
            raise ValueError(f"X has {len(matches) or 'no'} columns named {column!r}.")
        return int(matches[0])
    if not isinstance(column, Integral):
        raise TypeError(f"Columns are given by name, index or slice, not as {column!r}.")
    if not -header.n_columns <= int(column) < header.n_columns:
        raise ValueError(f"A source names column {column}, but X has {header.n_columns} columns.")
    return int(column) % header.n_columns


def _positions(columns: Any, header: ColumnInfo) -> Array:
    everything = np.arange(header.n_columns)
    if isinstance(columns, slice):
        start, stop = columns.start, columns.stop
        # As in pandas, a slice of names includes its end.
        start = _position(start, header) if isinstance(start, str) else start
        stop = _position(stop, header) + 1 if isinstance(stop, str) else stop
        return everything[start : stop : columns.step]
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        columns = [columns]
    columns = list(columns)
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        if len(columns) != header.n_columns:
            raise ValueError(f"A mask of {len(columns)} columns for X's {header.n_columns}.")
        return everything[columns]
    return np.array([_position(column, header) for column in columns], dtype=np.intp)
