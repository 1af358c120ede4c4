"""The report's numbers: scores, classes, confusions and calibration."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .._kernels import Array
from ._strings import escaped
from ._tally import Predictions

_MOST_LISTED = 100
_MOST_IN_MATRIX = 30
_PAIRS = 10
_BINS = 10


def _table(headings: list[str], rows: Iterable[list[str]], kind: str) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "\n".join("<tr>" + "".join(f"<td>{c}</td>" for c in row) + "</tr>" for row in rows)
    return f'<div class="wide"><table class="{kind}"><tr>{head}</tr>\n{body}</table></div>'


def _largest(tally: Predictions, most: int) -> tuple[Array, str]:
    """The labels with the most rows, in their own order, and a note if some are left out."""
    true, given, _ = tally.counts()
    total = np.count_nonzero(true + given)
    shown = np.sort(np.lexsort((-given, -true))[: min(most, total)])
    return shown, f" These are the {most} largest of {total:,} classes." * int(total > most)


def _bins(tally: Predictions) -> tuple[Array, Array, Array]:
    """The rows, mean confidence and accuracy of each bin of confidence that has rows."""
    bins = np.minimum((tally.confidence * _BINS).astype(int), _BINS - 1)
    sizes = np.bincount(bins)
    used = sizes > 0
    sure, right = (
        np.bincount(bins, x)[used] / sizes[used] for x in (tally.confidence, tally.right)
    )
    return sizes[used], sure, right


def summary(tally: Predictions, n_classes: int) -> str:
    true, given, hits = tally.counts()
    used, known = true + given > 0, tally.truth < n_classes
    losses = np.abs(np.log(tally.chance[known].clip(np.finfo(float).eps, 1)))
    sizes, sure, right = _bins(tally)
    scores = {
        "Accuracy": f"{tally.right.mean():.2%}",
        "Macro F1": f"{(2 * hits[used] / (true + given)[used]).mean():.2%}",
        "Log loss": f"{losses.mean():.3f}" if known.any() else "none",
        "Calibration error": f"{sizes @ np.abs(sure - right) / sizes.sum():.2%}",
        "Mistakes": f"{np.count_nonzero(~tally.right):,}",
    }
    tiles = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in scores.items())
    note = f"Always answering the largest class would score {true.max() / true.sum():.2%}."
    if not known.all():
        note += (
            f" Rows with a label that the model never saw ({np.count_nonzero(~known):,}) count as"
            " mistakes, and are left out of the log loss."
        )
    return f'<dl>{tiles}</dl><p class="note">{note}</p>'


def classes(tally: Predictions, n_classes: int) -> str:
    (true, given, hits), (shown, note) = tally.counts(), _largest(tally, _MOST_LISTED)

    def row(k: int) -> list[str]:
        name = escaped(tally.labels[k]) + " <small>not in training</small>" * (k >= n_classes)
        rates = (f"{hits[k] / n:.1%}" if n else "&ndash;" for n in (given[k], true[k]))
        f1 = 2 * hits[k] / (true[k] + given[k])
        bar = f'<div class="track"><div style="width:{f1:.0%}"></div></div>'
        return [name, f"{true[k]:,}", *rates, f"{f1:.1%}", bar]

    headings = ["Class", "Rows", "Precision", "Recall", "F1", ""]
    table = _table(headings, map(row, shown.tolist()), "numbers")
    return f'<p class="note">{note}</p>{table}' if note else table


def confusion(tally: Predictions) -> str:
    (shown, note), true = _largest(tally, _MOST_IN_MATRIX), tally.counts()[0]
    # One more place gathers the classes that are not shown.
    n, places = len(shown), np.full(len(tally.labels), len(shown))
    places[shown] = np.arange(n)
    cells = places[tally.truth] * (n + 1) + places[tally.guess]
    counts = np.bincount(cells, minlength=(n + 1) ** 2).reshape(n + 1, n + 1)
    names = [escaped(tally.labels[k], 26) for k in shown] + ["<i>others</i>"] * bool(note)
    head = "".join(f"<th><span>{name}</span></th>" for name in names)
    lines = [f'<tr class="predicted"><td></td>{head}</tr>']
    for i, k in enumerate(shown):
        line = f"<tr><th>{names[i]}</th>"
        for j, count in enumerate(counts[i, : len(names)].tolist()):
            depth = 0.06 + 0.6 * (count / max(true[k], 1)) ** 0.6
            style = f"background:rgb(var(--{'blue' if i == j else 'orange'})/{depth:.2f})"
            line += f'<td style="{style}">{count:,}</td>' if count else "<td></td>"
        lines.append(line + "</tr>")
    kind = "matrix" if n > 6 else "matrix few"
    return (
        '<p class="note">A row for each true class, and a column for each predicted one. '
        f"Colour shows the share of the row.{note}</p>"
        f'<div class="wide"><table class="{kind}">{"".join(lines)}</table></div>'
    )


def pairs(tally: Predictions) -> str:
    """The commonest confusions, which a matrix of many classes hides."""
    n, wrong = len(tally.labels), ~tally.right
    cells, counts = np.unique(tally.truth[wrong] * n + tally.guess[wrong], return_counts=True)
    rows = (
        [*(escaped(tally.labels[k], 26) for k in divmod(cells[at], n)), f"{counts[at]:,}"]
        for at in np.argsort(-counts, kind="stable")[:_PAIRS]
    )
    return _table(["True", "Predicted", "Rows"], rows, "pairs") if len(cells) else ""


def calibration(tally: Predictions) -> str:
    sizes, sure, right = _bins(tally)
    xs, ys, parts = 56 + 320 * sure, 296 - 280 * right, []
    for percent in range(0, 101, 20):
        x, y = 56 + 3.2 * percent, 296 - 2.8 * percent
        parts.append(
            f'<path class="grid" d="M56 {y:.0f}H376M{x:.0f} 16V296"/>'
            f'<text x="48" y="{y + 4:.0f}" text-anchor="end">{percent}%</text>'
            f'<text x="{x:.0f}" y="314" text-anchor="middle">{percent}%</text>'
        )
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    parts.append(f'<path class="ideal" d="M56 296L376 16"/><polyline points="{points}"/>')
    for k, size in enumerate(sizes):
        radius = 2 + 9 * (size / sizes.max()) ** 0.5
        parts.append(
            f'<circle cx="{xs[k]:.1f}" cy="{ys[k]:.1f}" r="{radius:.1f}">'
            f"<title>{size:,} rows: {sure[k]:.1%} sure, {right[k]:.1%} right</title></circle>"
        )
    return (
        '<p class="note">On the dashed line, the model is right as often as it expects. '
        "Below it, the model is too sure. Larger dots hold more rows.</p>"
        '<svg viewBox="0 0 400 340" role="img" aria-label="Accuracy against confidence">'
        f'{"".join(parts)}<text x="216" y="335" text-anchor="middle">Confidence</text>'
        '<text transform="translate(11 156) rotate(-90)" text-anchor="middle">Accuracy</text></svg>'
    )
