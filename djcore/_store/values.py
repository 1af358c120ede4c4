"""From any value to JSON and a list of arrays, and back.

The file never names code: each "$" and each kind of estimator is a key of a fixed table.
"""

from __future__ import annotations

import inspect
import json
import math
import os
from collections.abc import KeysView, Mapping, ValuesView
from typing import Any, Protocol

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._errors import quoted
from .._kernels import Array
from . import fisher as _fisher
from . import models as _models
from . import scalars as _scalars
from . import sources as _sources
from . import tables as _tables
from . import text as _text
from .archive import Newer
from .fields import Fields, Kind, MemoryCounter, Unstorable

KINDS: dict[str, Kind] = {
    **_text.KINDS,
    **_sources.KINDS,
    **_models.KINDS,
    **_fisher.KINDS,
    "pipeline": Kind(Pipeline, "", lambda _: {}, lambda *_: {}),
    "frozen": Kind(FrozenEstimator, "", lambda _: {}, lambda *_: {}),
}
KIND_NAMES = {kind.type: name for name, kind in KINDS.items()}
_EXACT = {tag.type: tag for tag in _scalars.TAGS}
_TAGS = {tag.name: tag for tag in (*_scalars.TAGS, *_tables.TAGS)}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
# These have no say once a model is fitted, so one that cannot be stored gives way to its default.
_FOR_FITTING = ("cv", "scoring", "class_weight", "random_state", "stop_words", "memory")
# Later releases of scikit-learn may add arguments, which the format must not follow.
_PIPELINE = ("steps", "memory", "verbose", "transform_input")
_ITEM_TYPES = {"b": bool, "i": int, "u": int, "f": float, "U": str, "O": object}
_MOST_INLINE, _DEEPEST = 32, 64


def _arguments(kind: type) -> dict[str, Any]:
    """With their defaults."""
    found = inspect.signature(kind).parameters
    return {name: found[name].default for name in (_PIPELINE if kind is Pipeline else found)}


class ValueWriter:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        #: What was left out, for the caller to warn of.
        self.notes: list[str] = []

    def write(self, value: Any, depth: int = 0) -> Any:
        kind, depth = type(value), depth + 1
        if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
            return value
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if depth > _DEEPEST:
            raise Unstorable(f"a value nested over {_DEEPEST} deep")
        if kind is list or isinstance(value, KeysView | ValuesView):
            return [self.write(item, depth) for item in value]
        if isinstance(value, Mapping):
            if all(type(key) is str and key != "$" for key in value):
                return {key: self.write(item, depth) for key, item in value.items()}
            return self._tagged("dict", {"keys": value.keys(), "values": value.values()}, depth)
        if isinstance(value, tuple):
            return self._tagged("tuple", {"items": list(value)}, depth)
        if kind in (set, frozenset):
            items = sorted(value, key=lambda item: json.dumps(ValueWriter().write(item, depth)))
            return self._tagged(kind.__name__, {"items": items}, depth)
        if isinstance(value, np.ndarray | np.generic):
            return self._array(value, depth)
        if kind in KIND_NAMES:
            return self._estimator(value, depth)
        tag = _EXACT.get(kind) or next((t for t in _tables.TAGS if isinstance(value, t.type)), None)
        if tag is None:
            raise Unstorable(f"a {kind.__module__.partition('.')[0]}.{kind.__name__}")
        return self._tagged(tag.name, tag.write(value), depth)

    def _tagged(self, name: str, fields: dict[str, Any], depth: int) -> dict[str, Any]:
        return {"$": name, **{key: self.write(item, depth) for key, item in fields.items()}}

    def _array(self, value: Any, depth: int) -> dict[str, Any]:
        if isinstance(value, np.ma.MaskedArray):
            value = np.ma.filled(value.astype(float if value.dtype.kind in "biuf" else "O"), np.nan)
        array, tag = np.asarray(value), "array" if isinstance(value, np.ndarray) else "scalar"
        name = _tables.dtype_name(array.dtype)
        small = array.ndim <= 1 and array.size <= _MOST_INLINE and array.dtype.kind in _ITEM_TYPES
        if small or name == "object":
            fields = {"dtype": name, "shape": list(array.shape), "items": array.ravel().tolist()}
            return self._tagged(tag, fields, depth)
        self.arrays.append(array.astype(name, copy=False))
        return {"$": tag, "file": len(self.arrays) - 1}

    def _estimator(self, model: Any, depth: int) -> dict[str, Any]:
        name, state = KIND_NAMES[type(model)], vars(model)
        kind, settings = KINDS[name], {}
        fitted = kind.mark in state
        for argument, default in _arguments(kind.type).items():
            n_arrays = len(self.arrays)
            try:
                settings[argument] = self.write(state.get(argument, default), depth + 1)
            except Unstorable as error:
                where = f"{kind.type.__name__}'s {argument}"
                if argument == "model" and fitted and type(model.models_[0]) in KIND_NAMES:
                    # Another library's model was converted to one of ours, which can stand in.
                    ours, frozen = model.models_[0], isinstance(model.model, FrozenEstimator)
                    trained = hasattr(model.model, "fit") and not frozen
                    default = clone(ours) if trained else FrozenEstimator(ours)
                    instead = f"djcore's {type(ours).__name__}"
                elif argument in _FOR_FITTING:
                    instead = repr(default)
                else:
                    raise Unstorable(f"{error} in {where}") from None
                del self.arrays[n_arrays:]
                settings[argument] = self.write(default, depth + 1)
                self.notes.append(
                    f"{where} holds {error}, which a model file cannot; it is saved as {instead}. "
                    "Predictions are the same, but a new fit may differ."
                )
        node = {"$": "estimator", "kind": name, "settings": settings}
        if output := state.get("_sklearn_output_config", {}).get("transform"):
            node["output"] = output
        return {**node, "fitted": self.write(kind.write(model), depth) if fitted else None}


class ArraySource(MemoryCounter, Protocol):
    def array(self, number: int) -> Array: ...


class ValueReader:
    def __init__(self, parts: ArraySource) -> None:
        self._parts = parts

    def read(self, node: Any, depth: int = 0) -> Any:
        if not isinstance(node, list | dict):
            return node
        if (depth := depth + 1) > _DEEPEST:
            raise ValueError(f"it is nested over {_DEEPEST} deep")
        if isinstance(node, list):
            return [self.read(item, depth) for item in node]
        values = {key: self.read(item, depth) for key, item in node.items() if key != "$"}
        if "$" not in node:
            return values
        if not isinstance(name := node["$"], str):
            raise ValueError("a value has no type")
        fields = Fields(name, values, self._parts)
        value = self._tagged(name, fields)
        fields.finish()
        return value

    def _tagged(self, name: str, fields: Fields) -> Any:
        if name in _TAGS:
            return _TAGS[name].read(fields)
        if name in _COLLECTIONS:
            return _COLLECTIONS[name](fields.get("items", list))
        if name == "dict":
            return dict(zip(fields.get("keys", list), fields.get("values", list), strict=True))
        if name == "array":
            return self._array(fields)
        if name == "scalar":
            return self._array(fields).reshape(())[()]
        if name == "estimator":
            return self._estimator(fields)
        raise Newer(f"it holds a value of the type {quoted(name)}")

    def _array(self, fields: Fields) -> Array:
        if "file" in fields:
            return self._parts.array(fields.count("file", 0))
        dtype, items = _tables.read_dtype_name(fields), fields.get("items", list)
        shape = fields.get("shape", list)
        fields.require(all(type(n) is int and n >= 0 for n in shape), "shape")
        fields.require(all(isinstance(x, _ITEM_TYPES[dtype.kind]) for x in items), "items")
        fields.reserve(dtype.itemsize * len(items))
        array = np.fromiter(items, dtype, len(items))
        if dtype.kind != "O":
            kept = all(a == b or b != b for a, b in zip(array.tolist(), items, strict=True))
            fields.require(kept, "items", "do not suit their type")
        return array.reshape(shape)

    def _estimator(self, fields: Fields) -> Any:
        name = fields.choice("kind", KINDS)
        kind, settings = KINDS[name], fields.get("settings", dict)
        for argument in settings.keys() - _arguments(kind.type).keys():
            raise Newer(f"its {kind.type.__name__} has the setting {quoted(argument)}")
        model = kind.type(**settings)
        if name == "frozen":
            fields.require(type(model.estimator) in KIND_NAMES, "settings")
        if name == "pipeline":
            for label, step in model.steps:
                known = type(step) in KIND_NAMES or step in (None, "passthrough")
                fields.require(isinstance(label, str) and known, "settings")
        if "output" in fields:
            model.set_output(transform=fields.choice("output", ("default", "pandas", "polars")))
        if fields.has("fitted"):
            fitted = Fields(name, fields.get("fitted"), self._parts)
            vars(model).update(kind.read(fitted, model))
            fitted.finish()
        return model


class Unwritten:
    """A writer's arrays, to be read back before there is a file."""

    def __init__(self, arrays: list[Array]) -> None:
        self._arrays = arrays

    def array(self, number: int) -> Array:
        return self._arrays[number]

    def reserve(self, n_bytes: float, what: str) -> None:
        """The model is in memory already."""
