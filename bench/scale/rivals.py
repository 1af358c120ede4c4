"""The default classifier on 800,000 rows, beside the peers that are accurate there."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..datasets import Split
from ..options import options
from ..race import add_memory, race, race_table
from ..report import table
from ..solvers import Solver, ours, peers
from . import synthetic

_TOP_TOPICS = "CCAT", "ECAT", "GCAT", "MCAT"


def rcv1() -> Split:
    """The stories with just one of the four top topics. The official split's small part tests."""
    from sklearn.datasets import fetch_rcv1

    def part(subset: str) -> tuple[Any, Any]:
        found = fetch_rcv1(subset=subset, download_if_missing=options.download)
        topics = found.target[:, np.isin(found.target_names, _TOP_TOPICS)].toarray()
        single = topics.sum(axis=1) == 1
        return found.data[single].astype(np.float32), topics[single].argmax(axis=1)

    return Split(*part("test"), *part("train"))


def _solvers(n_rows: int) -> list[Solver]:
    sgd = peers.SGD.but("SGDClassifier, log loss", loss="log_loss", alpha=1 / n_rows)
    early = [sgd.but(f"SGDClassifier, {k} epochs", max_iter=k, tol=None) for k in (2, 4)]
    return [ours("JointDensityClassifier"), sgd, *early, ours("LogLinearClassifier")]


def run(*, real: bool) -> None:
    n = 2000 if options.quick else 800_000
    split = rcv1() if real else Split(*synthetic.corpus(n), *synthetic.corpus(n // 8, seed=2))
    X, solvers = split.X_train, _solvers(len(split.y_train))
    rows = race(solvers, split)
    add_memory(rows, [] if options.quick else solvers[:2], *split[:2])
    size = (X.data.nbytes + X.indices.nbytes) / 2**20
    name = "RCV1" if real else "Synthetic corpus"
    _, header, cells = race_table(name, rows)
    table(f"{name}: against peers", [f"{X.shape[0]:,} rows, {size:.0f} MiB", *header[1:]], cells)
