"""The default classifier's cost of a row, as the rows double."""

from __future__ import annotations

import statistics
from functools import partial
from typing import Any

from djcore import JointDensityClassifier

from ..race import interleave
from ..report import figures, percent, spread, table
from . import synthetic

_SIZES = 40_000, 80_000, 160_000, 320_000, 400_000, 640_000, 800_000


def _fit(X: Any, y: Any) -> Any:
    return JointDensityClassifier().fit(X, y)


def run() -> None:
    (X, y), test = synthetic.corpus(_SIZES[-1]), synthetic.corpus(100_000, seed=2)
    timed = interleave({f"{n:,}": partial(_fit, X[:n], y[:n]) for n in _SIZES})
    costs = {n: statistics.median(timed[f"{n:,}"].seconds) / n for n in _SIZES}
    rows = [
        [
            name,
            percent(laps.result.score(*test)),
            spread(laps.seconds),
            figures(1e6 * costs[n]),
            figures(costs[n] / costs[n // 2]) if n // 2 in costs else "",
        ]
        for n, (name, laps) in zip(_SIZES, timed.items(), strict=True)
    ]
    header = ["Rows", "Accuracy (%)", "Seconds", "µs a row", "Times that of half the rows"]
    table("Synthetic corpus: doubling", header, rows)
