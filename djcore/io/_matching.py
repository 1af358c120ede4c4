"""Finds a schema's columns in a file, which may order or spell them in another way."""

from __future__ import annotations

import re
from typing import NamedTuple

from .._errors import listed, warn
from ..text import TEXTS
from ._chunks import Chunk
from ._data import Schema
from ._names import LABELS, LIKELY_LABELS, SEQUENCES, Names
from ._roles import choose_roles, given
from ._values import strings


class Match(NamedTuple):
    """The file's own names. A feature is None where rows of JSON happen to lack it."""

    label: str | None
    id: str | None
    features: list[str | None]


def match(chunk: Chunk, schema: Schema, first: bool) -> Match:
    """`first` says that no row of this file has been matched yet."""
    origin, options, names = chunk.origin, chunk.origin.options, list(chunk.columns)
    find, wanted = Names(names), [name for name, _ in schema["columns"]]
    predicting = options.like is not None

    def flagged(value: str | None, flag: str) -> str | None:
        if not value or not predicting or (flag == "--label" and chunk.matrix is not None):
            return None
        return (
            given(names, value, flag, origin) if first or not origin.ragged else find.given(value)
        )

    label, id_ = flagged(options.label or None, "--label"), flagged(options.id, "--id")
    features: list[str | None] = []
    own_label = own_id = None
    if chunk.matrix is not None:
        own_label = find.find("label")
    elif schema["kind"] == "matrix":
        own_label, own_id = label or find.first(LABELS), id_ or find.find("id")
        features = [name for name in names if name not in (own_label, own_id)]
    else:
        by_name = origin.header and schema["header"]
        place = {} if by_name else _by_position(names, schema, id_)
        locate = find.find if by_name else lambda name: place.get(name or "")
        features = [locate(name) for name in wanted]
        own_label, own_id = locate(schema["label"]), locate(schema["id"])
        if schema["kind"] != "table":
            usual = find.first(TEXTS if schema["kind"] == "text" else SEQUENCES)
            text = flagged(options.text[0] if options.text else None, "--text")
            text = text or (features[0] if by_name else None) or usual
            if text is None and features[0] and _is_wordiest(chunk, features[0]):
                text = features[0]
            if text is None and (first or not origin.ragged):
                return _afresh(chunk, schema, label, id_)
            if text != features[0] and not by_name:
                own_label = own_id = None
            features = [text]
            own_label = own_label or find.first((*LABELS, *LIKELY_LABELS), features)
            if own_label is None and len(names) == 2 and not origin.header:
                own_label = next((name for name in names if name not in (text, id_)), None)
        missing = [name for name, found in zip(wanted, features, strict=True) if found is None]
        if missing and (not origin.ragged or (first and len(missing) == len(wanted))):
            raise _lacks(missing, names, chunk, schema)
        if origin.header:
            own_label = own_label or find.first(LABELS[:-1], features)
            own_id = own_id or find.first(["id"], features)
    if first and schema["kind"] in ("table", "matrix") and schema["width"] > 1:
        _warn_of_position(chunk, schema, features)
    return Match(label or own_label, id_ or own_id, features)


def _warn_of_position(chunk: Chunk, schema: Schema, features: list[str | None]) -> None:
    """Where one side alone has names, nothing shows that the order is the same."""
    origin = chunk.origin
    here = [name or "" for name in features] if origin.header else []
    trained = [name for name, _ in schema["columns"]] if schema["header"] else []
    if bool(here) != bool(trained) and not _are_numbered(here or trained):
        lacking = "the training data has" if here else "it has"
        warn(
            f"{origin.name}: {lacking} no column names, so the columns are matched by position, "
            f"in the order {listed(here or trained)}."
        )


def _are_numbered(names: list[str]) -> bool:
    """As `pixel0`, `pixel1`... are."""
    found = [re.fullmatch(r"(\D*)(\d{1,9})", name) for name in names]
    parts = [(part[1], int(part[2]) - k) for k, part in enumerate(found) if part]
    return len(parts) == len(names) and len(set(parts)) == 1


def _by_position(names: list[str], schema: Schema, id_: str | None) -> dict[str, str]:
    """Without names, a file must have the training file's columns, or those less the label."""
    every = schema["names"]
    layouts = (
        every,
        [name for name in every if name != schema["label"]],
        [name for name, _ in schema["columns"]],
    )
    if id_ is not None and schema["id"] is None:
        names = [name for name in names if name != id_]
    for layout in layouts:
        if len(layout) == len(names):
            return dict(zip(layout, names, strict=True))
    return {}


def _is_wordiest(chunk: Chunk, name: str) -> bool:
    words = {
        other: sum(len(text[:1000].split()) for text in strings(cells[:200]))
        for other, cells in chunk.columns.items()
    }
    return words[name] == max(words.values())


def _afresh(chunk: Chunk, schema: Schema, label: str | None, id_: str | None) -> Match:
    """A model of text needs one column, whatever its name."""
    if len(chunk.columns) == 1 and not chunk.origin.ragged:
        return Match(None, None, list(chunk.columns))
    roles = choose_roles(chunk.columns, chunk.origin, complete=True)
    texts = [name for name, kind in roles.types.items() if kind in ("text", "sequence")]
    if len(texts) != 1:
        raise _lacks([schema["columns"][0][0]], list(chunk.columns), chunk, schema)
    return Match(label or roles.label, id_ or roles.id, [texts[0]])


def _lacks(missing: list[str], names: list[str], chunk: Chunk, schema: Schema) -> Exception:
    origin = chunk.origin
    if schema["kind"] != "table":
        return origin.error(f"it is not clear which of {listed(names)} is the text. Pass --text.")
    if not (origin.header and schema["header"]):
        return origin.error(
            f"it has {len(names):,} columns, and the training file had {len(schema['names']):,}. "
            "Without a header in both, they must agree. See --header and --delimiter."
        )
    return origin.error(
        f"it lacks the column{'s' * (len(missing) > 1)} {listed(missing)}. It has {listed(names)}."
    )
