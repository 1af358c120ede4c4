"""From a file or a pipe to blocks of bytes, decompressed if necessary."""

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

_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9](1AY&SY|\x17rE8P)": "bz2",
    rb"\xfd7zXZ\x00": "lzma",
}
_FIRST_BYTES = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"PK\x03\x04", b"PAR1", b"\x93NUMPY")
# In prediction, the seconds to wait for more of a pipe's rows before passing some on.
_MAX_WAIT = 0.05
# After the first rows, which show the format, a pause ends the wait: the writer may want answers.
_MAX_PAUSE = 0.001


class ByteStream:
    """A file's content, once, in blocks. `head` is the first of them."""

    def __init__(self, handle: IO[bytes], file: FileState) -> None:
        self.file, self._handle = file, handle
        self.seekable = bool(getattr(handle, "seekable", bool)())
        self._in_place = self.seekable and handle.tell() == 0
        blocks = self._raw()
        self.head = next(blocks, b"")
        while len(self.head) < 10 and self.head.startswith(tuple(b[:1] for b in _FIRST_BYTES)):
            if b"\n" in self.head or not (more := next(blocks, b"")):
                break
            self.head += more
        for magic, module in _COMPRESSIONS.items():
            if re.match(magic, self.head):
                blocks = _decompress_checked(itertools.chain([self.head], blocks), module, file)
                self.head, self._in_place = next(blocks, b""), False
                break
        self._blocks = itertools.chain([self.head], blocks)

    def __iter__(self) -> Iterator[bytes]:
        return self._blocks

    def _raw(self) -> Iterator[bytes]:
        read = getattr(self._handle, "read1", self._handle.read)
        # Training waits for full blocks, so that a pipe is chunked exactly as a file is.
        full_blocks = self.seekable or self.file.options.like is None
        max_pause = _MAX_WAIT
        while True:
            parts, n_bytes, empty, deadline = [], 0, False, 0.0
            while n_bytes < BLOCK and not empty and (part := read(BLOCK - n_bytes)):
                if isinstance(part, str):
                    raise TypeError("A file object must be opened in binary mode.")
                parts.append(part)
                n_bytes += len(part)
                deadline = deadline or time.monotonic() + _MAX_WAIT
                wait = min(deadline - time.monotonic(), max_pause)
                empty = not (full_blocks or _has_more(self._handle, wait))
            self.file.pipe_empty, max_pause = empty, _MAX_PAUSE
            if parts:
                yield b"".join(parts)
            if n_bytes < BLOCK and not empty:
                return

    @contextlib.contextmanager
    def as_seekable(self) -> Iterator[IO[bytes]]:
        """The content as a file that can seek, for formats with an index at their end."""
        if self._in_place:
            self._handle.seek(0)
            yield self._handle
            return
        with self.file.temporary_file(lambda copy: copy.writelines(self)) as copy:
            self.file.pipe_empty = False
            yield copy


def _has_more(handle: IO[bytes], seconds: float) -> bool:
    try:
        return seconds > 0 and bool(select.select([handle], [], [], seconds)[0])
    except (OSError, TypeError, ValueError):
        return False


class _BlockReader(io.RawIOBase):
    """Blocks as a file object, which counts the bytes that have been read."""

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


def _decompress_checked(blocks: Iterator[bytes], module: str, file: FileState) -> Iterator[bytes]:
    # A gigabyte of short rows would fill the memory before it broke the limit. So keep the start
    # of the file, and if a block's ratio is over the limit, decompress that start to measure it.
    start: list[bytes] = []
    while sum(map(len, start)) * file.options.max_expansion < FREE_EXPANSION:
        if not (block := next(blocks, b"")):
            break
        start.append(block)
    total = before = 0
    for block, compressed in _decompress(itertools.chain(start, blocks), module, file):
        total += len(block)
        file.check_expansion(compressed, total)
        over_ratio = (compressed - before) * file.options.max_expansion < len(block) == BLOCK
        # Long rows cost little until then, and one huge record is refused sooner for its size.
        if start and over_ratio and (total > 72 * BLOCK or max(map(block.count, b"\n\r")) > 4096):
            _check_expansion_ahead(start, module, file)
            start = []
        before = compressed
        file.pipe_empty = False
        yield block


def _check_expansion_ahead(start: list[bytes], module: str, file: FileState) -> None:
    total = compressed = 0
    with contextlib.suppress(DataError):  # The start alone is a truncated file.
        for block, compressed in _decompress(iter(start), module, file):
            total += len(block)
            if total > max(FREE_EXPANSION, file.options.max_expansion * compressed):
                break
    file.check_expansion(compressed, total)


def _decompress(
    blocks: Iterator[bytes], module: str, file: FileState
) -> Iterator[tuple[bytes, int]]:
    library, source = importlib.import_module(module), _BlockReader(blocks)
    try:
        with library.open(source) as handle:
            while block := handle.read(BLOCK):
                yield block, source.n_bytes
    except EOFError:
        raise file.error("the compressed file is cut off.") from None
    except (OSError, zlib.error, getattr(library, "LZMAError", OSError)) as error:
        raise file.error(f"the compressed file is damaged ({error}).") from None
