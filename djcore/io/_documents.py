"""Formats that hold text or sequences alone: plain lines, fastText, FASTA and folders."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import counted, quoted, warn
from ._chunks import BLOCK, Chunk, FileState, objects
from ._lines import Lines, decoded, n_encoded
from ._streams import Stream
from ._values import canonical, several

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)\s?")
_NOT_RESIDUE = re.compile(r"[^A-Za-z*.\-]")
_FASTA_NAME = re.compile(r".*\.(fasta|fa|fna|faa|fas)(\.(gz|bz2|xz))?", re.IGNORECASE)


def _chunk(origin: FileState, rows: Any, **columns: list[Any]) -> Chunk:
    n_bytes = sum(map(len, columns["text" if "text" in columns else "sequence"]))
    cells = {name: objects(values) for name, values in columns.items()}
    return Chunk(origin, np.array(rows), cells, n_bytes=n_bytes)


def read_lines(lines: Lines) -> Iterator[Chunk]:
    """An empty line is a document too, so that results line up with the file."""
    for number, block in lines:
        yield _chunk(lines.origin, range(number, number + len(block)), text=block)


def read_fasttext(lines: Lines) -> Iterator[Chunk]:
    for start, block in lines:
        rows, labels, texts = [], [], []
        for number, line in enumerate(block, start):
            if not line.strip():
                continue
            line = line.removeprefix("\ufeff")
            if line.startswith("__label__") and line.count("__label__") == 1:
                label, *rest = line.split(None, 1)
                found, text = [label.removeprefix("__label__")], "".join(rest)
            else:
                found, text = FASTTEXT_LABEL.findall(line), FASTTEXT_LABEL.sub("", line)
            if len(found) > 1 and len(set(map(canonical, found))) > 1:
                raise lines.origin.error(several(found), number)
            if "" in found:
                raise lines.origin.error("__label__ has no name after it.", number)
            rows.append(number)
            labels.append(found[0] if found else None)
            texts.append(text)
        yield _chunk(lines.origin, rows, label=labels, text=texts)


def read_fasta(lines: Lines) -> Iterator[Chunk]:
    origin, n_bytes = lines.origin, 0
    entries: list[tuple[int, str, list[str]]] = []
    for start, block in lines:
        for number, line in enumerate(block, start):
            line = line.strip()
            if line.startswith(">"):
                entries.append((number, line[1:], []))
                n_bytes = 0
            elif line and not line.startswith(";"):
                if not entries:
                    raise origin.error("FASTA must start with a line like '>id label'.", number)
                if _NOT_RESIDUE.search(line):
                    line = "".join(line.split())
                    if stray := _NOT_RESIDUE.search(line):
                        raise origin.error(f"a sequence cannot hold {quoted(stray[0])}.", number)
                entries[-1][2].append(line)
                n_bytes += len(line)
                origin.check_record(n_bytes, entries[-1][0])
        # The last one may go on in the next block.
        yield _sequences(entries[:-1], origin)
        entries = entries[-1:]
    yield _sequences(entries, origin)


def _sequences(entries: list[tuple[int, str, list[str]]], origin: FileState) -> Chunk:
    for number, title, parts in entries:
        if not parts:
            raise origin.error(f"{quoted(title)} has no sequence. The file may be cut off.", number)
    titles = [[*title.split(None, 1), "", ""] for _, title, _ in entries]
    return _chunk(
        origin,
        [number for number, _, _ in entries],
        id=[title[0] for title in titles],
        label=[title[1] for title in titles],
        sequence=["".join(parts) for _, _, parts in entries],
    )


def _visible(folder: Path) -> list[Path]:
    junk = ("__MACOSX", "Thumbs.db", "desktop.ini")
    return sorted(p for p in folder.iterdir() if not p.name.startswith(".") and p.name not in junk)


def _files(folder: Path) -> Iterator[Path]:
    for path in _visible(folder):
        if path.is_dir() and not path.is_symlink():
            yield from _files(path)
        elif path.is_file():
            yield path


def read_folder(folder: Path, origin: FileState) -> Iterator[Chunk]:
    """Each folder within is a class, and each file a document. No folders, no labels."""
    origin.format, origin.unit = "folder", ""
    inside = _visible(folder)
    classes = [path for path in inside if path.is_dir()]
    if classes and len(classes) < len(inside):
        loose = counted(len(inside) - len(classes), "file")
        warn(f"{origin.name}: skipped {loose} outside the classes' folders.")
    for home in classes or [folder]:
        paths: list[Path] = []
        texts: list[str] = []
        n_bytes = 0
        for path in _files(home):
            own = FileState(str(path), origin.options, "fasta")
            with path.open("rb") as file:
                stream = Stream(file, own)
                if origin.options.format == "fasta" or _FASTA_NAME.fullmatch(path.name):
                    for chunk in read_fasta(Lines(stream)):
                        if classes:
                            chunk.columns["label"][:] = home.name
                        yield chunk
                    continue
                texts.append(_document(stream))
            paths.append(path)
            n_bytes += len(texts[-1])
            if n_bytes >= BLOCK:
                yield _documents(origin, folder, home, paths, texts)
                paths, texts, n_bytes = [], [], 0
        yield _documents(origin, folder, home, paths, texts)


def _document(stream: Stream) -> str:
    pieces, n_bytes = [], 0
    for piece in decoded(stream):
        pieces.append(piece)
        n_bytes += n_encoded(piece)
        stream.origin.check_record(n_bytes, None)
    return "".join(pieces)


def _documents(
    origin: FileState, folder: Path, home: Path, paths: list[Path], texts: list[str]
) -> Chunk:
    ids = [path.relative_to(folder).as_posix() for path in paths]
    labels = {} if home == folder else {"label": [home.name] * len(paths)}
    return _chunk(origin, objects(list(map(str, paths))), id=ids, **labels, text=texts)
