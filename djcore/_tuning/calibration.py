"""Corrects class scores by two numbers, fitted on held-out rows.

The penalty leaves a classifier less sure than it should be, and too near the class prior.
One number scales the scores, and the other weights the log prior.
"""

import numpy as np

from .._inference import Calibration
from .._kernels import Array, passes

# As if a few rows had shown that no correction is needed.
_PENALTY = np.array([2.0, 2.0])
_MIN_SCALE = 1e-3


def calibrate(
    scores: Array, codes: Array, weights: Array, log_prior: Array
) -> tuple[Calibration, Array]:
    """The best `scale * scores + shift * log_prior` by log-loss, and its probabilities.

    The scores are (n_samples, n_classes), and `codes` has each row's class. Newton's method.
    """
    # An unbounded loss in one row would decide the scale alone.
    scores = np.maximum(scores - scores.max(axis=1, keepdims=True), -1e4)
    prior, rows = log_prior - log_prior.mean(), np.arange(len(codes))
    observed = np.array([weights @ scores[rows, codes], weights @ prior[codes]])

    def evaluate(x: Array) -> tuple[float, Array]:
        z = x[0] * scores + x[1] * prior
        norms = passes.logsumexp(z)
        z -= norms[:, None]
        # Penalise log(scale), so 0.1 and 10 cost the same.
        distance = np.array([np.log(x[0]), x[1]])
        return weights @ norms - x @ observed + _PENALTY @ distance**2 / 2, passes.exp(z)

    x = np.array([1.0, 0.0])
    value, P = evaluate(x)
    for _ in range(40):
        weighted = P * scores
        means = np.column_stack([weighted.sum(axis=1), P @ prior])
        cross = weights @ (weighted @ prior)
        moments = [
            [weights @ np.einsum("ij,ij->i", weighted, scores), cross],
            [cross, weights @ (P @ prior**2)],
        ]
        hessian = moments - (means.T * weights) @ means + np.diag(_PENALTY / [x[0] ** 2, 1])
        gradient = weights @ means - observed + _PENALTY * [np.log(x[0]) / x[0], x[1]]
        step = -np.linalg.solve(hessian, gradient)
        if -gradient @ step < 1e-5 * max(value, 1):
            break
        step /= max(1, -1.25 * step[0] / x[0])
        while (trial := evaluate(x + step))[0] > value and np.abs(step).max() > 1e-9:
            step /= 2
        x, (value, P) = x + step, trial
        if x[0] < _MIN_SCALE:
            break
    return Calibration(float(x[0]), x[1] * prior), P
