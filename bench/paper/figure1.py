"""Fig. 1: two Gaussians with one fixed covariance, trained each way."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from djcore import JointDensityClassifier
from djcore.sources import Gaussian

from ..report import percent, table
from .common import save


def run() -> None:
    # The paper does not give its points. These classes are skewed away from their border, so
    # that the model is wrong: their far sides widen the covariance and pull the means.
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    across = (2 * y - 1) * (rng.gamma(1.2, 1.6, 120) - 0.1) + rng.normal(0, 0.3, 120)
    X = np.c_[across, rng.normal(0, 1.5, 120) + 0.3 * across]
    within = np.mean([np.cov(X[y == k].T, bias=True) for k in (0, 1)], axis=0)

    figure, rows = Figure((9, 4), layout="constrained"), []
    grid = np.meshgrid(np.linspace(-7, 7, 300), np.linspace(-6, 6, 300))
    for ax, name, g in zip(figure.subplots(1, 2), ("Discriminative", "Joint"), (0, 1), strict=True):
        model = JointDensityClassifier(
            Gaussian(covariance=within), generative_weight=g, C=np.inf, alpha=0, tol=1e-9
        ).fit(X, y)
        p = model.predict_proba(np.reshape(grid, (2, -1)).T)[:, 1].reshape(grid[0].shape)
        bands = ax.contourf(*grid, p, np.linspace(0, 1, 11), cmap="coolwarm", alpha=0.55)
        ax.scatter(*X[y == 0].T, marker="x", color="navy", s=22, linewidths=1)
        ax.scatter(*X[y == 1].T, facecolors="none", edgecolors="darkred", s=26)
        ax.set(title=f"{name} (generative_weight={g})", xlim=(-7, 7), ylim=(-6, 6))
        loss = -model.predict_log_proba(X)[np.arange(len(y)), y].mean()
        rows.append([name, percent(model.score(X, y)), f"{loss:.3f}"])
    figure.colorbar(bands, label="p(class O | x)")
    save(figure, "figure1.png")
    table("Fig. 1, on the points shown", ["Training", "Accuracy (%)", "Log-loss"], rows)
