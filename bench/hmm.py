"""A step of EM, beside hmmlearn's faster implementation."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from threadpoolctl import threadpool_limits

from djcore.models import HMM
from djcore.sequences import encode

from .report import seconds, table

STEPS = 10


def _row(n_states: int, n: int, length: int) -> list[object]:
    rng = np.random.default_rng(0)
    peer = CategoricalHMM(
        n_states, n_features=4, implementation="scaling", init_params="", n_iter=STEPS, tol=-np.inf
    )
    peer.startprob_ = rng.dirichlet(np.ones(n_states))
    peer.transmat_ = rng.dirichlet(np.ones(n_states), n_states)
    peer.emissionprob_ = rng.dirichlet(np.ones(4), n_states)
    source = HMM.from_hmmlearn(peer).set_params(warm_start=True, max_iter=STEPS, tol=0, alpha=0)
    X, _ = source.sample(n, length=length, random_state=0)
    symbols = encode(X).astype(int).reshape(-1, 1)

    def step(n_jobs: int) -> float:
        # This includes reading the strings, and one more pass that scores the last step.
        model = source.set_params(n_jobs=n_jobs)
        return seconds(lambda: model.with_parameters(model.parameters_).fit(X), 3) / STEPS

    one, every = step(1), step(-1)
    with threadpool_limits(1):
        theirs = seconds(lambda: peer.fit(symbols, [length] * n)) / STEPS
    times = [f"{1000 * time:.1f}" for time in (theirs, one, every)]
    return [n_states, f"{n:,} of {length:,}", *times, f"{theirs / one:.1f}"]


def _rows() -> Iterator[list[object]]:
    for n_states in (8, 32):
        for n, length in ((2000, 100), (4, 50_000)):
            yield _row(n_states, n, length)


def run() -> None:
    header = ["States", "Sequences", "hmmlearn", "HMM, one thread", "All threads", "Ratio on one"]
    table("HMM: milliseconds for a step of EM", header, _rows())
