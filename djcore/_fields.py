"""Fitted state as named fields, for model files and pickles, and checked access to them."""

from collections.abc import Callable, Collection
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ._compat import migrated
from ._errors import quoted
from ._kernels import Array

#: None is any length.
Shape = tuple[int | None, ...]
#: Counts (n_bytes, what takes them) against a memory limit.
Reserve = Callable[[float, str], None]
_MAX_COUNT = 2**31 - 2


class NewerFormatError(ValueError):
    """The file holds something that this release does not know."""


class UnstorableError(TypeError):
    """A model file cannot hold the value that the message names."""


class Fields:
    """Reads and checks named values. Each is read once, and `check_all_read` refuses the rest."""

    def __init__(self, owner: str, values: Any, reserve: Reserve | None) -> None:
        """With no `reserve` the values are trusted, as a pickle's are, and nothing is refused."""
        if not isinstance(values, dict):
            raise ValueError(f"{owner} is no object")
        self._owner, self._values, self._reserve = owner, dict(values), reserve
        self._children: list[Self] = []

    @property
    def trusted(self) -> bool:
        return self._reserve is None

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def require(self, condition: Any, name: str, problem: str = "does not suit the rest") -> None:
        if not condition and not self.trusted:
            raise ValueError(f"{self._owner}.{name} {problem}")

    def reserve(self, n_bytes: float) -> None:
        """Count memory against the limit, before it is allocated."""
        if self._reserve is not None:
            self._reserve(n_bytes, "the model")

    def check_all_read(self) -> None:
        for name in self._values:
            raise NewerFormatError(f"its {self._owner} has the field {quoted(name)}")
        for part in self._children:
            part.check_all_read()

    def has(self, name: str) -> bool:
        """Whether a nullable field has a value. A null one counts as read."""
        self.require(name in self._values, name, "is missing")
        if self._values[name] is None:
            del self._values[name]
        return name in self._values

    def peek(self, name: str) -> Any:
        """The value, which stays unread, or None."""
        return self._values.get(name)

    def get(self, name: str, kind: Any = object) -> Any:
        self.require(name in self._values, name, "is missing")
        value = self._values.pop(name)
        self.require(isinstance(value, kind), name, "has the wrong type")
        return value

    def nested(self, name: str, values: Any) -> Self:
        self._children.append(type(self)(f"{self._owner}.{name}", values, self._reserve))
        return self._children[-1]

    def child(self, name: str) -> Self:
        return self.nested(name, self.get(name))

    def children(self, name: str) -> list[Self]:
        return [self.nested(name, values) for values in self.get(name, list)]

    def choice(self, name: str, choices: Collection[Any]) -> Any:
        if (value := self.get(name, str | None)) not in choices:
            raise NewerFormatError(f"its {self._owner}.{name} is {quoted(value)}")
        return value

    def count(self, name: str, low: int = 1, high: int = _MAX_COUNT) -> int:
        value = self.get(name)
        self.require(type(value) is int and low <= value <= high, name, "is out of range")
        return int(value)

    def number(self, name: str, low: float = -np.inf, *, finite: bool = True) -> float:
        value = float(self.get(name, int | float))
        self.require(value >= low and (np.isfinite(value) or not finite), name, "is out of range")
        return value

    def array(self, name: str, shape: Shape, kinds: str = "biufUSMmO") -> Array:
        """An array of this shape, whose `dtype.kind` is among `kinds`."""
        array = np.asarray(self.get(name, np.ndarray))
        self.require(array.dtype.kind in kinds, name, f"holds {array.dtype}")
        fits = all(n in (None, length) for n, length in zip(shape, array.shape, strict=False))
        self.require(fits and array.ndim == len(shape), name, f"has the shape {array.shape}")
        return array

    def floats(self, name: str, shape: Shape, dtype: Any = np.float64) -> Array:
        """Finite floats. With `dtype=None` they keep their precision."""
        array = self.array(name, shape, "f")
        self.require(array.itemsize >= 4, name, f"holds {array.dtype}")
        if dtype is not None and array.dtype != dtype:
            self.reserve(8 * array.size)
            array = array.astype(dtype)
        self.require(np.isfinite(array).all(), name, "is not finite")
        return array

    def integers(
        self, name: str, shape: Shape, low: int = 0, high: int = _MAX_COUNT, dtype: Any = np.int64
    ) -> Array:
        array = self.array(name, shape, "iu")
        inside = not array.size or low <= int(array.min()) <= int(array.max()) <= high
        self.require(inside, name, "is out of range")
        self.reserve(8 * array.size)
        return array.astype(dtype, order="C")

    def labels(self, name: str, low: int = 0) -> Array:
        """Distinct values of any type."""
        values = self.distinct(name, self.array(name, (None,)))
        self.require(len(values) >= low, name, "is too short")
        return values

    def distinct(self, name: str, values: Array) -> Array:
        self.reserve(100 * len(values))
        self.require(len(set(values.tolist())) == len(values), name, "holds a value twice")
        return values


def downcast(array: Array) -> Array:
    """The same numbers in the fewest bytes."""
    if array.dtype.kind == "f":
        with np.errstate(over="ignore", under="ignore"):
            short = array.astype(np.float32)
        return short if np.array_equal(short, array) else array
    low, high = int(array.min(initial=0)), int(array.max(initial=0))
    return array.astype(np.min_scalar_type(high if low >= 0 else min(low, -high - 1)))


class StateCodec(NamedTuple):
    """Converts a class's fitted state to and from the fields of docs/reference/model-file.md."""

    #: An attribute that only a fitted one has.
    fitted_attribute: str
    #: From the estimator to its fields.
    write: Callable[[Any], dict[str, Any]]
    #: From the fields and the estimator's settings to its fitted attributes.
    read: Callable[[Fields, dict[str, Any]], dict[str, Any]]
    #: The attributes that a pickle leaves to the fields: the private ones, and large public ones.
    replaces: tuple[str, ...]


class PicklesByFields:
    """A pickle holds the public attributes and the model file's fields, and no private class."""

    _codec: ClassVar[StateCodec]

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())  # type: ignore[call-overload]
        if self._codec.fitted_attribute not in state:
            # Any "_fields" keeps `migrated` from taking a subclass's attributes for old ones.
            return {**state, "_fields": None}
        kept = {name: value for name, value in state.items() if name not in self._codec.replaces}
        return {**kept, "_fields": self._codec.write(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = migrated(dict(state))
        if (values := state.pop("_fields", None)) is not None:
            fields = Fields(type(self).__name__, values, None)
            state = self._codec.read(fields, state) | state
        super().__setstate__(state)  # type: ignore[misc]

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other


def unwrapped(value: Any) -> Any:
    """What predicts for an estimator, a source or a `Vectorizer`. Anything else as it is."""
    return getattr(value, "_fitted", value)
