"""Keeps one object in private temporary files, without writing again what is already kept.

Each large array has a file of its own, which is mapped when the object is opened and deleted when
no parcel needs it. The pickles are only ever read by the process that wrote them.
"""

from __future__ import annotations

import io
import mmap
import operator
import pickle
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._kernels import Array, ThreadPool

# Smaller arrays stay in the pickle, since each mapping holds a file descriptor.
_MAPPED_BYTES = 1 << 17
# This many strings get a file of their own.
_MANY = 256
_PLAIN = frozenset({str, int, float, bool, bytes, type(None)})


class SpillFile:
    def __init__(self, path: str, content: Any) -> None:
        self.path = path
        with open(path, "xb") as file:
            self.n_bytes = file.write(content)

    def read(self) -> bytes:
        with open(self.path, "rb") as file:
            return file.read()


class _View(NamedTuple):
    file: SpillFile
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int
    strides: tuple[int, ...]


class _ObjectList(NamedTuple):
    """The file holds a list. With a shape, it stands for an array of objects."""

    file: SpillFile
    shape: tuple[int, ...] | None


class _InMemory(NamedTuple):
    value: Any


_Part: TypeAlias = _View | _ObjectList | _InMemory


class SpilledObject(NamedTuple):
    file: SpillFile
    #: What the pickle refers to by position: views, files of strings, and objects in memory.
    parts: list[_Part]

    @property
    def n_bytes(self) -> int:
        files = {part.file for part in self.parts if not isinstance(part, _InMemory)}
        return self.file.n_bytes + sum(file.n_bytes for file in files)

    @property
    def shared(self) -> list[Any]:
        return [part.value for part in self.parts if isinstance(part, _InMemory)]


def base_array(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _are_strings(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.dtype == object and value.size >= _MANY
    return type(value) is list and len(value) >= _MANY and set(map(type, value)) == {str}


class _Pickler(pickle.Pickler):
    def __init__(self, refer: Callable[[Any], int | None]) -> None:
        self.content, self._refer = io.BytesIO(), refer
        super().__init__(self.content, 5)

    def persistent_id(self, value: Any) -> int | None:
        return None if type(value) in _PLAIN else self._refer(value)


def within(values: Iterable[Any]) -> dict[int, Any]:
    """Every object that these hold, by its id."""
    found: dict[int, Any] = {}

    def note(value: Any) -> int | None:
        found[id(value)] = value
        if isinstance(value, np.ndarray):
            found[id(base_array(value))] = base_array(value)
        return 0 if isinstance(value, np.ndarray | ThreadPool) or _are_strings(value) else None

    _Pickler(note).dump(list(values))
    return found


def array_bytes(found: dict[int, Any]) -> int:
    return sum(a.nbytes for a in found.values() if isinstance(a, np.ndarray) and base_array(a) is a)


class Serializer:
    """Opens parcels for one call of a function, and packs what that call makes of them."""

    def __init__(self, pool: ThreadPool) -> None:
        self._pool = pool
        self._mapped: dict[SpillFile, Array] = {}
        self._maps: list[mmap.mmap] = []
        self._strings: dict[SpillFile, list[Any]] = {}

    def open(self, spilled: SpilledObject) -> Any:
        values = [self._part(part) for part in spilled.parts] + [self._pool]
        unpickler = _Unpickler(io.BytesIO(spilled.file.read()))
        unpickler.values = values
        return unpickler.load()

    def _part(self, part: _Part) -> Any:
        if isinstance(part, _InMemory):
            return part.value
        if isinstance(part, _ObjectList):
            if part.file not in self._strings:
                self._strings[part.file] = pickle.loads(part.file.read())
            cells = self._strings[part.file]
            if part.shape is None:
                return cells
            return np.fromiter(cells, object, len(cells)).reshape(part.shape)
        if part.file not in self._mapped:
            with open(part.file.path, "rb") as file:
                # Some kernels and libraries ask for a writable buffer that they only read.
                self._maps.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
            self._mapped[part.file] = np.frombuffer(self._maps[-1], np.uint8)
        return np.ndarray(part.shape, part.dtype, self._mapped[part.file], *part[3:])

    def close(self) -> None:
        """A view may outlive the call, as in a cycle of references. Its pages need not."""
        for mapping in self._maps if hasattr(mmap, "MADV_DONTNEED") else ():
            mapping.madvise(mmap.MADV_DONTNEED)
        self._maps, self._mapped, self._strings = [], {}, {}

    def dump(
        self, item: Any, shared: dict[int, Any], write: Callable[[Any], SpillFile]
    ) -> SpilledObject:
        """Objects in `shared`, and views of its arrays, stay in memory."""
        parts: list[_Part] = []
        # Each value is held here, so that no other can take its id.
        seen: dict[int, tuple[int, Any]] = {}
        places, lists = dict(self._mapped), dict(self._strings)

        def kept(value: Any) -> _Part | None:
            is_array = type(value) is np.ndarray
            if id(base_array(value) if is_array else value) in shared:
                return _InMemory(value)
            if _are_strings(value):
                return _listed(value, lists, write)
            if not is_array or value.dtype.hasobject or value.nbytes < _MAPPED_BYTES:
                return None
            return _found(value, places) or _written(value, places, write)

        def refer(value: Any) -> int | None:
            if isinstance(value, ThreadPool):
                return -1
            if id(value) not in seen:
                if (part := kept(value)) is None:
                    return None
                seen[id(value)] = len(parts), value
                parts.append(part)
            return seen[id(value)][0]

        pickler = _Pickler(refer)
        pickler.dump(item)
        return SpilledObject(write(pickler.content.getbuffer()), parts)


class _Unpickler(pickle.Unpickler):
    values: list[Any]

    def persistent_load(self, position: int) -> Any:
        return self.values[position]


def _listed(
    value: Any, lists: dict[SpillFile, list[Any]], write: Callable[[Any], SpillFile]
) -> _ObjectList:
    """The same strings, in another list or array, share a file."""
    cells, shape = (value, None) if type(value) is list else (value.ravel().tolist(), value.shape)
    for file, known in lists.items():
        if len(known) == len(cells) and all(map(operator.is_, known, cells)):
            return _ObjectList(file, shape)
    lists[file := write(pickle.dumps(cells, 5))] = cells
    return _ObjectList(file, shape)


def _found(array: Array, places: dict[SpillFile, Array]) -> _View | None:
    """`places` has each file's content, as it lies in memory."""
    sides = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
    low, high = sum(min(side, 0) for side in sides), sum(max(side, 0) for side in sides)
    address = array.ctypes.data
    for file, content in places.items():
        offset = address - content.ctypes.data
        if -low <= offset <= content.nbytes - high - array.itemsize:
            return _View(file, array.shape, array.dtype, offset, array.strides)
    return None


def _written(
    array: Array, places: dict[SpillFile, Array], write: Callable[[Any], SpillFile]
) -> _View:
    # The layout is kept, since BLAS's bits depend on it.
    array = array if array.flags.forc else array.copy("K")
    content = array.ravel("K").view(np.uint8)
    file = write(content)
    places[file] = content
    return _View(file, array.shape, array.dtype, 0, array.strides)
