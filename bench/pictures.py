"""The pictures of recorded rows. Each solver has its library's colour, and djcore stands out."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .results import Row

_COLOURS = {"djcore": "#d9480f", "scikit-learn": "#1c62ad", "LIBLINEAR": "#2b8a3e"}
_COLOURS["Snap ML"] = "#7048a8"
_MARKERS = "os^Dv"


class Picture(NamedTuple):
    #: The file's, without its ending.
    name: str
    title: str
    figure: Any


def _library(solver: str) -> str:
    if solver.startswith(("JointDensity", "LogLinear")):
        return "djcore"
    return next((name for name in _COLOURS if solver.startswith(name)), "scikit-learn")


def _styled(rows: Iterable[Row]) -> Iterator[tuple[Row, dict[str, Any]]]:
    seen: Counter[str] = Counter()
    for row in rows:
        library = _library(row["solver"])
        marker = _MARKERS[seen[library] % len(_MARKERS)]
        seen[library] += 1
        yield row, {"color": _COLOURS[library], "marker": marker, "label": row["solver"]}


def _figure(size: tuple[float, float], n_axes: int) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    (panels,) = figure.subplots(1, n_axes, squeeze=False)
    for axes in panels:
        axes.set(xscale="log", xlabel="Seconds to fit")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e8ebef")
        axes.set_axisbelow(True)
    return figure, panels


def convergence(rows: Sequence[Row], optimum: float, goal: float, title: str) -> Any:
    """The objective gap and the accuracy against time. Each point is a fit of its own."""
    figure, (gaps, accuracies) = _figure((10, 4.6), 2)
    for row, style in _styled(rows):
        points = row.get("curve") or [[row["seconds"][0], None, row["accuracy"]]]
        seconds, values, scores = zip(*points, strict=True)
        if "curve" in row:
            gaps.plot(seconds, [max(v / optimum - 1, 1e-7) for v in values], ms=4, **style)
        else:
            seconds = (statistics.median(row["seconds"]),)
            style |= {"linestyle": "", "markerfacecolor": "none"}
        accuracies.plot(seconds, [100 * s for s in scores], ms=4 if "curve" in row else 7, **style)
    gaps.axhline(goal, color="#5d6875", linestyle=":")
    gaps.set(yscale="log", ylabel="Objective gap, as a share of the optimum")
    best = 100 * max(row["accuracy"] for row in rows)
    accuracies.set(ylabel="Test accuracy (%)", ylim=(best - 6, best + 1))
    figure.legend(*accuracies.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle(title)
    return figure


def speed_and_accuracy(rows: Sequence[Row], title: str) -> Any:
    """A labelled point for each solver, with a bar over the range of its times."""
    figure, (axes,) = _figure((8, 4.4), 1)
    points = [(statistics.median(row["seconds"]), 100 * row["accuracy"]) for row in rows]
    for (row, style), (x, y) in zip(_styled(rows), points, strict=True):
        reach = [[x - min(row["seconds"])], [max(row["seconds"]) - x]]
        size = 10 if _library(row["solver"]) == "djcore" else 6
        axes.errorbar(x, y, xerr=reach, marker="o", ms=size, color=style["color"], elinewidth=0.8)
    times = [time for row in rows for time in row["seconds"]]
    axes.margins(y=0.1)
    axes.set(xlim=(min(times) / 1.6, max(times) * 2.5), ylabel="Test accuracy (%)", title=title)
    axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
    axes.tick_params(axis="x", which="both", length=3)
    _label(figure, axes, [row["solver"] for row in rows], points)
    return figure


def _label(figure: Any, axes: Any, names: list[str], points: list[tuple[float, float]]) -> None:
    """Each name takes the nearest place that covers no other name and no point."""
    from matplotlib.transforms import Bbox

    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    taken = [Bbox([centre - 6, centre + 6]) for centre in axes.transData.transform(points)]
    places = [
        (side * 7, rise) for rise in (7, -7, 17, -17, 28, -28, 39, -39, 50, -50) for side in (1, -1)
    ]
    for name, point in zip(names, points, strict=True):
        colour, weight = (
            _COLOURS[_library(name)],
            "bold" if _library(name) == "djcore" else "normal",
        )
        font = {"color": colour, "weight": weight, "size": 9, "va": "center"}
        text = axes.annotate(name, point, places[0], textcoords="offset points", **font)
        for place in places:
            text.set(position=place, ha="left" if place[0] > 0 else "right")
            box = text.get_window_extent()
            if not box.count_overlaps(taken) and all(map(axes.bbox.contains, *box.get_points().T)):
                break
        taken.append(box.padded(1))
        if abs(place[1]) > 7:
            line = {"arrowstyle": "-", "color": colour, "linewidth": 0.5}
            axes.annotate("", point, place, textcoords="offset points", arrowprops=line)
