"""Puts the report's page together."""

from typing import Any

import numpy as np
import pandas as pd

from .._metrics import MANY_CLASSES
from ..fisher import count_rows, indexable
from . import _classes, _curves, _scores
from ._mistakes import mistakes
from ._predictions import Results, predict_labelled
from ._strings import escaped, escaped_whole
from ._style import STYLE
from ._topics import check_has, component_features, component_titles, largest_components

_MAX_TOPICS = 60
_N_TOPIC_WORDS = 10


def _topics(model: Any, multilabel: bool) -> str:
    if not hasattr(model, "sources_"):
        return ""
    shown = largest_components(model, _MAX_TOPICS)
    found = component_features(model, shown, _N_TOPIC_WORDS)
    headings, rows = component_titles(model, None), []
    for component, features in zip(shown, found, strict=True):
        words = "".join(f"<li>{escaped(name, 48)}</li>" for name, _ in features)
        heading = escaped_whole(headings[component])
        rows.append(f'<tr><th>{heading}</th><td><ul class="words">{words}</ul></td></tr>')
    note = (
        f"What most marks each {'label' if multilabel else 'class'} in the model, strongest first."
    )
    if len(headings) > len(shown):
        kind = "commonest of {:,} labels" if multilabel else "heaviest of {:,} components"
        note += f" These are the {len(shown)} {kind.format(len(headings))}."
    return f'<p class="note">{note}</p><table class="topics">{"".join(rows)}</table>'


def _section(heading: str, body: str) -> str:
    return f"<section><h2>{heading}</h2>\n{body}</section>\n" if body else ""


def _sections(results: Results, topics: str, worst_mistakes: str) -> list[str]:
    """Those after the scores. With many classes, the worst come first and the full list last."""
    used, plural = results.totals.used, "labels" if results.multilabel else "classes"
    pairs = _section("Most confused", _classes.confused_pairs(results))
    charts = _halves(
        _section("Calibration", _curves.calibration(results)),
        _section("Accuracy and coverage", _curves.coverage(results)),
    )
    if both := _curves.ranking(results):
        charts = _halves(*map(_section, ("ROC curve", "Precision and recall"), both)) + charts
    matrix = ""
    if not results.multilabel:
        matrix = _section("Confusion matrix", _classes.confusion_matrix(results))
    topics, worst_mistakes = _section("Topics", topics), _section("Worst mistakes", worst_mistakes)
    if len(used) > MANY_CLASSES:
        worst = _section(f"Worst {plural}", _classes.worst_classes(results))
        every = _section(f"All {plural}", _classes.class_list(results))
        return [worst, pairs, matrix, charts, worst_mistakes, topics, every]
    table = _section(plural.title(), _classes.class_table(results, used))
    if matrix and len(results.labels) <= 3:
        return [table, matrix, charts, topics, worst_mistakes]
    return [table, matrix, pairs, charts, topics, worst_mistakes]


def _halves(left: str, right: str) -> str:
    return f'<div class="halves">{left}{right}</div>'


def report(model: Any, X: Any, y: Any, *, title: str | None = None, ids: Any = None) -> str:
    """One HTML page on how a classifier does on labelled rows. Save it as UTF-8.

    It has the scores, each class's too, the confusions, charts of calibration and coverage, and the
    worst mistakes. With many classes it leads with the worst, and two have their ROC curve.
    A `JointDensityClassifier` or `MultiLabelClassifier` adds
    its topics, and the words or columns behind each mistake. The page quotes rows of X. It loads
    nothing and runs no script.

    Parameters
    ----------
    model : fitted classifier
    X : rows, as for `model.predict_proba`
    y : sequence of shape (rows,)
        A row whose label is None, NaN or the model's `unlabeled` is skipped. A label that the
        model never saw counts as a mistake. For a `MultiLabelClassifier`, y is as in its `fit`.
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
    results = predict_labelled(model, X, y)
    heading = escaped("Classification report" if title is None else title, 200)
    facts = [
        escaped(type(model).__name__),
        f"{results.n_classes:,} {'labels' if results.multilabel else 'classes'}",
        f"{len(results.rows):,} rows",
    ]
    if skipped := n_samples - len(results.rows):
        facts.append(f"{skipped:,} more skipped, with no label")
    sections = _sections(
        results, _topics(model, results.multilabel), mistakes(model, X, ids, results)
    )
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
{_scores.summary(results)}
{"".join(sections)}
</body>
</html>
"""
