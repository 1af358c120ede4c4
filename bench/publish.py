"""Draws the docs' tables and pictures from the JSON.

A page marks a place with a line `<!-- bench PART: TITLE -->` and a later `<!-- /bench -->`. It
gets the part's tables and pictures whose titles start with TITLE; `<!-- bench machines -->` gets
the machines, and `<!-- bench summary -->` the table of summary.py. A place with no result stays as
it is.

A part that records numbers, not cells, has `tables(cases)`, and perhaps `pictures(cases)`.
"""

from __future__ import annotations

import importlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from . import machine, results
from .report import Table
from .summary import summary

ROOT = Path(__file__).resolve().parents[1]
_PLACE = re.compile(r"^(<!-- bench (\w+)(?:: ([^\n]*))? -->\n).*?^(<!-- /bench -->)", re.M | re.S)


def draw(part: str, folder: Path, images: Path) -> dict[str, Table | Path]:
    """The part's tables and its saved pictures, by title."""
    cases = results.load(part, folder)
    drawn: dict[str, Table | Path] = {
        title: Table(title, case["header"], case["rows"])
        for title, case in cases.items()
        if "header" in case
    }
    if numbers := {name: case for name, case in cases.items() if "header" not in case}:
        module = importlib.import_module(f"bench.{part}")
        drawn |= {table.title: table for table in module.tables(numbers)}
        for picture in module.pictures(numbers) if hasattr(module, "pictures") else ():
            images.mkdir(parents=True, exist_ok=True)
            drawn[picture.title] = path = images / f"{picture.name}.png"
            picture.figure.savefig(path, dpi=110)
    return drawn


def _machines(parts: Iterable[str], folder: Path) -> list[str]:
    users: dict[str, dict[str, None]] = defaultdict(dict)
    for part in parts:
        for case in results.load(part, folder).values():
            users[machine.in_words(case["machine"])][f"`{part}`"] = None
    return [f"Measured for {', '.join(names)}: {words}." for words, names in users.items()]


def update(folder: Path = results.FOLDER, root: Path = ROOT) -> list[Path]:
    """Fill the places in the README and the docs, and return the pages that changed."""
    parts = [path.stem for path in sorted(folder.glob("*.json"))]
    drawn = {part: draw(part, folder, root / "docs" / "images") for part in parts}
    if (headline := summary(drawn)).rows:
        drawn["summary"] = {headline.title: headline}
    changed = []
    for page in [*root.glob("*.md"), *root.glob("docs/**/*.md")]:

        def fill(place: re.Match[str], page: Path = page) -> str:
            opening, part, start, closing = place.groups("")
            blocks = [
                item.markdown()
                if isinstance(item, Table)
                else f"![{title}]({Path(os.path.relpath(item, page.parent)).as_posix()})"
                for title, item in drawn.get(part, {}).items()
                if title.startswith(start)
            ]
            if part == "machines":
                blocks = _machines(parts, folder)
            return "\n".join([opening, "\n\n".join(blocks), "", closing]) if blocks else place[0]

        before = page.read_text("utf-8")
        if (after := _PLACE.sub(fill, before)) != before:
            page.write_text(after, "utf-8")
            changed.append(page)
    return changed
