"""Puts the report's page together."""

from typing import Any

import numpy as np
import pandas as pd

from ..fisher import count_rows, indexable
from . import _scores
from ._mistakes import mistakes
from ._predictions import predict_labelled
from ._strings import escaped
from ._style import STYLE
from ._topics import check_has, component_features, component_titles, largest_components

_MAX_TOPICS = 60
_N_TOPIC_WORDS = 10


def _topics(model: Any) -> str:
    if not hasattr(model, "sources_"):
        return ""
    shown = largest_components(model, _MAX_TOPICS)
    found = component_features(model, shown, _N_TOPIC_WORDS)
    headings, rows = component_titles(model, 60), []
    for component, features in zip(shown, found, strict=True):
        words = "".join(f"<li>{escaped(name, 48)}</li>" for name, _ in features)
        heading = escaped(headings[component])
        rows.append(f'<tr><th>{heading}</th><td><ul class="words">{words}</ul></td></tr>')
    note = "What most marks each class in the model, strongest first."
    if len(headings) > len(shown):
        note += f" These are the {len(shown)} heaviest of {len(headings):,} components."
    return f'<p class="note">{note}</p><table class="topics">{"".join(rows)}</table>'


def _section(heading: str, body: str) -> str:
    return f"<section><h2>{heading}</h2>\n{body}</section>\n" if body else ""


def report(model: Any, X: Any, y: Any, *, title: str | None = None, ids: Any = None) -> str:
    """One HTML page on how a classifier does on labelled rows. Save it as UTF-8.

    It has the scores, each class's too, the confusion matrix, calibration and the worst mistakes.
    A `JointDensityClassifier` adds its topics, and the words or columns behind each mistake.
    The page quotes rows of X. It loads nothing and runs no script.

    Parameters
    ----------
    model : fitted classifier
    X : rows, as for `model.predict_proba`
    y : sequence of shape (rows,)
        A row whose label is None, NaN or the model's `unlabeled` is skipped. A label that the
        model never saw counts as a mistake.
    title : str, optional
    ids : sequence of shape (rows,), optional
        Names for the rows. The default is their numbers, from 1.
    """
    check_has(model, "classes_", "a classifier")
    if hasattr(X, "columns") and not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(
            {name: np.asarray(X[name]) for name in getattr(X, "column_names", X.columns)}
        )
    n_samples = count_rows(X := indexable(X))
    if ids is not None and len(ids := list(ids)) != n_samples:
        raise ValueError(f"X has {n_samples} rows, but there are {len(ids)} ids.")
    predictions, n_classes = predict_labelled(model, X, y), len(model.classes_)
    heading = escaped("Classification report" if title is None else title, 200)
    n_scored = len(predictions.rows)
    facts = [escaped(type(model).__name__), f"{n_classes:,} classes", f"{n_scored:,} rows"]
    if skipped := n_samples - n_scored:
        facts.append(f"{skipped:,} more skipped, with no label")
    matrix = _section("Confusion matrix", _scores.confusion(predictions))
    calibration = _section("Calibration", _scores.calibration(predictions))
    if len(predictions.labels) <= 3:
        middle = f'<div class="halves">{matrix}{calibration}</div>'
    else:
        pairs = _section("Most confused", _scores.pairs(predictions))
        middle = f'{matrix}<div class="halves">{pairs}{calibration}</div>'
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{heading}</title>
<style>{STYLE}</style>
</head>
<body>
<h1>{heading}</h1>
<p class="note">{" · ".join(facts)}</p>
{_scores.summary(predictions, n_classes)}
{_section("Classes", _scores.classes(predictions, n_classes))}
{middle}
{_section("Topics", _topics(model))}
{_section("Worst mistakes", mistakes(model, X, ids, predictions))}
</body>
</html>
"""
