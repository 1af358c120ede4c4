"""Turns chunks into X, y and ids as a schema describes them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._errors import listed, plural, quoted, warn
from .._kernels import Array
from .._lazy import sparse
from . import _values
from ._chunks import Chunk, FileState, objects
from ._data import Schema, as_tuple, as_tuples
from ._labels import from_columns, row_labels, warn_of_unsplit
from ._matching import ColumnMatch, match
from ._names import SPLITS, ColumnNames
from ._numbers import infer_decimal_mark, parse_dates, parse_numbers

_MIN_CLASSES_TO_WARN = 10


class ConvertedChunk(NamedTuple):
    """Converted rows. For all but a matrix, X is a list of columns."""

    file: FileState
    rows: Array
    X: Any
    y: Array | None
    ids: Array | None
    splits: Array | None
    n_bytes: int
    #: Whether y holds tuples.
    multilabel: bool

    def part(self, start: int, stop: int) -> ConvertedChunk:
        """The rows from `start` up to `stop`."""
        rows, cut = self.rows[start:stop], slice(start, stop)
        X = [column[cut] for column in self.X] if isinstance(self.X, list) else self.X[cut]
        y, ids, splits = (a if a is None else a[cut] for a in (self.y, self.ids, self.splits))
        n_bytes = self.n_bytes * len(rows) // len(self.rows)
        return ConvertedChunk(self.file, rows, X, y, ids, splits, n_bytes, self.multilabel)


class Converter:
    """Converts the chunks of one or more files to one schema."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._file: FileState | None = None
        self._match = ColumnMatch(None, None, [], {})
        self._absent: list[int] = []
        self._warned = False
        self._classes: set[str] = set()
        self._n_labels = 0
        #: In training, it turns true at the first row with several labels.
        self._multilabel = schema.get("multilabel", False)

    def convert(self, chunks: Iterable[Chunk], check_labels: bool) -> Iterator[ConvertedChunk]:
        """With `check_labels`, it warns at the end if the labels do not look like classes."""
        yield from map(self._convert, chunks)
        self._end_file()
        # A partition of the training files has too few of the classes to judge.
        if self._file is not None and (check_labels or self._file.options.like is not None):
            warn_of_unsplit(self._file, self._classes, self.schema)
        if check_labels and self._file is not None:
            warn_about_labels(self._file, self._classes, self._n_labels)

    def _convert(self, chunk: Chunk) -> ConvertedChunk:
        file = chunk.file
        if file is not self._file or file.ragged:
            self._match_columns(chunk)
        found = self._match
        X = self._from_columns(chunk) if chunk.matrix is None else self._from_matrix(chunk)
        cells = chunk.columns.get(found.label or "") if chunk.labels is None else chunk.labels
        if found.label_columns and chunk.labels is None:
            cells = from_columns(chunk, found.label_columns, self.schema)
        y = None if cells is None or file.options.label is False else self._labels(chunk, cells)
        ids = None if found.id is None else objects(_values.strings(chunk.columns[found.id]))
        split = ColumnNames(chunk.columns).first(SPLITS, {found.label, found.id, *found.features})
        splits = None if split is None else _values.categories(chunk, chunk.columns[split])
        return ConvertedChunk(file, chunk.rows, X, y, ids, splits, chunk.n_bytes, self._multilabel)

    def _match_columns(self, chunk: Chunk) -> None:
        file, first = chunk.file, chunk.file is not self._file
        if first:
            self._end_file()
        found = match(chunk, self.schema, first)
        if not first:
            # Prefer the keys that this file's earlier rows had.
            new, old = ([m.label, m.id, *m.features] for m in (found, self._match))
            if len(new) == len(old):
                kept = [b if b in chunk.columns else a for a, b in zip(new, old, strict=True)]
                found = ColumnMatch(kept[0], kept[1], kept[2:], found.label_columns)
        self._file, self._match = file, found
        if "class_names" in file.layout:
            self.schema["class_names"] = file.layout["class_names"]
        absent = range(len(found.features)) if first else self._absent
        self._absent = [k for k in absent if k < len(found.features) and found.features[k] is None]
        if file.options.like is None and file.header and chunk.matrix is None:
            known = ColumnNames(self.schema["names"])
            used = {found.label, found.id, *found.features, *found.label_columns}
            extra = [name for name in chunk.columns if name not in used and not known.find(name)]
            if extra and not self._warned:
                self._warned = True
                warn(f"{file.name}: {listed(extra)} left out, which the first rows did not have.")

    def _end_file(self) -> None:
        if self._absent and self._file is not None:
            names = [self.schema["columns"][k][0] for k in self._absent]
            warn(f"{self._file.name}: no row has {listed(names)}, which counts as missing.")

    def _labels(self, chunk: Chunk, cells: Array) -> Array:
        y, limit = row_labels(chunk, cells, self.schema), chunk.file.options.max_classes
        counts = Counter(y.tolist())
        several = next((row for row in counts if isinstance(row, tuple)), None)
        if several and not self._multilabel and chunk.file.options.like is not None:
            raise chunk.error(
                f"it has several labels ({listed(several, 3)}), but the training data had only "
                "one a row.",
                y.tolist().index(several),
            )
        self._multilabel |= several is not None
        self._n_labels += sum(len(as_tuple(row)) * n for row, n in counts.items())
        labels = (label for row in counts for label in as_tuple(row))
        new = dict.fromkeys(label for label in labels if label not in self._classes)
        if len(self._classes) + len(new) > limit:
            last = list(new)[limit - len(self._classes)]
            raise chunk.error(
                f"{quoted(last)} makes over {limit:,} classes. If these are no labels, see "
                "--label; --max-classes lifts the limit.",
                next(k for k, row in enumerate(y) if last in as_tuple(row)),
            )
        self._classes.update(new)
        return as_tuples(y) if self._multilabel else y

    def _from_columns(self, chunk: Chunk) -> Any:
        kind, missing = self.schema["kind"], np.full(len(chunk), None)
        columns = [chunk.columns.get(name or "", missing) for name in self._match.features]
        if kind == "text":
            return [objects(_values.texts(columns[0]))]
        if kind == "sequences":
            return [objects(["".join(s.split()).upper() for s in _values.strings(columns[0])])]
        column_types = self.schema["columns"]
        if kind == "matrix":
            self._check_width(len(columns), chunk)
            column_types = [[name or "", "number"] for name in self._match.features]
        typed = list(zip(columns, column_types, strict=True))
        infer_decimal_mark([(chunk, [cells for cells, (_, dtype) in typed if dtype == "number"])])
        X, formats = [], self.schema.get("formats", {})
        for cells, (name, dtype) in typed:
            if dtype in ("number", "date"):
                parse = parse_numbers if dtype == "number" else parse_dates
                X.append(parse(chunk, cells, name, formats.get(name, "")))
            elif dtype == "category":
                X.append(_values.categories(chunk, cells))
            else:
                X.append(objects(_values.texts(cells)))
        return self._in_storage_format(np.column_stack(X)) if kind == "matrix" else X

    def _from_matrix(self, chunk: Chunk) -> Any:
        X, kind = chunk.matrix, self.schema["kind"]
        if any(dtype != "number" for _, dtype in self.schema["columns"]):
            expected = "a table with other columns too" if kind == "table" else kind
            raise chunk.file.error(f"it holds a matrix of numbers, but the model reads {expected}.")
        if chunk.file.format == "svmlight":
            X = self._reindex(chunk)
        self._check_width(X.shape[1], chunk)
        if not self.schema["sparse"] and not isinstance(X, np.ndarray):
            chunk.file.check_memory(8 * X.shape[0] * X.shape[1], "these rows, made dense,")
        X = self._in_storage_format(X)
        return X if kind == "matrix" else list(X.T.astype(np.float64))

    def _in_storage_format(self, X: Any) -> Any:
        if self.schema["sparse"] and isinstance(X, np.ndarray):
            return sparse.csr_matrix(X, dtype=np.float64)
        return X if self.schema["sparse"] or isinstance(X, np.ndarray) else X.toarray()

    def _check_width(self, width: int, chunk: Chunk) -> None:
        if width != self.schema["width"]:
            raise chunk.file.error(
                f"it has {plural(width, 'column')} besides any label, but the training data had "
                f"{self.schema['width']:,}."
                + (" If one is a label or an id, see --label and --id." * (chunk.matrix is None))
            )

    def _reindex(self, chunk: Chunk) -> Any:
        """Indices from 0, without the columns that the training data did not have."""
        file, X, width = chunk.file, chunk.matrix, self.schema["width"]
        candidates = (file.options.index_base, file.index_base, self.schema["index_base"])
        base = next((base for base in candidates if base is not None), None)
        if base is None:
            base = file.index_base = int(X.indices.all())
            if base and X.shape[1] != width + 1:
                warn(f"{file.name}: indices are taken to count from 1; see --index-base.")
        if base and not X.indices.all():
            raise chunk.error(
                "it has the index 0, but indices were taken to count from 1. If this file alone "
                "counts from 0, pass --index-base 0; if the training file does too, train with it.",
                int(np.searchsorted(X.indptr, np.argmin(X.indices), "right") - 1),
            )
        out_of_range = X.indices >= width + base
        note = f"Indices above {width + base - 1} are left out: the training data had none."
        if out_of_range.any() and note not in file.notes:
            file.notes.append(note)
        kept = ~out_of_range & (X.data != 0)
        indptr = np.append(0, np.cumsum(kept))[X.indptr]
        arrays = X.data[kept], X.indices[kept] - base, indptr
        return sparse.csr_matrix(arrays, (len(chunk), width))


def warn_about_labels(file: FileState, classes: set[str], n_labelled: int) -> None:
    """Warns if most labels are unique, or if two differ only in spelling."""
    if len(classes) >= _MIN_CLASSES_TO_WARN and 2 * len(classes) > n_labelled:
        warn(
            f"{file.name}: most labels are unique ({len(classes):,} classes in "
            f"{n_labelled:,} rows). If they are ids or amounts, see --label."
        )
    if lookalikes := _lookalikes(classes):
        warn(f"{file.name}: the labels {listed(lookalikes)} look alike, but count as two classes.")


def _lookalikes(classes: set[str]) -> list[str]:
    """Two labels that differ only in case, width or a final point."""
    seen: dict[str, str] = {}
    for label in sorted(classes):
        if seen.setdefault(key := _values.loose_spelling(label), label) != label:
            return [seen[key], label]
    return []
