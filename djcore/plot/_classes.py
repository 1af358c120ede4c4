"""The report's sections on each class, and on their confusions. Each public function gives HTML."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from .._errors import plural
from .._kernels import Array
from .._metrics import MANY_CLASSES, worst_first
from ._predictions import Results
from ._strings import escaped_whole

_N_WORST = 20
_N_PAIRS = 10
_MAX_UNSEEN_LABELS = 100


def _table(headings: list[str], rows: Iterable[list[str]], kind: str) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "\n".join("<tr>" + "".join(f"<td>{c}</td>" for c in row) + "</tr>" for row in rows)
    return f'<div class="wide"><table class="{kind}"><tr>{head}</tr>\n{body}</table></div>'


def _name(results: Results, k: int) -> str:
    unseen = " <small>not in training</small>" * (k >= results.n_classes)
    return escaped_whole(results.labels[k]) + unseen


def _figures(results: Results, k: int) -> list[str]:
    """A label's rows, precision, recall and F1."""
    n_true, n_predicted, n_correct = results.totals.counts[:, k].tolist()
    rates = (f"{n_correct / n:.1%}" if n else "\N{EN DASH}" for n in (n_predicted, n_true))
    return [f"{n_true:,}", *rates, f"{2 * n_correct / (n_true + n_predicted):.1%}"]


def class_table(results: Results, shown: Array) -> str:
    """The figures of these labels."""
    f1 = results.totals.f1

    def row(k: int) -> list[str]:
        bar = f'<div class="track"><div style="width:{f1[k]:.0%}"></div></div>'
        return [_name(results, k), *_figures(results, k), bar]

    headings = ["Label" if results.multilabel else "Class", "Rows", "Precision", "Recall", "F1", ""]
    return _table(headings, map(row, shown.tolist()), "numbers")


def worst_classes(results: Results) -> str:
    known = slice(results.n_classes)
    order = worst_first(results.totals.f1[known], results.totals.counts[0, known])
    if not len(order):
        return ""
    note = "The lowest F1 first, and among equals the most rows. The page ends with a full list."
    return f'<p class="note">{note}</p>{class_table(results, order[:_N_WORST])}'


def class_list(results: Results) -> str:
    """The figures of every class, as lines of text: browsers lay out a long table slowly."""
    used, n_true = results.totals.used, results.totals.counts[0]
    known, unseen = used[used < results.n_classes], used[used >= results.n_classes]
    unseen = unseen[np.argsort(-n_true[unseen], kind="stable")]
    shown = np.concatenate([known, unseen[:_MAX_UNSEEN_LABELS]]).tolist()
    widths = max(len(f"{n_true.max():,}"), 4), 9, 6, 6
    lines = [
        "  ".join([*map(str.rjust, figures, widths), name])
        for figures, name in chain(
            [(["Rows", "Precision", "Recall", "F1"], "Label" if results.multilabel else "Class")],
            ((_figures(results, k), _name(results, k)) for k in shown),
        )
    ]
    notes = []
    if n_absent := results.n_classes - len(known):
        notes.append(f"Not listed: {n_absent:,} of the model's, which no row has or is given.")
    if len(rest := unseen[_MAX_UNSEEN_LABELS:]):
        notes.append(
            f"Not listed: {plural(len(rest), 'rarer label')} that the model never saw, with "
            f"{plural(int(n_true[rest].sum()), 'row')}."
        )
    note = f'<p class="note">{" ".join(notes)}</p>' if notes else ""
    return f'{note}<p class="listing"><b>{lines[0]}</b>\n' + "\n".join(lines[1:]) + "</p>"


def confusion_matrix(results: Results) -> str:
    """For one label a row."""
    (n_true, n_predicted, _), total = results.totals.counts, len(results.totals.used)
    shown = np.sort(np.lexsort((-n_predicted, -n_true))[: min(MANY_CLASSES, total)])
    # The last position stands for all the classes that are not shown.
    n, position = len(shown), np.full(len(results.labels), len(shown))
    position[shown] = np.arange(n)
    true, predicted = (position[part.labels] for part in results.predictions[:2])
    counts = np.bincount(true * (n + 1) + predicted, minlength=(n + 1) ** 2).reshape(n + 1, n + 1)
    names = [escaped_whole(results.labels[k]) for k in shown] + ["<i>others</i>"] * (total > n)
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
    note = f" These are the {n} largest of {total:,} classes." * (total > n)
    return (
        '<p class="note">A row for each true class, and a column for each predicted one. '
        f"Colour shows the share of the row.{note}</p>"
        f'<div class="wide"><table class="{kind}">{"".join(lines)}</table></div>'
    )


def confused_pairs(results: Results) -> str:
    """The commonest confusions, which a matrix of many classes hides."""
    n = _N_WORST if len(results.totals.used) > MANY_CLASSES else _N_PAIRS
    rows = [
        [escaped_whole(results.labels[true]), escaped_whole(results.labels[given]), f"{count:,}"]
        for true, given, count in results.totals.confusions(n)
    ]
    headings = ["Missed", "Wrongly given"] if results.multilabel else ["True", "Predicted"]
    return _table([*headings, "Rows"], rows, "pairs") if rows else ""
