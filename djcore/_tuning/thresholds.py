"""Chooses a `DecisionRule` that meets a target on held-out rows."""

import warnings
from typing import Any

import numpy as np

from .._fitting import HeldOutPredictions
from .._inference import DecisionRule
from .._kernels import Array
from .._ranking import RankingCurve

# Any precision or accuracy is met by the one surest row, so a threshold must pass this many.
_MIN_ROWS = 10


def choose_threshold(
    rows: HeldOutPredictions, positive: int, target: str, value: float
) -> dict[str, Any]:
    """The threshold on the class `positive` of two, with its precision and recall on these rows.

    `target` is "precision", "recall" or "cost".
    """
    proba, is_positive = rows.proba_of(positive), rows.true == positive
    curve = RankingCurve.of(proba, rows.weights * is_positive, rows.weights)
    if is_positive.all() or not is_positive.any():
        raise ValueError("A threshold needs held-out rows of both classes, but they have only one.")
    if target == "precision":
        k, reached = _widest(curve, proba[is_positive], value, "precision")
        # Past the last positive that it takes, a lower threshold only adds false positives.
        k = int(np.argmax(curve.positives >= curve.positives[k]))
    elif target == "recall":
        k, reached = int(np.argmax(curve.recall >= value - 1e-12)), True
    else:
        k, reached = _cheapest(curve, value), True
    return {
        "threshold": _below(curve, k),
        "precision": float(curve.precision[k]) if k >= 0 else 0.0,
        "recall": float(curve.recall[k]) if k >= 0 else 0.0,
        "reached": reached,
        "n_samples": len(proba),
    }


def choose_min_confidence(
    rows: HeldOutPredictions, rule: DecisionRule, accuracy: float
) -> dict[str, Any]:
    """The lowest confidence that gives this accuracy, with the accuracy and coverage there."""
    confidence = rows.proba_of(chosen := rows.chosen(rule))
    curve = RankingCurve.of(confidence, rows.weights * (chosen == rows.true), rows.weights)
    k, reached = _widest(curve, confidence, accuracy, "accuracy")
    return {
        "min_confidence": _below(curve, k) if k + 1 < len(curve.totals) else 0.0,
        "accuracy": float(curve.precision[k]),
        "coverage": float(curve.coverage[k]),
        "reached": reached,
        "n_samples": len(confidence),
    }


def _widest(curve: RankingCurve, scores: Array, target: float, name: str) -> tuple[int, bool]:
    """The lowest threshold with this precision, or else with the highest; and which it was.

    It passes at least ten of the `scores`, or half of them.
    """
    highest = np.sort(scores)[-min(_MIN_ROWS, (len(scores) + 1) // 2)]
    precision = np.where(curve.thresholds <= highest, curve.precision, -1)
    best = float(precision.max())
    if not (reached := best >= target - 1e-12):
        warnings.warn(
            f"The target {name} of {target:.4g} is out of reach on the held-out rows. The "
            f"threshold is set for the highest that they allow, {best:.4g}.",
            stacklevel=5,
        )
    return int(np.flatnonzero(precision >= min(target, best) - 1e-12)[-1]), reached


def _cheapest(curve: RankingCurve, cost: float) -> int:
    """The threshold with the least cost. -1 stands for one that no row passes."""
    savings = np.append(0, (cost + 1) * curve.positives - curve.totals)
    best = np.flatnonzero(savings >= savings.max() - 1e-12 * curve.totals[-1])
    # Of equally good ones, the nearest to the best for calibrated probabilities.
    distances = np.abs(np.append(1, curve.thresholds)[best] - 1 / (1 + cost))
    return int(best[distances.argmin()]) - 1


def _below(curve: RankingCurve, k: int) -> float:
    """Halfway from threshold k to the next, where new rows may fall on either side."""
    high, low = np.concatenate([[1], curve.thresholds, [0]])[k + 1 : k + 3]
    return float(max((high + low) / 2, np.nextafter(low, 2) if high > low or k < 0 else 0))
