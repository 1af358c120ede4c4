"""Reads groups of files independently, as on a cluster, with the result of reading them in turn."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .._errors import DataError
from ._chunks import Chunk, FileState
from ._converting import Converter, warn_about_labels
from ._data import Data, Schema, as_tuple
from ._infer_schema import index_note, infer_schema, with_svmlight_shape
from ._inputs import expected_names, filter_split, read_in_turn
from ._joining import in_batches
from ._labels import warn_of_unsplit
from ._names import fold
from ._options import Options

# Small files share a partition, up to this many bytes, while that leaves this many partitions.
_PARTITION_BYTES, _MIN_PARTITIONS = 32 << 20, 16


class InputFile(NamedTuple):
    """A file's name as the user wrote it, and its absolute path."""

    name: str
    path: str


class ReadPlan(NamedTuple):
    """What a worker needs to read one partition of the files. The first rows decide it."""

    options: dict[str, Any]
    schema: Schema
    notes: list[str]
    is_svmlight: bool
    #: The decimal mark of each file that holds some of the first rows.
    decimals: dict[str, str | None]
    partitions: list[list[InputFile]]

    @classmethod
    def of(cls, inputs: Sequence[InputFile], keywords: dict[str, Any]) -> ReadPlan:
        """Reads the first rows. `keywords` are those of `read`."""
        options, files = Options.of(**keywords), list[FileState]()
        sources = ((path, FileState(name, options)) for name, path in inputs)

        def head() -> Iterator[Chunk]:
            for chunk in filter_split(read_in_turn(sources, expected_names(options)), options):
                files.append(chunk.file)
                yield chunk
                if files[0].format == "svmlight":
                    return

        schema, notes, _ = infer_schema(head(), streaming=False)
        decimals = {file.name: file.decimal for file in files}
        is_svmlight = files[0].format == "svmlight"
        return cls(keywords, schema, notes, is_svmlight, decimals, _partition(inputs))

    def chunks(self, partition: Sequence[InputFile]) -> Iterator[Chunk]:
        """A partition's rows, unconverted."""
        options, decimal = Options.of(**self.options), self.decimals.get
        known = expected_names(options)
        if self.schema["header"] and partition[0] != self.partitions[0][0]:
            known.update(map(fold, self.schema["names"]))
        sources = ((f.path, FileState(f.name, options, decimal=decimal(f.name))) for f in partition)
        # `of` has already checked that some file has the split.
        return filter_split(read_in_turn(sources, known), options, required=False)

    def index_range(self, chunks: Sequence[Chunk]) -> tuple[int, int]:
        """The first column index of some svmlight rows, and one past their last."""
        schema = self.schema.copy()
        list(with_svmlight_shape(iter(chunks), schema))
        return (base := schema["index_base"] or 0), base + schema["width"]

    def with_index_ranges(self, ranges: Sequence[tuple[int, int]]) -> ReadPlan:
        """A plan whose matrix covers every partition's `index_range`."""
        schema, base = self.schema.copy(), min(first for first, _ in ranges)
        schema["index_base"], schema["width"] = base, max(end for _, end in ranges) - base
        return self._replace(schema=schema, notes=[index_note(schema)])

    def batches(self, chunks: Iterable[Chunk], n_rows: int, n_bytes: int) -> Iterator[Data]:
        """The chunks, converted and cut as by `sized_batches`."""
        converted = Converter(self.schema).convert(chunks, check_labels=False)
        return in_batches(converted, self.schema, self.notes, n_rows, n_bytes)

    def check_labels(self, labels: Counter[Any]) -> None:
        """The checks that need all partitions. `labels` counts the rows with each value of y."""
        file = FileState(self.partitions[-1][-1].name, Options.of(**self.options))
        classes = {label for row in labels for label in as_tuple(row)}
        if len(classes) > (limit := file.options.max_classes):
            raise DataError(
                f"The files have over {limit:,} classes between them. If these are no labels, see "
                "--label; --max-classes lifts the limit."
            )
        warn_of_unsplit(file, classes, self.schema)
        warn_about_labels(file, classes, sum(len(as_tuple(r)) * n for r, n in labels.items()))


def _partition(inputs: Sequence[InputFile]) -> list[list[InputFile]]:
    """By size alone, so that the model does not depend on the number of workers."""
    sizes = [os.path.getsize(p) if os.path.isfile(p) else _PARTITION_BYTES for _, p in inputs]
    capacity, filled = min(_PARTITION_BYTES, sum(sizes) // _MIN_PARTITIONS), 0
    partitions: list[list[InputFile]] = []
    for input_file, size in zip(inputs, sizes, strict=True):
        if not partitions or filled + size > capacity:
            partitions.append([])
            filled = 0
        partitions[-1].append(input_file)
        filled += size
    return partitions
