"""Seeded synthetic data: stand-ins for the real sets under `--quick`, and Gaussian clusters."""

from __future__ import annotations

from typing import Any

import numpy as np


def documents(n: int = 800, n_words: int = 1500, n_classes: int = 4) -> list[dict[str, str]]:
    """Zipf words, with a tilt for each class."""
    rng = np.random.default_rng(0)
    topics = np.exp(0.6 * rng.normal(size=(n_classes, n_words))) / np.arange(1, n_words + 1)
    topics /= topics.sum(axis=1, keepdims=True)
    return [
        {"label": f"c{k}", "text": " ".join(f"w{v}" for v in rng.choice(n_words, 40, p=topics[k]))}
        for k in np.arange(n) % n_classes
    ]


def images(n: int = 600, n_pixels: int = 64, n_classes: int = 3) -> tuple[Any, Any, Any, Any]:
    """Black and white pixels, from five patterns a class. Half the rows are for testing."""
    rng = np.random.default_rng(0)
    ink = rng.beta(0.5, 1.5, (5 * n_classes, n_pixels))
    pattern = rng.integers(len(ink), size=2 * n)
    X, y = (rng.random((2 * n, n_pixels)) < ink[pattern]).astype(np.float32), pattern // 5
    return X[:n], y[:n], X[n:], y[n:]


def clusters(n: int, width: int, n_clusters: int) -> Any:
    """They overlap, so that EM has work to do."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(n_clusters, width)) * 2 / np.sqrt(width)
    spreads = rng.uniform(0.8, 1.25, centres.shape)
    own = rng.integers(n_clusters, size=n)
    return centres[own] + spreads[own] * rng.normal(size=(n, width))
