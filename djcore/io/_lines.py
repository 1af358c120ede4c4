"""From blocks of bytes to blocks of whole lines."""

from __future__ import annotations

import codecs
import collections
import re
from collections.abc import Callable, Iterator

import numpy as np

from .._errors import warn
from ._streams import ByteStream

_WITH_BOM = ["utf-8-sig", "utf-16", "utf-32"]
_WITHOUT_BOM = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
# Detected only to be refused: a short sample does not tell these apart reliably.
_NON_LATIN = ["cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030"]
_SAMPLE_LINES = 1000


def _detect(data: bytes) -> str | None:
    import chardet

    # A few accents score as well in Cyrillic as in cp1252, so that takes a non-ASCII word.
    others = _NON_LATIN if re.search(rb"[\x80-\xff]{4}", data) else []
    candidates = ["utf-8", *_WITH_BOM, *_WITHOUT_BOM, "cp1252", *others]
    return chardet.detect(data, include_encodings=candidates, compat_names=False)["encoding"]


def _initial_encoding(head: bytes, given: str | None) -> str:
    """A byte-order mark overrides `--encoding`. What may be UTF-8 is tried as such first."""
    if given or b"\xff" in head[:4] or 4 * head.count(0) > len(head):
        # chardet needs ten bytes to recognise UTF-16.
        found = _detect(head if len(head) >= 10 else 3 * head[: len(head) // 2 * 2])
        if found and found in _WITH_BOM + ([] if given else _WITHOUT_BOM):
            return found.removesuffix("-sig")
    return given or "utf-8"


def decode_stream(stream: ByteStream) -> Iterator[str]:
    """The text in pieces, without a byte-order mark. Its line ends are as they were.

    For messages, the caller keeps `file.lineno` at the line on which the last piece ended.
    """
    file, blocks = stream.file, iter(stream)
    block = next(blocks, b"")
    while len(block) < 4 and b"\n" not in block and (more := next(blocks, b"")):
        block += more
    encoding = _initial_encoding(block[:4096], file.options.encoding)
    decoder = codecs.getincrementaldecoder(encoding)()
    undecided, first = encoding == "utf-8" and not file.options.encoding, True
    while True:
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            data = error.object
            # A file that has any valid UTF-8 beyond ASCII is damaged UTF-8.
            undecided = undecided and bool(block) and data.decode("utf-8", "ignore").isascii()
            text = data.decode("cp1252", "replace")
            # None means control characters, which may be the delimiters.
            latin = undecided and _detect(data[error.start :][:4096]) in ("cp1252", None)
            if not latin or "\ufffd" in text:
                lineno = file.lineno + data[: error.start].decode(encoding, "ignore").count("\n")
                cause = (
                    f"this is not {encoding.upper()} text. Name its encoding with --encoding, "
                    "such as cp1252, cp1251 or shift_jis."
                )
                cause = cause if block else "the file is cut off within a character."
                raise file.error(cause, lineno if file.unit else None) from None
            warn(f"{file.name} is not UTF-8, so it is read as Windows-1252; see --encoding.")
            encoding, decoder = "cp1252", codecs.getincrementaldecoder("cp1252")()
        except UnicodeError as error:
            raise file.error(f"{error}. Name the encoding with --encoding.") from None
        if not block:
            return
        if text:
            yield text.removeprefix("\ufeff") if first else text
            first = False
        undecided = undecided and text.isascii()
        block = next(blocks, b"")


class LineReader:
    """Blocks of lines without their ends, each with its first line's number."""

    def __init__(self, stream: ByteStream, skip: int = 0) -> None:
        self.file = stream.file
        self._blocks = self._split(decode_stream(stream), skip)
        self._buffered: collections.deque[tuple[int, list[str]]] = collections.deque()
        # A prediction must not wait for rows that are yet to be typed.
        self.interactive = self.file.options.like is not None and not stream.seekable

    def __iter__(self) -> LineReader:
        return self

    def __next__(self) -> tuple[int, list[str]]:
        if self._buffered:
            return self._buffered.popleft()
        lineno, text = next(self._blocks)
        return lineno, text.split("\n")

    def texts(self) -> Iterator[tuple[int, str]]:
        """The same blocks, each as one string, which is quicker."""
        while self._buffered:
            lineno, lines = self._buffered.popleft()
            yield lineno, "\n".join(lines)
        # `yield from` would close the blocks along with this generator.
        while block := next(self._blocks, None):
            yield block

    def has_more(self) -> bool:
        """Whether lines are buffered, so that the next block needs no read."""
        return bool(self._buffered)

    def put_back(self, lineno: int, lines: list[str]) -> None:
        """Makes these lines the next block."""
        if lines:
            self._buffered.appendleft((lineno, lines))

    def shorten(self, n_lines: int) -> None:
        """Makes the next block, if it is buffered, at most this long."""
        if self._buffered:
            lineno, lines = self._buffered.popleft()
            self.put_back(lineno + n_lines, lines[n_lines:])
            self.put_back(lineno, lines[:n_lines])

    def rewrite(self, change: Callable[[str], str]) -> None:
        """Applies `change` to every line that is still unread."""
        self._buffered = collections.deque((n, [*map(change, old)]) for n, old in self._buffered)
        self._blocks = ((n, "\n".join(map(change, old.split("\n")))) for n, old in self._blocks)

    def sample(self, at_least: int = 1) -> list[str]:
        """The next lines, which stay unread."""
        lines = [line for _, block in self._buffered for line in block[:_SAMPLE_LINES]]
        n_bytes = sum(map(len, lines))
        while len(lines) < _SAMPLE_LINES and (n_bytes < 1 << 22 or len(lines) < 3):
            if self.interactive and self.file.pipe_empty and sum(map(bool, lines)) >= at_least:
                break
            if (block := next(self._blocks, None)) is None:
                break
            self._buffered.append((block[0], block[1].split("\n")))
            lines += self._buffered[-1][1][:_SAMPLE_LINES]
            n_bytes += len(block[1])
        return lines[:_SAMPLE_LINES]

    def _split(self, pieces: Iterator[str], skip: int) -> Iterator[tuple[int, str]]:
        limit = self.file.options.max_record_size
        partial: list[str] = []
        lineno, n_bytes, end = 1, 0, ""
        for text in pieces:
            # A lone CR ends lines only in a file that starts without any LF.
            end = end or ("\n" if "\n" in text else "\r" if "\r" in text[:-1] else "")
            text = text.replace("\r\n", "\n").replace("\r", "\n") if end == "\r" else text
            first, last = text.find("\n"), text.rfind("\n")
            n_bytes += utf8_size(text[:first] if first >= 0 else text)
            self.file.check_record(n_bytes, lineno)
            if 4 * len(text) > limit:
                for k, line in enumerate(text.split("\n")):
                    self.file.check_record(utf8_size(line), lineno + k)
            if last < 0:
                partial.append(text)
                continue
            text, partial = "".join([*partial, text[:last]]), [text[last + 1 :]]
            n_bytes, n_lines = utf8_size(partial[0]), _count_breaks(text) + 1
            if "\r" in text and "\r" in (text := text.replace("\r\n", "\n").rstrip("\r")):
                text = "\n".join(line.rstrip("\r") for line in text.split("\n"))
            # Files that were joined have byte-order marks, or DOS's Ctrl-Z, within them.
            if "\ufeff" in text or "\x1a" in text:
                text = re.sub("\n[\ufeff\x1a]+", "\n", text.lstrip("\ufeff\x1a"))
            if (n_skipped := max(0, skip + 1 - lineno)) < n_lines:
                yield lineno + n_skipped, text.split("\n", n_skipped)[-1]
            self.file.lineno = lineno = lineno + n_lines
        # DOS ended files with Ctrl-Z.
        if (rest := "".join(partial).rstrip("\r\x1a").lstrip("\ufeff")) and lineno > skip:
            yield lineno, rest


def _count_breaks(text: str) -> int:
    """Several times as fast as `str.count`."""
    if not text.isascii():
        return text.count("\n")
    return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == 10))


def utf8_size(text: str) -> int:
    """The length in bytes as UTF-8."""
    return len(text) if text.isascii() else len(text.encode("utf-8", "replace"))
