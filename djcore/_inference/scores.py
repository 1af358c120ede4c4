"""From the scores of components to those of classes."""

from __future__ import annotations

import numpy as np

from .._kernels import Array, Team, passes


def class_scores(joint: Array, edges: Array, team: Team) -> Array:
    """Add up each class's components, on a log scale."""
    if joint.shape[1] < len(edges):
        return joint
    parts = np.split(joint, edges[1:-1], axis=1)
    return np.column_stack([passes.logsumexp(part, team) for part in parts])


def log_normalized(scores: Array, team: Team) -> Array:
    # Subtracting the maximum first is exact, however large the scores are.
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - passes.logsumexp(scores, team)[:, None]
