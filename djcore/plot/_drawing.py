"""What the pictures share: axes, colours, and text that matplotlib takes literally."""

from __future__ import annotations

import colorsys
import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from .._kernels import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PALETTE = "2f6fb3 e07b28 2e9468 c8434f 8462b8 8a6248 d061a8 66727e a3a02a 2aa5b8"


def require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "Drawing needs matplotlib. Install it, or djcore with its `plot` extra."
        ) from error


def get_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """The given axes, or those of a new figure of this many inches."""
    if ax is not None:
        return ax
    require_matplotlib()
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def size_of(ax: Axes) -> Array:
    """The width and the height in inches."""
    return np.array(ax.bbox.size) / ax.figure.dpi


def colors(n: int) -> Array:
    """RGB colours, of shape (n, 3)."""
    fixed = [np.frombuffer(bytes.fromhex(code), np.uint8) / 255 for code in _PALETTE.split()]
    if n <= len(fixed):
        return np.array(fixed[:n])
    # Steps of the golden ratio keep neighbours apart.
    hues = (0.58 + 0.618 * np.arange(n)) % 1
    return np.array(
        [colorsys.hls_to_rgb(h, 0.36 + 0.07 * (k % 3), 0.58) for k, h in enumerate(hues)]
    )


def style_axes(ax: Axes, grid: Any) -> None:
    """Hide two spines, and draw a light grid along the axis "x" or "y"."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, alpha=0.25)
    ax.set_axisbelow(True)


@functools.lru_cache(maxsize=4096)
def _family_with(letter: str, default_font: str) -> str | None:
    """An installed family that has a letter which the usual font lacks."""
    from matplotlib import font_manager

    if font_manager.get_font(default_font).get_char_index(ord(letter)):
        return None
    for entry in font_manager.fontManager.ttflist:
        # The Last Resort font claims every letter, and draws boxes.
        if entry.style == "normal" and not entry.name.startswith("Last Resort"):
            try:
                if font_manager.get_font(entry.fname).get_char_index(ord(letter)):
                    return str(entry.name)
            except (OSError, RuntimeError):
                continue
    return None


def text_properties(text: str) -> dict[str, Any]:
    """The properties that draw this text as it is: no mathematics, and fonts for its script."""
    from matplotlib import font_manager, rcParams

    families = list(rcParams["font.family"])
    if not text.isascii():
        default_font = font_manager.findfont(font_manager.FontProperties())
        others = (_family_with(letter, default_font) for letter in text)
        families += dict.fromkeys(filter(None, others))
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def _font(text: str, bold: bool) -> dict[str, Any]:
    font = text_properties(text)
    # The fonts of other scripts often have no bold.
    return {**font, "weight": "bold" if bold and len(font["fontfamily"]) == 1 else "normal"}


def text_width(text: str, size: float, bold: bool = False) -> float:
    """In inches."""
    require_matplotlib()
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = _font(text, bold)
    properties = FontProperties(family=font["fontfamily"], weight=font["weight"], size=size)
    return text_to_path.get_text_width_height_descent(text, properties, False)[0] / 72


def draw_text(ax: Axes, x: float, y: float, text: str, bold: bool = False, **style: Any) -> None:
    """As `ax.text`, with `text_properties`."""
    ax.text(x, y, text, **_font(text, bold), **style)


def legend(ax: Axes, handles: list[Any], labels: list[str], **style: Any) -> None:
    # The labels go in afterwards, as matplotlib may skip one that starts with an underscore.
    result = ax.legend(handles, ["-"] * len(labels), **style)
    for entry, label in zip(result.get_texts(), labels, strict=True):
        entry.set(text=label, **text_properties(label))
