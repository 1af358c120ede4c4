"""Reads runs of files apart, as on several machines, with the result of reading them in turn."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .._errors import DataError
from ._chunks import Chunk, FileState
from ._converting import ConvertedChunk, Converter, warn_about_labels
from ._data import Data, Schema
from ._formats import read_chunks
from ._infer_schema import infer_schema, with_svmlight_shape
from ._inputs import expected_names, filter_split
from ._names import fold
from ._options import Options
from ._read import _batches, _Reading

# Small files are read together, up to this many bytes, while that leaves this many runs.
_RUN_BYTES, _MIN_PARTITIONS = 32 << 20, 16


class File(NamedTuple):
    #: As the user wrote it, and as it is opened from any folder.
    name: str
    path: str


class Plan(NamedTuple):
    """What the first rows decide."""

    options: dict[str, Any]
    schema: Schema
    notes: list[str]
    is_svmlight: bool
    #: The decimal marks of the files that hold those rows.
    decimals: dict[str, str | None]
    runs: list[list[File]]


def plan(inputs: Sequence[File], given: dict[str, Any]) -> Plan:
    options, files = Options.of(**given), list[FileState]()

    def head() -> Iterator[Chunk]:
        for chunk in _split(_chunks(inputs, options, expected_names(options), {}), options):
            files.append(chunk.file)
            yield chunk
            if files[0].format == "svmlight":
                return

    schema, notes, _ = infer_schema(head(), streaming=False)
    decimals = {file.name: file.decimal for file in files}
    return Plan(given, schema, notes, files[0].format == "svmlight", decimals, _runs(inputs))


def _runs(inputs: Sequence[File]) -> list[list[File]]:
    """By size alone, so that the model does not depend on the number of readers."""
    sizes = [os.path.getsize(f.path) if os.path.isfile(f.path) else _RUN_BYTES for f in inputs]
    most, filled = min(_RUN_BYTES, sum(sizes) // _MIN_PARTITIONS), 0
    runs: list[list[File]] = []
    for input_file, size in zip(inputs, sizes, strict=True):
        if not runs or filled + size > most:
            runs.append([])
            filled = 0
        runs[-1].append(input_file)
        filled += size
    return runs


def _chunks(
    inputs: Sequence[File], options: Options, known: set[str], decimals: dict[str, str | None]
) -> Iterator[Chunk]:
    for name, path in inputs:
        file = FileState(name, options, decimal=decimals.get(name))
        for chunk in read_chunks(path, file, known):
            yield chunk
        if file.header:
            known.update(map(fold, chunk.columns))


def _split(chunks: Iterator[Chunk], options: Options, *, needed: bool = True) -> Iterator[Chunk]:
    return chunks if options.split is None else filter_split(chunks, options.split, needed=needed)


def chunks_of(run: Sequence[File], plan: Plan) -> Iterator[Chunk]:
    options = Options.of(**plan.options)
    known = expected_names(options)
    if plan.schema["header"] and run[0] != plan.runs[0][0]:
        known.update(map(fold, plan.schema["names"]))
    # If no file has the split, the plan has said so.
    return _split(_chunks(run, options, known, plan.decimals), options, needed=False)


def span(chunks: Sequence[Chunk], plan: Plan) -> tuple[int, int]:
    """The first index of some svmlight rows, and one past their last."""
    schema = plan.schema.copy()
    list(with_svmlight_shape(iter(chunks), schema))
    return (base := schema["index_base"] or 0), base + schema["width"]


def spanning(plan: Plan, spans: Sequence[tuple[int, int]]) -> Plan:
    schema, base = plan.schema.copy(), min(first for first, _ in spans)
    schema["index_base"], schema["width"] = base, max(end for _, end in spans) - base
    return plan._replace(schema=schema, notes=[f"Indices count from {base}; see --index-base."])


class _Run(_Reading):
    def __init__(self, chunks: Iterable[Chunk], plan: Plan) -> None:
        self.options, self._chunks = Options.of(**plan.options), chunks
        self._schema, self._notes = plan.schema, plan.notes

    def pieces(self, streaming: bool) -> Iterator[ConvertedChunk]:
        convert = Converter(self._schema)
        yield from map(convert, self._chunks)
        convert.end_file()


def converted(chunks: Iterable[Chunk], plan: Plan, n_rows: int, n_bytes: int) -> list[Data]:
    """In batches, as `sized_batches` gives them."""
    return list(_batches(_Run(chunks, plan), n_rows, n_bytes))


def check_labels(labels: Counter[str | None], plan: Plan) -> None:
    """What can be said only of all the files' labels together."""
    file = FileState(plan.runs[-1][-1].name, Options.of(**plan.options))
    classes, limit = {label for label in labels if label is not None}, file.options.max_classes
    if len(classes) > limit:
        raise DataError(
            f"The files have over {limit:,} classes between them. If these are no labels, see "
            "--label; --max-classes lifts the limit."
        )
    warn_about_labels(file, classes, labels.total() - labels[None])
