"""The report's cards, one for each of the worst mistakes."""

from __future__ import annotations

import html
import re
from collections import defaultdict
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..fisher import take_rows
from ._evidence import Evidence, Passage, gather
from ._strings import escaped, number, printable
from ._tally import Predictions

_CARDS = 20
_EXCERPT = 700
_CELLS = 8
_PASSAGES = 5
# How much of the strongest word's credit earns each depth of colour.
_DEPTHS = [0.08, 0.25, 0.55]


def _side(share: float) -> str:
    return "for" if share > 0 else "against"


def _value(value: Any) -> str:
    if pd.isna(value) is True:
        return "<i>missing</i>"
    return number(float(value)) if isinstance(value, float | np.floating) else escaped(value, 80)


def _quotation(document: str, start: int, stop: int, markup: str) -> str:
    if not document:
        return '<p class="text note">An empty text.</p>'
    before, after = "… " * (start > 0), " …" * (stop < len(document))
    return f'<p class="text" dir="auto">{before}{markup}{after}</p>'


def _highlighted(passage: Passage) -> str:
    """The stretch with the most evidence, and the words that count most."""
    document, spans, credits = passage
    start, stop = 0, min(len(document), _EXCERPT)
    if len(document) > _EXCERPT and credits.any():
        ends = np.searchsorted(spans[:, 1], spans[:, 0] + _EXCERPT, "right")
        sums = np.append(0, np.cumsum(credits**2))
        inside = np.arange(first := int((sums[ends] - sums[:-1]).argmax()), ends[first])
        strong = inside[np.abs(credits[inside]) >= _DEPTHS[1] * np.abs(credits).max()]
        middle = (
            (spans[strong[0], 0] + spans[strong[-1], 1]) // 2 if len(strong) else spans[first, 0]
        )
        start = int(np.clip(middle - _EXCERPT // 2, 0, len(document) - _EXCERPT))
        stop = start + _EXCERPT
        # Take in the words that the ends would cut.
        start -= len(re.split(r"\s", document[max(start - 20, 0) : start])[-1])
        stop += len(re.split(r"\s", document[stop : stop + 20])[0])
    # Spans may overlap, so it is characters that take the colour.
    paint, totals = np.zeros(stop - start), defaultdict[str, float](float)
    for (a, b), share in zip(spans.tolist(), credits.tolist(), strict=True):
        paint[max(a - start, 0) : max(b - start, 0)] += share
        totals[document[a:b].lower()] += share
    depths = np.sign(paint) * np.digitize(
        np.abs(paint) / (np.abs(paint).max(initial=0) or 1), _DEPTHS
    )
    markup, letters = "", zip(depths.astype(int), printable(document[start:stop]), strict=True)
    for depth, run in groupby(letters, lambda pair: pair[0]):
        text = html.escape("".join(letter for _, letter in run))
        markup += f'<mark class="{_side(depth)}{abs(depth)}">{text}</mark>' if depth else text
    words = "".join(
        f'<li><bdi>{escaped(word, 30)}</bdi> <b class="{_side(share)}">{share:+.2f}</b></li>'
        for word, share in sorted(totals.items(), key=lambda pair: -abs(pair[1]))[:_CELLS]
        if abs(share) >= 0.005
    )
    return _quotation(document, start, stop, markup) + f'<ul class="words">{words}</ul>'


def _decided(evidence: Evidence) -> str:
    # A slight share must not fill its bar just because it is the largest.
    largest, rows = max([1, *(abs(share) for *_, share in evidence.cells)]), ""
    for name, value, share in evidence.cells:
        width = 50 * abs(share) / largest
        style = f"width:{width:.0f}%;margin-left:{50 - width * (share < 0):.0f}%"
        rows += (
            f"<tr><th>{escaped(name)}</th><td>{_value(value)}</td>"
            f'<td class="share {_side(share)}">{share:+.2f}</td>'
            f'<td class="bar"><div class="{_side(share)}3" style="{style}"></div></td></tr>'
        )
    table = f'<table class="cells">{rows}</table>' if rows else ""
    return "".join(map(_highlighted, evidence.passages[:_PASSAGES])) + table


def _plain(X: Any, row: int) -> str:
    """The start of a row, where there is no evidence to show."""
    if sparse.issparse(X):
        own = X[[row]]
        names, values = [f"column {k}" for k in own.indices[: 2 * _CELLS + 1]], own.data
    else:
        item = X.iloc[row] if hasattr(X, "iloc") else X[row]
        values = np.ravel(np.asarray(item, object))[: 2 * _CELLS + 1]
        names = list(getattr(X, "columns", [f"column {k}" for k in range(len(values))]))
        if len(values) == 1 and isinstance(text := values[0], str):
            return _quotation(text, 0, _EXCERPT, html.escape(printable(text[:_EXCERPT])))
    pairs = zip(names[: 2 * _CELLS], values, strict=False)
    items = "".join(f"<li>{escaped(name)} <b>{_value(value)}</b></li>" for name, value in pairs)
    return f'<ul class="words">{items}{"<li>…</li>" * (len(values) > 2 * _CELLS)}</ul>'


def _percent(p: float) -> str:
    return "over 99.9%" if p > 0.999 else "under 0.1%" if p < 0.001 else f"{p:.1%}"


def mistakes(model: Any, X: Any, ids: Any, tally: Predictions) -> str:
    wrong = np.flatnonzero(~tally.right)
    if not len(wrong):
        return '<p class="note">There are none.</p>'
    # Labels that the model never saw come last, or they could fill the page.
    unseen = tally.truth >= len(model.classes_)
    keys = tally.chance[wrong], -tally.confidence[wrong], unseen[wrong]
    worst = wrong[np.lexsort(keys)[:_CARDS]]
    X = take_rows(X, tally.rows[worst])
    found = gather(model, X, tally.guess[worst], tally.truth[worst], _CELLS)
    note = f"The model's surest mistakes: {len(worst)} of {len(wrong):,}."
    if found:
        note += (
            ' Evidence is in log-odds, for the <mark class="for2">prediction</mark> or for the'
            ' <mark class="against2">true class</mark>.'
        )
    cards = [f'<p class="note">{note}</p>']
    for k, at in enumerate(worst):
        row = int(tally.rows[at])
        guess, truth = (escaped(tally.labels[part[at]]) for part in (tally.guess, tally.truth))
        aside = _percent(tally.chance[at])
        if unseen[at]:
            aside = "not in training"
            aside += f"; compared with <bdi>{escaped(found[k].against)}</bdi>" if found else ""
        cards.append(
            f'<article><header><span>Predicted <b class="for"><bdi>{guess}</bdi></b> '
            f"<small>{_percent(tally.confidence[at])}</small></span> "
            f'<span>True <b class="against"><bdi>{truth}</bdi></b> '
            f"<small>{aside}</small></span> "
            f'<small class="id">{f"row {row + 1:,}" if ids is None else escaped(ids[row])}</small>'
            f"</header>{_decided(found[k]) if found else _plain(X, k)}</article>"
        )
    return "\n".join(cards)
