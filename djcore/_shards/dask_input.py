"""Tells Dask's collections from rows in memory, without importing Dask."""

from typing import Any


def is_dask(X: Any) -> bool:
    """Whether X is a Dask array, data frame, series or bag."""
    return any(kind.__module__.partition(".")[0] == "dask" for kind in type(X).__mro__)


def refuse_dask(X: Any) -> None:
    """Raise for a Dask collection, since reading it as an array or list would load every row."""
    if is_dask(X):
        raise TypeError(
            f"This needs rows in memory, but got a Dask {type(X).__name__}: call compute() on it, "
            "or on a sample of it. Dask input is for fitting and predicting with "
            "JointDensityClassifier, LogLinearClassifier, Mixture and FisherFeatures."
        )
