"""How a value that JSON has no type for is kept, and the few such types that most models have."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._fields import Fields, UnstorableError
from .archive import PLAIN_DTYPE


class Tag(NamedTuple):
    """How one type of value is kept, as a JSON object whose "$" is `name`."""

    name: str
    type: Any
    write: Callable[[Any], dict[str, Any]]
    read: Callable[[Fields], Any]


def tag_of_text(name: str, kind: type, write: Any, read: Any) -> Tag:
    return Tag(name, kind, lambda v: {"value": write(v)}, lambda f: read(f.get("value", str)))


def tag_of_parts(name: str, kind: type, *parts: str, types: Any = int) -> Tag:
    return Tag(
        name,
        kind,
        lambda value: {part: getattr(value, part) for part in parts},
        lambda fields: kind(*(fields.get(part, types) for part in parts)),
    )


_NUMBER_TYPES = {"float": float, "int": int} | {
    name: getattr(np, name) for name in ("float32", "float64", "int32", "int64")
}


def _write_type(kind: type) -> dict[str, Any]:
    if kind not in _NUMBER_TYPES.values():
        raise UnstorableError(f"the class {kind.__name__}")
    return {"name": kind.__name__}


def dtype_name(dtype: np.dtype[Any]) -> str:
    if dtype.kind in "OT":
        return "object"
    if not PLAIN_DTYPE.fullmatch(name := dtype.newbyteorder("<").str):
        raise UnstorableError(f"values of the type {dtype}")
    return name


def read_dtype_name(fields: Fields) -> np.dtype[Any]:
    name = fields.get("dtype", str)
    fields.require(name == "object" or PLAIN_DTYPE.fullmatch(name), "dtype", "is unknown")
    return np.dtype(name).newbyteorder("=")


TAGS = [
    Tag("number_type", type, _write_type, lambda f: _NUMBER_TYPES[f.choice("name", _NUMBER_TYPES)]),
    tag_of_text("float", float, repr, float),
]
