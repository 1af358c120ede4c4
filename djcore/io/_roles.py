"""Decides from a table's first rows which column is the label, which the text, and so on."""

from __future__ import annotations

import re
from typing import NamedTuple

from .._errors import listed, quoted, warn
from .._kernels import Array
from ..text import TEXTS, is_prose
from ._chunks import FileState, objects
from ._names import LABELS, LIKELY_LABELS, SEQUENCES, SPLITS, Names, fold
from ._values import NUMBER, canonical, distinct, is_tidy, strings

_PARTS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", ""}
_RESIDUES = re.compile(r"[A-Za-z*.\-]*")
_BASES = re.compile(r"[ACGTUN\-]", re.IGNORECASE)
# As in `label` and `label_text`.
_ALIASES = ("text", "name", "id", "str")
_MOST_NUMBERED_CLASSES = 100
_FEWEST_ROWS_FOR_CONSTANT = 8
# With more values than this, as ages have, a first column is no rival to the last.
_MOST_RIVAL_CLASSES = {"number": 10, "category": 30}


class Roles(NamedTuple):
    label: str | None
    id: str | None
    #: The type of each column that goes into X.
    types: dict[str, str]
    notes: list[str]


def given(names: list[str], wanted: str, flag: str, origin: FileState) -> str:
    if (found := Names(names).given(wanted)) is None:
        raise origin.error(f"{flag} names {quoted(wanted)}, but the columns are {listed(names)}.")
    return found


def choose_roles(sample: dict[str, Array], origin: FileState, complete: bool) -> Roles:
    """`complete` says that the sample is all of the data."""
    options, names = origin.options, list(sample)
    sample = {
        name: cells if fold(name) == "text" else _tidy(cells) for name, cells in sample.items()
    }
    label = given(names, options.label, "--label", origin) if options.label else None
    id_ = given(names, options.id, "--id", origin) if options.id else None
    types = {given(names, name, "--text", origin): "text" for name in options.text}
    types |= {given(names, n, "--categories", origin): "category" for n in options.categories}
    left_out = {given(names, name, "--ignore", origin): "as asked" for name in options.ignore}
    if label is not None and (label in types or label in left_out):
        raise origin.error(f"the column {quoted(label)} is named by --label and by another flag.")
    fixed, find = {label, id_, *types, *left_out}, Names(names)
    seeks_label = options.label is None and options.labels is None
    if label is None and (named := find.first(LABELS[:-1], fixed)):
        if seeks_label:
            label = named
        else:
            left_out[named] = "named as a label"
    id_ = id_ or find.first(["id"], fixed)
    for name in names:
        if name in fixed or name in (label, id_) or name in left_out:
            continue
        if (
            label
            and fold(name).removeprefix(fold(label)) in _ALIASES
            and fold(name) not in _ALIASES
        ):
            left_out[name] = "the label again"
        elif fold(name) in SPLITS and (
            fold(name) == "split"
            or (options.split and name == find.first(SPLITS))
            or _is_split(sample[name])
        ):
            left_out[name] = "it marks the split" + (
                "" if options.split else "; --split takes one part"
            )
        elif (
            _is_empty(sample[name])
            and (complete or name.startswith("Unnamed: "))
            and len(names) > 1
        ):
            left_out[name] = "empty"
        else:
            types[name] = _type(sample[name], name, origin)
    types = {name: types[name] for name in names if name in types}
    free = [name for name in types if name not in fixed]
    serial = [name for name in free if _names_rows(sample[name], name, types[name])]
    constant = [
        name
        for name in free
        if complete and types[name] == "category" and _is_constant(sample[name])
    ]
    notes = []
    if label is None and seeks_label:
        others = [
            name for name in free if name not in serial and types[name] in ("number", "category")
        ]
        others = [name for name in others if name not in constant] or others
        label = _guess_label(sample, types, others, origin) if len(types) > 1 else None
        if label is not None:
            del types[label]
            notes.append(f"The label was taken to be {quoted(label)}; --label names another.")
    for name in constant:
        if name != label and len(types) > 1:
            del types[name]
            left_out[name] = "the same in every row"
    if serial and len(serial) == len(types):
        serial.pop()  # Something must be left to learn from.
    for name in serial:
        del types[name]
        if id_ is None:
            id_ = name
        else:
            left_out[name] = "it only names the rows"
    if not types:
        raise origin.error(f"it has no column to learn from, among {listed(names)}. See --text.")
    if len(types) > 1:
        types = {name: "text" if kind == "sequence" else kind for name, kind in types.items()}
    elif types[only := next(iter(types))] == "category" and only in free:
        # Strings that mostly differ would teach nothing as categories.
        types[only] = "text" if 2 * len(set(sample[only])) > len(sample[only]) else "category"
    for reason in dict.fromkeys(left_out.values()):
        notes.append(
            f"Left out: {listed(n for n in left_out if left_out[n] == reason)} ({reason})."
        )
    return Roles(label, id_, types, notes)


def _tidy(cells: Array) -> Array:
    """As strings, with one object for each value, which makes every later pass much quicker."""
    if cells.dtype.kind in "iuf" or is_tidy(cells):
        return cells
    written = strings(cells)
    return objects(list(map(dict[str, str]().setdefault, written, written)))


def _is_empty(cells: Array) -> bool:
    return not (any(strings(cells[:10])) or any(strings(cells)))


def _is_constant(cells: Array) -> bool:
    return len(cells) >= _FEWEST_ROWS_FOR_CONSTANT and len(distinct(cells)) == 1


def _is_split(cells: Array) -> bool:
    return {text.lower() for text in distinct(cells)} <= _PARTS


def _type(cells: Array, name: str, origin: FileState) -> str:
    if origin.format in ("fasta", "fasttext", "lines", "folder"):
        return "sequence" if name == "sequence" else "text"
    if fold(name) == "text":
        return "text"
    from ._numbers import quantity

    if kind := quantity(cells):
        return kind
    values = list(filter(None, strings(cells)))
    unique = list(dict.fromkeys(values))
    spread = [text[:500] for text in unique[:: max(1, len(unique) // 1000)]]
    length = sum(map(len, spread)) / len(spread)
    if all(map(_RESIDUES.fullmatch, spread)):
        one_case = all(text.isupper() or text.islower() for text in spread)
        # Soft-masked DNA has its repeats in lower case.
        bases = len(_BASES.findall("".join(spread))) >= 0.9 * length * len(spread)
        if (fold(name) in SEQUENCES and length > 3) or (length >= 20 and (one_case or bases)):
            return "sequence"
    return "text" if is_prose(values, fold(name) in TEXTS) else "category"


def _names_rows(cells: Array, name: str, kind: str) -> bool:
    if kind in ("text", "sequence"):
        return False
    from ._numbers import names_rows

    return name in ("Unnamed: 0", "__index_level_0__") or names_rows(cells, name, kind)


def _n_classes(cells: Array, kind: str) -> int:
    """How many classes the column would make, or 0 if it does not look like classes."""
    written = [text for text in strings(cells) if text]
    values = {canonical(text, comma=True) or "" for text in set(written)}
    if kind == "number":
        whole = all(v.lstrip("-").isdigit() for v in values if NUMBER.fullmatch(v))
        if not whole or len(values) > _MOST_NUMBERED_CLASSES:
            return 0
    few = len(values) <= max(2, len(written) / 2) or (kind != "number" and len(written) < 8)
    return len(values) if few and len(values) > 1 else 0


def _guess_label(
    sample: dict[str, Array], types: dict[str, str], others: list[str], origin: FileState
) -> str | None:
    """`others` are the columns that are neither text nor ids."""
    if not others:
        return None
    if len(others) == 1 and ("text" in types.values() or "sequence" in types.values()):
        return others[0]
    first, last = others[0], others[-1]
    n_first, n_last = (_n_classes(sample[name], types[name]) for name in (first, last))
    # In a handful of rows any words could be classes, but not beside some that repeat.
    if n_first and n_last == len(sample[last]) and types[last] == "category":
        longer = len("".join(sample[last])) > len("".join(strings(sample[first])))
        if n_first < n_last or (longer and not origin.header and len(others) == 2):
            n_last = 0
    named = Names(others).first(("y", *LIKELY_LABELS))
    if named is not None and _n_classes(sample[named], types[named]):
        if named == last or not n_last or fold(named) in ("y", "sentiment", "outcome"):
            return named
        raise _in_doubt(named, last, origin)
    if n_first and n_last and first != last:
        numbered = types[last] == "number"
        if (numbered or not origin.header) and n_first < n_last:
            raise _in_doubt(first, last, origin)
        # An image's last pixel has few values too.
        if numbered and (len(others) > 100 or (types[first] == "category" and n_last > 2)):
            raise _in_doubt(first, last, origin)
        if n_first <= max(n_last, _MOST_RIVAL_CLASSES[types[first]]):
            warn(
                f"{origin.name}: the label was taken to be {quoted(last)}, but it could be "
                f"{quoted(first)}. Name it with --label."
            )
    return last if n_last else first if n_first else None


def _in_doubt(one: str, other: str, origin: FileState) -> Exception:
    return origin.error(
        f"the label may be in the column {quoted(one)} or {quoted(other)}. Name it with --label."
    )
