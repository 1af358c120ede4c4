"""The state of a file being read, and the chunks of raw cells that every reader yields."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from .._errors import DataError, format_size
from .._kernels import Array
from .._limits import FREE_EXPANSION, memory_message
from ._options import Options

#: About how many bytes of a file make a chunk.
BLOCK = 1 << 20


@dataclass(eq=False)
class FileState:
    """One file: its name, the options, and what has been detected so far."""

    name: str
    options: Options
    format: str = ""
    #: What `Chunk.rows` counts. Empty if they are names, as in a folder.
    unit: str = "line"
    #: The line that decoding has reached.
    lineno: int = 1
    header: bool = True
    #: Whether rows may lack a column, as in JSON.
    ragged: bool = False
    delimiter: str | None = None
    #: Whether quotes enclose cells, once that is known.
    quotes: bool | None = None
    decimal: str | None = None
    index_base: int | None = None
    #: The type of each column whose format declares one, as ARFF does.
    types: dict[str, str] = field(default_factory=dict)
    #: As in `Schema`, for the columns whose unit or order only this file has shown.
    formats: dict[str, str] = field(default_factory=dict)
    #: Keys of `Schema` that the reader has set.
    layout: dict[str, Any] = field(default_factory=dict)
    #: Whether the reader itself has applied `split`.
    split_done: bool = False
    #: In prediction: whether the last read emptied a pipe, so that the next may block.
    pipe_empty: bool = False
    notes: list[str] = field(default_factory=list)
    #: All of the label file, if there is one.
    labels: Array | None = None

    @property
    def has_decimal_commas(self) -> bool:
        """Whether a label or category such as `1,0` is a number."""
        return self.decimal == "," or self.delimiter == ";"

    def error(self, cause: str, row: Any = None) -> DataError:
        """An error whose message names the file, and the row if one is given."""
        if row is None:
            return DataError(f"{self.name}: {cause}")
        return DataError(
            f"{self.name}, {self.unit} {row}: {cause}" if self.unit else f"{row}: {cause}"
        )

    @contextlib.contextmanager
    def temporary_file(self, fill: Callable[[IO[bytes]], Any]) -> Iterator[IO[bytes]]:
        """A file with no name, written by `fill` and rewound."""
        folder = self.options.temp_dir or tempfile.gettempdir()
        with contextlib.ExitStack() as stack:
            try:
                handle = stack.enter_context(tempfile.TemporaryFile(dir=folder))
                fill(handle)
                handle.seek(0)
            except OSError as error:
                # Closing would try the failed write again.
                with contextlib.suppress(OSError):
                    stack.close()
                raise self.error(
                    f"it needs a temporary file in {folder} ({error.strerror or error}). "
                    "See --temp-dir."
                ) from None
            yield handle

    def check_record(self, n_bytes: int, row: Any, advice: str = "") -> None:
        """Enforces `--max-record-size`."""
        if n_bytes > self.options.max_record_size:
            raise self.error(
                f"the record is over {format_size(self.options.max_record_size)}. {advice}"
                "--max-record-size lifts the limit.",
                row,
            )

    def check_memory(self, n_bytes: float, what: str, row: Any = None) -> None:
        """Enforces `--memory`."""
        if n_bytes > self.options.max_memory:
            raise self.error(memory_message(what, n_bytes, self.options.max_memory), row)

    def check_shape(self, n_rows: int, n_columns: int, row: Any = None) -> None:
        """Even an empty matrix costs a pointer a row, and its model two numbers a column."""
        what = f"a matrix of {n_rows:,} x {n_columns:,} and its model"
        self.check_memory(16 * (n_rows + n_columns), what, row)

    def check_expansion(self, compressed: int, uncompressed: int) -> None:
        """Enforces `--max-expansion`, given both sizes in bytes."""
        if uncompressed > max(FREE_EXPANSION, self.options.max_expansion * compressed):
            raise self.error(
                f"it unpacks to over {format_size(FREE_EXPANSION)}, and over "
                f"{self.options.max_expansion} times its size. --max-expansion lifts the limit."
            )


@dataclass
class Chunk:
    """Consecutive rows of one file. Each column is an (n_rows,) array of unconverted cells.

    They are objects, numbers, or UTF-8 as `split_cells` gives it; `_values.py` reads all three.
    """

    file: FileState
    #: (n_rows,) Where each row is in the file, in `file.unit`.
    rows: Array
    columns: dict[str, Array]
    #: (n_rows, n_features), dense or CSR, for the formats that hold a matrix.
    matrix: Any = None
    n_bytes: int = BLOCK
    #: From a label file.
    labels: Array | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, kept: Array) -> Chunk:
        """The rows at these positions."""
        return Chunk(
            self.file,
            self.rows[kept],
            {name: cells[kept] for name, cells in self.columns.items()},
            None if self.matrix is None else self.matrix[kept],
            self.n_bytes * len(kept) // len(self),
            None if self.labels is None else self.labels[kept],
        )

    def error(self, cause: str, position: int) -> DataError:
        """An error for the row at this position in the chunk."""
        return self.file.error(cause, self.rows[position])


def objects(values: Sequence[Any]) -> Array:
    """A 1-D object array, even if the values are lists."""
    return np.fromiter(values, object, len(values))


def drained(items: list[Any]) -> Iterator[Any]:
    """The items in order, each taken off the list so that it can be freed."""
    items.reverse()
    while items:
        yield items.pop()
