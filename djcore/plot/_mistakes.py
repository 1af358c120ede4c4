"""The report's cards, one for each of the worst mistakes."""

import html
import re
from collections import defaultdict
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._kernels import Array
from .._metrics import ScoredLabels
from ..fisher import take_rows
from ._attribution import Attribution, Passage, attribute_labels, attribute_rows
from ._predictions import Results
from ._strings import escaped, escaped_whole, format_number, sanitize

_N_CARDS = 20
_EXCERPT_LENGTH = 700
_MAX_FEATURES = 8
_MAX_CELLS = 16
_MAX_PASSAGES = 5
# The fraction of the largest contribution at which each darker shade starts.
_SHADE_THRESHOLDS = [0.08, 0.25, 0.55]


def _side(contribution: float) -> str:
    return "for" if contribution > 0 else "against"


def _value(value: Any) -> str:
    if pd.isna(value) is True:
        return "<i>missing</i>"
    if isinstance(value, float | np.floating):
        return format_number(float(value))
    return escaped(value, 80)


def _excerpt_html(document: str, start: int, stop: int, markup: str) -> str:
    if not document:
        return '<p class="text note">An empty text.</p>'
    before, after = "… " * (start > 0), " …" * (stop < len(document))
    return f'<p class="text" dir="auto">{before}{markup}{after}</p>'


def _passage_html(passage: Passage) -> str:
    """The excerpt with the largest contributions, highlighted, and its top words."""
    document, spans, contributions = passage
    start, stop = 0, min(len(document), _EXCERPT_LENGTH)
    if len(document) > _EXCERPT_LENGTH and contributions.any():
        ends = np.searchsorted(spans[:, 1], spans[:, 0] + _EXCERPT_LENGTH, "right")
        sums = np.append(0, np.cumsum(contributions**2))
        inside = np.arange(first := int((sums[ends] - sums[:-1]).argmax()), ends[first])
        sizes = np.abs(contributions)
        strong = inside[sizes[inside] >= _SHADE_THRESHOLDS[1] * sizes.max()]
        middle = (
            (spans[strong[0], 0] + spans[strong[-1], 1]) // 2 if len(strong) else spans[first, 0]
        )
        start = int(np.clip(middle - _EXCERPT_LENGTH // 2, 0, len(document) - _EXCERPT_LENGTH))
        stop = start + _EXCERPT_LENGTH
        # Take in the words that the ends would cut.
        start -= len(re.split(r"\s", document[max(start - 20, 0) : start])[-1])
        stop += len(re.split(r"\s", document[stop : stop + 20])[0])
    # Spans may overlap, so it is characters that take the colour.
    by_character, totals = np.zeros(stop - start), defaultdict[str, float](float)
    for (a, b), contribution in zip(spans.tolist(), contributions.tolist(), strict=True):
        by_character[max(a - start, 0) : max(b - start, 0)] += contribution
        totals[document[a:b].lower()] += contribution
    sizes = np.abs(by_character) / (np.abs(by_character).max(initial=0) or 1)
    shades = np.sign(by_character) * np.digitize(sizes, _SHADE_THRESHOLDS)
    markup, letters = "", zip(shades.astype(int), sanitize(document[start:stop]), strict=True)
    for shade, run in groupby(letters, lambda pair: pair[0]):
        text = html.escape("".join(letter for _, letter in run))
        markup += f'<mark class="{_side(shade)}{abs(shade)}">{text}</mark>' if shade else text
    words = "".join(
        f'<li><bdi>{escaped(word, 30)}</bdi> <b class="{_side(total)}">{total:+.2f}</b></li>'
        for word, total in sorted(totals.items(), key=lambda pair: -abs(pair[1]))[:_MAX_FEATURES]
        if abs(total) >= 0.005
    )
    return _excerpt_html(document, start, stop, markup) + f'<ul class="words">{words}</ul>'


def _attribution_html(attribution: Attribution) -> str:
    # A small contribution must not fill its bar just because it is the largest.
    largest, rows = max([1, *(abs(contribution) for *_, contribution in attribution.cells)]), ""
    for name, value, contribution in attribution.cells:
        width = 50 * abs(contribution) / largest
        style = f"width:{width:.0f}%;margin-left:{50 - width * (contribution < 0):.0f}%"
        rows += (
            f"<tr><th>{escaped(name)}</th><td>{_value(value)}</td>"
            f'<td class="share {_side(contribution)}">{contribution:+.2f}</td>'
            f'<td class="bar"><div class="{_side(contribution)}3" style="{style}"></div></td></tr>'
        )
    table = f'<table class="cells">{rows}</table>' if rows else ""
    return "".join(map(_passage_html, attribution.passages[:_MAX_PASSAGES])) + table


def _row_html(X: Any, row: int) -> str:
    """The start of a row, for a model that gives no attributions."""
    if sparse.issparse(X):
        entries = X[[row]]
        names, values = [f"column {k}" for k in entries.indices[:_MAX_CELLS]], entries.data
    else:
        item = X.iloc[row] if hasattr(X, "iloc") else X[row]
        values = np.ravel(np.asarray(item, object))[: _MAX_CELLS + 1]
        names = list(getattr(X, "columns", [f"column {k}" for k in range(len(values))]))
        if len(values) == 1 and isinstance(text := values[0], str):
            markup = html.escape(sanitize(text[:_EXCERPT_LENGTH]))
            return _excerpt_html(text, 0, _EXCERPT_LENGTH, markup)
    pairs = zip(names[:_MAX_CELLS], values, strict=False)
    items = "".join(f"<li>{escaped(name)} <b>{_value(value)}</b></li>" for name, value in pairs)
    return f'<ul class="words">{items}{"<li>…</li>" * (len(values) > _MAX_CELLS)}</ul>'


def _percent(p: float) -> str:
    return "over 99.9%" if p > 0.999 else "under 0.1%" if p < 0.001 else f"{p:.1%}"


def _label(role: str, side: str, name: Any, aside: str) -> str:
    return (
        f'<span>{role} <b class="{side}"><bdi>{escaped_whole(name)}</bdi></b> '
        f"<small>{aside}</small></span> "
    )


def _cards(
    X: Any, ids: Any, rows: Array, headers: list[str], attributions: list[Attribution] | None
) -> str:
    """X has only these `rows`."""
    return "\n".join(
        f"<article><header>{header}"
        f'<small class="id">{f"row {row + 1:,}" if ids is None else escaped(ids[row])}</small>'
        f"</header>{_attribution_html(attributions[k]) if attributions else _row_html(X, k)}"
        "</article>"
        for k, (row, header) in enumerate(zip(rows.tolist(), headers, strict=True))
    )


def _wrong_classes(model: Any, X: Any, ids: Any, results: Results) -> str:
    """The wrong predictions that gave the true class the least probability."""
    true, predicted = (part.errors() for part in results.predictions[:2])
    # Labels that the model never saw come last, or they could fill the page.
    unseen = true.labels >= results.n_classes
    worst = np.lexsort((true.proba, -predicted.proba, unseen))[:_N_CARDS]
    X = take_rows(X, rows := results.rows[true.rows[worst]])
    y_pred, y_true = predicted.labels[worst], true.labels[worst]
    attributions = attribute_rows(model, X, y_true, _MAX_FEATURES)
    note = f"The model's surest mistakes: {len(worst)} of {len(true.rows):,}."
    if attributions:
        note += (
            ' Evidence is in log-odds, for the <mark class="for2">prediction</mark> or for the'
            ' <mark class="against2">true class</mark>.'
        )
    headers = []
    for k, index in enumerate(worst):
        aside = _percent(true.proba[index])
        if unseen[index]:
            aside = "not in training"
            if attributions:
                aside += f"; compared with <bdi>{escaped_whole(attributions[k].against)}</bdi>"
        headers.append(
            _label("Predicted", "for", results.labels[y_pred[k]], _percent(predicted.proba[index]))
            + _label("True", "against", results.labels[y_true[k]], aside)
        )
    return f'<p class="note">{note}</p>\n{_cards(X, ids, rows, headers, attributions)}'


def _wrong_labels(model: Any, X: Any, ids: Any, results: Results) -> str:
    """With several labels a row: the likeliest that were wrong, and the least likely missed."""
    true = results.predictions.true
    spurious, missed = results.predictions.predicted.errors(), true.errors()
    seen = np.flatnonzero(missed.labels < results.n_classes)
    surest = np.argsort(-spurious.proba, kind="stable"), seen[np.argsort(missed.proba[seen])]
    first, second = (order[: _N_CARDS // 2] for order in surest)
    worst = ScoredLabels(
        *(np.append(a[first], b[second]) for a, b in zip(spurious, missed, strict=True))
    )
    note = (
        f"The surest {len(first)} of {len(spurious.rows):,} labels that were wrongly given, and "
        f"the least likely {len(second)} of {len(missed.rows):,} that were missed."
    )
    if not len(worst.rows):
        return f'<p class="note">{note}</p>'
    X = take_rows(X, rows := results.rows[worst.rows])
    if attributions := attribute_labels(model, X, worst.labels, _MAX_FEATURES):
        note += (
            ' Evidence is a share of the score, <mark class="for2">for</mark> or'
            ' <mark class="against2">against</mark> the label.'
        )
    headers = []
    for k, (row, label, p, _) in enumerate(zip(*worst, strict=True)):
        role = "Wrongly given" if k < len(first) else "Missed"
        names = (escaped_whole(results.labels[j]) for j in true.labels[true.rows == row])
        listed = ", ".join(f"<bdi>{name}</bdi>" for name in names) or "<i>none</i>"
        header = _label(role, "for", results.labels[label], _percent(p))
        headers.append(f"{header}<span>True: {listed}</span> ")
    return f'<p class="note">{note}</p>\n{_cards(X, ids, rows, headers, attributions)}'


def mistakes(model: Any, X: Any, ids: Any, results: Results) -> str:
    """HTML for the mistakes of which the model was surest."""
    if results.totals.n_exact == results.totals.n_samples:
        return '<p class="note">There are none.</p>'
    return (_wrong_labels if results.multilabel else _wrong_classes)(model, X, ids, results)
