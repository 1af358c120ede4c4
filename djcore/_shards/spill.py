"""Pickles an object into temporary files, without writing again what is already stored.

Each large array has a separate file, which is memory-mapped when the object is loaded and deleted
when no object needs it. The pickles are only ever read by the process that wrote them.
"""

import io
import mmap
import operator
import pickle
from collections.abc import Callable, Container
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._kernels import Array
from .memory import base_array

# Smaller arrays stay in the pickle, since each memory map holds a file descriptor.
_MIN_MAPPED_BYTES = 1 << 17
# A list of this many strings, or an array of this many objects, gets a separate file.
_MIN_OBJECTS = 256
_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})


class SpillFile:
    def __init__(self, path: str, content: Any) -> None:
        self.path = path
        with open(path, "xb") as file:
            self.n_bytes = file.write(content)

    def read(self) -> bytes:
        with open(self.path, "rb") as file:
            return file.read()


class _FileView(NamedTuple):
    file: SpillFile
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int
    strides: tuple[int, ...]


class _ObjectList(NamedTuple):
    """The file holds a pickled list. With a shape, it stands for an array of objects."""

    file: SpillFile
    shape: tuple[int, ...] | None


class _InMemory(NamedTuple):
    value: Any


_Reference: TypeAlias = _FileView | _ObjectList | _InMemory
_Write: TypeAlias = Callable[[Any], SpillFile]


class SpilledObject(NamedTuple):
    """A pickle's file, and what it refers to: a persistent id is a position in `references`."""

    file: SpillFile
    references: list[_Reference]

    @property
    def n_bytes(self) -> int:
        files = {ref.file for ref in self.references if not isinstance(ref, _InMemory)}
        return self.file.n_bytes + sum(file.n_bytes for file in files)

    @property
    def in_memory(self) -> list[Any]:
        return [ref.value for ref in self.references if isinstance(ref, _InMemory)]


class _Pickler(pickle.Pickler):
    refer: Callable[[Any], int | None]

    def persistent_id(self, value: Any) -> int | None:
        return None if type(value) in _SCALARS else self.refer(value)


class _Unpickler(pickle.Unpickler):
    values: list[Any]

    def persistent_load(self, position: int) -> Any:
        return self.values[position]


class Serializer:
    """Loads the inputs of one call, and dumps its result, which may refer to the inputs' files."""

    def __init__(self) -> None:
        self._maps: list[mmap.mmap] = []
        #: The content of each file that was loaded or written, as it lies in memory.
        self._buffers: dict[SpillFile, Array] = {}
        self._lists: dict[SpillFile, list[Any]] = {}

    def load(self, spilled: SpilledObject) -> Any:
        unpickler = _Unpickler(io.BytesIO(spilled.file.read()))
        unpickler.values = list(map(self._resolve, spilled.references))
        return unpickler.load()

    def _resolve(self, ref: _Reference) -> Any:
        if isinstance(ref, _InMemory):
            return ref.value
        if isinstance(ref, _ObjectList):
            if ref.file not in self._lists:
                self._lists[ref.file] = pickle.loads(ref.file.read())
            items = self._lists[ref.file]
            if ref.shape is None:
                return items
            return np.fromiter(items, object, len(items)).reshape(ref.shape)
        if ref.file not in self._buffers:
            with open(ref.file.path, "rb") as file:
                # Some kernels and libraries ask for a writable buffer that they only read.
                self._maps.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
            self._buffers[ref.file] = np.frombuffer(self._maps[-1], np.uint8)
        return np.ndarray(ref.shape, ref.dtype, self._buffers[ref.file], ref.offset, ref.strides)

    def close(self) -> None:
        """Release the mapped pages, since a reference cycle may keep a view past the call."""
        for mapping in self._maps if hasattr(mmap, "MADV_DONTNEED") else ():
            mapping.madvise(mmap.MADV_DONTNEED)
        self._maps, self._buffers, self._lists = [], {}, {}

    def dump(self, item: Any, in_memory: Container[int], write: _Write) -> SpilledObject:
        """Objects whose ids are in `in_memory`, and views of such arrays, are not written."""
        references: list[_Reference] = []
        # Each value is kept here, so that no other can take its id.
        seen: dict[int, tuple[int, Any]] = {}

        def refer(value: Any) -> int | None:
            if id(value) not in seen:
                if (ref := self._reference(value, in_memory, write)) is None:
                    return None
                seen[id(value)] = len(references), value
                references.append(ref)
            return seen[id(value)][0]

        pickler = _Pickler(content := io.BytesIO(), 5)
        pickler.refer = refer
        pickler.dump(item)
        return SpilledObject(write(content.getbuffer()), references)

    def _reference(self, value: Any, in_memory: Container[int], write: _Write) -> _Reference | None:
        """None if the value belongs inside the pickle."""
        is_array = type(value) is np.ndarray
        if id(base_array(value) if is_array else value) in in_memory:
            return _InMemory(value)
        if is_array and value.dtype == object and value.size >= _MIN_OBJECTS:
            return _ObjectList(self._list_file(value.ravel().tolist(), write), value.shape)
        if type(value) is list and len(value) >= _MIN_OBJECTS and set(map(type, value)) == {str}:
            return _ObjectList(self._list_file(value, write), None)
        if is_array and not value.dtype.hasobject and value.nbytes >= _MIN_MAPPED_BYTES:
            return self._file_view(value, write)
        return None

    def _list_file(self, items: list[Any], write: _Write) -> SpillFile:
        """The same objects, in another list or array, share a file."""
        for file, stored in self._lists.items():
            if len(stored) == len(items) and all(map(operator.is_, stored, items)):
                return file
        file = write(pickle.dumps(items, 5))
        self._lists[file] = items
        return file

    def _file_view(self, array: Array, write: _Write) -> _FileView:
        """A view of the file that holds the array's memory already, or else of a new one."""
        spans = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
        low, high = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
        for file, buffer in self._buffers.items():
            offset = array.ctypes.data - buffer.ctypes.data
            if -low <= offset <= buffer.nbytes - high - array.itemsize:
                return _FileView(file, array.shape, array.dtype, offset, array.strides)
        # C or Fortran order is kept, since BLAS's bits depend on it.
        array = array if array.flags.forc else array.copy("K")
        buffer = array.ravel("K").view(np.uint8)
        file = write(buffer)
        self._buffers[file] = buffer
        return _FileView(file, array.shape, array.dtype, 0, array.strides)
