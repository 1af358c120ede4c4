"""Labelled rows for each kind of source, and ways to stream them."""

import functools
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from djcore import JointDensityClassifier, LogLinearClassifier
from djcore.sources import Categorical, Embedding, Gaussian, HiddenMarkov, Text

N_CLASSES, N_TRAIN = 4, 600


@functools.cache
def data(form):
    """Rows and classes to train on, and as many to test on."""
    rng, n = np.random.default_rng(0), 2 * N_TRAIN
    y = rng.integers(N_CLASSES, size=n)
    reals = 5 + rng.normal(size=(N_CLASSES, 4))[y] + rng.normal(size=(n, 4))
    rates = rng.gamma(0.5, size=(N_CLASSES, 150)) + 2 * rng.gamma(0.5, size=150)
    counts = rng.poisson(10 * (rates / rates.sum(axis=1, keepdims=True))[y])
    texts = [" ".join(f"w{k}" for k in np.arange(150).repeat(row)) for row in counts]
    codes = np.where(rng.random((n, 3)) < 0.5, y[:, None], rng.integers(8, size=(n, 3)))
    letters = rng.dirichlet(np.full(4, 8), N_CLASSES)
    X = {
        "reals": lambda: reals,
        "shares": lambda: np.exp(reals) / np.exp(reals).sum(axis=1, keepdims=True),
        "counts": lambda: sparse.csr_array(counts),
        "texts": lambda: texts,
        "codes": lambda: pd.DataFrame(codes).map("v{}".format),
        "dna": lambda: ["".join(rng.choice(list("ACGT"), 25, p=letters[k])) for k in y],
        "table": lambda: pd.DataFrame(
            {"text": texts, "kind": [f"v{k}" for k in codes[:, 0]], "size": reals[:, 0]}
        ).assign(age=np.where(rng.random(n) < 0.5, np.nan, reals[:, 1])),
    }[form]()
    return X[:N_TRAIN], y[:N_TRAIN], X[N_TRAIN:], y[N_TRAIN:]


def _joint(*args, **settings):
    return functools.partial(JointDensityClassifier, *args, **settings)


#: The form of the rows, and a maker of the classifier.
CASES = {
    "text": ("texts", _joint("text")),
    "text-log": ("texts", _joint("text", loss="log")),
    "multinomial": ("counts", _joint("multinomial")),
    "bernoulli": ("counts", _joint("bernoulli")),
    "poisson": ("counts", _joint("poisson")),
    "categorical": ("codes", _joint("categorical")),
    "bins": ("reals", _joint(Categorical(bins=8))),
    "diag": ("reals", _joint("gaussian")),
    "tied": ("reals", _joint(Gaussian(covariance="tied"))),
    "full": ("reals", _joint(Gaussian(covariance="full"))),
    "components": ("reals", _joint("gaussian", n_components=2, random_state=0)),
    "dirichlet": ("shares", _joint("dirichlet")),
    "embedding": ("reals", _joint(Embedding())),
    "hidden-markov": ("dna", _joint(HiddenMarkov(), tol=1e-3)),
    "weighted": ("table", _joint([Text("text"), Categorical("kind"), Gaussian(["size", "age"])])),
    "infer": ("table", _joint("infer")),
    "loglinear-sparse": ("counts", LogLinearClassifier),
    "loglinear-dense": ("reals", LogLinearClassifier),
}


def take(X, rows):
    if isinstance(X, list):
        return np.array(X, object)[rows].tolist()
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def streamed(model, X, y, cuts):
    for first, last in pairwise(cuts):
        model.partial_fit(take(X, slice(first, last)), y[first:last])
    return model


def log_loss(model, X, y):
    return -model.predict_log_proba(X)[np.arange(len(y)), y].mean()
