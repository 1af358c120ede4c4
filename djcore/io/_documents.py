"""Formats that hold text or sequences alone: plain lines, fastText, FASTA and folders."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import plural, quoted, warn
from ._chunks import BLOCK, Chunk, FileState, objects
from ._lines import LineReader, decode_stream, utf8_size
from ._streams import ByteStream

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)\s?")
_NOT_RESIDUE = re.compile(r"[^A-Za-z*.\-]")
_ORGANISM = re.compile(r" OS=| \[[A-Z][a-z]+ [^][]+\]$")
_FASTA_NAME = re.compile(r".*\.(fasta|fa|fna|faa|fas)(\.(gz|bz2|xz))?", re.IGNORECASE)


def _chunk(file: FileState, rows: Any, **columns: list[Any]) -> Chunk:
    n_bytes = sum(map(len, columns["text" if "text" in columns else "sequence"]))
    cells = {name: objects(values) for name, values in columns.items()}
    return Chunk(file, np.array(rows), cells, n_bytes=n_bytes)


def read_lines(lines: LineReader) -> Iterator[Chunk]:
    """An empty line is a document too, so that results line up with the file."""
    for lineno, block in lines:
        yield _chunk(lines.file, range(lineno, lineno + len(block)), text=block)


def read_label_text(lines: LineReader) -> Iterator[Chunk]:
    """Lines whose first word is the label."""
    file = lines.file
    file.layout["first_words"] = sorted(
        {line.split()[0] for line in lines.sample() if line.strip()}
    )
    for start, block in lines:
        rows = {
            k: [*line.split(None, 1), ""] for k, line in enumerate(block, start) if line.strip()
        }
        labels = [row[0].rstrip(":,") or row[0] for row in rows.values()]
        yield _chunk(file, list(rows), label=labels, text=[row[1] for row in rows.values()])


def unquoted_fasttext(line: str) -> str:
    """Without the quotes that a CSV writer puts round a whole line."""
    found = "__label__" in line and re.fullmatch(r'"((?:[^"]++|"")*+)"', line)
    return found[1].replace('""', '"') if found else line


def split_fasttext(line: str) -> tuple[list[str], str]:
    """A line's labels and its text. A label may end in a separator, or run into the next."""
    if line.startswith("__label__") and line.count("__label__") == 1:
        label, *rest = line.split(None, 1)
        found, text = [label.removeprefix("__label__")], "".join(rest)
    else:
        words, text = FASTTEXT_LABEL.findall(line), FASTTEXT_LABEL.sub("", line)
        found = [name for word in words for name in word.split("__label__")]
    return [name.rstrip(",;:|/") or name for name in found], text.removeprefix(", ")


def read_fasttext(lines: LineReader) -> Iterator[Chunk]:
    """Lines such as `__label__NAME text`, as the columns label and text. Several make a list."""
    lines.rewrite(unquoted_fasttext)
    # In `__label__a,some text`, the comma ends the label: what follows it varies far more.
    words = {line.split()[0] for line in lines.sample() if line.strip()}
    heads = [re.match(r"[^,;|]*+[,;|](?!.*__label__)(?=.)", word) for word in words]
    names = {head and head[0] for head in heads}
    mark = str(min(names, key=str))[-1] if all(names) and len(words) > 2 * len(names) else " "
    for start, block in lines:
        rows, labels, texts = [], [], []
        for lineno, line in enumerate(block, start):
            if not line.strip():
                continue
            found, text = split_fasttext(line.replace(mark, " ", 1))
            if "" in found:
                raise lines.file.error("__label__ has no name after it.", lineno)
            rows.append(lineno)
            labels.append(found[0] if len(found) == 1 else found or None)
            texts.append(text)
        yield _chunk(lines.file, rows, label=labels, text=texts)


def read_fasta(lines: LineReader) -> Iterator[Chunk]:
    """Records such as `>id label`, as the columns id, label and sequence."""
    file, n_bytes = lines.file, 0
    entries: list[tuple[int, str, list[str]]] = []
    labelled = not _are_descriptions([line for line in lines.sample() if line[:1] == ">"], file)
    for start, block in lines:
        for lineno, line in enumerate(block, start):
            line = line.strip()
            if line.startswith(">"):
                entries.append((lineno, line[1:], []))
                n_bytes = 0
            elif line and not line.startswith(";"):
                if not entries:
                    raise file.error("FASTA must start with a line like '>id label'.", lineno)
                if _NOT_RESIDUE.search(line):
                    line = "".join(line.split())
                    if invalid := _NOT_RESIDUE.search(line):
                        raise file.error(f"a sequence cannot hold {quoted(invalid[0])}.", lineno)
                entries[-1][2].append(line)
                n_bytes += len(line)
                file.check_record(n_bytes, entries[-1][0])
        # The last one may go on in the next block.
        yield _sequences(entries[:-1], labelled, file)
        entries = entries[-1:]
    yield _sequences(entries, labelled, file)


def _are_descriptions(titles: list[str], file: FileState) -> bool:
    """Whether the words after the ids describe each record, as in UniProt and GenBank."""
    if file.options.label or (file.options.like and file.options.like["label"]):
        return False
    rests = [words[1].strip() for title in titles if (words := title.split(None, 1))[1:]]
    n_phrases = len({rest for rest in rests if " " in rest or "=" in rest})
    return 2 * n_phrases > max(len(rests), 7) or any(map(_ORGANISM.search, rests))


def _sequences(entries: list[tuple[int, str, list[str]]], labelled: bool, file: FileState) -> Chunk:
    for lineno, title, parts in entries:
        if not parts:
            raise file.error(f"{quoted(title)} has no sequence. The file may be cut off.", lineno)
    titles = [[*title.split(None, 1), "", ""] for _, title, _ in entries]
    return _chunk(
        file,
        [lineno for lineno, _, _ in entries],
        id=[title[0] for title in titles],
        **({"label": [title[1] for title in titles]} if labelled else {}),
        sequence=["".join(parts) for _, _, parts in entries],
    )


def _visible(folder: Path) -> list[Path]:
    junk = ("__MACOSX", "Thumbs.db", "desktop.ini")
    return sorted(p for p in folder.iterdir() if not p.name.startswith(".") and p.name not in junk)


def visible_files(folder: Path) -> Iterator[Path]:
    """In order, with those of its subfolders."""
    for path in _visible(folder):
        if path.is_dir() and not path.is_symlink():
            yield from visible_files(path)
        elif path.is_file():
            yield path


def read_folder(folder: Path, file: FileState) -> Iterator[Chunk]:
    """Each subfolder is a class, and each file a document. Without subfolders, no labels."""
    file.format, file.unit = "folder", ""
    inside = _visible(folder)
    classes = [path for path in inside if path.is_dir()]
    if classes and len(classes) < len(inside):
        loose = plural(len(inside) - len(classes), "file")
        warn(f"{file.name}: skipped {loose} outside the classes' folders.")

    def chunk_of(texts: dict[Path, str], label: str) -> Chunk:
        ids = [path.relative_to(folder).as_posix() for path in texts]
        labels = {"label": [label] * len(texts)} if classes else {}
        return _chunk(file, objects([*map(str, texts)]), id=ids, **labels, text=[*texts.values()])

    for subfolder in classes or [folder]:
        texts, n_bytes = dict[Path, str](), 0
        for path in visible_files(subfolder):
            with path.open("rb") as handle:
                stream = ByteStream(handle, FileState(str(path), file.options, "fasta"))
                if file.options.format == "fasta" or _FASTA_NAME.fullmatch(path.name):
                    for chunk in read_fasta(LineReader(stream)):
                        if classes:
                            chunk.columns["label"][:] = subfolder.name
                        yield chunk
                    continue
                texts[path] = _document(stream)
            n_bytes += len(texts[path])
            if n_bytes >= BLOCK:
                yield chunk_of(texts, subfolder.name)
                texts, n_bytes = {}, 0
        yield chunk_of(texts, subfolder.name)


def _document(stream: ByteStream) -> str:
    pieces, n_bytes = [], 0
    for piece in decode_stream(stream):
        pieces.append(piece)
        stream.file.lineno += piece.count("\n")
        n_bytes += utf8_size(piece)
        stream.file.check_record(n_bytes, None)
    return "".join(pieces)
