"""A whole table in one JSON object, as web services and pandas' `to_json` write it."""

from __future__ import annotations

from typing import Any

from ..text import TEXTS
from ._data import Schema
from ._names import SEQUENCES, fold


def embedded_rows(record: Any, like: Schema | None) -> list[Any] | None:
    """The object's rows, or None if it looks like one row. The model's columns settle doubts."""
    if type(record) is not dict or not record:
        return None
    features = {fold(name) for name, _ in like["columns"]} if like else set()
    if any(fold(name) in features for name in _inner_names(record)):
        return None
    if record.keys() - {"index"} == {"columns", "data"}:
        return _by_position(record["columns"], record["data"])
    values, wanted = list(record.values()), {name.partition(".")[0] for name in features}
    if _all(dict, values):
        if all(map(str.isdecimal, record)) and not all(map(str.isdecimal, values[0])):
            return values
        if all(map(str.isdecimal, index := values[0])) and all(
            column.keys() == index.keys() for column in values
        ):
            return [{name: column[k] for name, column in record.items()} for k in index] or None
    if len(record) > 1 and _all(list, values) and len(set(map(len, values))) == 1:
        words = (type(cell) is str and " " not in cell for column in values for cell in column)
        if like and like["kind"] == "text" and all(words):
            return None  # One document's tokens, and their tags.
        return [dict(zip(record, row, strict=True)) for row in zip(*values, strict=True)] or None
    lists = [value for value in values if _all(dict, value)]
    if len(lists) != 1 or (wanted | {"text"}) & set(map(fold, record)):
        return None
    inner = {fold(name) for row in lists[0] for name in row}
    return lists[0] if like is None or inner & {*wanted, *TEXTS, *SEQUENCES} else None


def _all(kind: type, values: Any) -> bool:
    return type(values) is list and set(map(type, values)) == {kind}


def _inner_names(record: dict[str, Any]) -> list[str]:
    """The first column that each nested value would give, were the object a row."""
    return [
        f"{name}.{next(iter(value)) if type(value) is dict else 1}"
        for name, value in record.items()
        if type(value) in (dict, list) and value
    ]


def _by_position(names: Any, rows: Any) -> list[Any] | None:
    if not (type(names) is list and _all(list, rows) and set(map(len, rows)) == {len(names)}):
        return None
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]
