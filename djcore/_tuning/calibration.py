"""Corrects class scores by two numbers, fitted on held-out rows.

The penalty leaves a classifier less sure than it should be, and too near the class prior.
One number scales the scores, and the other weights the log prior.
"""

from .._fitting import fit_score_weights
from .._inference import Calibration
from .._kernels import Array


def calibrate(
    scores: Array, codes: Array, weights: Array, log_prior: Array
) -> tuple[Calibration, Array]:
    """The best `scale * scores + shift * log_prior` by log-loss, and its probabilities."""
    prior = log_prior - log_prior.mean()
    (scale, shift), P = fit_score_weights(scores, [prior], codes, weights, precise=False)
    return Calibration(float(scale), shift * prior), P
