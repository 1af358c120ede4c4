"""Turns scores into probabilities, by a few numbers that are fitted on held-out rows."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from .._inference import ProbabilityCurve
from .._kernels import Array, parallel_map, passes
from .._linalg import fixed_slices

# As if a few rows had shown that no correction is needed.
_PENALTY = 2.0
_MIN_SCALE = 1e-3
# This many scores, in each term, stay in the cache.
_SCORES_PER_BLOCK = 1 << 16
_MANY_CLASSES = 128

#: A label's scores are counted in bins with these centres.
SCORE_BINS = np.linspace(-3, 3, 1201)
_KNOTS = np.array([-2, -1.25, -1, -0.8, -0.55, -0.25, 0.25, 1, 2])
# The curve that few rows leave nearly as it is, and the precision of a slope's log around that.
_PRIOR_LOG_ODDS = np.array([-9, -5.5, -4, -2.6, -1.4, -0.4, 0.9, 2.6, 4.5])
_SLOPE_PRECISION = 2.0


def fit_score_weights(
    scores: Array,
    others: Sequence[Array],
    codes: Array,
    weights: Array,
    *,
    precise: bool = True,
    precision: Array | float = 0.0,
) -> tuple[Array, Array]:
    """The x for which `x[0] * scores + x[1:] @ others` has the least log-loss, and its softmax.

    The scores are (n_samples, n_classes), as is each of the others, or (n_classes,). `codes` has
    each row's class. Newton's method, with a weak pull towards x = (1, 0, ...). If `precise`,
    it also takes the step that is too small to check, so that x does not jump with the scores.
    `precision` (len(x),) adds to the pull, for what earlier rows have shown.
    """
    terms = [scores, *(np.broadcast_to(term, scores.shape) for term in others)]
    blocks = parallel_map(
        lambda rows: _ScoreBlock([term[rows] for term in terms], codes[rows], weights[rows]),
        fixed_slices(len(codes), max(_SCORES_PER_BLOCK // scores.shape[1], 1)),
    )
    pull = _PENALTY + precision

    def evaluate(x: Array) -> tuple[float, Array, Array]:
        parts = parallel_map(lambda block: block.sums(x), blocks)
        value, gradient, hessian = map(sum, zip(*parts, strict=True))
        # Penalise log(scale), so 0.1 and 10 cost the same.
        distance, slopes = np.append(np.log(x[0]), x[1:]), np.append(1 / x[0], np.ones(len(others)))
        value += np.sum(pull * distance**2) / 2
        return value, gradient + pull * slopes * distance, hessian + np.diag(pull * slopes**2)

    x = np.eye(1 + len(others))[0]
    value, gradient, hessian = evaluate(x)
    for _ in range(40):
        step = -np.linalg.solve(hessian, gradient)
        if -gradient @ step < (least_gain := 1e-5 * max(value, 1)):
            x = x + step if precise and x[0] + step[0] > 0 else x
            break
        step /= max(1, -1.25 * step[0] / x[0])
        while (trial := evaluate(x + step))[0] >= value and -gradient @ step > least_gain:
            step /= 2
        if trial[0] >= value:
            break  # Rounding hides any further gain.
        x, (value, gradient, hessian) = x + step, trial
        if x[0] < _MIN_SCALE:
            break
    return x, np.vstack(parallel_map(lambda block: block.probabilities(x), blocks))


class _ScoreBlock:
    """Some rows' terms. NumPy is slow along a short last axis, so few classes come first."""

    def __init__(self, terms: list[Array], codes: Array, weights: Array) -> None:
        self._axis, self._weights = -1 if terms[0].shape[1] >= _MANY_CLASSES else -2, weights
        shape = terms[0].shape if self._axis == -1 else terms[0].shape[::-1]
        self._terms = np.empty((len(terms), *shape), terms[0].dtype)
        for own, term in zip(by_row := self._terms.swapaxes(self._axis, -1), terms, strict=True):
            own[:] = term
        # An unbounded loss in one row would decide the scale alone.
        first = self._terms[0]
        np.maximum(first - first.max(self._axis, keepdims=True), -1e4, out=first)
        self._observed = by_row[:, np.arange(len(codes)), codes] @ weights

    def _softmax(self, x: Array) -> tuple[Array, Array]:
        flat = self._terms.reshape(len(x), -1)
        z = (x.astype(flat.dtype) @ flat).reshape(self._terms.shape[1:])
        z -= (highest := z.max(self._axis, keepdims=True))
        P = passes.exp(z)
        P /= (totals := P.sum(self._axis, keepdims=True))
        return P, (highest + np.log(totals, dtype=np.float64)).ravel()

    def probabilities(self, x: Array) -> Array:
        """Of shape (n_samples, n_classes)."""
        return self._softmax(x)[0].swapaxes(self._axis, -1)

    def sums(self, x: Array) -> tuple[float, Array, Array]:
        """The log-loss, its gradient and its Hessian."""
        (P, norms), weights = self._softmax(x), self._weights
        means = np.einsum("ik,jik->ji" if self._axis == -1 else "ki,jki->ji", P, self._terms)
        P *= np.expand_dims(weights.astype(P.dtype), self._axis)
        centered = (self._terms - np.expand_dims(means, self._axis)).reshape(len(x), -1)
        hessian = np.array([centered @ (P.ravel() * term) for term in centered], np.float64)
        return weights @ norms - x @ self._observed, means @ weights - self._observed, hessian


def count_scores(scores: Array, weights: Array) -> Array:
    """The weight in each of `SCORE_BINS`. A score is shared by the two beside it, so that a small
    change in it makes a small change in them."""
    low, step, n_bins = float(SCORE_BINS[0]), float(SCORE_BINS[1] - SCORE_BINS[0]), len(SCORE_BINS)
    places = ((scores.ravel() - low) / step).clip(0, n_bins - 1)
    bins, weights = places.astype(np.intp), weights.ravel()
    moved = np.bincount(bins, weights * (places - bins), n_bins)
    return np.bincount(bins, weights, n_bins) - np.diff(moved, prepend=0)


def fit_curve(totals: Array, positives: Array) -> ProbabilityCurve:
    """The rising curve with the least log-loss, from the weights in each of `SCORE_BINS`."""
    used, middle = totals > 0, int(np.searchsorted(_KNOTS, -1))
    # The log-odds at the knot -1, and how much of each segment lies between there and a score.
    basis = SCORE_BINS[used, None].clip([-np.inf, *_KNOTS[1:-1]], [*_KNOTS[1:-1], np.inf])
    basis -= _KNOTS[middle].clip(_KNOTS[:-1], _KNOTS[1:])
    totals, positives = totals[used], positives[used]
    prior = np.append(_PRIOR_LOG_ODDS[middle], np.log(np.diff(_PRIOR_LOG_ODDS) / np.diff(_KNOTS)))
    precision = np.append(0.3, np.full(len(_KNOTS) - 1, _SLOPE_PRECISION))

    def derivatives(x: Array) -> tuple[float, Array, Array]:
        slopes = np.exp(x[1:])
        z, jacobian = x[0] + basis @ slopes, np.column_stack([np.ones(len(basis)), basis * slopes])
        p, pull = special.expit(z), precision * (x - prior)
        value = totals @ np.logaddexp(0, z) - positives @ z + pull @ (x - prior) / 2
        information = (jacobian.T * totals * p * (1 - p)) @ jacobian + np.diag(precision)
        return value, (totals * p - positives) @ jacobian + pull, information

    x, (value, gradient, information) = prior, derivatives(prior)
    for _ in range(60):
        step = -np.linalg.solve(information, gradient)
        if -gradient @ step < 1e-6:
            break
        step /= max(1, np.abs(step).max())
        while (trial := derivatives(x + step))[0] > value and np.abs(step).max() > 1e-9:
            step /= 2
        x, (value, gradient, information) = x + step, trial
    rises = np.append(0, np.cumsum(np.exp(x[1:]) * np.diff(_KNOTS)))
    return ProbabilityCurve(_KNOTS, x[0] + rises - rises[middle])


def f1_threshold(probabilities: Array, totals: Array) -> float:
    """The threshold with the best expected F1, for calibrated probabilities with these weights.

    It is half of that F1 (Lipton, Elkan and Naryanaswamy 2014). Unlike the best threshold for the
    labels themselves, it does not jump with single rows.
    """
    if not totals.any():
        return 0.5

    def excess(threshold: float) -> float:
        gains = totals @ np.maximum(probabilities - threshold, 0)
        return float(gains - threshold * (totals @ probabilities))

    return float(optimize.brentq(excess, 0, 0.5))
