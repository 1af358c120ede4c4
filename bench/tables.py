"""sources="infer" on data frames, beside one-hot logistic regression and boosting."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets as bundled
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from djcore import JointDensityClassifier, JointDensityClassifierCV

from . import datasets
from .options import options
from .report import fit_seconds, percent, table

_TUNED = ("bank", "sick", "letter", "electricity", "adult")


def _models(X: pd.DataFrame) -> dict[str, Any]:
    numbers = list(X.select_dtypes("number"))
    words = [name for name in X if name not in numbers]
    one_hot = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), words),
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
    )
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=float("nan"))
    return {
        'JointDensityClassifier("infer")': JointDensityClassifier("infer"),
        "One-hot logistic regression": make_pipeline(one_hot, LogisticRegression(max_iter=1000)),
        "Gradient boosting": make_pipeline(
            make_column_transformer((codes, words), remainder="passthrough"),
            HistGradientBoostingClassifier(categorical_features=range(len(words)), random_state=0),
        ),
    }


def _adult() -> Iterator[list[str]]:
    X, y, X_test, y_test = datasets.adult()
    for name, model in _models(X).items():
        time = fit_seconds(model, X, y, repeats=3)
        scores = [model.score(Z, y_test) for Z in (X_test, datasets.blanked(X_test, 0.3))]
        yield [name, *map(percent, scores), f"{time:.2f}"]


def _small() -> Iterator[list[str]]:
    X, y, _, _ = datasets.adult()
    heart, sick = bundled.load_svmlight_file(str(datasets.data_file("formats/heart_scale")))
    tables = {
        "Iris": bundled.load_iris(return_X_y=True, as_frame=True),
        "Wine": bundled.load_wine(return_X_y=True, as_frame=True),
        "Heart": (pd.DataFrame(heart.toarray()).add_prefix("x"), sick),
        "Adult, first rows": (X[:400], y[:400]),
        "Breast cancer": bundled.load_breast_cancer(return_X_y=True, as_frame=True),
    }
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=4, random_state=0)
    for name, (X, y) in tables.items():
        models = list(_models(X).values())[:2]
        yield [
            name,
            str(len(y)),
            *(percent(cross_val_score(m, X, y, cv=folds).mean()) for m in models),
        ]


def _measured(split: datasets.Split) -> list[float]:
    """Each model's accuracy on whole rows, then on rows with blanks, then its seconds."""
    X, y, X_test, y_test = split
    # Boosting refuses a column with no value, and sick has one.
    X = X.dropna(axis=1, how="all")
    tests = X_test[X.columns], datasets.blanked(X_test[X.columns], 0.3)
    default, _, boosting = _models(X).values()
    models = default, JointDensityClassifierCV("infer"), boosting
    times = [fit_seconds(model, X, y) for model in models]
    return [*(model.score(Z, y_test) for Z in tests for model in models), *times]


def _tuned(names: list[str]) -> Iterator[list[str]]:
    def cells(figures: Any) -> list[str]:
        return [*map(percent, figures[:6]), *(f"{seconds:.2f}" for seconds in figures[6:])]

    rows = []
    for name in names:
        rows.append(_measured(datasets.table(name)))
        yield [name, *cells(rows[-1])]
    yield ["Mean", *cells(np.mean(rows, axis=0))]
    if "electricity" in names:
        yield ["electricity, split by time", *cells(_measured(datasets.table("electricity", True)))]


def run() -> None:
    cases = options.pick(("logistic", *_TUNED), ())
    if names := [name for name in _TUNED if name in cases]:
        models = "default", "self-tuned", "boosting"
        header = [f"{what}: {model}" for what in ("Whole", "Blank", "Seconds") for model in models]
        table("Self-tuned, beside boosting", ["Table", *header], _tuned(names))
    if "logistic" not in cases:
        return
    header = ["Model", "Accuracy (%)", "With 30% of test cells blank", "Fit, seconds"]
    table("Adult", header, _adult())
    header = ["Table", "Rows", "djcore", "One-hot logistic regression"]
    table("Small tables: accuracy (%) over 4 x 5 folds", header, _small())
