"""The rules of docs/internals that import-linter cannot state."""

import ast
import re
from collections import Counter
from importlib.util import resolve_name

import pytest

from .helpers import ROOT, python

PACKAGE = ROOT / "djcore"
pytestmark = pytest.mark.skipif(not PACKAGE.is_dir(), reason="needs a checkout")
FOLDERS = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
MAY_IMPORT_LIBRARIES = {
    "training",
    "_solvers",
    "sources",
    "_fitting",
    "_tuning",
    "_updating",
    "models",
    "fisher",
    "plot",
}


def test_no_two_classes_share_a_name():
    sources = (
        path.read_text("utf-8") for kind in ("py", "pyx") for path in PACKAGE.rglob(f"*.{kind}")
    )
    names = Counter(
        name.lstrip("_")
        for text in sources
        for name in re.findall(r"^ *(?:cdef )?class (\w+)[(:]", text, re.M)
    )
    assert names["FittedModel"] == 1
    assert [name for name, count in names.items() if count > 1] == []


def test_a_folder_is_imported_through_its_init():
    """A module of `_kernels` is an interface of its own, with a stub."""
    modules = {
        ".".join(p.relative_to(ROOT).with_suffix("").parts) for p in PACKAGE.glob("*/**/*.py")
    }
    modules -= {name for name in modules if name.startswith("djcore._kernels.")}
    found = []
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(ROOT).parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                named = {module, *(f"{module}.{alias.name}" for alias in node.names)}
                found += [(parts[1], name) for name in named & modules]
    assert found and [pair for pair in found if pair[1].split(".")[1] != pair[0]] == []


def test_the_other_folders_import_no_large_library():
    run = python(f"""
        import importlib, sys
        for name in {sorted(FOLDERS - MAY_IMPORT_LIBRARIES)} + ["sequences"]:
            importlib.import_module("djcore." + name)
        print(sorted({{"scipy", "pandas", "sklearn"}} & set(sys.modules)))
    """)
    assert run.stdout == "[]\n", run.stderr
