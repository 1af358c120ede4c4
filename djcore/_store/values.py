"""From any value to JSON and a list of arrays, and back.

The file never names code: each "$" and each kind of estimator is a key of a fixed table.
"""

import json
import math
import os
from collections.abc import Iterator, KeysView, Mapping, ValuesView
from typing import Any, Protocol

import numpy as np

from .._errors import quoted
from .._fields import Fields, NewerFormatError, StateCodec, UnstorableError
from .._kernels import Array
from .._state import linear_model
from .kinds import KINDS, PREDICTOR_STATES, arguments, estimator_class, kind_name, setting_names
from .tags import TAGS, Tag, dtype_name, read_dtype_name

_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
# Prediction ignores these, so one that cannot be stored is replaced by its default.
_FIT_ONLY_SETTINGS = ("cv", "scoring", "class_weight", "random_state", "stop_words", "memory")
_ITEM_TYPES = {"b": bool, "i": int, "u": int, "f": float, "U": str, "O": object}
_OUTPUTS = ("default", "pandas", "polars")
_MAX_INLINE, _MAX_DEPTH = 32, 64


def _tags() -> Iterator[tuple[Tag, bool]]:
    """Each, and whether it takes subclasses. Slower imports wait until the search gets to them."""
    yield from ((tag, tag.type is type) for tag in TAGS)
    from . import scalars

    yield from ((tag, False) for tag in scalars.TAGS)
    from . import tables

    yield from ((tag, True) for tag in tables.TAGS)


def _tag_of(value: Any) -> Tag | None:
    for tag, takes_subclasses in _tags():
        if type(value) is tag.type or (takes_subclasses and isinstance(value, tag.type)):
            return tag
    return None


class ValueWriter:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        #: What was left out, for the caller to warn of.
        self.warnings: list[str] = []

    def array(self, number: int) -> Array:
        """With `reserve`, lets a `ValueReader` check the values before there is a file."""
        return self.arrays[number]

    def reserve(self, n_bytes: float, what: str) -> None:
        """The model is in memory already."""

    def write(self, value: Any, depth: int = 0) -> Any:
        kind, depth = type(value), depth + 1
        if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
            return value
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if depth > _MAX_DEPTH:
            raise UnstorableError(f"a value nested over {_MAX_DEPTH} deep")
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
        if kind_name(value):
            return self._estimator(value, depth)
        if (tag := _tag_of(value)) is None:
            raise UnstorableError(f"a {kind.__module__.partition('.')[0]}.{kind.__name__}")
        return self._tagged(tag.name, tag.write(value), depth)

    def _tagged(self, name: str, fields: dict[str, Any], depth: int) -> dict[str, Any]:
        return {"$": name, **{key: self.write(item, depth) for key, item in fields.items()}}

    def _array(self, value: Any, depth: int) -> dict[str, Any]:
        if isinstance(value, np.ma.MaskedArray):
            value = np.ma.filled(value.astype(float if value.dtype.kind in "biuf" else "O"), np.nan)
        array, tag = np.asarray(value), "array" if isinstance(value, np.ndarray) else "scalar"
        name = dtype_name(array.dtype)
        small = array.ndim <= 1 and array.size <= _MAX_INLINE and array.dtype.kind in _ITEM_TYPES
        if small or name == "object":
            fields = {"dtype": name, "shape": list(array.shape), "items": array.ravel().tolist()}
            return self._tagged(tag, fields, depth)
        self.arrays.append(array.astype(name, copy=False))
        return {"$": tag, "file": len(self.arrays) - 1}

    def _estimator(self, model: Any, depth: int) -> dict[str, Any]:
        from sklearn.base import clone
        from sklearn.frozen import FrozenEstimator

        name, state, settings = kind_name(model), vars(model), {}
        codec = getattr(type(model), "_codec", None)
        fitted = codec is not None and codec.fitted_attribute in state
        vectorizer = getattr(model, "vectorizer_", None) if name == "text" and fitted else None
        if vectorizer is not None and kind_name(vectorizer) != "vectorizer":
            raise UnstorableError(f"a Text source with a {type(vectorizer).__name__}")
        for argument, default in arguments(type(model)).items():
            n_arrays = len(self.arrays)
            try:
                settings[argument] = self.write(state.get(argument, default), depth + 1)
            except UnstorableError as error:
                where = f"{type(model).__name__}'s {argument}"
                if argument == "model" and fitted and kind_name(model.models_[0]):
                    # Another library's model was converted, so store the converted one.
                    native, frozen = model.models_[0], isinstance(model.model, FrozenEstimator)
                    trained = hasattr(model.model, "fit") and not frozen
                    default = clone(native) if trained else FrozenEstimator(native)
                    replacement = f"djcore's {type(native).__name__}"
                elif argument in _FIT_ONLY_SETTINGS:
                    replacement = repr(default)
                else:
                    raise UnstorableError(f"{error} in {where}") from None
                del self.arrays[n_arrays:]
                settings[argument] = self.write(default, depth + 1)
                self.warnings.append(
                    f"{where} holds {error}, which a model file cannot; it is saved as "
                    f"{replacement}. Predictions are the same, but a new fit may differ."
                )
        node = {"$": "estimator", "kind": name, "settings": settings}
        if output := state.get("_sklearn_output_config", {}).get("transform"):
            node["output"] = output
        node["fitted"] = self.write(codec.write(model), depth) if codec and fitted else None
        return node


class ArraySource(Protocol):
    """An `Archive`, or arrays that are in memory already."""

    def array(self, number: int) -> Array: ...
    def reserve(self, n_bytes: float, what: str) -> None: ...


class ValueReader:
    def __init__(self, source: ArraySource) -> None:
        self._source = source

    def read(self, node: Any, depth: int = 0) -> Any:
        if not isinstance(node, list | dict):
            return node
        if (depth := depth + 1) > _MAX_DEPTH:
            raise ValueError(f"it is nested over {_MAX_DEPTH} deep")
        if isinstance(node, list):
            return [self.read(item, depth) for item in node]
        values = {key: self.read(item, depth) for key, item in node.items() if key != "$"}
        if "$" not in node:
            return values
        if not isinstance(name := node["$"], str):
            raise ValueError("a value has no type")
        fields = Fields(name, values, self._source.reserve)
        value = self._tagged(name, fields)
        fields.check_all_read()
        return value

    def _tagged(self, name: str, fields: Fields) -> Any:
        if name in _COLLECTIONS:
            return _COLLECTIONS[name](fields.get("items", list))
        if name == "dict":
            return dict(zip(fields.get("keys", list), fields.get("values", list), strict=True))
        if name == "array":
            return self._array(fields)
        if name == "scalar":
            return self._array(fields).reshape(())[()]
        if name == "estimator":
            kind, settings = fields.choice("kind", KINDS), fields.get("settings", dict)
            for argument in settings.keys() - setting_names(kind):
                class_name = KINDS[kind].rpartition(".")[2]
                raise NewerFormatError(f"its {class_name} has the setting {quoted(argument)}")
            return self._estimator(kind, settings, fields)
        for tag, _ in _tags():
            if tag.name == name:
                return tag.read(fields)
        raise NewerFormatError(f"it holds a value of the type {quoted(name)}")

    def _array(self, fields: Fields) -> Array:
        if "file" in fields:
            return self._source.array(fields.count("file", 0))
        dtype, items = read_dtype_name(fields), fields.get("items", list)
        shape = fields.get("shape", list)
        fields.require(all(type(n) is int and n >= 0 for n in shape), "shape")
        fields.require(all(isinstance(x, _ITEM_TYPES[dtype.kind]) for x in items), "items")
        fields.reserve(dtype.itemsize * len(items))
        array = np.fromiter(items, dtype, len(items))
        if dtype.kind != "O":
            kept = all(a == b or b != b for a, b in zip(array.tolist(), items, strict=True))
            fields.require(kept, "items", "do not suit their type")
        return array.reshape(shape)

    def _estimator(self, name: str, settings: dict[str, Any], fields: Fields) -> Any:
        kind = estimator_class(name)
        model = kind(**settings)
        if name == "frozen":
            fields.require(kind_name(model.estimator), "settings")
        if name == "pipeline":
            for label, step in model.steps:
                known = kind_name(step) or step in (None, "passthrough")
                fields.require(isinstance(label, str) and known, "settings")
        if "output" in fields:
            model.set_output(transform=fields.choice("output", _OUTPUTS))
        if fields.has("fitted"):
            fields.require(hasattr(kind, "_codec"), "fitted")
            vars(model).update(self._attributes(name, fields, kind._codec, vars(model)))
        return model

    def _attributes(
        self, name: str, fields: Fields, codec: StateCodec, settings: dict[str, Any]
    ) -> dict[str, Any]:
        fitted = Fields(name, fields.get("fitted"), self._source.reserve)
        attributes = codec.read(fitted, settings)
        fitted.check_all_read()
        return attributes


class FittedModelReader(ValueReader):
    """Reads what predicts in place of each estimator, and so imports none of them."""

    def _tagged(self, name: str, fields: Fields) -> Any:
        if name != "dtype" or fields.peek("family") not in ("str", "string", "numpy"):
            return super()._tagged(name, fields)
        # A frame's column of text must not make a prediction wait for pandas.
        return read_dtype_name(fields) if fields.get("family") == "numpy" else np.dtype(object)

    def _estimator(self, name: str, settings: dict[str, Any], fields: Fields) -> Any:
        if "output" in fields:
            fields.choice("output", _OUTPUTS)
        if not fields.has("fitted"):
            return None
        fields.require(name in PREDICTOR_STATES, "kind")
        attributes = self._attributes(name, fields, PREDICTOR_STATES[name], settings)
        return linear_model(attributes) if name == "log_linear" else attributes["_fitted"]
