"""Writes docs/reference/api.md from the docstrings and signatures: `python docs/make_api.py`."""

from __future__ import annotations

import importlib
import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

PAGE = Path(__file__).parent / "reference" / "api.md"
MODULES = ["djcore"] + [
    f"djcore.{name}" for name in ("sources", "text", "sequences", "io", "auto", "plot")
]
# These lead their modules, since the others refer to their members.
FIRST = ("JointDensityClassifier", "LogLinearClassifier", "Mixture", "Source")
HEAD = """\
# API reference

<!-- Written by docs/make_api.py. Edit the docstrings, not this page. -->

These names are the public interface. Estimators also have what they inherit from scikit-learn,
such as `get_params`, `set_params`, `score` and `fit_transform`. The results of `explain` and
`fisher_scores` have the members given here; their classes' names are not public.
"""


class Entry(NamedTuple):
    name: str
    call: str
    doc: str
    members: tuple[Entry, ...] = ()


def _in_djcore(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "djcore"


def _call(name: str, function: Any) -> str:
    """Without annotations, whose text differs between Pythons."""
    signature = inspect.signature(function)
    kept = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    kept = [p for p in kept if p.name not in ("self", "cls") and not p.name.startswith("_")]
    return name + re.sub(r"<class '(.*?)'>", r"\1", str(inspect.Signature(kept)))


def _members(cls: type) -> Iterator[Entry]:
    """A method with no docstring takes that of the djcore method that it overrides."""
    for name in sorted(name for name in dir(cls) if not name.startswith("_")):
        found = [vars(base)[name] for base in cls.__mro__ if name in vars(base)]
        is_value = isinstance(found[0], property | cached_property)
        functions = [_function(member) for member in found]
        if inspect.isfunction(inspect.unwrap(functions[0])) and _in_djcore(functions[0]):
            doc = next((f.__doc__ for f in functions if _in_djcore(f) and f.__doc__), "")
            yield Entry(
                name, name if is_value else _call(name, functions[0]), inspect.cleandoc(doc)
            )


def _function(member: Any) -> Any:
    return next(
        (getattr(member, a) for a in ("fget", "func", "fn", "__func__") if hasattr(member, a)),
        member,
    )


def _entry(name: str, thing: Any) -> Entry:
    doc = inspect.cleandoc(thing.__doc__ or "")
    if not inspect.isclass(thing):
        return Entry(name, _call(name, thing), doc)
    # A dataclass or a named tuple with no docstring is given its signature as one.
    doc = "" if doc.startswith(f"{name}(") else doc
    call = _call(name, thing.__init__) if inspect.isfunction(thing.__init__) else name
    # A property needs no docstring of its own if the class's lists it.
    listed = " ".join(re.findall(r"^(.+?) :", doc, re.MULTILINE)).replace(",", " ").split()
    members = [member for member in _members(thing) if member.name not in listed]
    return Entry(name, call, doc, tuple(members))


def entries(module: str) -> list[Entry]:
    imported = importlib.import_module(module)
    return [_entry(name, getattr(imported, name)) for name in imported.__all__ if name[0] != "_"]


def _markdown(doc: str) -> str:
    """From NumPy's style: a section's items become a list."""
    doc = re.sub(r"\bdocs/((?:\w+/)?([\w-]+\.md))", r"[\2](../\1)", doc.replace("``", "`"))
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", doc, flags=re.MULTILINE)
    blocks = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title in ("Parameters", "Attributes", "Returns", "Raises"):
            body = "\n".join(map(_item, re.split(r"\n(?=\S)", body.strip())))
        blocks += [f"**{title}**", body.strip()]
    return "\n\n".join(blocks)


def _item(text: str) -> str:
    head, _, rest = text.partition("\n")
    name, _, kind = head.partition(" : ")
    line = f"- `{name}`" + (f" ({kind})" if kind else "")
    return f"{line}: {' '.join(rest.split())}" if rest.strip() else line


def _section(entry: Entry, seen: dict[Entry, str]) -> str:
    """A member that an earlier class shares is only named. `seen` has each one's first class."""
    call = textwrap.fill(entry.call, 100, subsequent_indent="    ", break_on_hyphens=False)
    lines, shared = [], defaultdict(list)
    for member in entry.members:
        if (owner := seen.setdefault(member, entry.name)) == entry.name:
            lines.append(
                f"- `{member.call}`: {textwrap.indent(_markdown(member.doc), '  ').lstrip()}"
            )
        else:
            shared[owner].append(f"`{member.name}`")
    lines += [f"- As for {_link(owner)}: {', '.join(names)}" for owner, names in shared.items()]
    blocks = [f"### {entry.name}", f"```\n{call}\n```", _markdown(entry.doc)]
    return "\n\n".join(filter(None, [*blocks, "**Members**" if lines else "", "\n".join(lines)]))


def _link(name: str) -> str:
    return f"[{name}](#{name.lower()})"


def page() -> str:
    index, blocks, listed = ["| Module | Names |", "|---|---|"], [], []
    seen: dict[Entry, str] = {}
    for module in MODULES:
        found = entries(module)
        index.append(f"| `{module}` | {', '.join(_link(entry.name) for entry in found)} |")
        found.sort(key=lambda entry: not entry.name.startswith(FIRST))
        blocks += [f"## {module}", *(_section(e, seen) for e in found if e not in listed)]
        listed += found
    return "\n".join([HEAD, *index, "", "\n\n".join(blocks), ""])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
