"""Multi-core LIBLINEAR. Its settings are its command's flags: `s=1` is `-s 1`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .base import Solver


class _Model:
    """Its weights in scikit-learn's form. They are read when asked for, outside the timing."""

    def __init__(self, trained: Any) -> None:
        self._trained = trained
        self.classes_ = np.sort(trained.get_labels())

    @cached_property
    def _weights(self) -> Any:
        model, labels = self._trained, self._trained.get_labels()
        shape = (model.nr_feature + (model.bias >= 0), 1 if len(labels) == 2 else len(labels))
        weights = np.ctypeslib.as_array(model.w, shape)
        # Its classes are in order of appearance, and with two, the first is the positive one.
        if len(labels) == 2:
            weights = weights * np.sign(labels[0] - labels[1])
        else:
            weights = weights[:, np.argsort(labels)]
        bias = weights[-1] * model.bias if model.bias >= 0 else np.zeros(shape[1])
        return weights[: model.nr_feature].T, bias

    @property
    def coef_(self) -> Any:
        return self._weights[0]

    @property
    def intercept_(self) -> Any:
        return self._weights[1]

    def predict(self, X: Any) -> Any:
        scores = X @ self.coef_.T + self.intercept_
        best = (scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(axis=1)
        return self.classes_[best]


@dataclass(frozen=True)
class Liblinear(Solver):
    @property
    def module(self) -> str:
        return "liblinear.liblinearutil"

    def prepare(self, X: Any, y: Any) -> Callable[[], Any]:
        from liblinear.liblinearutil import parameter, problem, train

        rows = sparse.csr_matrix(X, dtype=np.float64, copy=True)
        data = problem(y, rows, self.settings.get("B", -1))
        flags = " ".join(f"-{flag} {value}" for flag, value in self.settings.items())
        return lambda: _Model(train(data, parameter(f"{flags} -q")))
