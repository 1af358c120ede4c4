"""A panel for each component. All are drawn in one axes, which is quick and easy to place."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._kernels import Array
from .._settings import check_count
from ._drawing import colors, draw_text, get_axes, size_of, text_width
from ._strings import shortened
from ._topics import (
    check_has,
    component_features,
    component_titles,
    component_weights,
    largest_components,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_PANELS = 100


def _chosen(model: Any, components: Sequence[int] | None) -> Array:
    check_has(model, "sources_", "a JointDensityClassifier or a Mixture")
    if components is None:
        return largest_components(model, _MAX_PANELS)
    chosen, total = np.asarray(components), len(component_weights(model))
    is_list = chosen.ndim == 1 and chosen.size and chosen.dtype.kind in "iu"
    if not is_list or chosen.min() < 0 or chosen.max() >= total:
        raise ValueError(f"components must list numbers from 0 to {total - 1}; got {components!r}.")
    return chosen


def _grid(n: int, n_columns: int | None, min_columns: int) -> tuple[int, int]:
    if n_columns is None:
        n_rows = math.ceil(n / max(min_columns, math.ceil(math.sqrt(n))))
        n_columns = math.ceil(n / n_rows)
    n_columns = min(check_count("n_columns", n_columns), n)
    return math.ceil(n / n_columns), n_columns


def _note_omitted(ax: Axes, model: Any, components: Sequence[int] | None) -> None:
    if components is None and (total := len(component_weights(model))) > _MAX_PANELS:
        ax.set_title(f"The {_MAX_PANELS} heaviest of {total:,} components")


def top_words(
    model: Any,
    n: int = 8,
    *,
    feature_names: Sequence[str] | None = None,
    components: Sequence[int] | None = None,
    n_columns: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Bars for the words, or a table's values, that most mark each component.

    Parameters
    ----------
    model : fitted `JointDensityClassifier`, `MultiLabelClassifier` or `Mixture`
    n : int, default=8
        Words in each panel. Bars are scaled to the panel's longest.
    feature_names : sequence of str, optional
        As for `top_features`.
    components : sequence of int, optional
        The default is all, or the 100 heaviest.
    n_columns : int, optional
        Panels side by side.
    ax : matplotlib axes, optional
        The default is a new figure. The axes are returned.
    """
    chosen, n = _chosen(model, components), check_count("n", n)
    found = component_features(model, chosen, n, feature_names)
    headings = component_titles(model, 24)
    n_rows, n_columns = _grid(len(chosen), n_columns, 5)
    found = [[(shortened(name, 36), strength) for name, strength in features] for features in found]
    widths = [text_width(headings[component], 9.5, True) for component in chosen]
    widths += [text_width(name, 8.5) for features in found for name, _ in features]
    # Positions are in panels across, and in lines of text down.
    height = max(map(len, found)) + 2
    figure_size = np.array([max(1.6, 1.14 * max(widths)) * n_columns, 0.2 * height * n_rows])
    scale = 1 if ax is None else min(1, *(size_of(ax) / figure_size))
    ax = get_axes(ax, *figure_size + 0.1)
    component_class = getattr(model, "component_class_", np.arange(len(component_weights(model))))
    classes, class_index = np.unique(component_class[chosen], return_inverse=True)
    palette = colors(len(classes))
    for panel, (component, features) in enumerate(zip(chosen, found, strict=True)):
        left, top = panel % n_columns, panel // n_columns * height
        draw_text(ax, left, top, headings[component], True, va="center", size=9.5 * scale)
        lines = top + 1.1 + np.arange(len(features))
        lengths = [0.92 * strength / features[0][1] for _, strength in features]
        ax.barh(
            lines, lengths, 0.86, left, color=palette[class_index[panel]], alpha=0.35, linewidth=0
        )
        for line, (name, _) in zip(lines, features, strict=True):
            draw_text(ax, left + 0.015, line, name, va="center_baseline", size=8.5 * scale)
    ax.set(xlim=(-0.02, n_columns), ylim=(n_rows * height - 1, -0.8))
    ax.set_axis_off()
    _note_omitted(ax, model, components)
    return ax


def component_images(
    model: Any,
    shape: tuple[int, int] | None = None,
    *,
    relative: bool = True,
    components: Sequence[int] | None = None,
    n_columns: int | None = None,
    cmap: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each component's mean as an image, all on one scale of colour.

    Parameters
    ----------
    model : fitted `JointDensityClassifier` or `Mixture`
        Its columns are pixels, row by row. One that no source models is left blank.
    shape : (rows, columns), optional
        The default is a square.
    relative : bool, default=True
        Show the difference from the average component: red above it, and blue below. Training on
        the labels often leaves the means themselves much alike.
    components, n_columns, ax
        As for `top_words`.
    cmap : str or colormap, optional
    """
    check_has(model, "weights_", "a JointDensityClassifier or a Mixture")
    chosen = _chosen(model, components)
    means = np.full((len(chosen), model.n_features_in_), np.nan)
    for source in model.sources_:
        mean = source.mean_
        if hasattr(source, "categories_") or mean.shape[1] != len(source.columns_):
            raise ValueError(f"A {type(source).__name__} source has no mean for each pixel.")
        means[:, source.columns_] = mean[chosen] - (mean.mean(axis=0) if relative else 0)
    sides = (math.isqrt(means.shape[1]),) * 2 if shape is None else shape
    if np.shape(sides) != (2,) or math.prod(check_count("shape", s) for s in sides) != len(means.T):
        raise ValueError(f"Give a shape (rows, columns) with {len(means.T)} pixels; got {shape!r}.")
    n_rows, n_columns = _grid(len(chosen), n_columns, 10)
    aspect = float(np.clip(sides[0] / sides[1], 0.2, 5))
    x_step, y_step = 1.08, aspect + 0.3
    headings = component_titles(model, 14)
    side = max(0.95, *(text_width(headings[component], 8) for component in chosen))
    figure_size = side * np.array([x_step * n_columns, y_step * n_rows])
    size = 8 if ax is None else 8 * min(1, *(size_of(ax) / figure_size))
    ax = get_axes(ax, *figure_size + 0.1)
    style: dict[str, Any]
    if relative:
        # A few extreme pixels must not wash out the rest.
        high = np.nanquantile(np.abs(means), 0.998) or np.nanmax(np.abs(means)) or 1
        style = {"cmap": cmap or "RdBu_r", "vmin": -high, "vmax": high}
    else:
        style = {"cmap": cmap or "Blues", "vmin": np.nanmin(means), "vmax": np.nanmax(means)}
    for panel, (component, mean) in enumerate(zip(chosen, means, strict=True)):
        left, top = panel % n_columns * x_step, panel // n_columns * y_step
        extent = left, left + 1, top + aspect, top
        ax.imshow(mean.reshape(sides), extent=extent, interpolation="nearest", **style)
        draw_text(
            ax, left + 0.5, top - 0.03, headings[component], ha="center", va="bottom", size=size
        )
    ax.set(xlim=(-0.04, n_columns * x_step - 0.04), ylim=(n_rows * y_step - 0.26, -0.26))
    ax.set_axis_off()
    _note_omitted(ax, model, components)
    return ax
