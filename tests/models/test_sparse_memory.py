"""Nothing holds a number for each word and class, or each row and class, unless asked to."""

import functools
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import djcore
from djcore import (
    JointDensityClassifier,
    JointDensityClassifierCV,
    LogLinearClassifier,
    Mixture,
    MultiLabelClassifier,
)

from ..helpers import as_texts, peak

N_ROWS, N_WORDS, N_CLASSES = 30_000, 30_000, 3000
# Half of the smaller of the two arrays, in single precision.
MOST = 2 * N_CLASSES * min(N_ROWS, N_WORDS)
MODELS = {
    "hinge": JointDensityClassifier(n_jobs=2),
    "text": JointDensityClassifier("text", n_jobs=2),
    "log": JointDensityClassifier(generative_weight=0.1, tol=1, n_jobs=2),
    "naive": JointDensityClassifier(generative_weight=1, C=np.inf, n_jobs=2),
    "search": JointDensityClassifierCV(n_jobs=2),
    "labels": MultiLabelClassifier(n_jobs=2),
    "labels-text": MultiLabelClassifier("text", n_jobs=2),
}


@functools.cache
def counts():
    """Each row has three of its class's ten words, one of all the words, and a common one."""
    rng, y = np.random.default_rng(0), np.arange(N_ROWS) % N_CLASSES
    words = np.c_[
        10 * y[:, None] + rng.integers(10, size=(N_ROWS, 3)),
        rng.integers([N_WORDS, 5], size=(N_ROWS, 2)),
    ]
    entries = np.ones(words.size, np.float32), (np.arange(N_ROWS).repeat(5), words.ravel())
    return sparse.csr_array(entries, (N_ROWS, N_WORDS)), y


def with_gaps(X):
    X = X.copy()
    X.data[::50] = np.nan
    return X


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_memory_grows_with_the_pairs_that_are_seen(name, tmp_path):
    model, (X, y), path = clone(MODELS[name]), counts(), tmp_path / "model"
    X, is_density = as_texts(X) if "text" in name else X, "labels" not in name
    y = y if is_density else [[label] for label in y.tolist()]
    jobs = {
        "fit": lambda: model.fit(X, y),
        "predict": lambda: model.predict(X),
        "predict_top": lambda: model.predict_top(X),
        "score": lambda: model.score(X, y),
        "explain": lambda: model.explain(X),
        "top_features": model.top_features,
        "save": lambda: djcore.save(model, path),
        "load": lambda: djcore.load(path),
        "save compact": lambda: djcore.save(model, path, compact=True),
        "load compact": lambda: djcore.load(path),
        "pickle": lambda: pickle.loads(pickle.dumps(model)),
    }
    if is_density:
        jobs["sample"] = lambda: model.sample(300, random_state=0)
        jobs["score_samples"] = lambda: model.score_samples(X)
        jobs["impute"] = lambda: model.impute(X if "text" in name else with_gaps(X))
    used = {job: peak(function) for job, function in jobs.items()}
    assert {job: size for job, (_, size) in used.items() if size > MOST} == {}
    assert used["score"][0] > 0.9


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr("djcore._limits._machine_memory", lambda: 1 << 27)


def assert_refused_at_once(job):
    def refused():
        with pytest.raises(MemoryError, match=r"at least [\d.]+ [MG]iB.*128 MiB") as caught:
            job()
        assert isinstance(caught.value, ValueError)

    assert peak(refused)[1] < MOST / 4


@pytest.mark.parametrize(
    "model",
    [
        JointDensityClassifier(sparse_weights=False),
        JointDensityClassifier(sparse_weights=False, generative_weight=1, C=np.inf),
        JointDensityClassifier("bernoulli"),
        JointDensityClassifier("poisson"),
        JointDensityClassifier("gaussian"),
        JointDensityClassifier(n_components=2),
        JointDensityClassifierCV("bernoulli"),
        Mixture(n_components=N_CLASSES),
        LogLinearClassifier(),
    ],
    ids=lambda model: " ".join(repr(model).split()),
)
def test_too_large_a_dense_fit_is_refused(model, small_machine):
    X, y = counts()
    assert_refused_at_once(lambda: clone(model).fit(X, y))


@pytest.mark.slow
def test_too_large_a_result_is_refused(small_machine):
    X, y = counts()
    model = JointDensityClassifier().fit(X, y)
    tagger = MultiLabelClassifier().fit(X[:N_CLASSES], np.eye(N_CLASSES, dtype=np.int16))
    for job in (model.predict_proba, model.predict_log_proba, model.decision_function):
        assert_refused_at_once(functools.partial(job, X))
    for job in (model.component_proba, model.predict_joint_log_proba, tagger.predict_proba):
        assert_refused_at_once(functools.partial(job, X))
    assert_refused_at_once(lambda: model.sources_[0].mean_)
    assert_refused_at_once(lambda: model.parameters_)
    assert_refused_at_once(lambda: djcore.fisher_scores(model, X[:2]))
    with pytest.raises(MemoryError, match="fit to a sparse Y"):
        tagger.predict(X)
