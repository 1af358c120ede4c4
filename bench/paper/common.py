from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binomtest

#: The paper's objective: the conditional likelihood alone.
PAPER: dict[str, Any] = {"generative_weight": 0, "C": np.inf, "random_state": 0}


def mcnemar(first: Any, second: Any) -> str:
    """The exact two-sided p-value, from where each of two classifiers was right."""
    wins, losses = int((first & ~second).sum()), int((second & ~first).sum())
    return f"{binomtest(wins, wins + losses).pvalue if wins + losses else 1:.2g}"


def save(figure: Figure, name: str) -> None:
    folder = Path(__file__).resolve().parents[2] / "docs" / "images"
    folder.mkdir(exist_ok=True)
    figure.savefig(folder / name, dpi=100)
