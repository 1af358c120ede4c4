"""A step of EM, beside hmmlearn's faster implementation; and HMMs as a classifier's source."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from threadpoolctl import threadpool_limits

from djcore.models import HMM, JointDensityClassifier
from djcore.sequences import encode
from djcore.sources import HiddenMarkov

from . import datasets
from .options import options
from .report import figures, fit_seconds, percent, seconds, table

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


def structural_classes() -> datasets.Split:
    """SCOP's classes a to d. Even fold numbers train, and odd ones test."""
    sequences, labels = datasets.fasta("scop40.fasta.gz")
    X, y = np.array(sequences, object), np.array([label[0] for label in labels])
    is_odd = np.array([int(label.split(".")[1]) % 2 == 1 for label in labels])
    train, test = (np.isin(y, list("abcd")) & part for part in (~is_odd, is_odd))
    return datasets.Split(X[train], y[train], X[test], y[test])


def _classifiers() -> Iterator[list[object]]:
    X, y, *test = structural_classes()
    for name, n_states, settings in (
        ("Default", 6, {}),
        ("Baum-Welch for each class", 6, {"generative_weight": 1, "C": np.inf}),
        ("Default", 1, {}),
    ):
        source = HiddenMarkov(n_states=n_states, alphabet="protein")
        model = JointDensityClassifier(source, random_state=0).set_params(**settings)
        time = fit_seconds(model, X, y)
        yield [name, n_states, percent(model.score(*test)), model.n_iter_, figures(time)]


def run() -> None:
    cases = options.pick(("em", "scop"), ())
    if "em" in cases:
        header = ["States", "Sequences", "hmmlearn", "HMM, one thread", "All threads"]
        table("HMM: milliseconds for a step of EM", [*header, "Ratio on one"], _rows())
    if "scop" in cases:
        header = ["Training", "States", "Accuracy (%)", "Iterations", "Seconds"]
        table("HiddenMarkov on SCOP's classes a to d", header, _classifiers())
