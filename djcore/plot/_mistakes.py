"""The report's cards, one for each of the worst mistakes."""

import html
import re
from collections import defaultdict
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..fisher import take_rows
from ._attribution import Attribution, Passage, attribute_rows
from ._predictions import Predictions
from ._strings import escaped, format_number, sanitize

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


def mistakes(model: Any, X: Any, ids: Any, predictions: Predictions) -> str:
    """HTML for the wrong predictions that gave the true class the least probability."""
    wrong = np.flatnonzero(~predictions.correct)
    if not len(wrong):
        return '<p class="note">There are none.</p>'
    # Labels that the model never saw come last, or they could fill the page.
    unseen = predictions.y_true >= len(model.classes_)
    keys = predictions.true_proba[wrong], -predictions.confidence[wrong], unseen[wrong]
    worst = wrong[np.lexsort(keys)[:_N_CARDS]]
    X = take_rows(X, predictions.rows[worst])
    y_pred, y_true = predictions.y_pred[worst], predictions.y_true[worst]
    attributions = attribute_rows(model, X, y_pred, y_true, _MAX_FEATURES)
    note = f"The model's surest mistakes: {len(worst)} of {len(wrong):,}."
    if attributions:
        note += (
            ' Evidence is in log-odds, for the <mark class="for2">prediction</mark> or for the'
            ' <mark class="against2">true class</mark>.'
        )
    cards = [f'<p class="note">{note}</p>']
    for k, index in enumerate(worst):
        row = int(predictions.rows[index])
        predicted, true = (escaped(predictions.labels[y[k]]) for y in (y_pred, y_true))
        body = _attribution_html(attributions[k]) if attributions else _row_html(X, k)
        aside = _percent(predictions.true_proba[index])
        if unseen[index]:
            aside = "not in training"
            if attributions:
                aside += f"; compared with <bdi>{escaped(attributions[k].against)}</bdi>"
        cards.append(
            f'<article><header><span>Predicted <b class="for"><bdi>{predicted}</bdi></b> '
            f"<small>{_percent(predictions.confidence[index])}</small></span> "
            f'<span>True <b class="against"><bdi>{true}</bdi></b> '
            f"<small>{aside}</small></span> "
            f'<small class="id">{f"row {row + 1:,}" if ids is None else escaped(ids[row])}</small>'
            f"</header>{body}</article>"
        )
    return "\n".join(cards)
