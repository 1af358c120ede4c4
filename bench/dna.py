"""The first experiment of Jaakkola and Haussler: donor splice sites, as the training set grows."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from djcore import FisherKernelClassifier, JointDensityClassifier, Mixture
from djcore.sequences import encode

from . import datasets
from .report import percent, table

SIZES = (25, 50, 100, 200, 400, 1000, 2000, 4400)
PICTURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "dna.png"


def sites(part: str) -> tuple[Any, Any]:
    """The 25 letters round each GT."""
    sequences, labels = datasets.fasta(f"hs3d-donor-{part}.fasta.gz")
    return encode([sequence[59:84] for sequence in sequences]), np.array(labels)


def _models() -> dict[str, Any]:
    return {
        "Generative": JointDensityClassifier("categorical", generative_weight=1, C=np.inf),
        "Linear Fisher kernel": FisherKernelClassifier(Mixture("categorical")),
        "Quadratic Fisher kernel": FisherKernelClassifier(Mixture("categorical"), kernel="poly"),
    }


def run() -> None:
    import matplotlib.pyplot as plt

    (X, y), test = sites("train"), sites("test")
    rows = np.arange(len(y))
    accuracy = np.empty((len(SIZES), len(_models())))
    for k, size in enumerate(SIZES):
        draws = (
            [rows]
            if size == len(y)
            else [
                train_test_split(rows, train_size=size, stratify=y, random_state=seed)[0]
                for seed in range(10)
            ]
        )
        accuracy[k] = [
            np.mean([model.fit(X[draw], y[draw]).score(*test) for draw in draws])
            for model in _models().values()
        ]
    table(
        "HS3D donor sites: test accuracy (%), the mean of ten draws of the training rows",
        ["Training rows", *_models()],
        ([size, *map(percent, row)] for size, row in zip(SIZES, accuracy, strict=True)),
    )
    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    axes.semilogx(SIZES, 100 * accuracy, marker="o", label=list(_models()))
    axes.set(xlabel="Training sequences", ylabel="Test accuracy (%)", title="HS3D donor sites")
    axes.set_xticks(SIZES, labels=map(str, SIZES))
    axes.minorticks_off()
    axes.legend()
    figure.savefig(PICTURE, dpi=110)
