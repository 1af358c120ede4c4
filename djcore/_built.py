"""Explains the failure when djcore is imported from a checkout that was never compiled."""

import os
from importlib.machinery import PathFinder

_PACKAGE = os.path.dirname(os.path.realpath(__file__))
_KERNELS = os.path.join(_PACKAGE, "_kernels")

for _name in os.listdir(_KERNELS) if os.path.isdir(_KERNELS) else ():
    if _name.endswith(".pyx") and PathFinder.find_spec(_name[:-4], [_KERNELS]) is None:
        raise ImportError(
            f"djcore was imported from the source folder {_PACKAGE}, whose compiled core is not "
            "built. That folder hides any installed djcore while Python runs beside it. Either "
            f"change to another directory, or build it in place: run `pip install -e .` in "
            f"{os.path.dirname(_PACKAGE)}."
        )
