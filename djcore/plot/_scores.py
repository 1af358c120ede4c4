"""The report's sections of figures. Each public function returns HTML."""

from collections.abc import Iterable

import numpy as np

from .._kernels import Array
from ._predictions import Predictions
from ._strings import escaped

_MAX_TABLE_CLASSES = 100
_MAX_MATRIX_CLASSES = 30
_N_PAIRS = 10
_N_BINS = 10


def _table(headings: list[str], rows: Iterable[list[str]], kind: str) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "\n".join("<tr>" + "".join(f"<td>{c}</td>" for c in row) + "</tr>" for row in rows)
    return f'<div class="wide"><table class="{kind}"><tr>{head}</tr>\n{body}</table></div>'


def _largest(predictions: Predictions, limit: int) -> tuple[Array, str]:
    """The labels with the most rows, in their own order, and a note if some are left out."""
    n_true, n_predicted, _ = predictions.counts()
    total = np.count_nonzero(n_true + n_predicted)
    shown = np.sort(np.lexsort((-n_predicted, -n_true))[: min(limit, total)])
    return shown, f" These are the {limit} largest of {total:,} classes." * int(total > limit)


def _bins(predictions: Predictions) -> tuple[Array, Array, Array]:
    """The rows, mean confidence and accuracy of each bin of confidence that has rows."""
    bins = np.minimum((predictions.confidence * _N_BINS).astype(int), _N_BINS - 1)
    sizes = np.bincount(bins)
    used = sizes > 0
    confidence = np.bincount(bins, predictions.confidence)[used] / sizes[used]
    accuracy = np.bincount(bins, predictions.correct)[used] / sizes[used]
    return sizes[used], confidence, accuracy


def summary(predictions: Predictions, n_classes: int) -> str:
    n_true, n_predicted, n_correct = predictions.counts()
    used, known = n_true + n_predicted > 0, predictions.y_true < n_classes
    losses = np.abs(np.log(predictions.true_proba[known].clip(np.finfo(float).eps, 1)))
    sizes, confidence, accuracy = _bins(predictions)
    scores = {
        "Accuracy": f"{predictions.correct.mean():.2%}",
        "Macro F1": f"{(2 * n_correct[used] / (n_true + n_predicted)[used]).mean():.2%}",
        "Log loss": f"{losses.mean():.3f}" if known.any() else "none",
        "Calibration error": f"{sizes @ np.abs(confidence - accuracy) / sizes.sum():.2%}",
        "Mistakes": f"{np.count_nonzero(~predictions.correct):,}",
    }
    tiles = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in scores.items())
    note = f"Always answering the largest class would score {n_true.max() / n_true.sum():.2%}."
    if not known.all():
        note += (
            f" Rows with a label that the model never saw ({np.count_nonzero(~known):,}) count as"
            " mistakes, and are left out of the log loss."
        )
    return f'<dl>{tiles}</dl><p class="note">{note}</p>'


def classes(predictions: Predictions, n_classes: int) -> str:
    n_true, n_predicted, n_correct = predictions.counts()
    shown, note = _largest(predictions, _MAX_TABLE_CLASSES)

    def row(k: int) -> list[str]:
        name = escaped(predictions.labels[k]) + " <small>not in training</small>" * (k >= n_classes)
        rates = (f"{n_correct[k] / n:.1%}" if n else "&ndash;" for n in (n_predicted[k], n_true[k]))
        f1 = 2 * n_correct[k] / (n_true[k] + n_predicted[k])
        bar = f'<div class="track"><div style="width:{f1:.0%}"></div></div>'
        return [name, f"{n_true[k]:,}", *rates, f"{f1:.1%}", bar]

    headings = ["Class", "Rows", "Precision", "Recall", "F1", ""]
    table = _table(headings, map(row, shown.tolist()), "numbers")
    return f'<p class="note">{note}</p>{table}' if note else table


def confusion(predictions: Predictions) -> str:
    (shown, note), n_true = _largest(predictions, _MAX_MATRIX_CLASSES), predictions.counts()[0]
    # The last position stands for all the classes that are not shown.
    n, position = len(shown), np.full(len(predictions.labels), len(shown))
    position[shown] = np.arange(n)
    cells = position[predictions.y_true] * (n + 1) + position[predictions.y_pred]
    counts = np.bincount(cells, minlength=(n + 1) ** 2).reshape(n + 1, n + 1)
    names = [escaped(predictions.labels[k], 26) for k in shown] + ["<i>others</i>"] * bool(note)
    head = "".join(f"<th><span>{name}</span></th>" for name in names)
    lines = [f'<tr class="predicted"><td></td>{head}</tr>']
    for i, k in enumerate(shown):
        line = f"<tr><th>{names[i]}</th>"
        for j, count in enumerate(counts[i, : len(names)].tolist()):
            depth = 0.06 + 0.6 * (count / max(n_true[k], 1)) ** 0.6
            style = f"background:rgb(var(--{'blue' if i == j else 'orange'})/{depth:.2f})"
            line += f'<td style="{style}">{count:,}</td>' if count else "<td></td>"
        lines.append(line + "</tr>")
    kind = "matrix" if n > 6 else "matrix few"
    return (
        '<p class="note">A row for each true class, and a column for each predicted one. '
        f"Colour shows the share of the row.{note}</p>"
        f'<div class="wide"><table class="{kind}">{"".join(lines)}</table></div>'
    )


def pairs(predictions: Predictions) -> str:
    """The commonest confusions, which a matrix of many classes hides."""
    n, wrong = len(predictions.labels), ~predictions.correct
    codes = predictions.y_true * n + predictions.y_pred
    cells, counts = np.unique(codes[wrong], return_counts=True)
    rows = (
        [*(escaped(predictions.labels[k], 26) for k in divmod(cells[pair], n)), f"{counts[pair]:,}"]
        for pair in np.argsort(-counts, kind="stable")[:_N_PAIRS]
    )
    return _table(["True", "Predicted", "Rows"], rows, "pairs") if len(cells) else ""


def calibration(predictions: Predictions) -> str:
    sizes, confidence, accuracy = _bins(predictions)
    xs, ys, parts = 56 + 320 * confidence, 296 - 280 * accuracy, []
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
            f'<circle cx="{xs[k]:.1f}" cy="{ys[k]:.1f}" r="{radius:.1f}"><title>'
            f"{size:,} rows: {confidence[k]:.1%} sure, {accuracy[k]:.1%} right</title></circle>"
        )
    return (
        '<p class="note">On the dashed line, the model is right as often as it expects. '
        "Below it, the model is too sure. Larger dots hold more rows.</p>"
        '<svg viewBox="0 0 400 340" role="img" aria-label="Accuracy against confidence">'
        f'{"".join(parts)}<text x="216" y="335" text-anchor="middle">Confidence</text>'
        '<text transform="translate(11 156) rotate(-90)" text-anchor="middle">Accuracy</text></svg>'
    )
