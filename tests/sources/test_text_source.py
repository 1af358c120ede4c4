import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.model_selection import cross_val_score

from djcore import FisherFeatures, JointDensityClassifier, Mixture
from djcore.sources import Gaussian, Multinomial, Text, infer
from djcore.text import Vectorizer

from ..helpers import documents

TEXTS, Y = documents()


def frame():
    rng = np.random.default_rng(0)
    columns = {
        "age": rng.normal(size=len(Y)) + Y,
        "body": TEXTS,
        "job": rng.choice(["a", "b"], len(Y)),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    "vectorizer", [None, Vectorizer(counts=True, dtype=np.int32), CountVectorizer()]
)
def test_it_is_a_multinomial_on_the_vectorisers_columns(vectorizer):
    X = (vectorizer or Vectorizer()).fit_transform(TEXTS)
    plain = JointDensityClassifier(loss="log", tol=1e-9).fit(X, Y)
    model = JointDensityClassifier(Text(vectorizer=vectorizer), loss="log", tol=1e-9).fit(TEXTS, Y)
    assert_allclose(
        model.predict_joint_log_proba(TEXTS), plain.predict_joint_log_proba(X), atol=0.02
    )
    names = model.sources_[0].vectorizer_.get_feature_names_out()
    assert_array_equal(model.top_features(3), plain.top_features(3, names))


@pytest.mark.parametrize(
    "form",
    [
        tuple,
        iter,
        np.array,
        pd.Series,
        lambda t: pd.Series(t, dtype="category"),
        lambda t: pd.DataFrame({"t": t}),
        lambda t: np.array(t, object)[:, None],
    ],
)
def test_any_column_of_strings(form):
    expected = JointDensityClassifier("text").fit(TEXTS, Y).predict_proba(TEXTS)
    model = JointDensityClassifier("text").fit(form(TEXTS), Y)
    assert_array_equal(model.predict_proba(form(TEXTS)), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(TEXTS), expected)


@pytest.mark.parametrize("settings", [{"loss": "log"}, {"calibration": None}])
def test_nothing_to_read_gives_the_prior(settings):
    model = JointDensityClassifier(Text(vectorizer=Vectorizer()), **settings).fit(
        [None, *TEXTS[1:]], Y
    )
    for empty in ([None, np.nan, "", "unheard of", pd.NA], [None], pd.Series([np.nan])):
        assert_allclose(model.predict_proba(empty), [model.weights_] * len(empty))


def test_bad_input():
    model = JointDensityClassifier("text").fit(TEXTS, Y)
    for X, message in [
        ("w1 w2", r"\[text\]"),
        (["w1", 7], "holds 7 in row 1"),
        ([b"w1"], "Expected text"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(X)
    with pytest.raises(ValueError, match='sources="text"'):
        JointDensityClassifier().fit(TEXTS, Y)
    with pytest.raises(ValueError, match="0 or more"):
        JointDensityClassifier(Text(vectorizer=HashingVectorizer())).fit(TEXTS, Y)


def test_infer_models_text_beside_the_rest():
    X = frame()
    assert {type(s).__name__: s.columns for s in infer(X)} == {
        "Categorical": ["job"],
        "Gaussian": ["age"],
        "Text": ["body"],
    }
    assert [type(s) for s in infer(TEXTS)] == [Text]
    alone = [
        cross_val_score(JointDensityClassifier(s), X, Y).mean()
        for s in (Gaussian("age"), Text("body"))
    ]
    assert cross_val_score(JointDensityClassifier("infer"), X, Y).mean() > max(alone)
    model = JointDensityClassifier("infer").fit(X, Y)
    X.loc[0, ["age", "body"]] = None
    filled = model.impute(X)
    assert np.isfinite(filled.age[0]) and pd.isna(filled.body[0])
    drawn, _ = model.sample(5, random_state=0)
    assert list(drawn) == list(X) and set(drawn.body[0].split()) <= set(" ".join(TEXTS).split())


def test_explanations_are_words():
    X = frame()
    model = JointDensityClassifier("infer").fit(X, Y)
    why = pickle.loads(pickle.dumps(model.explain(X[:12])))
    logs = np.sort(model.predict_log_proba(X[:12]), axis=1)
    assert_allclose(why.shares.sum(axis=1) + why.baseline, logs[:, -1] - logs[:, -2], atol=1e-9)
    top = why.top(1000)[0]
    words = TEXTS[0].split()
    pairs = map(" ".join, pairwise(words))
    assert {name for name, _ in top} == {*words, *pairs, "age", "job"}
    assert abs(top[0][1]) == abs(why.shares[[0]]).max() and repr(top[0][0]) in repr(why)


def test_columns_are_joined_and_topics_skip_characters():
    halves = pd.DataFrame([text.split(" ", 1) for text in TEXTS], columns=["title", "body"])
    source = Text(vectorizer=Vectorizer(analyzer="word+char"))
    whole, joined = (JointDensityClassifier(source).fit(X, Y) for X in (TEXTS, halves))
    assert_array_equal(joined.predict_proba(halves), whole.predict_proba(TEXTS))
    assert set(whole.top_features(10**6).ravel()) == set(" ".join(TEXTS).split())


def test_densities_and_fisher_features():
    X = Vectorizer().fit_transform(TEXTS)
    ours, plain = (
        FisherFeatures(Mixture(s, n_components=2, random_state=0)) for s in ("text", Multinomial())
    )
    F = ours.fit_transform(TEXTS)
    assert sparse.issparse(F)
    assert_allclose(F.toarray(), plain.fit_transform(X).toarray(), atol=1e-5)
    assert all(isinstance(text, str) for text in ours.models_[0].sample(3)[0])


def test_lone_surrogates_do_no_harm():
    cells = {"job": ["a\ud800", "b"] * 60, "text": [text + " \udc00" for text in TEXTS]}
    X = pd.DataFrame(cells, dtype=object)
    model = JointDensityClassifier("infer").fit(X, Y)
    assert model.score(X, Y) > 0.8 and model.explain(X).top(1) and len(model.impute(X)) == 120
