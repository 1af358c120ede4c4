"""The report's overall scores, and its picture of calibration. Each public function gives HTML."""

import numpy as np

from .._kernels import Array
from .._metrics import RANKS
from ._predictions import Results

_N_BINS = 10


def _bins(results: Results) -> tuple[Array, Array, Array]:
    """The size, mean confidence and accuracy of each bin of confidence that is not empty.

    It takes each row's likeliest label, or the five likeliest if a row can have several.
    """
    ranks = slice(None if results.multilabel else 1)
    proba = results.predictions.top_proba[:, ranks].ravel()
    correct = results.predictions.top_correct[:, ranks].ravel()
    bins = np.minimum((proba * _N_BINS).astype(int), _N_BINS - 1)
    sizes = np.bincount(bins)
    used = sizes > 0
    confidence, accuracy = (np.bincount(bins, v)[used] / sizes[used] for v in (proba, correct))
    return sizes[used], confidence, accuracy


def _calibration_error(results: Results) -> str:
    sizes, confidence, accuracy = _bins(results)
    return f"{sizes @ np.abs(confidence - accuracy) / sizes.sum():.2%}"


def _tiles(scores: dict[str, str]) -> str:
    tiles = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in scores.items())
    return f"<dl>{tiles}</dl>"


def _single_label_summary(results: Results) -> str:
    totals, known = results.totals, results.predictions.true.labels < results.n_classes
    scores = {
        "Accuracy": f"{totals.n_exact / totals.n_samples:.2%}",
        "Macro F1": f"{totals.macro_f1:.2%}",
        "Log loss": f"{results.predictions.losses[known].mean():.3f}" if known.any() else "none",
        "Calibration error": _calibration_error(results),
        "Mistakes": f"{totals.n_samples - totals.n_exact:,}",
    }
    baseline = totals.counts[0].max() / totals.n_samples
    note = f"Always answering the largest class would score {baseline:.2%}."
    if results.n_classes > 5:
        note += (
            f" The true class is among the three likeliest in {totals.recall_at(3):.2%} of the"
            f" rows, and among the five likeliest in {totals.recall_at(5):.2%}."
        )
    if not known.all():
        note += (
            f" Rows with a label that the model never saw ({np.count_nonzero(~known):,}) count as"
            " mistakes, and are left out of the log loss."
        )
    return f'{_tiles(scores)}<p class="note">{note}</p>'


def _multilabel_summary(results: Results) -> str:
    totals = results.totals
    scores = {
        "Micro F1": f"{totals.micro_f1:.2%}",
        "Macro F1": f"{totals.macro_f1:.2%}",
        "Rows wholly right": f"{totals.n_exact / totals.n_samples:.2%}",
        "Calibration error": _calibration_error(results),
    }
    ranked = {f"P@{k}": f"{totals.precision_at(k):.2%}" for k in RANKS}
    ranked |= {f"R@{k}": f"{totals.recall_at(k):.2%}" for k in RANKS}
    n_true, n_predicted, _ = totals.counts.sum(axis=1) / totals.n_samples
    note = (
        "P@k and R@k are the precision and recall of a row's k likeliest labels. On average a row "
        f"has {n_true:.2f} labels, and is given {n_predicted:.2f}."
    )
    if n_unseen := totals.counts[0, results.n_classes :].sum():
        note += f" Uses of a label that the model never saw ({n_unseen:,}) count as misses."
    return f'{_tiles(scores)}{_tiles(ranked)}<p class="note">{note}</p>'


def summary(results: Results) -> str:
    return _multilabel_summary(results) if results.multilabel else _single_label_summary(results)


def calibration(results: Results) -> str:
    sizes, confidence, accuracy = _bins(results)
    unit = "labels" if results.multilabel else "rows"
    scope = " It takes each row's five likeliest labels." * results.multilabel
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
            f"{size:,} {unit}: {confidence[k]:.1%} sure, {accuracy[k]:.1%} right"
            "</title></circle>"
        )
    return (
        '<p class="note">On the dashed line, the model is right as often as it expects. '
        f"Below it, the model is too sure. Larger dots hold more {unit}.{scope}</p>"
        '<svg viewBox="0 0 400 340" role="img" aria-label="Accuracy against confidence">'
        f'{"".join(parts)}<text x="216" y="335" text-anchor="middle">Confidence</text>'
        '<text transform="translate(11 156) rotate(-90)" text-anchor="middle">Accuracy</text></svg>'
    )
