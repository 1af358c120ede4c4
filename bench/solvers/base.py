from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..report import skip


@dataclass(frozen=True)
class Solver(ABC):
    """A recipe, which can be sent to a fresh process."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    @abstractmethod
    def module(self) -> str:
        """What must be installed."""

    @abstractmethod
    def prepare(self, X: Any, y: Any) -> Callable[[], Any]:
        """Put the data in the solver's own format, and return the fit, which alone is timed.

        The fit returns a model with `predict`; a linear one has `coef_` and `intercept_` too.
        """

    def but(self, name: str | None = None, /, **settings: Any) -> Self:
        return replace(self, name=name or self.name, settings=self.settings | settings)


def installed(name: str, module: str) -> bool:
    """If the peer is not, this says so."""
    try:
        importlib.import_module(module)
    except (ImportError, OSError) as error:
        skip(name, error)
        return False
    return True
