"""A classifier of two columns, drawn as a map."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._kernels import Array
from ._drawing import colors, draw_text, get_axes, legend, size_of, text_properties, text_width
from ._predictions import encode_labels
from ._strings import shortened
from ._topics import check_has

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_GRID_SCORES = 1 << 23
_MAX_POINTS = 5000
_MAX_LEGEND_CLASSES = 12
# With more classes than this, each one's contours stay within its own region.
_MAX_OVERLAPPING = 5
# For a Gaussian, these fractions of the peak enclose 90% and 50% of the mass.
_LEVELS = np.log([0.1, 0.5])


def _points(model: Any, X: Any) -> tuple[Array, Any]:
    """The two columns in the model's order, and their names if they have any."""
    names = getattr(model, "feature_names_in_", None)
    if isinstance(X, pd.DataFrame):
        X = X if names is None else X[list(names)]
        names, X = X.columns, X.to_numpy(float, na_value=np.nan)
    if len(np.shape(X)) != 2 or np.shape(X)[1] != 2:
        raise ValueError(f"Class borders need two columns, but X has shape {np.shape(X)}.")
    points = np.asarray(X.toarray() if sparse.issparse(X) else X, float)
    if not np.isfinite(points).all(axis=1).any():
        raise ValueError("X has no row with two finite values.")
    return points, names


def _ticks(values: Array, size: int, signed: bool) -> Array:
    low, high = values.min(), values.max()
    margin = 0.08 * (high - low) or 0.5
    return np.linspace(low - margin if signed else max(low - margin, 0), high + margin, size)


def class_borders(
    model: Any, X: Any, y: Any = None, *, density: bool = True, ax: Axes | None = None
) -> Axes:
    """Where each class wins, paler where the model is less sure, with the rows of X on top.

    Parameters
    ----------
    model : fitted classifier of two numeric columns
    X : array or data frame of shape (rows, 2)
        It sets the range. Up to 5,000 of its rows are drawn.
    y : array of shape (rows,), optional
        Colours the rows. Those with no known label are grey.
    density : bool, default=True
        If the model has densities, draw each class's at a half and a tenth of its peak.
    ax : matplotlib axes, optional
        The default is a new figure. The axes are returned.
    """
    check_has(model, "classes_", "a classifier")
    (points, names), n_classes = _points(model, X), len(model.classes_)
    codes = np.full(len(points), -1) if y is None else encode_labels(model, y, len(points))[0]
    kept = np.flatnonzero(np.isfinite(points).all(axis=1))
    size = min(300, max(math.isqrt(_MAX_GRID_SCORES // n_classes), 8))
    signed = not model.__sklearn_tags__().input_tags.positive_only
    xs, ys = (_ticks(values, size, signed) for values in points[kept].T)
    grid: Any = np.column_stack([part.ravel() for part in np.meshgrid(xs, ys)])
    if hasattr(model, "feature_names_in_"):
        grid = pd.DataFrame(grid, columns=names)
    proba = model.predict_proba(grid).reshape(size, size, n_classes)
    joint = None
    # The model may have no density, or have been saved without it.
    with contextlib.suppress(AttributeError, ValueError):
        joint = model.predict_joint_log_proba(grid) if density else None

    ax, palette, winner = get_axes(ax, 7.5, 5), colors(n_classes), proba.argmax(axis=2)
    second, first = np.moveaxis(np.partition(proba, -2, axis=2)[..., -2:], 2, 0)
    shade = np.dstack([palette[winner], 0.08 + 0.17 * (first - second)])
    ax.imshow(shade, extent=(xs[0], xs[-1], ys[0], ys[-1]), origin="lower", aspect="auto")
    for k in np.unique(winner):
        won = winner == k
        if not won.all():
            margin = proba[..., k] - np.where(won, second, first)
            ax.contour(xs, ys, margin, [0], colors="#30363d", linewidths=0.9)
        if n_classes > _MAX_LEGEND_CLASSES and won.mean() > 0.002:
            # The region's own cell nearest to its centre, which may lie outside it.
            cells = np.argwhere(won)
            row, column = cells[np.square(cells - cells.mean(axis=0)).sum(axis=1).argmin()]
            box = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
            style: Any = {"ha": "center", "va": "center", "size": 7, "color": "black", "bbox": box}
            name = shortened(model.classes_[k], 14)
            # Near an edge, the name moves inwards by as many cells as it would stick out.
            half = (size * np.array([text_width(name, 7) / 2, 0.1]) / size_of(ax)).astype(int) + 1
            half = half.clip(max=(size - 1) // 2)
            column, row = np.clip([column, row], half, size - 1 - half)
            draw_text(ax, xs[column], ys[row], name, **style)
    for k, logs in enumerate(() if joint is None else joint.T):
        if n_classes > _MAX_OVERLAPPING and k not in winner:
            continue
        heights = (logs - logs.max()).reshape(size, size)
        heights = np.ma.masked_where((winner != k) & (n_classes > _MAX_OVERLAPPING), heights)
        if (levels := _LEVELS[(heights.min() < _LEVELS) & (heights.max() > _LEVELS)]).size:
            color = [palette[k]]
            ax.contour(xs, ys, heights, levels, colors=color, linewidths=1, linestyles="dashed")

    kept = np.random.default_rng(0).permutation(kept)[:_MAX_POINTS]
    kept = kept[np.argsort(codes[kept] >= 0, kind="stable")]
    known = (codes[kept] >= 0) & (codes[kept] < n_classes)
    fill = np.vstack([palette, [0.6] * 3])[np.where(known, codes[kept], n_classes)]
    area = float(np.clip(6000 / len(kept), 5, 22))
    x1, x2 = points[kept].T
    ax.scatter(x1, x2, area, fill, edgecolors="white", linewidths=0.3, zorder=2.5)
    ax.set(xlim=(xs[0], xs[-1]), ylim=(ys[0], ys[-1]))
    if names is not None:
        x_label, y_label = (shortened(name, 60) for name in names)
        ax.set_xlabel(x_label, **text_properties(x_label))
        ax.set_ylabel(y_label, **text_properties(y_label))
    if n_classes <= _MAX_LEGEND_CLASSES:
        from matplotlib.lines import Line2D

        dots = [Line2D([], [], marker="o", linestyle="", color=color) for color in palette]
        labels = [shortened(label, 24) for label in model.classes_]
        legend(ax, dots, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
