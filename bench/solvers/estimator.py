"""Anything with scikit-learn's interface: djcore, scikit-learn itself and Snap ML."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import joblib
from scipy import sparse
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils import shuffle
from threadpoolctl import ThreadpoolController

from .base import Solver


@dataclass(frozen=True, kw_only=True)
class Estimator(Solver):
    #: The class, or a function that makes the estimator, with its module.
    path: str
    dtype: str = "float32"
    csr: bool = False
    shuffled: bool = False
    #: None leaves BLAS all its threads.
    blas_threads: int | None = None
    #: Gives threads to a one-vs-rest solver that has none, by fitting classes side by side.
    class_threads: int = 0

    @property
    def module(self) -> str:
        return self.path.rpartition(".")[0]

    def prepare(self, X: Any, y: Any) -> Callable[[], Any]:
        kind = getattr(importlib.import_module(self.module), self.path.rpartition(".")[2])
        X = (sparse.csr_matrix(X) if self.csr else X).astype(self.dtype)
        if self.shuffled:
            X, y = shuffle(X, y, random_state=0)
        if sparse.issparse(X):
            X.sort_indices()
        blas = ThreadpoolController().select(user_api="blas")

        def fit() -> Any:
            with blas.limit(limits=self.blas_threads):
                if not self.class_threads:
                    model = kind(**self.settings)
                    model.fit(X, y)
                    return model
                each = OneVsRestClassifier(kind(**self.settings), n_jobs=self.class_threads)
                with joblib.parallel_config(backend="threading"):
                    return each.fit(X, y)

        return fit


def ours(kind: str, name: str | None = None, /, **settings: Any) -> Estimator:
    return Estimator(name or kind, settings, path=f"djcore.{kind}")
