"""Explains the failure when djcore is imported from a checkout that was never compiled."""

from importlib.machinery import PathFinder
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

for _source in _PACKAGE.glob("_kernels/*.pyx"):
    if PathFinder.find_spec(_source.stem, [str(_source.parent)]) is None:
        raise ImportError(
            f"djcore was imported from the source folder {_PACKAGE}, whose compiled core is not "
            "built. That folder hides any installed djcore while Python runs beside it. Either "
            f"change to another directory, or build it in place: run `pip install -e .` in "
            f"{_PACKAGE.parent}."
        )
