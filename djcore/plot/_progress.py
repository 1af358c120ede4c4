"""How a fit went, and how a search went."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ._drawing import colors, get_axes, legend, style_axes
from ._strings import shortened
from ._topics import check_has

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHORT_NAMES = {"generative_weight": "g", "n_components": "components", "class_weight": "weights"}


def training_curve(model: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """The loss in `history_`, by iteration.

    Parameters
    ----------
    model : fitted estimator with `history_`
    label : str, optional
        Its name in the legend, for several curves on one axes.
    ax : matplotlib axes, optional
        The default is a new figure. The axes are returned.
    """
    check_has(model, "history_", "a model that records its loss")
    ax, loss = get_axes(ax, 6, 3.6), model.history_
    (line,) = ax.plot(loss, marker="o", markersize=3.5, markevery=1 if len(loss) <= 40 else [-1])
    if label is not None:
        # The space keeps a label that starts with an underscore in the legend.
        line.set_label(" " + shortened(label, 40))
        handles, labels = ax.get_legend_handles_labels()
        legend(ax, handles, [name.removeprefix(" ") for name in labels], frameon=False)
    ax.set(xlabel="Iteration", ylabel="Loss")
    ax.locator_params(axis="x", integer=True)
    style_axes(ax, "y")
    return ax


def _brief(value: Any) -> str:
    if isinstance(value, Mapping | list):
        values = list(value.values() if isinstance(value, Mapping) else value)
        return "-".join(dict.fromkeys(map(_brief, (min(values), max(values)))))
    if value is None or isinstance(value, bool):
        return {None: "none", True: "on", False: "off"}[value]
    return value if isinstance(value, str) else f"{float(f'{value:.3g}'):g}"


def _table(results: dict[str, Any]) -> list[str]:
    """A heading and a line for each trial, with a column for each setting that was varied."""
    names = [key.removeprefix("param_") for key in results if key.startswith("param_")]
    columns = [
        [_SHORT_NAMES.get(name, name), *map(_brief, results[f"param_{name}"].tolist())]
        for name in names
    ]
    varied = [column for column in columns if len(set(column[1:])) > 1] or columns[:3]
    padded = [[cell.rjust(max(map(len, column))) for cell in column] for column in varied]
    return ["  ".join(line) for line in zip(*padded, strict=True)]


def tuning_path(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each setting that a search tried, from first to last, and how far it fell short of the best.

    Weak settings are dropped early, so each is compared with the best on the folds that both saw.

    Parameters
    ----------
    model : fitted `JointDensityClassifierCV`
    ax : matplotlib axes, optional
        The default is a new figure. The axes are returned.
    """
    check_has(model, "cv_results_", "a JointDensityClassifierCV")
    results, best = model.cv_results_, model.best_index_
    if best is None:
        raise ValueError("The search tried no setting: it had too few rows or too little time.")
    scores = np.column_stack([results[key] for key in results if key.startswith("split")])
    differences, rows = np.nanmean(scores - scores[best], axis=1), np.arange(len(scores))
    on_all_folds = results["n_folds"] >= results["n_folds"][best]
    (heading, *lines), (blue, orange) = _table(results), colors(2)
    ax = get_axes(ax, 4.8 + 0.075 * len(heading), 1.3 + 0.26 * len(rows))
    ax.axvline(0, color=orange, linewidth=1, alpha=0.6)
    ax.hlines(rows, differences, 0, color=blue, linewidth=1, alpha=0.4)
    for shown, name, style in (
        (rows == best, "Chosen", {"marker": "*", "markersize": 14, "color": orange}),
        (on_all_folds & (rows != best), "Tried", {"marker": "o", "color": blue}),
        (~on_all_folds, "Tried on fewer folds", {"marker": "o", "color": blue, "mfc": "white"}),
    ):
        if shown.any():
            ax.plot(differences[shown], rows[shown], linestyle="", label=name, **style)
    ax.set_yticks([-1, *rows], [heading, *lines], size=9, family="monospace")
    ticks = ax.get_yticklabels()
    ticks[0].set(weight="bold")
    ticks[best + 1].set(weight="bold", color=orange)
    ax.set(ylim=(len(rows) - 0.4, -1.2), xlabel="Held-out score, less the chosen setting's")
    ax.locator_params(axis="x", nbins=5)
    ax.tick_params(axis="y", length=0, pad=8)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=9)
    style_axes(ax, "x")
    return ax
