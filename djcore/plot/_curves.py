"""The report's charts of calibration, coverage and ranking. Each public function gives HTML."""

import numpy as np

from .._kernels import Array
from .._ranking import RankingCurve
from ._predictions import Results
from ._strings import escaped_whole

_DIAGONAL = '<path class="ideal" d="M56 296L376 16"/>'


def _chart(note: str, names: tuple[str, str], marks: str, low: float = 0) -> str:
    """Both axes end at 100%. The vertical one starts at `low`."""
    grid = ""
    for step in range(6):
        x, y = 56 + 64 * step, 296 - 56 * step
        grid += (
            f'<path class="grid" d="M56 {y}H376M{x} 16V296"/>'
            f'<text x="48" y="{y + 4}" text-anchor="end">{low + (1 - low) * step / 5:.0%}</text>'
            f'<text x="{x}" y="314" text-anchor="middle">{step / 5:.0%}</text>'
        )
    return (
        f'<p class="note">{note}</p>'
        f'<svg viewBox="0 0 400 340" role="img" aria-label="{names[1]} against {names[0].lower()}">'
        f'{grid}{marks}<text x="216" y="335" text-anchor="middle">{names[0]}</text>'
        f'<text transform="translate(11 156) rotate(-90)" text-anchor="middle">{names[1]}</text>'
        "</svg>"
    )


def _place(x: Array | float, y: Array | float, low: float) -> Array:
    return np.column_stack([56 + 320 * x, 296 - 280 * (y - low) / (1 - low)])


def _line(xs: Array, ys: Array, low: float = 0) -> str:
    points = _place(xs, ys, low)
    # One point to a pixel, however many rows there are.
    is_new = np.append(np.diff(points.round(), axis=0).any(axis=1), True)
    return f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points[is_new])}"/>'


def _dot(x: float, y: float, title: str, radius: float = 5, low: float = 0) -> str:
    ((x, y),) = _place(x, y, low)
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}"><title>{title}</title></circle>'


def calibration(results: Results) -> str:
    sizes, confidence, accuracy = results.totals.calibration
    unit = "labels" if results.multilabel else "rows"
    marks = _DIAGONAL + _line(confidence, accuracy)
    for size, x, y in zip(sizes, confidence, accuracy, strict=True):
        title = f"{size:,} {unit}: {x:.1%} sure, {y:.1%} right"
        marks += _dot(x, y, title, 2 + 9 * (size / sizes.max()) ** 0.5)
    note = (
        "On the dashed line, the model is right as often as it expects. Below it, the model is too "
        f"sure. Larger dots hold more {unit}."
    )
    note += " It takes each row's five likeliest labels." * results.multilabel
    return _chart(note, ("Confidence", "Accuracy"), marks)


def coverage(results: Results) -> str:
    """Nothing for several labels a row."""
    if results.multilabel:
        return ""
    totals, curve = results.totals, results.totals.confidence_curve
    # The first few rows alone would set the scale.
    shown = curve.coverage >= 0.02
    xs, ys = curve.coverage[shown], curve.precision[shown]
    low = max(low for low in (0, 0.5, 0.75, 0.9, 0.95) if low <= ys.min())
    marks = _line(np.append(0.02, xs), np.append(ys[0], ys), low)
    note = "The accuracy if the model answers only the rows that it is surest of."
    if totals.rule.min_confidence and (accuracy := totals.answered_accuracy) is not None:
        title = f"{totals.coverage:.1%} of the rows, {accuracy:.1%} right"
        marks += _dot(totals.coverage, max(accuracy, low), title, low=low)
        note += f" The dot is its own setting: {title}."
    return _chart(note, ("Coverage", "Accuracy"), marks, low)


def _positive_curve(results: Results) -> tuple[RankingCurve, str, float, float] | None:
    """For two classes: the curve, the positive one's name, and its true and false predictions."""
    totals = results.totals
    if not totals.is_binary or not (curve := next(totals.by_class.curves())).has_both:
        return None
    _, n_predicted, n_correct = totals.counts[:, totals.rule.positive]
    name = f"<bdi>{escaped_whole(results.labels[totals.rule.positive])}</bdi>"
    return curve, name, n_correct, n_predicted - n_correct


def ranking(results: Results) -> tuple[str, str] | None:
    """The ROC curve and that of precision and recall, for rows of two classes."""
    if (found := _positive_curve(results)) is None:
        return None
    curve, name, n_true, n_false = found
    threshold, n_positive = results.totals.rule.threshold, curve.positives[-1]
    note = f"For <b>{name}</b>, at each threshold. The dot is at "
    note += f"{0.5 if threshold is None else threshold:.4g}."
    recall, rate = n_true / n_positive, n_false / (curve.totals[-1] - n_positive)
    precision = n_true / max(n_true + n_false, 1)
    roc = _DIAGONAL + _line(np.append(0, curve.false_positive_rate), np.append(0, curve.recall))
    roc += _dot(rate, recall, f"Recall {recall:.1%}, false positive rate {rate:.1%}")
    steps = _line(np.append(0, curve.recall.repeat(2)[:-1]), curve.precision.repeat(2))
    steps += _dot(recall, precision, f"Recall {recall:.1%}, precision {precision:.1%}")
    return (
        _chart(note, ("False positive rate", "Recall"), roc),
        _chart(note, ("Recall", "Precision"), steps),
    )
