"""Several labels a row: in a list, in one cell, or in a column each."""

import ast
import contextlib
import itertools
import json
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from .._errors import listed, quoted, warn
from .._kernels import Array
from ._chunks import Chunk, FileState, objects
from ._data import Schema
from ._names import LABEL_LISTS, ColumnNames, fold
from ._values import NUMBER, canonical, categories, distinct, factorize, list_cells, strings

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_BRACKETS = re.compile(r"\[(.*)\]|\((.*)\)|\{(.*)\}|set\(()\)", re.DOTALL)
_NAME_IN_BRACKETS = re.compile(r"""[\[({](?=.*[^\W\d])[^'"]*+""")
_TRUE, _FALSE = {"1", "true", "yes", "y", "x"}, {"0", "false", "no", "n", ""}
_BITS = {"0", "1", "true", "false"}
# The other formats have their own way to write several labels.
_CELL_FORMATS = ("csv", "tsv", "jsonl", "parquet", "excel", "arff")


def infer_label_format(cells: Array, schema: Schema, chunk: Chunk) -> list[str]:
    """Sets `label_format` and `multilabel` from the first rows' labels, and returns notes."""
    file, notes = chunk.file, []
    found = file.options.label_separator
    if found is None and _has_cells(chunk):
        found = detect_format(cells, schema["label"], file)
        texts = sorted(distinct(cells[~list_cells(cells)]))
        if found == "indicators":
            notes.append("Lists of 0 and 1 mark the labels, which are numbered from 0.")
        elif found:
            how = "read as lists" if found == "list" else f"split at {quoted(found)}"
            notes.append(f"The labels' cells are {how}; --label-separator none keeps them whole.")
        elif example := next(
            ((t, s) for s in "|;,/" for t in texts if s in t and _parts(t, s)[1:]), None
        ):
            text, separator = example
            found = "none" if separator == "|" else None
            notes.append(
                f"{quoted(text)} is taken as one label; --label-separator '{separator}' splits it."
            )
    if found:
        schema["label_format"] = found
    forced = file.options.label_separator not in (None, "none")
    if forced or tuple in set(map(type, row_labels(chunk, cells, schema))):
        schema["multilabel"] = True
    return notes


def detect_format(cells: Array, name: str | None, file: FileState) -> str | None:
    """A column's `label_format`, or None if nothing shows that its cells need to be split."""
    is_list = list_cells(cells)
    values = distinct(cells[~is_list]) - {""}
    lists = [strings(objects(cell)) for cell in cells[is_list]]
    parsed = {text: items for text in values if (items := _parse_list(text)) is not None}
    lengths, plural_name = (
        set(map(len, [*lists, *parsed.values()])),
        fold(name or "") in LABEL_LISTS,
    )
    if len(parsed) == len(values) and len(lengths) == 1 and min(lengths) > 1:
        marks = set(itertools.chain(*lists, *parsed.values()))
        if set(map(canonical, marks)) <= _BITS:
            return "indicators"
    # Intervals such as [0, 10] are classes.
    unquoted = parsed and len(parsed) == len(values) and (len(lengths) > 1 or plural_name)
    if unquoted or any(map(_QUOTED.search, parsed)):
        return "list"
    for separator in "|;," + " " * (fold(name or "") == "tags"):
        rows = _split_rows(values, separator, file)
        if _recombine(rows, values):
            return separator
        if separator == "|" and rows and (plural_name or not _are_paths(rows, values)):
            return separator
        parts = [part for row in rows for part in row] + list(values)
        shared = len(set(parts)) < len(parts)
        if separator != " " and plural_name and shared and 3 * len(rows) >= len(values):
            return separator
    return None


def _split_rows(values: Collection[str], separator: str, file: FileState) -> list[list[str]]:
    """The parts of each value that has several. Numbers with decimal commas have none."""
    rows = [
        parts for text in values if separator in text and (parts := _parts(text, separator))[1:]
    ]
    decimal = re.compile(r"[+-]?\d+,\d+" if file.has_decimal_commas else r"[+-]?\d+,(0+|50*)")
    return [] if all(decimal.fullmatch(separator.join(row)) for row in rows) else rows


def _recombine(rows: list[list[str]], values: Collection[str]) -> bool:
    """Whether later parts mostly come first or alone elsewhere, as those of a name do not."""
    firsts = {row[0] for row in rows}.union(values)
    return bool(rows) and 2 * sum(not firsts.isdisjoint(row[1:]) for row in rows) >= len(rows)


def _are_paths(rows: list[list[str]], values: Collection[str]) -> bool:
    """Whether each part always follows the same one and is never alone, as in `Home|Garden`."""
    pairs = {pair for row in rows for pair in itertools.pairwise(row)}
    alone = any(part in values for row in rows for part in row)
    return not alone and len({child for _, child in pairs}) == len(pairs)


def warn_of_unsplit(file: FileState, classes: set[str], schema: Schema) -> None:
    """The first rows may not show what all the classes together do."""
    if file.options.label_separator or schema.get("label_format") == "none":
        return
    for separator in "|;,/":
        if _recombine(rows := _split_rows(classes, separator, file), classes):
            warn(
                f"{file.name}: {quoted(separator.join(min(rows)))} is taken as one label, but its "
                f"parts are labels too. Pass --label-separator '{separator}' or none."
            )


def _parts(text: str, separator: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split(separator))))


def _parse_list(text: str) -> list[str] | None:
    """The items of a list, tuple or set as Python, NumPy or JSON writes it. None if it is not."""
    if re.fullmatch(r"[01]([,;| ]++[01]){2,}+", text):
        return re.findall("[01]", text)
    if not (brackets := _BRACKETS.fullmatch(text)):
        return None
    inner = brackets[brackets.lastindex or 0]
    if re.fullmatch(r"(?:[\s,)]|np\.str_\()*+", _QUOTED.sub("", inner)):
        with contextlib.suppress(ValueError, SyntaxError):
            return list(map(_unquoted, _QUOTED.findall(inner)))
    inner = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", inner)
    if re.search(r"[][(){}]", inner):
        return None
    return inner.split() if re.fullmatch(r"[\d\s.]*", inner) else _parts(inner, ",")


def _unquoted(item: str) -> str:
    if "\\" not in item:
        return item[1:-1]
    return str(json.loads(item) if item[0] == '"' else ast.literal_eval(item))


def _has_cells(chunk: Chunk) -> bool:
    return chunk.file.format in _CELL_FORMATS or chunk.labels is not None


def row_labels(chunk: Chunk, cells: Array, schema: Schema) -> Array:
    """(n_rows,) None, a label, or a tuple of two or more different labels."""
    # `djcore predict` joins labels with bars.
    learnt = schema.get("label_format", "|" if schema.get("multilabel") else "none")
    form = chunk.file.options.label_separator or (learnt if _has_cells(chunk) else "none")
    if not list_cells(cells).any():
        if form == "none":
            return categories(chunk, cells)
        codes, values = factorize(cells)
        labels = [_labels_of(text, form, chunk.file.has_decimal_commas) for text in values]
        return np.asarray(objects(labels)[codes])
    keys = [tuple(cell) if type(cell) is list else cell for cell in cells.tolist()]
    found = {key: _labels_of(key, form, chunk.file.has_decimal_commas) for key in set(keys)}
    return objects([found[key] for key in keys])


def _labels_of(cell: Any, form: str, comma: bool) -> str | tuple[str, ...] | None:
    is_list, has_lists = type(cell) is tuple, form in ("list", "indicators", "columns")
    items = strings(objects(cell if is_list else [cell]))
    if not is_list and form != "none":
        # Among other labels, `[deleted]` is a name.
        may_be_list = has_lists or not _NAME_IN_BRACKETS.fullmatch(items[0])
        parsed = _parse_list(items[0]) if may_be_list else None
        items = _parts(items[0], "|" if has_lists else form) if parsed is None else parsed
    names = [canonical(item.strip(), comma) for item in items]
    # Three or more of 0 and 1 are no list of names, whatever the training file had.
    by_position = form == "indicators" or (form != "none" and len(names) > 2)
    if by_position and len(names) > 1 and set(names) <= _BITS:
        names = [str(k) for k, name in enumerate(names) if name in _TRUE]
    labels = tuple(dict.fromkeys(filter(None, names)))
    return labels if len(labels) > 1 else labels[0] if labels else None


def _flags(cells: Array) -> dict[str, bool | None]:
    """For each distinct cell, whether it says yes. None if it says neither yes nor no."""
    spelt = {text: (canonical(text, comma=True) or "").lower() for text in distinct(cells)}
    return {t: s in _TRUE if s in _TRUE or s in _FALSE else None for t, s in spelt.items()}


def is_indicator(cells: Array) -> bool:
    """Whether a column holds only 0 and 1, or their like."""
    return None not in _flags(cells[:20]).values() and None not in _flags(cells).values()


def label_prefix(name: str) -> str:
    """The `label_` of `label_toxic` or the `cats.` of `cats.toxic`, or else ""."""
    usual = r"(labels?|tags?|cats|targets?|class(es)?)([._: -]+(?=.)|(?=\d))"
    found = re.match(rf"(?i){usual}|(\w+\.)*(cats|{'|'.join(LABEL_LISTS)})\.(?=.)", name)
    return found[0] if found else ""


def infer_label_columns(head: list[Chunk], names: list[str], schema: Schema) -> list[str]:
    """As `infer_label_format`, for labels in several columns."""
    schema["label_columns"] = names
    found = [(chunk, ColumnNames(chunk.columns).find_all(names)) for chunk in head]
    cells = (chunk.columns[name] for chunk, columns in found for name in columns)
    values = {text: flag for column in cells for text, flag in _flags(column).items() if text}
    if values and all(flag is None and not NUMBER.fullmatch(t) for t, flag in values.items()):
        schema["label_format"] = "columns"
    # One label in every row makes ordinary classes.
    if any(
        len(set(filter(None, row))) != 1
        for chunk, columns in found
        for row in from_columns(chunk, columns, schema)
    ):
        schema["multilabel"] = True
    return [f"Label columns: {listed(names, 12)}; --label names others."]


def from_columns(chunk: Chunk, columns: dict[str, str], schema: Schema) -> Array:
    """(n_rows,) lists of labels. `columns` maps the file's names to the training file's."""
    rows: list[list[str]] = [[] for _ in range(len(chunk))]
    prefixes = set(map(label_prefix, schema.get("label_columns", columns.values())))
    prefix = prefixes.pop() if len(prefixes) == 1 else ""
    for column, name in columns.items():
        texts, flags = strings(chunk.columns[column]), _flags(chunk.columns[column])
        if schema.get("label_format") == "columns":
            for row, text in zip(rows, texts, strict=True):
                row.append(text)
            continue
        marks = [flags[text] for text in texts]
        if None in flags.values():
            k = marks.index(None)
            cause = f"the label column {quoted(column)} has {quoted(texts[k])}, not 0 or 1."
            raise chunk.error(cause + " See --label.", k)
        # `Class1` is a name, and `class_1` the class 1.
        label = name if prefix.isalpha() else name.removeprefix(prefix)
        for row in itertools.compress(rows, marks):
            row.append(label)
    return objects(rows)
