"""Accurate, fast classifiers from generative models.

The public interface is the `djcore` command, and the names in `__all__` here and in `djcore.auto`,
`io`, `plot`, `sequences`, `sources` and `text`, with their documented members. All else is internal
and may change in any release, `djcore.cli`, `fisher`, `models` and `training` included.
"""

import sys as _sys
from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from . import _built, _compat  # noqa: F401

_sys.meta_path.append(_compat.ReleasedModules())

__version__ = "0.1.0"
__all__ = [
    "HMM",
    "FisherFeatures",
    "FisherKernelClassifier",
    "JointDensityClassifier",
    "JointDensityClassifierCV",
    "KernelLogisticRegression",
    "LogLinearClassifier",
    "Mixture",
    "MultiLabelClassifier",
    "Predictor",
    "ProfileHMM",
    "__version__",
    "fisher_kernel",
    "fisher_scores",
    "load",
    "save",
]

if TYPE_CHECKING:
    from ._store import Predictor
    from .fisher import (
        FisherFeatures,
        FisherKernelClassifier,
        KernelLogisticRegression,
        fisher_kernel,
        fisher_scores,
    )
    from .io import load, save
    from .models import (
        HMM,
        JointDensityClassifier,
        JointDensityClassifierCV,
        LogLinearClassifier,
        Mixture,
        MultiLabelClassifier,
        ProfileHMM,
    )
else:
    # scikit-learn takes a second to import, which `djcore --help` must not wait for.
    def __getattr__(name: str) -> object:
        if name in ("auto", "io", "plot", "sequences", "sources", "text"):
            return _import_module(f".{name}", __name__)
        for home in ("_store", "models", "fisher") if name in __all__ else ():
            if name in (module := _import_module(f".{home}", __name__)).__all__:
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__} - {"TYPE_CHECKING"})
