"""From a file or a pipe to blocks of bytes, unpacked if need be."""

from __future__ import annotations

import contextlib
import importlib
import io
import itertools
import re
import select
import time
import zlib
from collections.abc import Iterator
from typing import IO, Any

from .._errors import DataError
from .._limits import FREE_EXPANSION
from ._chunks import BLOCK, FileState

_PACKINGS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9](1AY&SY|\x17rE8P)": "bz2",
    rb"\xfd7zXZ\x00": "lzma",
}
_FIRST_BYTES = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"PK\x03\x04", b"PAR1", b"\x93NUMPY")
# How many seconds a pipe's rows may wait for others to join them.
_PATIENCE = 0.05


class Stream:
    """A file's content, once, in blocks. `head` is the first of them."""

    def __init__(self, file: IO[bytes], origin: FileState) -> None:
        self.origin, self._file = origin, file
        self.seekable = bool(getattr(file, "seekable", bool)())
        self._in_place = self.seekable and file.tell() == 0
        blocks = self._raw()
        self.head = next(blocks, b"")
        while len(self.head) < 10 and self.head.startswith(tuple(b[:1] for b in _FIRST_BYTES)):
            if b"\n" in self.head or not (more := next(blocks, b"")):
                break
            self.head += more
        for magic, module in _PACKINGS.items():
            if re.match(magic, self.head):
                blocks = _unpacked(itertools.chain([self.head], blocks), module, origin)
                self.head, self._in_place = next(blocks, b""), False
                break
        self._blocks = itertools.chain([self.head], blocks)

    def __iter__(self) -> Iterator[bytes]:
        return self._blocks

    def _raw(self) -> Iterator[bytes]:
        read = getattr(self._file, "read1", self._file.read)
        # Training can wait for whole blocks, and is then cut the same way on a pipe as in a file.
        patient = self.seekable or self.origin.options.like is None
        while True:
            parts, n_bytes, idle, deadline = [], 0, False, 0.0
            while n_bytes < BLOCK and not idle and (part := read(BLOCK - n_bytes)):
                if isinstance(part, str):
                    raise TypeError("A file object must be opened in binary mode.")
                parts.append(part)
                n_bytes += len(part)
                deadline = deadline or time.monotonic() + _PATIENCE
                idle = not (patient or _has_more(self._file, deadline - time.monotonic()))
            self.origin.idle = idle
            if parts:
                yield b"".join(parts)
            if n_bytes < BLOCK and not idle:
                return

    @contextlib.contextmanager
    def whole(self) -> Iterator[IO[bytes]]:
        """The content as a file that can seek, for formats with an index at their end."""
        if self._in_place:
            self._file.seek(0)
            yield self._file
            return
        with self.origin.temporary_file(lambda copy: copy.writelines(self)) as copy:
            self.origin.idle = False
            yield copy


def _has_more(file: IO[bytes], seconds: float) -> bool:
    try:
        return seconds > 0 and bool(select.select([file], [], [], seconds)[0])
    except (OSError, TypeError, ValueError):
        return False


class _Counted(io.RawIOBase):
    """Blocks as a file, which knows how much of it has been read."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._current, self.n_bytes = blocks, io.BytesIO(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (n := self._current.readinto(buffer)):
            self._current = io.BytesIO(next(self._blocks, b""))
            n = self._current.readinto(buffer)
        self.n_bytes += n
        return n


def _unpacked(blocks: Iterator[bytes], module: str, origin: FileState) -> Iterator[bytes]:
    # A gigabyte of short rows would fill the memory before it broke the limit. So keep the start
    # of the file, and if it swells suspiciously, unpack that much ahead and throw the result away.
    start: list[bytes] = []
    while sum(map(len, start)) * origin.options.max_expansion < FREE_EXPANSION:
        if not (block := next(blocks, b"")):
            break
        start.append(block)
    total = before = 0
    for block, packed in _inflate(itertools.chain(start, blocks), module, origin):
        total += len(block)
        origin.check_expansion(packed, total)
        swells = (packed - before) * origin.options.max_expansion < len(block) == BLOCK
        # Long rows cost little until then, and one huge record is refused sooner for its size.
        if start and swells and (total > 72 * BLOCK or max(map(block.count, b"\n\r")) > 4096):
            _look_ahead(start, module, origin)
            start = []
        before = packed
        origin.idle = False
        yield block


def _look_ahead(start: list[bytes], module: str, origin: FileState) -> None:
    total = packed = 0
    with contextlib.suppress(DataError):  # The start alone is a cut-off file.
        for block, packed in _inflate(iter(start), module, origin):
            total += len(block)
            if total > max(FREE_EXPANSION, origin.options.max_expansion * packed):
                break
    origin.check_expansion(packed, total)


def _inflate(
    blocks: Iterator[bytes], module: str, origin: FileState
) -> Iterator[tuple[bytes, int]]:
    library, source = importlib.import_module(module), _Counted(blocks)
    try:
        with library.open(source) as file:
            while block := file.read(BLOCK):
                yield block, source.n_bytes
    except EOFError:
        raise origin.error("the compressed file is cut off.") from None
    except (OSError, zlib.error, getattr(library, "LZMAError", OSError)) as error:
        raise origin.error(f"the compressed file is damaged ({error}).") from None
