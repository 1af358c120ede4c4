"""Results as JSON: a file for each part, which holds its machines and the rows of each case."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import machine

FOLDER = Path(__file__).with_name("results")
Row = dict[str, Any]
#: By name. Each has "rows", and "header" too if those are a finished table's cells.
Cases = dict[str, dict[str, Any]]

_open: list[Path] = []


@contextmanager
def recording(part: str, folder: Path) -> Iterator[None]:
    _open.append(folder / f"{part}.json")
    try:
        yield
    finally:
        _open.pop()


def load(part: str, folder: Path = FOLDER) -> Cases:
    """Each case comes with its "machine"."""
    path = folder / f"{part}.json"
    if not path.exists():
        return {}
    stored = json.loads(path.read_text("utf-8"))
    return {
        name: case | {"machine": stored["machines"][case["machine"]]}
        for name, case in stored["cases"].items()
    }


def record(case: str, rows: list[Any], **details: Any) -> None:
    """Save a finished case at once. The part's other cases stay, so one can be rerun alone."""
    if not _open:
        return
    path = _open[-1]
    cases = load(path.stem, path.parent)
    cases[case] = {"machine": machine.describe(), **details, "rows": rows}
    machines: list[Any] = []
    for each in cases.values():
        if each["machine"] not in machines:
            machines.append(each["machine"])
        each["machine"] = machines.index(each["machine"])
    text = _layout({"machines": machines, "cases": cases})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n", "utf-8")


def _layout(value: Any, indent: str = "") -> str:
    """A line for each row, so that a rerun's changes can be read."""
    inner = indent + " "
    if isinstance(value, dict):
        lines, ends = [f"{json.dumps(k)}: {_layout(v, inner)}" for k, v in value.items()], "{}"
    elif isinstance(value, list) and value and isinstance(value[0], list | dict):
        lines, ends = [json.dumps(_rounded(row)) for row in value], "[]"
    else:
        return json.dumps(_rounded(value))
    return ends[0] + ",".join(f"\n{inner}{line}" for line in lines) + f"\n{indent}{ends[1]}"


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(each) for each in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value
