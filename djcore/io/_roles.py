"""Decides from a table's first rows which column is the label, which the text, and so on."""

import itertools
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from .._errors import listed, quoted, warn
from .._kernels import Array
from ..text import TEXT_COLUMN_NAMES, is_free_text
from ._chunks import FileState, objects
from ._labels import detect_format, is_indicator, label_prefix
from ._names import LABEL_LISTS, LABELS, LIKELY_LABELS, SEQUENCES, SPLITS, ColumnNames, fold
from ._numbers import infer_numeric_type, is_id_column
from ._values import (
    NUMBER,
    canonical,
    distinct,
    factorize,
    list_cells,
    plain_floats,
    spread,
    strings,
)

_SPLIT_VALUES = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", ""}
_RESIDUES = re.compile(r"[A-Za-z*.\-]*")
_BASES = re.compile(r"[ACGTUN\-]", re.IGNORECASE)
# As in `label` and `label_text`.
_ALIASES = ("text", "name", "id", "str")
_ID_NAME = re.compile(
    r"(?i)(\b|_|(?-i:(?=[A-Z])))([ug]*id|idx|key|no|nr|num|ref|row|url)s?\W*$"
    r"|^(id[\W_]|unnamed: |__)|(index|number|name|code|path|file|mail|phone)s?$"
)
_MAX_NUMERIC_CLASSES = 100
_MIN_ROWS_FOR_CONSTANT = 8
# With more values than this, as ages have, a first column is unlikely to be the label.
_MAX_FIRST_COLUMN_CLASSES = {"number": 10, "category": 30}


class ColumnRoles(NamedTuple):
    """Which columns are the label, the id and the features, with notes for the user."""

    label: str | None
    id: str | None
    #: The type of each column that goes into X.
    types: dict[str, str]
    notes: list[str]
    #: The labels' columns, if there are several. `label` is then None.
    label_columns: list[str]


def choose_roles(sample: dict[str, Array], file: FileState, complete: bool) -> ColumnRoles:
    """Applies the flags, then the rules in docs/guide/files.md. `complete`: the sample is every
    row."""
    options, names, columns = file.options, list(sample), ColumnNames(sample)
    raw = sample
    sample = {n: cells if fold(n) == "text" else _as_strings(cells) for n, cells in sample.items()}
    labels = columns.find_labels(file)
    label = labels[0] if labels else None
    id_ = columns.require(options.id, "--id", file) if options.id else None
    types = {columns.require(name, "--text", file): "text" for name in options.text}
    types |= {columns.require(n, "--categories", file): "category" for n in options.categories}
    left_out = {columns.require(name, "--ignore", file): "as asked" for name in options.ignore}
    if twice := next((name for name in labels if name in types or name in left_out), None):
        raise file.error(f"the column {quoted(twice)} is named by --label and by another flag.")
    flagged = {*labels, id_, *types, *left_out}
    seeks_label = options.label is None and options.labels is None
    if label is None and (named := columns.first(LABELS[:-1], flagged)):
        if seeks_label:
            label = named
        else:
            left_out[named] = "named as a label"
    id_ = id_ or columns.first(["id"], flagged)
    for name, cells in sample.items():
        if name in flagged or name in (label, id_) or name in left_out:
            continue
        folded = fold(name)
        if (
            label
            and not labels[1:]
            and folded.removeprefix(fold(label)) in _ALIASES
            and folded not in _ALIASES
        ):
            left_out[name] = "the label again"
        elif folded in SPLITS and (
            folded == "split"
            or (options.split and name == columns.first(SPLITS))
            or {text.lower() for text in distinct(cells)} <= _SPLIT_VALUES
        ):
            hint = "" if options.split else "; --split takes one part"
            left_out[name] = "it marks the split" + hint
        elif len(names) > 1 and (complete or name.startswith("Unnamed: ")) and _is_empty(cells):
            left_out[name] = "empty"
        elif name.startswith("Unnamed: ") and _filled(cells) < 0.25:
            left_out[name] = "unnamed and mostly empty"
        else:
            types[name] = _type(cells, name, file)
    types = {name: types[name] for name in names if name in types}
    unflagged = [name for name in types if name not in flagged]
    id_like = [name for name in unflagged if is_id_column(sample[name], name, types[name])]
    categorical = [name for name in unflagged if types[name] == "category"]
    constant = [name for name in categorical if complete and _is_constant(sample[name])]
    notes = []
    if label is None and seeks_label:
        others = [n for n in unflagged if n not in id_like and types[n] in ("number", "category")]
        labels = _guess_label_columns(sample, types, others, left_out)
        others = [name for name in others if name not in constant] or others
        # Few rows may have a label, but a nearly empty column is none.
        filled = [name for name in others if _filled(spread(sample[name])) > 0.15]
        others = filled or [n for n in others if _filled(sample[n]) * len(sample[n]) >= 20]
        if file.format == "arff" and file.types[names[-1]] == "category" and names[-1] in others:
            others = names[-1:]  # Weka's convention.
        if not labels and len(types) > 1:
            lists = _label_lists({name: raw[name] for name in unflagged}, file)
            if (label := _guess_label(sample, types, others, lists, file)) is not None:
                labels = [label]
                notes.append(f"The label was taken to be {quoted(label)}; --label names another.")
        types = {name: kind for name, kind in types.items() if name not in labels}
        left_out = {name: reason for name, reason in left_out.items() if name not in labels}
        id_like = [name for name in id_like if name not in labels]
    if len(labels) == 1 and is_indicator(sample[labels[0]]):
        for name in [name for name in unflagged if name in types and name not in id_like]:
            if len(types) > 1 and _is_twin(sample, labels[0], name):
                del types[name]
                left_out[name] = "the label again"
    for name in constant:
        if name in types and len(types) > 1:
            del types[name]
            left_out[name] = "the same in every row"
    if id_like and len(id_like) == len(types):
        id_like.pop()  # Something must be left to learn from.
    for name in id_like:
        if options.like is None and _has_pattern(sample[name], name, types[name]):
            warn(
                f"{file.name}: {quoted(name)} only names the rows, so it is not learnt from; but "
                f"its cells have a pattern, as in {listed(strings(sample[name][:2]))}. If they "
                "mean something, write them as numbers, or pass --text or --categories; if not, "
                "--id or --ignore."
            )
        del types[name]
        if id_ is None:
            id_ = name
        else:
            left_out[name] = "it only names the rows"
    if not types:
        raise file.error(f"it has no column to learn from, among {listed(names)}. See --text.")
    if len(types) > 1:
        types = {name: "text" if kind == "sequence" else kind for name, kind in types.items()}
    elif types[only := next(iter(types))] == "category" and only in unflagged:
        # Mostly unique strings are useless as categories.
        types[only] = "text" if 2 * len(distinct(sample[only])) > len(sample[only]) else "category"
    for reason in dict.fromkeys(left_out.values()):
        dropped = [name for name in left_out if left_out[name] == reason]
        notes.append(f"Left out: {listed(dropped)} ({reason}).")
    kept = [name for name in unflagged if types.get(name) in ("number", "category")]
    if rivals := _indicators_beside(labels, sample, kept):
        message = (
            f"{listed(rivals)} {'hold' if rivals[1:] else 'holds'} 0 or 1 like the label, but will "
            "be learnt from. For several label columns, pass --label A,B,C or --label A..C."
        )
        one_hot = np.all(sum(plain_floats(sample[name]) for name in (*labels, *rivals)) == 1)
        if seeks_label or one_hot or "text" in types.values():
            warn(f"{file.name}: {message}")
        else:
            notes.append(message)
    if len(labels) > 1:
        return ColumnRoles(None, id_, types, notes, labels)
    return ColumnRoles(label, id_, types, notes, [])


def _as_strings(cells: Array) -> Array:
    if cells.dtype.kind in "iufS" or set(map(type, spread(cells))) == {str}:
        return cells
    codes, values = factorize(cells)
    return np.asarray(objects(values)[codes])


def _filled(cells: Array) -> float:
    """The fraction of the cells that are not empty."""
    codes, values = factorize(cells)
    return 1 - float(np.mean(codes == values.index(""))) if "" in values else 1


def _is_twin(sample: dict[str, Array], label: str, name: str) -> bool:
    """Whether it is the other of two dummy columns, as `ham` is beside `spam`."""
    if not is_indicator(sample[name]):
        return False
    (one, values), (other, others) = factorize(sample[label]), factorize(sample[name])
    stems = {re.sub(r"[^._: -]+$", "", column) for column in (label, name)}
    opposite = others == values[::-1] and len(one) >= 20 and fold(label) not in LABELS
    is_pair = opposite or (len(stems) == 1 and "" not in stems)
    return is_pair and len(values) == 2 and bool((one == other).all())


def _has_pattern(cells: Array, name: str, kind: str) -> bool:
    """Whether a column that looks like ids may be a quantity, in a form that is not read as one."""
    if _ID_NAME.search(name):
        return False
    texts = [text for text in factorize(cells)[1] if text]
    shapes = Counter(re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", t[:100])) for t in texts[:1000])
    if sum(n for shape, n in shapes.most_common(4) if "9" in shape) < 0.9 * shapes.total():
        return False
    if kind == "number":  # Years and doses are evenly spaced too.
        steps = np.diff(values := np.unique(plain_floats(cells)))
        return bool(np.ptp(steps) == 0 and (steps[0] > 1 or 1800 < values[0] < values[-1] < 2100))
    # Serial numbers such as `doc17` have one stem, and are in order, dense or long.
    parts = [
        re.fullmatch(r"([^\W\d]+[-_ #]{0,2}|#)(\d{1,18})(\.[A-Za-z]+)?", text) for text in texts
    ]
    if len({found and found[1] for found in parts}) > 1 or not parts[0]:
        return True
    digits = [found[2] for found in parts if found]
    numbers = list(map(int, digits))
    is_dense = max(numbers) - min(numbers) < 2 * len(numbers)
    return not (is_dense or numbers == sorted(numbers) or min(map(len, digits)) > 3)


def _is_empty(cells: Array) -> bool:
    return not (any(strings(cells[:10])) or any(strings(cells)))


def _is_constant(cells: Array) -> bool:
    return len(cells) >= _MIN_ROWS_FOR_CONSTANT and all(
        len(distinct(some)) == 1 for some in (spread(cells), cells)
    )


def _type(cells: Array, name: str, file: FileState) -> str:
    if file.format in ("fasta", "fasttext", "lines", "folder"):
        return "sequence" if name == "sequence" else "text"
    if fold(name) == "text":
        return "text"
    declared = file.types.get(name)
    if declared in ("number", "date") or (declared and file.format == "arff"):
        return declared
    if kind := infer_numeric_type(cells):
        return declared if declared and kind == "number" else kind
    codes, found = factorize(cells)
    unique = list(filter(None, found))
    subsample = [text[:500] for text in unique[:: max(1, len(unique) // 1000)]]
    length = sum(map(len, subsample)) / len(subsample)
    if all(map(_RESIDUES.fullmatch, subsample)):
        one_case = all(text.isupper() or text.islower() for text in subsample)
        # Soft-masked DNA has its repeats in lower case.
        bases = len(_BASES.findall("".join(subsample))) >= 0.9 * length * len(subsample)
        if (fold(name) in SEQUENCES and length > 3) or (length >= 20 and (one_case or bases)):
            return "sequence"
    # `is_free_text` asks only whether there are twice as many cells as values.
    n_filled = int(np.count_nonzero(codes != [*found, ""].index("")))
    values = unique + unique[: n_filled - len(unique)]
    return "text" if is_free_text(values, fold(name) in TEXT_COLUMN_NAMES) else "category"


def _n_classes(cells: Array, kind: str) -> int:
    """How many classes the column would make, or 0 if it does not look like classes."""
    if kind == "number" and (plain_floats(cells[:100]) % 1 > 0).any():
        return 0
    n_filled = round(len(cells) * _filled(cells))
    values = {canonical(text, comma=True) or "" for text in distinct(cells) if text}
    if kind == "number":
        integral = all(v.lstrip("-").isdigit() for v in values if NUMBER.fullmatch(v))
        if not integral or len(values) > _MAX_NUMERIC_CLASSES:
            return 0
    few = len(values) <= max(2, n_filled / 2) or (kind != "number" and n_filled < 8)
    return len(values) if few and len(values) > 1 else 0


def _guess_label_columns(
    sample: dict[str, Array], types: dict[str, str], others: list[str], left_out: dict[str, str]
) -> list[str]:
    """Columns of 0 and 1 with names like `label_toxic`, or three or more beside text alone."""
    if not others or ColumnNames(others).first(("y", *LIKELY_LABELS)):
        return []
    candidates = [name for name in sample if name in others or left_out.get(name) == "empty"]
    prefixes = [prefix for name in others if (prefix := label_prefix(name))]
    certain = (prefix for prefix in prefixes if fold(prefix).startswith(("label", "cats.")))
    prefix = next(certain, label_prefix(others[-1]))
    group = [name for name in candidates if label_prefix(name) == prefix]
    if not prefix:
        describes_text = any(fold(name).startswith(("has", "contains")) for name in others)
        if len(others) < 3 or "text" not in types.values() or describes_text:
            return []
        group = others
    found = len(group) > 1 and types.keys() - group and all(is_indicator(sample[n]) for n in group)
    return group if found else []


def _indicators_beside(labels: list[str], sample: dict[str, Array], kept: list[str]) -> list[str]:
    """The features of 0 and 1 that adjoin label columns of 0 and 1, and so may be labels too."""
    if not labels or fold(labels[0]) in (*LABELS, *LIKELY_LABELS):
        return []
    found: list[str] = []
    names = [name for name in sample if name in labels or name in kept]
    for marks, run in itertools.groupby(names, lambda name: is_indicator(sample[name])):
        if marks and not set(labels).isdisjoint(adjoining := list(run)):
            found += [name for name in adjoining if name not in labels]
    return found


def _label_lists(cells: dict[str, Array], file: FileState) -> str | None:
    """A column such as `tags`, if some row has several."""
    name = ColumnNames(cells).first((*LABEL_LISTS, *LIKELY_LABELS, "tag", "genre"))
    if name is None:
        return None
    has_lists = list_cells(cells[name]).any()
    return name if has_lists or detect_format(cells[name], name, file) else None


def _guess_label(
    sample: dict[str, Array],
    types: dict[str, str],
    others: list[str],
    lists: str | None,
    file: FileState,
) -> str | None:
    """`others` are the columns that are neither text nor ids. `lists` has several labels a row."""
    if lists is not None:
        rivals = [
            name for name in others if name != lists and _n_classes(sample[name], types[name])
        ]
        label = (_guess_label(sample, types, others, None, file) if rivals else None) or lists
        if label != lists:
            _warn_of_rival(label, lists, file)
        return label
    if not others:
        return None
    if len(others) == 1 and ("text" in types.values() or "sequence" in types.values()):
        return others[0]
    first, last = others[0], others[-1]
    n_first, n_last = (_n_classes(sample[name], types[name]) for name in (first, last))
    # In a handful of rows any words could be classes, but not beside some that repeat.
    if n_first and n_last == len(sample[last]) and types[last] == "category":
        longer = len("".join(strings(sample[last]))) > len("".join(strings(sample[first])))
        if n_first < n_last or (longer and not file.header and len(others) == 2):
            n_last = 0
    named = ColumnNames(others).first(("y", *LIKELY_LABELS))
    if named is not None and _n_classes(sample[named], types[named]):
        if named == last or not n_last or fold(named) in ("y", "sentiment", "outcome"):
            return named
        raise _ambiguous_label_error(named, last, file)
    if n_first and n_last and first != last:
        numbered = types[last] == "number"
        if (numbered or not file.header) and n_first < n_last:
            raise _ambiguous_label_error(first, last, file)
        # An image's last pixel has few values too.
        if numbered and (len(others) > 100 or (types[first] == "category" and n_last > 2)):
            raise _ambiguous_label_error(first, last, file)
        if n_first <= max(n_last, _MAX_FIRST_COLUMN_CLASSES[types[first]]):
            _warn_of_rival(last, first, file)
    return last if n_last else first if n_first else None


def _warn_of_rival(label: str, rival: str, file: FileState) -> None:
    warn(
        f"{file.name}: the label was taken to be {quoted(label)}, but it could be "
        f"{quoted(rival)}. Name it with --label."
    )


def _ambiguous_label_error(one: str, other: str, file: FileState) -> Exception:
    return file.error(
        f"the label may be in the column {quoted(one)} or {quoted(other)}. Name it with --label."
    )
