"""The container: a zip of two JSON documents and numbered arrays."""

import contextlib
import io
import json
import math
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from .._errors import DataError, quoted
from .._fields import NewerFormatError
from .._kernels import Array
from .._limits import FREE_EXPANSION, MAX_EXPANSION, memory_limit, memory_message

FORMAT, VERSION = "djcore-model", 2
HEADER, MODEL = "djcore.json", "model.json"
#: The types of array that every platform reads alike.
PLAIN_DTYPE = re.compile(r"[<|](b1|[iu][1248]|f[248]|[US]\d{1,9}|[Mm]8(\[\d*[A-Za-z]{1,2}\])?)")
_NPY_HEADER = re.compile(
    rb"\{'descr': '([^']{2,20})', 'fortran_order': (True|False), "
    rb"'shape': \(((?:\d{1,30},? ?){0,32})\), \} *\n"
)
_NPY_MAGIC = b"\x93NUMPY\x01\x00"
# As Python objects, JSON takes up to this many times its length.
_JSON_EXPANSION = 32
_BLOCK_BYTES = 1 << 20


class _InvalidFileError(ValueError):
    """Its message is the whole cause, and lacks only the file's name."""


def _check_memory(what: str, n_bytes: float, limit: int) -> None:
    if n_bytes > limit:
        raise _InvalidFileError(memory_message(what, n_bytes, limit))


def write(
    file: IO[bytes], header: str, model: str, arrays: Sequence[Array], compress_all: bool
) -> None:
    """`compress_all` trades time for size. The bytes do not depend on the clock or platform."""

    def add(name: str, content: bytes | memoryview, deflate: bool) -> None:
        member = zipfile.ZipInfo(name)
        member.create_system, member.external_attr = 3, 0o100644 << 16
        method = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
        archive.writestr(member, content, method, 6 if compress_all else 1)

    with zipfile.ZipFile(file, "w") as archive:
        add(HEADER, header.encode(), True)
        add(MODEL, model.encode(), True)
        for number, array in enumerate(arrays):
            content = io.BytesIO()
            np.lib.format.write_array(content, array, (1, 0), allow_pickle=False)
            # Floats hardly shrink.
            deflate = compress_all or array.dtype.kind != "f"
            add(f"arrays/{number}.npy", content.getbuffer(), deflate)


class Archive:
    """An open model file. It counts the memory that reading takes, before it is taken."""

    def __init__(self, file: IO[bytes], memory: int, trusted_sizes: bool) -> None:
        self._memory, self._used = memory, 0
        file = file if file.seekable() else _buffered(file, memory)
        self._length = file.seek(0, io.SEEK_END)
        file.seek(0)
        start = file.read(4)
        if not start:
            raise _InvalidFileError("the file is empty.")
        if start.startswith(b"\x80"):
            raise _InvalidFileError(
                "this looks like a pickle, not a djcore model; it is never loaded."
            )
        if not b"PK\x03\x04".startswith(start):
            raise _InvalidFileError("this is not a djcore model file.")
        self._zip = zipfile.ZipFile(file)
        members = self._zip.infolist()
        self._unread = {member.filename: member for member in members}
        if len(self._unread) < len(members):
            raise ValueError("two parts share a name")
        if HEADER not in self._unread:
            raise _InvalidFileError(f"this is not a djcore model file: it holds no {HEADER}.")
        self._unpacked = sum(member.file_size for member in members)
        max_unpacked = max(FREE_EXPANSION, MAX_EXPANSION * self._length)
        if self._unpacked > max_unpacked and not trusted_sizes:
            raise _InvalidFileError(
                f"it unpacks to over 1 GiB, and over {MAX_EXPANSION} times its "
                "size. --memory lifts the limit."
            )
        self.metadata = self._header()

    def _header(self) -> dict[str, Any]:
        header = self._json(HEADER)
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise _InvalidFileError("this is not a djcore model file.")
        version = header.get("version")
        if type(version) is not int or version < 1:
            raise ValueError("it has no format version")
        if version > VERSION:
            raise _InvalidFileError(
                f"the model has format version {version}, from a newer djcore "
                f"({quoted(header.get('djcore'))}); this one reads up to version {VERSION}. "
                "Upgrade djcore."
            )
        if not isinstance(metadata := header.get("metadata"), dict):
            raise ValueError("its metadata is no object")
        return metadata

    def reserve(self, n_bytes: float, what: str) -> None:
        self._used += int(n_bytes)
        _check_memory(what, self._used, self._memory)

    def model(self) -> Any:
        _check_memory("the model", self._unpacked, self._memory)
        return self._json(MODEL)

    def _member(self, name: str) -> zipfile.ZipInfo:
        # Each part is read once, so a small file cannot fill the memory with copies of one.
        if (member := self._unread.pop(name, None)) is None:
            raise ValueError(f"it lacks {name}")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is packed by an unknown method")
        if member.header_offset + member.compress_size > self._length:
            raise ValueError(f"{name} ends after the file does")
        return member

    def _json(self, name: str) -> Any:
        member = self._member(name)
        self.reserve(_JSON_EXPANSION * member.file_size, "the model's description")
        with self._zip.open(member) as content:
            text = content.read(member.file_size + 1)
        try:
            return json.loads(text.decode(), object_pairs_hook=unique_keys)
        except RecursionError:
            raise ValueError(f"{name} is nested too deep") from None

    def array(self, number: int) -> Array:
        member = self._member(f"arrays/{number}.npy")
        with self._zip.open(member) as content:
            start = content.read(10)
            header = content.read(int.from_bytes(start[8:], "little"))
            # NumPy's own reader evaluates the header as a Python literal.
            found = _NPY_HEADER.fullmatch(header) if start[:8] == _NPY_MAGIC else None
            if found is None or not PLAIN_DTYPE.fullmatch(found[1].decode()):
                raise ValueError(f"{member.filename} is no array of numbers, dates or strings")
            dtype = np.dtype(found[1].decode())
            shape = tuple(map(int, re.findall(rb"\d+", found[3])))
            n_bytes = math.prod(max(n, 1) for n in shape) * max(dtype.itemsize, 1)
            self.reserve(n_bytes, f"the model, with an array of shape {shape},")
            n_bytes = math.prod(shape) * dtype.itemsize
            if len(start) + len(header) + n_bytes != member.file_size:
                raise ValueError(f"{member.filename} does not hold an array of shape {shape}")
            raw = np.empty(n_bytes, np.uint8)
            for done in range(0, n_bytes, _BLOCK_BYTES):
                part = raw[done : done + _BLOCK_BYTES]
                if len(block := content.read(len(part))) < len(part):
                    raise ValueError(f"{member.filename} is cut off")
                part[:] = np.frombuffer(block, np.uint8)
        if dtype.kind == "b" and raw.max(initial=0) > 1:
            raise ValueError(f"{member.filename} holds flags other than 0 and 1")
        if dtype.kind == "U" and raw.view("<u4").max(initial=0) > 0x10FFFF:
            raise ValueError(f"{member.filename} holds no Unicode")
        array = raw.view(dtype).reshape(shape, order="F" if found[2] == b"True" else "C")
        return array.astype(dtype.newbyteorder("="), copy=False)


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that refuses a repeated key."""
    if len(result := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return result


@contextlib.contextmanager
def open_archive(path: str | os.PathLike[str], max_memory: int | str | None) -> Iterator[Archive]:
    """Whatever is wrong with the content comes out of the block as a DataError."""
    name = os.fsdecode(path)
    memory = memory_limit(max_memory)
    with open(name, "rb") as file:
        try:
            yield Archive(file, memory, trusted_sizes=bool(max_memory))
        except _InvalidFileError as error:
            raise DataError(f"{name}: {error}") from None
        except NewerFormatError as error:
            raise DataError(
                f"{name}: {error!s:.200}, which this djcore does not know. If a newer one saved "
                "the model, upgrade djcore; otherwise the file is damaged."
            ) from None
        except MemoryError:
            raise DataError(f"{name}: the model does not fit in the memory that is free.") from None
        except Exception as error:
            # zipfile, NumPy and pandas raise errors of a dozen types for bad content.
            cause = "it has no index" if "not a zip file" in str(error) else str(error).rstrip(".")
            raise DataError(
                f"{name}: the model file is cut off or damaged ({cause:.200})."
            ) from error


def _buffered(pipe: IO[bytes], memory: int) -> IO[bytes]:
    """A zip has its index at the end."""
    content = io.BytesIO()
    while block := pipe.read(_BLOCK_BYTES):
        content.write(block)
        _check_memory("the model", 2 * content.tell(), memory)
    return content
