"""What reading gives back."""

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NotRequired, TypedDict

import numpy as np

from .._errors import listed, plural, printable, quoted
from .._kernels import Array


class Schema(TypedDict):
    """How a training file was read, as plain JSON. Pass it as `like` to read others that way."""

    #: "text", "table", "matrix" or "sequences".
    kind: str
    label: str | None
    id: str | None
    #: [name, type] for each column of X: "number", "date", "category", "text" or "sequence".
    columns: list[list[str]]
    #: The file's columns in order, with those left out. Without a header they are "1", "2"...
    names: list[str]
    header: bool
    delimiter: str | None
    decimal: str
    width: int
    sparse: bool
    index_base: int | None
    #: Whether a row may have several labels.
    multilabel: NotRequired[bool]
    #: How labels are written: a separator, "list", "indicators" for a list of 0 and 1, "columns"
    #: for names in several columns, or "none" if a cell is one label whatever it holds.
    label_format: NotRequired[str]
    #: The labels' columns, if there are several. `label` is then None.
    label_columns: NotRequired[list[str]]
    #: By column: a number's unit, such as "$" or "h:mm", or a date's order, such as "dmy".
    formats: NotRequired[dict[str, str]]
    #: The rows that were skipped under the header, such as a survey's questions.
    subheaders: NotRequired[list[list[str]]]
    #: The labels, if each line started with one.
    first_words: NotRequired[list[str]]
    #: The names for the labels 0, 1, 2..., if the file gave them.
    class_names: NotRequired[list[str]]
    sheet: NotRequired[str]


def blank_schema() -> Schema:
    """A schema with default values, for the caller to fill in."""
    return Schema(
        kind="matrix",
        label=None,
        id=None,
        columns=[],
        names=[],
        header=True,
        delimiter=None,
        decimal=".",
        width=1,
        sparse=False,
        index_base=None,
    )


def is_schema(value: Any) -> bool:
    """Model files hold schemas, so a key that is added later must not be required here."""
    return isinstance(value, dict) and value.keys() >= Schema.__required_keys__


def as_tuple(label: Any) -> tuple[str, ...]:
    """A row's labels, given as a tuple, as one label or as None."""
    return label if isinstance(label, tuple) else () if label is None else (label,)


def as_tuples(y: Array) -> Array:
    """`as_tuple` of each of (n_rows,) labels. Equal rows share one tuple."""
    rows = y.tolist()
    tuples = {label: as_tuple(label) for label in set(rows)}
    return np.fromiter(map(tuples.__getitem__, rows), object, len(rows))


@dataclass(eq=False, repr=False)
class Data:
    """Rows that were read.

    Attributes
    ----------
    X : list of str for text and sequences, a DataFrame for a table, CSR or ndarray for a matrix
    y : ndarray of str, with None where a row has no label; None if there is no label column
        If `multilabel`, each row has a tuple of str, which may be empty.
    ids : list of str, or None if there is no id column
    schema : dict
    splits : ndarray of str, or None if there is no column such as `split`
    """

    X: Any
    y: Array | None
    ids: list[str] | None
    schema: Schema
    splits: Array | None = None
    #: For each chunk: the file's name, its unit (such as "line"), and the rows' numbers.
    _places: list[tuple[str, str, Array]] = field(default_factory=list)
    _files: dict[str, str] = field(default_factory=dict)
    _notes: list[str] = field(default_factory=list)
    #: If these rows are a sample, how many it was drawn from.
    _drawn_from: int = 0

    def __len__(self) -> int:
        return sum(len(rows) for _, _, rows in self._places)

    def __repr__(self) -> str:
        return f"<Data: {self.kind}, {plural(len(self), 'row')}>"

    @property
    def kind(self) -> str:
        """One of "text", "table", "matrix" and "sequences"."""
        return self.schema["kind"]

    @property
    def multilabel(self) -> bool:
        """Whether `y` holds a tuple of labels for each row."""
        return self.schema.get("multilabel", False)

    def as_multilabel(self) -> "Data":
        """These rows with a tuple of labels each."""
        if self.multilabel:
            return self
        y = None if self.y is None else as_tuples(self.y)
        return replace(self, y=y, schema=self.schema | {"multilabel": True})

    @property
    def text_columns(self) -> list[str]:
        """The names of the columns that hold free text."""
        return [name for name, kind in self.schema["columns"] if kind == "text"]

    def subset(self, kept: Array) -> "Data":
        """The rows at which a boolean array is true."""
        kept = np.asarray(kept)
        if kept.dtype != bool or kept.shape != (len(self),):
            raise ValueError(f"kept must be a boolean array with {len(self):,} entries.")
        if kept.all():
            return self

        def cut(cells: Any) -> Any:
            if isinstance(cells, list):
                return list(itertools.compress(cells, kept.tolist()))
            return None if cells is None else cells[kept]

        ends = np.cumsum([len(rows) for _, _, rows in self._places])
        chunks = zip(self._places, np.split(kept, ends[:-1]), strict=True)
        return replace(
            self,
            X=cut(self.X).reset_index(drop=True) if self.kind == "table" else cut(self.X),
            y=cut(self.y),
            ids=cut(self.ids),
            splits=cut(self.splits),
            _places=[(name, unit, rows[mask]) for (name, unit, rows), mask in chunks],
        )

    def where(self, row: int) -> str:
        """The place of X's row in its file, such as "train.csv, line 12"."""
        row = range(len(self))[row]
        for name, unit, rows in self._places:
            if row < len(rows):
                return printable(f"{name}, {unit} {rows[row]}" if unit else str(rows[row]))
            row -= len(rows)
        raise AssertionError

    @property
    def description(self) -> str:
        """A few lines on what was read, and which columns were taken for what."""
        return self._described(len(self), None if self.y is None else Counter(self.y.tolist()))

    def _described(self, n_rows: int, labels: Counter[Any] | None) -> str:
        """`labels` counts the rows that have each value of `y`, or each single label."""
        files = [f"{name} ({format_name})" for name, format_name in self._files.items()]
        more = f" and {len(files) - 3:,} more" if len(files) > 3 else ""
        lines = [f"Read {plural(n_rows, 'row')} from {', '.join(files[:3])}{more}."]
        lines.append("Label: none." if labels is None else self._described_labels(n_rows, labels))
        if self.kind == "matrix":
            storage = "Sparse" if self.schema["sparse"] else "Dense"
            lines.append(f"{storage} matrix: {plural(self.schema['width'], 'column')}.")
        for kind, title in _TITLES.items():
            if names := [name for name, dtype in self.schema["columns"] if dtype == kind]:
                lines.append(f"{title}: {listed(names, 12)}.")
        if formats := [f"{n}: {form}" for n, form in self.schema.get("formats", {}).items()]:
            lines.append(f"Units and orders: {listed(formats, 12)}.")
        if self.ids is not None and self.schema["id"] is not None:
            lines.append(f"Id: {quoted(self.schema['id'])}.")
        return "\n".join(map(printable, lines + self._notes))

    def _described_labels(self, n_rows: int, labels: Counter[Any]) -> str:
        n_classes = len({label for row in labels for label in as_tuple(row)})
        name, n_blank = self.schema["label"], labels[None] + labels[()]
        column = "" if name is None else quoted(name) + ", "
        blank = f"; {plural(n_blank, 'row')} with none" if n_blank else ""
        if not (self.multilabel or tuple in map(type, labels)):
            return f"Label: {column}{n_classes:,} class{'es' * (n_classes != 1)}{blank}."
        mean = sum(len(as_tuple(row)) * n for row, n in labels.items()) / max(1, n_rows)
        return (
            f"Label: {column}several labels a row; {plural(n_classes, 'label')}, "
            f"{mean:.2f} a row on average{blank}."
        )


_TITLES = {
    "text": "Text",
    "sequence": "Sequences",
    "number": "Numbers",
    "date": "Dates",
    "category": "Categories",
}
