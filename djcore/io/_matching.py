"""Finds a schema's columns in a file, which may order or spell them in another way."""

import re
from typing import NamedTuple

from .._errors import listed, warn
from ..text import TEXT_COLUMN_NAMES
from ._chunks import Chunk
from ._data import Schema
from ._names import LABEL_LISTS, LABELS, LIKELY_LABELS, SEQUENCES, ColumnNames
from ._roles import choose_roles
from ._values import strings


class ColumnMatch(NamedTuple):
    """The file's own names. A feature is None where rows of JSON happen to lack it."""

    label: str | None
    id: str | None
    features: list[str | None]
    #: If the labels have several columns: each one's name here, and in the training file.
    label_columns: dict[str, str]


def match(chunk: Chunk, schema: Schema, first: bool) -> ColumnMatch:
    """Finds the schema's columns in a chunk. `first` says that it is its file's first."""
    file, options, names = chunk.file, chunk.file.options, list(chunk.columns)
    columns, wanted = ColumnNames(names), [name for name, _ in schema["columns"]]

    def flagged(value: str | None, flag: str) -> str | None:
        if not value or options.like is None:
            return None
        if first or not file.ragged:
            return columns.require(value, flag, file)
        return columns.find_flagged(value)

    named = []
    if options.like is not None and chunk.matrix is None:
        named = columns.find_labels(file, required=first or not file.ragged)
    label, id_ = named[0] if len(named) == 1 else None, flagged(options.id, "--id")
    trained = schema.get("label_columns", [])
    several = {name: ColumnNames(trained).find(name) or name for name in named if label is None}
    features: list[str | None] = []
    label_name = id_name = None
    if chunk.matrix is not None:
        label_name = columns.find("label")
    elif schema["kind"] == "matrix":
        label_name, id_name = label or columns.first(LABELS), id_ or columns.find("id")
        features = [name for name in names if name not in (label_name, id_name, *several)]
    else:
        by_name = file.header and schema["header"]
        place = {} if by_name else _by_position(names, schema, id_)
        locate = columns.find if by_name else lambda name: place.get(name or "")
        features = [locate(name) for name in wanted]
        label_name, id_name = locate(schema["label"]), locate(schema["id"])
        if not named and options.label is not False and chunk.labels is None:
            several = {found: name for name in trained if (found := locate(name))}
            if 0 < len(several) < len(trained) and not file.ragged:
                lacking = listed(name for name in trained if name not in several.values())
                raise file.error(f"it has some of the labels' columns, but not {lacking}.")
        if schema["kind"] != "table":
            common = columns.first(TEXT_COLUMN_NAMES if schema["kind"] == "text" else SEQUENCES)
            text = flagged(options.text[0] if options.text else None, "--text")
            text = text or (features[0] if by_name else None) or common
            if text is None and features[0] and _has_most_words(chunk, features[0]):
                text = features[0]
            if text is None and (first or not file.ragged):
                return _guess_text(chunk, schema, label, id_)._replace(label_columns=several)
            if text != features[0] and not by_name:
                label_name = id_name = None
            features = [text]
            label_name = label_name or columns.first((*LABELS, *LIKELY_LABELS), features)
            if label_name is None and len(names) == 2 and not file.header:
                label_name = next((name for name in names if name not in (text, id_)), None)
        missing = [name for name, found in zip(wanted, features, strict=True) if found is None]
        if missing and (not file.ragged or (first and len(missing) == len(wanted))):
            raise _missing_error(missing, names, chunk, schema)
        if file.header:
            label_name = label_name or columns.first(LABELS[:-1], features)
            if schema.get("multilabel"):
                label_name = label_name or columns.first(LABEL_LISTS, features)
            id_name = id_name or columns.first(["id"], features)
    if first and schema["kind"] in ("table", "matrix") and schema["width"] > 1:
        _warn_of_position(chunk, schema, features)
    return ColumnMatch(label or label_name, id_ or id_name, features, several)


def _warn_of_position(chunk: Chunk, schema: Schema, features: list[str | None]) -> None:
    """Where one side alone has names, nothing shows that the order is the same."""
    file = chunk.file
    in_file = [name or "" for name in features] if file.header else []
    trained = [name for name, _ in schema["columns"]] if schema["header"] else []
    if bool(in_file) != bool(trained) and not _are_numbered(in_file or trained):
        lacking = "the training data has" if in_file else "it has"
        warn(
            f"{file.name}: {lacking} no column names, so the columns are matched by position, "
            f"in the order {listed(in_file or trained)}."
        )


def _are_numbered(names: list[str]) -> bool:
    """As `pixel0`, `pixel1`... are."""
    found = [re.fullmatch(r"(\D*)(\d{1,9})", name) for name in names]
    parts = [(part[1], int(part[2]) - k) for k, part in enumerate(found) if part]
    return len(parts) == len(names) and len(set(parts)) == 1


def _by_position(names: list[str], schema: Schema, id_: str | None) -> dict[str, str]:
    """Without names, a file must have the training file's columns, or those less the label."""
    all_names = schema["names"]
    labels = {schema["label"], *schema.get("label_columns", ())}
    layouts = (
        all_names,
        [name for name in all_names if name not in labels],
        *([name for name in all_names if name not in ("split", *more)] for more in ((), labels)),
        [name for name, _ in schema["columns"]],
    )
    if id_ is not None and schema["id"] is None:
        names = [name for name in names if name != id_]
    for layout in layouts:
        if len(layout) == len(names):
            return dict(zip(layout, names, strict=True))
    return {}


def _has_most_words(chunk: Chunk, name: str) -> bool:
    words = {
        other: sum(len(text[:1000].split()) for text in strings(cells[:200]))
        for other, cells in chunk.columns.items()
    }
    return words[name] == max(words.values())


def _guess_text(chunk: Chunk, schema: Schema, label: str | None, id_: str | None) -> ColumnMatch:
    """A model of text needs one column, whatever its name."""
    if len(chunk.columns) == 1 and not chunk.file.ragged:
        return ColumnMatch(None, None, list(chunk.columns), {})
    roles = choose_roles(chunk.columns, chunk.file, complete=True)
    texts = [name for name, kind in roles.types.items() if kind in ("text", "sequence")]
    if len(texts) != 1:
        raise _missing_error([schema["columns"][0][0]], list(chunk.columns), chunk, schema)
    return ColumnMatch(label or roles.label, id_ or roles.id, [texts[0]], {})


def _missing_error(missing: list[str], names: list[str], chunk: Chunk, schema: Schema) -> Exception:
    file = chunk.file
    if schema["kind"] != "table":
        return file.error(f"it is not clear which of {listed(names)} is the text. Pass --text.")
    if not (file.header and schema["header"]):
        return file.error(
            f"it has {len(names):,} columns, and the training file had {len(schema['names']):,}. "
            "Without a header in both, they must agree. See --header and --delimiter."
        )
    return file.error(
        f"it lacks the column{'s' * (len(missing) > 1)} {listed(missing)}. It has {listed(names)}."
    )
