"""The rows of all the inputs in turn, with a label file's labels, and of one split alone."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._errors import listed, plural, quoted
from .._kernels import Array
from ._arrays import label_column, load_npy
from ._chunks import Chunk, FileState, objects
from ._documents import split_fasttext
from ._formats import file_state_of, open_stream, read_chunks
from ._lines import LineReader
from ._names import LABELS, SPLITS, ColumnNames, fold
from ._options import Options
from ._values import strings


def as_list(paths: Any) -> list[Any]:
    """One source or several, as a list that is not empty."""
    alone = isinstance(paths, str | bytes | os.PathLike) or hasattr(paths, "read")
    sources = [paths] if alone or not hasattr(paths, "__iter__") else list(paths)
    if not sources:
        raise ValueError("No file was given to read.")
    return sources


def all_chunks(sources: list[Any], options: Options) -> Iterator[Chunk]:
    """The rows of every source, after `--labels` and `--split`."""
    files = ((source, file_state_of(source, options)) for source in sources)
    chunks = read_in_turn(files, expected_names(options))
    return filter_split(chunks if options.labels is None else _labelled(chunks, options), options)


def expected_names(options: Options) -> set[str]:
    """The column names to expect, before any file is read."""
    labels = re.split(r",|\.\.", options.label or "") + options.label_names
    flagged = [*labels, options.id, *options.text, *options.categories, *options.ignore]
    names = [name for name in flagged if name and not name.isdigit()]
    if options.like is not None and options.like["header"]:
        names += options.like["names"]
    return set(map(fold, names))


def read_in_turn(sources: Iterable[tuple[Any, FileState]], known: set[str]) -> Iterator[Chunk]:
    """In training, each file's column names are added to `known` to find the next's header."""
    for source, file in sources:
        for chunk in read_chunks(source, file, known):
            yield chunk
        if file.header and file.options.like is None:
            known.update(map(fold, chunk.columns))


def _label_file(file: FileState) -> Array:
    with open_stream(file.options.labels, file) as stream:
        if stream.head.startswith(b"\x93NUMPY"):
            return label_column(load_npy(stream), file)
        lines = LineReader(stream)
        labels, seen = list[Any](), dict[str, str]()
        tab_separated = file.options.label_separator == "\t"
        for lineno, block in lines:
            for k, line in enumerate(block):
                label = line.strip()
                if len(label) > 1 and label[0] == label[-1] == '"':
                    label = label[1:-1].replace('""', '"')
                elif "__label__" in label[1:] and not (found := split_fasttext(label))[1].strip():
                    labels.append(found[0])
                    continue
                elif "__label__" in label[1:] or ("\t" in label and not tab_separated):
                    cause = f"expected one row's labels, not {quoted(label)}."
                    raise file.error(cause, lineno + k)
                label = label.removeprefix("__label__")
                labels.append(seen.setdefault(label, label))
    headers = (*LABELS, "tags", fold(file.options.label or "label"))
    if labels and fold(str(labels[0])) in headers and labels.count(labels[0]) == 1:
        del labels[0]
    return objects(labels)


def _labelled(chunks: Iterator[Chunk], options: Options) -> Iterator[Chunk]:
    file = file_state_of(options.labels, options)
    labels, n_rows = _label_file(file), 0
    for chunk in chunks:
        chunk.labels, chunk.file.labels = labels[n_rows : n_rows + len(chunk)], labels
        n_rows += len(chunk)
        if n_rows > len(labels):
            n_rows += sum(map(len, chunks))
            break
        yield chunk
    if n_rows > len(labels) or any(strings(labels[n_rows:])):
        raise file.error(
            f"it has {plural(len(labels), 'label')}, but the data has {plural(n_rows, 'row')}."
        )


def filter_split(
    chunks: Iterator[Chunk], options: Options, required: bool = True
) -> Iterator[Chunk]:
    """The rows that `--split` asks for. If `required`, there must be some."""
    if (wanted := options.split) is None:
        yield from chunks
        return
    seen: dict[str, None] = {}
    n_rows = 0
    for chunk in chunks:
        if not chunk.file.split_done:
            if (name := ColumnNames(chunk.columns).first(SPLITS)) is None:
                raise chunk.file.error("--split needs a column named 'split', and there is none.")
            parts = strings(chunk.columns[name])
            seen.update(dict.fromkeys(parts if len(seen) < 10 else ()))
            chunk = chunk.take(np.flatnonzero([fold(part) == fold(wanted) for part in parts]))
        if len(chunk):
            n_rows += len(chunk)
            yield chunk
    if required and not n_rows:
        raise chunk.file.error(f"--split {quoted(wanted)} matches no row; it has {listed(seen)}.")
