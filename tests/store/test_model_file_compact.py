import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from djcore import JointDensityClassifier, JointDensityClassifierCV, fisher_kernel, fisher_scores
from djcore._store.model_file import load, save
from djcore.sources import Text
from djcore.text import Vectorizer

from ..saved import answers, fitted
from .test_model_file import assert_same


@pytest.fixture(scope="module")
def corpus():
    """Eight topics over Zipf's law: training rows, their labels, and new rows."""
    rng, words = np.random.default_rng(0), np.array([f"w{k}" for k in range(3000)])
    topics = rng.gamma(2, size=(8, len(words))) / np.arange(1, len(words) + 1)
    y = np.arange(900) % 8
    texts = [" ".join(rng.choice(words, 30, p=topics[k] / topics[k].sum())) for k in y]
    return texts[:600], y[:600], texts[600:]


def compact(model, path):
    save(model, path, compact=True)
    return load(path)


@pytest.mark.parametrize(
    "model",
    [
        JointDensityClassifier("text"),
        JointDensityClassifier("text", loss="log"),
        JointDensityClassifier("text", n_components=2, random_state=0),
        JointDensityClassifier(Text(vectorizer=Vectorizer(analyzer="word+char"))),
        JointDensityClassifierCV(Text(vectorizer=Vectorizer()), C=10, alpha=0.1),
        make_pipeline(Vectorizer(counts=True), JointDensityClassifier()),
    ],
)
def test_it_is_smaller_and_predicts_almost_alike(model, corpus, tmp_path):
    X, y, new = corpus
    before = model.fit(X, y).predict_proba(new)
    save(model, tmp_path / "full")
    after = compact(model, tmp_path / "small").predict_proba(new)
    assert (tmp_path / "small").stat().st_size < (tmp_path / "full").stat().st_size / 2.5
    assert 0 < np.abs(after - before).max(axis=1).mean() < 0.01
    assert_array_equal(model.predict_proba(new), before)


def test_topics_and_explanations_hold(corpus, tmp_path):
    X, y, new = corpus
    model = JointDensityClassifier("text", loss="log").fit(X, y)
    small = compact(model, tmp_path / "model")
    pairs = zip(model.top_features(), small.top_features(), strict=True)
    assert np.mean([len(set(a) & set(b)) for a, b in pairs]) >= 9
    told, logs = small.explain(new), np.sort(small.predict_log_proba(new))
    assert_allclose(told.shares.sum(axis=1) + told.baseline, logs[:, -1] - logs[:, -2])
    # The classes are equally common, so the words account for almost all.
    assert (
        np.abs(
            told.baseline - np.log(small.weights_[told.label] / small.weights_[told.against])
        ).max()
        < 1e-5
    )


def test_it_has_no_density_and_says_so(tmp_path):
    model, X = fitted("table")
    small = compact(model, tmp_path / "model")
    for ask in [
        lambda: small.score_samples(X),
        lambda: small.predict_joint_log_proba(X),
        lambda: small.sample(2),
        lambda: small.parameters_,
        lambda: small.with_parameters(model.parameters_),
        lambda: fisher_scores(small, X),
        lambda: fisher_kernel(small, X, information="diagonal"),
        lambda: compact(fitted("compact")[0], tmp_path / "text").sample(),
    ]:
        with pytest.raises(ValueError, match="saved with compact=True"):
            ask()
    assert not small.impute(X).isna().any(axis=None)


def test_a_row_does_not_depend_on_its_neighbours_gaps(tmp_path):
    model, X = fitted("multinomial")
    small, X = compact(model, tmp_path / "model"), X.toarray()
    alone = small.predict_proba(X[1:])
    X[0, 2] = np.nan
    assert_allclose(small.predict_proba(X)[1:], alone)
    assert_allclose(small.predict_proba(X), model.predict_proba(X), atol=0.03)


def test_it_can_be_saved_pickled_and_fitted_again(corpus, tmp_path):
    X, y, new = corpus
    model = JointDensityClassifier("text", warm_start=True).fit(X, y)
    small = compact(model, tmp_path / "first")
    save(small, tmp_path / "plain")
    others = compact(small, tmp_path / "second"), load(tmp_path / "plain")
    for other in (*others, pickle.loads(pickle.dumps(small))):
        assert_array_equal(other.predict_proba(new), small.predict_proba(new))
    assert_array_equal(small.fit(X, y).score_samples(new), model.score_samples(new))


@pytest.mark.parametrize("name", ["bernoulli", "loglinear", "features", "fisher-texts", "hmm"])
def test_other_models_lose_nothing(name, tmp_path):
    model, X = fitted(name)
    assert_same(answers(model, X), answers(compact(model, tmp_path / "model"), X))
