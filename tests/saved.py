"""A small model of each kind, and what it answers."""

import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from djcore import (
    HMM,
    FisherFeatures,
    FisherKernelClassifier,
    JointDensityClassifier,
    JointDensityClassifierCV,
    KernelLogisticRegression,
    LogLinearClassifier,
    Mixture,
    MultiLabelClassifier,
    ProfileHMM,
)
from djcore.sources import (
    Bernoulli,
    Categorical,
    Dirichlet,
    Embedding,
    Gaussian,
    HiddenMarkov,
    Multinomial,
    Poisson,
    Text,
)
from djcore.text import Vectorizer

from .helpers import tagged

FIXTURES = Path(__file__).parent / "compat" / "fixtures"
WORDS = np.array(["ant", "bee", "cow", "the", "émeu", "fox", "gnu", "hen", "ibis", "猫", "kiwi"])
#: A change to the way that any of these is cut or normalised would change a stored model's answers.
SCRIPTS = np.array(
    [
        *("Straße", "STRASSE", "e\u0301te\u0301", "İzmir"),
        *("हिन्दी", "ภาษาไทย", "今天天气", "한국어"),
        *("👍🏽", "🇫🇷", "❤\ufe0f", "\uff21\uff22", "co\xadop", "it's", "3.14", "a_b", "x"),
    ]
)
ANSWERS = ("predict", "predict_proba", "score_samples", "log_odds", "transform")


def rows(form, rng, n=36, n_classes=3):
    """Rows that depend on their class."""
    y = np.arange(n) % n_classes
    counts = rng.poisson(0.5 + 2 * (np.arange(6) % 3 == y[:, None] % 3)).astype(float)
    reals = rng.normal(size=(n, 3)) + y[:, None]
    texts = [" ".join(rng.choice(WORDS[2 * k : 2 * k + 7], 6)) for k in y % 3]
    if form == "scripts":
        return [" ".join(rng.choice(SCRIPTS, 15)) for _ in y], y
    if form == "tagged":
        X, Y = tagged(n, 30, n_classes, length=3, seed=rng.integers(100))
        return X, Y.argmax(axis=1)
    if form == "padded":
        return sparse.csr_array(np.c_[counts, np.zeros((n, 60))]), y
    if form == "table":
        X = pd.DataFrame(
            np.c_[reals, counts[:, :4], rng.dirichlet([2, 3], n)], columns=[*"abcdefghi"]
        )
        X["colour"] = np.array(["red", "green", "blue"])[(y + (rng.random(n) < 0.3)) % 3]
        X["note"] = texts
        X.loc[::5, ["a", "colour"]] = None
        return X, y
    dna = ["".join(rng.choice([*"ACGT", *"ACG"[k] * 3], rng.integers(6, 10))) for k in y % 3]
    # Equal columns are merged.
    wide = sparse.csr_array(np.c_[counts, counts[:, :2]])
    return {"counts": wide, "reals": reals, "texts": texts, "dna": dna}[form], y


def every_source():
    return [
        Gaussian(["a", "b"], "full"),
        Categorical("c", bins=3),
        Bernoulli("d"),
        Poisson("e"),
        Multinomial(slice("f", "g")),
        Dirichlet(["h", "i"]),
        Categorical("colour"),
        Text("note"),
    ]


def _frozen(X, y):
    return FisherFeatures(FrozenEstimator(Mixture("gaussian").fit(X)), information="diagonal")


def _joint(*sources, **settings):
    return lambda X, y: JointDensityClassifier(*sources, random_state=0, **settings)


def _labels(*sources):
    return lambda X, y: MultiLabelClassifier(*sources)


def _two(sources="multinomial"):
    return Mixture(sources, n_components=2, random_state=0)


#: The form of the rows, the number of classes, and a maker of the estimator.
CASES = {
    "multinomial": ("counts", 3, _joint(n_components={0: 2})),
    "bernoulli": ("counts", 2, _joint("bernoulli")),
    "poisson": ("counts", 3, _joint("poisson")),
    "diag": ("reals", 3, _joint("gaussian")),
    "tied": ("reals", 3, _joint(Gaussian(covariance="tied"), generative_weight=1, C=np.inf)),
    "fixed": ("reals", 2, _joint(Gaussian(covariance=np.eye(3) + 0.5))),
    "table": ("table", 3, _joint(every_source())),
    "smooth": ("table", 3, _joint(Categorical(["a", "colour"], bins=4, penalty="smooth"))),
    "embedding": ("table", 3, _joint([Embedding(["b", "c"]), Text("note")])),
    "labels-embedding": ("table", 3, _labels([Embedding(["b", "c"]), Text("note")])),
    "text": ("texts", 3, _joint("text")),
    "compact": ("texts", 3, _joint("text", loss="log")),
    "decision": ("reals", 2, _joint("gaussian")),
    "tuned": ("counts", 3, lambda X, y: JointDensityClassifierCV()),
    "loglinear": ("counts", 3, lambda X, y: LogLinearClassifier()),
    "mixture": ("reals", 2, lambda X, y: _two("gaussian")),
    "hmm": ("dna", 2, lambda X, y: HMM(random_state=0, tol=1e-2)),
    "profile": ("dna", 2, lambda X, y: ProfileHMM(4, alphabet="dna", random_state=0)),
    "vectorizer": (
        "texts",
        2,
        lambda X, y: Vectorizer(analyzer="word+char", char_range=(2, 2), stop_words=["the"]),
    ),
    "features": ("counts", 2, lambda X, y: FisherFeatures(_two(), power=0.5)),
    "frozen": ("reals", 2, _frozen),
    "fisher-linear": (
        "reals",
        3,
        lambda X, y: FisherKernelClassifier(Mixture("gaussian"), information="empirical"),
    ),
    "fisher-texts": (
        "texts",
        3,
        lambda X, y: FisherKernelClassifier(Mixture("text"), fit_on="each", kernel="poly"),
    ),
    "fisher-words": ("texts", 3, lambda X, y: FisherKernelClassifier(_two("text"))),
    "hidden-markov": ("dna", 3, _joint(HiddenMarkov(), tol=1e-2)),
    "fisher-profile": (
        "dna",
        2,
        lambda X, y: FisherKernelClassifier(
            ProfileHMM(4, alphabet="dna", random_state=0), fit_on=1, kernel="rbf"
        ),
    ),
    "fisher-protein": (
        "dna",  # These are letters of proteins too.
        2,
        lambda X, y: FisherKernelClassifier(ProfileHMM(4, random_state=0), fit_on=1, kernel="rbf"),
    ),
    "kernel-dense": ("reals", 2, lambda X, y: KernelLogisticRegression("rbf")),
    "kernel-sparse": ("counts", 3, lambda X, y: KernelLogisticRegression("poly")),
    "scripts": ("scripts", 2, lambda X, y: Vectorizer()),
    "characters": (
        "scripts",
        2,
        lambda X, y: Vectorizer(analyzer="char", lowercase=False, binary=True, norm="l1"),
    ),
    "merged": ("padded", 3, lambda X, y: LogLinearClassifier()),
    "fisher-table": (
        "table",
        2,
        lambda X, y: FisherKernelClassifier(
            Mixture([Gaussian(["a", "b"]), Categorical("colour")]), kernel="rbf"
        ),
    ),
    "pipeline": ("texts", 2, lambda X, y: make_pipeline(Vectorizer(), LogLinearClassifier())),
    "sparse": ("tagged", 12, _joint(loss="squared_hinge")),
    "sparse-compact": ("tagged", 12, _joint(loss="squared_hinge")),
    "sparse-log": ("tagged", 12, _joint(loss="log", sparse_weights=True)),
    "labels": ("tagged", 12, _labels()),
    "labels-compact": ("texts", 3, _labels("text")),
    "labels-table": ("table", 3, _labels(every_source())),
    "stream-text": ("texts", 3, _joint("text")),
    "stream-density": ("reals", 3, _joint("gaussian")),
    "stream-weighted": ("table", 3, _joint([Gaussian(["a", "b"]), Text("note")])),
    "stream-tuned": ("counts", 3, lambda X, y: JointDensityClassifierCV()),
    "stream-loglinear": ("counts", 3, lambda X, y: LogLinearClassifier()),
    "stream-mixture": ("reals", 2, lambda X, y: _two("gaussian")),
    "labels-stream": ("table", 3, _labels([Gaussian(["a", "b"]), Text("note")])),
}


def fitted(name, seed=0):
    """The model, and new rows for it."""
    (form, n_classes, make), rng = CASES[name], np.random.default_rng(seed)
    X, y = rows(form, rng, n_classes=n_classes)
    if name.startswith("labels"):
        y = np.c_[np.eye(n_classes, dtype=int)[y], y > 0]
    # Only a vast model keeps its coefficients merged.
    with warnings.catch_warnings(), mock.patch("djcore._fitting.linear._MAX_EXPANDED", 0):
        warnings.simplefilter("ignore", UserWarning)
        model = make(X, y)
        model = model.partial_fit(X, y).partial_fit(X, y) if "stream" in name else model.fit(X, y)
    if name == "decision":
        model.pos_label_, model.threshold_ = 0, 0.3
    return model, rows(form, rng, 4, n_classes)[0]


def answers(model, X, methods=ANSWERS):
    found = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    return {name: a.toarray() if sparse.issparse(a) else a for name, a in found.items()}


def rows_from_json(form, cells):
    makers = {"table": pd.DataFrame} | dict.fromkeys(
        ["counts", "padded", "tagged"], sparse.csr_array
    )
    return makers.get(form, list)(cells)
