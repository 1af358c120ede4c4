"""From blocks of bytes to blocks of whole lines."""

from __future__ import annotations

import codecs
import collections
import re
from collections.abc import Iterator

from .._errors import warn
from ._chunks import FileState
from ._streams import Stream

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SAMPLE = 1000


def _encoding(head: bytes, origin: FileState) -> str:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if origin.options.encoding and not head.startswith(codecs.BOM_UTF8):
        return origin.options.encoding
    start = head[:4096]
    for offset, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if start[offset::2].count(0) > max(1, len(start) / 4, 8 * start[1 - offset :: 2].count(0)):
            return encoding
    return "utf-8"


def _is_western(data: bytes) -> bool:
    """Whether bytes that are not UTF-8 look like Windows-1252: accents here and there."""
    foreign = re.search(rb"[\x80-\xff]{4}|[\x00\x81\x8d\x8f\x90\x9d]", data)
    return not foreign and data.decode("utf-8", "ignore").isascii()


def decoded(stream: Stream) -> Iterator[str]:
    """The text in pieces, without a byte-order mark. Its line ends are as they were."""
    origin, blocks = stream.origin, iter(stream)
    block = next(blocks, b"")
    while len(block) < 4 and b"\n" not in block and (more := next(blocks, b"")):
        block += more
    encoding = _encoding(block, origin)
    decoder = codecs.getincrementaldecoder(encoding)()
    undecided, line, first = encoding == "utf-8" and not origin.options.encoding, 1, True
    while True:
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            if not (block and undecided and _is_western(error.object)):
                line += error.object[: error.start].decode(encoding, "ignore").count("\n")
                cause = (
                    f"this is not {encoding.upper()} text. Name its encoding with --encoding, "
                    "such as cp1252, cp1251 or shift_jis."
                )
                cause = cause if block else "the file is cut off within a character."
                raise origin.error(cause, line if origin.unit else None) from None
            warn(f"{origin.name} is not UTF-8, so it is read as Windows-1252; see --encoding.")
            encoding, text = "cp1252", error.object.decode("cp1252")
            decoder = codecs.getincrementaldecoder(encoding)()
        except UnicodeError as error:
            raise origin.error(f"{error}. Name the encoding with --encoding.") from None
        if not block:
            return
        if text:
            yield text.removeprefix("\ufeff") if first else text
            first = False
        undecided = undecided and text.isascii()
        line += text.count("\n")
        block = next(blocks, b"")


class Lines:
    """Blocks of lines without their ends, each with its first line's number."""

    def __init__(self, stream: Stream, skip: int = 0) -> None:
        self.origin, self._skip = stream.origin, skip
        self._blocks = self._split(decoded(stream))
        self._ahead: collections.deque[tuple[int, list[str]]] = collections.deque()
        # A prediction must not wait for rows that are yet to be typed.
        self.hurried = self.origin.options.like is not None and not stream.seekable

    def __iter__(self) -> Lines:
        return self

    def __next__(self) -> tuple[int, list[str]]:
        return self._ahead.popleft() if self._ahead else next(self._blocks)

    def has_more(self) -> bool:
        """Whether lines are at hand, without a read."""
        return bool(self._ahead)

    def put_back(self, number: int, lines: list[str]) -> None:
        if lines:
            self._ahead.appendleft((number, lines))

    def sample(self, at_least: int = 1) -> list[str]:
        """The next lines, which stay unread."""
        lines = [line for _, block in self._ahead for line in block[:_SAMPLE]]
        n_bytes = sum(map(len, lines))
        while len(lines) < _SAMPLE and (n_bytes < 1 << 22 or len(lines) < 3):
            if self.hurried and self.origin.idle and sum(map(bool, lines)) >= at_least:
                break
            if (block := next(self._blocks, None)) is None:
                break
            self._ahead.append(block)
            lines += block[1][:_SAMPLE]
            n_bytes += sum(map(len, block[1]))
        return lines[:_SAMPLE]

    def _split(self, pieces: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
        number, skip = 1, self._skip
        for lines in self._whole(pieces):
            if kept := lines[max(0, skip + 1 - number) :]:
                yield max(number, skip + 1), kept
            number += len(lines)

    def _whole(self, pieces: Iterator[str]) -> Iterator[list[str]]:
        limit = self.origin.options.max_record_size
        open_line: list[str] = []
        number, n_bytes, end = 1, 0, ""
        for text in pieces:
            # A lone CR ends lines only in a file that starts without any LF.
            end = end or ("\n" if "\n" in text else "\r" if "\r" in text[:-1] else "")
            lines = (text.replace("\r\n", "\r") if end == "\r" else text).split(end or "\n")
            n_bytes += n_encoded(lines[0])
            self.origin.check_record(n_bytes, number)
            if 4 * len(text) > limit:
                for k, line in enumerate(lines):
                    self.origin.check_record(n_encoded(line), number + k)
            open_line.append(lines[0])
            if len(lines) > 1:
                lines[0], open_line = "".join(open_line), [lines.pop()]
                n_bytes = n_encoded(open_line[0])
                if "\r" in text or lines[0].endswith("\r"):
                    lines = [line.rstrip("\r") for line in lines]
                yield lines
                number += len(lines)
        # DOS ended files with Ctrl-Z.
        if last := "".join(open_line).rstrip("\r\x1a"):
            yield [last]


def n_encoded(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-8", "replace"))
