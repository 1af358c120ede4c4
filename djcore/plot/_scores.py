"""The report's overall scores, as HTML."""

import numpy as np

from .._metrics import RANKS
from ._predictions import Results


def _probability_scores(results: Results) -> dict[str, str]:
    scores = {"Calibration error": f"{results.totals.calibration_error:.2%}"}
    if areas := results.totals.areas():
        scores = {"ROC AUC": f"{areas[0]:.3f}", "Average precision": f"{areas[1]:.3f}"} | scores
    return scores


def _tiles(scores: dict[str, str]) -> str:
    tiles = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in scores.items())
    return f"<dl>{tiles}</dl>"


def _single_label_summary(results: Results) -> str:
    totals, known = results.totals, results.predictions.true.labels < results.n_classes
    scores = {
        "Accuracy": f"{totals.n_exact / totals.n_samples:.2%}",
        "Macro F1": f"{totals.macro_f1:.2%}",
        "Log loss": f"{results.predictions.losses[known].mean():.3f}" if known.any() else "none",
        **_probability_scores(results),
        "Mistakes": f"{totals.n_samples - totals.n_exact:,}",
    }
    baseline = totals.counts[0].max() / totals.n_samples
    note = f"Always answering the largest class would score {baseline:.2%}."
    if results.n_classes > 5:
        note += (
            f" The true class is among the three likeliest in {totals.recall_at(3):.2%} of the"
            f" rows, and among the five likeliest in {totals.recall_at(5):.2%}."
        )
    if results.n_classes > 2:
        note += " ROC AUC and average precision are means over the classes."
    if lowest := totals.rule.min_confidence:
        note += (
            f" The model abstains below a probability of {lowest:.4g}, on {1 - totals.coverage:.2%}"
            " of the rows; these scores are as if it answered them all."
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
        **_probability_scores(results),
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
